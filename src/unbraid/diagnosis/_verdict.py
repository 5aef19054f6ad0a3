"""From the findings to a verdict and advice, in plain words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

FEWEST_PAIRS = 100  # held out, for a factor to be called identified
OVERFITTING = 0.3  # bits, and
OVERFITTING_SHARE = 0.1  # of the training bits
BEHIND_LINEAR = 0.2  # bits
WRONG_BETA = 1.8  # a factor between the fitted exponent and the steps'


@dataclass(frozen=True)
class Findings:
    names: np.ndarray
    status: np.ndarray
    mixed: list[list[str]]
    misaligned: np.ndarray  # other axes suit its steps better
    lacks_factors: bool
    betas: np.ndarray
    step_betas: np.ndarray
    bits: float
    linear_bits: float
    overfitting: float
    lag: int  # 0 for explicit pairs
    window: int
    box: bool
    runs: int
    n_held_out: int
    is_new_data: bool

    def having(self, *statuses: str) -> list[str]:
        return self.names[np.isin(self.status, statuses)].tolist()


def verdict(found: Findings) -> tuple[str, str]:
    dead, identified = found.having("dead"), found.having("identified")
    if len(dead) == len(found.names):
        return "none", (
            "The two halves of a held-out pair do not depend on each other in any factor. The "
            "factors are arbitrary: do not interpret them."
        )
    doubts = [
        f"{_listed(group)} are found only up to a linear mix of each other."
        if len(group) > 1
        else f"{group[0]} may be a linear mix with a factor that the model lacks."
        for group in found.mixed
    ]
    if duplicates := found.having("duplicate"):
        doubts.append(f"{_are(duplicates)} largely a function of slower factors.")
    if unstable := found.having("unstable"):
        doubts.append(f"{_are(unstable)} not the same under other seeds.")
    if untested := found.having("untested"):
        doubts.append(f"{_are(untested)} slow, but too few pairs were held out to judge the axes.")
    idle = [f"{_are(dead)} no better than noise."] if dead else []
    if doubts:
        rest = [f"{_are(identified)} identified."] if identified else []
        return "subspace", " ".join(doubts + rest + idle)
    who = f"{_are(identified)}" if dead else "Each factor is"
    reason = " up to sign and scale: no mix of the factors suits the held-out steps as well."
    return "axes", " ".join([f"{who} identified{reason}", *idle])


def advice(found: Findings) -> list[str]:
    tips = []
    if found.n_held_out < FEWEST_PAIRS:
        tips.append(
            f"Record for longer: a verdict takes {FEWEST_PAIRS} held-out pairs, and there were "
            f"{found.n_held_out}."
        )
    if 0 < found.lag < found.window:
        tips.append(
            f"The two windows of a pair overlap, which inflates the bits. Use a lag of at least "
            f"{found.window}."
        )
    if len(found.having("dead")) == len(found.names):
        order = "Check that the rows are in the order of time, and close enough in time."
        window = (
            "If one row says too little, as with spikes or sound, try a window and a lag of 10."
        )
        if found.lag and found.is_new_data:
            tips.append("If the model was fitted on explicit pairs, give the partners as X_tilde.")
        return [*tips, order, window] if found.lag else ["Check that the rows are paired rightly."]
    if spare := found.having("dead", "duplicate"):
        tips.append(f"Ask for fewer factors: {len(found.names) - len(spare)}, or 'auto'.")
    if found.lacks_factors:
        tips.append("The channels hold slow signals that no factor explains. Ask for more factors.")
    tips += _on_axes(found)
    training_bits = found.bits + found.overfitting
    if found.overfitting > max(OVERFITTING, OVERFITTING_SHARE * training_bits):
        tips.append(
            f"The model overfits: training pairs score {found.overfitting:.2f} bits more than "
            "held-out ones. Record for longer, or use fewer channels or a shorter window."
        )
    if found.bits < found.linear_bits - BEHIND_LINEAR:
        tips.append(
            "The linear baseline does better here. Train for more steps, or check that these rows "
            "are like those of the fit."
        )
    if found.runs == 1:
        tips.append(
            "Refit under other seeds (--runs 3, or runs=3) to see whether the factors recur."
        )
    return tips or ["Set the factors against what else you know of the recording."]


def _on_axes(found: Findings) -> list[str]:
    tips = []
    ratios = np.abs(np.log(found.betas / found.step_betas.clip(0.5, 5)))
    wrong = (ratios > np.log(WRONG_BETA)) & ~np.isin(found.status, ("dead", "duplicate"))
    if wrong.any():
        tips.append(
            f"The steps of {_listed(found.names[wrong])} do not have the shape of the fitted beta. "
            "Leave beta at 'auto', or train for more steps."
        )
    if found.misaligned.any():
        tips.append(
            f"The steps of {_listed(found.names[found.misaligned])} are not independent along "
            "these axes. Train for more steps; if that stays so, the causes act on each other."
        )
    if found.having("unstable"):
        tips.append("Rely only on the stable factors. More rows or more steps may steady the rest.")
    if set(found.having("mixed")) - set(found.names[found.misaligned]):
        tips.append(
            "Steps that look alike from every side, as Gaussian ones of one time scale do, fix no "
            "axes. Use the mixed factors together, as for decoding, and do not read them singly."
        )
        if found.lag > 1:
            tips.append("Try a shorter lag: the sum of many steps is nearly Gaussian.")
        if not found.box:
            tips.append("If the factors have hard limits, try --box (output='box').")
    return tips


def _listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def _are(names: Sequence[str]) -> str:
    return f"{_listed(names)} {'are' if len(names) > 1 else 'is'}"
