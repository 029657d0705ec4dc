"""The public functions over their whole space of arguments, with the planner's own choices."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from tests.backends import CPU
from tests.data import fewer, random_array
from tests.layers.cases import DTYPES, calls, check, operands, place
from tests.layers.oracle import per_axis

CHANNELS = {"ins": (1, 2, 3, 5, 8), "outs": (1, 2, 3, 7, 17)}


@given(st.data(), st.integers(1, 3), st.sampled_from(DTYPES))
def test_up_to_three_axes(backend, data, rank, dtype):
    check(backend, dtype=dtype, **data.draw(calls(rank, **CHANNELS)))


@fewer(0.2)
@pytest.mark.parametrize("rank", [4, 5, 6])
@given(st.data(), st.sampled_from([((1, 2), (1, 2)), ((5,), (13,))]))
def test_more_axes(backend, rank, data, channels):
    check(backend, **data.draw(calls(rank, *channels, groups=(1, 2), longest=2)))


@fewer(0.5)
@given(st.data(), st.integers(1, 3))
def test_the_two_functions_are_adjoint(backend, data, rank):
    call = data.draw(calls(rank, transposing=True, **CHANNELS))
    y, weight, _ = operands(dtype="int64", **call)
    options = {name: call[name] for name in ("stride", "padding", "dilation", "groups")}
    back = cuconv.conv_transpose_nd(
        backend.put(y), weight, output_padding=call["output_padding"], **options
    )
    x = random_array(back.shape, "int64", 3)
    forth = backend.get(cuconv.conv_nd(backend.put(x), weight, **options))
    # Output padding beyond the stride makes room for outputs that y does not have.
    forth = forth[tuple(map(slice, y.shape))]
    assert (forth * y).sum() == (x * backend.get(back)).sum()


@pytest.mark.parametrize(
    ("padding", "options", "want"),
    [
        ("valid", {}, [321, 432, 543]),
        ("same", {}, [210, 321, 432, 543, 54]),
        ("same", {"stride": 2}, [210, 432, 54]),
        ("causal", {"dilation": 2}, [100, 200, 310, 420, 531]),
        (((0, 1),), {}, [321, 432, 543, 54]),
        (1, {"padding_mode": "reflect"}, [212, 321, 432, 543, 454]),
        (1, {"padding_mode": "replicate"}, [211, 321, 432, 543, 554]),
        ([1], {"padding_mode": "circular"}, [215, 321, 432, 543, 154]),
    ],
)
def test_padding(backend, padding, options, want):
    y = cuconv.conv_nd(backend.put([[1, 2, 3, 4, 5]]), [[[1, 10, 100]]], padding=padding, **options)
    assert backend.get(y).tolist() == [want]


def test_same_padding_puts_its_odd_unit_after_the_data(backend):
    y = cuconv.conv_nd(backend.put([[1, 2, 3]]), [[[1, 10]]], padding="same")
    assert backend.get(y).tolist() == [[21, 32, 3]]


@pytest.mark.parametrize("padding_mode", ["reflect", "replicate", "circular"])
@pytest.mark.parametrize("channels", [1, 9])
def test_padding_may_be_longer_than_the_input(backend, padding_mode, channels):
    check(backend, (channels, 3, 1), (9, channels, 2, 2), padding=7, padding_mode=padding_mode)


@pytest.mark.parametrize(
    ("stride", "extra", "dilation"), [(1, 2, 3), (3, 2, 1), (2, 3, 4), (7, 0, 1)]
)
def test_output_padding_and_outputs_that_no_tap_reaches(backend, stride, extra, dilation):
    options = {"stride": stride, "output_padding": extra, "dilation": dilation}
    check(backend, (2, 2, 5), (2, 3, 3), "float64", transposing=True, padding=1, **options)


def test_a_stride_with_many_phases(backend):
    check(backend, (2, 3, 3), (2, 1, 6, 6), transposing=True, stride=5, groups=2)


def test_one_item_serves_every_axis(backend):
    x, weight = backend.put(np.ones((1, 5, 5))), np.ones((1, 1, 2, 2))
    y = cuconv.conv_nd(x, weight, stride=[2], padding=np.array([1]), dilation=np.int8(1))
    assert backend.get(y).tolist() == [[[1, 2, 2], [2, 4, 4], [2, 4, 4]]]


@pytest.mark.parametrize(
    ("x_shape", "weight_shape", "forward", "transposed"),
    [
        ((0, 2, 8, 7), (2, 2, 3, 2), (0, 2, 3, 3), (0, 2, 17, 14)),
        ((3, 0, 8), (0, 0, 3), (3, 0, 3), (3, 0, 17)),
    ],
)
def test_empty_results(backend, x_shape, weight_shape, forward, transposed):
    x, weight = (backend.put(np.ones(shape, "float32")) for shape in (x_shape, weight_shape))
    assert backend.get(cuconv.conv_nd(x, weight, stride=2)).shape == forward
    assert backend.get(cuconv.conv_transpose_nd(x, weight, stride=2)).shape == transposed


@pytest.mark.parametrize(("x_shape", "ins"), [((1, 0, 2), 0), ((1, 3, 0), 3)])
def test_a_sum_of_nothing_is_the_bias(backend, x_shape, ins):
    x, weight = backend.put(np.ones(x_shape)), np.ones((2, ins, 1))
    padding = 1 - x_shape[-1] // 2
    assert backend.get(cuconv.conv_nd(x, weight, [4, 5], 1, padding)).tolist() == [[[4, 4], [5, 5]]]
    assert not backend.get(cuconv.conv_nd(x, weight, None, 1, padding)).any()


@pytest.mark.parametrize("transposing", [False, True])
@pytest.mark.parametrize(
    "x_shape", [(2, 4, 5, 6), (4, 5, 6), (2, 4, 1, 1), (2, 1, 5, 6), (2, 4, 9)]
)
def test_the_result_is_channels_last_if_x_is(backend, x_shape, transposing):
    rank = 1 if x_shape[-1] == 9 else 2
    ins = x_shape[-rank - 1]
    shapes = x_shape, ((ins, 8) if transposing else (8, ins)) + (3,) * rank
    options = {"transposing": transposing, "padding": 0 if transposing else 2}
    assert check(backend, *shapes, **options).flags.c_contiguous
    y = check(backend, *shapes, layout="channels-last", **options)
    assert np.moveaxis(y, -rank - 1, -1).flags.c_contiguous


@pytest.mark.parametrize("misaligned", range(3))
def test_any_operand_may_be_misaligned_after_an_aligned_call(device, misaligned):
    host = operands((2, 8, 12), (8, 8, 3), "float32")
    arrays = list(map(device.put, host))
    want = device.get(cuconv.conv_nd(*arrays))
    shifted = device.put(np.pad(host[misaligned].ravel().view("uint8"), (1, 0)))[1:]
    arrays[misaligned] = shifted.view("float32").reshape(host[misaligned].shape)
    np.testing.assert_array_equal(device.get(cuconv.conv_nd(*arrays)), want)


@pytest.mark.parametrize("layout", ["contiguous", "channels-last", "sliced", "reversed", "shifted"])
@pytest.mark.parametrize("groups", [1, 16])
def test_out_is_filled_and_returned(backend, layout, groups):
    x, weight, bias = operands((2, 16, 4, 8), (16, 16 // groups, 3, 3), "int32")
    want = cuconv.conv_nd(x, weight, bias, padding=1, groups=groups)
    out = place(backend, np.zeros_like(want), layout)
    assert cuconv.conv_nd(x, weight, bias, padding=1, groups=groups, out=out) is out
    np.testing.assert_array_equal(backend.get(out), want)


def test_out_may_overlap_any_operand(backend):
    x, weight, _ = operands((9, 9, 3), (9, 9, 3), "int32")
    want = cuconv.conv_nd(x, weight, x[0, :, 0], padding=1)
    for index in range(3):
        arrays = [backend.put(array) for array in (x, weight, x)]
        cuconv.conv_nd(*arrays[:2], arrays[2][0, :, 0], padding=1, out=arrays[index])
        np.testing.assert_array_equal(backend.get(arrays[index]), want)


@pytest.mark.parametrize("ins", [1, 9])
def test_broadcast_operands(backend, ins):
    x, weight, bias = operands((1, 1, 1, 8), (9, 1, 1, 3), "int32")
    shapes = (2, ins, 5, 8), (9, ins, 2, 3), (9,)
    views = list(map(backend.broadcast, (x, weight, bias[:1]), shapes))
    copies = map(np.ascontiguousarray, map(np.broadcast_to, (x, weight, bias[:1]), shapes))
    np.testing.assert_array_equal(backend.get(cuconv.conv_nd(*views)), cuconv.conv_nd(*copies))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_channels_that_are_shifts_of_one_signal(backend, dtype):
    signal, weight = np.arange(272).astype(dtype) % 5, np.ones((9, 16, 3), dtype)
    shape, strides = (16, 256), signal.strides * 2
    memory = backend.put(signal)
    if backend.name == "gpu":
        x = type(memory)(shape, dtype, memory.data, strides)
    else:
        x = np.lib.stride_tricks.as_strided(memory, shape, strides, subok=True)
        if backend.name == "emulator":
            x.emulator = memory.emulator
    want = cuconv.conv_nd(np.lib.stride_tricks.as_strided(signal, shape, strides).copy(), weight)
    np.testing.assert_array_equal(backend.get(cuconv.conv_nd(x, weight)), want)


def test_byte_swapped_read_only_host_operands(backend):
    x, weight, bias = operands((2, 3, 7), (4, 3, 2), "int16")
    swapped = [array.astype(">i2") for array in (x, weight, bias)]
    for array in swapped:
        array.flags.writeable = False
    out = backend.put(np.zeros((2, 4, 6), "int16"))
    assert cuconv.conv_nd(*swapped).dtype == "=i2"
    cuconv.conv_nd(*swapped, out=out)
    np.testing.assert_array_equal(backend.get(out), cuconv.conv_nd(x, weight, bias))


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "complex64", "uint8"], ids=str)
def test_lists_take_the_dtype_of_x(backend, dtype):
    y = backend.get(cuconv.conv_nd(backend.put(np.array([[1, 2, 3]], dtype)), [[[2, 1]]], [10]))
    assert y.tolist() == [[14, 17]]
    assert y.dtype == ("int32" if dtype == "uint8" else dtype)


def test_eight_bit_sums_wrap_at_32_bits(backend):
    x = backend.put(np.full((40_000, 1), 255, "uint8"))
    y = cuconv.conv_nd(x, np.full((1, 40_000, 1), 255, "uint8"))
    assert backend.get(y).item() == 40_000 * 255**2 - 2**32


@pytest.mark.parametrize("ins", [1, 70])
def test_a_huge_dilation_costs_no_memory(backend, ins):
    x, weight, _ = operands((ins, 4, 5), (2, ins, 3, 3), "int32")
    y = cuconv.conv_nd(backend.put(x), weight, padding="same", dilation=10**6)
    np.testing.assert_array_equal(backend.get(y), cuconv.conv_nd(x, weight[:, :, 1:2, 1:2]))


def test_the_host_path_works_in_blocks():
    check(CPU, (2, 6, 30, 40), (2, 6, 9, 31), padding="same", padding_mode="reflect")
    x, weight, _ = operands((32, 256, 256), (2, 32, 5, 5), "float32")
    tracemalloc.start()
    cuconv.conv_nd(x, weight, padding=2)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 * x.nbytes  # Unfolded whole, it would be 25 times x.


@given(st.data(), st.integers(1, 3), st.sampled_from(["float64", "complex128"]))
def test_pytorch_agrees(backend, data, rank, dtype):
    torch = pytest.importorskip("torch")
    call = data.draw(calls(rank, **CHANNELS))
    arrays = operands(dtype=dtype, **call)
    x, weight, bias = map(torch.from_numpy, arrays)
    options = {name: call[name] for name in ("stride", "dilation", "groups")}
    if call["transposing"]:
        options |= {name: call[name] for name in ("padding", "output_padding")}
    else:
        spans = [d * (k - 1) + 1 for d, k in zip(call["dilation"], weight.shape[2:], strict=True)]
        options["padding"] = per_axis(max(spans) // 2, rank)
    name = f"conv{'_transpose' * call['transposing']}"
    want = getattr(torch.nn.functional, f"{name}{rank}d")(x, weight, bias, **options)
    got = getattr(cuconv, f"{name}_nd")(*map(backend.put, arrays), **options)
    np.testing.assert_allclose(backend.get(got), want.numpy(), atol=1e-12, strict=True)
