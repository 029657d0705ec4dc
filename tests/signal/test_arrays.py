"""Layouts, `out`, and arrays from several places."""

import numpy as np
import pytest
from hypothesis import given

import cuconv
from tests.data import lay_out, layouts, random_array
from tests.signal.cases import EACH_PLAN, SHORT_PLANS, forced, modes, operands
from tests.signal.oracle import assert_follows_scipy


@pytest.mark.parametrize(
    ("kind", "dtype", "x_shape", "h_shape"),
    [*((kind, "float32", (5, 1600), (1, 5)) for kind in SHORT_PLANS), *EACH_PLAN],
)
@given(layout=layouts, mode=modes)
def test_out_in_any_layout(device, kind, dtype, x_shape, h_shape, layout, mode):
    x, h = operands(x_shape, h_shape, dtype, 0)
    out = lay_out(device, np.zeros_like(cuconv.convolve(x, h, mode)), layout)
    with forced(kind):
        assert cuconv.convolve(device.put(x), device.put(h), mode, kind.method, out=out) is out
    assert_follows_scipy(device.get(out), x, h, dtype, by_fft=True, mode=mode)
    if layout in ("sliced", "shifted"):  # Nothing around it was written.
        assert (out.base == 99).sum() == out.base.size - out.size


@pytest.mark.parametrize("shift", [0, 3, -3])
@pytest.mark.parametrize("method", ["direct", "fft"])
def test_out_may_overlap_an_input(backend, shift, method):
    x, h = random_array(5006, "float64"), random_array(9, "float64", 1)
    buffer = backend.put(x)
    out = buffer[3 + shift : 5003 + shift]
    assert cuconv.convolve(buffer[3:5003], backend.put(h), "same", method, out=out) is out
    assert_follows_scipy(backend.get(out), x[3:5003], h, "float64", by_fft=True, mode="same")


def test_out_may_be_the_taps(backend):
    x, h = random_array(599, "float64"), random_array(300, "float64", 1)
    taps = backend.put(h)
    cuconv.convolve(backend.put(x), taps, "valid", "direct", out=taps)
    assert_follows_scipy(backend.get(taps), x, h, "float64", mode="valid")


def misaligned(backend, array, offset):
    raw = np.frombuffer(bytes(offset) + array.tobytes(), np.uint8)
    return backend.put(raw)[offset:].view(array.dtype)


@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1), ("complex64", 4)])
def test_misaligned_arrays(backend, dtype, offset):
    x, h = random_array(50, dtype), random_array(6, dtype, 1)
    in1, in2, out = (misaligned(backend, a, offset) for a in (x, h, np.zeros(55, dtype)))
    cuconv.convolve(in1[::-1], in2, out=out)
    got = backend.get(out.view(np.uint8)).view(dtype)
    assert_follows_scipy(got, x[::-1], h, dtype, by_fft=True)


@pytest.mark.parametrize("method", ["direct", "fft"])
def test_broadcast_inputs(backend, method):
    x, h = random_array((3, 1), "float64"), random_array((1, 4), "float64", 1)
    in1, in2 = backend.broadcast(x, (3, 30)), backend.broadcast(h, (3, 4))
    got = backend.get(cuconv.convolve(in1, in2, method=method, axes=1))
    x, h = np.broadcast_to(x, (3, 30)), np.broadcast_to(h, (3, 4))
    assert_follows_scipy(got, x, h, "float64", by_fft=True, axes=1)


def test_host_arguments_join_the_other_array(backend):
    """Byte-swapped, read-only and reversed ones too, and lists."""
    x, h = random_array(30, "float64"), random_array(4, "float64", 1).astype(">f8")[::-1]
    h.flags.writeable = False
    for in1, in2 in [(backend.put(x), h), (h, backend.put(x)), (backend.put(x), h.tolist())]:
        assert_follows_scipy(backend.get(cuconv.convolve(in1, in2)), x, h, "float64", by_fft=True)


def test_out_alone_decides_where_a_call_runs(device):
    out = device.put(np.zeros(4))
    cuconv.convolve([1.0, 2.0, 3.0], [1.0, 1.0], out=out)
    assert device.get(out).tolist() == [1, 3, 5, 3]


def test_results_own_their_memory(backend):
    x = backend.put(np.arange(5.0))
    cuconv.convolve(x, backend.put([1.0]))[...] = -1
    assert backend.get(x).tolist() == [0, 1, 2, 3, 4]
