"""Choosing among the candidates, without labels. docs/background/method.md gives the reasons.

Two held-out measures decide. The *score* says how much of what the channels share a candidate's
factors hold, and cannot be had by drift. The *bits* say how slow the factors are, which is what
makes them the true ones. So the score decides who may compete, and the bits who wins.
"""

from collections.abc import Sequence
from typing import NamedTuple

from unbraid.data import Recordings
from unbraid.ica.fit.candidates import Candidate, Trials
from unbraid.ica.fit.fitting import Fit, FitContext
from unbraid.ica.fit.pairing import HELD_OUT_SHARE
from unbraid.ica.fit.scan import Scan
from unbraid.ica.fit.settings import LINEAR, Method, Settings
from unbraid.ica.fit.stages.subspace import WORTH_A_NETWORK
from unbraid.preprocessing import Scaling
from unbraid.training import Progress

# These were chosen on the ten recordings of the benchmark, and on planted factors.
NEAR_THE_BEST = 0.85  # the share of the best score that a candidate needs to compete
# The lead in score by which a network earns its place without more bits: as a share of what the
# linear answer explains, or of what it leaves if that is less.
CLEARLY_HIGHER = 0.02
# On rows without noise, a plain network whose slowest factor has had so many time scales to move
# follows no drift. It then needs only this share of the best score, for it may have been asked for
# fewer factors than there are, and the slowest need not be the strongest.
MANY_VISITS, FAIR_SHARE = 100, 0.5
# With so many channels for each factor, the plain network takes long and has lost on every noisy
# recording. With fewer, what looks like noise may be a fast factor.
REDUNDANCY = 3
LOSSLESS = 0.95  # of what PCA explains; a network that has given up one source of six has 0.75
NEARLY_ALL = 0.85  # of the features' variance; clean walks have 0.9, and a heart's leads under 0.7
# Factors with fewer bits than this each are half noise. They are smoothed more if that keeps this
# share of the bits, and of the score, which scatters widely for such factors. Where it blurs them,
# about half is kept. Chosen on recordings of spikes, whole and thinned.
FAINT, KEPT_BITS = 0.5, 0.75
FEWEST_PAIRS, FEWEST_WIDTHS = 1000, 20  # with fewer, held-out scores would choose by chance


class Choice(NamedTuple):
    winner: Candidate
    scores: dict[Candidate, float]  # of all that were tried, on the features of the winner's width


def choose(
    settings: Settings, data: Recordings, channels: Scaling, scan: Scan, context: FitContext
) -> Choice:
    """Try widths from the narrowest up, for as long as a wider one wins."""
    methods, plain_features = settings.methods, settings.features or "levels"
    is_one_column = len(channels.mean) == 1 and scan.features != "power"
    is_short = scan.n_pairs < max(FEWEST_PAIRS, FEWEST_WIDTHS * scan.peak)
    if len(methods) == 1 or is_one_column or is_short or (scan.peak == 1 and not scan.has_memory):
        return Choice(_unrivalled(settings, scan), {})

    widths = _first_widths(scan)
    per_factor = len(channels.mean) / settings.n_components
    may_be_plain = widths[0] == 1 and (
        scan.is_noiseless or (scan.peak == 1 and per_factor < REDUNDANCY)
    )
    tries_plain = Method.PLAIN in methods and may_be_plain
    if len(scan.widths) == 1 and not tries_plain and methods[0] == Method.DENOISING:
        return Choice(Candidate(Method.DENOISING, scan.features, scan.peak), {})
    # The plain network is trained only once, and so on the usual share.
    share = HELD_OUT_SHARE * (1 if tries_plain else 2)
    trials = Trials(settings, data, channels, scan.features, widths, share, context)
    tried: list[Candidate] = []
    if tries_plain:
        tried = [trials.plain(plain_features), *trials.at(1, [m for m in methods if m in LINEAR])]
        if scan.is_noiseless and _is_clean(tried[0], tried[1:], per_factor):
            return _with_scores(trials, tried[0], tried)
        if per_factor <= 1 and _unmixes_better(tried[0], tried[1:]):
            return _with_scores(trials, tried[0], tried)

    winner = None
    for width in (*widths, *(one for one in scan.widths if one > widths[-1])):
        left_out = {one.method for one in tried if one.width == width}
        if winner is not None and width > widths[-1]:
            if winner.width < tried[-1].width:
                break
            # A network that has lost would have still fewer independent rows to learn from.
            if winner.method in LINEAR:
                left_out.add(Method.DENOISING)
        # With a factor for each channel, none is redundant, and there is no noise to take out.
        if width == 1 and per_factor <= 1:
            left_out.add(Method.DENOISING)
        tried += trials.at(width, [method for method in methods if method not in left_out])
        rivals = [one for one in tried if one.width == width]
        best = best_of(rivals, scan.is_noiseless)
        if winner is not None and winner.method not in LINEAR:
            alike = (one for one in rivals if one.method == winner.method)
            count = trials.n_components
            best = next((one for one in alike if _is_held_back_by_noise(winner, one, count)), best)
        if winner is None or is_worth_widening(trials, winner, best, scan.peak, rivals):
            narrow, winner = winner or best, best
            # Widened for its bits, at a cost in score. Any rival would beat so low a score.
            is_for_bits = _is_held_back_by_noise(narrow, best, trials.n_components)
            if is_for_bits and not _is_near(best.score, narrow.score):
                break
        if scan.is_noiseless and scan.peak == 1:
            break
    assert winner is not None
    return _with_scores(trials, winner, tried)


