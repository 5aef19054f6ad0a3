"""Sound: one channel at one rate, with a frame every 10 ms."""

import warnings
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from scipy.fft import dct

from unbraid._checks import check_count
from unbraid._errors import InputError, UnbraidWarning
from unbraid.cpc._modality import Items, is_path, listed, steps_for
from unbraid.cpc._network import Design
from unbraid.cpc._series import Series, as_samples, paper_design
from unbraid.io.folders import files_in
from unbraid.io.readers.audio import SUFFIXES, read_clips, sample_rate
from unbraid.nn.signals import LogMel

USUAL_RATE, LOWEST_RATE = 16_000, 1000
MOST_CHANNELS = 16
N_BANDS, N_MFCC = 40, 20


class Audio(Series):
    noun, baseline_name = "clips", "MFCC"
    if_too_short = "Give longer ones, as a list of arrays of samples."
    # Among other clips the voice alone picks the right frame; within a clip only what is said does.
    usual_negatives = "mixed"

    def read(self, X: Any, params: Mapping[str, Any]) -> Items:
        shape = list(getattr(X, "shape", ()))
        is_one = len(shape) == 1 or (len(shape) == 2 and shape[1] <= MOST_CHANNELS)
        entries = [X] if is_one and X.dtype != object else listed(X, "clips or paths")
        if len({is_path(entry) for entry in entries}) > 1:
            raise InputError("X mixes paths and arrays. Give one kind.")
        paths = files_in(entries, SUFFIXES) if is_path(entries[0]) else []
        if "rate" not in self.facts:
            self.facts["rate"] = _rate(params, [sample_rate(path) for path in paths])
        if paths:
            return Items(list(map(str, paths)), read_clips(paths, self.facts["rate"]))
        names = [f"X[{at}]" for at in range(len(entries))]
        return Items(names, list(map(_mono, entries, names)))

    def learn(self, items: Items, params: Mapping[str, Any]) -> Design:
        usual = "waveform" if params["preset"] == "paper" else "log-mel"
        is_mel = (usual if params["front_end"] == "auto" else params["front_end"]) == "log-mel"
        self.standardise(items.data)
        rate = self.facts["rate"]
        hop = 2 * round(rate / 200)
        front = {
            "kind": "log-mel",
            "rate": rate,
            "n_bands": N_BANDS,
            "kernel": rate // 40,
            "stride": hop,
        }
        if params["preset"] == "paper":
            design = paper_design(1)
            if is_mel:
                design.encoder.update(front=front, kernels=[1] * 5, strides=[1] * 5)
            return design
        if not is_mel:
            front["kind"] = "filters"
        sizes = {"widths": [128, 128, 64], "kernels": [3, 1, 1], "strides": [1, 1, 1]}
        encoder = {"kind": "signal", "channels": 1, "front": front, **sizes}
        # Filters that start at random need more passes than ready-made bands do.
        steps = steps_for(sum(map(len, items.data)) // hop, 24 * 48, 20 if is_mel else 40, 2000)
        context = {"kind": "gru", "width": 256}
        return Design(encoder, context, 12, 48, 24, steps, 5e-3, 192, dropout=0.3, weight_decay=1.0)

    def calibrate(self, items: Items, encoder: Any, rng: np.random.Generator) -> None:
        if encoder.front is not None:
            lengths = self.lengths(items, encoder)
            which = rng.choice(len(lengths), 2048, p=lengths / lengths.sum())
            (samples,) = self.pieces(items, which, rng.integers(lengths[which]), 1, encoder)
            skipped = (encoder.reach - encoder.front.kernel) // 2
            encoder.front.calibrate(samples[:, skipped : skipped + encoder.front.kernel, 0])

    def baseline(self, items: Items, encoder: Any, pooled: bool) -> np.ndarray:
        rate = self.facts["rate"]
        bands = LogMel(rate, N_BANDS, rate // 40, encoder.hop)
        framing, parts = SimpleNamespace(hop=bands.stride, reach=bands.kernel), []
        for at, count in enumerate(self.lengths(items, encoder)):
            with torch.no_grad():
                logs = bands(*self.pieces(items, np.array([at]), np.zeros(1), count, framing))[0]
            cepstra = dct(logs.numpy(), norm="ortho")[:, :N_MFCC]
            parts.append(cepstra.mean(0, keepdims=True) if pooled else cepstra)
        return np.concatenate(parts)


def _rate(params: Mapping[str, Any], of_files: list[int]) -> int:
    if params["sample_rate"] is not None:
        return check_count("sample_rate", params["sample_rate"], LOWEST_RATE)
    if not of_files:
        message = f"No sample_rate is given, so the clips are taken to have {USUAL_RATE} a second."
        warnings.warn(message, UnbraidWarning, stacklevel=5)
    # The lowest, or what the others have above its range would give the files away.
    return (
        USUAL_RATE
        if params["preset"] == "paper"
        else max(LOWEST_RATE, min([USUAL_RATE, *of_files]))
    )


def _mono(clip: Any, name: str) -> np.ndarray:
    samples = as_samples(clip, name)
    if samples.shape[1] > MOST_CHANNELS:
        raise InputError(
            f"{name} has shape {samples.shape}, but a clip is (samples,) or (samples, channels). "
            "Transpose it; for many channels, use the modality 'series'."
        )
    if samples.dtype.kind in "iu" and samples.dtype.itemsize <= 4:  # as a file of them is read
        half = 2.0 ** (8 * samples.dtype.itemsize - 1)
        samples = samples.astype(np.float32) / half - (samples.dtype.kind == "u")
    return samples.mean(1, keepdims=True) if samples.shape[1] > 1 else samples
