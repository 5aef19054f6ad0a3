"""The estimator: checks its arguments, and composes the parts."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from unbraid._checks import RandomState, check_choice, check_count, make_generator
from unbraid._errors import InputError
from unbraid.cpc import _probes, _rivals, _saving
from unbraid.cpc._features import OUTPUTS, features
from unbraid.cpc._fit import Task, train
from unbraid.cpc._modality import Items, Modality, is_path
from unbraid.cpc._network import Network
from unbraid.cpc._saving import MODALITIES
from unbraid.cpc._text import Text
from unbraid.io.folders import Location
from unbraid.io.models.file import write_model
from unbraid.losses._equations import EQUATIONS
from unbraid.training import (
    Callbacks,
    Progress,
    choose_device,
    default_torch_state,
    private_torch_seed,
)
from unbraid.words._vectors import WordVectors, read_vectors

NEGATIVES = ("auto", "batch", "sequence", "mixed", "group")
_IN_DESIGN = {"steps_ahead": "ahead", "max_steps": "steps", "batch_size": "batch_size"}


class CPC(BaseEstimator):
    """Contrastive Predictive Coding: features for a later task, from unlabelled sequences.

    Parameters
    ----------
    modality : "audio", "series", "image" or "text"
        What X is a list of. Clips are (samples,) or (samples, channels). Recordings are (time,
        channels). Images are ([colours,] height, width) or (height, width, colours). Documents are
        strings, or lists of sentences. X can also be paths of files or folders; for text, as
        `pathlib.Path`.
    sample_rate : int, optional
        For audio: the rate of arrays, and the one that files are brought to. For files it is by
        default their lowest, and at most 16,000.
    preset : "auto" or "paper"
        Networks sized for a CPU, or the published ones, which need a GPU.
    front_end : "auto", "waveform" or "log-mel"
        For audio. The default is "log-mel", which needs far less sound; under the paper's preset,
        "waveform".
    loss : "infonce", "nce", "scl" or "nwj"
    negatives : "auto", "batch", "sequence", "mixed" or "group"
        Where the wrong candidates come from. Those of the same sequence or group cannot be told
        apart by the speaker or the device, so the features hold less of that. With "mixed", half
        of a batch's sequences share theirs, and the others have only their own. The default is
        "mixed" for audio under our preset, and else "batch".
    steps_ahead, max_steps, batch_size : "auto" or int
        Frames, rows or sentences to predict; training steps; and sequences in each.
    device : "auto", or a torch device
        Where to train. The fitted model lives on the CPU.
    random_state : int, numpy Generator or RandomState, or None

    Attributes
    ----------
    steps_ahead_ : DataFrame
        For each step ahead, on held-out sequences: "accuracy", "chance", the bound log N - L in
        "nats", and its "ceiling".
    too_short_ : list of str
        The items of one frame, which were not trained on.
    hop_ : int or None
        Samples from one frame to the next, for audio and series.
    sample_rate_ : int or None
    n_steps_ : int
    history_ : list of dict
        "step", "stage", "bits" and "training_bits" at each check.

    References
    ----------
    van den Oord, Li and Vinyals 2018, "Representation Learning with Contrastive Predictive Coding",
    arXiv:1807.03748.

    Examples
    --------
    >>> time = np.arange(4000) / 8000
    >>> clips = [np.sin(2 * np.pi * pitch * time) for pitch in (220, 330, 440, 550)]
    >>> model = CPC("audio", sample_rate=8000, max_steps=5, random_state=0).fit(clips)
    >>> model.transform(clips)[0].shape, model.transform(clips, pool=True).shape
    ((50, 256), (4, 256))
    """

    _modality: Modality
    _network: Network
    _seed: int  # of the first weights

    def __init__(
        self,
        modality: str = "audio",
        *,
        sample_rate: int | None = None,
        preset: str = "auto",
        front_end: str = "auto",
        loss: str = "infonce",
        negatives: str = "auto",
        steps_ahead: int | str = "auto",
        max_steps: int | str = "auto",
        batch_size: int | str = "auto",
        device: str | torch.device = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.modality = modality
        self.sample_rate = sample_rate
        self.preset = preset
        self.front_end = front_end
        self.loss = loss
        self.negatives = negatives
        self.steps_ahead = steps_ahead
        self.max_steps = max_steps
        self.batch_size = batch_size
        self.device = device
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        groups: Any = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> Self:
        """Learn features from unlabelled items.

        Parameters
        ----------
        X : list of items, or of paths
            Clips, recordings, images or documents, as ``modality`` describes them.
        y : None
            Ignored; pipelines pass it.
        groups : list with a label for each item, optional
            Such as the speaker, for ``negatives="group"``.
        progress : function, optional
            As for `ContrastiveICA.fit`.

        Returns
        -------
        CPC
            This estimator, fitted.
        """
        modality = self._new_modality()
        return self._fit(modality, modality.read(X, self.get_params()), groups, Callbacks(progress))

    def transform(self, X: Any, *, output: str = "context", pool: bool = False) -> Any:
        """The features of each item.

        Parameters
        ----------
        X : list of items, or of paths
            As for `fit`.
        output : "context", "encoding" or "both"
            The causal model's summary of all frames so far, the frame's own vector, or both side by
            side.
        pool : bool
            Give each item's mean over its frames.

        Returns
        -------
        list of float32 arrays of shape (frames, features)
            A frame is a hop of samples, a sentence, or one of an image's 7 x 7 crops. With
            ``pool``, one array of shape (items, features).
        """
        check_choice("output", output, OUTPUTS)
        check_is_fitted(self)
        return features(self._modality, self._network, output, self._read(X), pool)

    def fit_transform(self, X: Any, y: Any = None, *, groups: Any = None) -> Any:
        """`fit`, then `transform` with its defaults.

        Parameters
        ----------
        X, y, groups
            As for `fit`.

        Returns
        -------
        list of float32 arrays of shape (frames, features)
        """
        return self.fit(X, groups=groups).transform(X)

    def probe(
        self, X: Any, labels: Any, *, test: Any = None, groups: Any = None, output: str = "auto"
    ) -> pd.Series:
        """How well logistic regression reads labels off the frozen features.

        Parameters
        ----------
        X : list of items, or of paths
            As for `fit`.
        labels : list with a label for each item, or an array with one for each of its frames
            None or NaN is no label.
        test : list with a bool for each item, optional
            Those to score on. Without it, five-fold cross-validation scores all.
        groups : list with a label for each item, optional
            Kept whole in cross-validation, and when the penalty is chosen.
        output : "auto", "context", "encoding" or "both"
            As for `transform`. The default is "encoding" for text, and else "context".

        Returns
        -------
        pandas.Series
            The accuracy, from 0 to 1, of "CPC", of the "untrained" network, and of the modality's
            customary baseline.
        """
        check_choice("output", output, ("auto", *OUTPUTS))
        return _rivals.compare(self, self._read(X), [labels], test, groups, output)[0]

    def add_words(self, vectors: Any) -> Self:
        """Let a text model read words that it has not seen, through a linear map from other
        vectors.

        Parameters
        ----------
        vectors : path or Word2Vec
            A file in word2vec's format, or a fitted model.

        Returns
        -------
        CPC
            This estimator, with the larger vocabulary.
        """
        check_is_fitted(self)
        if not isinstance(self._modality, Text):
            raise InputError(f"Word vectors are for text, but this model is of {self.modality}.")
        if is_path(vectors):
            words, table = read_vectors(Path(vectors))
        elif isinstance(vectors, WordVectors):
            words, table = vectors
        elif hasattr(vectors, "vocabulary_"):
            words = list(vectors.vocabulary_)
            table = vectors.vectors_[list(vectors.vocabulary_.values())]
        else:
            raise InputError("vectors must be the path of a word2vec file, or a fitted Word2Vec.")
        self._modality.add_words(self._network.encoder, words, table)
        self._network.design.encoder["n_words"] = self._network.encoder.words.num_embeddings
        return self

    def save(self, path: Location) -> None:
        """Write one safetensors file, whole or not at all. `unbraid.load` reads it.

        Parameters
        ----------
        path : path
        """
        check_is_fitted(self)
        write_model(Path(path), _saving.to_saved(self))

    def _new_modality(self) -> Modality:
        """Also checks the arguments."""
        check_choice("preset", self.preset, ("auto", "paper"))
        check_choice("front_end", self.front_end, ("auto", "waveform", "log-mel"))
        check_choice("loss", self.loss, EQUATIONS)
        check_choice("negatives", self.negatives, NEGATIVES)
        kind = MODALITIES[check_choice("modality", self.modality, MODALITIES)]
        if self.front_end == "log-mel" and self.modality != "audio":
            raise InputError(f"front_end is for audio, not for {self.modality}. Leave it out.")
        self._chosen()
        choose_device(self.device)
        return kind({})

    def _chosen(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in _IN_DESIGN}
        return {
            _IN_DESIGN[k]: check_count(k, value) for k, value in given.items() if value != "auto"
        }

    def _read(self, X: Any) -> Items:
        check_is_fitted(self)
        return self._modality.read(X, self.get_params())

    @default_torch_state()
    def _fit(
        self,
        modality: Modality,
        items: Items,
        groups: Any,
        callbacks: Callbacks,
    ) -> Self:
        if self.negatives == "group" and groups is None:
            raise InputError("negatives='group' needs groups, such as the speaker of each clip.")
        count = len(items.names)
        numbers = (
            np.zeros(count, int) if groups is None else _probes.numbered("groups", groups, count)
        )
        device, rng = choose_device(self.device), make_generator(self.random_state)
        design = replace(modality.learn(items, self.get_params()), **self._chosen())
        design = replace(design, window=max(design.window, design.ahead + 1))
        usual = "batch" if design.is_paper else modality.usual_negatives
        negatives = usual if self.negatives == "auto" else self.negatives
        seed = int(rng.integers(2**63))
        with private_torch_seed(seed, device):
            network = Network(design)
            modality.calibrate(items, network.encoder, rng)
            task = Task(modality, items, network.to(device), negatives, numbers, rng)
            scores, history = train(task, self.loss, callbacks)
        self._modality, self._network, self._seed = modality, network.cpu().eval(), seed
        checks = [{k: v for k, v in check._asdict().items() if k != "total"} for check in history]
        reached = scores.counts > 0
        table = {k: v[reached].tolist() for k, v in scores._asdict().items() if k != "counts"}
        _saving.set_fitted(self, table, checks, task.too_short())
        return self
