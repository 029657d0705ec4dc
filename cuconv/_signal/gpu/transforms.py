"""Launches of the kernels that transform on the chip. Each takes its arrays but the table."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cuconv._core.device import WARP, Array, Device, Grid
from cuconv._core.dtypes import real_dtype
from cuconv._core.integers import ceil_div, contiguous_strides
from cuconv._core.launch import Launch
from cuconv._core.sources import Kernel
from cuconv._core.structs import by_value, struct
from cuconv._core.twiddles import RADIX, twiddle_table
from cuconv._signal.geometry import Geometry
from cuconv._signal.gpu.structs import fill_argument, pack
from cuconv._signal.plan.stages import Pass
from cuconv._signal.plan.transform import Cut, Transform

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
        screens: bool = False,
    ) -> None:
        first, *others = (cut.segments for cut in cuts)
        packed, count = pack(geometry, [first * transform.pitch, *others])
        self.blocks = ceil_div(count, transform.teams)
        grid = Grid(self.blocks, transform.threads, transform.shared_bytes)
        cutting = _cutting(transform, cuts, spectrum_stride, screens)
        self._launch = Launch(device, kernel, grid, (*constants, packed, cutting), *label)
        self._table = twiddle_table(device, transform.size, transform.point)

    def __call__(self, *arrays: Array) -> None:
        self._launch(*arrays, self._table)


def forward_pass(
    device: Device, transform: Transform, launch: Pass, label: Label, *, screens: bool
) -> TransformLaunch:
    """Called with the samples, the bins, and a flag for each of its `blocks` if it `screens`."""
    geometry, cut, stride = launch[:3]
    kernel, constants = _forward(transform, geometry, 1)
    arguments = device, kernel, transform, geometry, [cut], constants, label
    return TransformLaunch(*arguments, spectrum_stride=stride, screens=screens)


def inverse_pass(
    device: Device, transform: Transform, launch: Pass, label: Label
) -> TransformLaunch:
    """Called with the bins and the results."""
    geometry, cut, stride = launch[:3]
    shape = transform.size, transform.teams, transform.pitch > 1, transform.min_blocks
    kernel = Kernel.instance("signal/inverse_pass.cu", geometry.y_dtype, transform.dtype, *shape)
    return TransformLaunch(
        device, kernel, transform, geometry, [cut], (), label, spectrum_stride=stride
    )


def filter_spectra(
    device: Device, transform: Transform, geometry: Geometry, scale: float, label: Label
) -> Callable[[Array, Array], None]:
    """Fills the spectra for `fused` from h, with its transforms' scale and a further one."""
    # A team's transform does not depend on how the block is shared, so use the smallest block.
    transform = transform._replace(teams=ceil_div(WARP * RADIX, transform.size), interleaved=False)
    taps, rank = geometry.reversed_taps(), len(geometry.axes)
    batch = contiguous_strides(taps.shape[:-rank], transform.size)
    taps = taps.writing([*batch, *[1] * rank], transform.point)
    kernel, constants = _forward(transform, taps, scale / transform.size)
    cuts = [Cut(0, span, 1) for span in transform.spans]
    launch = TransformLaunch(device, kernel, transform, taps, cuts, constants, label)
    return lambda h, spectra: launch(h, spectra, spectra)


def fused(
    device: Device, transform: Transform, geometry: Geometry, label: Label, *, screens: bool
) -> TransformLaunch:
    """Called with x, h, y and the spectra."""
    kernel = Kernel.instance(
        "signal/overlap_save.cu",
        *(geometry.x_dtype, geometry.h_dtype, geometry.y_dtype, transform.dtype),
        *(len(geometry.axes), transform.size, transform.teams, transform.interleaved),
        geometry.axes[0].x_stride == geometry.axes[0].y_stride == 1,
        transform.min_blocks,
    )
    cuts, constants = transform.cuts(geometry), (fill_argument(geometry, transform.dtype),)
    return TransformLaunch(
        device, kernel, transform, geometry, cuts, constants, label, screens=screens
    )


def _forward(
    transform: Transform, geometry: Geometry, scale: float
) -> tuple[Kernel, tuple[object, ...]]:
    kernel = Kernel.instance(
        "signal/forward_pass.cu",
        *(geometry.x_dtype, transform.dtype, len(geometry.axes), transform.size),
        *(transform.teams, transform.interleaved, transform.pitch > 1, transform.min_blocks),
    )
    dtype = transform.dtype
    return kernel, (fill_argument(geometry, dtype), real_dtype(dtype).type(scale))


def _cutting(
    transform: Transform, cuts: Sequence[Cut], spectrum_stride: int, screens: bool
) -> NDArray[np.void]:
    """`Cutting` of signal/segment.cuh."""
    each_axis = np.int32, (len(cuts),)
    layout = struct(
        spectrum_stride=np.int64,
        **dict.fromkeys(["hop", "overlap", "span_bits"], each_axis),
        pitch_bits=np.int32,
        screens=np.bool_,
    )
    *span_bits, pitch_bits = (n.bit_length() - 1 for n in (*transform.spans, transform.pitch))
    hops, overlaps = [cut.hop for cut in cuts], [cut.overlap for cut in cuts]
    return by_value(layout, spectrum_stride, hops, overlaps, span_bits, pitch_bits, screens)
