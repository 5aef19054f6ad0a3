"""What a fitted estimator offers beyond its factors: channels, scores, angles and exports."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from unbraid._checks import as_real_array, check_finite, quoted, row_chunks
from unbraid._errors import InputError, warn
from unbraid.data import Recordings
from unbraid.data.arrays import column_names, is_several, labelled_parts, split_at
from unbraid.data.mne_objects import is_mne, over_all_samples, with_channels
from unbraid.data.recordings import with_arrays
from unbraid.data.spool import stacked
from unbraid.ica.model import FittedModel, from_format_1
from unbraid.ica.stream import Stream
from unbraid.ica.uses.exporting import export
from unbraid.ica.uses.linear_maps import linear_maps
from unbraid.ica.uses.module import Factors, as_module

Factor = int | str


class Uses:
    """Methods of `ContrastiveICA`. For two modalities, they concern the first."""

    _model: FittedModel
    _recordings: Any
    _factors: Any
    _terms: Any
    get_feature_names_out: Any

    @property
    def components_(self) -> np.ndarray:
        """(n_components, channels): the factors are ``(X - mean_) @ components_.T``."""
        return self._linear_maps("components_")[0]

    @property
    def mixing_(self) -> np.ndarray:
        """(channels, n_components): the channels are about ``factors @ mixing_.T + mean_``."""
        return self._linear_maps("mixing_")[1]

    @property
    def mean_(self) -> np.ndarray:
        """(channels,): where all factors are 0."""
        return self._linear_maps("mean_")[2]

    def _linear_maps(self, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        check_is_fitted(self)
        model = self._model
        if model.has_memory or not model.training.is_linear or not model.decoder:
            raise AttributeError(
                f"{name} is for a linear model of channels without memory. Fit with "
                "encoder='linear' and smoothing=1, or see the loadings of a diagnosis."
            )
        return linear_maps(model.embedding, model.decoder)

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
        rebuilt = stacked(self._model.rebuilt(values[rows]) for rows in chunks)
        channels = getattr(self, "feature_names_in_", None)
        return pd.DataFrame(rebuilt, factors.index, channels) if is_table else rebuilt

    def remove(
        self, X: Any, factors: Factor | Iterable[Factor], *, lengths: Sequence[int] | None = None
    ) -> Any:
        """The channels without some factors, and with all that the model does not explain left in.

        What those factors add to the rebuilt channels is taken from X. A model of power features
        refuses, as its factors lack the phase of the rhythms. Under ``missing="impute"`` the holes
        take the rebuilt values, so ``remove(X, [])`` fills them and changes nothing else.

        Parameters
        ----------
        X, lengths : as for `transform`
        factors : int or str, or a list of those
            Positions from 0, or names such as "factor_1".

        Returns
        -------
        float64 in the form of X: an array, a DataFrame, a list, a `Recordings`, or a copy of MNE's
        `Raw`, `Epochs` or `Evoked`
        """
        check_is_fitted(self)
        self._model.need_decoder("remove")
        chosen, (data, sizes) = self._positions(factors), self._recordings(X, lengths)
        cleaned = self._model.removed(data, self._factors(data), chosen)
        if is_mne(X):
            copy = partial(with_channels, channels=data.channels)
            values = over_all_samples(X, cleaned)
            if isinstance(X, list | tuple):
                return [copy(one, values=own) for one, own in zip(X, values, strict=True)]
            return copy(X, values=values)
        if not is_several(X):
            return _like(X, cleaned, data.channels)
        parts = zip(labelled_parts(X, "X").values(), split_at(cleaned, sizes), strict=True)
        return [_like(part, values, data.channels) for part, values in parts]

    def score_samples(self, X: Any, *, lengths: Sequence[int] | None = None) -> Any:
        """One number for each row, which is low where the row is unlike the training data.

        It draws on the row and earlier ones alone, so a threshold that is set on a file holds for
        a `stream`. It falls for factors that were never seen, for channels that the factors cannot
        rebuild, and for a sensor that freezes, goes missing, or was constant and moves.

        Parameters
        ----------
        X, lengths : as for `transform`

        Returns
        -------
        array of shape (rows,), or a list for a list

        See Also
        --------
        alarm_threshold, contributions
        """
        check_is_fitted(self)
        self._model.need_decoder("score_samples")
        data, sizes = self._recordings(X, lengths)
        return _for_rows_of(X, sizes, self._model.scores(data))

    def contributions(self, X: Any, *, lengths: Sequence[int] | None = None) -> Any:
        """Each channel's part in a row's low score. The largest names the sensor to look at.

        Parameters
        ----------
        X, lengths : as for `transform`

        Returns
        -------
        array of shape (rows, channels); a DataFrame for a DataFrame, and a list for a list
            None is negative, and a row's add up to a constant less its `score_samples`.
        """
        check_is_fitted(self)
        data, sizes = self._recordings(X, lengths)
        found = _for_rows_of(X, sizes, self._model.contributions(data))

        def labelled(given: Any, values: np.ndarray) -> Any:
            if not isinstance(given, pd.DataFrame):
                return values
            return pd.DataFrame(values, given.index, data.channels or given.columns)

        if is_several(X):
            return list(map(labelled, labelled_parts(X, "X").values(), found))
        return labelled(X, found)

    def alarm_threshold(self, false_alarms: float = 0.01) -> float:
        """The score under which this share of ordinary rows fall, by held-out rows of the fit.

        Parameters
        ----------
        false_alarms : float, between 0 and 1

        Returns
        -------
        float
        """
        check_is_fitted(self)
        return self._model.alarm_threshold(false_alarms)

    def stream(self) -> Stream:
        """For rows that are still coming: their causal factors and scores, in constant memory.

        Returns
        -------
        Stream
            At the start of a recording. Each call gives one of its own.
        """
        check_is_fitted(self)
        names = list(getattr(self, "feature_names_in_", ())) or None
        return Stream(self._model, self._terms(), names)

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
        data, sizes = self._recordings(X, lengths)
        return _for_rows_of(X, sizes, self._model.angles(self._factors(data)))

    def as_module(self, *, causal: bool = False) -> Factors:
        """A copy of the model as a torch module, with the preprocessing inside. It fills no holes.

        Parameters
        ----------
        causal : bool
            As for `transform`.

        Returns
        -------
        torch.nn.Module
            It gives what `transform` gives, with gradients. A model without memory takes raw rows
            of shape (rows, channels), in any order. One that smooths or has a window takes whole
            recordings of shape (batch, rows, channels), and gives (batch, rows, n_components).
        """
        check_is_fitted(self)
        if causal:
            self._model.need_causal("causal=True")
        return as_module(self._model.embedding, self._model.baselines, causal)

    def export(self, path: str | os.PathLike[str], *, causal: bool = False) -> None:
        """Write `as_module` as a file that runs without unbraid, whole or not at all.

        Its extra file ``inputs.json`` has the ``channels``, ``units`` and ``period`` that it takes.

        Parameters
        ----------
        path : ending in ".ptc" or ".pt" for TorchScript, or in ".pt2" for ``torch.export``
            PLUMED and OpenMM load TorchScript.
        causal : bool
            As for `transform`.
        """
        names = getattr(self, "feature_names_in_", np.empty(0)).tolist() or None
        takes = {"channels": names, "units": self._model.units, "period": self._model.period}
        export(self.as_module(causal=causal), self._model.embedding, takes, Path(path))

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


def _like(given: Any, values: np.ndarray, channels: list[str] | None) -> Any:
    """The model's channels in the form of one table or session. Any others that it has stay."""
    if isinstance(given, pd.DataFrame):
        if channels in (None, column_names(given)):
            return pd.DataFrame(values, given.index, given.columns)
        return given.rename(columns=str).assign(**dict(zip(channels, values.T, strict=True)))
    if not isinstance(given, Recordings):
        return values
    found = with_arrays(given, split_at(values, given.lengths))
    found._times = None if given.times is None else np.concatenate(given.times)
    found.channels, found._missing = channels, given._missing
    found.units = given.units if channels == given.channels else None
    return found


def _for_rows_of(X: Any, sizes: list[int], values: np.ndarray) -> Any:
    if is_mne(X):
        return over_all_samples(X, values)
    return split_at(values, sizes) if is_several(X) else values
