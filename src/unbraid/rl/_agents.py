"""A2C with CPC as an auxiliary loss: on a GRU of its own, or on a recurrent agent's state."""

from contextlib import ExitStack
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3 import A2C
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from torch import Tensor, nn
from torch.nn.functional import layer_norm, mse_loss

from unbraid._checks import check_choice, check_count, check_positive
from unbraid._errors import InputError
from unbraid.cpc._prediction import Predictor, Sequences
from unbraid.losses._equations import EQUATIONS
from unbraid.nn.contexts import Recurrent
from unbraid.training import private_torch_seed, to_device

# Environment steps in a rollout, steps ahead, and the width of the GRU or LSTM.
PRESETS = {"auto": (16, 8, 64), "paper": (100, 30, 256)}
RECURRENT_PRESETS = PRESETS | {"auto": (20, 20, 64)}
MOST_CONTEXTS = 512


class _Predictive(OnPolicyAlgorithm):
    """A2C's update with the auxiliary loss, on the rollout in its order, so that both losses share
    one forward pass. The rollouts are the library's."""

    normalize_advantage: bool
    is_recurrent: bool
    auxiliary_rate: float  # of the predictors, and of any GRU

    def _choose(self, preset: str, weight: float, loss: str, steps_ahead: int | None) -> int:
        """Returns the steps of a rollout."""
        presets = RECURRENT_PRESETS if self.is_recurrent else PRESETS
        n_steps, ahead, self.context_width = presets[check_choice("preset", preset, presets)]
        self.weight = weight and check_positive("weight, unless it is 0,", weight)
        self.loss = check_choice("loss", loss, EQUATIONS)
        self.steps_ahead = ahead if steps_ahead is None else check_count("steps_ahead", steps_ahead)
        return n_steps

    def _setup_model(self) -> None:
        super()._setup_model()
        policy: Any = self.policy
        encoder = policy.features_extractor
        if not (self.is_recurrent or (policy.share_features_extractor and [*encoder.parameters()])):
            raise InputError(
                "The auxiliary loss trains the policy's features extractor, so that must have "
                "weights and be shared. Use CnnPolicy, or set features_extractor_class."
            )
        width = policy.lstm_output_dim if self.is_recurrent else self.context_width
        # With random numbers of its own, so that a weight of 0 leaves A2C's run as it is.
        self._rng = np.random.default_rng(self.seed)
        with private_torch_seed(int(self._rng.integers(2**63)), torch.device("cpu")):
            self.auxiliary = Auxiliary(
                encoder.features_dim, width, self.steps_ahead, not self.is_recurrent
            )
        self.auxiliary_optimiser = torch.optim.Adam(
            self.auxiliary.to(self.device).parameters(), self.auxiliary_rate
        )

    def train(self) -> None:
        """One update, on the latest rollout."""
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        buffer, features, states = self.rollout_buffer, list[Tensor](), list[Tensor]()
        actions = self._flat(buffer.actions)
        if isinstance(self.action_space, spaces.Discrete):
            actions = actions.long().flatten()
        encoder, actor = self.policy.pi_features_extractor, self.policy.mlp_extractor.policy_net
        with ExitStack() as hooks:
            hooks.enter_context(
                encoder.register_forward_hook(lambda *seen: features.append(seen[2]))
            )
            hooks.enter_context(
                actor.register_forward_pre_hook(lambda _, given: states.extend(given))
            )
            values, log_chances, entropy = self.policy.evaluate_actions(
                self._flat(buffer.observations), actions, *self._memory()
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
            batch = self.auxiliary.episodes(features[0], buffer.episode_starts, states[0])
            losses["cpc_loss"] = self.auxiliary(batch, self.loss, self._rng)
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

    def _memory(self) -> tuple[Any, ...]:
        """What else the policy needs to go through the rollout again."""
        return ()

    def _flat(self, rollout: Any) -> Any:
        """From (steps, environments, ...) to one row for each, environment after environment."""
        if isinstance(rollout, dict):
            return {key: self._flat(part) for key, part in rollout.items()}
        return to_device(rollout, self.device).transpose(0, 1).flatten(0, 1)

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        states, variables = super()._get_torch_save_params()
        return [*states, "auxiliary", "auxiliary_optimiser"], variables


class PredictiveA2C(_Predictive, A2C):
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

    is_recurrent, auxiliary_rate = False, 1e-3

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
        options.setdefault("n_steps", self._choose(preset, weight, loss, steps_ahead))
        super().__init__(policy, env, **options)


class RecurrentPredictiveA2C(_Predictive, RecurrentPPO):
    """A2C with an LSTM, whose state also learns to predict the features of later observations.

    The policies and the rollouts are those of sb3-contrib's ``RecurrentPPO``. Each rollout gives
    one update, so PPO's clipping, epochs and minibatches have no part in it.

    Parameters
    ----------
    policy, env
        As for ``sb3_contrib.RecurrentPPO``, such as "MlpLstmPolicy".
    weight : float
        Of the auxiliary loss. With 0 this is plain recurrent A2C.
    loss : "infonce", "nce", "scl" or "nwj"
    preset : "auto" or "paper"
        Rollouts of 20 steps, predictions up to 20 ahead and 64 units; or the published 100, 30 and
        256.
    steps_ahead : int, optional
        In place of the preset's.
    **options
        Further arguments of ``sb3_contrib.RecurrentPPO``.

    References
    ----------
    van den Oord et al. 2018, section 3.4.
    """

    is_recurrent, auxiliary_rate = True, 1e-2

    def __init__(
        self,
        policy: Any,
        env: Any,
        *,
        weight: float = 1.0,
        loss: str = "infonce",
        preset: str = "auto",
        steps_ahead: int | None = None,
        **options: Any,
    ) -> None:
        options.setdefault("n_steps", self._choose(preset, weight, loss, steps_ahead))
        given = options.get("policy_kwargs") or {}
        options["policy_kwargs"] = {"lstm_hidden_size": self.context_width} | given
        super().__init__(policy, env, **options)

    def _setup_model(self) -> None:
        super()._setup_model()
        vars(self.policy)["_process_sequence"] = _through_lstm

    def _memory(self) -> tuple[Any, ...]:
        buffer: Any = self.rollout_buffer
        first = [
            tuple(
                to_device(getattr(buffer, f"{kind}_states_{part}")[0], self.device)
                for kind in ("hidden", "cell")
            )
            for part in ("pi", "vf")
        ]
        return RNNStates(*first), self._flat(buffer.episode_starts)


def _through_lstm(
    features: Tensor, states: tuple[Tensor, ...], starts: Tensor, lstm: nn.LSTM
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """What the library's policy does step by step, in one call for each stretch of time in which
    no episode starts. That is several times as quick."""
    n_envs, outputs = states[0].shape[1], []
    features, starts = features.reshape(n_envs, -1, lstm.input_size), starts.reshape(n_envs, -1)
    edges = sorted({0, *starts.any(0).nonzero()[:, 0].tolist(), starts.shape[1]})
    for first, stop in pairwise(edges):
        kept = tuple((1 - starts[:, first, None]) * one for one in states)
        output, states = lstm(features[:, first:stop].transpose(0, 1), kept)
        outputs.append(output)
    return torch.cat(outputs).transpose(0, 1).flatten(0, 1), states


class Auxiliary(nn.Module):
    """The predictors; and a GRU for their contexts, if the agent has no state of its own."""

    def __init__(self, n_features: int, width: int, ahead: int, has_context: bool = True) -> None:
        super().__init__()
        self.context = Recurrent(n_features, width) if has_context else None
        self.predictor = Predictor(width, n_features, ahead)

    def forward(self, batch: Sequences, loss: str, rng: np.random.Generator) -> Tensor:
        if batch.lengths.max() < 2:
            return 0 * batch.contexts.sum()
        return self.predictor.loss(batch, loss, MOST_CONTEXTS, rng)

    def episodes(self, features: Tensor, starts: np.ndarray, states: Tensor) -> Sequences:
        """Each piece of an episode is a sequence of its own, so that neither a context nor a
        prediction crosses an end. ``starts`` is (steps, environments), and the rows of the others
        go environment after environment."""
        begins = starts.T.astype(bool)
        begins[:, 0] = True
        firsts = np.flatnonzero(begins)
        lengths = np.diff(firsts, append=begins.size)
        rows = firsts[:, None] + np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
        places = to_device(rows, features.device)
        z = layer_norm(features, features.shape[-1:])[places]
        contexts = states[places] if self.context is None else self.context(z)[0]
        return Sequences(z, contexts, lengths, 0 * lengths)
