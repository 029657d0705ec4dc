"""Bad input is refused by name, before anything is launched, copied or written."""

import numpy as np
import pytest

import cuconv
from tests.emulator import EMULATOR, Emulator
from tests.planning import no_work


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


@pytest.fixture
def checks_alone():
    with no_work():
        yield


pytestmark = pytest.mark.usefixtures("checks_alone")


@pytest.mark.parametrize(
    ("name", "a", "b", "options", "message"),
    [
        ("convolve", ones(5), ones(2), {"mode": "spam"}, "mode='spam'"),
        ("convolve", ones(5), ones(2), {"mode": ["full"]}, r"mode=\['full'\]"),
        ("correlate", ones(5), ones(2), {"method": "fast"}, "method='fast'"),
        ("convolve", ones(5), ones(2), {"boundary": "mirror"}, "boundary='mirror'"),
        ("convolve2d", ones(5, 5), ones(2, 2), {"boundary": "reflect"}, "boundary='reflect'"),
        (
            "convolve",
            ones(5, 5),
            ones(2),
            {},
            r"same dimensionality; got shapes \(5, 5\) and \(2,\)",
        ),
        ("correlate2d", ones(5), ones(2), {}, "must both be 2-D"),
        ("convolve", ones(3, 9), ones(5, 4), {"mode": "valid"}, r"'valid'.*\(3, 9\).*\(5, 4\)"),
        ("convolve", ones(1, 9), ones(4, 3), {"mode": "valid"}, "'valid' mode"),
        ("convolve", ones(5), np.array(["a", "b"]), {}, "in2 has dtype <U1"),
        ("fftconvolve", ones(5), np.zeros(2, "M8[s]"), {}, "in2 has dtype datetime64"),
        ("convolve", ones(2, 2), [[1, 2], [3]], {}, "in2 is not a rectangular array"),
        ("convolve", ones(0), ones(2), {}, "in1 is empty"),
        ("convolve2d", ones(0, 3), ones(2, 2), {"boundary": "wrap"}, "in1 is empty"),
        ("convolve", ones(5), ones(2), {"axes": 1}, r"exceeds dimensionality.*axes=\(1,\)"),
        ("convolve", ones(5), ones(2), {"axes": []}, "axes cannot be empty"),
        ("oaconvolve", ones(5), ones(2), {"axes": [0, -1]}, "must be unique"),
        ("oaconvolve", ones(5), ones(2), {"axes": 0.0}, "axes=0.0"),
        ("convolve", ones(2, 5), ones(3, 2), {"axes": 1}, "incompatible shapes.*Axis 0"),
        ("correlate", ones(5), ones(2), {"max_lag": -1}, "max_lag must be at least 0; got -1"),
        ("correlate", ones(5), ones(2), {"max_lag": (1, 2)}, "2 items for 1 correlated axes"),
        ("convolve", ones(5), ones(2), {"fillvalue": [1, 2]}, "`fillvalue` must be scalar"),
        ("convolve", ones(5), ones(2), {"fillvalue": 1j}, "fillvalue=1j"),
        ("convolve", ones(5), ones(2), {"fillvalue": "1"}, "fillvalue='1'"),
        *(
            (
                "convolve",
                ones(5, dtype="u1"),
                ones(2, dtype="u1"),
                {"fillvalue": value},
                "to the output type uint8",
            )
            for value in (-1, 300, 300.0, np.nan, np.inf)
        ),
        ("convolve", ones(10**6, 1, 1), ones(1, 3000, 3000), {}, "output is too large.*GiB"),
    ],
)
def test_bad_arguments(backend, name, a, b, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(cuconv, name)(backend.put(a), b, **options)


def test_a_size_past_64_bits(backend):
    column, row = (
        backend.broadcast(ones(1, 1), (2**40, 1)),
        backend.broadcast(ones(1, 1), (1, 2**40)),
    )
    with pytest.raises(ValueError, match="output is too large"):
        cuconv.convolve(column, row)


@pytest.mark.parametrize(
    ("out", "message"),
    [(ones(5), r"out has shape \(5,\).*\(6,\)"), (ones(6, dtype="f8"), "out has dtype float64")],
)
def test_a_wrong_out(backend, out, message):
    with pytest.raises(ValueError, match=message):
        cuconv.convolve(backend.put(ones(5)), ones(2), out=backend.put(out))


def test_an_out_that_cannot_be_written(backend):
    with pytest.raises(ValueError, match=r"out is (read-only|a broadcast view)"):
        cuconv.convolve(backend.put(ones(5)), ones(2), out=backend.broadcast(ones(1), (6,)))
    with pytest.raises(
        TypeError, match="out must be a NumPy or CuPy array, or a tensor; got a list"
    ):
        cuconv.convolve(backend.put(ones(5)), ones(2), out=[0] * 6)


def test_host_values_and_device_values_keep_their_places(device):
    x = device.put(ones(5))
    with pytest.raises(ValueError, match="out is a host array"):
        cuconv.convolve(x, ones(2), out=ones(6))
    with pytest.raises(TypeError, match="fillvalue must be a host value"):
        cuconv.convolve(x, ones(2), fillvalue=x[:1])
    with pytest.raises(TypeError, match="in2 has dtype object, which a GPU cannot hold"):
        cuconv.convolve(x, ones(2, dtype=object))


def test_arrays_on_two_gpus():
    here, there = EMULATOR.upload(ones(5)), Emulator().upload(ones(5))
    with pytest.raises(ValueError, match="Move them to one GPU"):
        cuconv.convolve(here, there)
    with pytest.raises(ValueError, match="Move them to one GPU"):
        cuconv.convolve(here, here, "same", out=there)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((5, 3, "spam"), ValueError, "Mode spam is invalid"),
        ((5, -3), ValueError, "in2_len=-3"),
        ((5.5, 3), TypeError, "in1_len=5.5"),
        ((2**62, 3), ValueError, "too large"),
    ],
)
def test_bad_lags(arguments, error, message):
    with pytest.raises(error, match=message):
        cuconv.correlation_lags(*arguments)


@pytest.mark.parametrize("max_lag", [1.5, "3", [None]])
def test_a_lag_that_is_no_int(max_lag):
    with pytest.raises(TypeError, match="max_lag must be an int"):
        cuconv.correlate(ones(5), ones(2), max_lag=max_lag)
    with pytest.raises(TypeError, match="max_lag must be an int"):
        cuconv.correlation_lags(5, 2, max_lag=max_lag)
