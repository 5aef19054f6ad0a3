"""A quick, linear look at each width, which settles the features and where the search begins.

The contrastive score cannot do that, for it rises with the width and with any drift. This measures
the held-out bits that half of the channels hold about the other half, one width later.
"""

from typing import NamedTuple

import numpy as np

from unbraid.data import Batch, Pairs
from unbraid.data.recordings import Recordings, n_rows, row_weights, starts, windows, with_arrays
from unbraid.ica.analysis import _axes
from unbraid.ica.fit.features import filters_for, looks_like_counts, per_channel
from unbraid.ica.fit.pairing import excerpt
from unbraid.ica.fit.settings import Settings
from unbraid.preprocessing import Scaling
from unbraid.preprocessing.chain import channel_groups, filtered

WIDTHS = (1, 3, 8, 20, 50, 128, 320, 800, 2000, 5000)
FEWEST_WIDTHS = 60  # that the data must span, for a width to be tried
NARROWEST_POWER = 20  # that is tried unasked
# Power must hold this many times the bits of the levels at its width. It has 11 times or more where
# loudness is the factor, and under 2.5 times on the other recordings of the benchmark.
POWER_GAIN = 4.0
# On noiseless rows, all channels' bits about themselves must rise too. They do by 1.6 for the
# motion of a wrist, and by 1.05 for walks behind a mixing.
NOISELESS_GAIN = 1.25
# Fewer bits are chance: these, and so many over the number of independent held-out pairs.
FEWEST_BITS, CHANCE_BITS = 0.1, 20.0
# The median channel's share of variance that is new in each row. Walks under 10% of sensor noise
# have 0.01, and the least noisy recording that needs denoising has 0.11.
NOISELESS = 0.04
DIRECTIONS, HALVINGS, HELD_OUT_SHARE = 8, 4, 0.25
MOST_CELLS, MOST_COLUMNS, MOST_PAIRS = 2**23, 512, 8000


class Scan(NamedTuple):
    features: str
    widths: list[int]  # that are worth trying, narrowest first
    peak: int  # of the shared bits; the search goes at least one width further
    n_pairs: int
    is_noiseless: bool = False
    has_memory: bool = True  # False if no width shows any bits


class _Bits(NamedTuple):
    shared: float  # between the halves of the channels
    own: float  # of all channels about themselves
    chance: float  # fewer may be that


def scan(settings: Settings, data: Recordings, channels: Scaling) -> Scan:
    kind = settings.features or ("counts" if looks_like_counts(data) else "levels")
    widths, n_pairs = _possible_widths(settings, data), n_rows(data) - len(data.arrays)
    if (count := len(channels.mean)) > MOST_COLUMNS:
        kept = np.linspace(0, count - 1, MOST_COLUMNS).astype(int)
    else:
        kept = np.arange(count)
    look = _Scanner(data, channels, kept)
    # The shared bits alone would take a source without memory for noise, and smooth it away.
    peak, own = (look.first_peak(kind, widths, measure) for measure in ("shared", "own"))
    first = min((width for width in (peak, own) if width), default=None)
    if settings.features is None and kind == "levels":
        loud = [width for width in widths if width >= NARROWEST_POWER]
        if loud and look.shows_power(best := look.power_peak(loud)):
            return Scan("power", widths[widths.index(best) :], best, n_pairs)
    if widths[0] == 1 and look.noise_share() < NOISELESS:
        return Scan(kind, widths, peak or 1, n_pairs, is_noiseless=True)
    if first is None:
        return Scan(kind, widths[:1], widths[0], n_pairs, has_memory=False)
    return Scan(kind, widths[widths.index(first) :], peak or first, n_pairs)


def _possible_widths(settings: Settings, data: Recordings) -> list[int]:
    """The narrowest that is allowed; then those at which most rows are still in a pair."""
    (low, high), lengths = settings.widths, _unbroken_lengths(data)

    def fits(width: int) -> bool:
        rows = settings.lag_at(width)[0] + width + settings.window - 1
        n_pairs = (lengths - rows + 1).clip(min=0).sum()
        return n_pairs >= max(lengths.sum() / 2, FEWEST_WIDTHS * width)

    wider = sorted({width for width in (*WIDTHS, high) if low < width <= high and fits(width)})
    return [low, *wider]


def _unbroken_lengths(data: Recordings) -> np.ndarray:
    """Of the recordings, or of their stretches between rows of weight 0."""
    if (weights := row_weights(data)) is None:
        return np.array(data.lengths)
    counted = np.insert(weights > 0, starts(data), False)
    return np.diff(np.flatnonzero(~counted)) - 1


