"""`diagnose`: gathers the evidence, and has it judged."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from unbraid._checks import check_count
from unbraid._errors import InputError
from unbraid.diagnosis import _separation, _stability, _verdict
from unbraid.diagnosis._attribution import attribution
from unbraid.diagnosis._dynamics import Autocorrelation, step_betas
from unbraid.diagnosis._evidence import Baseline, Evidence
from unbraid.diagnosis._result import Diagnosis
from unbraid.ica import ContrastiveICA, _axes
from unbraid.ica._frame_frontend import FrameFrontend
from unbraid.ica._novelty import novelty
from unbraid.training import plain_torch

STABLE = 0.9  # the least mean correlation with other runs
DUPLICATE = 0.25  # the most of its slow variance that slower factors leave to a duplicate
AS_SLOW = 2.0  # a lacking factor that is at most this much faster may be mixed into a Gaussian one


def diagnose(
    model: ContrastiveICA,
    X: Any,
    *,
    X_tilde: Any = None,
    lengths: Sequence[int] | None = None,
    runs: int = 1,
) -> Diagnosis:
    """Judge whether a model's factors are identified, on data that it was not trained on.

    Parameters
    ----------
    model : a fitted `ContrastiveICA`
    X, lengths : as for ``fit``
        Either exactly the data of the fit, whose held-out blocks are then used, or rows that the
        fit has not seen. A part of the training data would be taken for unseen, and flatter.
    X_tilde : table, optional
        The partners of the rows of X, as for ``fit_pairs``.
    runs : int
        Above 1, so many less one further models are fitted on X under other seeds, and each
        factor's agreement with them is reported.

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
    evidence = gather(model, X, X_tilde, lengths)

    def fit(other: ContrastiveICA, _: int) -> ContrastiveICA:
        if X_tilde is None:
            return other.fit(X, lengths=lengths)
        return other.fit_pairs(X, X_tilde, shared=model.shared_)

    return judge(model, evidence, _stability.further_runs(model, runs, fit))


def gather(model: ContrastiveICA, X: Any, X_tilde: Any, lengths: Any) -> Evidence:
    if X_tilde is None:
        recordings, pairs = model._pairs_in_time(X, lengths, "Give the other as X_tilde.")
    elif lengths is None:
        recordings, pairs = model._given_pairs(X, X_tilde, "Leave X_tilde out.")
    else:
        raise InputError("Explicit pairs have no recordings. Leave lengths or X_tilde out.")
    return Evidence(model._model, recordings, pairs)


