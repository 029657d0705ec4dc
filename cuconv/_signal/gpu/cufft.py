"""Convolves by cuFFT: pad, transform, multiply, transform back, crop."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from cuconv._base.dtypes import BYTE, DType, complex_dtype, real_dtype
from cuconv._base.integers import ceil_div, contiguous_strides
from cuconv._planning.workspace import Step, Workspace
from cuconv._primitives.fft import Fft
from cuconv._runtime.device import Array, Device, Grid
from cuconv._runtime.launch import Launch
from cuconv._runtime.profile import stage
from cuconv._runtime.sources import Kernel
from cuconv._signal.algorithms.cufft import Circle, CufftPlan, circles
from cuconv._signal.algorithms.screening import flag_sizes
from cuconv._signal.geometry import Geometry
from cuconv._signal.gpu.screening import (
    FirstKernel,
    Screening,
    grid_blocks,
    prepare_spreading,
    screened,
)
from cuconv._signal.gpu.structs import fill_argument, pack

_THREADS, _PER_THREAD = 256, 8


def prepare_cufft(device: Device, plan: CufftPlan, geometry: Geometry) -> Step:
    around, dtype, point = circles(geometry), plan.dtype, complex_dtype(plan.dtype)
    lengths = [circle.length for circle in around]
    label = f"{plan}, {'x'.join(map(str, lengths))} points", plan.scratch_bytes(geometry)
    x_window = _padded(_signal(geometry, around), lengths, dtype)
    h_window = _padded(geometry.reversed_taps(), lengths, dtype)
    y_shape = (*geometry.shape[: -len(lengths)], *lengths)
    pad_x = _pad(device, x_window.numbered(geometry.numbering(signals=True)), 1, label)
    scale = 1 / math.prod(lengths)
    pad_h = _pad(device, h_window.numbered(geometry.numbering(filters=True)), scale, label)
    y_window = _cropped(geometry, around, y_shape, dtype)
    y_window = y_window.numbered(geometry.numbering(signals=True, filters=True))
    crop = _copy_window(device, y_window, dtype, 1, label, Screening.of(geometry), crops=True)
    x_flag_bytes, h_flag_bytes = flag_sizes(geometry)
    spread = prepare_spreading(device, geometry, dtype, label)
    x_fft, h_fft, y_fft = (
        Fft(device, shape, len(lengths), dtype)
        for shape in (x_window.shape, h_window.shape, y_shape)
    )
    key, of_taps = repr(h_window), [(h_fft.bins, point), ((h_flag_bytes,), BYTE)]

    def transform(
        pad: FirstKernel,
        fft: Fft,
        array: Array,
        workspace: Workspace,
        spectrum: Array,
        flags: Array,
    ) -> None:
        padded = workspace.array("padded", fft.shape, dtype)
        pad(array, padded, flags)
        with stage(device, "cufft_forward", *label):
            fft.forward(padded, spectrum, workspace)

    def run(x: Array, h: Array, y: Array, workspace: Workspace) -> None:
        result = workspace.array("padded", y_shape, dtype)  # The largest use comes first.
        factor, h_flags = workspace.of_taps(
            key, of_taps, partial(transform, pad_h, h_fft, h, workspace)
        )
        x_flags = workspace.scratch("flags", x_flag_bytes)
        product = spectrum = workspace.array("spectrum", x_fft.bins, point)
        transform(pad_x, x_fft, x, workspace, spectrum, x_flags)
        if x_fft.shape != y_shape:
            product = workspace.array("product", y_fft.bins, point)
        with stage(device, "multiply", *label):
            np.multiply(spectrum, factor, out=product)
        with stage(device, "cufft_inverse", *label):
            y_fft.inverse(product, result, workspace)
        crop(result, y, x_flags, h_flags)
        spread(x, h, y, x_flags, h_flags)

    return run


def _signal(geometry: Geometry, around: list[Circle]) -> Geometry:
    """Each signal, as something to copy."""
    axes = zip(geometry.axes, around, strict=True)
    return replace(
        geometry.distinct_signals(),
        axes=tuple(axis._replace(origin=axis.origin + circle.dropped) for axis, circle in axes),
        conjugate_output=False,
    )


def _padded(source: Geometry, lengths: list[int], dtype: DType) -> Geometry:
    axes = tuple(axis._replace(m=length) for axis, length in zip(source.axes, lengths, strict=True))
    window = replace(source, axes=axes)
    return window.writing(contiguous_strides(window.shape), dtype)


def _cropped(
    geometry: Geometry, around: list[Circle], shape: tuple[int, ...], dtype: DType
) -> Geometry:
    axes = tuple(
        axis._replace(n=circle.length, origin=axis.k - 1 - circle.dropped)
        for axis, circle in zip(geometry.axes, around, strict=True)
    )
    return replace(geometry, axes=axes).reading(contiguous_strides(shape), dtype)


def _pad(device: Device, window: Geometry, scale: float, label: tuple[str, int]) -> FirstKernel:
    def prepare(screening: Screening) -> FirstKernel:
        launch = _copy_window(device, window, window.y_dtype, scale, label, screening)
        return lambda operand, padded, flags: launch(operand, padded, flags, flags)

    return screened(device, window, prepare)


def _copy_window(
    device: Device,
    window: Geometry,
    dtype: DType,
    scale: float,
    label: tuple[str, int],
    screening: Screening,
    *,
    crops: bool = False,
) -> Launch:
    types = window.x_dtype, window.y_dtype, dtype
    kernel = Kernel.instance(
        "signal/copy_window.cu", *types, len(window.axes), crops, _THREADS, _PER_THREAD
    )
    packed, items = pack(window)
    fill, factor = fill_argument(window, dtype), real_dtype(dtype).type(scale)
    blocks = grid_blocks(device, ceil_div(items, _THREADS * _PER_THREAD), screening)
    constants = fill, factor, np.int32(screening), packed
    return Launch(device, kernel, Grid(blocks, _THREADS), constants, *label)
