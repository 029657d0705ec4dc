"""The gradient of a filter's taps, against one sum for each tap."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuconv._signal.gradient import filter_gradient
from tests.backends import EMULATED
from tests.data import around, fewer, lay_out, layouts, random_array
from tests.gradients.cases import DTYPES, SMALL, assert_sums_follow, name_of, variants


def check(backend, axes, dtype="float32", layout="contiguous"):
    """Each axis is (samples, taps, outputs, the first output or None)."""
    x_shape, shape, g_shape, firsts = zip(*axes, strict=True)
    x, g = random_array(x_shape, dtype), random_array(g_shape, dtype, 1)
    dh = filter_gradient(lay_out(backend, g, layout), lay_out(backend, x, layout), shape, firsts)

    def by_taps(x, g):
        x = np.pad(x, [(0, 0) if first is None else (k, m + first) for _, k, m, first in axes])
        sums = np.zeros(shape, x.dtype)
        for tap in np.ndindex(shape):
            in_x, in_g = [], []
            for j, (n, k, m, first) in zip(tap, axes, strict=True):
                own = slice(j, j + 1) if first is None and k > 1 else slice(None)
                start = 0 if first is None else k + first - j
                in_x.append(
                    slice(start, start + m) if first is not None else own if n > 1 else slice(1)
                )
                in_g.append(own)
            sums[tap] = (g[*in_g] * x[*in_x]).sum()
        return sums

    assert_sums_follow(backend.get(dh), by_taps, (x, g), dtype)


@st.composite
def convolved(draw, samples, taps):
    n, k = draw(samples), draw(taps)
    first = draw(st.integers(0, k - 1))
    return n, k, draw(st.sampled_from([n + k - 1 - first, min(n, n + k - 1 - first), 1])), first


batch = st.sampled_from([(3, 1, 3, None), (1, 2, 2, None), (2, 2, 2, None), (1, 1, 1, None)])
long_axis = convolved(around(64, 256, 700), around(2, 16, 32, 128) | st.just(530))
short_axis = convolved(st.integers(1, 9), st.integers(1, 6))
plane = st.tuples(short_axis, convolved(around(64, 130), around(3, 17)))
problems = (
    st.tuples(long_axis)
    | st.tuples(batch, long_axis).flatmap(st.permutations)
    | plane
    | st.tuples(batch, short_axis, batch, short_axis, short_axis).flatmap(st.permutations)
    | st.tuples(batch, batch)
)


@fewer(0.6)
@given(problems, st.sampled_from(DTYPES), layouts, st.data())
def test_any_filter(device, axes, dtype, layout, data):
    check(data.draw(variants(device)), axes, dtype, layout)


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_each_dtype_in_long_splits(device, dtype):
    check(SMALL if device is EMULATED else device, [(40, 2, 40, 0), (300, 33, 300, 16)], dtype)
