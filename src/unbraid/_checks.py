"""Checks of arguments and arrays that several parts share. Free of torch, so quick to import."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from unbraid._errors import InputError

RandomState = int | np.random.Generator | np.random.RandomState | None

_CELLS_AT_ONCE = 2**20  # larger chunks leave the cache, and the allocator keeps their room
_MOST_UNPACKED = 2**31  # values of a sparse matrix, as for an array that is read into memory


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {quoted(choices)}, but is {value!r}.")
    return value


def check_count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}, but is {value!r}.")
    return int(value)


def check_positive(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a finite number above 0, but is {value!r}.")
    return float(value)


def check_betas(beta: Any, n_axes: int) -> tuple[float, ...]:
    """One exponent per axis, from one for all or one for each."""
    if not isinstance(beta, float | int):  # torch.compile cannot ask a number for its attributes
        if getattr(beta, "requires_grad", False):
            raise InputError("beta gets no gradient here. Pass plain numbers, or beta.detach().")
        beta = beta.tolist() if hasattr(beta, "tolist") else beta
    if not isinstance(beta, list | tuple):
        return (check_positive("beta", beta),) * n_axes
    if len(beta) != n_axes:
        raise InputError(
            f"beta has {len(beta)} entries for {n_axes} axes. Give one number, or one per axis."
        )
    return tuple(check_positive("Each beta", entry) for entry in beta)


def check_lengths(lengths: Any, n_rows: int, name: str = "lengths", advice: str = "") -> list[int]:
    """The lengths of recordings that lie end to end in ``n_rows`` rows."""
    counts = as_real_array(lengths, name)
    whole = counts.ndim == 1 and np.isfinite(counts).all() and (counts == counts.round()).all()
    if not whole or (counts < 1).any():
        raise InputError(f"{name} must be a list of whole numbers above 0, one per recording.")
    listed = [int(count) for count in counts]
    if sum(listed) != n_rows:
        raise InputError(
            f"{name} adds up to {sum(listed)}, but there are {n_rows} rows. Give the number of "
            f"rows of each recording, in order.{advice}"
        )
    return listed


def check_weights(weights: np.ndarray, place: Callable[[int], str]) -> None:
    """``place`` says where a row is, for messages."""
    if len(wrong := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        row = int(wrong[0])
        cause = "negative" if weights[row] < 0 else "not a finite number"
        raise InputError(
            f"{place(row)}: the weight {weights[row]:g} is {cause}. Weights must be 0 or more; "
            "from a bias V they are exp((V - max V) / kT)."
        )


def make_generator(random_state: object) -> np.random.Generator:
    """None draws from the operating system, not from NumPy's global generator."""
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    return np.random.default_rng(check_count("random_state", random_state, least=0))


def as_real_array(data: Any, name: str) -> np.ndarray:
    """An array, memmap, tensor, DataFrame or nested list as real numbers; a view if it can be."""
    if getattr(data, "is_sparse", False):
        data = data.to_dense()
    if hasattr(data, "toarray"):
        data = _dense(data, name)
    elif hasattr(data, "detach"):
        tensor = data.detach().cpu()
        narrow = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy lacks bfloat16
        data = (tensor.float() if narrow else tensor).numpy()
    elif hasattr(data, "columns") and hasattr(data, "iloc"):
        data = _frame_to_array(data, name)
    elif isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        data = np.where(data.mask, np.nan, data.data)
    try:
        array = np.asarray(data)
        if array.dtype == object:
            array = array.astype(np.float64)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind == "c":
        raise InputError(
            f"Complex data not supported: give the real and imaginary parts of {name} as channels."
        )
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, but its type is {array.dtype}.")
    return array


def _dense(sparse: Any, name: str) -> np.ndarray:
    """Counts take the smallest type that holds them, which is mostly a byte."""
    if math.prod(sparse.shape) > _MOST_UNPACKED:
        raise InputError(
            f"{name} is sparse, and would have {math.prod(sparse.shape):,} values when dense. The "
            f"limit is {_MOST_UNPACKED:,}. Take wider bins, fewer channels or a part of the rows."
        )
    rows = sparse.tocsr(copy=True)
    rows.sum_duplicates()
    values = rows.data
    if (
        values.dtype.kind in "iuf"
        and ((values >= 0) & (values < 2**16) & (values == values.round())).all()
    ):
        rows = rows.astype(np.min_scalar_type(int(values.max(initial=0))))
    return rows.toarray()


def _frame_to_array(frame: Any, name: str) -> np.ndarray:
    kinds = [dtype.kind for dtype in frame.dtypes]
    for position, kind in enumerate(kinds):
        column = frame.iloc[:, position]
        if kind not in "biuf" and column.infer_objects().dtype.kind not in "biuf":
            raise InputError(
                f"Column {column.name!r} of {name} holds {column.dtype}, not real numbers. "
                "Drop it, or make it the index."
            )
    array = frame.to_numpy()
    return frame.to_numpy(np.float64, na_value=np.nan) if array.dtype == object else array


def check_finite(
    array: np.ndarray,
    name: str,
    channels: Sequence[str] | None = None,
    allow_nan: bool = False,
    remedy: str = "Fill such values in, or leave their rows out.",
) -> None:
    """Refuse a table that holds NaN or infinity, with the place of the first."""
    if array.dtype.kind != "f":
        return
    for rows in row_chunks(*array.shape):
        finite = ~np.isinf(array[rows]) if allow_nan else np.isfinite(array[rows])
        if not finite.all():
            row, column = divmod(int(finite.argmin()), array.shape[1])
            found = "NaN" if np.isnan(array[rows.start + row, column]) else "infinity"
            remedy = remedy if found == "NaN" else "Correct it, or make it NaN."
            label = "" if channels is None else f" ({channels[column]!r})"
            raise InputError(
                f"{name} has {found} at row {rows.start + row}, channel {column}{label}, counting "
                f"from 0. {remedy}"
            )


def row_chunks(n_rows: int, *row_shape: int) -> Iterable[slice]:
    """Slices of an array of this shape, each small enough to copy."""
    height = max(1, _CELLS_AT_ONCE // max(1, math.prod(row_shape)))
    return (slice(start, min(start + height, n_rows)) for start in range(0, n_rows, height))


def quoted(names: Iterable[object], most: int = 10) -> str:
    """Names for a message: ``'a', 'b' and 3 more``."""
    listed = [repr(str(name)) for name in names]
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
