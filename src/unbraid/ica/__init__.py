"""`ContrastiveICA` and the parts that only it uses. Import it from `unbraid`."""

from unbraid.ica.estimator import ContrastiveICA

__all__ = ["ContrastiveICA"]
