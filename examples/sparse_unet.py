"""Run a small U-Net with random weights over a point cloud, and check it against the CPU.

    python examples/sparse_unet.py [points.npy] [--voxel 0.05] [--decimal-comma]

The file holds a row of x, y and z for each point, as .npy or as text, which may have those
three letters as a header. Further columns are ignored. Without a file, a scene is generated.
"""

import argparse
import csv
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from numpy.typing import NDArray

from cuconv import sparse_conv, sparse_kernel_map
from cuconv._runtime.availability import gpu_problem

FORMAT = (
    "Text must begin each row with three numbers, under no header or under x, y and z. "
    "Numbers such as 0,5 need --decimal-comma."
)
CLASSES = 8
# The kernel's size, and the input and output channels.
LAYERS = {
    "stem": (3, 3, 16),
    "down": (2, 16, 32),
    "middle": (3, 32, 32),
    "up": (2, 32, 16),
    "head": (3, 32, CLASSES),
}


def generate_scene(points: int = 60_000) -> NDArray[np.float64]:
    """A floor of 8 by 8 metres with a ball on it, as a scanner would see them."""
    rng = np.random.default_rng(0)
    floor = rng.uniform(-4, 4, (points, 3)) * [1, 1, 0.002]
    ball = rng.standard_normal((points // 3, 3))
    return np.concatenate([floor, ball / np.linalg.norm(ball, axis=1, keepdims=True) + [0, 0, 1]])


def load_points(path: Path, has_decimal_commas: bool) -> NDArray[np.float64]:
    """The points that are finite. Depth cameras mark the others as NaN, and a header reads so."""
    try:
        if path.suffix == ".npy":
            table = np.load(path)
        else:
            table = pandas.read_csv(
                path,
                sep=r"[;\s]+" if has_decimal_commas else None,
                decimal="," if has_decimal_commas else ".",
                header=None,
                usecols=range(3),
                na_values={column: [name, name.upper()] for column, name in enumerate("xyz")},
                dtype=float,
                comment="#",
                skipinitialspace=True,
                encoding="utf-8-sig",
                engine="python",
            ).to_numpy()
    except (OSError, ValueError, EOFError, csv.Error) as error:
        raise SystemExit(f"Cannot read {path}: {error}\n{FORMAT}") from None
    if table.ndim != 2 or table.shape[1] < 3 or table.dtype.kind not in "iuf":
        raise SystemExit(f"{path} needs rows of x, y and z; it has {table.dtype} {table.shape}.")
    points: NDArray[np.float64] = table[np.isfinite(table[:, :3]).all(1), :3].astype(float)
    if not len(points):
        raise SystemExit(f"{path} has no point that is finite.")
    if left_out := len(table) - len(points):
        print(f"Rows left out, as a header or for a missing coordinate: {left_out:,}")
    return points


def voxelise(points: NDArray[np.float64], size: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """The occupied voxels, each with the place of one of its points as features."""
    coords, first = np.unique(np.floor(points / size).astype(int), axis=0, return_index=True)
    return coords, (points[first] / size - coords - 0.5).astype(np.float32)


def unet(xp: Any, coords: Any, features: Any, weights: dict[str, Any]) -> Any:
    """Scores for each voxel. A map serves every layer between the same sites."""
    fine = sparse_kernel_map(coords, 3)
    down = sparse_kernel_map(coords, 2, stride=2)
    coarse = sparse_kernel_map(down.out_coords, 3)

    skip = sparse_conv(features, weights["stem"], fine).clip(0)
    x = sparse_conv(skip, weights["down"], down).clip(0)
    x = sparse_conv(x, weights["middle"], coarse).clip(0)
    x = sparse_conv(x, weights["up"], down.T).clip(0)
    return sparse_conv(xp.concatenate([x, skip], axis=1), weights["head"], fine)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("points", nargs="?", type=Path)
    parser.add_argument("--voxel", type=float, default=0.05, help="a voxel's side, in their unit")
    parser.add_argument("--decimal-comma", action="store_true", help="the text has 0,5 for 0.5")
    options = parser.parse_args()
    if not options.voxel > 0:
        parser.error("--voxel must be positive")
    path = options.points
    points = load_points(path, options.decimal_comma) if path else generate_scene()
    coords, features = voxelise(points, options.voxel)
    print(f"{len(points):,} points in {len(coords):,} voxels")

    rng = np.random.default_rng(1)
    weights = {
        name: rng.normal(0, (size**2 * ins) ** -0.5, (size, size, size, ins, outs)).astype("f4")
        for name, (size, ins, outs) in LAYERS.items()
    }
    start = time.perf_counter()
    scores = unet(np, coords, features, weights)
    print(f"CPU: {(time.perf_counter() - start) * 1e3:.1f} ms, maps included")
    print("Voxels in each class:", *np.bincount(scores.argmax(1), minlength=CLASSES))
    if gpu_problem() is not None:
        return

    import cupy

    arrays = cupy.asarray(coords), cupy.asarray(features)
    weights = {name: cupy.asarray(each) for name, each in weights.items()}
    for _ in range(2):  # The first run compiles.
        start = time.perf_counter()
        on_gpu = unet(cupy, *arrays, weights).get()
    print(f"GPU: {(time.perf_counter() - start) * 1e3:.1f} ms, maps included")
    if not np.allclose(on_gpu, scores, atol=1e-4):
        raise SystemExit("The GPU and the CPU disagree.")
    print("The two agree.")


if __name__ == "__main__":
    main()
