"""What both methods launch: the packer of their weights, and sparse/sparse_gemm.cu."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.integers import ceil_div
from cuconv._primitives.gemm import SLICE_WORDS
from cuconv._primitives.packing import PAIRED, Weights, prepare_packing
from cuconv._runtime.device import Array, Device, Grid
from cuconv._runtime.sources import Kernel, template
from cuconv._runtime.structs import DIVISOR, by_value, divisor, struct
from cuconv._sparse.geometry import Geometry, Rows
from cuconv._sparse.gpu.schedule import MASK_BITS, record_words
from cuconv._sparse.planner import BAND_ROWS, Tiling

_LAYER = struct(
    **dict.fromkeys(["x_row_stride", "x_channel_stride", "x_chunk_stride"], np.int64),
    **dict.fromkeys(["y_row_stride", "y_channel_stride", "bias_stride"], np.int64),
    **dict.fromkeys(["in_channels", "out_channels", "chunks", "taps", "mask_words"], np.int32),
    **dict.fromkeys(["record_stride", "tap_stride"], np.uint32),
    column_tiles=DIVISOR,
    has_bias=np.bool_,
)


class Gemm(NamedTuple):
    """The arguments of `Device.bind`. The grid has the blocks of one band."""

    kernel: Kernel
    grid: Grid
    constants: tuple[Any, ...]


def describe_gemm(
    device: Device,
    tiling: Tiling,
    x: Rows,
    y: Rows,
    bias_stride: int | None,
    *,
    one_list: bool = False,
) -> Gemm:
    """With `one_list`, each band has one list of sources for all its taps."""
    taps, tile = tiling.taps, tiling.tile
    piece = x.run(x.channels) * x.dtype.itemsize
    word = tiling.multiply.word_bytes
    stride = "unsigned" if 0 <= x.row_stride < 2**32 else "cuconv::index_t"
    kernel = Kernel.instance(
        "sparse/sparse_gemm.cu",
        tiling.multiply.spelling(tile, tiling.slices),
        y.dtype,
        template("RowCopy", tiling.slices, max(piece, word), piece >= word, stride),
        tiling.channel_run(y),
        tiling.resident_blocks(device.limits),
        tiling.stages,
    )._replace(architecture="90a" * tiling.multiply.is_async)
    layer = by_value(
        _LAYER,
        *(x.row_stride, x.channel_stride, x.channel_stride * tiling.chunk_channels),
        *(y.row_stride, y.channel_stride, bias_stride or 0),
        *(x.channels, y.channels, tiling.chunks, taps, ceil_div(taps, MASK_BITS)),
        4 * record_words(taps, 1 if one_list else taps),
        0 if one_list else 4 * BAND_ROWS,
        divisor(tiling.column_tiles),
        bias_stride is not None,
    )
    blocks = BAND_ROWS // tile.rows * tiling.column_tiles
    return Gemm(kernel, Grid(blocks, tile.threads, tiling.shared_bytes), (layer,))


def prepare_packer(
    device: Device, geometry: Geometry, tiling: Tiling, y: Rows, label: tuple[str, int]
) -> Callable[[Array], Array]:
    """Packs the weights as [column tile][chunk][tap][slice], for a GEMM that writes `y`."""
    problem = geometry.problem
    *tap_strides, in_stride, out_stride = geometry.weight_strides
    offsets = np.indices(problem.kernel_shape).reshape(len(tap_strides), -1).T @ tap_strides
    words = np.arange(0, tiling.slices * SLICE_WORDS, SLICE_WORDS)[:, None]
    words = words + (range(SLICE_WORDS) if tiling.multiply.is_async else PAIRED)
    sources = np.empty((len(offsets), tiling.slices, SLICE_WORDS, 2), np.int64)
    sources[..., 0] = (offsets[::-1] if problem.flip else offsets)[:, None, None]
    sources[..., 1] = words * tiling.multiply.word_elements
    weights = Weights(1, problem.out_channels, problem.in_channels, (0, out_stride, in_stride))
    shape = tiling.multiply, tiling.tile, tiling.channel_run(y), tiling.chunk_channels
    return prepare_packing(device, weights, *shape, sources.reshape(-1, SLICE_WORDS, 2), label)
