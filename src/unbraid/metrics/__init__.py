"""How well estimated factors match true ones. For scoring only: training never sees the truth."""

from unbraid.metrics._disentanglement import dci, mig, sap
from unbraid.metrics._identifiability import mcc, r2

__all__ = ["dci", "mcc", "mig", "r2", "sap"]
