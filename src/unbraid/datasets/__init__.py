"""Planted factors and their mixing: the generative process of Matthes et al. 2023, Eq. 1."""

from unbraid.datasets._distances import PowerDistance
from unbraid.datasets._mixing import Mixing
from unbraid.datasets._process import Process
from unbraid.datasets._scenarios import scenario
from unbraid.datasets._spaces import Box, CubeGrid, HollowBall

__all__ = ["Box", "CubeGrid", "HollowBall", "Mixing", "PowerDistance", "Process", "scenario"]
