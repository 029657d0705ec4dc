"""A row's public call alone, on a device's unset memory. Needs no GPU."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

import cuconv
from benchmarks.cases import rows
from benchmarks.cases.images import BLOB_SIGMAS, CUCONV, WITH_KERNEL
from cuconv._base.spec import Array, Shape
from cuconv._runtime.device import Device


def laid_out(
    make: Callable[[Shape], Array], shape: Shape, is_sliced: bool, channels_last: bool = False
) -> Array:
    """A view of this shape on a contiguous array from `make`."""
    if channels_last:
        return np.moveaxis(laid_out(make, (shape[0], *shape[2:], shape[1]), is_sliced), -1, 1)
    return make((*shape[:-1], shape[-1] + 1))[..., 1:] if is_sliced else make(shape)


def resampling(row: rows.ResamplingRow, library: Any, x: Array, h: Array) -> Callable[[], Any]:
    """cupyx has no streams, and convolves the block alone."""
    if not row.taps:
        return partial(library.resample_poly, x, row.up, row.down)
    if not row.is_stream:
        return partial(library.upfirdn, h, x, row.up, row.down, 0)
    if library is cuconv:
        return partial(cuconv.BlockFilter(h, row.up, row.down, 0).push, x)
    return partial(library.fftconvolve, x, h)


def call_of(row: rows.Row, device: Device) -> Callable[[], Any]:
    def unset(shape: Shape, dtype: Any, is_sliced: bool = False, last: bool = False) -> Array:
        return laid_out(partial(device.empty, dtype=np.dtype(dtype)), shape, is_sliced, last)

    match row:
        case rows.SignalRow():
            x, h = unset(row.x_shape, row.dtype, row.is_sliced), unset(row.h_shape, row.dtype)
            return lambda: cuconv.convolve(x, h, "same", axes=row.axes)
        case rows.ResamplingRow():
            x = unset(row.shape, row.dtype, row.is_sliced)
            return resampling(row, cuconv, x, unset((row.taps,), x.real.dtype))
        case rows.FilterRow(call):
            x = unset(row.shape, row.dtype, row.is_sliced)
            if call.function == "whiten":  # Its other steps are the array library's.
                call = call._replace(function="sosfiltfilt", options=())
            return call.prepared(cuconv.signal, x, row.axis, row.precision, np.asarray)
        case rows.ImageRow(image_call):
            x, kernel = unset(row.shape, row.dtype, row.is_sliced), None
            if image_call.function in WITH_KERNEL:
                kernel = unset(image_call.argument, "float32" if "int" in row.dtype else row.dtype)
            if image_call.function == "detect":  # The scripts' other steps are the array library's.
                return partial(cuconv.match_template, x, kernel[0], axes=1)  # type: ignore[index]
            if image_call.function == "blobs":
                return lambda: [cuconv.ndimage.gaussian_laplace(x, each) for each in BLOB_SIGMAS]
            return image_call.prepared(CUCONV, x, kernel)
        case rows.LayerRow(layer):
            x = unset(layer.x_shape, layer.dtype, row.is_sliced, layer.channels_last)
            weight = unset(layer.weight_shape, layer.dtype, False, layer.channels_last)
            bias = unset(layer.problem.shape[1:2], layer.dtype)
            function = cuconv.conv_transpose_nd if layer.transposed else cuconv.conv_nd
            return partial(function, x, weight, bias, precision=layer.precision, **layer.keywords)
        case rows.SequenceRow(shape, taps):
            x, weight = (unset(each, ml_dtypes.bfloat16) for each in (shape, (shape[1], 1, taps)))
            return partial(row.call, cuconv, x, weight)
        case rows.VolterraRow():
            x = unset((row.samples,), row.dtype, row.is_sliced)
            if row.is_polynomial:
                terms = cuconv.volterra.memory_polynomial(row.order, row.memory)
                return partial(cuconv.volterra.Model(terms, np.ones(len(terms), row.dtype)), x)
            kernels = [unset((row.memory,) * p, row.dtype) for p in range(1, row.order + 1)]
            return lambda: cuconv.volterra_convolve(x, [None, *kernels], "valid")
        case rows.LutRow(case):
            layer, table = case.layer, cuconv.LookupTable(case.table(), case.encoding)
            x = unset(layer.x_shape, layer.dtype, row.is_sliced)
            weight = unset(layer.weight_shape, layer.dtype)
            options = {"inv_scale": case.inv_scale, **layer.keywords}
            return lambda: cuconv.lut_conv(x, weight, table, **options)
        case rows.SparseRow():
            coords = device.upload(row.sites)
            x = unset((len(coords), row.channels), row.dtype)
            weight = unset((*[row.size] * 3, row.channels, row.channels), row.dtype)
            return lambda: cuconv.sparse_conv(
                x, weight, cuconv.sparse_kernel_map(coords, row.size, stride=row.stride)
            )
