"""The public function: checks its arguments, and lets each half of the rows score the other."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from unbraid._checks import (
    RandomState,
    as_real_array,
    check_choice,
    check_count,
    check_finite,
    make_generator,
)
from unbraid._errors import InputError, UnbraidWarning
from unbraid._kernels import small_operations
from unbraid._limits import check_channels
from unbraid.information import _folds
from unbraid.information._bounds import BOUNDS
from unbraid.information._classes import with_indicators
from unbraid.information._fitting import STEPS, fit_critic
from unbraid.training import choose_device, default_torch_state

FEWEST_ROWS = 200
NEAR_CEILING = 1.5  # nats below it, from where InfoNCE falls short by a fifth of a nat or more
_ALSO = {"mine": "dv"}


@dataclass(frozen=True)
class Information:
    """An estimate of mutual information.

    Attributes
    ----------
    nats, bits : float
    stderr : float
        In nats. It says how much the estimate would vary on other rows, not how far below the
        truth it lies.
    ceiling : float
        log N in nats, for the N rows that each was compared with. InfoNCE cannot pass it, and the
        others cannot be trusted near it.
    bound : str
    n_scored : int
    time_series : bool
        Whether the rows were split in blocks.
    still_rising : bool
        Whether a critic's last round of training clearly gained on held-out rows, so that more
        steps would probably give more.

    Examples
    --------
    >>> print(Information(1.0, 0.02, 9.21, "infonce", 20_000, False))
    1.000 +- 0.020 nats (1.443 bits) by infonce; the ceiling is 9.21 nats
    """

    nats: float
    stderr: float
    ceiling: float
    bound: str
    n_scored: int
    time_series: bool
    still_rising: bool = False

    @property
    def bits(self) -> float:
        return self.nats / math.log(2)

    def __str__(self) -> str:
        return (
            f"{self.nats:.3f} +- {self.stderr:.3f} nats ({self.bits:.3f} bits) by {self.bound}; "
            f"the ceiling is {self.ceiling:.2f} nats"
            + "; still rising, so allow more steps"
            * self.still_rising
        )


@default_torch_state()
@small_operations()
def mutual_information(
    x: Any,
    y: Any,
    bound: str = "infonce",
    *,
    time_series: bool | str = "auto",
    max_steps: int | str = "auto",
    device: str | torch.device = "auto",
    random_state: RandomState = None,
) -> Information:
    """Estimate the information that row i of ``x`` has about row i of ``y``.

    A critic is trained and stopped on half of the rows, and scored on the other half; then the
    halves change places.

    Parameters
    ----------
    x, y : array, tensor or DataFrame of shape (rows,) or (rows, columns)
        At least 200 rows. A column of text or of categories holds classes.
    bound : "infonce", "nwj", "dv" or "nce"
        The lower bounds log N - L, of Nguyen, Wainwright and Jordan, and of Donsker and Varadhan
        (MINE); or the mean log-ratio of NCE's critic, which is no bound.
    time_series : bool or "auto"
        Split the rows in blocks, with gaps between them. "auto" does so if any column is
        correlated with its own previous row.
    max_steps : "auto" or int
        The most steps for each half's critic; "auto" is 4800. It stops once it gains no more.
    device : "auto", or a torch device
    random_state : int, numpy Generator or RandomState, or None

    Returns
    -------
    Information

    Examples
    --------
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 4000))
    >>> found = mutual_information(x, np.exp(x + noise), max_steps=50, random_state=0)
    >>> abs(found.nats - math.log(2) / 2) < 0.05
    True
    """
    bound = check_choice("bound", _ALSO.get(str(bound), bound), BOUNDS)
    steps = STEPS if max_steps == "auto" else check_count("max_steps", max_steps)
    if time_series not in (True, False, "auto"):
        raise InputError(f"time_series must be True, False or 'auto', but is {time_series!r}.")
    x, y = _tables(x, y)
    place, rng = choose_device(device), make_generator(random_state)
    memory = _folds.memory(np.hstack([x, y])) if time_series else 0
    in_blocks = bool(memory) if time_series == "auto" else bool(time_series)
    if memory > len(x) / _folds.BLOCKS / 4:
        _warn(
            f"A column stays correlated over {memory:,} rows or more, of only {len(x):,}. Blocks "
            "are then not independent, so the error bar is too small and shared drift can pass "
            "for information. Record for longer, or take differences."
        )
    parts, originals = [], _folds.copies(np.hstack([x, y]))
    if originals is not None and (n_distinct := len(np.unique(originals))) < 0.9 * len(x):
        _warn(
            f"Only {n_distinct:,} of the {len(x):,} rows are distinct. Copies are kept in "
            "one half, and add nothing. If a join or a resampling made them, leave them out."
        )
    for fold in _folds.folds(len(x), in_blocks, memory, rng, originals):
        critic, is_rising = fit_critic(x, y, fold, bound, steps, place, rng)
        with torch.no_grad():
            delta = critic.contrast(*critic.inputs(x[fold.scored], y[fold.scored]))
        nats, influences = BOUNDS[bound](delta, True)
        variance = _folds.variance_of_mean(influences, fold.blocks)
        parts.append((nats, variance, len(fold.scored), is_rising))
    nats_each, variances, sizes, rising = np.array(parts).T
    # The halves are not independent, as each has trained the other's critic. A correlation of one
    # half covers what that adds.
    stderr = math.sqrt(1.5 * variances.sum()) / len(parts)
    ceiling = float(np.log(sizes).mean())
    result = Information(
        float(nats_each.mean()),
        stderr,
        ceiling,
        bound,
        int(sizes.sum()),
        in_blocks,
        bool(rising.any()),
    )
    if result.nats > ceiling - NEAR_CEILING:
        _warn(
            f"The estimate of {result.nats:.2f} nats is near its ceiling of {ceiling:.2f}, so the "
            "true value may be far higher. Each doubling of the rows, up to "
            f"{2 * _folds.MOST_SCORED:,}, raises the ceiling by 0.69."
        )
    return result


def _tables(x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    tables = []
    for name, given in (("x", x), ("y", y)):
        data = with_indicators(given, name)
        array = as_real_array(data, name)
        array = array[:, None] if array.ndim == 1 else array
        if array.ndim != 2 or array.shape[1] == 0:
            raise InputError(
                f"{name} must have shape (rows,) or (rows, columns), but has {array.shape}."
            )
        check_finite(array, name, [str(one) for one in getattr(data, "columns", ())] or None)
        tables.append(array)
    if len(tables[0]) != len(tables[1]):
        raise InputError(
            f"x has {len(tables[0])} rows and y has {len(tables[1])}. Their lengths must be equal: "
            "row i of one belongs with row i of the other."
        )
    if len(tables[0]) < FEWEST_ROWS:
        raise InputError(
            f"{len(tables[0])} rows are too few to train a critic and score it on others. Give at "
            f"least {FEWEST_ROWS}."
        )
    for name, table in zip("xy", tables, strict=True):
        check_channels(name, table.shape[1])
        if (table == table[0]).all():
            raise InputError(
                f"Nothing varies in {name}, so it informs of nothing. Check its columns."
            )
    return tables[0], tables[1]


def _warn(message: str) -> None:
    warnings.warn(message, UnbraidWarning, stacklevel=4)
