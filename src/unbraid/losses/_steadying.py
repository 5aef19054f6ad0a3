"""What is added to Eqs. 3 to 6 so that a few thousand small batches are enough."""

import math
from collections.abc import Callable

from torch import Tensor

from unbraid._kernels import Reduction, constant
from unbraid.losses._contrast import Contrast
from unbraid.losses._equations import EQUATIONS, nce, nwj

NCE_NOISE_RATIO = 100
TEMPERING = 0.25  # the weight of `sharpness`
UNTEMPERED = 0.25
SCL_TEMPERING = 0.5


def nce_with_more_noise(delta: Contrast) -> Tensor:
    """Gutmann and Hyvärinen's NCE with many noise samples for each pair, and Eq. 3's best delta.

    At one for one, pairs are told from noise too easily to teach much.
    """
    return nce(delta, NCE_NOISE_RATIO)


def normalised_scl(delta: Contrast) -> Tensor:
    """A loss with the gradient of Eq. 5, ``N - 2 P``, divided by the mean of N and P.

    Both range over orders of magnitude from batch to batch. Only their logarithms are formed, so
    nothing overflows, whatever the offsets.
    """
    return _scl_from_logs(*_logs_of_scl(delta))


def _logs_of_scl(delta: Contrast) -> tuple[Tensor, Tensor]:
    """Of P, the positives' mean ratio, and of N, the negatives' mean squared ratio."""
    log_p = (-delta.positive).logsumexp(-1) - math.log(delta.n_anchors)
    least = (delta.alpha.amin(-1) + delta.alpha_negatives.amin(-1)).detach()  # as d is at least 0
    shifted = delta._replace(alpha=delta.alpha - least[..., None])
    log_n = (shifted.mean_over_negatives(Reduction.SUM_EXP_SQUARED) + 1e-30).log() - 2 * least
    return log_p, log_n


def _scl_from_logs(log_p: Tensor, log_n: Tensor) -> Tensor:
    share = (log_n - log_p).detach().sigmoid()  # of N in N + P
    return 2 * share * log_n - 4 * (1 - share) * log_p


STEADY: dict[str, Callable[[Contrast], Tensor]] = EQUATIONS | {
    "nce": nce_with_more_noise,
    "scl": normalised_scl,
}


def sharpness(delta: Contrast) -> Tensor:
    """The positives' mean distance, as far as an axis has more than a quarter of its likeliest.

    With close pairs the best critic is so sharp that nearly every anchor is right and has no
    gradient. As a penalty, this widens it. For small steps that changes the best embedding only in
    scale, and the allowance keeps it from silencing a weak factor.
    """
    assert delta.betas is not None
    allowed = tuple(UNTEMPERED / beta for beta in delta.betas)
    return (delta.terms.mean(0) - constant(allowed, delta.z.dtype, delta.z.device)).relu().sum()


def from_scratch(name: str, delta: Contrast, learns_c: bool) -> Tensor:
    """What each loss needs to train an encoder from random weights. See docs/how-to/losses.md."""
    if name == "nce":
        return nce_with_more_noise(delta)
    if name == "nwj":
        return nwj(delta) + _log_positives_as_negatives(delta, 1).exp()
    distance = delta.terms.sum(-1).mean(-1)
    if name != "scl":
        return EQUATIONS[name](delta) + TEMPERING * distance
    # A pair pulls in proportion to its ratio. So SCL gives up on hard pairs, and with free offsets
    # on whole regions, unless something holds on to them.
    penalty = SCL_TEMPERING * distance + sum(map(_variance, (delta.alpha, delta.alpha_tilde)))
    return bounded_scl(delta, learns_c) + penalty


def bounded_scl(delta: Contrast, learns_c: bool = True) -> Tensor:
    """Eq. 5 in logarithms, with each anchor's partner among its negatives."""
    log_p, log_n = _logs_of_scl(delta)
    log_n = log_n.logaddexp(_log_positives_as_negatives(delta, 2))
    if not learns_c:
        return _scl_from_logs(log_p, log_n)
    # At its best c, Eq. 5 is -P ** 2 / N. The encoder gets the gradient there at once, while c
    # catches up through a term whose value is 0.
    c, shortfall = delta.alpha.mean(-1), (log_n - log_p).detach()
    return log_n - 2 * log_p - shortfall * (c - c.detach())


def _log_positives_as_negatives(delta: Contrast, power: int) -> Tensor:
    """The log of what each anchor's partner adds to the mean of ``ratio ** power``, as one more
    negative.

    Without it a batch's loss has no lower bound, since a critic can be so sharp that it misses all
    negatives. With it no ratio gains by passing the number of negatives, as in InfoNCE.
    """
    return (-power * delta.positive).logsumexp(-1) - math.log(delta.n_negative_pairs)


def _variance(offsets: Tensor) -> Tensor:
    return offsets.var(-1, correction=0)
