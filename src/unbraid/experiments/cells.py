"""What an experiment is made of: cells, each one training run, and their results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from unbraid.datasets._scenarios import SIGMAS

LOSSES = {"nce": "δ-NCE", "infonce": "δ-InfoNCE", "scl": "δ-SCL", "nwj": "δ-NWJ"}
DEFAULT = (
    "default"  # in place of a loss: the estimator as it comes, told only the number of factors
)
ORIGINAL_SCL = "original-scl"
RECIPES = ("fast", "alone", "paper")

# A cell's scores in percent, its cost, and anything else that it measured; plain JSON.
Result = dict[str, Any]
Tell = Callable[[str], None]  # gives the user a note


class Source(NamedTuple):
    """The data of an experiment that does not draw its own."""

    name: str = ""
    path: Path = Path()
    lacks: str = ""  # the tag of cells that this data cannot serve


@dataclass(frozen=True)
class Cell:
    scenario: str
    beta: float
    loss: str
    n_factors: int = 10
    sigma: float | None = None  # None: the scenario's own
    offsets: str = "learned"
    without: str | None = None  # a part of the fast recipe
    maps_offsets: bool = False
    recipe: str = "fast"
    steps: int | None = None  # None: the recipe's own
    batch_size: int | None = None  # in place of the recipe's own; the estimator keeps its own
    seed: int = 0
    source: Source = field(default=Source(), compare=False)

    @property
    def usual_seeds(self) -> int:
        """Three where a cell takes under a minute."""
        is_slow = self.n_factors > 10 or self.maps_offsets or self.recipe == "paper"
        return 1 if is_slow else 3

    @property
    def has_own_recipe(self) -> bool:
        """Whether it stays as it is, whichever recipe is asked for."""
        return self.loss == DEFAULT or self.recipe != "fast"

    @property
    def width(self) -> float:
        return self.sigma or SIGMAS[self.scenario][self.beta]

    @property
    def tags(self) -> list[str]:
        """All that sets the cell apart, as the words that ``--only`` takes."""
        usual = [self.scenario, f"beta={self.beta:g}", self.loss, f"n={self.n_factors}"]
        usual += [f"sigma={self.width:g}", f"offsets={self.offsets}", self.recipe]
        unusual = {
            f"without={self.without}": self.without,
            "maps": self.maps_offsets,
            f"steps={self.steps}": self.steps,
            f"batch={self.batch_size}": self.batch_size,
        }
        return [*usual, *(tag for tag, there in unusual.items() if there), f"seed={self.seed}"]

    @property
    def name(self) -> str:
        return ",".join(self.tags)


@dataclass(frozen=True)
class Finished:
    """The results so far of an experiment's cells, all under one recipe and budget."""

    results: Mapping[Cell, Result]

    def of(self, cell: Cell) -> list[Result]:
        """Under each seed."""
        return [
            result
            for done, result in self.results.items()
            if replace(done, recipe=cell.recipe, steps=cell.steps, seed=cell.seed) == cell
        ]

    def scores(self, cell: Cell, metric: str) -> list[float]:
        return [result[metric] for result in self.of(cell) if metric in result]


class Report(NamedTuple):
    text: str  # Markdown
    picture: bytes | None = None  # PNG


class Experiment(NamedTuple):
    plan: Callable[[], Sequence[Cell]]
    report: Callable[[Sequence[Cell], Finished], Report]
    # From --data and --download; None if the experiment draws its own data.
    source: Callable[[Path | None, bool, Tell], Source] | None = None
    recipes: tuple[str, ...] = ("fast", "paper")
