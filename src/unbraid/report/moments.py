"""The moments with the lowest scores, and the sensors that made them so."""

from typing import NamedTuple

import numpy as np

from unbraid.data import Recordings
from unbraid.ica.model import FittedModel
from unbraid.ica.uses.monitor import worst_channels

MOST_MOMENTS, MOST_SENSORS = 5, 3
APART = 0.02  # of the rows, so that one event is not listed five times


class Moment(NamedTuple):
    row: int  # with the recordings end to end
    score: float
    sensors: list[tuple[int, float]]  # channels, each with its share of all contributions


def worst_moments(model: FittedModel, data: Recordings, scores: np.ndarray) -> list[Moment]:
    left, reach, found = (
        np.where(np.isnan(scores), np.inf, scores),
        int(APART * len(scores)),
        list[Moment](),
    )
    while len(found) < MOST_MOMENTS and left[row := int(left.argmin())] < np.inf:
        left[max(0, row - reach) : row + reach + 1] = np.inf
        parts = model.contributions_at(data, row)
        sensors = [(at, parts[at] / parts.sum()) for at in worst_channels(parts)[:MOST_SENSORS]]
        found.append(Moment(row, float(scores[row]), sensors))
    return found
