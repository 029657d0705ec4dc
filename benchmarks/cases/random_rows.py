"""Seeded problems of awkward sizes, which no planner was fitted to. Needs no GPU."""

import itertools
import math
import random
from collections.abc import Callable, Iterator
from typing import Any

import ml_dtypes  # noqa: F401  It gives NumPy the name "bfloat16".

from benchmarks.cases.filters import Design, FilterCall
from benchmarks.cases.images import CUCONV, ImageCall
from benchmarks.cases.layers import Layer
from benchmarks.cases.lut import LutLayer
from benchmarks.cases.rows import (
    FilterRow,
    ImageRow,
    LayerRow,
    LutRow,
    ResamplingRow,
    Row,
    SequenceRow,
    SignalRow,
    SparseRow,
    VolterraRow,
    precisions,
)

COUNT = 200
NO_TARGET = 0
SIGNAL_TARGET = 1
LAYER_TARGET = 0.85

_FLOATS = ["float32"] * 3 + ["float64", "complex64", "complex128"]


class Draw(random.Random):
    def size(self, least: int, most: int) -> int:
        """Evenly spread over the orders of magnitude, and prime one time in three."""
        size = round(math.exp(self.uniform(math.log(least), math.log(most))))
        if self.chance(1 / 3):
            primes = (n for n in range(size, least - 1, -1) if _is_prime(n))
            return next(primes, size)
        return size

    def sides(self, rank: int, least: int, most: int) -> tuple[int, ...]:
        return tuple(self.size(least, most) for _ in range(rank))

    def channels(self, most: int) -> int:
        """A multiple of eight half of the time, as most networks have."""
        count = self.size(3, most)
        return count + -count % 8 if self.chance(1 / 2) else count

    def chance(self, share: float) -> bool:
        return self.random() < share


def _is_prime(n: int) -> bool:
    return n > 1 and all(n % factor for factor in range(2, math.isqrt(n) + 1))


def _signal(draw: Draw) -> Row | None:
    dtype = draw.choice([*_FLOATS, "float16", "uint8", "int16", "int32", "int64"])
    rank = draw.choice([1, 1, 1, 2, 2, 3])
    least, most, most_taps = {1: (500, 2**25, 2**17), 2: (30, 6000, 130), 3: (10, 400, 20)}[rank]
    x_shape = draw.sides(rank, least, most)
    h_shape = tuple(draw.size(2, min(side, most_taps)) for side in x_shape)
    axes = None
    if draw.chance(1 / 3):
        place = draw.choice([0, 0, rank])
        x_shape = (*x_shape[:place], draw.size(2, 500), *x_shape[place:])
        h_shape = (*h_shape[:place], 1, *h_shape[place:])
        axes = tuple(axis for axis in range(rank + 1) if axis != place)
    # The peers of integers are all direct, and would take seconds.
    most_products = 10**10 if "int" in dtype else math.inf
    if math.prod(x_shape) > 2**25 or math.prod(x_shape + h_shape) > most_products:
        return None
    return SignalRow(dtype, x_shape, h_shape, SIGNAL_TARGET, axes)


def _resampling(draw: Draw) -> Row | None:
    samples, (up, down) = draw.size(500, 2**24), draw.sides(2, 1, 200)
    taps = draw.size(3, 2000) * draw.chance(1 / 2)
    if up == down or samples * up // down > 2**25:
        return None
    return ResamplingRow(draw.choice(_FLOATS), samples, up, down, NO_TARGET, taps)


