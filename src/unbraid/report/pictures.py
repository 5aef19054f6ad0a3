"""The pictures of a factor that its field expects: a tuning curve, a scalp map with a spectrum, and
its mean around events."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from scipy.interpolate import RBFInterpolator
from scipy.signal import welch
from scipy.stats import t as student

from unbraid.data.aligning import MOST_CLASSES
from unbraid.plots._style import GREY, INK, label, plain

TUNING_BINS, MOST_ROWS = 20, 2**16
FEWEST_ELECTRODES, MOST_CONDITIONS = 4, 8
_HEAD = 0.55 * np.pi  # from the vertex to the outline, which takes in electrodes below the ears


class EventMeans(NamedTuple):
    seconds: np.ndarray  # from the event
    # Under each condition: its number of events, and (rows, factors) of the mean and of half the
    # width of its 95% interval over the events.
    conditions: dict[str, tuple[int, np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, seconds: np.ndarray, around: np.ndarray, conditions: np.ndarray) -> "EventMeans":
        """``around`` is (events, rows, factors). The most frequent conditions are kept."""
        is_inside, found = np.isfinite(around).any((1, 2)), {}
        for name in sorted(pd.Series(conditions[is_inside]).value_counts().index[:MOST_CONDITIONS]):
            own = around[is_inside & (conditions == name)]
            table = pd.DataFrame(own.reshape(len(own), -1))
            reach = table.sem() * student.ppf(0.975, (table.count() - 1).clip(lower=1))
            mean, reach = (one.to_numpy().reshape(own.shape[1:]) for one in (table.mean(), reach))
            found[name] = len(own), mean, reach
        return cls(seconds, found)

    @property
    def colours(self) -> dict[str, tuple[float, ...]]:
        return {name: colormaps["tab10"](at) for at, name in enumerate(self.conditions)}


def around_events(events: EventMeans, at: int, ax: Axes) -> Axes:
    plain(ax).axvline(0, color=GREY, linewidth=0.8)
    for name, (_, mean, reach) in events.conditions.items():
        colour, (middle, half) = events.colours[name], (mean[:, at], reach[:, at])
        ax.fill_between(
            events.seconds, middle - half, middle + half, color=colour, alpha=0.25, lw=0
        )
        ax.plot(events.seconds, middle, color=colour, linewidth=1.1, label=label(name))
    ax.set_xlabel("seconds from the event")
    ax.margins(x=0)
    return ax


def tuning_curve(factor: np.ndarray, name: str, values: np.ndarray, ax: Axes) -> Axes:
    """The factor's median, and the middle half of its values, at each value of a label."""
    some = slice(None, None, 1 + len(factor) // MOST_ROWS)
    table = pd.DataFrame({"factor": factor[some], "label": values[some]})
    table = table.replace([np.inf, -np.inf, ""], np.nan).dropna()
    column = table["label"]
    is_scale = column.dtype.kind in "iuf" and column.nunique() > MOST_CLASSES
    if is_scale:  # as many rows in each bin
        bins = column.rank(method="min") * TUNING_BINS // (len(column) + 1)
        groups = table["factor"].groupby(column.groupby(bins).transform("median"))
    else:
        groups = table["factor"].groupby(
            column[column.isin(column.value_counts().index[:MOST_CLASSES])]
        )
    low, middle, high = (groups.quantile(share) for share in (0.25, 0.5, 0.75))
    if is_scale:
        plain(ax).fill_between(middle.index, low, high, color=INK, alpha=0.25, linewidth=0)
        ax.plot(middle.index, middle, color=INK, linewidth=1.2)
        ax.locator_params(axis="x", nbins=4)
    else:
        places, most = np.arange(len(middle)), max(2, 24 // max(1, len(middle)))
        plain(ax).errorbar(places, middle, [middle - low, high - middle], fmt="o", color=INK, ms=4)
        texts = (f"{one:g}" if isinstance(one, float) else one for one in middle.index)
        ax.set_xticks(places, [label(one, most) for one in texts])
        ax.set_xlim(-0.5, len(middle) - 0.5)
    ax.set_xlabel(label(name))
    return ax


def scalp_map(weights: np.ndarray, places: np.ndarray, ax: Axes) -> Axes:
    """From above, with the nose up. ``places`` has NaN for channels that are no electrodes."""
    is_placed = np.isfinite(places).all(1)
    weights, (x, y, z) = weights[is_placed], places[is_placed].T
    z = z - max(0, z.max() - np.hypot(x, y).max())  # so that the origin is the middle of the head
    flat = np.exp(1j * np.arctan2(y, x)) * np.arctan2(np.hypot(x, y), z) / _HEAD
    flat /= max(1, 1.02 * np.abs(flat).max())
    points, line = np.column_stack([flat.real, flat.imag]), np.linspace(-1, 1, 48)
    grid = np.dstack(np.meshgrid(line, line)).reshape(-1, 2)
    field = RBFInterpolator(points, weights, smoothing=1e-4, kernel="linear")(grid).reshape(48, 48)
    most, head = max(np.abs(weights).max(), 1e-300), Circle((0, 0), 1, fill=False, linewidth=1)
    image = ax.imshow(
        field,
        "RdBu_r",
        vmin=-most,
        vmax=most,
        origin="lower",
        extent=(-1, 1, -1, 1),
        interpolation="bilinear",
    )
    image.set_clip_path(ax.add_patch(head))
    ax.plot([-0.13, 0, 0.13], [0.99, 1.14, 0.99], color="black", linewidth=1)
    ax.scatter(flat.real, flat.imag, s=2, color="black", linewidths=0)
    ax.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.17))
    ax.set_axis_off()
    return ax


def spectrum(factor: np.ndarray, period: float, ax: Axes) -> Axes:
    """By Welch's method, over two seconds at a time. A row without a factor counts as 0."""
    signal = np.nan_to_num(factor[: 4 * MOST_ROWS])
    length = int(np.clip(2 / period, 16, max(16, len(signal) // 2)))
    frequencies, power = welch(signal, 1 / period, nperseg=min(length, len(signal)))
    shown = (frequencies > 0) & (frequencies <= max(60, 0.05 / period))
    plain(ax).plot(frequencies[shown], 10 * np.log10(power[shown] + 1e-30), color=INK, linewidth=1)
    ax.set(xlabel="Hz (power in dB)", xlim=(0, None))
    ax.locator_params(nbins=4)
    return ax
