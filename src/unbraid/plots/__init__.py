"""The plots. Each draws on the Matplotlib axes ``ax``, or else on pyplot's current ones,
and returns them."""

from unbraid.plots._diagnosis import channels, stability, steps, training
from unbraid.plots._prediction import prediction
from unbraid.plots._signals import distribution, scatter, trace

__all__ = [
    "channels",
    "distribution",
    "prediction",
    "scatter",
    "stability",
    "steps",
    "trace",
    "training",
]