def _layer_shapes(draw: Draw, rank: int, groups: int, ins: int, outs: int) -> Layer | None:
    sides = draw.sides(rank, *{1: (50, 50_000), 2: (7, 300), 3: (5, 70)}[rank])
    taps = draw.choice([1, 2, 3, 3, 3, 4, 5] + [7] * (rank < 3) + [9, 15, 31] * (rank == 1))
    stride = draw.choice([1, 1, 1, 2, 2, 3])
    dilation = draw.choice([1, 1, 1, 1, 2, 3]) if taps > 1 else 1
    padding = draw.choice([0, 1, 1]) * (dilation * (taps - 1) // 2)
    if dilation * (taps - 1) >= min(sides):
        return None
    x_shape = draw.size(1, 64), groups * ins, *sides
    return Layer(x_shape, (groups * outs, ins, *[taps] * rank), stride, padding, dilation, groups)


def _filter(draw: Draw) -> Row | None:
    cutoff = round(draw.uniform(0.1, 0.4), 2)
    sections = Design("butter", draw.randint(1, 8), draw.choice([(cutoff,), (cutoff / 5, cutoff)]))
    short = draw.choice(
        [
            Design("butter", draw.randint(1, 4), (cutoff,)),
            Design("fir", draw.size(4, 300), (cutoff,)),
        ]
    )
    call = draw.choice(
        [
            FilterCall(draw.choice(["sosfilt", "sosfiltfilt"]), sections),
            FilterCall(draw.choice(["lfilter", "filtfilt"]), short),
        ]
        * 2
        + [
            FilterCall("decimate", options=(draw.randint(2, 12),)),
            FilterCall("savgol_filter", options=(2 * draw.size(2, 60) + 1, draw.randint(1, 3))),
        ]
    )
    n, axis = draw.size(130, 2**23), draw.choice([-1, -1, 0])
    shape = (n,) if draw.chance(1 / 3) else (draw.size(2, 20_000), n)[:: 1 if axis else -1]
    # SciPy's Savitzky-Golay filter drops imaginary parts.
    dtype = draw.choice(["float32", "float64"] if call.options else [*_FLOATS, "int16"])
    if math.prod(shape) > 2**23 or (call.design and n <= 3 * call.design.order + 3):
        return None
    return FilterRow(call, shape, SIGNAL_TARGET, axis, dtype)


def _image(draw: Draw) -> Row | None:
    dtype = draw.choice([*_FLOATS, "uint8", "uint8", "uint16", "int16", "int32"])
    rank = draw.choice([1, 2, 2, 2, 2, 3, 3])
    sides = draw.sides(rank, *{1: (300, 2**23), 2: (20, 4000), 3: (8, 300)}[rank])
    sigma, size = round(2 ** draw.uniform(-1, 4), 1), draw.size(2, 150)
    kernel = tuple(draw.size(2, min(side, (200, 24, 7)[rank - 1])) for side in sides)
    calls: list[tuple[str, Any]] = [("gaussian_filter", sigma)] * 3 + [("uniform_filter", size)] * 2
    calls.append((draw.choice(["convolve", "correlate"]), kernel))
    if "int" not in dtype:  # cupyx saturates where SciPy wraps.
        calls += [(draw.choice(["sobel", "prewitt", "laplace"]), None), ("gaussian_laplace", sigma)]
    if dtype.startswith("float"):
        calls += [("gaussian_gradient_magnitude", sigma), ("nanconvolve", kernel)]
        calls += [("match_template", kernel)] * (math.prod(kernel) > 20)
    function, argument = draw.choice(calls)
    if rank == 2 and function.endswith("_filter") and draw.chance(1 / 3):
        sides, argument = (*sides, draw.choice([3, 3, 4])), (argument, argument, 0)
    mode = draw.choice(["reflect"] * 3 + ["constant", "nearest", "mirror", "wrap"])
    call = ImageCall(function, argument, "reflect" if function in CUCONV._fields else mode)
    return ImageRow(call, sides, SIGNAL_TARGET, dtype) if math.prod(sides) <= 2**24 else None


def _layer(draw: Draw) -> Row | None:
    groups, ins, outs = draw.choice(
        [(1, draw.channels(600), draw.channels(600))] * 4
        + [(draw.size(2, 32), draw.channels(64), draw.channels(64)), (draw.channels(600), 1, 1)]
    )
    layer = _layer_shapes(draw, draw.choice([1, 2, 2, 2, 3]), groups, ins, outs)
    if layer is None:
        return None
    if draw.chance(1 / 5):
        weight_shape = groups * ins, outs, *layer.weight_shape[2:]
        layer = layer._replace(weight_shape=weight_shape, transposed=True)
    forms = precisions(layer)
    others = (
        forms["tf32"],
        layer._replace(dtype="float64"),
        forms["fp16"]._replace(dtype="bfloat16"),
    )
    layer = draw.choice([forms["fp32"], forms["fp16"]] * 3 + [*others])
    if max(map(math.prod, (layer.x_shape, layer.problem.shape))) > 2**26 or layer.products > 10**11:
        return None
    return LayerRow(layer, LAYER_TARGET)


def _volterra(draw: Draw) -> Row | None:
    dtype, samples = draw.choice(_FLOATS), draw.size(500, 2**23)
    if dtype.startswith("complex"):
        return VolterraRow(dtype, samples, draw.size(2, 9), draw.size(2, 40), NO_TARGET, True)
    memory = draw.size(2, 100)
    return VolterraRow(dtype, samples, 3, memory, NO_TARGET) if samples * memory**2 < 2e9 else None


def _lut(draw: Draw) -> Row | None:
    layer = _layer_shapes(draw, 2, 1, draw.channels(600), draw.channels(600))
    if layer is None or layer.products > 2 * 10**9:  # The peer makes about 6e10 lookups a second.
        return None
    entry_dtype = draw.choice(["int16", "int16", "int32"])
    if draw.chance(1 / 3):
        case = LutLayer(layer, 0, "sign_magnitude", entry_dtype)
    else:
        terms = draw.choice([0, 0, 1, 3, 8])
        case = LutLayer(layer._replace(dtype="int8"), terms, entry_dtype=entry_dtype)
    return LutRow(case, NO_TARGET)


def _sparse(draw: Draw) -> Row:
    cloud = draw.choice(["indoor_rgbd", "aerial_lidar", "lidar_sweep"])
    size, stride = draw.choice([(3, 1), (3, 1), (3, 1), (5, 1), (2, 2)])
    dtype = draw.choice(["float16", "float16", "float32", "float32", "bfloat16", "float64"])
    channels, with_map = draw.channels(256), draw.chance(1 / 4)
    return SparseRow(cloud, size, stride, channels, dtype, NO_TARGET, with_map)


# Each gives None for a problem that is too large to time, or is none.
GENERATORS: dict[str, Callable[[Draw], Row | None]] = {
    "signals": _signal,
    "resampling": _resampling,
    "filters": _filter,
    "images": _image,
    "layers": _layer,
    "volterra": _volterra,
    "lut": _lut,
    "sparse": _sparse,
}


def random_rows(family: str, count: int = COUNT) -> list[Row]:
    """The same on every run. A larger count adds to them."""
    draw = Draw(family)
    rows: Iterator[Row | None] = (GENERATORS[family](draw) for _ in itertools.count())
    return [_vary(row, index) for index, row in zip(range(count), filter(None, rows), strict=False)]


def _vary(row: Row, index: int) -> Row:
    """Every fourth input is a slice, which misaligns it. Clouds take turns in four sizes."""
    if isinstance(row, SparseRow):
        return row._replace(coarsening=2 ** (index % 4))
    assert not isinstance(row, SequenceRow)
    return row._replace(is_sliced=index % 4 == 3)
