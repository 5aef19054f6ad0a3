"""Finding the factors' subspace at beta = 2. That loss is the same after any rotation, so it has no
local minima with wrong axes."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple

from unbraid.ica.critic import Critic
from unbraid.ica.solvers.exact.close_pairs import ExactObjective, train
from unbraid.ica.solvers.session import Session
from unbraid.training import Outcome, Stage


class Found(NamedTuple):
    schedule: Stage  # with the learning rate and the weight decay that suit the data
    outcome: Outcome
    overfits: bool  # without weight decay


@dataclass(frozen=True)
class Subspace:
    """The constants were chosen on planted factors."""

    share: float = 0.15  # of the contrastive steps
    # Learning rate and weight decay, from the least regularised up.
    regularisations: tuple[tuple[float, float], ...] = ((8e-3, 0.0), (4e-3, 1.0), (4e-3, 3.0))
    # Bits by which training pairs may gain on held-out ones; a third of that while those fall.
    overfitting: float = 0.15

    def find(
        self, session: Session[ExactObjective], critic: Critic, steps: int, slowdown: float
    ) -> Found:
        """Train again with more weight decay for as long as that helps, and keep the best try."""
        start, every, tries = deepcopy(critic.state_dict()), session.check_every, []
        for learning_rate, decay in self.regularisations:
            critic.load_state_dict(start)
            stage = Stage(
                "subspace", steps, slowdown * learning_rate, every, decay, patience=4 * every
            )
            trainer = session.trainer.branch()
            outcome = train(replace(session, trainer=trainer), critic, stage)
            tries.append((stage, outcome, deepcopy(critic.state_dict()), trainer))
            best = max(tries, key=lambda attempt: attempt[1].kept.bits)
            got_worse = outcome.kept.bits < best[1].kept.bits - self.overfitting / 5
            if got_worse or not self._overfits(outcome):
                break
        critic.load_state_dict(best[2])
        session.trainer.adopt(best[3])
        return Found(best[0], best[1], self._overfits(tries[0][1]))

    def _overfits(self, outcome: Outcome) -> bool:
        first, _, last = outcome
        gain, training_gain = last.bits - first.bits, last.training_bits - first.training_bits
        return training_gain - gain > self.overfitting / (3 if gain < 0 < training_gain else 1)
