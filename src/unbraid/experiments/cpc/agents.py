"""The agents of the experiments on CPC. Importing this needs the rl extras."""

from typing import Any

import gymnasium
import torch
from minigrid.wrappers import ImgObsWrapper
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecFrameStack
from torch import Tensor, nn

from unbraid.rl import Corridor, PredictiveA2C, RecurrentPredictiveA2C

GRID, ENVIRONMENTS = "MiniGrid-MemoryS7-v0", 16
VIEW = 3  # cells a side, so that the cue is out of sight when the agent must choose
REMEMBERED = 8  # the latest views, which are all the memory that it has
MOVES = 3  # turning either way, and going forward; the task needs no other action
CODES = (11, 6, 3)  # a cell's kinds of object, colours and states


class GridEncoder(BaseFeaturesExtractor):
    """Two layers over the one-hot codes of the cells in the latest views."""

    def __init__(self, space: Any) -> None:
        super().__init__(space, 64)
        n_inputs = space.shape[0] * sum(CODES) // len(CODES)
        self.layers = nn.Sequential(
            nn.Linear(n_inputs, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU()
        )

    def forward(self, views: Tensor) -> Tensor:
        cells = views.long().view(len(views), -1, len(CODES))
        codes = [nn.functional.one_hot(cells[..., at], n) for at, n in enumerate(CODES)]
        return self.layers(torch.cat(codes, dim=2).flatten(1).float())


def _in_the_corridor(preset: str, seed: int) -> RecurrentPredictiveA2C:
    return RecurrentPredictiveA2C(
        "MlpLstmPolicy",
        Corridor(),
        preset=preset,
        policy_kwargs={"net_arch": [64]},
        learning_rate=5e-3,
        ent_coef=0.01,
        seed=seed,
    )


def _on_the_grid(preset: str, seed: int) -> PredictiveA2C:
    """It must go to the object that matches one it saw at the start. A guess returns under 0.5."""

    def environment() -> gymnasium.Env:
        views = ImgObsWrapper(gymnasium.make(GRID, agent_view_size=VIEW, disable_env_checker=True))
        views.action_space = gymnasium.spaces.Discrete(MOVES)
        return gymnasium.wrappers.FlattenObservation(views)

    return PredictiveA2C(
        "MlpPolicy",
        VecFrameStack(make_vec_env(environment, ENVIRONMENTS, seed), REMEMBERED),
        preset=preset,
        steps_ahead=None if preset == "paper" else REMEMBERED + 4,  # past what it has seen
        policy_kwargs={"features_extractor_class": GridEncoder, "net_arch": [64]},
        learning_rate=2e-3,
        use_rms_prop=False,
        normalize_advantage=True,  # rewards are rare and small
        gae_lambda=0.95,
        ent_coef=0.01,
        seed=seed,
    )


def episodes(
    task: str, with_cpc: bool, preset: str, steps: int, seed: int
) -> tuple[list[int], list[float]]:
    """The step at which each episode of a training run ended, and its return."""
    agent = _in_the_corridor(preset, seed) if task == "corridor" else _on_the_grid(preset, seed)
    agent.weight *= with_cpc
    agent.set_logger(Logger(None, []))  # the usual one leaves a folder behind
    ends, returns = [], []

    def note(seen: dict[str, Any], _: object) -> bool:
        for info in seen["infos"]:
            if "episode" in info:
                ends.append(agent.num_timesteps)
                returns.append(float(info["episode"]["r"]))
        return True

    agent.learn(steps, note)
    return ends, returns
