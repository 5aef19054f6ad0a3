"""Contrastive Predictive Coding (van den Oord et al. 2018). Public is `unbraid.CPC`."""

from unbraid.cpc._estimator import CPC

__all__ = ["CPC"]