def _unrivalled(settings: Settings, scan: Scan) -> Candidate:
    """The candidate for data on which held-out scores would choose by chance: the plain network for
    unsmoothed rows, as it falls back on slow features by itself, and PCA for smoothed ones."""
    if scan.is_noiseless or scan.peak == 1:
        return Candidate(settings.methods[-1], settings.features or "levels", 1)
    return Candidate(settings.methods[0], scan.features, scan.peak)


def _first_widths(scan: Scan) -> list[int]:
    """The widths that are always tried: the scan's peak, and the next, since the scan underrates
    wide smoothing. Width 1 too, if the scan kept it."""
    around = [width for width in scan.widths if width >= scan.peak][:2]
    return sorted({*around, *(width for width in scan.widths[:1] if width == 1)})


def _is_clean(plain: Candidate, linear: Sequence[Candidate], per_factor: float) -> bool:
    """Whether the plain network can win outright on noiseless rows, because it does not follow a
    drift.

    Either its factors recur, or they explain nearly all of the channels. The second test is for few
    channels ``per_factor``, where hiding some gives inputs far from the training data, so that the
    score would underrate an exact network.
    """
    # A short recording is always overfitted. That does no harm while new rows are held this well.
    if plain.explained[0] >= max(NEARLY_ALL, LOSSLESS * plain.explained[1]):
        return True
    best = max((one.score for one in linear), default=0.0)
    recurs = plain.visits >= MANY_VISITS and plain.score >= FAIR_SHARE * best
    holds_all = per_factor <= 1 or (per_factor < REDUNDANCY and _is_near(*plain.explained))
    return (recurs or holds_all) and not _only_overfits(plain)


def _unmixes_better(plain: Candidate, linear: Sequence[Candidate]) -> bool:
    """With a factor for each channel, all candidates that lose nothing have the same score, and a
    fast factor looks like noise. The network wins if it too loses nothing, and has more bits."""
    most_bits = max((one.bits for one in linear), default=0.0)
    loses_nothing = plain.explained[0] >= LOSSLESS * plain.explained[1]
    return loses_nothing and plain.bits >= most_bits + WORTH_A_NETWORK and not _only_overfits(plain)


