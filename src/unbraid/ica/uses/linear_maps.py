"""A linear model without memory as matrices, in the channels' own units."""

import numpy as np

from unbraid.ica.embedding import Embedding, MultiscaleEmbedding
from unbraid.ica.uses.decoder import Decoder
from unbraid.ica.uses.module import encoder_of
from unbraid.nn.in_numpy import in_numpy
from unbraid.preprocessing import Scaling


def linear_maps(
    embedding: Embedding, decoder: Decoder
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """FastICA's ``components_``, ``mixing_`` and ``mean_``. They leave out the clipping of
    glitches."""
    scaling, count = embedding.steps[0].channels, len(embedding.centre)
    assert isinstance(scaling, Scaling)
    # The origin, and a step of one deviation in each channel.
    inputs = np.vstack([0 * scaling.mean, np.eye(len(scaling.mean))])
    if isinstance(embedding, MultiscaleEmbedding):
        scaling, filters = embedding.channels, embedding.multiscale
        inputs = (inputs - filters.centre) * filters.scale
    at_origin, *stepped = in_numpy(encoder_of(embedding))(inputs)
    deviation = np.where(scaling.deviation > 0, scaling.deviation, np.inf)
    components = (np.array(stepped) - at_origin).T / deviation
    still, *moved = decoder.rebuilt(np.vstack([np.zeros(count), np.eye(count)]))
    mean = scaling.mean - np.linalg.pinv(components) @ at_origin
    return components, (np.array(moved) - still).T, mean
