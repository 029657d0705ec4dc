"""The gradient of either operand: by correlation, filter_gradient.cu or a sum of spectra."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType, is_half, sum_dtype
from cuconv._base.integers import ceil_div, power_of_two, round_up
from cuconv._base.spec import Array, ArraySpec, Shape
from cuconv._planning.op import Op, Outputs
from cuconv._planning.run import run
from cuconv._primitives.gemm import Tile, choose_policy, resident_blocks
from cuconv._primitives.split_k import ResultAxis, reduce_partials
from cuconv._primitives.wgrad_gemm import WgradGemm, check_count
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import WARP, Device
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, divisors
from cuconv._signal.algorithms.spectral_gradient import spectral_plan
from cuconv._signal.geometry import Geometry, SignalAxis, batch_axis, merged
from cuconv._signal.op import CONVOLUTION, as_options
from cuconv._signal.problem import Function, Problem

_FINE_TAPS = 16


class GradientAxis(NamedTuple):
    """Strides count elements. Where the filter changes along a batch axis, that has `items`."""

    x_stride: int
    g_stride: int
    samples: int
    origin: int
    outputs: int
    taps: int
    items: int
    dh_stride: int


class Frame(NamedTuple):
    """A call as a convolution with zero padding, once in2 is flipped and in1 is extended."""

    flipped: list[int]
    extensions: list[tuple[int, int, int]]  # Each is an axis, and the samples before and after.
    firsts: list[int | None]  # An axis that is not convolved has no first output.

    @classmethod
    def of(cls, problem: Problem) -> "Frame":
        flipped = [axis for axis, extent in enumerate(problem.extents) if extent.flipped]
        frame = cls(flipped, [], [e.first if e.convolved else None for e in problem.extents])
        for axis in problem.axes if problem.boundary != Boundary.ZERO else ():
            n, k, m, first = problem.extents[axis][:4]
            before, after = max(k - 1 - first, 0), max(first + m - n, 0)
            frame.extensions.append((axis, before, after))
            frame.firsts[axis] = first + before
        return frame


def by_correlation(
    g: Array, other: Array, shape: Sequence[int], firsts: Sequence[int | None], method: str
) -> tuple[Array, list[tuple[int, int, int]]]:
    """`sum_i g[i] * conj(other[i + first - j])` for each member of the batch, for an operand of
    this shape. Also gives the zeros to add at each axis's ends, whose samples reach no output.
    """
    lags = {
        a: range(-first, shape[a] - first) for a, first in enumerate(firsts) if first is not None
    }
    bounds = tuple(end for each in lags.values() for end in (each.start, each.stop))
    options = as_options(Function.CORRELATE, "full", method, list(lags))
    found = run(CONVOLUTION, options, (g, other), sizes=bounds)
    befores = {axis: max(1 - other.shape[axis] - lags[axis].start, 0) for axis in lags}
    return found, [(a, n, shape[a] - n - found.shape[a]) for a, n in befores.items()]


def filter_gradient(
    g: Array, x: Array, shape: Shape, firsts: tuple[int | None, ...], method: str = "direct"
) -> Array:
    """`dh[j] = sum_i g[i] * x[i + first - j]`, for a filter of this shape and x zero outside.

    An axis without a first output is not convolved, and is summed if the filter is broadcast along
    it. The arrays have elements and one float dtype, and are on one GPU. Any method but
    "direct" allows transforms, which have local accuracy.
    """
    return run(_FILTER_GRADIENT, (shape, firsts, method), (g, x))


class _FilterGradient(Op):
    names, varying = ("g", "x"), (0, 1)

    def check(self, options: Any, device: Device | None, *specs: ArraySpec) -> tuple[Any, Outputs]:
        return options[1:], (ArraySpec.dense(options[0], specs[1].dtype),)

    def bind(self, build: Builder, problem: Any, *buffers: Buffer) -> None:
        (firsts, method), (g, x, dh), axes = problem, buffers, []
        sizes = (each for b in (x, g, dh) for each in (b.spec.shape, b.spec.steps))
        for first, n, x_stride, m, g_stride, k, dh_stride in zip(firsts, *sizes, strict=True):
            strides = x_stride * (n > 1), g_stride
            if first is None:
                axes.append(GradientAxis(*strides, m, 0, m if k == 1 else 1, 1, k, dh_stride))
            else:  # The kernel correlates, so it finds the taps from the last.
                axes.append(GradientAxis(*strides, n, first - k + 1, m, k, 1, -dh_stride))
        dh = dh.flipped([axis for axis, first in enumerate(firsts) if first is not None])
        signals = method != "direct" and _as_signals(axes, x.spec.dtype)
        if plan := signals and spectral_plan(signals, build.limits):
            build.plan = str(plan)
            plan.bind(build, x, g, dh)
        else:
            _bind(build, *_inner_and_outer(axes), x, g, dh)


_FILTER_GRADIENT = _FilterGradient()


def _as_signals(axes: list[GradientAxis], dtype: DType) -> Geometry | None:
    convolved, batch = [], []
    for a in sorted(axes, key=lambda axis: -abs(axis.g_stride)):
        strides = a.x_stride, a.dh_stride * (a.taps * a.items > 1), a.g_stride
        if a.taps == 1 and a.origin == 0 and a.samples == a.outputs * a.items:
            batch.append(batch_axis(a.samples, *strides))
        else:
            convolved.append(SignalAxis(a.samples, a.taps, a.outputs, a.origin, *strides))
    return (
        Geometry(tuple(convolved), tuple(merged(batch)), dtype, dtype, dtype) if convolved else None
    )


def _inner_and_outer(axes: list[GradientAxis]) -> tuple[GradientAxis, list[GradientAxis]]:
    """The inner axis has taps if any has, and lies closest together. The others start inmost."""
    spare = GradientAxis(0, 0, 1, 0, 1, 1, 1, 0)
    axes = sorted([*reversed(axes), spare], key=lambda a: (a.outputs == 1, abs(a.g_stride)))
    inner = min((axis for axis in axes if axis.items == 1), key=lambda axis: axis.taps == 1)
    return inner, [axis for axis in axes if axis is not spare and axis is not inner] or [spare]


def _bind(
    build: Builder, inner: GradientAxis, outer: list[GradientAxis], x: Buffer, g: Buffer, dh: Buffer
) -> None:
    dtype = x.spec.dtype
    total, limits = sum_dtype(dtype), build.limits
    # TF32 holds every 16-bit float exactly.
    policy = choose_policy(total, total, total, is_half(dtype), limits)
    lines, coarse = math.prod(axis.taps for axis in outer), ceil_div(inner.taps, _FINE_TAPS)
    widest = 32 if total.itemsize < 16 else 16
    spread = min(power_of_two(coarse), widest)
    line_columns = round_up(coarse, spread)
    tile = Tile(1, 1, 1, min(power_of_two(ceil_div(lines * line_columns, 8)), widest // 8))
    # Many lines are short, so that many warps still fit an SM.
    tile_lines = tile.columns // spread
    length = 256 if tile_lines <= 4 and total.itemsize == 4 else 128 if tile_lines <= 8 else 64
    pitch = (length // _FINE_TAPS + spread) * (_FINE_TAPS + 4)
    shared_bytes = 2 * (length + _FINE_TAPS + tile_lines * pitch) * total.itemsize

    row_steps = ceil_div(inner.outputs + _FINE_TAPS - 1, length)
    steps = row_steps * math.prod(axis.outputs for axis in outer)
    items = math.prod(axis.items for axis in outer)
    plan = WgradGemm(tile, items, _FINE_TAPS, lines * line_columns, steps)
    check_count(steps, "steps")
    check_count(plan.split_stride, "taps")
    blocks = resident_blocks(policy, tile, shared_bytes, limits) * limits.sm_count
    plan = plan.in_waves(blocks, total)

    shape = policy.spelling(tile, 4), len(outer), length, spread
    kernel = Kernel.instance("signal/gradient/filter_gradient.cu", dtype, *shape)
    build.plan, partials = f"weight-gradient GEMM, {policy}, {plan}", plan.partials(build, total)
    constants = plan.struct, _correlation(inner, outer, row_steps, line_columns)
    build.launch(kernel, Grid(plan.blocks, WARP, shared_bytes), x, g, partials, *constants)

    result = [ResultAxis(inner.taps, 1, inner.dh_stride)]
    tap_stride, item_stride = line_columns * _FINE_TAPS, plan.item_stride
    for axis in outer:
        result.append(ResultAxis(axis.taps, tap_stride, axis.dh_stride))
        result.append(ResultAxis(axis.items, item_stride, axis.dh_stride))
        tap_stride, item_stride = tap_stride * axis.taps, item_stride * axis.items
    reduce_partials(build, partials, dh, result)


def _correlation(
    inner: GradientAxis, outer: list[GradientAxis], row_steps: int, line_columns: int
) -> Struct:
    def place(a: GradientAxis) -> dict[str, int]:
        return {"x_stride": a.x_stride, "g_stride": a.g_stride, "samples": a.samples}

    return Struct(
        outer=[
            Struct(
                **place(a),
                origin=a.origin,
                **divisors(outputs=a.outputs, taps=a.taps, items=a.items),
            )
            for a in outer
        ],
        **place(inner),
        outputs=inner.outputs,
        origin=inner.origin,
        **divisors(row_steps=row_steps, line_columns=line_columns),
    )
