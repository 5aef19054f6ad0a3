"""The scikit-learn estimator: checks its arguments, and composes the parts."""

import os
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from unbraid._checks import RandomState, check_choice, make_generator
from unbraid._errors import InputError
from unbraid._frames import Recording
from unbraid.ica import _gaps, _modalities, _recordings, _saving
from unbraid.ica._counting import count_factors
from unbraid.ica._fit import Side, fit_model, standardising
from unbraid.ica._frontend import Frontend
from unbraid.ica._model import FactorModel
from unbraid.ica._objective import HELD_OUT_SHARE
from unbraid.ica._settings import Settings, allows_gaps, check_settings, own_encoders
from unbraid.io.model_file import write_model
from unbraid.sampling import Pairs
from unbraid.training import Checkpoint, Progress, Watch, choose_device

OnProgress = Callable[[Progress], None] | None


class _Containers(TransformerMixin):
    """scikit-learn's `set_output` wraps this `transform`, and can wrap one table but not a list."""

    def transform(self, X: Any, factors: np.ndarray) -> Any:
        return factors


class _Transforms:
    """The public transforms. They stand apart, or `set_output` would wrap them as well."""

    _transform: Callable[[Any, Any, str], Any]
    fit: Callable[..., Any]

    def transform(self, X: Any, *, lengths: Sequence[int] | None = None, side: str = "auto") -> Any:
        """The factors of each row: float32 of shape (time, n_components), or a list for a list.

        A window that reaches past either end of a recording repeats the row at that end.

        For a model of two modalities, ``side`` is "first" or "second". "auto" takes the first,
        unless the channels of X fit only the second.
        """
        return self._transform(X, lengths, side)

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        *,
        lengths: Sequence[int] | None = None,
        progress: OnProgress = None,
    ) -> Any:
        """`fit`, then `transform`."""
        return self.fit(X, lengths=lengths, progress=progress).transform(X, lengths=lengths)