def best_of(candidates: Sequence[Candidate], is_noiseless: bool) -> Candidate:
    """The best candidate of one width: the slowest linear one with a score near the top, unless a
    network clearly beats it."""
    top = max(one.score for one in candidates)
    near = [one for one in candidates if _is_near(one.score, top)]
    linear = max((one for one in near if one.method in LINEAR), key=lambda c: c.bits, default=None)
    networks = [one for one in near if one.method not in LINEAR]
    if any(one.method in LINEAR for one in candidates):
        networks = [one for one in networks if _earns_its_place(one, linear, is_noiseless)]
    # Under noise the plain network's extra bits are private to channels as often as not.
    network = max(networks, key=lambda c: c.bits if is_noiseless else c.score, default=None)
    return network or linear or max(candidates, key=lambda one: (one.method in LINEAR, one.score))


def _earns_its_place(network: Candidate, linear: Candidate | None, is_noiseless: bool) -> bool:
    if network.score <= 0 or _only_overfits(network):
        return False
    if network.fit is not None and linear is not None and not is_noiseless:
        # The plain network gains bits by giving up a source without memory for a function of
        # others.
        return network.score >= linear.score and network.bits >= linear.bits + WORTH_A_NETWORK
    if linear is None or network.bits >= linear.bits + WORTH_A_NETWORK:
        return True
    if network.fit is not None and is_noiseless:  # Gaussian bits miss much of what it has undone
        first, last = _start_and_end(network.fit)
        if last.bits >= first.bits + WORTH_A_NETWORK:
            return True
    return network.score - linear.score >= CLEARLY_HIGHER * min(linear.score, 1 - linear.score)


def _only_overfits(candidate: Candidate) -> bool:
    """Whether training has widened the gap between training and held-out bits by more than it has
    raised the held-out bits."""
    if candidate.fit is None:
        return False
    first, last = _start_and_end(candidate.fit)
    lead = (last.training_bits - last.bits) - max(0.0, first.training_bits - first.bits)
    return lead > max(last.bits - first.bits, WORTH_A_NETWORK)


def _start_and_end(fit: Fit) -> tuple[Progress, Progress]:
    """The plain network's checks as the linear solution that it starts from, and when trained."""
    return next(check for check in fit.history if check.stage == "start"), fit.history[-1]


def is_worth_widening(
    trials: Trials, narrow: Candidate, wide: Candidate, peak: int, rivals: Sequence[Candidate] = ()
) -> bool:
    """Each predicts the features of its own width best, so both are judged on both. To begin
    smoothing at all, it must predict the rows as they are better. A linear answer replaces a
    network only if that is no longer near it, since the score is what PCA is built to maximise."""
    widths = [1] if narrow.width == 1 else [narrow.width, wide.width]

    def score(candidate: Candidate) -> float:
        return sum(trials.score(candidate, at) for at in widths)

    before = score(narrow)
    if wide.method in LINEAR and narrow.method not in LINEAR:
        return not _is_near(before, score(wide))
    if _is_held_back_by_noise(narrow, wide, trials.n_components):
        return True
    slack = CLEARLY_HIGHER * min(abs(before), 2 - before)
    if narrow.width == peak > 1:
        # The scan's peak is more often too narrow than not. So it is enough that the wide one, or
        # any of its ``rivals`` at that width, ties.
        return max(map(score, [wide, *rivals])) > before - slack
    return score(wide) > before + slack * (narrow.width > peak)


def _is_held_back_by_noise(narrow: Candidate, wide: Candidate, n_components: int) -> bool:
    """Whether faint factors keep their bits at the greater width, despite its longer lag. It has
    then taken away noise and little else. The score must keep up too, or the bits are a drift's.
    Unsmoothed factors can be faint just because they are fast."""
    is_faint = narrow.width > 1 and 0 < narrow.bits < FAINT * n_components
    keeps_score = _is_near(wide.score, narrow.score, KEPT_BITS)
    return is_faint and wide.bits >= KEPT_BITS * narrow.bits and keeps_score


def _is_near(score: float, best: float, share: float | None = None) -> bool:
    return score >= best - (1 - (share or NEAR_THE_BEST)) * abs(best)


def _with_scores(trials: Trials, winner: Candidate, tried: Sequence[Candidate]) -> Choice:
    return Choice(winner, {one: trials.score(one, winner.width) for one in tried})
