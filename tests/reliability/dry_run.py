"""Takes a benchmark row as far as its launches, at full size, on a `Collector`."""

import ml_dtypes  # noqa: F401  It gives NumPy the name "bfloat16".
import numpy as np

import cuconv
from benchmarks import rows
from benchmarks.clouds import cloud
from benchmarks.sparse_cases import SparseLayer
from cuconv._sparse import gpu as sparse_gpu
from cuconv._sparse import plan as sparse_plan
from cuconv.volterra import Model, memory_polynomial


def dry_run(row, device, variant=0):
    """`variant` also slices the input, which misaligns it, or coarsens the cloud."""
    _CALLS[type(row)](row, device, variant)


def _operand(device, shape, dtype, variant=0, channels_last=False):
    if channels_last:
        array = _operand(device, (shape[0], *shape[2:], shape[1]), dtype, variant)
        return np.moveaxis(array, -1, 1)
    skipped = int(variant % 4 == 3)
    return device.empty((*shape[:-1], shape[-1] + skipped), dtype)[..., skipped:]


def _signal(row, device, variant):
    x = _operand(device, row.x_shape, row.dtype, variant)
    cuconv.convolve(x, device.empty(row.h_shape, row.dtype), "same", axes=row.axes)


def _resampling(row, device, variant):
    x = _operand(device, (row.samples,), row.dtype, variant)
    if row.taps:
        cuconv.upfirdn(device.empty((row.taps,), x.real.dtype), x, row.up, row.down)
    else:
        cuconv.resample_poly(x, row.up, row.down)


def _layer(row, device, variant):
    layer = row.layer
    x = _operand(device, layer.x_shape, layer.dtype, variant, layer.channels_last)
    weight = _operand(device, layer.weight_shape, layer.dtype, 0, layer.channels_last)
    bias = device.empty(layer.problem.shape[1:2], layer.dtype)
    function = cuconv.conv_transpose_nd if layer.transposed else cuconv.conv_nd
    function(x, weight, bias, precision=layer.precision, **layer.keywords)


def _volterra(row, device, variant):
    x = _operand(device, (row.samples,), row.dtype, variant)
    if row.is_polynomial:
        terms = memory_polynomial(row.order, row.memory)
        Model(terms, np.ones(len(terms), row.dtype))(x)
    else:
        kernels = [device.empty((row.memory,) * p, row.dtype) for p in range(1, row.order + 1)]
        cuconv.volterra_convolve(x, [None, *kernels], "valid")


def _lut(row, device, variant):
    case, layer = row.layer, row.layer.layer
    x, weight = (_operand(device, shape, layer.dtype, variant) for shape in layer[:2])
    table = cuconv.LookupTable(case.table(), case.encoding)
    cuconv.lut_conv(x, weight, table, inv_scale=case.inv_scale, **layer.keywords)


def _sparse(row, device, variant):
    """A map needs its kernels' results, so this plans for a surface with as many rows."""
    share = row.size**2 / 9
    outputs = len(cloud(row.cloud, 2 ** (variant % 4) * row.stride))
    census = sparse_plan.Census(outputs, 11 * share, 14 * share, 16 * share)
    layer = SparseLayer(row.cloud, row.channels, row.channels, row.dtype, row.size)
    sparse_gpu.prepare(device, sparse_plan.choose(layer.geometry, census, device.limits))


_CALLS = {
    rows.SignalRow: _signal,
    rows.ResamplingRow: _resampling,
    rows.LayerRow: _layer,
    rows.VolterraRow: _volterra,
    rows.LutRow: _lut,
    rows.SparseRow: _sparse,
}
