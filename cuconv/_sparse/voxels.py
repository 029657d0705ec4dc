"""`voxelize`."""

from typing import Any

import numpy as np

from cuconv._base.dtypes import CUDA_TYPES, FLOAT64, INT64, is_exact, is_half
from cuconv._base.spec import Array, ArraySpec, HostArray
from cuconv._interop.arrays import as_array, common_device, on_device
from cuconv._interop.exchange import exchanges, fetched
from cuconv._planning.op import Op, Outputs
from cuconv._planning.run import run
from cuconv._primitives.copying import readable
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel


@exchanges("points", "features", "batch")
def voxelize(
    points: Any, size: Any, features: Any = None, *, batch: Any = None
) -> tuple[Array, Array | None, Array | None, Array]:
    """Gather points into the voxels of a grid. If any array is on a GPU, the call waits for it.

    Parameters
    ----------
    points : array_like
        ``(points, D)`` of finite real numbers.
    size : float or sequence of float
        A voxel's side, for all axes or for each.
    features : array_like, optional
        ``(points, channels)`` of real numbers.
    batch : array_like of int, optional
        One number for each point. Points with different numbers never share a voxel.

    Returns
    -------
    coords : array
        ``(voxels, D)`` of int64: the distinct ``floor(points / size)``, sorted, by batch first.
    features : array or None
        Each voxel's mean. It has the dtype of floats, and is float64 for integers.
    batch : array or None
        Each voxel's number.
    inverse : array
        ``(points,)`` of int64: each point's row.

    Examples
    --------
    >>> import cuconv
    >>> coords, means, _, inverse = cuconv.voxelize([[0.7], [-0.1], [0.6]], 0.5, [[1], [5], [2]])
    >>> coords.tolist(), means.tolist(), inverse.tolist()
    ([[-1], [1]], [[5.0], [1.5]], [1, 0, 1])
    """
    named = {"points": points, "features": features, "batch": batch}
    placed = {name: as_array(name, value) for name, value in named.items() if value is not None}
    _check_arrays({name: array for name, (array, _) in placed.items()})
    sides = _as_sides(size, placed["points"][0])
    with on_device(device := common_device(*(place for _, place in placed.values()))):
        arrays = {name: readable(name, *pair, device) for name, pair in placed.items()}
        points, batch = arrays["points"], arrays.get("batch")
        with np.errstate(over="ignore"):
            cells = np.floor(points.astype(sides.dtype) / readable("size", sides, None, device))
        if not bool((abs(cells) < 2**63).all()):
            raise ValueError(
                "points must be finite, and less than 2^63 voxels from the origin. Drop the "
                "others, as in points[isfinite(points).all(1)]."
            )
        keys = np.zeros_like(cells, INT64, "C", shape=(cells.shape[1] + 1, len(cells)))
        keys[:-1], keys[-1] = cells.T[::-1], 0 if batch is None else batch
        order = np.lexsort(keys) if len(points) else keys[0]
        keys = keys[:, order]
        begins = np.ones_like(order, bool, shape=len(points) + 1)
        begins[1:-1] = (keys[:, 1:] != keys[:, :-1]).any(axis=0)
        starts, inverse = np.flatnonzero(begins), np.empty_like(keys[0])
        inverse[order] = np.cumsum(begins[:-1]) - 1
        firsts = order[starts[:-1]]
        means = None if features is None else run(_MEANS, None, (arrays["features"], order, starts))
        return cells[firsts].astype(INT64), means, None if batch is None else batch[firsts], inverse


def _check_arrays(arrays: dict[str, Array]) -> None:
    forms = {"points": "(points, D)", "features": "(points, channels)", "batch": "(points,)"}
    shape = arrays["points"].shape
    for name, array in arrays.items():
        kinds = "iu" if name == "batch" else "biufV"
        if array.dtype.name not in CUDA_TYPES or array.dtype.kind not in kinds:
            wanted = "integers" if name == "batch" else "real numbers"
            raise TypeError(f"{name} must hold {wanted}; got dtype {array.dtype}.")
        if array.ndim != 1 + (name != "batch") or len(array) != shape[0] or not shape[1]:
            raise ValueError(
                f"{name} must have shape {forms[name]}; got {array.shape}, for points of {shape}."
            )


def _as_sides(size: Any, points: Array) -> HostArray:
    """In the dtype of `points / size`, but at least in single precision."""
    (sides,), _ = fetched(size=size)
    dtype = FLOAT64 if is_exact(points.dtype) else "f4" if is_half(points.dtype) else points.dtype
    if sides.dtype.kind in "iuf" and sides.shape in ((), points.shape[1:]):
        sides = np.atleast_1d(
            sides.astype(np.result_type(dtype, sides if isinstance(size, np.ndarray) else dtype))
        )
        if (np.isfinite(sides) & (sides > 0)).all():
            return sides
    raise ValueError(
        f"size must be a positive number, or one for each of the {points.shape[1]} axes; "
        f"got size={size!r}."
    )


class _Means(Op):
    names, varying = ("features", "order", "starts"), (0, 1, 2)

    def check(self, options: None, device: Device | None, *specs: Any) -> tuple[None, Outputs]:
        features, _, starts = specs
        dtype = FLOAT64 if is_exact(features.dtype) else features.dtype.newbyteorder("=")
        return None, (ArraySpec.dense((starts.shape[0] - 1, features.shape[1]), dtype),)

    def host(self, problem: None, outputs: Any, *arrays: HostArray) -> Any:
        features, order, starts = arrays
        with np.errstate(all="ignore"):
            sums = np.add.reduceat(features[order].astype(FLOAT64), starts[:-1])
            return (sums / np.diff(starts)[:, None]).astype(outputs[0].dtype)

    def bind(self, build: Builder, problem: None, *buffers: Buffer) -> None:
        features, means, build.plan = buffers[0].spec, buffers[3].spec, "means of voxels"
        kernel = Kernel.instance("sparse/average_points.cu", features.dtype, means.dtype)
        build.launch(kernel, Grid.of_items(means.size), *buffers, *means.shape, *features.steps)


_MEANS = _Means()
