"""Adds the kernels that transform on the chip to a program."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType, real_dtype
from cuconv._base.integers import ceil_div, contiguous_strides
from cuconv._base.symbolic import smaller
from cuconv._primitives.twiddles import RADIX, twiddle_table
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.device import WARP
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, divisor, ints, uints
from cuconv._signal.algorithms.screening import Screening, screenings
from cuconv._signal.algorithms.stages import Pass
from cuconv._signal.algorithms.structs import fill_argument, pack
from cuconv._signal.algorithms.transform import Cut, Transform
from cuconv._signal.geometry import Geometry, SignalAxis

_TESTED_RUN = 7  # So many neighbouring samples include an aligned run of four.


def forward_pass(
    build: Builder, transform: Transform, launch: Pass, x: Buffer, bins: Buffer, flags: Buffer
) -> None:
    geometry, cut, stride = launch[:3]
    kernel = _pass_kernel("signal/forward_pass.cu", geometry.x_dtype, transform)
    for screening in screenings(build, geometry, flags):
        constants = fill_argument(geometry, transform.dtype), np.int32(screening)
        arguments = x, bins, flags, _twiddles(transform), *constants
        _launch(build, kernel, transform, geometry, [cut], arguments, stride, screening)


def inverse_pass(build: Builder, transform: Transform, launch: Pass, *buffers: Buffer) -> None:
    """The buffers are the bins, the results, and the flags of x and of h."""
    geometry, cut, stride = launch[:3]
    kernel = _pass_kernel("signal/inverse_pass.cu", geometry.y_dtype, transform)
    arguments = *buffers, _twiddles(transform), np.int32(Screening.of(geometry))
    _launch(build, kernel, transform, geometry, [cut], arguments, stride)


def _pass_kernel(path: str, stored: DType, transform: Transform) -> Kernel:
    shape = transform.size, transform.thread_groups, transform.pitch > 1, transform.min_blocks
    return Kernel.instance(path, stored, transform.dtype, *shape)


def filter_spectra(
    build: Builder,
    transform: Transform,
    geometry: Geometry,
    scale: float,
    h: Buffer,
    spectra: Buffer,
    pieces: Sequence[SignalAxis] = (),
) -> None:
    """Fill the spectra for `fused`, with its transforms' scale and a further one.

    `pieces` are further batch axes, whose y strides count spectra.
    """
    # A transform's result does not depend on the block's size, so the smallest block will do.
    transform = transform._replace(
        thread_groups=ceil_div(WARP * RADIX, transform.size), interleaved=False
    )
    taps, rank = geometry.reversed_taps(), len(geometry.axes)
    taps = taps.writing([*contiguous_strides(taps.shape[:-rank]), *[0] * rank], transform.point)
    taps = replace(taps, batch=(*pieces, *taps.batch))
    form = taps.x_dtype, transform.dtype, rank, transform.size, transform.thread_groups
    kernel = Kernel.instance(
        "signal/filter_spectrum.cu", *form, geometry.is_guarded, transform.min_blocks
    )
    cuts = [Cut(0, span, 1) for span in transform.spans]
    factor = real_dtype(transform.dtype).type(scale / transform.size)
    _launch(build, kernel, transform, taps, cuts, (h, spectra, _twiddles(transform), factor))


def fused(build: Builder, transform: Transform, geometry: Geometry, *buffers: Source) -> None:
    """The buffers are x, h, y and the spectra."""
    dtypes = geometry.x_dtype, geometry.h_dtype, geometry.y_dtype, transform.dtype
    shape = len(geometry.axes), transform.size, transform.thread_groups, transform.interleaved
    has_unit_strides = geometry.axes[0].x_stride == geometry.axes[0].y_stride == 1
    wraps = geometry.boundary is Boundary.WRAP and len(geometry.axes) == 1
    flags = has_unit_strides, geometry.is_guarded, bool(geometry.whole), wraps
    kernel = Kernel.instance(
        "signal/overlap_save.cu", *dtypes, *shape, *flags, transform.min_blocks
    )
    arguments = *buffers, _twiddles(transform), fill_argument(geometry, transform.dtype)
    _launch(build, kernel, transform, geometry, transform.cuts(geometry), arguments)


def _twiddles(transform: Transform) -> Table:
    return twiddle_table(transform.size, transform.dtype)


def _launch(
    build: Builder,
    kernel: Kernel,
    transform: Transform,
    geometry: Geometry,
    cuts: Sequence[Cut],
    arguments: tuple[Any, ...],
    spectrum_stride: int = 0,
    screening: Screening = Screening.PLAIN,
) -> None:
    """A thread group takes each segment. The last arguments are the geometry and its `Cutting`."""
    overlaps, hops, (first, *others) = zip(*cuts, strict=True)
    packed, count = pack(geometry, [first * transform.pitch, *others])
    *span_bits, pitch_bits = (n.bit_length() - 1 for n in (*transform.spans, transform.pitch))
    blocks = screening.blocks(ceil_div(count, transform.thread_groups), build.limits)
    if whole := geometry.whole:
        counts = [ceil_div(k, axis.k) for k, axis in zip(whole, geometry.axes, strict=True)]
        lasts = [(k - 1) % axis.k + 1 for k, axis in zip(whole, geometry.axes, strict=True)]
        pieces = _pieces(math.prod(geometry.shape), geometry.filters, blocks, counts, lasts)
        blocks, step, present_step = blocks * math.prod(counts), _test_step(transform, lasts), 0
    else:
        pieces, step = _no_pieces(len(cuts)), _test_step(transform, [a.k for a in geometry.axes])
        present_step = step and _test_step(transform, list(map(_present, geometry.axes)))
    cutting = Struct(
        spectrum_stride=spectrum_stride,
        **uints(hop=hops),
        **ints(overlap=overlaps, span_bits=span_bits, pitch_bits=pitch_bits),
        **ints(test_step=present_step or step),
        skips_padding=present_step > 0,
        pieces=pieces,
    )
    grid = Grid(blocks, transform.threads, transform.shared_bytes)
    build.launch(kernel, grid, *arguments, packed, cutting)


def _pieces(outputs: int, filters: int, blocks: int, counts: list[int], lasts: list[int]) -> Struct:
    numbers = {"blocks": divisor(blocks), "counts": list(map(divisor, counts))}
    return Struct(y_stride=outputs, filters=filters, **numbers, **ints(last_taps=lasts))


@cache
def _no_pieces(rank: int) -> Struct:
    return _pieces(0, 0, 1, [1] * rank, [0] * rank)


def _test_step(transform: Transform, window: Sequence[int]) -> int:
    """`Cutting::test_step` for windows of at least these sides."""
    if any(side < 1 for side in window) or window[-1] < _TESTED_RUN:
        return 0
    # The thread group holds this many places along the first axis with each of its samples.
    spacing = transform.size // RADIX // math.prod(transform.spans[1:])
    room = window[0] - (1 if window[1:] else _TESTED_RUN)
    return 4 if room >= 3 * spacing else 2 if room >= spacing else 1


def _present(axis: SignalAxis) -> int:
    """The fewest samples of x that any window holds along an axis."""
    return smaller(axis.n, axis.k, axis.origin + axis.k, axis.n - axis.origin - axis.m + 1)
