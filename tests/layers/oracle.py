"""Reference layers from scipy.signal.correlate in a wider type, and the accuracy rule."""

import math

import numpy as np
import scipy.signal
from ml_dtypes import finfo

from tests.signal.oracle import widen

PAD_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def per_axis(value, rank):
    return list(value) if isinstance(value, tuple | list) else [value] * rank


def spread(array, steps):
    """`array` with zeros between the elements along its spatial axes."""
    sizes = [(n - 1) * step + 1 for n, step in zip(array.shape[2:], steps, strict=True)]
    wide = np.zeros((*array.shape[:2], *sizes), array.dtype)
    wide[:, :, *(slice(None, None, step) for step in steps)] = array
    return wide


def pads_of(padding, sizes, spans, strides):
    if padding == "valid":
        return [(0, 0)] * len(sizes)
    if padding == "causal":
        return [(span - 1, 0) for span in spans]
    if padding == "same":
        totals = [
            max((math.ceil(n / step) - 1) * step + span - n, 0)
            for n, span, step in zip(sizes, spans, strides, strict=True)
        ]
        return [(total // 2, (total + 1) // 2) for total in totals]
    return [tuple(per_axis(pad, 2)) for pad in per_axis(padding, len(sizes))]


def correlate(x, kernel):
    """Where the kernel fits. A transform's error in the wide type is nothing."""
    outputs = math.prod(n - k + 1 for n, k in zip(x.shape, kernel.shape, strict=True))
    method = "fft" if outputs * kernel.size > 10**5 and x.dtype.kind != "u" else "direct"
    return scipy.signal.correlate(x, kernel.conj(), "valid", method)


def forward(x, weight, stride=1, padding=0, dilation=1, groups=1, padding_mode="zeros"):
    rank = x.ndim - 2
    strides, weight = per_axis(stride, rank), spread(weight, per_axis(dilation, rank))
    pads = pads_of(padding, x.shape[2:], weight.shape[2:], strides)
    inputs = np.split(np.pad(x, [(0, 0), (0, 0), *pads], PAD_MODES[padding_mode]), groups, axis=1)
    planes = [
        correlate(inputs[index * groups // len(weight)], kernel[None])
        for index, kernel in enumerate(weight)
    ]
    return np.concatenate(planes, axis=1)[:, :, *(slice(None, None, step) for step in strides)]


def transposed(x, weight, stride=1, padding=0, output_padding=0, groups=1, dilation=1):
    """A forward layer with the kernel reversed, over the samples spread out by the stride."""
    rank = x.ndim - 2
    weight = np.concatenate([part.swapaxes(0, 1) for part in np.split(weight, groups)])
    weight = spread(np.flip(weight, range(2, x.ndim)), per_axis(dilation, rank))
    extras = per_axis(output_padding, rank)
    pads = [(k - 1, k - 1 + extra) for k, extra in zip(weight.shape[2:], extras, strict=True)]
    full = forward(spread(x, per_axis(stride, rank)), weight, 1, pads, 1, groups)
    return full[:, :, *(slice(pad, -pad or None) for pad in per_axis(padding, rank))]


def assert_follows_reference(got, x, weight, bias, *, transposing, precision="fp32", **options):
    """Integers are exact, and each float is within the bound of a direct sum."""
    dtype = np.dtype("int32") if x.dtype.itemsize == 1 else x.dtype
    assert got.dtype == dtype
    if x.ndim < weight.ndim:
        x, got = x[None], got[None]
    bias = np.zeros(1, dtype) if bias is None else bias
    x, weight, bias = (widen(array, dtype) for array in (x, weight, bias))
    bias = bias.reshape(-1, *[1] * (x.ndim - 2))
    layer = transposed if transposing else forward
    want = layer(x, weight, **options) + bias
    assert got.shape == want.shape
    if dtype.kind in "iu":
        np.testing.assert_array_equal(got, want.astype(dtype))
        return

    sizes = layer(*(abs(array).astype(float) for array in (x, weight)), **options) + abs(bias)
    terms = weight.size // got.shape[1]
    share = (terms + 8) * finfo("float32" if dtype.itemsize == 2 else dtype).eps
    share += 2.0**-10 * (precision == "tf32" and dtype == "float32")
    bound = share * (sizes + 1e-2 * sizes.mean() * (sizes < 1e-12))  # For the transform's noise.
    if dtype.itemsize == 2:
        bound += float(finfo(dtype).eps) / 2 * abs(want) + float(finfo(dtype).smallest_subnormal)
    wrong = ~(abs(widen(got, dtype) - want) <= bound)
    assert not wrong.any(), f"{wrong.sum()} of {wrong.size} wrong, first {np.argwhere(wrong)[0]}"
