"""Whether a fit's factors mean anything, judged without knowing the true ones."""

from unbraid.diagnosis._diagnose import diagnose
from unbraid.diagnosis._result import Diagnosis

__all__ = ["Diagnosis", "diagnose"]
