"""The three ways from pairs to factors. `ica/choice.py` picks one.

A solver is a frozen dataclass whose fields are its constants. Its ``solve`` gets a `Problem` and a
budget of steps, or None for its usual one, and divides that budget itself.
"""

from dataclasses import dataclass, field

from unbraid.ica.solvers.exact.solver import Exact
from unbraid.ica.solvers.linear import Linear
from unbraid.ica.solvers.multiscale.solver import MultiscaleSolver


@dataclass(frozen=True)
class Solvers:
    """An ablation or a test replaces one of these."""

    linear: Linear = field(default_factory=Linear)
    multiscale: MultiscaleSolver = field(default_factory=MultiscaleSolver)
    exact: Exact = field(default_factory=Exact)
    decoder_steps: int = 200  # of the map back from a network's factors to the channels
