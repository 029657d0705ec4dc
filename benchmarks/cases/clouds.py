"""Voxelised scans from a folder, or generated scenes that stand in for them. Needs no GPU."""

import os
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

FOLDER_VARIABLE = "CUCONV_CLOUDS"
# Of each stand-in: its points, the side of its ground in voxels, and how thick its surfaces are.
_SCENES = {
    "indoor_rgbd": (170_000, 400, 0.3),
    "aerial_lidar": (330_000, 330, 0.5),
    "lidar_sweep": (52_000, 480, 0.4),
}


def are_generated() -> bool:
    return not os.environ.get(FOLDER_VARIABLE)


@cache
def cloud(name: str, coarsening: int = 1, copies: int = 1) -> NDArray[np.int32]:
    """Distinct sites in sorted order, in voxels that are `coarsening` times as large.

    Copies of the scene lie side by side.
    """
    if are_generated():
        coords = _hills(*_SCENES[name])
    else:
        coords = np.load(Path(os.environ[FOLDER_VARIABLE], f"{name}.npz"))["coords"]
    sites = np.unique(coords // coarsening, axis=0)
    step = np.array([np.ptp(sites[:, 0]) + 8, 0, 0])
    return np.concatenate([sites + copy * step for copy in range(copies)]).astype(np.int32)


def _hills(points: int, side: int, thickness: float) -> NDArray[np.int32]:
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-side / 2, side / 2, (2, points))
    z = 20 * np.sin(x / 23) * np.cos(y / 31) + rng.normal(0, thickness, points)
    sites: NDArray[np.int32] = np.floor(np.stack([x, y, z], axis=1)).astype(np.int32)
    return sites
