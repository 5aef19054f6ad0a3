"""The losses as functions of embeddings. `_equations.py` has the formulas."""

from torch import Tensor

from unbraid.losses._contrast import Beta, Offsets, Temperature, contrast
from unbraid.losses._equations import reduced


def infonce(
    z: Tensor,
    z_tilde: Tensor,
    beta: Beta = 1.0,
    alpha: Offsets = None,
    alpha_tilde: Offsets = None,
    *,
    negatives: str | Tensor = "second",
    alpha_negatives: Offsets = None,
    similarity: str = "distance",
    temperature: Temperature = 1.0,
    reduction: str = "mean",
) -> Tensor:
    """The delta-InfoNCE loss (Eq. 4): pick each anchor's partner from among its negatives.

    ``delta[i, j] = sum_k |z[i, k] - z_tilde[j, k]| ** beta + alpha[i] + alpha_tilde[j]``. The
    diagonal holds the positives, and by default the B(B-1) other entries are the negatives.

    Parameters
    ----------
    z, z_tilde : tensors of shape (..., B, n)
        The two halves of B positive pairs. The rows of ``z`` are the anchors. Leading dimensions
        are batches of their own, whose rows do not meet.
    beta : float, or n floats
        The exponent, above 0. Only ``similarity="distance"`` has one.
    alpha, alpha_tilde : tensors of shape (..., B), numbers or None
        The offsets of ``z`` and ``z_tilde``. In InfoNCE ``alpha`` cancels.
    negatives : "second", "first", "both", or a tensor of shape (M, n) or (..., M, n)
        The other rows of ``z_tilde``, of ``z``, of both, or M points that every anchor meets.
    alpha_negatives : tensor, number or None
        The function behind ``alpha_tilde`` at the negatives that are not rows of ``z_tilde``:
        shape (..., B) for "first" and "both", (M,) or (..., M) for a tensor.
    similarity : "distance", "dot" or "cosine"
        The last two put minus that similarity in place of the sum: ordinary InfoNCE.
    temperature : float, or a tensor of one number
        Divides the distance or similarity, but not the offsets. A tensor gets its gradient.
    reduction : "mean", "sum" or "none"
        Over the anchors. An anchor's term has its positive, and its own negatives.

    Returns
    -------
    A scalar, or of shape (..., B) for "none": float64 for float64 input, otherwise float32.

    References
    ----------
    van den Oord et al. 2018; with a distance and offsets, Matthes et al. 2023.

    Examples
    --------
    >>> import torch
    >>> z = torch.tensor([[0.0], [1.0]])
    >>> round(infonce(z, z).item(), 4)  # log(1 + exp(-1))
    0.3133
    """
    others = negatives, alpha_negatives, similarity, temperature
    return reduced("infonce", contrast(z, z_tilde, beta, alpha, alpha_tilde, *others), reduction)


def nce(
    z: Tensor,
    z_tilde: Tensor,
    beta: Beta = 1.0,
    alpha: Offsets = None,
    alpha_tilde: Offsets = None,
    *,
    negatives: str | Tensor = "second",
    alpha_negatives: Offsets = None,
    similarity: str = "distance",
    temperature: Temperature = 1.0,
    reduction: str = "mean",
) -> Tensor:
    """The delta-NCE loss (Eq. 3): tell positives from negatives by logistic regression.

    Parameters
    ----------
    z, z_tilde, beta, alpha, alpha_tilde
        The pairs, the exponent and the offsets, as for `infonce`.
    negatives, alpha_negatives, similarity, temperature, reduction
        As for `infonce`.

    Returns
    -------
    torch.Tensor
        A scalar, or of shape (..., B) with ``reduction="none"``.

    References
    ----------
    Gutmann and Hyvärinen 2010; with a distance and offsets, Matthes et al. 2023.

    Examples
    --------
    >>> import torch
    >>> z = torch.tensor([[0.0], [1.0]])
    >>> round(nce(z, z).item(), 4)  # log(2) + log(1 + exp(-1))
    1.0064
    """
    others = negatives, alpha_negatives, similarity, temperature
    return reduced("nce", contrast(z, z_tilde, beta, alpha, alpha_tilde, *others), reduction)


def scl(
    z: Tensor,
    z_tilde: Tensor,
    beta: Beta = 1.0,
    alpha: Offsets = None,
    alpha_tilde: Offsets = None,
    *,
    negatives: str | Tensor = "second",
    alpha_negatives: Offsets = None,
    similarity: str = "distance",
    temperature: Temperature = 1.0,
    reduction: str = "mean",
) -> Tensor:
    """The delta-SCL loss (Eq. 5): fit ``exp(-delta)`` to the density ratio by least squares.

    On a finite batch it has no lower bound, and can overflow. To train an encoder with it, use
    ``DeltaLoss(n, "scl", steady=True)``.

    With a "dot" or "cosine" similarity s, ``s * exp(-alpha - alpha_tilde)`` takes the place of
    ``exp(-delta)``, which without offsets is the original spectral contrastive loss.

    Parameters
    ----------
    z, z_tilde, beta, alpha, alpha_tilde
        The pairs, the exponent and the offsets, as for `infonce`.
    negatives, alpha_negatives, similarity, temperature, reduction
        As for `infonce`.

    Returns
    -------
    torch.Tensor
        A scalar, or of shape (..., B) with ``reduction="none"``.

    References
    ----------
    HaoChen et al. 2021; with a distance and offsets, Matthes et al. 2023.

    Examples
    --------
    >>> import torch
    >>> z = torch.tensor([[0.0], [1.0]])
    >>> round(scl(z, z).item(), 4)  # -2 + exp(-2)
    -1.8647
    """
    others = negatives, alpha_negatives, similarity, temperature
    return reduced("scl", contrast(z, z_tilde, beta, alpha, alpha_tilde, *others), reduction)


def nwj(
    z: Tensor,
    z_tilde: Tensor,
    beta: Beta = 1.0,
    alpha: Offsets = None,
    alpha_tilde: Offsets = None,
    *,
    negatives: str | Tensor = "second",
    alpha_negatives: Offsets = None,
    similarity: str = "distance",
    temperature: Temperature = 1.0,
    reduction: str = "mean",
) -> Tensor:
    """The delta-NWJ loss (Eq. 6): one minus a lower bound on the mutual information.

    Parameters
    ----------
    z, z_tilde, beta, alpha, alpha_tilde
        The pairs, the exponent and the offsets, as for `infonce`.
    negatives, alpha_negatives, similarity, temperature, reduction
        As for `infonce`.

    Returns
    -------
    torch.Tensor
        A scalar, or of shape (..., B) with ``reduction="none"``.

    References
    ----------
    Nguyen, Wainwright and Jordan 2010; with a distance and offsets, Matthes et al. 2023.

    Examples
    --------
    >>> import torch
    >>> z = torch.tensor([[0.0], [1.0]])
    >>> round(nwj(z, z).item(), 4)  # 0 + exp(-1)
    0.3679
    """
    others = negatives, alpha_negatives, similarity, temperature
    return reduced("nwj", contrast(z, z_tilde, beta, alpha, alpha_tilde, *others), reduction)
