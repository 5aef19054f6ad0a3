"""Real recordings to try, and the data of Matthes et al. 2023: planted factors and images."""

from unbraid.datasets._distances import PowerDistance
from unbraid.datasets._examples import (
    fetch_alanine,
    fetch_eeg,
    fetch_fetal_ecg,
    fetch_head_direction,
    fetch_pump,
    fetch_pump_faults,
)
from unbraid.datasets._kitti import fetch_kitti_masks, load_kitti_masks
from unbraid.datasets._mixing import Mixing
from unbraid.datasets._process import Process
from unbraid.datasets._scenarios import scenario
from unbraid.datasets._spaces import Box, CubeGrid, HollowBall
from unbraid.datasets._stand_in import make_3dident_stand_in
from unbraid.datasets._threedident import fetch_3dident, load_3dident

__all__ = [
    "Box",
    "CubeGrid",
    "HollowBall",
    "Mixing",
    "PowerDistance",
    "Process",
    "fetch_3dident",
    "fetch_alanine",
    "fetch_eeg",
    "fetch_fetal_ecg",
    "fetch_head_direction",
    "fetch_kitti_masks",
    "fetch_pump",
    "fetch_pump_faults",
    "load_3dident",
    "load_kitti_masks",
    "make_3dident_stand_in",
    "scenario",
]
