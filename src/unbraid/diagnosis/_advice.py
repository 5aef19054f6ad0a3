"""The one step to take next. Of all that apply, it is the one that the others depend on."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from unbraid.diagnosis._findings import FEWEST_PAIRS, Findings
from unbraid.diagnosis._verdict import are, listed

OVERFITTING, OVERFITTING_SHARE = 0.3, 0.1  # the training pairs' lead: in bits, and of their bits
BEHIND_LINEAR = 0.2  # bits
WRONG_BETA = 1.8  # a factor between the given exponent and the steps'


@dataclass(frozen=True)
class FitFacts:
    """What the advice needs to know of the fit and of the call, besides the findings."""

    is_counted: bool  # whether n_components was "auto"
    given_betas: np.ndarray | None
    step_betas: np.ndarray
    top_channels: list[str]  # of each factor
    bits: float
    linear_bits: float
    overfitting: float
    lag: int  # 0 for explicit pairs
    window: int
    smoothing: int  # the widest
    runs: int
    is_new_data: bool


def next_step(found: Findings, fit: FitFacts) -> str:
    topics = _on_the_data, _on_the_channels, _on_the_count, _on_training, _on_the_axes, _on_using
    return next(chain.from_iterable(topic(found, fit) for topic in topics))


def _on_the_data(found: Findings, fit: FitFacts) -> Iterator[str]:
    if 0 < fit.lag < fit.window:
        yield (
            f"The two windows of a pair overlap, which inflates the bits. Use a lag of at least "
            f"{fit.window}."
        )
    if found.n_held_out < FEWEST_PAIRS and not (
        found.having("ring", "dead") or found.failing("unshared")
    ):
        kind, when = ("independent ", "after smoothing ") if fit.smoothing > 1 else ("", "")
        yield (
            f"Record for longer: a verdict takes {FEWEST_PAIRS} {kind}held-out pairs, and {when}"
            f"there were {'about ' * bool(kind)}{found.n_held_out}."
        )
    if len(found.having("dead")) == len(found.names):
        partners = " If the model was fitted on explicit pairs, give the partners as X_tilde."
        order = (
            "Check that the rows are in the order of time, and close enough in time. If one row "
            "says too little, as with spikes or sound, leave smoothing and features at "
            f"'auto'.{partners * fit.is_new_data}"
        )
        yield order if fit.lag else "Check that the rows are paired rightly."


def _on_the_channels(found: Findings, fit: FitFacts) -> Iterator[str]:
    if apart := found.names[found.between_recordings].tolist():
        yield (
            'If the recordings have baselines of their own, fit again with center="recording" '
            f"(--center recording): {are(apart)} mostly what tells them apart."
        )
    if found.failing("unshared"):
        yield (
            "Record more channels that show the same causes: these have a memory, but nothing in "
            "common, as noise that was filtered has."
        )
    if drifts := found.having("drift"):
        yield (
            f"Take the slow trend out of the channels and fit again, since {are(drifts)} a drift. "
            "If the trend is what you are after, record until it has come and gone many times."
        )
    if (is_private := found.status == "private").any():
        own = dict.fromkeys(repr(fit.top_channels[at]) for at in np.flatnonzero(is_private))
        yield (
            f"To find what the channels share, fit again without {listed(own)}, which no other "
            "channel moves with."
        )


def _on_the_count(found: Findings, fit: FitFacts) -> Iterator[str]:
    spare, blends = found.having("dead", "duplicate"), found.names[found.with_left_out].tolist()
    if spare and blends and fit.is_counted:
        yield (
            f"Fit again, with more steps or another seed: {are(spare)} of no use, although the "
            "channels hold a strong signal that no factor explains."
        )
    if spare:
        yield f"Ask for fewer factors: {len(found.names) - len(spare)}{_or_auto(fit)}."
    if cut := found.failing("circle"):
        yield (
            f"Ask for more factors: {len(found.names) + len(cut)}. A circle, such as a heading or "
            "a phase, takes two, and model.angles(X) then gives its angle."
        )
    if found.having("ring"):
        yield "Use the ring's angle: model.angles(X), or angle_1 in a CSV or Parquet file."
    if blends:
        yield (
            f"Ask for more factors: {len(found.names) + 1}{_or_auto(fit)}. The channels hold a "
            f"strong signal that no factor explains, and it may be mixed into {listed(blends)}."
        )


def _or_auto(fit: FitFacts) -> str:
    return "" if fit.is_counted else ", or 'auto'"


def _on_training(found: Findings, fit: FitFacts) -> Iterator[str]:
    # Smoothed held-out pairs are near each other in time, and score less even without overfitting.
    most = max(OVERFITTING, OVERFITTING_SHARE * (fit.bits + fit.overfitting))
    if fit.overfitting > most and fit.smoothing == 1:
        yield (
            f"The model overfits: training pairs score {fit.overfitting:.2f} bits more than "
            "held-out ones. Record for longer, or use fewer channels or a shorter window."
        )
    if fit.given_betas is not None:
        ratios = np.abs(np.log(fit.given_betas / fit.step_betas.clip(0.5, 5)))
        if len(wrong := found.names[ratios > np.log(WRONG_BETA)]):
            yield f"Leave beta at 'auto': the steps of {listed(wrong)} do not have that shape."
    # The baseline is the slowest there is, and under noise or drift the slowest is not the best.
    if fit.bits < fit.linear_bits - BEHIND_LINEAR and fit.smoothing == 1 and fit.is_new_data:
        yield "Check that these rows are like those of the fit: a linear baseline does better here."


def _on_the_axes(found: Findings, fit: FitFacts) -> Iterator[str]:
    if found.misaligned.any():
        step = "Train for more steps" if fit.is_counted else "Let 'auto' count the factors"
        yield (
            f"{step}: the steps of {listed(found.names[found.misaligned])} are not independent "
            "along these axes. If that stays so, the causes act on each other."
        )
    if mixed := found.having("mixed"):
        together = f"use {listed(mixed)} together, as for decoding, and do not read them singly."
        if fit.lag > fit.smoothing:
            yield f"Try a shorter lag, as the sum of many steps is nearly Gaussian. Else {together}"
        yield f"Nothing in the data fixes their axes, so {together}"
    if unstable := found.having("unstable"):
        yield f"Record for longer, or more channels, which may steady {listed(unstable)}."


def _on_using(found: Findings, fit: FitFacts) -> Iterator[str]:
    if found.lacks_factors:
        yield (
            f"Ask for more factors: {len(found.names) + 1}. The channels hold slow signals that no "
            "factor explains."
        )
    if fit.runs == 1:
        yield "Refit under other seeds (--runs 3, or runs=3) to see whether the factors recur."
    yield "Set the factors against what else you know of the recording."
