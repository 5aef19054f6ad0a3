"""Plots of a diagnosis and of training. A ``factor`` is a name, or a position from 0."""

from itertools import groupby
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from scipy.stats import gennorm, norm

from unbraid._checks import check_count, quoted
from unbraid._errors import InputError
from unbraid.plots._style import ACCENT, GREY, INK, label, plain

if TYPE_CHECKING:
    from unbraid.diagnosis import Diagnosis
    from unbraid.ica import ContrastiveICA

_REACH = 5  # standard deviations


def steps(diagnosis: "Diagnosis", factor: int | str, *, ax: Axes | None = None) -> Axes:
    """Draw a factor's held-out steps, under the density of its fitted beta and a dashed Gaussian.

    Parameters
    ----------
    diagnosis : Diagnosis
    factor : int or str
        Its position from 0, or its name.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on new axes.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax, at = plain(ax), _position(diagnosis, factor)
    values, beta = diagnosis.steps[:, at], diagnosis.factors["beta"].iloc[at]
    bins = int(np.clip(np.sqrt(len(values)), 10, 50)) | 1
    counts, edges = np.histogram(values / max(values.std(), 1e-300), bins, (-_REACH, _REACH))
    ax.stairs(counts / len(values) / np.diff(edges), edges, fill=True, color=INK, alpha=0.45)
    grid = np.linspace(-_REACH, _REACH, 201)
    fitted = gennorm.pdf(grid, beta, scale=1 / gennorm.std(beta))
    ax.plot(grid, norm.pdf(grid), color="#30343a", linewidth=0.8, linestyle="--", label="Gaussian")
    ax.plot(grid, fitted, color=ACCENT, linewidth=1.2, label=f"beta {beta:g}")
    ax.set(xlim=(-_REACH, _REACH), ylim=(0, None), yticks=[], xlabel="step, in deviations")
    ax.set_xticks([-4, -2, 0, 2, 4])
    ax.spines["left"].set_visible(False)
    return ax


def channels(
    diagnosis: "Diagnosis", factor: int | str, *, top: int = 10, ax: Axes | None = None
) -> Axes:
    """Draw the channels that move most with a factor.

    Parameters
    ----------
    diagnosis : Diagnosis
    factor : int or str
        Its position from 0, or its name.
    top : int
        How many to show.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on new axes.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax, column = plain(ax), diagnosis.attribution.iloc[:, _position(diagnosis, factor)]
    strongest = column.nlargest(check_count("top", top))[::-1]
    ax.barh(range(len(strongest)), strongest, color=INK, tick_label=[*map(label, strongest.index)])
    ax.set_xlabel("deviations of the channel for one of the factor")
    return ax


def stability(diagnosis: "Diagnosis", *, ax: Axes | None = None) -> Axes:
    """Draw each factor's correlation with its match in each other run, over a bar for their mean.

    Parameters
    ----------
    diagnosis : Diagnosis
        From `unbraid.diagnose` with ``runs`` above 1.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on new axes.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if len(diagnosis.agreement) == 0:
        raise InputError("This diagnosis is of one run. Call diagnose with runs=3 or so.")
    ax, numbers = plain(ax), np.arange(len(diagnosis.factors)) + 1
    ax.bar(numbers, diagnosis.agreement.mean(0), color=INK, alpha=0.45)
    ax.plot(numbers, diagnosis.agreement.T, ".", color=INK)
    ax.set(xticks=numbers, ylim=(0, 1.03), xlabel="factor", ylabel="agreement with other runs")
    return ax


def training(model: "ContrastiveICA", *, ax: Axes | None = None) -> Axes:
    """Draw the bits on held-out and on training pairs at each check, with the stages marked.

    Parameters
    ----------
    model : ContrastiveICA
        A fitted one.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on new axes.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax, history = plain(ax), model.history_
    places = [check["step"] for check in history]
    ax.plot(places, [c["training_bits"] for c in history], color=GREY, label="training pairs")
    ax.plot(places, [c["bits"] for c in history], color=INK, label="held-out pairs")
    for number, (stage, checks) in enumerate(groupby(history, key=lambda check: check["stage"])):
        within = [check["step"] for check in checks]
        ax.axvspan(within[0], within[-1], color=GREY, alpha=0.12 * (number % 2), linewidth=0)
        middle = (within[0] + within[-1]) / 2
        ax.text(middle, 1.02, stage, transform=ax.get_xaxis_transform(), ha="center", fontsize=9)
    ax.set(xlabel="step", ylabel="bits above chance")
    ax.margins(x=0)
    ax.legend(frameon=False)
    return ax


def _position(diagnosis: "Diagnosis", factor: int | str) -> int:
    names = diagnosis.factors.index.tolist()
    if factor in names:
        return names.index(factor)
    if isinstance(factor, Integral) and 0 <= int(factor) < len(names):
        return int(factor)
    raise InputError(f"factor must be one of {quoted(names)} or a position from 0, not {factor!r}.")
