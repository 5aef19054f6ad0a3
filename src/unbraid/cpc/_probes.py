"""Linear probes: how well logistic regression reads labels off frozen features."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, GroupShuffleSplit
from sklearn.preprocessing import StandardScaler

from unbraid._errors import InputError

FOLDS = 5
PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0)  # scikit-learn's C
MOST_FOR_TUNING = 10_000  # rows


class Targets(NamedTuple):
    """Of each row of features. A class of -1 has no label."""

    classes: np.ndarray
    groups: np.ndarray
    splits: list[tuple[np.ndarray, np.ndarray]]  # training and test rows
    by_frame: bool


def targets(labels: Any, test: Any, groups: Any, lengths: np.ndarray) -> Targets:
    labels = per_item("labels", labels, len(lengths))
    by_frame = np.ndim(labels[0]) > 0
    sizes = np.array([np.size(one) for one in labels])
    if (wrong := np.flatnonzero(sizes != (lengths if by_frame else 1))).size:
        raise InputError(
            f"labels[{wrong[0]}] has {sizes[wrong[0]]} entries, but that item has "
            f"{lengths[wrong[0]]} frames. Give one label for each item, or one for each frame."
        )
    flat = [label for one in labels for label in one] if by_frame else labels
    classes = pd.factorize(np.array(flat, dtype=object))[0]
    own = np.arange(len(lengths)) if groups is None else numbered("groups", groups, len(lengths))
    own, known = np.repeat(own, sizes), np.flatnonzero(classes >= 0)
    if test is not None:
        marks = np.array(per_item("test", test, len(lengths)))
        if not np.isin(marks, (0, 1)).all():
            raise InputError("test must be True or False for each item.")
        is_test = np.repeat(marks.astype(bool), sizes)[known]
        splits = [(known[~is_test], known[is_test])]
    elif (count := min(FOLDS, len(set(own[known])))) > 1:
        folds = GroupKFold(count, shuffle=True, random_state=0).split(known, groups=own[known])
        splits = [(known[trained], known[tested]) for trained, tested in folds]
    else:
        raise InputError(
            "The labelled items are all of one group, so none can be kept for testing."
        )
    if any(len(set(classes[trained])) < 2 or not len(tested) for trained, tested in splits):
        raise InputError(
            "A probe needs two classes or more to train on, and labelled items to test on. Check "
            "the labels, and which items are marked as test."
        )
    return Targets(classes, own, splits, by_frame)


def per_item(name: str, values: Any, count: int) -> Sequence[Any]:
    listed = list(values) if np.iterable(values) and not isinstance(values, str) else [values]
    if len(listed) != count:
        raise InputError(f"{name} has {len(listed)} entries for {count} items. Give one for each.")
    return listed


def numbered(name: str, values: Any, count: int) -> np.ndarray:
    numbers = pd.factorize(pd.Series(per_item(name, values, count), dtype=object))[0]
    if (numbers < 0).any():
        raise InputError(f"{name}[{numbers.argmin()}] is missing. Give one for each item.")
    return numbers


def accuracy(table: Any, known: Targets) -> float:
    """Over all test rows. The penalty is chosen within the training rows."""
    right = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for trained, tested in known.splits:
            scale = (
                (lambda x: x) if issparse(table) else StandardScaler().fit(table[trained]).transform
            )
            inputs, classes = scale(table[trained]), known.classes[trained]
            penalty = _penalty(inputs, classes, known.groups[trained])
            probe = LogisticRegression(C=penalty, max_iter=200).fit(inputs, classes)
            right.append(probe.predict(scale(table[tested])) == known.classes[tested])
    return float(np.concatenate(right).mean())


def _penalty(inputs: Any, classes: np.ndarray, groups: np.ndarray) -> float:
    rows = np.random.default_rng(0).permutation(len(classes))[:MOST_FOR_TUNING]
    if len(set(groups[rows])) < 2:
        return 1.0
    splitter = GroupShuffleSplit(1, test_size=0.25, random_state=0)
    trained, tested = (rows[part] for part in next(splitter.split(rows, groups=groups[rows])))
    if len(set(classes[trained])) < 2:
        return 1.0
    probe, found = LogisticRegression(max_iter=60, warm_start=True), dict[float, float]()
    for penalty in PENALTIES:
        probe.set_params(C=penalty).fit(inputs[trained], classes[trained])
        found[penalty] = probe.score(inputs[tested], classes[tested])
        if found[penalty] < max(found.values()) - 0.01:
            break
    return max(reversed(found), key=found.__getitem__)
