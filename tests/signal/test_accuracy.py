"""On random data the error is at most three times SciPy's by the same method, or 4 eps."""

import numpy as np
import pytest
import scipy.signal

import cuconv
from cuconv._signal.planner import (
    CufftPlan,
    GeneralPlan,
    LagPlan,
    LinePlan,
    OverlapSavePlan,
    PassPlan,
    TilePlan,
)
from tests.data import random_array
from tests.signal.cases import forced
from tests.signal.oracle import convolution, widen


@pytest.mark.parametrize(
    ("kind", "dtype", "x_shape", "h_shape", "pick"),
    [
        (GeneralPlan, "float32", (6300,), (6000,), 0),
        (LinePlan, "float32", (7000,), (6000,), 0),
        (TilePlan, "float32", (60, 90), (15, 15), 0),
        (OverlapSavePlan, "float32", (20000,), (1023,), 1),
        (OverlapSavePlan, "float64", (20000,), (255,), 2),
        (OverlapSavePlan, "complex64", (20000,), (511,), 2),
        (OverlapSavePlan, "float32", (90, 100), (15, 15), 1),
        (PassPlan, "float32", (40000,), (20000,), 0),
        (PassPlan, "complex128", (40000,), (9000,), 0),
        (PassPlan, "float32", (90, 100), (31, 31), 0),
        (PassPlan, "float32", (40, 40, 40), (9, 9, 9), -1),
        (LagPlan, "float32", (200010,), (200000,), 0),
        (CufftPlan, "float32", (90, 100), (31, 31), 0),
    ],
)
def test_error_is_close_to_scipys(device, kind, dtype, x_shape, h_shape, pick):
    x, h = random_array(x_shape, dtype), random_array(h_shape, dtype, 1)
    want = convolution(widen(x, x.dtype), widen(h, h.dtype), "valid")
    with forced(kind, pick=pick):
        got = device.get(cuconv.convolve(device.put(x), device.put(h), "valid", kind.method))
    scipys = scipy.signal.convolve(x, h, "valid", kind.method)
    ours, theirs = (np.linalg.norm(y - want) / np.linalg.norm(want) for y in (got, scipys))
    assert ours <= max(3 * theirs, 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("shapes", [((100,), (100,)), ((9, 8), (4, 5)), ((2, 4, 5), (2, 3, 4))])
def test_a_tiny_transform_is_right_to_the_last_bit(device, shapes):
    x, h = (random_array(shape, "uint8") + np.float32(1) for shape in shapes)
    got = device.get(cuconv.convolve(device.put(x), device.put(h), method="fft"))
    np.testing.assert_array_equal(got, scipy.signal.convolve(x, h, method="direct"))


def test_a_loud_channel_does_not_disturb_a_quiet_one(device):
    x, h = random_array((600, 2), "float32"), random_array((40, 1), "float32", 1)
    x[:, 0] *= 1e9
    with forced(OverlapSavePlan, lambda plan: plan.transform.interleaved):
        got = device.get(cuconv.convolve(device.put(x), device.put(h), axes=0))
    np.testing.assert_allclose(got[:, 1], np.convolve(x[:, 1], h[:, 0]), atol=1e-4)
