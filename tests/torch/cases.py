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
