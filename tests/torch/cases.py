"""A few calls of each operator."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

import cuconv
from tests.data import random_array
from tests.sparse.cases import random_cloud

torch = pytest.importorskip("torch")
ct = pytest.importorskip("cuconv.torch")

EXACT = np.outer(*[np.arange(256).astype(np.int8).astype(np.int32)] * 2)
MITCHELL_LIKE = EXACT - random_array((256, 256), "uint8") % 4 * np.sign(EXACT)


def tensor(shape, place, dtype="float64", seed=0):
    return torch.tensor(random_array(shape, dtype, seed), device=place, requires_grad=True)


class Case(NamedTuple):
    """`bind(module, place)` gives a function of the operands, from `cuconv` or `cuconv.torch`.

    A graph applies an activation by PyTorch's own function, which may differ by `rounding`.
    """

    bind: Callable
    shapes: list
    dtypes: str = "float64"
    rounding: float = 0

    def operands(self, place, dtypes=None):
        names = (dtypes or self.dtypes).split() * len(self.shapes)
        return [tensor(shape, place, names[n], n) for n, shape in enumerate(self.shapes)]


def plain(name, *arguments, **options):
    def bind(module, place):
        function = partial(getattr(module, name), **options)
        return lambda *operands: function(*operands, *arguments)

    return bind


def skipping(module, place):
    return lambda x, weight, residual: module.conv_nd(
        x, weight, activation="silu", residual=residual
    )


def series(orders, mode, **options):
    def bind(module, place):
        def call(x, *kernels):
            found = dict(zip(orders, kernels, strict=True))
            listed = [found.get(order) for order in range(max(orders) + 1)]
            return module.volterra_convolve(x, listed, mode, **options)

        return call

    return bind


def sparse(size, stride=1, transposed=False, **options):
    def bind(module, place):
        coords = torch.tensor(random_cloud(20, (6, 6)), device=place)
        kmap = cuconv.sparse_kernel_map(coords, size, stride=stride)
        kmap = kmap.T if transposed else kmap
        return lambda x, w, bias=None, residual=None: module.sparse_conv(
            x, w, kmap, bias=bias, residual=residual, **options
        )

    return bind


def lookup(is_analysed, **options):
    def bind(module, place):
        table = torch.tensor(MITCHELL_LIKE, device=place, dtype=torch.int32)
        table = cuconv.LookupTable(table, "twos_complement") if is_analysed else table
        call = partial(module.lut_conv, encoding="twos_complement", **options)
        return lambda x, weight, bias=None: call(x, weight, table, bias)

    return bind


CASES = {
    "convolve": Case(plain("convolve", "same"), [(19,), (4,)]),
    "convolve bank": Case(plain("convolve", axes=1, boundary="symm"), [(1, 6), (2, 3)]),
    "correlate": Case(plain("correlate", max_lag=(1, 2)), [(4, 5), (3, 4)], "complex128 float64"),
    "conv_nd": Case(plain("conv_nd", stride=2, padding="same"), [(2, 2, 5, 4), (3, 2, 2, 3), (3,)]),
    "conv_nd reflected": Case(
        plain("conv_nd", padding=((2, 1),), groups=2, padding_mode="reflect"),
        [(2, 5), (4, 1, 3)],
        "complex128",
    ),
    "convolve causal": Case(plain("convolve", "causal", axes=1, boundary="wrap"), [(2, 6), (1, 5)]),
    "conv_nd activated": Case(
        plain("conv_nd", padding="causal", groups=2, activation="silu"),
        [(2, 2, 5), (2, 1, 3), (2,)],
        rounding=1e-14,
    ),
    "conv_nd with a residual": Case(skipping, [(2, 2, 5), (3, 2, 3), (2, 3, 3)], rounding=1e-14),
    "conv_transpose_nd": Case(
        plain("conv_transpose_nd", stride=2, padding=1, output_padding=(1, 0)),
        [(2, 2, 3, 3), (2, 3, 3, 2), (3,)],
    ),
    "volterra_convolve": Case(series([0, 1, 2, 3], "same"), [(2, 7), (), (5,), (2, 3), (2, 2, 2)]),
    "volterra_convolve band": Case(
        series([3], "valid", band=2, axis=0), [(7, 2), (3, 4, 3)], "complex128"
    ),
    "sparse_conv": Case(sparse(3), [(20, 2), (3, 3, 2, 3), (3,)]),
    "sparse_conv finished": Case(
        sparse(3, activation="gelu"), [(20, 2), (3, 3, 2, 3), (3,), (20, 3)], rounding=1e-14
    ),
    "sparse_conv flipped": Case(sparse(2, flip=True), [(20, 3), (2, 2, 3, 2)]),
    "sparse_conv transposed": Case(sparse(3, 2, transposed=True), [(16, 2), (3, 3, 2, 2)]),
}
LOOKUP_CASES = {
    "lut_conv": Case(lookup(True, padding=1, inv_scale=80), [(2, 3, 5, 4), (2, 3, 3, 2), (2,)]),
    "lut_conv raw": Case(lookup(False, inv_scale=(30, [20.0, 90.0])), [(3, 6), (2, 3, 2)]),
}
ALL_CASES = CASES | LOOKUP_CASES


def top_level(function):
    return lambda module, place: function


def _with_state(function, *coefficients):
    def call(x, zi):
        return torch.cat([each.ravel() for each in function(*coefficients, x, 0, zi)])

    return call


_SOS = [[0.5, 1, 0.25, 1, -0.5, 0.25], [1, -1, 0, 1, 0.75, 0]]
_RULES = ["edge", "wrap", "symmetric", "reflect", "antisymmetric", "antireflect", "smooth", "line"]
# These have gradients, but no namesake in `cuconv.torch`.
TOP_LEVEL_CASES = {
    "fftconvolve": Case(plain("fftconvolve", "same", axes=0), [(6, 2), (4,)], "complex128 float64"),
    "oaconvolve": Case(plain("oaconvolve", "valid"), [(3, 1), (7, 2)]),
    "convolve2d": Case(plain("convolve2d", fillvalue=3), [(3, 4), (2, 2)]),
    "correlate2d": Case(plain("correlate2d", "same", "symm"), [(4, 4), (2, 3)], "complex128"),
    "Filter": Case(top_level(cuconv.Filter([1, 2j, 3], "same", boundary="edge")), [(6,)]),
    "upfirdn": Case(plain("upfirdn", 3, 2, 0), [(8,), (7, 2)], "complex128"),
    "upfirdn of few taps": Case(plain("upfirdn", 6, 4, cval=2), [(2,), (5,)], "float64 complex128"),
    **{f"upfirdn {r}": Case(plain("upfirdn", 2, 3, mode=r), [(23,), (2, 4)]) for r in _RULES},
    **{
        f"resample_poly {rule}": Case(plain("resample_poly", 2, 3, padtype=rule), [(8, 2)])
        for rule in ("constant", "line", "mean", "median", "maximum")
    },
    "resample_poly by 1": Case(plain("resample_poly", 2, 2), [(3,)]),
    "resample_poly's taps": Case(
        top_level(lambda x, h: cuconv.resample_poly(x, 3, 2, window=h)), [(7,), (6,)]
    ),
    "lfilter": Case(top_level(partial(cuconv.signal.lfilter, [1, 2j], [2, -1, 0.5j])), [(2, 6)]),
    "sosfilt": Case(top_level(partial(cuconv.signal.sosfilt, _SOS, axis=0)), [(6, 2)]),
    "lfilter with a state": Case(
        top_level(_with_state(cuconv.signal.lfilter, [1, 2, 3, 4], [2, -1])), [(2, 2), (3, 1)]
    ),
    "sosfilt with a state": Case(
        top_level(_with_state(cuconv.signal.sosfilt, _SOS)), [(6,), (2, 2)]
    ),
}
