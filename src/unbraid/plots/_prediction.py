"""How well a CPC model predicts."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from unbraid._checks import check_choice
from unbraid.plots._style import GREY, INK, plain

_MEASURES = {"accuracy": ("accuracy", "chance"), "nats": ("log N - L, in nats", "ceiling")}


def prediction(model: Any, measure: str = "accuracy", *, ax: Axes | None = None) -> Axes:
    """Draw how well a CPC model predicts at each step ahead.

    Parameters
    ----------
    model : CPC
        A fitted one.
    measure : "accuracy" or "nats"
        The accuracy beside chance, or the bound on the information beside its ceiling.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on new axes.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_is_fitted(model)
    title, beside = _MEASURES[check_choice("measure", measure, _MEASURES)]
    ax, table = plain(ax), model.steps_ahead_
    ax.plot(table[measure], "o-", color=INK, markersize=4, label="held-out")
    ax.plot(table[beside], "--", color=GREY, label=beside)
    ax.set(xlabel="steps ahead", ylabel=title)
    ax.set_ylim(bottom=min(0, 1.1 * table[measure].min()))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax
