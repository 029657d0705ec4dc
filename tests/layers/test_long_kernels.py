"""Depthwise layers on the signal plans, which keep each output's accuracy."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import cuconv
from benchmarks.cases.calls import call_of
from benchmarks.cases.rows import SEQUENCE_ROWS
from tests.data import fewer, random_array, seeds
from tests.emulator import Collector
from tests.layers import oracle
from tests.layers.cases import forced, layouts, operands, place
from tests.structured.data import assert_within, structured_array, structures


def assert_is_close(got, x, weight, bias, *, transposing=False, **options):
    x, weight, bias = (
        each.astype(complex if x.dtype.kind == "c" else float) for each in (x, weight, bias)
    )
    want = (oracle.transposed if transposing else oracle.forward)(x, weight, **options)
    want += bias.reshape(-1, *[1] * (x.ndim - 2))
    assert_within(got, want, abs(want).max(), 16)


@pytest.mark.parametrize(
    ("x_shape", "weight_shape", "dtype"),
    [
        ((2, 3, 150), (3, 1, 150), ml_dtypes.bfloat16),
        ((3, 2, 700), (4, 1, 40), "float32"),
        ((2, 2, 19, 21), (2, 1, 7, 9), "float32"),
        ((1, 2, 100), (2, 1, 33), "complex64"),
    ],
)
@fewer(0.2)
@given(
    padding=st.sampled_from(["causal", "causal", "same", "valid", 5]),
    padding_mode=st.sampled_from(["zeros", "zeros", "reflect", "replicate", "circular"]),
    layout=layouts,
    biased=st.booleans(),
)
def test_any_padding_and_layout(
    device, x_shape, weight_shape, dtype, padding, padding_mode, layout, biased
):
    options = {"padding": padding, "padding_mode": padding_mode, "groups": x_shape[1]}
    x, weight, bias = operands(x_shape, weight_shape, dtype)
    arrays = place(device, x, layout), place(device, weight, layout)
    with forced("overlap_save"):
        y = cuconv.conv_nd(*arrays, device.put(bias) if biased else None, **options)
    assert_is_close(device.get(y), x, weight, bias * biased, **options)


def test_a_transposed_layer(device):
    options = {"padding": 7, "groups": 2}
    x, weight, bias = operands((3, 2, 700), (2, 2, 40), "float32", transposing=True, groups=2)
    with forced("overlap_save"):
        y = cuconv.conv_transpose_nd(*map(device.put, (x, weight, bias)), **options)
    assert_is_close(device.get(y), x, weight, bias, transposing=True, **options)


@fewer(0.4)
@given(st.sampled_from([40, 700]), structures, seeds)
def test_each_output_is_as_accurate_as_its_window(device, taps, structure, seed):
    x = structured_array((2, 2, 700), "float32", structure, seed)
    weight = random_array((2, 1, taps), "float32", seed)
    with forced("overlap_save"):
        y = cuconv.conv_nd(device.put(x), device.put(weight), padding="causal", groups=2)
    windows = sliding_window_view(np.pad(x.astype(float), [(0, 0), (0, 0), (taps - 1, 0)]), taps, 2)
    sizes = abs(windows).max(3) * abs(weight).sum(2)
    assert_within(device.get(y), (windows * weight).sum(3), sizes, 2**12)


def test_values_that_are_not_finite_reach_what_a_plain_sum_gives_them(device):
    x, weight = np.ones((1, 3, 700), "float32"), np.ones((3, 1, 40), "float32")
    x[0, 0, 600], x[0, 1, 650], weight[2, 0, 0] = np.nan, -np.inf, np.nan
    with forced("overlap_save"):
        y = cuconv.conv_nd(device.put(x), device.put(weight), padding="causal", groups=3)
    want = cuconv.conv_nd(x, weight, padding="causal", groups=3)
    np.testing.assert_allclose(device.get(y), want, 1e-5)
    assert np.isnan(want).sum() == 40 + 700


@pytest.mark.parametrize(
    ("row", "kernel"), [("Q01", "direct_layer"), ("Q03", "overlap_save"), ("Q05", "overlap_save")]
)
def test_sequence_models_take_one_pass(row, kernel):
    call_of(SEQUENCE_ROWS[row], gpu := Collector())()
    assert {each.name for each in gpu.kernels} - {"filter_spectrum"} == {kernel}