@plain_torch()
def judge(model: ContrastiveICA, evidence: Evidence, others: Sequence[ContrastiveICA]) -> Diagnosis:
    names, n = model.get_feature_names_out(), model.n_components_
    baseline, pairs = Baseline(evidence), evidence.pairs
    held_out, apart = evidence.halves(evidence.held_out), evidence.apart(evidence.held_out)
    # The factors, and after them the slowest linear signals, which they ought to explain.
    first, second = map(np.hstack, zip(evidence.halves(apart), baseline.halves(apart), strict=True))
    seen = np.hstack([evidence.halves(evidence.seen)[0], baseline.seen[0]])
    new = novelty(seen, (first, second), n_predictors=n)
    paces = 1 - _axes.correlations(first, second)
    lacking = paces[n:][new.is_factor[n:]]

    status = np.full(n, "identified", dtype=object)
    status[new.share[:n] < DUPLICATE] = "duplicate"
    status[~new.alive[:n]] = "dead"
    own = status == "identified"
    in_time = Autocorrelation(evidence.factors, evidence.data.starts) if pairs.ordered else None
    evened = _separation.evened_steps(evidence.halves(evidence.seen), held_out)
    separate, misaligned = _separate(evidence, held_out, evened, in_time)
    tied = ~separate & np.outer(own, own)
    labels = connected_components(tied, directed=False)[1]
    steps = held_out[1] - held_out[0]
    open_ended = _separation.is_gaussian(evened) & (AS_SLOW * paces[:n] > lacking.min(initial=9))
    status[own & ((np.bincount(labels)[labels] > 1) | open_ended)] = "mixed"
    mixed = [names[labels == k].tolist() for k in dict.fromkeys(labels[status == "mixed"])]

    agreement = np.array([_stability.agreement(evidence, other) for other in others]).reshape(-1, n)
    stability = agreement.mean(0) if others else np.full(n, np.nan)
    status[(status == "identified") & (stability < STABLE)] = "unstable"
    status[(status == "identified") & (len(steps) < _verdict.FEWEST_PAIRS)] = "untested"

    information = _axes.gaussian_information(*held_out) * (status != "dead") * new.share[:n]
    shapes = step_betas(_axes.inner_steps(*held_out))
    found = _verdict.Findings(
        names=names,
        status=status,
        mixed=mixed,
        misaligned=(misaligned & tied).any(1),
        lacks_factors=len(lacking) > 0,
        betas=model.beta_,
        step_betas=shapes,
        bits=evidence.bits(),
        linear_bits=baseline.bits(),
        overfitting=float(model.history_[-1]["training_bits"]) - float(model.history_[-1]["bits"]),
        lag=pairs.shortest_lag * pairs.ordered,
        window=pairs.window,
        box=model._model.critic.box,
        runs=len(others) + 1,
        n_held_out=len(steps),
        is_new_data=not evidence.is_training_data,
    )
    columns = {
        "status": status,
        "share": information / max(information.sum(), 1e-300),
        "time_scale": in_time.time_scales() if in_time else np.nan,
        "beta": model.beta_,
        "step_beta": shapes,
        "stability": stability,
    }
    weights = attribution(model._model, evidence.data, evidence.seen.first)
    kind = "that the fit held out" if evidence.is_training_data else "of new data"
    return Diagnosis(
        *_verdict.verdict(found),
        advice=_verdict.advice(found),
        bits=found.bits,
        linear_bits=found.linear_bits,
        overfitting=found.overfitting,
        held_out=f"{len(evidence.scored.first)} pairs {kind}",
        factors=pd.DataFrame(columns, index=names),
        mixed=mixed,
        attribution=pd.DataFrame(weights, index=_channels(model), columns=names),
        steps=steps,
        agreement=agreement,
    )


def _channels(model: ContrastiveICA) -> Any:
    frontend = model._model.frontends[0]
    if isinstance(frontend, FrameFrontend):  # a shrunken pixel goes by its first row and column
        colours, *sides = frontend.frame_shape
        levels = [range(colours), *(range(0, side, frontend.shrink) for side in sides)]
        return pd.MultiIndex.from_product(levels, names=["colour", "row", "column"])
    return getattr(model, "feature_names_in_", range(model.n_features_in_))


def _separate(
    evidence: Evidence, held_out: _axes.Halves, evened: np.ndarray, in_time: Autocorrelation | None
) -> tuple[np.ndarray, np.ndarray]:
    """For each two factors: whether something fixes their axes, and whether others are better."""
    steps, pairs = held_out[1] - held_out[0], evidence.pairs
    positions = evidence.halves(evidence.seen)[0]
    fixed, misaligned = _separation.by_steps(evened, len(steps))
    lag = round(float(np.mean(evidence.held_out.second - evidence.held_out.first)))
    n_independent = len(pairs) / lag if in_time else min(len(pairs), len(positions))
    variance = in_time.variance if in_time else positions.var(0).clip(min=1e-24)
    later = _separation.later_decay(in_time, max(lag, pairs.window)) if in_time else None
    fixed |= _separation.by_pace(held_out, variance, n_independent, later)
    if evidence.model.critic.box:
        pace = np.square(steps).mean() / 2 if in_time else 1
        fixed |= _separation.by_walls(positions, pace * n_independent)
    return fixed & ~misaligned, misaligned
