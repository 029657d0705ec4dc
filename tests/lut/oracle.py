"""The lookup layer in plain loops, and its operands one by one in Python's own numbers."""

import math
from fractions import Fraction

import numpy as np

from tests.layers.oracle import pads_of, per_axis


def pair_of(value):
    return value if isinstance(value, tuple) else (value, value)


def code_and_sign(value, encoding, side):
    if encoding == "sign_magnitude":
        return min(abs(value), side - 1), (value > 0) - (value < 0)
    if encoding == "unsigned":
        return min(max(value, 0), side - 1), 1
    value = min(max(value, -side // 2), side // 2 - 1)
    return (value + side // 2 if encoding == "offset" else value % side), 1


def rounded(steps):
    size = math.floor(Fraction(min(abs(steps), 1e6)) + Fraction(1, 2))
    return -size if steps < 0 else size


def encode(array, encoding, side, inv_scale):
    """Codes and signs."""
    if array.dtype.kind not in "iu":
        dtype = "float64" if array.dtype.itemsize == 8 else "float32"
        with np.errstate(all="ignore"):
            array = array.astype(dtype) * np.asarray(inv_scale, dtype)
    distinct, places = np.unique(array, return_inverse=True)
    values = distinct.tolist() if array.dtype.kind in "iu" else map(rounded, distinct.tolist())
    table = np.array([code_and_sign(value, encoding, side) for value in values], int).reshape(-1, 2)
    return table.T[:, places.reshape(array.shape)]


def reference(
    x,
    weight,
    table,
    bias=None,
    stride=1,
    padding=0,
    dilation=1,
    groups=1,
    *,
    encoding,
    inv_scale=None,
):
    if x.ndim < weight.ndim:
        options = stride, padding, dilation, groups
        return reference(
            x[None], weight, table, bias, *options, encoding=encoding, inv_scale=inv_scale
        )[0]
    rank, (outs, ins, *kernel) = x.ndim - 2, weight.shape
    strides, steps = per_axis(stride, rank), per_axis(dilation, rank)
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, steps, strict=True)]
    pads = pads_of(padding, x.shape[2:], spans, strides)
    padded = np.pad(x, [(0, 0), (0, 0), *pads])
    x_scale, weight_scale = pair_of(inv_scale or 1)
    weight_scale = np.reshape(weight_scale, (-1, *[1] * rank))
    x_name, weight_name = pair_of(encoding)
    x_codes, x_signs = encode(padded, x_name, len(table), x_scale)
    codes, signs = encode(weight, weight_name, len(table), weight_scale[..., None])

    sizes = [
        (n - span) // s + 1 for n, span, s in zip(padded.shape[2:], spans, strides, strict=True)
    ]
    sums, table = np.zeros((len(x), outs, *sizes), np.int64), np.asarray(table).astype(np.int64)
    firsts = np.arange(outs) // max(outs // groups, 1) * ins
    for channel, *tap in np.ndindex(ins, *kernel):
        axes = zip(tap, steps, sizes, strides, strict=True)
        under = (
            slice(None),
            firsts + channel,
            *(slice(j * d, j * d + m * s, s) for j, d, m, s in axes),
        )
        own = slice(None), channel, *tap, *[None] * rank
        sums += table[codes[own], x_codes[under]] * signs[own] * x_signs[under]

    dtype = np.dtype("int64") if x.dtype.kind in "iu" else x.dtype
    bias = np.zeros(outs, dtype) if bias is None else np.asarray(bias).astype(dtype)
    bias = bias.reshape(-1, *[1] * rank)
    if dtype == "int64":
        return sums + bias
    y = sums / (x_scale * weight_scale.astype(float)) + bias.astype(float)
    with np.errstate(over="ignore"):
        return (y if dtype == "float64" else y.astype("float32")).astype(dtype)
