"""Adds the kernels that transform on the chip to a program."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from cuconv._base.dtypes import DType, real_dtype
from cuconv._base.integers import ceil_div, contiguous_strides
from cuconv._base.symbolic import larger, smaller
from cuconv._primitives.twiddles import RADIX, twiddle_table
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.device import WARP
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, ints, uints
from cuconv._signal.algorithms.screening import Screening, screenings
from cuconv._signal.algorithms.stages import Pass
from cuconv._signal.algorithms.structs import fill_argument, pack
from cuconv._signal.algorithms.transform import Cut, Transform
from cuconv._signal.geometry import Geometry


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
) -> None:
    """Fill the spectra for `fused`, with its transforms' scale and a further one."""
    # A transform's result does not depend on the block's size, so the smallest block will do.
    transform = transform._replace(
        thread_groups=ceil_div(WARP * RADIX, transform.size), interleaved=False
    )
    taps, rank = geometry.reversed_taps(), len(geometry.axes)
    taps = taps.writing([*contiguous_strides(taps.shape[:-rank]), *[0] * rank], transform.point)
    kernel = Kernel.instance(
        "signal/filter_spectrum.cu",
        *(taps.x_dtype, transform.dtype, rank, transform.size, transform.thread_groups),
        *(geometry.is_guarded, transform.min_blocks),
    )
    cuts = [Cut(0, span, 1) for span in transform.spans]
    factor = real_dtype(transform.dtype).type(scale / transform.size)
    _launch(build, kernel, transform, taps, cuts, (h, spectra, _twiddles(transform), factor))


def fused(build: Builder, transform: Transform, geometry: Geometry, *buffers: Source) -> None:
    """The buffers are x, h, y and the spectra."""
    kernel = Kernel.instance(
        "signal/overlap_save.cu",
        *(geometry.x_dtype, geometry.h_dtype, geometry.y_dtype, transform.dtype),
        *(len(geometry.axes), transform.size, transform.thread_groups, transform.interleaved),
        geometry.axes[0].x_stride == geometry.axes[0].y_stride == 1,
        *(geometry.is_guarded, transform.min_blocks),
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
    cutting = Struct(
        spectrum_stride=spectrum_stride,
        **uints(hop=hops),
        **ints(overlap=overlaps, span_bits=span_bits, pitch_bits=pitch_bits),
        **ints(least_present=_least_present(geometry)),
    )
    blocks = screening.blocks(ceil_div(count, transform.thread_groups), build.limits)
    grid = Grid(blocks, transform.threads, transform.shared_bytes)
    build.launch(kernel, grid, *arguments, packed, cutting)


def _least_present(geometry: Geometry) -> int:
    """The fewest samples of x in a window along the last axis, or 0 if a window has none."""
    *outer, last = (
        reduce(smaller, (a.n, a.k, a.origin + a.k, a.n - a.origin - a.m + 1)) for a in geometry.axes
    )
    return larger(last, 0) if all(count > 0 for count in outer) else 0
