"""The estimator's transforms as scikit-learn's pipelines and `set_output` meet them."""

import sys
from collections.abc import Callable, Sequence
from traceback import walk_stack
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin

from unbraid._errors import warn
from unbraid.training import Progress

OnProgress = Callable[[Progress], None] | None
_LENGTHS_FORGOTTEN = (
    "The fit had lengths, but the Pipeline passes none to transform, so windows and smoothing may "
    "reach from one recording into the next. Transform one recording at a time, or enable "
    "scikit-learn's metadata routing and call set_transform_request(lengths=True)."
)


def warn_if_in_a_pipeline() -> None:
    """For a transform that has come without the lengths that its fit had."""
    callers = (frame.f_globals.get("__name__") for frame, _ in walk_stack(sys._getframe()))
    if "sklearn.pipeline" in callers:
        warn(_LENGTHS_FORGOTTEN)


class Containers(TransformerMixin):
    """scikit-learn's `set_output` wraps this `transform`, and can wrap one table but not a list."""

    def transform(self, X: Any, factors: np.ndarray) -> Any:
        return factors


class Transforms:
    """The public transforms. They stand apart, or `set_output` would wrap them as well."""

    _transform: Callable[..., Any]
    fit: Callable[..., Any]

    def transform(
        self,
        X: Any,
        *,
        lengths: Sequence[int] | None = None,
        side: str = "auto",
        causal: bool = False,
    ) -> Any:
        """The factors of each row.

        A model that smooths takes whole recordings, in order. Near their ends it uses the rows that
        there are, and it refuses rows that are clearly shuffled. There is a warning if many rows
        lie far outside the training data.

        Parameters
        ----------
        X, lengths
            As for `fit`, with the same channels.
        side : "auto", "first" or "second"
            Which modality X is of, if the model has two. "auto" takes the first, unless the
            channels fit only the second.
        causal : bool
            Take each row's factors from it and earlier rows alone, as `stream` does. They are a
            little noisier, and may lag. By default later rows count as much as earlier ones.

        Returns
        -------
        float32 array of shape (rows, n_components), or a list for a list
            In standard deviations of the training data. A `Recordings` gives one array, with its
            recordings end to end. So do MNE's ``Epochs``; a ``Raw`` gives a row for each sample,
            with NaN in the spans that are marked bad.
        """
        return self._transform(X, lengths, side, causal)

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        *,
        lengths: Sequence[int] | None = None,
        progress: OnProgress = None,
        sample_weight: Any = None,
        side: str = "auto",
        causal: bool = False,
    ) -> Any:
        """`fit`, then `transform`.

        Parameters
        ----------
        X, y, lengths, progress, sample_weight
            As for `fit`.
        side, causal
            As for `transform`.

        Returns
        -------
        float32 array of shape (rows, n_components), or a list for a list
        """
        self.fit(X, lengths=lengths, progress=progress, sample_weight=sample_weight)
        return self.transform(X, lengths=lengths, side=side, causal=causal)
