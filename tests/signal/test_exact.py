"""Integer transforms are exact, at any magnitude."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from cuconv._signal.limbs import Limbs
from cuconv._signal.planner import LimbPlan, OverlapSavePlan, PassPlan
from tests.backends import CPU
from tests.data import around, fewer, random_array, seeds
from tests.signal.cases import any_shapes, calls, check, covering, forced, operands

DTYPES = ["int64", "uint64 uint8", "int32", "int16 uint16", "int8 uint8", "uint8", "bool"]


def by_python(x, h):
    """The full convolution modulo 2^64, from one product of two of Python's integers."""
    x_number, h_number = (
        int.from_bytes(b"".join((int(v) % 2**64).to_bytes(20, "little") for v in each), "little")
        for each in (x, h)
    )
    digits = (x_number * h_number).to_bytes(20 * (len(x) + len(h)), "little")
    sums = [digits[20 * i : 20 * i + 8] for i in range(len(x) + len(h) - 1)]
    return np.frombuffer(b"".join(sums), "<i8")


@pytest.mark.parametrize("inner", [OverlapSavePlan, PassPlan])
@fewer(0.2)
@given(n=around(1100, 9000), k=around(1025, 2048), seed=seeds)
def test_int64_equals_pythons_integers(device, inner, n, k, seed):
    x, h = operands(n, k, "int64", seed)
    with pytest.MonkeyPatch.context() as patch:
        other = "pass_plans" if inner is OverlapSavePlan else "overlap_save_plans"
        patch.setattr(f"cuconv._signal.algorithms.limbs.{other}", lambda *arguments: [])
        with forced(LimbPlan, lambda plan: isinstance(plan.inner, inner)):
            got = device.get(cuconv.convolve(device.put(x), device.put(h)))
    np.testing.assert_array_equal(got, by_python(x, h))


@fewer(0.2)
@given(n=st.integers(9000, 12000), k=st.integers(7000, 12000), seed=seeds)
def test_the_host_takes_an_exact_transform_for_large_integers(n, k, seed):
    x, h = operands(n, k, "int64", seed)
    with cuconv.profile() as run:
        got = cuconv.convolve(x, h)
    assert [stage.name for stage in run.stages] == ["host_fft"]
    np.testing.assert_array_equal(got, by_python(x, h))


@pytest.mark.parametrize("dtypes", DTYPES)
@fewer(0.5)
@given(data=st.data(), rank=st.integers(1, 2), call=calls(), seed=seeds)
def test_every_dtype_and_option(backend, dtypes, data, rank, call, seed):
    x_shape, h_shape, axes = data.draw(any_shapes(rank))
    x, h = operands(*covering(x_shape, h_shape, axes, call["mode"]), dtypes, seed)
    if backend is CPU:
        check(backend, x, h, "fft", axes=axes, **call)
    else:
        with forced(LimbPlan):
            check(backend, x, h, axes=axes, **call)


@pytest.mark.parametrize("dtypes", DTYPES[:-1])
def test_the_ends_of_each_range(backend, dtypes):
    x, h = operands(60, 9, dtypes, 0)
    for array in x, h:
        array[::2], array[1::3] = np.iinfo(array.dtype).max, np.iinfo(array.dtype).min
    check(backend, x, h, "fft", fillvalue=np.iinfo(np.result_type(x, h)).max)


def test_the_largest_limbs_give_exact_sums(backend):
    """Constant operands meet the error bound's norms, and make the largest sums."""
    n, k = 60000, 50000
    ramp = np.minimum(np.minimum(np.arange(1, n + k), np.arange(n + k - 1, 0, -1)), k)
    for bits in 11, 12, 13:
        value = np.int32(-sum(1 << place + bits - 1 for place in (0, bits)))
        x, h = (backend.put(np.full(size, value)) for size in (n, k))
        got = backend.get(cuconv.convolve(x, h, method="fft"))
        np.testing.assert_array_equal(got, (ramp * int(value) ** 2).astype("int32"))


@given(bits=st.integers(5, 22), width=st.integers(2, 65), seed=seeds)
def test_limbs_add_up_to_their_value(bits, width, seed):
    limbs, half = Limbs(bits, width, 1, 64), 1 << bits - 1
    drawn = int(random_array((), "int64", seed)) >> max(64 - width, 0)
    for value in drawn, 2 ** (width - 1) - 1, -(2 ** (width - 1)):
        biased = (value + limbs.bias) % 2**64
        total = sum(((biased >> i) % (2 * half) - half) << i for i, _ in limbs.pairs)
        assert (total - value) % 2**64 == 0


def test_integers_of_four_axes_are_exact_under_a_transform(backend):
    check(backend, *operands((5, 6, 4, 7), (2, 3, 2, 3), "int64", 0), "fft")
