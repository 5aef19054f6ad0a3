"""Fitting the monitor, once the factors and the decoder are known."""

import numpy as np

from unbraid._ranks import from_first_rank
from unbraid.data.recordings import Recordings, n_rows
from unbraid.ica.causal import CausalEncoder
from unbraid.ica.embedding import Embedding
from unbraid.ica.pairing import excerpt
from unbraid.ica.smoothed import LEAST_DEVIATION
from unbraid.ica.uses.decoder import Decoder, is_held_out
from unbraid.ica.uses.monitor import LONGEST_MEAN, VARIANCE_FLOOR, Monitor

_SAMPLE_CELLS, _SAMPLE_ROWS = 2**20, (4096, 2**14)


def fit_monitor(embedding: Embedding, decoder: Decoder, data: Recordings) -> Monitor:
    """On the causal factors of some stretches, as `score_samples` will see them."""
    deviation, encoder = decoder.channels.deviation, CausalEncoder(embedding, decoder)
    most = int(np.clip(_SAMPLE_CELLS // len(deviation), *_SAMPLE_ROWS))
    sample, stretches = excerpt(data, most, max(embedding.reach // 8, 4), shortest=1), []
    for stretch in sample.arrays:
        encoder.restart()
        # A glitch would inflate its channel's variance, and hide every later fault there.
        stretches.append(encoder.update(np.clip(stretch, *decoder.channels.limits)))
    floor = np.full(stretches[0].residuals.shape[1], VARIANCE_FLOOR)
    if embedding.steps[0].kind == "counts":  # one spike of a quiet cell is no fault
        floor += np.square(LEAST_DEVIATION / np.where(deviation > 0, deviation, np.inf))
    width = min(max(embedding.widths), LONGEST_MEAN)
    # A linear map has too few weights to remember the rows that it was fitted on.
    is_new = is_held_out(n_rows(sample)) | decoder.regression.is_linear
    return from_first_rank(Monitor.fit(stretches, floor, width, decoder.places, is_new))
