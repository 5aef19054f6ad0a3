"""Recordings with a row for each time step. Sound is one of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from unbraid._checks import as_real_array, check_finite, quoted, row_chunks
from unbraid._errors import InputError
from unbraid._frames import Frames, describe
from unbraid._limits import check_channels
from unbraid.cpc._modality import Items, Modality, is_path, listed, steps_for
from unbraid.cpc._network import Design
from unbraid.data import Recordings
from unbraid.io.files import FileRecordings
from unbraid.io.folders import files_in
from unbraid.io.formats import TABLES, folder_format
from unbraid.io.read_options import ReadOptions
from unbraid.io.reading import read_recordings

WILDEST = 30.0  # deviations, at which a channel is clipped


def paper_design(channels: int) -> Design:
    sizes = {"widths": [512] * 5, "kernels": [10, 8, 4, 4, 4], "strides": [5, 4, 2, 2, 2]}
    encoder, context = (
        {"kind": "signal", "channels": channels, **sizes},
        {"kind": "gru", "width": 256},
    )
    return Design(encoder, context, 12, 128, 8, 300_000, 2e-4, is_paper=True)


class Series(Modality):
    """Frame t is centred on samples ``t * hop`` to ``(t + 1) * hop``."""

    noun, baseline_name = "recordings", "mean and deviation"
    if_too_short = "Give longer ones, with time down the rows."

    def read(self, X: Any, params: Mapping[str, Any]) -> Items:
        X = series_of(X) if isinstance(X, Recordings) else X
        if isinstance(X, Items):
            named = list(zip(*X, strict=True))
        else:
            entries = [X] if len(getattr(X, "shape", ())) in (1, 2) else listed(X, self.noun)
            named = [one for at, entry in enumerate(entries) for one in _named(at, entry)]
        known, tables = self.facts.get("channels"), []
        for name, data in named:
            columns = [str(column) for column in getattr(data, "columns", ())]
            known = known or columns
            if columns and known != columns:
                if not set(known) <= set(columns):
                    raise InputError(
                        f"{name} has the channels {quoted(columns)}, but {quoted(known)} are "
                        "needed. Give the same ones throughout."
                    )
                data = data.iloc[:, [columns.index(one) for one in known]]
            tables.append(as_samples(data, name))
            width = len(self.facts.get("mean", ())) or tables[0].shape[1]
            if tables[-1].shape[1] != width:
                raise InputError(
                    f"{name} has {tables[-1].shape[1]} channels, but {width} are needed. Give the "
                    "same ones throughout, with time down the rows."
                )
        self.facts.setdefault("channels", known)
        return Items([name for name, _ in named], tables)

    def learn(self, items: Items, params: Mapping[str, Any]) -> Design:
        self.standardise(items.data)
        channels = len(self.facts["mean"])
        if params["preset"] == "paper":
            return paper_design(channels)
        sizes = {"widths": [64, 64, 64], "kernels": [4, 4, 1], "strides": [2, 2, 1]}
        encoder = {"kind": "signal", "channels": channels, **sizes}
        steps = steps_for(sum(map(len, items.data)) // 4, 24 * 48, 15, 3000)
        return Design(
            encoder, {"kind": "gru", "width": 128}, 12, 48, 24, steps, 3e-3, 192, 0.1, 0.1
        )

    def standardise(self, tables: Sequence[np.ndarray]) -> None:
        moments = StandardScaler()
        origin = next((table[0].astype(float) for table in tables if len(table)), 0)
        for chunk in (table[rows] for table in tables for rows in row_chunks(*table.shape)):
            moments.partial_fit(chunk - origin)  # about which a constant channel is exactly 0
        deviation = np.sqrt(getattr(moments, "var_", 0.0))
        if not deviation.any():
            raise InputError(
                f"Nothing varies in the {self.noun}: they are empty, silent or constant."
            )
        if not np.isfinite(deviation).all():
            raise InputError(f"The {self.noun} have values too large to square. Check their units.")
        self.facts |= {"mean": (origin + moments.mean_).tolist(), "deviation": deviation.tolist()}

    def lengths(self, items: Items, encoder: Any) -> np.ndarray:
        return np.array([max(1, -(-len(table) // encoder.hop)) for table in items.data])

    def pieces(
        self, items: Items, which: np.ndarray, starts: np.ndarray, count: int, encoder: Any
    ) -> tuple[Tensor, ...]:
        """A start may lie between frames."""
        size = (count - 1) * encoder.hop + encoder.reach
        mean, deviation = np.array(self.facts["mean"]), np.array(self.facts["deviation"])
        scale = 1 / np.where(deviation > 0, deviation, np.inf)
        samples = np.zeros((len(which), size, len(mean)), np.float32)
        for piece, item, start in zip(samples, which, starts, strict=True):
            first = int(start * encoder.hop) - (encoder.reach - encoder.hop) // 2
            rows = items.data[item][max(0, first) : max(0, first + size)]
            piece[max(0, -first) :][: len(rows)] = ((rows - mean) * scale).clip(-WILDEST, WILDEST)
        return (torch.from_numpy(samples),)

    def baseline(self, items: Items, encoder: Any, pooled: bool) -> np.ndarray:
        if pooled:
            tables = [table if len(table) else [self.facts["mean"]] for table in items.data]
            return np.array([[*np.mean(t, 0, float), *np.std(t, 0, float)] for t in tables])
        parts = []
        for at, count in enumerate(self.lengths(items, encoder)):
            (samples,) = self.pieces(items, np.array([at]), np.zeros(1), count, encoder)
            windows = samples[0].unfold(0, encoder.reach, encoder.hop)
            parts.append(torch.cat([windows.mean(2), windows.std(2)], dim=1))
        return torch.cat(parts).numpy()


def as_samples(data: Any, name: str) -> np.ndarray:
    array = as_real_array(data, name)
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise InputError(
            f"{name} must have shape (time,) or (time, channels), but has {array.shape}. Give a "
            "list of such arrays."
        )
    array = array[:, None] if array.ndim == 1 else array
    check_channels(name, array.shape[1])
    check_finite(array, name)
    return array


def _named(at: int, entry: Any) -> list[tuple[str, Any]]:
    if not is_path(entry):
        return [(f"X[{at}]", entry)]
    return list(
        zip(
            *series_of(read_recordings(files_in([entry], TABLES, folder_format), ReadOptions())),
            strict=True,
        )
    )


def series_of(data: Recordings) -> Items:
    """Each recording is an item."""
    numbered = [f"X.arrays[{at}]" for at in range(len(data.arrays))]
    names = data.names() if isinstance(data, FileRecordings) else numbered
    if isinstance(first := data.arrays[0], Frames):
        raise InputError(
            f"{names[0]} has frames of {describe(first.frame_shape)}. Use the modality 'image'."
        )
    if data.channels is None:
        return Items(names, data.arrays)
    return Items(
        names, [pd.DataFrame(one, columns=data.channels, copy=False) for one in data.arrays]
    )
