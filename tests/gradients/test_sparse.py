"""The gradient of a sparse layer's weights, against a loop over the taps."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuconv._sparse.algorithms.tap_gradient import STRETCH_ROWS
from cuconv._sparse.gradient import weight_gradient
from tests.backends import EMULATED
from tests.data import fewer, lay_out, layouts, random_array
from tests.gradients.cases import REAL_DTYPES, SMALL, assert_sums_follow, variants
from tests.sparse.cases import clouds, make_map, random_cloud


def check(backend, kmap, ins, outs, dtype, layout="contiguous", flip=False, tf32=False):
    neighbors = np.asarray(backend.get(kmap.neighbors))[:: -1 if flip else 1]
    x = random_array((kmap._op.map.inputs, ins), dtype)
    g = random_array((neighbors.shape[1], outs), dtype, 1)
    placed = lay_out(backend, g, layout), lay_out(backend, x, layout)
    dw = backend.get(weight_gradient(*placed, kmap._op.map, flip, tf32))

    def by_taps(x, g):
        return np.stack([x[rows[rows >= 0]].T @ g[rows >= 0] for rows in neighbors])

    assert_sums_follow(dw, by_taps, (x, g), dtype, tf32)


channels = st.sampled_from([1, 3, 8, 18, 32, 65])


@fewer(0.4)
@given(
    clouds(ranks=(1, 2, 3)), channels, channels, st.sampled_from(REAL_DTYPES), layouts, st.data()
)
def test_any_layer(backend, call, ins, outs, dtype, layout, data):
    backend, flags = data.draw(variants(backend)), data.draw(st.tuples(*[st.booleans()] * 2))
    check(backend, make_map(backend, **call), ins, outs, dtype, layout, *flags)


@pytest.mark.parametrize("rows", [STRETCH_ROWS, STRETCH_ROWS + 1, 20 * STRETCH_ROWS - 1])
def test_splits_of_one_stretch_and_of_several(device, rows):
    device = SMALL if device is EMULATED else device
    check(device, make_map(device, random_cloud(rows, (4 * rows,)), 3), 8, 8, "float16")


def test_a_row_that_lacks_a_tap_stays_out_of_its_sum(backend):
    kmap = make_map(backend, np.array([[0], [1], [5]]), 3)
    x, g = backend.put([[1.0], [2.0], [np.nan]]), backend.put([[3.0], [4.0], [np.inf]])
    dw = backend.get(weight_gradient(g, x, kmap._op.map, False, False))
    np.testing.assert_array_equal(dw.ravel(), [4, np.nan, 6])
