"""Hopper's weight gradient by im2col maps."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuconv._layers import gradient
from cuconv._layers.problem import checked_options
from tests.backends import EMULATED
from tests.data import fewer, random_array
from tests.gradients.cases import SMALL, assert_sums_follow
from tests.gradients.test_layers import by_im2col, check
from tests.layers.cases import calls, place
from tests.layers.test_pipeline import KINDS


@pytest.fixture
def hopper(device):
    return SMALL if device is EMULATED else device


@fewer(0.4)
@given(st.data(), st.sampled_from([1, 2, 2, 3]), st.sampled_from(list(KINDS)))
def test_any_layer(hopper, data, rank, kind):
    call = data.draw(calls(rank, (3, 8, 40), (4, 8, 24), groups=(1, 1, 2)))
    with by_im2col(lambda plan: plan.sum.tile.columns == 32 and plan.sum.tile.down == 1):
        check(hopper, **KINDS[kind], **call)


@pytest.mark.parametrize(
    ("kind", "row_bytes", "down", "across"),
    [
        *(("float16", 128, *tile) for tile in [(1, 32), (3, 16), (2, 8)]),
        ("bfloat16", 64, 3, 4),
        ("tf32", 128, 1, 8),
        ("fp32", 64, 1, 16),
    ],
)
def test_each_tile_with_rows_and_columns_to_spare(hopper, kind, row_bytes, down, across):
    def wanted(plan):
        return (plan.x.row_bytes, *plan.sum.tile[2:]) == (row_bytes, down, across)

    shapes = (2, 72, 33), (8 * across + 8, 72, 1 + down)
    with by_im2col(wanted) as run:
        check(hopper, *shapes, **KINDS[kind], layout="channels-last", padding=1)
    names = [stage.name for stage in run.stages]
    assert ("repack" in names) == (kind in ("tf32", "fp32"))
    assert "im2col_gradient" in names


def weights_gradient(backend, x, g, precision):
    arrays = (place(backend, each, "channels-last") for each in (g, x))
    weight = backend.put(np.ones((g.shape[1], x.shape[1], 3), x.dtype))
    options = checked_options(False, 1, 0, 0, 1, 1, "zeros", precision)
    with by_im2col(lambda plan: plan.sum.tile.columns == 32):
        return backend.get(gradient.gradients(*arrays, weight, options, (False, True, False))[1])


def plain_sum(x, g):
    with np.errstate(invalid="ignore"):
        windows = np.lib.stride_tricks.sliding_window_view(x, g.shape[-1], axis=2)
        return (windows[:, None] * g[:, :, None, None]).sum(axis=(0, 4))


@pytest.mark.parametrize("precision", ["fp32", "tf32"])
@pytest.mark.parametrize("sizes", [(1, 1), (1e15, 1e-12), (1e-30, 1e30), (1e37, 1e-5)])
@pytest.mark.parametrize("spread", [0, 12])
def test_floats_keep_their_range(hopper, precision, sizes, spread):
    x, g = random_array((2, 8, 72), "float32"), random_array((2, 8, 70), "float32", 1)
    x *= np.float32(sizes[0])
    g *= sizes[1] * np.logspace(0, -spread, 8, dtype="float32")[:, None]
    g[abs(g) < 1e-37] = 0
    got = weights_gradient(hopper, x, g, precision)
    assert_sums_follow(got, plain_sum, (x, g), "float32", precision == "tf32")


@pytest.mark.parametrize(
    ("dtype", "precision"), [("float32", "fp32"), ("float32", "tf32"), (ml_dtypes.bfloat16, "fp32")]
)
def test_non_finite_values_reach_only_the_taps_that_see_them(hopper, dtype, precision):
    x, g = np.ones((2, 8, 21), dtype), np.ones((2, 8, 19), dtype)
    x[0, 1, -1], x[1, 2, 0], x[1, 3, -1], g[0, 4, 5] = np.nan, np.inf, -np.inf, -np.inf
    got = weights_gradient(hopper, x, g, precision)
    np.testing.assert_array_equal(got.astype(float), plain_sum(x.astype(float), g.astype(float)))
