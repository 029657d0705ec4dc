"""The problems to which each family's rates are fitted."""

import math
import random
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.cases import networks
from benchmarks.cases.layers import Layer
from benchmarks.cases.lut import LutLayer
from benchmarks.cases.random_rows import COUNT, random_rows
from benchmarks.cases.rows import LAYER_ROWS, LUT_ROWS, LayerRow, SignalRow, precisions
from benchmarks.cases.signals import CURVES, Case
from benchmarks.cases.sparse import SparseLayer

DTYPES = {"float32": 7, "float64": 2, "complex64": 2, "complex128": 2, "int32": 1, "int64": 1}
RANDOM_SIGNALS, RANDOM_LAYERS = 900, 160
SKIPPED_ROWS = "C03", "C11", "C12"  # The same plans as C02, and depthwise layers.
# Of image, volume and audio networks.
TYPICAL_LAYERS = [
    Layer((64, 64, 56, 56), (64, 64, 3, 3), padding=1),
    Layer((64, 512, 7, 7), (512, 512, 3, 3), padding=1),
    Layer((64, 256, 14, 14), (1024, 256, 1, 1)),
    Layer((32, 128, 56, 56), (128, 128, 3, 3), 2, 1),
    Layer((1, 256, 28, 28), (256, 256, 3, 3), padding=1),
    Layer((2, 32, 64, 64, 64), (32, 32, 3, 3, 3), padding=1),
    Layer((32, 128, 56, 56), (128, 4, 3, 3), padding=1, groups=32),
    Layer((32, 256, 28, 28), (256, 8, 3, 3), padding=1, groups=32),
    Layer((16, 1, 65536), (64, 1, 15), padding=7),
    Layer((64, 144, 56, 56), (144, 1, 3, 3), 2, 1, groups=144),
    Layer((64, 384, 14, 14), (384, 1, 3, 3), padding=1, groups=384),
    Layer((32, 240, 28, 28), (240, 1, 5, 5), padding=2, groups=240),
    Layer((16, 256, 4096), (256, 1, 31), padding=15, groups=256),
    Layer((16, 64, 64, 64), (64, 1, 4, 4), 2, 1, groups=64, transposed=True),
    Layer((8, 256, 2048), (256, 128, 16), 8, 4, transposed=True),
    Layer((8, 32, 128, 128), (32, 16, 2, 2), 2, transposed=True),
    Layer((8, 64, 256, 256), (3, 64, 3, 3), padding=1),
    Layer((16, 3, 256, 256), (16, 3, 3, 3), padding=1),
    Layer((32, 3, 224, 224), (192, 3, 16, 16), 16),
    Layer((3, 256, 256, 256), (256, 256, 3, 3), padding=1),
]
MAX_PRODUCTS = 2e11  # Larger layers repeat what smaller ones teach.

INT8, FLOAT32 = (partial(Layer, dtype=dtype) for dtype in ("int8", "float32"))
LOOKUP_LAYERS = [
    *(row.layer for row in LUT_ROWS.values()),
    LutLayer(INT8((32, 64, 56, 56), (64, 64, 3, 3), padding=1), 16),
    LutLayer(INT8((1, 2208, 15, 20), (1104, 2208, 1, 1)), 7),
    LutLayer(INT8((1, 512, 7, 7), (512, 512, 3, 3), padding=1), 4),
    LutLayer(FLOAT32((16, 3, 224, 224), (64, 3, 7, 7), 2, 3), 5),
    LutLayer(FLOAT32((128, 16, 32, 32), (16, 16, 3, 3), padding=1), 11),
    LutLayer(FLOAT32((16, 256, 28, 28), (64, 256, 1, 1)), 12),
    LutLayer(FLOAT32((16, 96, 56, 56), (96, 1, 3, 3), padding=1, groups=96), 2),
    LutLayer(INT8((16, 128, 28, 28), (128, 4, 3, 3), padding=1, groups=32)),
    LutLayer(INT8((64, 1, 28, 28), (6, 1, 5, 5)), 1),
    LutLayer(INT8((1, 8, 16, 16), (8, 8, 3, 3))),
    LutLayer(INT8((1, 4096, 1, 1), (1000, 4096, 1, 1))),
    LutLayer(INT8((8, 128, 28, 28), (128, 128, 3, 3), 2, 1), entry_dtype="int32"),
    LutLayer(FLOAT32((8, 64, 56, 56), (64, 64, 3, 3), padding=1), encoding="sign_magnitude"),
]

