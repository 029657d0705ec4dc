"""Train a small U-Net to pick out a point cloud's steep surfaces from its occupied voxels alone.

    python examples/sparse_unet.py [points.npy] [--voxel 0.1] [--decimal-comma]

The file holds a row of x, y and z for each point, as .npy or as text, which may have those three
letters as a header. Further columns are ignored. Without a file, a scene is generated. It needs
PyTorch.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
import pandas
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import cuconv
from cuconv.torch.nn import SparseConv, SparseConvTranspose, SparseTensor

PLACE = "cuda" if torch.cuda.is_available() else "cpu"
FORMAT = (
    "Text must begin each row with three numbers, under no header or under x, y and z. "
    "Numbers such as 0,5 need --decimal-comma."
)


def generate_scene(points: int = 120_000) -> NDArray[np.float64]:
    """A floor of 5 by 5 metres with a ball on it, as a scanner would see them."""
    rng = np.random.default_rng(0)
    floor = rng.uniform(-2.5, 2.5, (points, 3)) * [1, 1, 0.002]
    ball = rng.standard_normal((points // 2, 3))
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


class UNet(nn.Module):
    """Layers between the same sites share a map, which the first of them builds."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.stem = SparseConv(1, width, (3, 3, 3))
        self.down = SparseConv(width, 2 * width, (2, 2, 2), stride=2)
        self.middle = SparseConv(2 * width, 2 * width, (3, 3, 3))
        self.up = SparseConvTranspose(2 * width, width, (2, 2, 2), stride=2)
        self.head = SparseConv(2 * width, 2, (3, 3, 3))

    def forward(self, x: SparseTensor) -> Tensor:
        skip = x = relu(self.stem(x))
        for layer in self.down, self.middle, self.up:
            x = relu(layer(x))
        scores: SparseTensor = self.head(x.with_features(torch.cat([x.features, skip.features], 1)))
        return scores.features


def relu(x: SparseTensor) -> SparseTensor:
    return x.with_features(x.features.relu())


def labelled_voxels(points: Tensor, size: float) -> tuple[SparseTensor, Tensor]:
    """A voxel is steep if the plane through its points tilts by more than 45 degrees."""
    within = points / size % 1
    moments = torch.cat([within, (within[:, :, None] * within[:, None]).flatten(1)], 1)
    coords, means, _, _ = cuconv.voxelize(points, size, moments)
    assert means is not None
    covariances = means[:, 3:].view(-1, 3, 3) - means[:, :3, None] * means[:, None, :3]
    normals = torch.linalg.eigh(covariances.cpu()).eigenvectors[:, :, 0].to(PLACE)
    is_steep = normals[:, 2].abs() < 0.5**0.5
    return SparseTensor(torch.ones(len(coords), 1, device=PLACE), coords), is_steep.long()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("points", nargs="?", type=Path)
    parser.add_argument("--voxel", type=float, default=0.1, help="a voxel's side, in their unit")
    parser.add_argument("--decimal-comma", action="store_true", help="the text has 0,5 for 0.5")
    options = parser.parse_args()
    if not options.voxel > 0:
        parser.error("--voxel must be positive")
    path = options.points
    points = load_points(path, options.decimal_comma) if path else generate_scene()
    voxels, labels = labelled_voxels(torch.tensor(points, device=PLACE), options.voxel)
    print(f"{len(points):,} points in {len(labels):,} voxels, {labels.float().mean():.0%} steep")

    torch.manual_seed(0)
    model = UNet().to(PLACE)
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for step in range(41):
        scores = model(voxels)
        loss = nn.functional.cross_entropy(scores, labels)
        if step % 20 == 0:
            right = (scores.argmax(1) == labels).float().mean()
            print(f"Step {step:2} on the {PLACE}: loss {loss:.3f}, {right:.1%} right")
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()


if __name__ == "__main__":
    main()
