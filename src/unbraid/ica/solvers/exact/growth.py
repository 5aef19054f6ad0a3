"""Whether a fit has left much of a deep mixing, and the straightener for a second try.

More steps or a larger encoder do not undo such a mixing: a contrastive loss settles in an embedding
that squeezes some regions and stretches others. A likelihood sees that through the Jacobian.
"""

import math
from dataclasses import dataclass

from unbraid._ranks import from_first_rank
from unbraid.ica.critic import Critic
from unbraid.ica.solvers.exact.straighten import Straighten
from unbraid.ica.solvers.session import Session
from unbraid.stats import axes

# Every layer is kept: one that gains nothing at first may do so once the next is there.
DEEP = Straighten(
    fewest_factors=2,
    most_layers=7,
    steps=400,
    worth_a_layer=-math.inf,
    hidden=128,
    joint_steps=1800,
    beta=1,
)


@dataclass(frozen=True)
class Growth:
    """The constants were chosen on ten walks behind five bends and behind four couplings."""

    # What is left of a mixing makes all axes' steps long in some places and short in others, and so
    # their sizes correlate on held-out pairs. Mild mixings leave up to half of this.
    dependence: float = 0.04
    fewest_pairs: int = 50_000
    most_inputs: int = 32
    straighten: Straighten = DEEP

    def is_needed(self, session: Session, critic: Critic) -> bool:
        objective = session.objective
        is_small = objective.sides[0].width <= self.most_inputs
        has_data = len(objective.training) >= self.fewest_pairs
        if not (is_small and has_data and self.straighten.steps_for(session.settings, objective)):
            return False
        held_out = objective.halves(critic, objective.held_out)
        return from_first_rank(axes.step_dependence(*held_out) > self.dependence)