class ContrastiveICA(_Transforms, _Containers, BaseEstimator):  # type: ignore[misc]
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
    lag : int or (low, high)
        Rows between the halves of a pair. A range, ends included, is drawn from for each pair.
    window : int
        Rows that the encoder sees around each row. Keep ``lag`` at least as large.
    encoder : "auto", "fast", "paper", "kitti", "resnet18" or torch.nn.Module
        "auto" is "fast", which is convolutional for frames. The others are the paper's: "paper"
        for tables, the last two for frames. A module maps standardised rows of shape
        (batch, window * channels), or frames of shape (batch, window * colours, height, width), to
        (batch, n_components). A copy of it is trained. Two modalities can have a pair of modules.
    max_steps, batch_size : "auto" or int
        The most steps over all stages, and the pairs in each. Counting the factors comes on top.
    missing : "error" or "gap"
        With "gap", a row that has a NaN is a break that no pair or window crosses, and its factors
        are NaN.
    device : "auto", or a torch device
        Where to train; "auto" takes CUDA if there is one. The fitted model lives on the CPU.
    random_state : int, numpy Generator or RandomState, or None

    Attributes
    ----------
    n_components_ : int
    beta_ : array of shape (n_components,)
        Each factor's exponent.
    held_out_bits_ : float
        `score` on the blocks of time that were kept from training, and used for stopping.
    linear_ : bool
        True if the network was not clearly better than the linear solution, which was kept.
    shared_ : bool
        False for a model of two modalities, with an encoder for each.
    n_steps_, batch_size_ : int
    weight_decay_ : float
    history_ : list of dict
        "step", "stage", "bits" and "training_bits" at each check.
    frame_shape_ : (colours, height, width), or None for a table
    n_features_in_, feature_names_in_
        As everywhere in scikit-learn.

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

    _model: FactorModel
    _lag: tuple[int, int]
    _second: BaseEstimator | None  # a record of the second modality's channels
    _without: frozenset[str] = frozenset()  # parts of the recipe; for the ablation
    _checkpoint: Checkpoint | None = None  # for the command

    def __init__(
        self,
        n_components: int | str = 3,
        *,
        loss: str = "infonce",
        beta: str | float | Sequence[float] = "auto",
        offsets: str = "learned",
        output: str = "unbounded",
        lag: int | tuple[int, int] = 1,
        window: int = 1,
        encoder: str | torch.nn.Module | tuple[torch.nn.Module, torch.nn.Module] = "auto",
        max_steps: int | str = "auto",
        batch_size: int | str = "auto",
        missing: str = "error",
        device: str | torch.device = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.loss = loss
        self.beta = beta
        self.offsets = offsets
        self.output = output
        self.lag = lag
        self.window = window
        self.encoder = encoder
        self.max_steps = max_steps
        self.batch_size = batch_size
        self.missing = missing
        self.device = device
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        lengths: Sequence[int] | None = None,
        progress: OnProgress = None,
    ) -> Self:
        """Learn the factors of one recording or several. No pair or window spans two.

        Parameters
        ----------
        X : array, memmap, tensor or DataFrame of shape (time, channels), or a list of those
            Or frames of shape (time, [colours,] height, width), also as an HDF5 dataset. They stay
            where they are and in their own type, and are read a batch at a time.
        y : ignored; pipelines pass it
        lengths : list of int, optional
            The rows of each recording, if X holds several end to end.
        progress : function, optional
            Called at each check with an object that has ``step``, ``total``, ``stage``, ``bits``
            and ``training_bits``.
        """
        settings = check_settings(self.get_params(deep=False), self._without)
        if len(own_encoders(self.encoder)) == 2:
            raise InputError("Two encoders are for two modalities. Give one, or use fit_pairs.")
        tables, channels = self._training_tables(_recordings.label_parts(X, lengths))
        recordings, pairs = _recordings.pairs_in_time(
            _recordings.split(tables, lengths), settings.lag, settings.window, settings.gaps
        )
        return self._fit(settings, {"the data": (recordings, channels)}, pairs, progress)

    def fit_pairs(
        self, X: Any, X_tilde: Any, *, shared: bool | str = "auto", progress: OnProgress = None
    ) -> Self:
        """Learn from explicit pairs: row i of X belongs with row i of X_tilde.

        Parameters
        ----------
        X, X_tilde : tables or frames, with the same number of rows
        shared : bool or "auto"
            Whether one encoder serves both. False is for two modalities: each gets an encoder of
            its own, into the same factors. "auto" shares it unless the channels differ in number
            or in their names, or ``encoder`` is a pair.
        progress : as for `fit`
        """
        settings = check_settings(self.get_params(deep=False), self._without)
        if settings.lag != (1, 1) or settings.window != 1:
            raise InputError("Explicit pairs have no lag or window. Leave both at 1, or use fit.")
        halves = {"X": X, "X_tilde": X_tilde}
        if _modalities.is_shared(shared, X, X_tilde, len(own_encoders(self.encoder))):
            sides = {"the data": self._training_tables(halves)}
        else:
            sides = {name: self._training_tables({name: half}) for name, half in halves.items()}
        first, second = (table for tables, _ in sides.values() for table in tables)
        whole, pairs = _recordings.given_pairs(first, second, settings.gaps)
        for at, (tables, _) in enumerate(sides.values()):
            tables[:] = whole[at : at + len(tables)]
        if len(sides) == 1 and shared == "auto":
            _modalities.warn_if_unlike(whole[0], whole[1], settings.n_components or 1)
        return self._fit(settings, sides, pairs, progress)

    def score(self, X: Any, y: Any = None, *, lengths: Sequence[int] | None = None) -> float:
        """Bits above chance with which the model picks each row's partner among up to 4096.

        Near 0 for white noise, at most 12, and comparable across losses.
        """
        recordings, pairs = self._pairs_in_time(X, lengths, "Use score_pairs.")
        return self._model.score(recordings, pairs)

    def score_pairs(self, X: Any, X_tilde: Any) -> float:
        """`score` for explicit pairs."""
        tables, pairs = self._given_pairs(X, X_tilde, "Use score.")
        return self._model.score(tables, pairs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file, whole or not at all. `unbraid.load` reads it."""
        check_is_fitted(self)
        write_model(Path(path), _saving.to_saved(self))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """``factor_1``, ``factor_2`` and so on."""
        check_is_fitted(self)
        _check_feature_names_in(self, input_features, generate_names=False)
        return np.array([f"factor_{k + 1}" for k in range(self.n_components_)], dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        tags.input_tags.allow_nan = self.missing == "gap"
        return tags

    def _transform(self, X: Any, lengths: Any, side: str) -> Any:
        check_is_fitted(self)
        parts = _recordings.label_parts(X, lengths)
        number = int(check_choice("side", side, ("auto", "first", "second")) == "second")
        if side == "auto" and self._second is not None:
            number = _modalities.side_of(next(iter(parts.values())), [self, self._second])
        outputs = []
        for part, table in zip(parts.values(), self._tables(parts, number), strict=True):
            recordings = _recordings.split([table], lengths)
            pieces = _gaps.pieces(recordings) if allows_gaps(self.missing) else recordings
            factors = self._model.transform(pieces, number)
            outputs.append(_Containers.transform(self, part, _gaps.with_gaps(factors, table)))
        return outputs if _recordings.is_several(X) else outputs[0]

    def _pairs_in_time(self, X: Any, lengths: Any, remedy: str) -> tuple[list[Recording], Pairs]:
        check_is_fitted(self)
        if not self.shared_:
            raise InputError(f"This model pairs two modalities, not rows in time. {remedy}")
        recordings = _recordings.split(self._tables(_recordings.label_parts(X, lengths)), lengths)
        window, gaps = self._model.critic.window, allows_gaps(self.missing)
        return _recordings.pairs_in_time(recordings, self._lag, window, gaps)

    def _given_pairs(self, X: Any, X_tilde: Any, remedy: str) -> tuple[list[Recording], Pairs]:
        (first,), (second,) = self._tables({"X": X}), self._tables({"X_tilde": X_tilde}, side=1)
        if self._model.critic.window != 1:
            raise InputError(f"This model sees windows, which explicit pairs lack. {remedy}")
        return _recordings.given_pairs(first, second, allows_gaps(self.missing))

    def _tables(self, parts: dict[str, Any], side: int = 0) -> list[Recording]:
        check_is_fitted(self)
        channels = self._second if side and self._second is not None else self
        return _recordings.as_tables(parts, channels, False, allows_gaps(self.missing))

    def _training_tables(self, parts: dict[str, Any]) -> tuple[list[Recording], BaseEstimator]:
        # The channels are noted on a stand-in, so that a refit that fails changes nothing.
        channels = type(self)()
        return _recordings.as_tables(parts, channels, True, allows_gaps(self.missing)), channels

    def _fit(
        self,
        settings: Settings,
        data: dict[str, tuple[list[Recording], BaseEstimator]],
        pairs: Pairs,
        progress: OnProgress,
    ) -> Self:
        """``data`` holds the recordings and the channels of each modality, under its name."""
        device, rng = choose_device(self.device), make_generator(self.random_state)
        sides = []
        for recordings, _ in data.values():
            _recordings.warn_if_turned(recordings)
        _recordings.check_enough(pairs, len(pairs.split(HELD_OUT_SHARE)[0]))
        for name, (recordings, channels) in data.items():
            frontend = standardising(recordings, settings)
            if isinstance(frontend, Frontend):
                names = list(getattr(channels, "feature_names_in_", ()))
                where = f" in {name}" if len(data) > 1 else ""
                _recordings.warn_of_odd_channels(recordings, frontend, names, where)
            sides.append(Side(name, recordings, frontend))
        watch = Watch(progress, self._checkpoint)
        if not settings.n_components:
            # On a copy of the generator, so that the fit is the one that the count would give.
            count = count_factors(settings, sides, pairs, device, deepcopy(rng), watch)
            settings = replace(
                settings, n_components=count, betas=settings.betas and settings.betas * count
            )
        fit = fit_model(settings, sides, pairs, device, rng, watch)

        channels, *others = (channels for _, channels in data.values())
        if hasattr(channels, "feature_names_in_"):
            self.feature_names_in_ = channels.feature_names_in_
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        self.n_features_in_, self.frame_shape_ = channels.n_features_in_, channels.frame_shape_
        self._second, self.shared_ = (others[0] if others else None), not others
        self.n_components_ = settings.n_components
        self.beta_ = fit.betas
        self.held_out_bits_ = fit.bits
        self.linear_ = fit.is_linear
        self.n_steps_ = fit.history[-1].step
        self.batch_size_ = fit.batch_size
        self.weight_decay_ = fit.weight_decay
        self.history_ = [
            {name: value for name, value in check._asdict().items() if name != "total"}
            for check in fit.history
        ]
        self._model, self._lag = fit.model, settings.lag
        return self
