"""Convolves by cuFFT: pad, transform, multiply, transform back, crop."""

import math
from collections.abc import Callable
from dataclasses import replace

from cuconv._core.device import Array, Device, Grid
from cuconv._core.dtypes import DType, real_dtype
from cuconv._core.fft import forward_fft, inverse_fft
from cuconv._core.integers import ceil_div, contiguous_strides
from cuconv._core.launch import Launch
from cuconv._core.profile import stage
from cuconv._core.sources import Kernel
from cuconv._signal.geometry import Axis, Geometry, batch_axis
from cuconv._signal.gpu.structs import fill_argument, pack
from cuconv._signal.plan.cufft import BUFFERS, CufftPlan

_THREADS = 256


def prepare_cufft(
    device: Device, plan: CufftPlan, geometry: Geometry
) -> Callable[[Array, Array, Array], None]:
    label = str(plan), BUFFERS * plan.buffer_bytes(geometry)
    rank = len(plan.circles)
    x_shape, x_window = _signal_window(plan, geometry)
    h_shape, h_window = _filter_window(plan, geometry)
    y_shape, y_window = _output_window(plan, geometry)
    pad_signal = _copy_window(device, x_window, plan.dtype, 1, label)
    pad_filter = _copy_window(device, h_window, plan.dtype, 1 / math.prod(plan.lengths), label)
    crop = _copy_window(device, y_window, plan.dtype, 1, label)

    def spectrum_of(array: Array, pad: Launch, shape: tuple[int, ...]) -> Array:
        padded = device.empty(shape, plan.dtype)
        pad(array, padded)
        with stage(device, "cufft_forward", *label):
            return forward_fft(device, padded, rank)

    def run(x: Array, h: Array, y: Array) -> None:
        spectrum = spectrum_of(x, pad_signal, x_shape)
        factor = spectrum_of(h, pad_filter, h_shape)
        with stage(device, "multiply", *label):
            if x_shape == y_shape:
                spectrum *= factor
            else:
                spectrum = spectrum * factor
        del factor
        with stage(device, "cufft_inverse", *label):
            result = inverse_fft(device, spectrum, y_shape, rank, plan.dtype)
        crop(result, y)

    return run


def _signal_window(plan: CufftPlan, geometry: Geometry) -> tuple[tuple[int, ...], Geometry]:
    batch = [(axis.m, axis.x_stride) for axis in geometry.batch]
    axes = [
        axis._replace(origin=axis.origin + circle.dropped)
        for axis, circle in zip(geometry.axes, plan.circles, strict=True)
    ]
    shape, window = _padding(plan, batch, axes, geometry.x_dtype, geometry.x_offset)
    return shape, replace(window, boundary=geometry.boundary, fill=geometry.fill)


def _filter_window(plan: CufftPlan, geometry: Geometry) -> tuple[tuple[int, ...], Geometry]:
    """The taps are read backwards, because a product of spectra convolves."""
    batch = [(axis.m, axis.h_stride) for axis in geometry.batch]
    axes = [axis._replace(n=axis.k, origin=0, x_stride=-axis.h_stride) for axis in geometry.axes]
    last = geometry.h_offset + sum((axis.k - 1) * axis.h_stride for axis in geometry.axes)
    shape, window = _padding(plan, batch, axes, geometry.h_dtype, last)
    return shape, replace(window, conjugate_output=geometry.conjugate_taps)


def _padding(
    plan: CufftPlan, batch: list[tuple[int, int]], axes: list[Axis], dtype: DType, offset: int
) -> tuple[tuple[int, ...], Geometry]:
    """The shape of a padded operand and the copy that fills it. `batch` has extents and strides."""
    shape = (*(extent if stride else 1 for extent, stride in batch), *plan.lengths)
    strides = contiguous_strides(shape)
    return shape, Geometry(
        axes=tuple(
            axis._replace(m=length, y_stride=stride)
            for axis, length, stride in zip(axes, plan.lengths, strides[len(batch) :], strict=True)
        ),
        batch=tuple(batch_axis(shape[a], batch[a][1], 0, strides[a]) for a in range(len(batch))),
        x_dtype=dtype,
        h_dtype=dtype,
        y_dtype=plan.dtype,
        x_offset=offset,
    )


def _output_window(plan: CufftPlan, geometry: Geometry) -> tuple[tuple[int, ...], Geometry]:
    rank = len(geometry.batch)
    shape = (*geometry.shape[:rank], *plan.lengths)
    strides = contiguous_strides(shape)
    return shape, replace(
        geometry,
        axes=tuple(
            axis._replace(n=circle.length, origin=axis.k - 1 - circle.dropped, x_stride=stride)
            for axis, circle, stride in zip(
                geometry.axes, plan.circles, strides[rank:], strict=True
            )
        ),
        batch=tuple(axis._replace(x_stride=strides[a]) for a, axis in enumerate(geometry.batch)),
        x_dtype=plan.dtype,
        x_offset=0,
    )


def _copy_window(
    device: Device, window: Geometry, dtype: DType, scale: float, label: tuple[str, int]
) -> Launch:
    kernel = Kernel.instance(
        "signal/copy_window.cu", window.x_dtype, window.y_dtype, dtype, len(window.axes), _THREADS
    )
    packed, outputs = pack(window)
    constants = fill_argument(window, dtype), real_dtype(dtype).type(scale), packed
    return Launch(device, kernel, Grid(ceil_div(outputs, _THREADS), _THREADS), constants, *label)
