"""The scikit-learn estimator: checks its arguments, and composes the parts."""

import os
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from unbraid._checks import RandomState, check_choice, make_generator
from unbraid._errors import InputError, warn
from unbraid._kernels import small_operations
from unbraid.data import Pairs, Recordings
from unbraid.data.arrays import is_several, labelled_parts, split_at
from unbraid.data.clocks import warn_of_period
from unbraid.data.mne_objects import is_mne, over_all_samples
from unbraid.ica import data_checks, fitting, modalities, pairing, saving
from unbraid.ica.data_checks import Terms
from unbraid.ica.intake import completed
from unbraid.ica.model import FittedModel
from unbraid.ica.pipelines import Containers, OnProgress, Transforms, warn_if_in_a_pipeline
from unbraid.ica.settings import check_missing, check_settings, own_encoders
from unbraid.ica.solvers import Solvers
from unbraid.ica.solvers.problem import THE_DATA, Context
from unbraid.ica.uses.using import Uses
from unbraid.io.models.file import write_model
from unbraid.training import Callbacks, choose_device

Rows = int | str | timedelta | tuple[int | str | timedelta, int | str | timedelta]


class ContrastiveICA(Transforms, Uses, Containers, BaseEstimator):  # type: ignore[misc]
    """Nonlinear ICA from pairs of related observations, such as neighbours in time.

    The factors have zero mean and unit variance on the training data, come slowest first, and each
    rises with the channel that it is most correlated with.

    Parameters
    ----------
    n_components : int or "auto"
        The number of factors. "auto" counts them on held-out blocks of time, up to 32.
    loss : "infonce", "nce", "scl" or "nwj"
        The loss under which the axes are trained. The subspace is first found with InfoNCE.
    beta : "auto", float, or one float per factor
        The exponent of the distance. "auto" picks one for each factor from the shape of its steps.
    offsets : "learned", "constant" or "none"
        The paper's alpha, alpha-tilde and c; c alone; or nothing.
    output : "unbounded" or "box"
        "box" bounds each factor with a sigmoid, which suits factors with hard limits.
    lag : "auto", int, duration, or (low, high)
        Between the halves of a pair: rows, or a duration such as "200ms" if X has a period. A
        range, ends included, is drawn from for each pair. "auto" sets the halves side by side, or
        up to 4 rows apart in oversampled data.
    smoothing : "auto", int, duration, or (low, high)
        "auto" gives the encoder several time scales at once, unless the rows are clean enough to be
        taken as they are. A width is the only one used, and a range limits them. With 1, and no
        window, the model has no memory, and takes rows alone or in any order.
    features : "auto", "levels", "counts" or "power"
        What is smoothed: the values; spike or event counts, of which the square root is then
        taken; or the values and their power in octave bands, where the factor is a rhythm's
        loudness. With "paper" or a module as the encoder, "auto" means levels, and no smoothing.
    window : int
        Rows that the encoder sees at once. A ``lag`` that is given should be at least as large.
    encoder : "auto", "fast", "linear", "paper", "kitti", "resnet18" or torch.nn.Module
        "auto" chooses between "linear" and "fast", our network, which is convolutional for frames.
        The others are the paper's: "paper" for tables, the last two for frames. A module maps
        standardised rows of shape (batch, window * channels), or frames of shape
        (batch, window * colours, height, width), to (batch, n_components). A copy of it is trained.
        Two modalities can have a pair of modules.
    max_steps, batch_size : "auto" or int
        The most steps over all stages, which are scaled to fit; and the pairs in each. A stage that
        is tried again counts once.
    missing : "error", "impute" or "gap"
        With "impute", the cells that exist are used: a row has no factors only if too little of it
        and of the rows before it is known, and sessions may differ in their named channels. Cells
        that a reader has marked as missing are treated so under "error" too. With "gap", a row that
        has a NaN is a break that no pair or window crosses, and its factors are NaN.
    center : "all" or "recording"
        "recording" takes away each recording's own mean, for sessions with baselines of their own.
    device : "auto", or a torch device
        Where to train; "auto" takes CUDA if there is one. The fitted model lives on the CPU.
    random_state : int, numpy Generator or RandomState, or None

    Attributes
    ----------
    n_components_ : int
    lag_ : int or (low, high)
        In rows, between the middles of the narrowest windows that ``smoothing`` allows.
    smoothing_ : int
        The width that weighs most, in rows. Others may be used beside it.
    features_ : str
    candidates_ : DataFrame
        A row for each solver that was compared: its ``method``, ``features`` and ``smoothing``,
        whether it was ``chosen``, and its ``score``. For "linear" and "exact" that is the held-out
        R² with which the strongest directions rebuild the channels, by a linear map and by any; for
        "multiscale", the correlation of neighbouring windows. It is NaN if there was no choice.
    beta_ : array of shape (n_components,)
        Each factor's exponent.
    held_out_bits_ : float
        `score` on the blocks of time that were kept from training.
    linear_ : bool
        True if the factors are linear in the features, as when no network was clearly better.
    components_, mixing_, mean_
        As in FastICA, for a linear model without memory. Any other raises AttributeError.
    shared_ : bool
        False for a model of two modalities, with an encoder for each.
    n_steps_, batch_size_ : int
    weight_decay_ : float
    history_ : list of dict
        "step", "stage", "bits" and "training_bits" at each check.
    frame_shape_ : (colours, height, width), or None for a table
    n_features_in_, feature_names_in_
        As everywhere in scikit-learn.

    References
    ----------
    Matthes, Han and Shen 2023, "Towards a Unified Framework of Contrastive Learning for
    Disentangled Representations", arXiv:2311.04774.

    Examples
    --------
    >>> from unbraid.metrics import mcc
    >>> steps = np.random.default_rng(0).laplace(scale=0.05, size=(5000, 2))
    >>> true = np.abs(steps.cumsum(axis=0) % 2 - 1)
    >>> X = np.tanh(true @ [[1.0, 0.5, -0.3], [0.4, -1.0, 0.8]])
    >>> factors = ContrastiveICA(2, max_steps=500, random_state=0).fit_transform(X)
    >>> factors.shape, mcc(true, factors) > 0.98
    ((5000, 2), True)
    """

    _model: FittedModel
    _solvers = Solvers()  # an ablation or a test sets others
    _second: BaseEstimator | None  # a record of the second modality's channels
    _warned: set[str]  # what `transform` has said once, and does not repeat
    _labels: list[str] | None = None  # of a DataFrame's columns, if they are no names
    _was_split: bool  # whether `fit` got several recordings as one array, with `lengths`

    def __init__(
        self,
        n_components: int | str = 3,
        *,
        loss: str = "infonce",
        beta: str | float | Sequence[float] = "auto",
        offsets: str = "learned",
        output: str = "unbounded",
        lag: Rows = "auto",
        smoothing: Rows = "auto",
        features: str = "auto",
        window: int = 1,
        encoder: str | torch.nn.Module | tuple[torch.nn.Module, torch.nn.Module] = "auto",
        max_steps: int | str = "auto",
        batch_size: int | str = "auto",
        missing: str = "error",
        center: str = "all",
        device: str | torch.device = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.loss = loss
        self.beta = beta
        self.offsets = offsets
        self.output = output
        self.lag = lag
        self.smoothing = smoothing
        self.features = features
        self.window = window
        self.encoder = encoder
        self.max_steps = max_steps
        self.batch_size = batch_size
        self.missing = missing
        self.center = center
        self.device = device
        self.random_state = random_state

    @property
    def lag_(self) -> int | tuple[int, int]:
        """The rows between the halves of a pair, or their range."""
        check_is_fitted(self)
        low, high = self._model.lag
        return low if low == high else (low, high)

    @property
    def smoothing_(self) -> int:
        """Of the widths that the channels are smoothed over, the one that weighs most, in rows."""
        check_is_fitted(self)
        return self._model.smoothing

    @property
    def features_(self) -> str:
        """What was made of the channels: levels, counts or power."""
        check_is_fitted(self)
        return self._model.kind

    @property
    def candidates_(self) -> pd.DataFrame:
        """The solvers that were compared, with the columns method, features, smoothing, score and
        chosen."""
        check_is_fitted(self)
        return pd.DataFrame(self._model.candidates).astype({"score": float})

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        lengths: Sequence[int] | None = None,
        progress: OnProgress = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn the factors of one recording or several. No pair or window spans two.

        Parameters
        ----------
        X : array, memmap, tensor or DataFrame of shape (rows, channels), or a list of those
            Or a `Recordings`, which can carry the period, or a list with one for each session. A
            jump in a DataFrame's time index is a break. Or MNE's ``Raw`` or ``Epochs``, without
            their trigger channels and what is marked bad. Or frames of shape (rows, [colours,]
            height, width), also as an HDF5 dataset. They stay where they are and in their own type,
            and are read a batch at a time.
        y : None
            Ignored; pipelines pass it.
        lengths : list of int, optional
            The rows of each recording, if X holds several end to end.
        progress : function, optional
            Called at each check with an object that has ``step``, ``total``, ``stage``, ``bits``
            and ``training_bits``.
        sample_weight : array of shape (rows,), or a list with one for each recording, optional
            Pairs are drawn in proportion to the geometric mean of their rows' weights, as when a
            biased simulation is reweighted. No pair reaches a row of weight 0.

        Returns
        -------
        ContrastiveICA
            This estimator, fitted.
        """
        return self._fit_in_time(X, lengths, Callbacks(progress), sample_weight)

    def fit_pairs(
        self, X: Any, X_tilde: Any, *, shared: bool | str = "auto", progress: OnProgress = None
    ) -> Self:
        """Learn from explicit pairs: row i of X belongs with row i of X_tilde.

        Parameters
        ----------
        X, X_tilde : arrays of shape (pairs, channels), or frames
            With the same number of rows.
        shared : bool or "auto"
            Whether one encoder serves both. False is for two modalities: each gets an encoder of
            its own, into the same factors. "auto" shares it unless the channels differ in number or
            in their names, or ``encoder`` is a pair.
        progress : function, optional
            As for `fit`.

        Returns
        -------
        ContrastiveICA
            This estimator, fitted.
        """
        return self._fit_pairs(X, X_tilde, shared, Callbacks(progress))

    def score(self, X: Any, y: Any = None, *, lengths: Sequence[int] | None = None) -> float:
        """How well the model picks each row's later partner from among up to 4096 others.

        Parameters
        ----------
        X, y, lengths
            As for `fit`.

        Returns
        -------
        float
            Bits above chance: near 0 for white noise, at most 12, and comparable across losses.
        """
        return self._model.score(*self._pairs_in_time(X, lengths, "Use score_pairs."))

    def score_pairs(self, X: Any, X_tilde: Any) -> float:
        """`score` for explicit pairs.

        Parameters
        ----------
        X, X_tilde
            As for `fit_pairs`.

        Returns
        -------
        float
            Bits above chance.
        """
        return self._model.score(*self._given_pairs(X, X_tilde, "Use score."))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file, whole or not at all. `unbraid.load` reads it.

        Parameters
        ----------
        path : path
        """
        check_is_fitted(self)
        write_model(Path(path), saving.to_saved(self))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the factors.

        Parameters
        ----------
        input_features : list of str, optional
            Only checked against the channels of the fit.

        Returns
        -------
        array of str, of shape (n_components,)
            "factor_1", "factor_2" and so on.
        """
        check_is_fitted(self)
        _check_feature_names_in(self, input_features, generate_names=False)
        return np.array([f"factor_{k + 1}" for k in range(self.n_components_)], dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "error"
        return tags

    def _fit_in_time(self, X: Any, lengths: Any, callbacks: Callbacks, weights: Any = None) -> Self:
        if len(own_encoders(self.encoder)) == 2:
            raise InputError("Two encoders are for two modalities. Give one, or use fit_pairs.")
        # The channels are noted on a stand-in, so that a refit that fails changes nothing.
        channels = type(self)()
        data, _ = data_checks.as_recordings(
            X, lengths, channels, Terms(check_missing(self.missing))
        )
        data = data_checks.weighted(data, weights)
        frames = channels.frame_shape_ is not None
        settings = check_settings(self.get_params(deep=False), data.period, frames=frames)
        with small_operations(settings.has_small_steps and not frames):
            model = fitting.fit_in_time(settings, data, self._solvers, self._context(callbacks))
        self._take_over(model, [channels])
        self._was_split = lengths is not None and len(lengths) > 1
        return self

    def _fit_pairs(self, X: Any, X_tilde: Any, shared: object, callbacks: Callbacks) -> Self:
        settings = check_settings(self.get_params(deep=False), paired=True)
        is_shared = modalities.is_shared(shared, X, X_tilde, len(own_encoders(self.encoder)))
        channels = [type(self)() for _ in range(1 if is_shared else 2)]
        sides = modalities.paired(X, X_tilde, channels, Terms(check_missing(self.missing)))
        if is_shared and shared == "auto":
            modalities.warn_if_unlike(sides[THE_DATA], settings.n_components or 1)
        with small_operations(
            settings.has_small_steps and not any(c.frame_shape_ for c in channels)
        ):
            model = fitting.fit_pairs(settings, sides, self._solvers, self._context(callbacks))
        return self._take_over(model, channels)

    def _context(self, callbacks: Callbacks) -> Context:
        return Context(choose_device(self.device), make_generator(self.random_state), callbacks)

    def _take_over(self, model: FittedModel, sides: Sequence[Any]) -> Self:
        """``sides`` holds scikit-learn's record of the channels of each modality."""
        training, (channels, *others) = model.training, sides
        if hasattr(channels, "feature_names_in_"):
            self.feature_names_in_ = channels.feature_names_in_
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        self.n_features_in_, self.frame_shape_ = channels.n_features_in_, channels.frame_shape_
        self._labels, self._was_split = channels._labels, False
        self._second, self.shared_ = (others[0] if others else None), not others
        self.n_components_, self.beta_ = len(training.betas), np.array(training.betas)
        self.held_out_bits_, self.linear_ = training.bits, training.is_linear
        self.n_steps_, self.history_ = training.history[-1]["step"], training.history
        self.batch_size_, self.weight_decay_ = training.batch_size, training.weight_decay
        self._model, self._warned = model, set()
        return self

    def _transform(self, X: Any, lengths: Any, side: str, causal: bool) -> Any:
        check_is_fitted(self)
        number = int(check_choice("side", side, ("auto", "first", "second")) == "second")
        if side == "auto" and self._second is not None:
            number = modalities.side_of(data_checks.first_table(X), [self, self._second])
        data, sizes = self._recordings(X, lengths, number)
        factors = self._factors(data, number, causal)
        if is_mne(X):
            return over_all_samples(X, factors)
        is_one = lengths is None and len(data.arrays) == 1
        if self._was_split and is_one and self._model.has_memory:
            warn_if_in_a_pipeline()
        if not is_several(X):
            return Containers.transform(self, X, factors)
        parts = zip(labelled_parts(X, "X").values(), split_at(factors, sizes), strict=True)
        return [Containers.transform(self, part, own) for part, own in parts]

    def _factors(self, data: Recordings, side: int = 0, causal: bool = False) -> np.ndarray:
        """Of checked recordings, with any warnings about them."""
        model, names = self._model, list(getattr(self._channels(side), "feature_names_in_", ()))
        complete = model.completed(data, side) if model.baselines or not causal else data
        factors = model.causal_factors(data, side) if causal else model.factors(complete, side)
        for doubt in model.doubts(complete, side, names):
            if doubt not in self._warned:
                warn(doubt)
                self._warned.add(doubt)
        return factors

    def _pairs_in_time(
        self, X: Any, lengths: Any, remedy: str, weights: Any = None
    ) -> tuple[list[Recordings], Pairs]:
        """The rows of X that the fit would have taken, and their pairs."""
        check_is_fitted(self)
        if not self.shared_:
            raise InputError(f"This model pairs two modalities, not rows in time. {remedy}")
        data = data_checks.weighted(self._recordings(X, lengths, in_time=True)[0], weights)
        data, pairs = self._model.pairs_in_time(self._model.completed(data))
        return [data], pairs

    def _given_pairs(self, X: Any, X_tilde: Any, remedy: str) -> tuple[list[Recordings], Pairs]:
        check_is_fitted(self)
        channels = [self] if self._second is None else [self, self._second]
        sides = modalities.paired(X, X_tilde, channels, self._terms())
        if self._model.has_memory:
            raise InputError(
                f"This model sees each row with its neighbours in time, which explicit pairs lack. "
                f"{remedy} Or fit with smoothing=1 and no window."
            )
        return pairing.given_pairs(completed(self._model.intakes, list(sides.values())))

    def _recordings(
        self, X: Any, lengths: Any, side: int = 0, in_time: bool = False
    ) -> tuple[Recordings, list[int]]:
        """As `data_checks.as_recordings`. With ``in_time``, their order matters to any model."""
        terms = self._terms(side)
        terms = terms._replace(needs_order=terms.needs_order or in_time)
        data, sizes = data_checks.as_recordings(X, lengths, self._channels(side), terms)
        if terms.needs_order:
            warn_of_period(data.period, self._model.period)
        both = zip(data.units or (), () if side else self._model.units or (), strict=False)
        if other := [(given, own) for given, own in both if given and own and given != own]:
            warn(f"Channels are in {other[0][0]}, but were fitted in {other[0][1]}. Convert them.")
        return data, sizes

    def _terms(self, side: int = 0) -> Terms:
        model, missing = self._model, check_missing(self.missing)
        knows_span = model.decoder and not side and not model.baselines
        span = model.decoder.channels.limits if model.decoder and knows_span else None
        return Terms(missing, False, bool(model.intakes), model.needs_order(missing), span)

    def _channels(self, side: int) -> BaseEstimator:
        return self._second if side and self._second is not None else self
