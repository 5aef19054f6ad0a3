"""A loss with the learned parts of the dissimilarity, for any PyTorch training loop."""

import torch
from torch import Tensor, nn

from unbraid import _ranks
from unbraid._checks import check_betas, check_choice, check_count
from unbraid._errors import InputError
from unbraid.losses._contrast import (
    HALVES,
    REDUCTIONS,
    SIMILARITIES,
    Beta,
    Contrast,
    Temperature,
    check_batch,
    check_temperature,
    contrast,
    name_if_half,
)
from unbraid.losses._equations import EQUATIONS, reduced
from unbraid.losses._steadying import from_scratch
from unbraid.nn import OffsetNetwork

OFFSETS = ("learned", "constant", "none")


class DeltaLoss(nn.Module):
    """A contrastive loss on ``delta = d(z, z_tilde) + alpha(z) + alpha_tilde(z_tilde) + c``.

    Give its parameters to the optimiser along with the encoder's.

    Parameters
    ----------
    n_components : int
        The width n of the embeddings.
    loss : "infonce", "nce", "scl" or "nwj"
    beta, negatives, similarity, temperature, reduction
        As in `unbraid.losses.infonce`. A tensor of negatives is passed to the call instead. A
        temperature that is an ``nn.Parameter`` becomes one of the module's parameters.
    offsets : "learned", "constant" or "none"
        Both networks and c (Appendix C), c alone, or nothing. The networks' outputs are centred
        over each batch.
    learn_scale : bool
        Multiply each axis by a learned scale inside d.
    steady : bool
        Add what the loss needs to train an encoder from random weights in a few thousand small
        batches. δ-SCL does not do so without. The value is then no longer that of the paper's
        equation; the manual says what changes. Only for a distance, and ``reduction="mean"``.
    gather : bool
        Under ``torch.distributed``, take the batches of all ranks as one: negatives come from all,
        with gradients, and the offsets are centred over all. Every rank gets that batch's loss, and
        the mean of their gradients, as DistributedDataParallel takes it, is its gradient. With
        ``reduction="none"``, every rank gets the terms of all ranks' anchors.
    generator : torch.Generator or None
        Draws the networks' first weights; None is torch's global generator.

    Attributes
    ----------
    alpha, alpha_tilde : module from (B, n) to (B,), or None
    c : scalar parameter, or None
        InfoNCE has neither ``alpha`` nor ``c``, which would cancel in it.
    log_scale : parameter of shape (n,), or None

    References
    ----------
    Matthes et al. 2023, Eqs. 2 to 6 and Appendix C.

    Examples
    --------
    >>> criterion = DeltaLoss(3, "nce", beta=1.0)
    >>> z = torch.randn(64, 3, requires_grad=True)
    >>> criterion(z, z + 0.1 * torch.randn(64, 3)).backward()
    >>> z.grad.shape, criterion.c.grad.shape
    (torch.Size([64, 3]), torch.Size([]))
    """

    gather, steady, reduction = False, False, "mean"  # for modules that were pickled without them

    def __init__(
        self,
        n_components: int,
        loss: str = "infonce",
        *,
        beta: Beta = 1.0,
        offsets: str = "learned",
        learn_scale: bool = False,
        negatives: str = "second",
        similarity: str = "distance",
        temperature: Temperature = 1.0,
        reduction: str = "mean",
        steady: bool = False,
        gather: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.n_components = check_count("n_components", n_components)
        self.loss = check_choice("loss", loss, EQUATIONS)
        self.beta = check_betas(beta, n_components)
        self.offsets = check_choice("offsets", offsets, OFFSETS)
        self.negatives = check_choice("negatives", negatives, HALVES)
        self.similarity = check_choice("similarity", similarity, SIMILARITIES)
        self.temperature = check_temperature(temperature)
        self.reduction = check_choice("reduction", reduction, REDUCTIONS)
        self.gather, self.steady = gather, steady
        if steady and (similarity, reduction) != ("distance", "mean"):
            raise InputError(
                "steady=True judges a batch as a whole, by its distances. Leave similarity and "
                "reduction at their defaults, or leave steady out."
            )
        learned, cancels = offsets == "learned", loss == "infonce"
        self.alpha_tilde = OffsetNetwork(n_components, generator) if learned else None
        self.alpha = OffsetNetwork(n_components, generator) if learned and not cancels else None
        self.c = None if offsets == "none" or cancels else nn.Parameter(torch.zeros(()))
        self.log_scale = nn.Parameter(torch.zeros(n_components)) if learn_scale else None

    def forward(self, z: Tensor, z_tilde: Tensor, negatives: Tensor | None = None) -> Tensor:
        """The loss of a batch of pairs.

        Parameters
        ----------
        z, z_tilde : tensors of shape (..., B, n)
            The embedded halves. Leading dimensions are batches of their own.
        negatives : tensor of shape (M, n) or (..., M, n), optional
            Points that every anchor meets, in place of the batch's own negatives.

        Returns
        -------
        torch.Tensor
            A scalar, or of shape (..., B) with ``reduction="none"``.
        """
        if not (self.gather and _ranks.has_world()):
            return self._loss_of(learned_contrast(self, z, z_tilde, negatives))
        check_batch(z, z_tilde, z.detach())
        passed = None if negatives is None else name_if_half(negatives, z, z_tilde)
        z, z_tilde = _of_all_ranks(torch.cat([z, z_tilde], dim=-1)).chunk(2, dim=-1)
        if isinstance(passed, str):
            negatives = z if passed == "first" else z_tilde
        elif passed is not None:
            negatives = _of_all_ranks(passed)
        delta = learned_contrast(self, z, z_tilde, negatives)
        return self._loss_of(delta._replace(on_all_ranks=True))

    def _loss_of(self, delta: Contrast) -> Tensor:
        if self.steady:
            return from_scratch(self.loss, delta, learns_c=self.c is not None).mean()
        return reduced(self.loss, delta, self.reduction)

    def extra_repr(self) -> str:
        return f"{self.n_components}, {self.loss!r}, beta={self.beta}, offsets={self.offsets!r}"


def _of_all_ranks(points: Tensor) -> Tensor:
    return _ranks.gathered(points.movedim(-2, 0)).movedim(0, -2)


def learned_contrast(
    module: DeltaLoss, z: Tensor, z_tilde: Tensor, passed: Tensor | None = None
) -> Contrast:
    """Eq. 2 for one batch, with the module's offsets and scale."""
    negatives = module.negatives if passed is None else name_if_half(passed, z, z_tilde)
    check_batch(z, z_tilde, negatives)
    if z.shape[-1] != module.n_components:
        raise InputError(
            f"This DeltaLoss was built for {module.n_components} axes, but z has {z.shape[-1]}."
        )
    alpha: Tensor | None = module.c
    alpha_tilde = alpha_negatives = None
    if module.alpha is not None:
        raw = module.alpha(z)
        assert module.c is not None
        alpha = raw - raw.mean(-1, keepdim=True) + module.c
    if module.alpha_tilde is not None:
        raw = module.alpha_tilde(z_tilde)
        # One centre for positives and negatives, or the two would be judged by different rules.
        centre = raw.mean(-1, keepdim=True)
        alpha_tilde = raw - centre
        if isinstance(negatives, Tensor):
            alpha_negatives = module.alpha_tilde(negatives) - centre
        elif negatives != "second":
            alpha_negatives = module.alpha_tilde(z) - centre
    return contrast(
        z,
        z_tilde,
        module.beta,
        alpha,
        alpha_tilde,
        negatives,
        alpha_negatives,
        module.similarity,
        module.temperature,
        None if module.log_scale is None else module.log_scale.exp(),
    )
