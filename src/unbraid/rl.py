"""CPC as an auxiliary loss for Stable-Baselines3's A2C. Needs ``pip install 'unbraid[rl]'``."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, mse_loss

from unbraid._checks import check_choice, check_count, check_positive
from unbraid._errors import InputError
from unbraid.cpc._prediction import Predictor, Sequences
from unbraid.losses._equations import EQUATIONS
from unbraid.nn.contexts import Recurrent
from unbraid.training import private_torch_seed, to_device

try:
    from gymnasium import spaces
    from stable_baselines3 import A2C
except ImportError as error:
    raise ImportError(f"unbraid.rl needs {error.name}: pip install 'unbraid[rl]'") from error

__all__ = ["PredictiveA2C"]

# Environment steps in a rollout, steps ahead, and the width of the GRU.
PRESETS = {"auto": (16, 8, 64), "paper": (100, 30, 256)}
MOST_CONTEXTS = 512
LEARNING_RATE = 1e-3  # of the GRU and the predictors


class PredictiveA2C(A2C):
    """A2C whose features extractor also learns to predict its own later outputs.

    The policy needs a features extractor with weights, shared by the actor and the critic.

    Parameters
    ----------
    policy, env
        As for ``stable_baselines3.A2C``.
    weight : float
        Of the auxiliary loss. With 0 this is plain A2C.
    loss : "infonce", "nce", "scl" or "nwj"
    preset : "auto" or "paper"
        Rollouts of 16 steps and predictions up to 8 ahead, or the published 100 and 30.
    steps_ahead : int, optional
        In place of the preset's.
    **options
        Further arguments of ``stable_baselines3.A2C``.

    References
    ----------
    van den Oord et al. 2018, section 3.4.
    """

    def __init__(
        self,
        policy: Any,
        env: Any,
        *,
        weight: float = 0.1,
        loss: str = "infonce",
        preset: str = "auto",
        steps_ahead: int | None = None,
        **options: Any,
    ) -> None:
        n_steps, ahead, self.context_width = PRESETS[check_choice("preset", preset, PRESETS)]
        self.weight = weight and check_positive("weight, unless it is 0,", weight)
        self.loss = check_choice("loss", loss, EQUATIONS)
        self.steps_ahead = ahead if steps_ahead is None else check_count("steps_ahead", steps_ahead)
        options.setdefault("n_steps", n_steps)
        super().__init__(policy, env, **options)

    def _setup_model(self) -> None:
        super()._setup_model()
        encoder = self.policy.features_extractor
        if not self.policy.share_features_extractor or not list(encoder.parameters()):
            raise InputError(
                "The auxiliary loss trains the policy's features extractor, so that must have "
                "weights and be shared. Use CnnPolicy, or set features_extractor_class."
            )
        # With random numbers of its own, so that a weight of 0 leaves A2C's run as it is.
        self._rng = np.random.default_rng(self.seed)
        with private_torch_seed(int(self._rng.integers(2**63)), torch.device("cpu")):
            self.auxiliary = Auxiliary(encoder.features_dim, self.context_width, self.steps_ahead)
        self.auxiliary_optimiser = torch.optim.Adam(
            self.auxiliary.to(self.device).parameters(), LEARNING_RATE
        )

    def train(self) -> None:
        """A2C's update, on the rollout in its order, so that both losses share one forward pass."""
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        buffer, features = self.rollout_buffer, list[Tensor]()
        actions = self._flat(buffer.actions)
        if isinstance(self.action_space, spaces.Discrete):
            actions = actions.long().flatten()
        with self.policy.features_extractor.register_forward_hook(
            lambda *seen: features.append(seen[2])
        ):
            values, log_chances, entropy = self.policy.evaluate_actions(
                self._flat(buffer.observations), actions
            )
        advantages = self._flat(buffer.advantages)
        if self.normalize_advantage:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        losses = {
            "policy_loss": -(advantages * log_chances).mean(),
            "entropy_loss": log_chances.mean() if entropy is None else -entropy.mean(),
            "value_loss": mse_loss(values.flatten(), self._flat(buffer.returns)),
        }
        if self.weight:
            losses["cpc_loss"] = self.auxiliary(
                features[0], buffer.episode_starts, self.loss, self._rng
            )
        weights = 1, self.ent_coef, self.vf_coef, self.weight
        optimisers = self.policy.optimizer, self.auxiliary_optimiser
        for optimiser in optimisers:
            optimiser.zero_grad()
        torch.stack(
            [w * loss for w, loss in zip(weights, losses.values(), strict=False)]
        ).sum().backward()
        nn.utils.clip_grad_norm_(self.policy.parameters(), self.max_grad_norm)
        for optimiser in optimisers:
            optimiser.step()
        self._n_updates += 1
        for name, loss in losses.items():
            self.logger.record(f"train/{name}", loss.item())

    def _flat(self, rollout: Any) -> Any:
        """From (steps, environments, ...) to one row for each, step after step."""
        if isinstance(rollout, dict):
            return {key: self._flat(part) for key, part in rollout.items()}
        return to_device(rollout, self.device).flatten(0, 1)

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        states, variables = super()._get_torch_save_params()
        return [*states, "auxiliary", "auxiliary_optimiser"], variables


class Auxiliary(nn.Module):
    def __init__(self, n_features: int, width: int, ahead: int) -> None:
        super().__init__()
        self.context, self.predictor = (
            Recurrent(n_features, width),
            Predictor(width, n_features, ahead),
        )

    def forward(
        self, features: Tensor, starts: np.ndarray, loss: str, rng: np.random.Generator
    ) -> Tensor:
        batch = self.episodes(features, starts)
        if batch.lengths.max() < 2:
            return 0 * features.sum()
        return self.predictor.loss(batch, loss, MOST_CONTEXTS, rng)

    def episodes(self, features: Tensor, starts: np.ndarray) -> Sequences:
        """Each piece of an episode is a sequence of its own, so that neither a context nor a
        prediction crosses an end. ``starts`` is (steps, environments), like the features' rows."""
        begins = starts.T.astype(bool)
        begins[:, 0] = True
        firsts = np.flatnonzero(begins)
        lengths = np.diff(firsts, append=begins.size)
        rows = np.arange(begins.size).reshape(starts.shape).T.ravel()
        places = firsts[:, None] + np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
        z = layer_norm(features, features.shape[-1:])[to_device(rows[places], features.device)]
        return Sequences(z, self.context(z)[0], lengths, 0 * lengths)
