"""The four contrastive losses of Matthes et al. 2023, as functions and as a module."""

from unbraid.losses._functions import infonce, nce, nwj, scl
from unbraid.losses._module import DeltaLoss

__all__ = ["DeltaLoss", "infonce", "nce", "nwj", "scl"]