class _Scanner:
    """Measures each kind and width once, on an excerpt of the rows and of the channels."""

    def __init__(self, data: Recordings, channels: Scaling, kept: np.ndarray) -> None:
        self._data, self._channels, self._kept = data, channels, kept
        self._known: dict[tuple[str, int], _Bits] = {}

    def first_peak(self, kind: str, widths: list[int], measure: str) -> int | None:
        """Where the bits first fall, if there are any. A later and higher peak is slow drift."""
        best, most = None, 0.0
        for width in widths:
            if (bits := getattr(self.bits(kind, width), measure)) < most:
                break
            if bits > self.bits(kind, width).chance:
                best, most = width, bits
        return best

    def power_peak(self, widths: list[int]) -> int:
        return self.first_peak("power", widths, "shared") or (
            self.first_peak("power", widths, "own") or widths[0]
        )

    def shows_power(self, width: int) -> bool:
        """At one width, for the phase of a rhythm gives unsmoothed levels many bits."""
        power, levels = self.bits("power", width), self.bits("levels", width)
        # Without noise, the size of a walk's steps shows where it is, which its levels do already.
        if self.noise_share() < NOISELESS and power.own < NOISELESS_GAIN * levels.own:
            return False
        measure = "shared" if power.shared > power.chance else "own"
        return getattr(power, measure) > POWER_GAIN * max(getattr(levels, measure), levels.chance)

    def noise_share(self) -> float:
        """The median channel's: what its autocorrelation lacks of 1 when carried from lags 1 and 2
        back to 0, as if it fell exponentially."""
        pairs = Pairs.of(self._data, (1, 1), 2)
        if len(pairs) == 0:
            return 0.0
        most = min(MOST_PAIRS, MOST_CELLS // (8 * len(self._channels.mean)) + 100)
        rows = pairs.sample(most, np.random.default_rng(0)).first
        three = self._channels.transform(windows(self._data, rows, 3))
        before, now, after = three[..., self._channels.deviation > 0].transpose(1, 0, 2)
        near, far = (1 - np.square(before - later).mean(0) / 2 for later in (now, after))
        shares = 1 - near.clip(min=0) ** 2 / far.clip(min=0.01)
        return float(np.median(shares)) if len(shares) else 0.0

    def bits(self, kind: str, width: int) -> _Bits:
        if (kind, width) not in self._known:
            self._known[kind, width] = self._measure(kind, width)
        return self._known[kind, width]

    def _measure(self, kind: str, width: int) -> _Bits:
        pairs, each = Pairs.of(self._data, (width, width), width), per_channel(kind, width)
        if len(pairs) < FEWEST_WIDTHS * width:
            return _Bits(0.0, 0.0, FEWEST_BITS)
        kept = self._kept[:: -(-len(self._kept) * each // MOST_COLUMNS)]
        channels = self._channels.of_channels(kept)
        data = excerpt(self._data, max(MOST_CELLS // (len(kept) * each), 100 * width), 2 * width)
        if len(pairs := Pairs.of(data, (width, width), width)) < FEWEST_WIDTHS:
            return _Bits(0.0, 0.0, FEWEST_BITS)
        if len(kept) < len(self._channels.mean):
            data = with_arrays(data, (recording[:, kept] for recording in data.arrays))
        features = filtered(data, filters_for(data, channels, kind, width) or (channels,))
        rng = np.random.default_rng(0)
        training, held_out = pairs.split(HELD_OUT_SHARE)
        seen, unseen = (
            _moments(features, one.sample(MOST_PAIRS, rng)) for one in (training, held_out)
        )
        if kind != "counts":  # their square roots are on one scale already
            scales = 1 / np.sqrt(seen[0].diagonal()).clip(min=1e-9)
            seen, unseen = (one * np.outer(scales, scales) for one in (seen, unseen))
        groups = channel_groups(len(kept) * each, each)
        halves = [rng.permutation(groups[-1] + 1)[groups] % 2 == 0 for _ in range(HALVINGS)]
        shared = np.mean([_canonical_bits(seen, unseen, half, ~half) for half in halves])
        everything = np.ones(len(groups), dtype=bool)
        own = _canonical_bits(seen, unseen, everything, everything)
        return _Bits(float(shared), own, FEWEST_BITS + CHANCE_BITS * width / len(held_out))


def _moments(features: Recordings, batch: Batch) -> np.ndarray:
    """The covariance of the features, and their covariance from one half of a pair to the other."""
    first, second = (windows(features, rows, 1)[:, 0] for rows in batch)
    return np.stack(_axes.covariances(first, second))


def _canonical_bits(
    seen: np.ndarray, unseen: np.ndarray, one: np.ndarray, other: np.ndarray
) -> float:
    """Canonical correlation from some columns to others a lag later, as held-out Gaussian bits."""
    if not one.any() or not other.any():
        return 0.0
    left, right = (_axes.damped_whitening(seen[0][np.ix_(own, own)], 0.01) for own in (one, other))
    to_left, _, to_right = np.linalg.svd(left.T @ seen[1][np.ix_(one, other)] @ right, False)
    left, right = left @ to_left[:, :DIRECTIONS], right @ to_right[:DIRECTIONS].T

    def paired(a: np.ndarray, matrix: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->j", a, matrix @ b)

    variances = paired(left, unseen[0][np.ix_(one, one)], left)
    variances *= paired(right, unseen[0][np.ix_(other, other)], right)
    rho = paired(left, unseen[1][np.ix_(one, other)], right) / np.sqrt(variances.clip(min=1e-24))
    # With their signs, so that chance correlations cancel.
    return float((-np.sign(rho) * np.log2((1 - rho**2).clip(min=1e-12)) / 2).sum())
