"""Generated tables, checks and Hypothesis strategies for the lookup tests."""

from functools import cache

import numpy as np
from hypothesis import strategies as st

import cuconv
from cuconv._lut import planner as plan
from cuconv._lut.encoding import ENCODINGS
from tests.backends import CPU
from tests.data import lay_out, random_array
from tests.layers.cases import calls, place
from tests.lut.oracle import reference
from tests.planning import forcing, ran

KERNELS = {
    plan.DirectPlan: "direct_lookup",
    plan.LookupPlan: "table_lookup",
    plan.FactoredPlan: "factored_gemm",
}
encodings = st.sampled_from(ENCODINGS) | st.tuples(*[st.sampled_from(ENCODINGS)] * 2)


def exact_table(encoding, side=256):
    codes = np.arange(side)
    values = {
        "twos_complement": (codes + side // 2) % side - side // 2,
        "offset": codes - side // 2,
    }
    return np.outer(*[values.get(encoding, codes)] * 2)


def truncated_table(dropped=6, side=256):
    """An array multiplier without the partial products of its lowest columns."""
    bits = np.arange(side)[:, None] >> np.arange(8) & 1
    columns = np.add.outer(range(8), range(8))
    return bits @ np.where(columns < dropped, 0, 1 << columns) @ bits.T


def low_rank_table(scales, side=256, seed=0):
    """Asymmetric, with no zero in its corner, and with vectors that are signed and unsigned."""
    rng = np.random.default_rng(seed)
    lows = [(0, -128), (-128, -128), (0, 0), (-128, 0)] * len(scales)
    vectors = ([rng.integers(low, low + 256, side) for low in pair] for pair in lows)
    return sum(scale * np.outer(*pair) for scale, pair in zip(scales, vectors, strict=False))


@cache
def analysed(scales, side, encoding):
    table = low_rank_table(scales, side)
    return table, cuconv.LookupTable(table, encoding)


def forced(kind, where=lambda plan: True, pick=0):
    """Make the planner take a plan of this kind, and check that its kernel ran."""

    def suits(each):
        return isinstance(each, kind) and where(each)

    return forcing(plan, suits, pick, ran(KERNELS[kind]))


def operand(shape, dtype, seed):
    """Wide integers lie near the table's range, with a few far outside."""
    values = random_array(shape, dtype, seed)
    if values.dtype.kind not in "iu" or values.itemsize == 1:
        return values
    near = random_array(shape, "int16", seed) // 100
    return np.where(
        near % 8, (abs(near) if values.dtype.kind == "u" else near).astype(dtype), values
    )


def check(
    backend,
    x_shape,
    weight_shape,
    table,
    dtype="int8",
    *,
    given=None,
    layout="contiguous",
    weight_layout="contiguous",
    biased=True,
    **options,
):
    """Run a layer on random data, with `given` in the place of the table, and compare the bits."""
    x, weight = operand(x_shape, dtype, 0), operand(weight_shape, dtype, 1)
    bias = random_array(len(weight), "int32" if x.dtype.kind in "iu" else dtype, 2)
    y = cuconv.lut_conv(
        place(backend, x, layout, x.ndim - weight.ndim + 1),
        place(backend, weight, weight_layout),
        given
        or lay_out(
            backend, table, "transposed" if weight_layout == "channels-last" else weight_layout
        ),
        place(backend, bias, weight_layout, 0) if biased else None,
        **options,
    )
    want = reference(x, weight, table, bias if biased else None, **options)
    np.testing.assert_array_equal(backend.get(y), want, strict=True)
    return y


@st.composite
def layers(draw, ranks, ins, outs, **options):
    """Keyword arguments for `check`."""
    call = draw(calls(draw(st.sampled_from(ranks)), ins, outs, transposing=False, **options))
    return {
        name: value for name, value in call.items() if name not in ("transposing", "padding_mode")
    }


def kinds_on(backend):
    """A context for each way that this back end can run a layer."""
    return [cuconv.profile()] if backend is CPU else list(map(forced, KERNELS))
