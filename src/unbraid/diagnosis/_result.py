"""What `diagnose` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from unbraid.data.durations import SECONDS_IN, in_words

CAVEAT = (
    "This is evidence, not proof: it tests what the theory needs, and cannot see the true factors."
)
_PRINTED = "status", "reliability", "replication", "separation", "time_scale", "stability"


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """The findings of `unbraid.diagnose`. Printed, it gives them in words.

    Attributes
    ----------
    headline : str
        One plain sentence: what may be done with these factors, and which test any failed.
    verdict : "axes", "subspace" or "none"
        Each factor is identified; some are known only up to a mix; or all are noise.
    explanation : str
    advice : list of str
        One entry: the step to take next.
    bits, linear_bits : float
        Bits above chance on held-out pairs: the model's, and those of linear slow feature analysis.
    bits_interval, linear_bits_interval : (float, float)
        Their 95% intervals, from blocks of time.
    overfitting : float
        Bits by which the training pairs led the held-out ones at the end of the fit.
    held_out : str
        Which pairs were taken as held out.
    factors : DataFrame, with a row for each factor
        ``status``: "identified", "ring", "mixed", "unstable", "untested", "drift", "private",
        "duplicate" or "dead". ``reliability``: how much of it is signal. ``replication``: how well
        a fit on other time finds this same column. ``separation``: the evidence that its axis is
        no mix with another, which counts from 0.5. These three run from 0 to 1, and each has an
        interval, as from ``reliability_low`` to ``reliability_high``.
        ``share``: of the bits. ``time_scale``: the rows over which its
        autocorrelation falls to 1/e, with a 95% interval from ``time_scale_low`` to
        ``time_scale_high``. ``beta``: the fitted exponent. ``step_beta``: that of its held-out
        steps. ``stability``, ``other_times`` and ``other_channels``: the correlation with which it
        comes back from other runs, from other stretches of time, and from other channels. What
        cannot be measured is NaN.
    findings : dict of str to str
        For each factor, in a few words, the first test that it failed.
    groups : list of lists of str
        The factors that come back only together, as a plane or a ring.
    rings : list of lists of str
        The pairs of factors that form a circle, in the order of the model's ``angles``.
    mixed : list of lists of str
        The groups of factors whose axes cannot be told apart.
    attribution : DataFrame, with a row for each channel and a column for each factor
        How far the channel moves with the factor while the others stand still, both in standard
        deviations; for band power, the channel's is in natural logarithms. For frames, the rows
        are the pixels: (colour, row, column).
    loadings : DataFrame, shaped like ``attribution``
        The signed slope of the channel on the factor, in the same units. It is near 0 for a
        channel that peaks in the middle of the factor's range, however large its attribution.
    period : float or None
        The seconds between rows, if known.
    steps : array of shape (pairs, n_components)
        Held-out differences between the halves of pairs.
    agreement : array of shape (runs - 1, n_components)
        Each factor's correlation with its match in each other run.

    Examples
    --------
    >>> import unbraid
    >>> noise = np.random.default_rng(0).normal(size=(2000, 3))
    >>> model = unbraid.ContrastiveICA(2, max_steps=50, random_state=0).fit(noise)
    >>> unbraid.diagnose(model, noise).factors["status"].tolist()
    ['dead', 'dead']
    """

    verdict: str
    explanation: str
    advice: list[str]
    bits: float
    linear_bits: float
    overfitting: float
    held_out: str
    factors: pd.DataFrame
    mixed: list[list[str]]
    attribution: pd.DataFrame
    steps: np.ndarray
    agreement: np.ndarray
    loadings: pd.DataFrame = field(default_factory=pd.DataFrame)
    rings: list[list[str]] = field(default_factory=list)
    bits_interval: tuple[float, float] = (np.nan, np.nan)
    linear_bits_interval: tuple[float, float] = (np.nan, np.nan)
    period: float | None = None
    headline: str = ""
    groups: list[list[str]] = field(default_factory=list)
    findings: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        shown = self.factors.filter(_PRINTED).dropna(axis=1, how="all")
        if "time_scale" in shown:
            shown["time_scale"] = [time_scale_in_words(self, at) for at in range(len(shown))]
        table = shown.to_string(float_format="{:.2f}".format, na_rep="")
        ends = "({:z.2f} to {:z.2f})".format
        lines = [
            self.headline,
            f"Verdict: {self.verdict}. {self.explanation}",
            f"{self.bits:z.2f} bits above chance {ends(*self.bits_interval)} on {self.held_out}; "
            f"the linear baseline has {self.linear_bits:z.2f} {ends(*self.linear_bits_interval)}.",
            table,
            *(f"- {advice}" for advice in self.advice),
            CAVEAT,
        ]
        return "\n".join(lines)


def time_scale_in_words(diagnosis: Diagnosis, at: int) -> str:
    """Of the factor at this position, with its interval; as a duration if the period is known."""
    ends = ["time_scale", "time_scale_low", "time_scale_high"]
    scale, low, high = diagnosis.factors.reindex(columns=ends).iloc[at]
    if np.isnan(scale):
        return "unknown"
    if scale < 1:  # a finer time scale cannot be measured
        return f"under {in_words(diagnosis.period) if diagnosis.period else '1 row'}"
    per_row, unit, low = 1.0, "rows", max(low, 1.0)
    if diagnosis.period:
        unit = in_words(scale * diagnosis.period).split()[1]
        per_row = diagnosis.period / SECONDS_IN[unit]

    def shown(rows: float) -> str:
        return np.format_float_positional(per_row * rows, 3, fractional=False, trim="-")

    if np.isnan(low):
        return f"{shown(scale)} {unit}"
    upper = "or more" if np.isnan(high) else f"to {shown(high)}"
    return f"{shown(scale)} {unit} ({shown(low)} {upper})"


def top_channels(
    diagnosis: Diagnosis, at: int, names: Sequence[str], most: int
) -> list[tuple[str, float, float]]:
    """The channels that move most with the factor at this position, each with its attribution and
    its loading. Pixels have no names, and none is given."""
    weights, slopes = (one.to_numpy()[:, at] for one in (diagnosis.attribution, diagnosis.loadings))
    order = np.argsort(-weights, kind="stable")[: most if len(names) else 0]
    return [(names[one], weights[one], slopes[one]) for one in order]