INDOOR, AERIAL, SWEEP = "indoor_rgbd", "aerial_lidar", "lidar_sweep"
# Of U-Nets, whose deeper levels have fewer sites and more channels.
SPARSE_LAYERS = [
    SparseLayer(INDOOR, 32, 32),
    SparseLayer(AERIAL, 64, 64),
    SparseLayer(AERIAL, 256, 256),
    SparseLayer(AERIAL, 64, 64, "float32"),
    SparseLayer(SWEEP, 32, 32),
    SparseLayer(INDOOR, 64, 64, size=2, stride=2),
    SparseLayer(INDOOR, 3, 32, size=5),
    SparseLayer(AERIAL, 16, 16),
    SparseLayer(INDOOR, 96, 96),
    SparseLayer(INDOOR, 18, 64),
    SparseLayer(SWEEP, 128, 128),
    SparseLayer(SWEEP, 256, 256, size=5),
    SparseLayer(AERIAL, 128, 128, coarsening=2),
    SparseLayer(INDOOR, 256, 256, coarsening=8),
    SparseLayer(AERIAL, 512, 512, coarsening=16),
    SparseLayer(AERIAL, 128, 64, size=2, stride=2, transposed=True),
    SparseLayer(INDOOR, 64, 64),
    SparseLayer(SWEEP, 64, 64),
    SparseLayer(AERIAL, 32, 64),
    SparseLayer(AERIAL, 128, 128),
    SparseLayer(INDOOR, 64, 128, coarsening=2),
    SparseLayer(AERIAL, 64, 32, coarsening=2),
    SparseLayer(INDOOR, 48, 48),
    SparseLayer(AERIAL, 96, 64, size=5, coarsening=4),
    SparseLayer(INDOOR, 32, 32, "float32"),
    SparseLayer(SWEEP, 128, 128, "float32"),
    SparseLayer(INDOOR, 256, 256, "float32", coarsening=16),
    SparseLayer(SWEEP, 4, 16, "float32"),
    SparseLayer(INDOOR, 64, 64, "float32", precision="tf32"),
    SparseLayer(AERIAL, 32, 32, "float64", coarsening=2),
]


def signal_cases() -> Iterator[Case]:
    for curve in CURVES.values():
        yield from curve
    yield from random_cases(RANDOM_SIGNALS)
    yield from awkward_cases(RANDOM_SIGNALS // 2)


def random_cases(count: int) -> Iterator[Case]:
    """Signals, batches, channels, images and volumes, from tiny to several times the cache."""
    rng = random.Random(0)

    def between(low: float, high: float) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    for _ in range(count):
        (dtype,) = rng.choices(list(DTYPES), list(DTYPES.values()))
        largest = 2**28 // np.dtype(dtype).itemsize
        size = between(largest / 8, largest) if rng.random() < 0.6 else between(2**10, largest / 8)
        # Few remainders, and so few kernels to compile.
        taps = rng.choice([3, 15, 31, 47, 63, 95, 127, 255, 511, 1023, 2047, 4095, 8191])
        long = between(min(2**13, size), size) | 15
        mode = rng.choice(["same", "same", "full"])
        length = between(min(2 * taps, size), min(size, 2**17))
        channels = max(min(rng.choice([2, 8, 40, 384]), size // taps), 1)
        side, edge = round(size ** (1 / 2) / 32) * 32, max(round(size ** (1 / 3) / 8) * 8, 16)
        square = min(rng.choice([3, 5, 9, 15, 21, 31, 63, 127, 255]), side - 1)
        cube = min(rng.choice([3, 5, 7, 11, 15, 31]), edge - 1)
        yield rng.choice(
            [
                *[Case(dtype, (size,), (taps,), None, mode)] * 3,
                *[Case(dtype, (size,), (long,), None, mode)] * 2,
                Case(dtype, (size // length, length), (1, min(taps, length)), (1,), mode),
                *[Case(dtype, (size // channels, channels), (taps, 1), (0,), mode)] * 2,
                *[Case(dtype, (side, side), (square, square), None, mode)] * 3,
                *[Case(dtype, (edge,) * 3, (cube,) * 3, None, mode)] * 2,
                Case(dtype, (size // length, length + taps % 7), (1, length), (1,), "valid"),
                Case(dtype, (size // 2,), (size // 2,), None, "full", between(1, 3000)),
            ]
        )


def awkward_cases(count: int) -> Iterator[Case]:
    """Like the sweep's problems, which stay out of the fit. Many are small."""
    for row in random_rows("signals", COUNT + count)[COUNT:]:
        assert isinstance(row, SignalRow)
        yield Case(row.dtype, row.x_shape, row.h_shape, row.axes)


def typical_layers() -> Iterator[Layer]:
    yield from (row.layer for row in LAYER_ROWS.values() if row.layer.products < MAX_PRODUCTS)
    for index, layer in enumerate(TYPICAL_LAYERS):
        fp32, tf32, fp16 = precisions(layer).values()
        others = [tf32, fp16._replace(dtype="int8")]
        others += [layer._replace(dtype=dtype) for dtype in ("float16", "float64", "complex64")]
        yield from (fp32, fp16, others[index % len(others)])


def pipeline_layers() -> Iterator[Layer]:
    shapes = [*networks.resnet50(), *networks.unet3d(), *networks.vocoder()]
    for index, layer in enumerate(shapes):
        yield from precisions(layer).values()
        others = [layer._replace(dtype="float16"), layer._replace(channels_last=True)]
        yield others[index % len(others)]
    yield from (row.layer for name, row in LAYER_ROWS.items() if name[:3] not in SKIPPED_ROWS)
    for layer in networks.resnet50(batch=1):
        yield from (layer, precisions(layer)["fp16"])
    for row in random_rows("layers", COUNT + RANDOM_LAYERS)[COUNT:]:  # The sweep has the others.
        if isinstance(row, LayerRow) and row.layer.weight_shape[1] > 1:
            yield row.layer
