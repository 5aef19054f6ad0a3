"""How well the factors follow columns that training did not see."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

from unbraid.data.aligning import MOST_CLASSES, full_turn

TOGETHER = "all factors"
MOST_ROWS, FEWEST_ROWS, FOLDS, NEIGHBOURS, ARCS = 4000, 50, 5, 25, 16


def following(
    factors: np.ndarray,
    names: Sequence[str],
    angles: Mapping[str, np.ndarray],
    columns: Mapping[str, np.ndarray],
) -> pd.DataFrame:
    """A line for each factor and angle, and `TOGETHER`; NaN where too few rows have a value.

    A factor and a column of numbers have Spearman's correlation. With classes or an angle it is
    the correlation ratio. `TOGETHER` is the R² of nearest neighbours, on held-out blocks of time.
    """
    rows = np.arange(0, len(factors), -(-len(factors) // MOST_ROWS))
    rows = rows[np.isfinite(factors[rows]).all(1)]
    table = pd.DataFrame(np.nan, [*names, *angles, TOGETHER], list(columns))
    for title, values in columns.items():
        column = pd.Series(values[rows]).replace([np.inf, -np.inf, ""], np.nan)
        known, turn = column.notna().to_numpy(), full_turn(values)
        if known.sum() < FEWEST_ROWS or (column := column[known]).nunique() < 2:
            continue
        is_number = column.dtype.kind in "biufM"
        targets, groups = _targets_and_groups(column, is_number, turn)
        for name, own in zip(names, factors[rows[known]].T.astype(float), strict=True):
            if is_number and not turn and np.ptp(own) > 0:
                table.loc[name, title] = np.corrcoef(pd.Series(own).rank(), column.rank())[0, 1]
            else:
                table.loc[name, title] = _correlation_ratio(own[:, None], groups)
        for name, angle in angles.items():
            arcs = np.floor(angle[rows[known]] * ARCS / (2 * np.pi))
            table.loc[name, title] = _correlation_ratio(targets, arcs)
        probe = KNeighborsRegressor(min(NEIGHBOURS, len(targets) // FOLDS))
        predicted = cross_val_predict(probe, factors[rows[known]], targets, cv=KFold(FOLDS))
        table.loc[TOGETHER, title] = r2_score(targets, predicted, multioutput="variance_weighted")
    return table


def _targets_and_groups(
    column: pd.Series, is_number: bool, turn: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """The column as numbers to predict, and as a few groups of rows."""
    if not is_number:
        common = column.where(column.isin(column.value_counts().index[: 2 * MOST_CLASSES]), "")
        codes = pd.factorize(common)[0]
        return np.eye(codes.max() + 1)[codes], codes
    numbers = pd.to_numeric(column).to_numpy(float)
    groups = (ARCS * (column.rank(method="min").to_numpy() - 1) // len(column)).astype(int)
    return (_on_circle(numbers, turn) if turn else numbers[:, None]), groups


def _on_circle(angles: np.ndarray, turn: float) -> np.ndarray:
    radians = 2 * np.pi * angles.astype(float) / turn
    return np.column_stack([np.cos(radians), np.sin(radians)])


def _correlation_ratio(values: np.ndarray, groups: np.ndarray) -> float:
    """The root of the share of the variance that lies between the groups."""
    means = pd.DataFrame(values).groupby(groups).transform("mean").to_numpy()
    return float(np.sqrt(means.var(0).sum() / max(values.var(0).sum(), 1e-300)))
