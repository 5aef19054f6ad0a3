"""What `diagnose` returns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

CAVEAT = (
    "This is evidence, not proof: it tests what the theory needs, and cannot see the true factors."
)


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """The findings of `unbraid.diagnose`. Printed, it gives them in words.

    Attributes
    ----------
    verdict : "axes", "subspace" or "none"
        Each factor is identified; some are known only up to a mix; or the halves of a pair do not
        depend on each other.
    explanation : str
    advice : list of str
        What to try next.
    bits, linear_bits : float
        Bits above chance on held-out pairs: the model's, and those of linear slow feature analysis.
    overfitting : float
        Bits by which the training pairs led the held-out ones at the end of the fit.
    held_out : str
        Which pairs were taken as held out.
    factors : DataFrame, with a row for each factor
        ``status``: "identified", "mixed", "unstable", "untested", "duplicate" or "dead".
        ``share``: of the bits. ``time_scale``: the rows over which its autocorrelation falls to
        1/e. ``beta``: the fitted exponent. ``step_beta``: that of its held-out steps.
        ``stability``: its mean correlation with its match in the other runs. What cannot be
        measured is NaN.
    mixed : list of lists of str
        The groups of factors whose axes cannot be told apart.
    attribution : DataFrame, with a row for each channel and a column for each factor
        How far the channel moves with the factor while the others stand still, both in standard
        deviations. For frames, the rows are the pixels: (colour, row, column).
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

    def __repr__(self) -> str:
        table = self.factors.dropna(axis=1, how="all").to_string(float_format="{:.3g}".format)
        lines = [
            f"Verdict: {self.verdict}. {self.explanation}",
            f"{self.bits:z.2f} bits above chance on {self.held_out}; the linear baseline has "
            f"{self.linear_bits:z.2f}.",
            table,
            *(f"- {advice}" for advice in self.advice),
            CAVEAT,
        ]
        return "\n".join(lines)


def top_channels(
    diagnosis: Diagnosis, at: int, names: Sequence[str], most: int
) -> list[tuple[str, float]]:
    """The channels that move most with the factor at this position, with their attribution."""
    weights = diagnosis.attribution.iloc[:, at].to_numpy()
    return [(names[one], weights[one]) for one in np.argsort(-weights, kind="stable")[:most]]
