"""`diagnose`: gathers the evidence, and has it judged."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from unbraid._checks import check_count
from unbraid._errors import InputError
from unbraid._kernels import small_operations
from unbraid.diagnosis import _stability
from unbraid.diagnosis._advice import FitFacts, next_step
from unbraid.diagnosis._attribution import effects
from unbraid.diagnosis._evidence import Baseline, Evidence, Measure
from unbraid.diagnosis._findings import find
from unbraid.diagnosis._further_runs import further_runs
from unbraid.diagnosis._result import Diagnosis
from unbraid.diagnosis._verdict import WORDS, headline, verdict
from unbraid.ica import ContrastiveICA
from unbraid.preprocessing import FrameScaling
from unbraid.stats import axes, moments
from unbraid.training import Callbacks, default_torch_state


def diagnose(
    model: ContrastiveICA,
    X: Any,
    *,
    X_tilde: Any = None,
    lengths: Sequence[int] | None = None,
    runs: int = 1,
    sample_weight: Any = None,
) -> Diagnosis:
    """Ask of each factor: is it signal, does it come back, and is it one true factor?

    This fits the model twice more, briefly, each time on half of X.

    Parameters
    ----------
    model : ContrastiveICA
        A fitted one.
    X, lengths
        As for `ContrastiveICA.fit`. The data of the fit, a part of it, or new rows. The model knows
        the rows that it was trained on, and only others are taken as held out.
    X_tilde : array of shape (pairs, channels), optional
        The partners of the rows of X, as for `ContrastiveICA.fit_pairs`.
    runs : int
        The fits to compare, counting the model itself. The others are fitted on X under the next
        seeds, and each factor's agreement with them is reported.
    sample_weight : array of shape (rows,), optional
        Give the weights of the fit with its data.

    Returns
    -------
    Diagnosis

    Examples
    --------
    >>> steps = np.random.default_rng(0).laplace(scale=0.05, size=(8000, 2))
    >>> X = np.tanh(np.abs(steps.cumsum(axis=0) % 2 - 1) @ [[1.0, 0.5, -0.3], [0.4, -1.0, 0.8]])
    >>> model = ContrastiveICA(2, max_steps=200, random_state=0).fit(X)
    >>> diagnose(model, X).verdict
    'axes'
    """
    if not isinstance(model, ContrastiveICA):
        raise InputError(
            f"diagnose takes a fitted ContrastiveICA, not a {type(model).__name__}. For a "
            "pipeline, give its last step and the data as that step gets it."
        )
    check_count("runs", runs)
    evidence = gather(model, X, X_tilde, lengths, sample_weight)

    shared = model.shared_

    def fit(other: ContrastiveICA, _: Callbacks) -> ContrastiveICA:
        if X_tilde is None:
            return other.fit(X, lengths=lengths, sample_weight=sample_weight)
        return other.fit_pairs(X, X_tilde, shared=shared)

    return judge(model, evidence, further_runs(model, runs, fit, len(evidence.factors)))


@default_torch_state()
def gather(
    model: ContrastiveICA, X: Any, X_tilde: Any, lengths: Any, weights: Any = None
) -> Evidence:
    if X_tilde is None:
        sides, pairs = model._pairs_in_time(X, lengths, "Give the other as X_tilde.", weights)
    elif weights is not None:
        raise InputError("Explicit pairs have no weights. Leave sample_weight or X_tilde out.")
    elif lengths is None:
        sides, pairs = model._given_pairs(X, X_tilde, "Leave X_tilde out.")
    else:
        raise InputError("Explicit pairs have no recordings. Leave lengths or X_tilde out.")
    with small_operations(model._model.embedding.is_small):
        return Evidence(model._model, sides, pairs)


@default_torch_state()
def judge(model: ContrastiveICA, evidence: Evidence, others: Sequence[ContrastiveICA]) -> Diagnosis:
    with small_operations(model._model.embedding.is_small):
        return _judged(model, evidence, others)


def _judged(
    model: ContrastiveICA, evidence: Evidence, others: Sequence[ContrastiveICA]
) -> Diagnosis:
    names, n = model.get_feature_names_out(), model.n_components_
    baseline, pairs, in_time = Baseline(evidence), evidence.pairs, evidence.in_time
    held_out, (attribution, loadings) = evidence.halves(evidence.held_out), effects(evidence)
    agreement = np.array([_stability.agreement(evidence, other) for other in others]).reshape(-1, n)
    stability = agreement.mean(0) if others else np.full(n, np.nan)
    found = find(model, evidence, baseline, attribution, stability)

    shapes, last = axes.step_betas(axes.inner_steps(*held_out)), model.history_[-1]
    bits, linear_bits, channels = evidence.bits(), baseline.bits(), _channels(model)
    circumstances = FitFacts(
        is_counted=model.n_components == "auto",
        given_betas=None if isinstance(model.beta, str) else model.beta_,
        step_betas=shapes,
        top_channels=[str(channels[at]) for at in attribution.argmax(0)],
        bits=bits.mean,
        linear_bits=linear_bits.mean,
        overfitting=float(last["training_bits"]) - float(last["bits"]),
        lag=model._model.lag[0] if pairs.ordered else 0,
        window=model._model.embedding.steps[0].window,
        smoothing=max(model._model.embedding.widths),
        runs=len(others) + 1,
        is_new_data=not evidence.has_training_rows,
    )
    information = moments.gaussian_information(*held_out) * found.new_share
    low, high = in_time.intervals() if in_time else (np.nan, np.nan)
    columns = {
        "status": found.status,
        **_with_ends("reliability", found.reliability),
        **_with_ends("replication", found.replication.alone),
        **_with_ends("separation", found.separation),
        "share": information / max(information.sum(), 1e-300),
        "time_scale": in_time.time_scales() if in_time else np.nan,
        "beta": model.beta_,
        "step_beta": shapes,
        "stability": stability,
        "time_scale_low": low,
        "time_scale_high": high,
        "other_times": found.replication.with_the_model,
        "other_channels": found.other_channels,
    }
    kind = "that the fit held out" if evidence.has_training_rows else "of new data"
    return Diagnosis(
        *verdict(found),
        advice=[next_step(found, circumstances)],
        bits=bits.mean,
        linear_bits=linear_bits.mean,
        overfitting=circumstances.overfitting,
        held_out=f"{len(evidence.scored.first)} pairs {kind}",
        factors=pd.DataFrame(columns, index=names),
        mixed=found.mixed,
        attribution=pd.DataFrame(attribution, index=channels, columns=names),
        steps=held_out[1] - held_out[0],
        agreement=agreement,
        loadings=pd.DataFrame(loadings, index=channels, columns=names),
        rings=found.rings,
        headline=headline(found),
        groups=found.groups,
        findings=dict(zip(names, (WORDS[test][1] for test in found.failed), strict=True)),
        bits_interval=bits.interval,
        linear_bits_interval=linear_bits.interval,
        period=evidence.channels[0].period or model._model.period,
    )


def _with_ends(name: str, measure: Measure) -> dict[str, np.ndarray]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), measure, strict=True))


def _channels(model: ContrastiveICA) -> Any:
    scaling = model._model.embedding.steps[0].scaling
    if isinstance(scaling, FrameScaling):  # a shrunken pixel goes by its first row and column
        colours, *sides = scaling.frame_shape
        levels = [range(colours), *(range(0, side, scaling.shrink) for side in sides)]
        return pd.MultiIndex.from_product(levels, names=["colour", "row", "column"])
    return getattr(model, "feature_names_in_", range(model.n_features_in_))
