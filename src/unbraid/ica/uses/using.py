"""What a fitted estimator offers beyond its factors: channels, scores, angles and exports."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted

from unbraid._checks import as_real_array, check_finite, quoted, row_chunks
from unbraid._errors import InputError, warn
from unbraid.data import Recordings
from unbraid.data.arrays import is_several, labelled_parts, split_at
from unbraid.data.mne_objects import is_mne, over_all_samples, with_channels
from unbraid.data.recordings import with_arrays
from unbraid.data.spool import stacked
from unbraid.ica.model import FittedModel, from_format_1
from unbraid.ica.uses.exporting import export
from unbraid.ica.uses.module import as_module

Factor = int | str


class Uses:
    """Methods of `ContrastiveICA`. For two modalities, they concern the first."""

    _model: FittedModel
    _recordings: Any
    _factors: Any
    _allows_gaps: Any
    get_feature_names_out: Any

    def inverse_transform(self, factors: Any) -> Any:
        """The channels to expect at these factors, in their own units.

        The map is linear if the model is. Counts come back as their means. Of power features only
        the slow levels come back, with a warning: the factors lack the phase of a rhythm.

        Parameters
        ----------
        factors : array or DataFrame of shape (rows, n_components), or a list of those

        Returns
        -------
        array of shape (rows, channels); a DataFrame for a DataFrame, and a list for a list
        """
        check_is_fitted(self)
        decoder = self._model.need_decoder("inverse_transform")
        if is_several(factors):
            return [self.inverse_transform(part) for part in factors]
        names = self.get_feature_names_out().tolist()
        is_table = isinstance(factors, pd.DataFrame)
        is_named = is_table and set(names) <= set(factors.columns)
        values = as_real_array(factors[names] if is_named else factors, "factors")
        if values.shape[1:] != (len(names),) or len(values) == 0:
            raise InputError(
                f"factors must have the shape (rows, {len(names)}), as transform gives them, but "
                f"has {values.shape}."
            )
        check_finite(values, "factors", allow_nan=True)
        if self._model.kind == "power":
            warn(
                "The factors of power features hold how loud the rhythms are, but not their phase. "
                "So only the channels' slow levels are rebuilt, and the oscillations are not."
            )
        chunks = row_chunks(len(values), len(decoder.offset))
        rebuilt = stacked(decoder.rebuilt(values[rows]) for rows in chunks)
        if self._model.kind == "counts":
            np.maximum(rebuilt, 0, out=rebuilt)
        channels = getattr(self, "feature_names_in_", None)
        return pd.DataFrame(rebuilt, factors.index, channels) if is_table else rebuilt

    def remove(
        self, X: Any, factors: Factor | Iterable[Factor], *, lengths: Sequence[int] | None = None
    ) -> Any:
        """The channels without some factors, and with all that the model does not explain left in.

        What those factors add to the rebuilt channels is taken from X. A model of power features
        refuses, as its factors lack the phase of the rhythms.

        Parameters
        ----------
        X, lengths : as for `transform`
        factors : int or str, or a list of those
            Positions from 0, or names such as "factor_1".

        Returns
        -------
        float64 in the form of X: an array, a DataFrame, a list, a `Recordings`, or a copy of MNE's
        `Raw` or `Epochs`
        """
        check_is_fitted(self)
        self._model.need_decoder("remove")
        chosen, data = self._positions(factors), self._recordings(X, lengths)
        cleaned = self._model.removed(data, self._factors(data), chosen)
        if is_mne(X):
            copy = partial(with_channels, channels=data.channels)
            values = over_all_samples(X, cleaned)
            if isinstance(X, list | tuple):
                return [copy(one, values=own) for one, own in zip(X, values, strict=True)]
            return copy(X, values=values)
        if isinstance(X, Recordings):
            found = with_arrays(X, split_at(cleaned, data.lengths))
            found.units, found._has_gaps = X.units, X._has_gaps
            return found

        def like(given: Any, values: np.ndarray) -> Any:
            is_table = isinstance(given, pd.DataFrame)
            return pd.DataFrame(values, given.index, given.columns) if is_table else values

        if is_several(X):
            return list(map(like, labelled_parts(X, "X").values(), split_at(cleaned, data.lengths)))
        return like(X, cleaned)

    def score_samples(self, X: Any, *, lengths: Sequence[int] | None = None) -> Any:
        """One number for each row, which is low where the row is unlike the training data.

        It is a log density up to a constant: that of the factors, plus that of what they cannot
        rebuild of the channels. For alarms on 1% of ordinary rows, take the 1% quantile of the
        scores of some ordinary rows as the threshold.

        Parameters
        ----------
        X, lengths : as for `transform`

        Returns
        -------
        array of shape (rows,), or a list for a list
        """
        check_is_fitted(self)
        self._model.need_decoder("score_samples")
        data = self._recordings(X, lengths)
        scores = self._model.scores(data, self._factors(data), self._allows_gaps(data))
        return _for_rows_of(X, data, scores)

    def angles(self, X: Any, *, lengths: Sequence[int] | None = None) -> Any:
        """Each row's angle on each ring: a pair of factors that formed a circle in training.

        Where an angle is 0, and which way it turns, is arbitrary. `diagnose` names the pairs.

        Parameters
        ----------
        X, lengths : as for `transform`

        Returns
        -------
        array of shape (rows, rings), from -pi to pi; or a list for a list
            It has no columns if there is no ring.
        """
        check_is_fitted(self)
        if self._model.rings is None:
            raise from_format_1("angles", "no record of its rings")
        data = self._recordings(X, lengths)
        angles = self._model.angles(self._factors(data))
        return _for_rows_of(X, data, angles)

    def as_module(self) -> torch.nn.Module:
        """A copy of the model as a torch module, with the preprocessing inside.

        Returns
        -------
        torch.nn.Module
            It gives what `transform` gives, with gradients. A model without memory takes raw rows
            of shape (rows, channels), in any order. One that smooths or has a window takes whole
            recordings of shape (batch, rows, channels), and gives (batch, rows, n_components).
        """
        check_is_fitted(self)
        return as_module(self._model.embedding)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write `as_module` as a file that runs without unbraid, whole or not at all.

        Parameters
        ----------
        path : ending in ".ptc" or ".pt" for TorchScript, or in ".pt2" for ``torch.export``
            PLUMED and OpenMM load TorchScript.
        """
        check_is_fitted(self)
        export(self._model.embedding, Path(path))

    def _positions(self, factors: Any) -> list[int]:
        names = self.get_feature_names_out().tolist()
        is_one = isinstance(factors, str) or not isinstance(factors, Iterable)

        def position(factor: Any) -> int:
            if isinstance(factor, str) and factor in names:
                return names.index(factor)
            is_number = isinstance(factor, Integral) and not isinstance(factor, bool)
            if is_number and 0 <= factor < len(names):
                return int(factor)
            raise InputError(
                f"The model has no factor {factor!r}. Give positions from 0 to {len(names) - 1}, "
                f"or the names {quoted(names)}."
            )

        return sorted({position(one) for one in ([factors] if is_one else factors)})


def _for_rows_of(X: Any, data: Recordings, values: np.ndarray) -> Any:
    if is_mne(X):
        return over_all_samples(X, values)
    return split_at(values, data.lengths) if is_several(X) else values
