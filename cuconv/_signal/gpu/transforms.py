"""Launches of the kernels that transform on the chip. Each takes its arrays but the table."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import DType, real_dtype
from cuconv._base.integers import ceil_div, contiguous_strides
from cuconv._primitives.twiddles import RADIX, twiddle_table
from cuconv._runtime.device import WARP, Array, Device, Grid
from cuconv._runtime.launch import Launch
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import by_value, struct
from cuconv._signal.algorithms.stages import Pass
from cuconv._signal.algorithms.transform import Cut, Transform
from cuconv._signal.geometry import Geometry
from cuconv._signal.gpu.screening import FirstKernel, Screening, grid_blocks, screened
from cuconv._signal.gpu.structs import fill_argument, pack

Label: TypeAlias = tuple[str, int]  # A plan and its scratch, for a profile.


class TransformLaunch:
    """A kernel with a team for each segment. `constants` come between its table and geometry."""

    def __init__(
        self,
        device: Device,
        kernel: Kernel,
        transform: Transform,
        geometry: Geometry,
        cuts: Sequence[Cut],
        constants: tuple[object, ...],
        label: Label,
        *,
        spectrum_stride: int = 0,
        screening: Screening = Screening.PLAIN,
    ) -> None:
        first, *others = (cut.segments for cut in cuts)
        packed, count = pack(geometry, [first * transform.pitch, *others])
        blocks = grid_blocks(device, ceil_div(count, transform.teams), screening)
        grid = Grid(blocks, transform.threads, transform.shared_bytes)
        cutting = _cutting(transform, cuts, spectrum_stride)
        self._launch = Launch(device, kernel, grid, (*constants, packed, cutting), *label)
        self._table = twiddle_table(device, transform.size, transform.point)

    def __call__(self, *arrays: Array) -> None:
        self._launch(*arrays, self._table)


def forward_pass(device: Device, transform: Transform, launch: Pass, label: Label) -> FirstKernel:
    """Is called with the samples, the bins and the flags."""
    geometry, cut, stride = launch[:3]
    kernel = _pass_kernel("signal/forward_pass.cu", geometry.x_dtype, transform)

    def prepare(screening: Screening) -> TransformLaunch:
        constants = fill_argument(geometry, transform.dtype), np.int32(screening)
        arguments = device, kernel, transform, geometry, [cut], constants, label
        return TransformLaunch(*arguments, spectrum_stride=stride, screening=screening)

    return screened(device, geometry, prepare)


def inverse_pass(
    device: Device, transform: Transform, launch: Pass, label: Label
) -> TransformLaunch:
    """Is called with the bins, the results, and the flags of x and of h."""
    geometry, cut, stride = launch[:3]
    kernel = _pass_kernel("signal/inverse_pass.cu", geometry.y_dtype, transform)
    constants = (np.int32(Screening.of(geometry)),)
    return TransformLaunch(
        device, kernel, transform, geometry, [cut], constants, label, spectrum_stride=stride
    )


def _pass_kernel(path: str, stored: DType, transform: Transform) -> Kernel:
    shape = transform.size, transform.teams, transform.pitch > 1, transform.min_blocks
    return Kernel.instance(path, stored, transform.dtype, *shape)


def filter_spectra(
    device: Device, transform: Transform, geometry: Geometry, scale: float, label: Label
) -> TransformLaunch:
    """Fills the spectra for `fused` from h, with its transforms' scale and a further one."""
    # A team's transform does not depend on how the block is shared, so use the smallest block.
    transform = transform._replace(teams=ceil_div(WARP * RADIX, transform.size), interleaved=False)
    taps, rank = geometry.reversed_taps(), len(geometry.axes)
    taps = taps.writing([*contiguous_strides(taps.shape[:-rank]), *[0] * rank], transform.point)
    kernel = Kernel.instance(
        "signal/filter_spectrum.cu",
        *(taps.x_dtype, transform.dtype, rank, transform.size, transform.teams),
        *(geometry.is_guarded, transform.min_blocks),
    )
    cuts = [Cut(0, span, 1) for span in transform.spans]
    constants = (real_dtype(transform.dtype).type(scale / transform.size),)
    return TransformLaunch(device, kernel, transform, taps, cuts, constants, label)


def fused(
    device: Device, transform: Transform, geometry: Geometry, label: Label
) -> TransformLaunch:
    """Is called with x, h, y and the spectra."""
    kernel = Kernel.instance(
        "signal/overlap_save.cu",
        *(geometry.x_dtype, geometry.h_dtype, geometry.y_dtype, transform.dtype),
        *(len(geometry.axes), transform.size, transform.teams, transform.interleaved),
        geometry.axes[0].x_stride == geometry.axes[0].y_stride == 1,
        *(geometry.is_guarded, transform.min_blocks),
    )
    cuts, constants = transform.cuts(geometry), (fill_argument(geometry, transform.dtype),)
    return TransformLaunch(device, kernel, transform, geometry, cuts, constants, label)


def _cutting(transform: Transform, cuts: Sequence[Cut], spectrum_stride: int) -> NDArray[np.void]:
    """`Cutting` of signal/segment.cuh."""
    each_axis = np.int32, (len(cuts),)
    layout = struct(
        spectrum_stride=np.int64,
        **dict.fromkeys(["hop", "overlap", "span_bits"], each_axis),
        pitch_bits=np.int32,
    )
    *span_bits, pitch_bits = (n.bit_length() - 1 for n in (*transform.spans, transform.pitch))
    hops, overlaps = [cut.hop for cut in cuts], [cut.overlap for cut in cuts]
    return by_value(layout, spectrum_stride, hops, overlaps, span_bits, pitch_bits)
