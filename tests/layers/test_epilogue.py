"""Every plan applies `residual` and `activation`, and wrong ones are refused."""

from contextlib import nullcontext

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from tests.backends import EMULATED, GPU, Backend
from tests.data import fewer, random_array
from tests.emulator import H100, Emulator
from tests.epilogue import ACTIVATIONS, assert_finished, cancelling
from tests.layers import oracle
from tests.layers.cases import calls, forced, layouts, operands, place

HOPPER = Backend("emulator", Emulator(H100._replace(sm_count=2)))
LEAKY, LAST = ("leaky_relu", -0.3), {"layout": "channels-last"}
UP = {"transposing": True, "stride": 2, "padding": 1}


def check(backend, activation, x_shape, weight_shape, dtype, transposing=False, **options):
    """`residual_layout` is that of x unless it is given, and None is for no residual."""
    layout, out_layout = options.pop("layout", "contiguous"), options.pop("out_layout", None)
    residual_layout = options.pop("residual_layout", layout)
    x, weight, bias = operands(x_shape, weight_shape, dtype, transposing=transposing, **options)
    layer, axis = oracle.transposed if transposing else oracle.forward, x.ndim - weight.ndim + 1
    sums = layer((x if axis else x[None]).astype(float), weight.astype(float), **options)
    sums = (sums if axis else sums[0]) + bias.astype(float).reshape(-1, *[1] * (weight.ndim - 2))
    residual = cancelling(sums, dtype) if residual_layout else None
    if residual_layout:
        options["residual"] = place(backend, residual, residual_layout, axis)
    if out_layout:
        options["out"] = place(backend, np.zeros(sums.shape, dtype), out_layout, axis)

    function = cuconv.conv_transpose_nd if transposing else cuconv.conv_nd
    arrays = place(backend, x, layout, axis), backend.put(weight), backend.put(bias)
    with cuconv.profile() as run:
        y = backend.get(function(*arrays, activation=activation, **options))
    assert y.dtype == dtype
    assert_finished(y, sums, activation, residual)
    return [stage.name for stage in run.stages]


@fewer(0.5)
@given(st.data(), st.sampled_from([None, *ACTIVATIONS]), layouts, st.none() | layouts)
def test_any_layer_in_any_layout(backend, data, activation, residual_layout, out_layout):
    call = data.draw(calls(data.draw(st.integers(1, 2)), ins=(1, 3, 16), outs=(1, 8, 9)))
    call = {name: call[name] for name in call.keys() - {"weight_layout", "biased"}}
    dtype = data.draw(st.sampled_from(["float16", "float32"]))
    call |= {"residual_layout": residual_layout, "out_layout": out_layout}
    check(backend, activation, dtype=dtype, **call)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, "float64"])
@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_a_short_depthwise_layer_takes_one_launch(backend, activation, dtype):
    options = {"padding": "causal", "groups": 3}
    if dtype == "float64":
        options["residual_layout"] = None
    assert len(check(backend, activation, (2, 3, 64), (3, 1, 4), dtype, **options)) == 1


@pytest.mark.parametrize(
    ("kernel", "store", "activation", "weight_shape", "dtype", "options"),
    [
        ("implicit_gemm", None, "gelu", (9, 24, 3, 3), "float32", {}),
        ("implicit_gemm", None, "relu", (16, 24, 1, 1), "float16", LAST),
        ("resident_phases", None, "silu", (24, 9, 4, 4), "float16", UP),
        ("pipelined_gemm", "kChannels", "relu", (72, 24, 3, 3), "float16", LAST),
        ("pipelined_gemm", "kChannels", None, (24, 8, 4, 4), ml_dtypes.bfloat16, UP | LAST),
        ("pipelined_gemm", "kSingles", LEAKY, (70, 24, 1, 2), "float32", LAST),
        ("pipelined_gemm", "kPositions", "silu", (70, 24, 2, 2), "float32", {}),
        ("pipelined_gemm", "kPairs", "gelu", (24, 27, 4, 4), "float16", UP),
    ],
)
def test_a_gemm_applies_both_as_it_stores(
    device, kernel, store, activation, weight_shape, dtype, options
):
    device = HOPPER if store and device is not GPU else device
    with forced(kernel, lambda plan: plan.store == store if store else plan.splits == 1):
        stages = check(device, activation, (2, 24, 9, 13), weight_shape, dtype, **options)
    assert stages[-1] == kernel
    assert "copy_strided" not in stages


@pytest.mark.parametrize("options", [{}, LAST | {"out_layout": "reversed"}])
def test_a_split_sum_is_finished_once(device, options):
    with forced("implicit_gemm", lambda plan: plan.splits > 1):
        check(device, LEAKY, (3, 77, 5, 7), (19, 77, 3, 3), "float16", **options)


@pytest.mark.parametrize(
    ("kernel", "activation", "weight_shape", "dtype", "options"),
    [
        ("overlap_save", "silu", (12, 1, 40), "float16", {"groups": 12}),
        (None, LEAKY, (12, 2, 2), "float32", {"transposing": True, "stride": 3}),
        (None, LEAKY, (12, 1, 8), "float32", {"transposing": True, "stride": 4}),
    ],
    ids=["a transform", "gaps", "phases as channels"],
)
def test_other_plans_apply_both_once(backend, kernel, activation, weight_shape, dtype, options):
    with forced(kernel) if kernel and backend.name != "cpu" else nullcontext():
        check(backend, activation, (2, 12, 70), weight_shape, dtype, **options)


@pytest.mark.parametrize("dtype", ["int8", "complex64"])
def test_a_residual_of_any_dtype_may_be_broadcast_or_be_out(backend, dtype):
    arrays = list(map(backend.put, operands((2, 5, 9), (5, 4, 2), dtype, transposing=True)))
    plain = backend.get(cuconv.conv_transpose_nd(*arrays, stride=3))
    row = random_array(plain.shape[-1], plain.dtype)
    y = cuconv.conv_transpose_nd(*arrays, stride=3, residual=backend.broadcast(row, plain.shape))
    assert cuconv.conv_transpose_nd(*arrays, stride=3, residual=y, out=y) is y
    np.testing.assert_allclose(backend.get(y), plain + row + plain, 0, 1e-5)


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_extreme_sums(backend, activation):
    x = backend.put(np.array([[np.nan, np.inf, 1e30, -1e30]]))
    y = backend.get(cuconv.conv_nd(x, [[[1.0]]], activation=activation))
    last = 3e29 if isinstance(activation, tuple) else 0
    np.testing.assert_allclose(y, [[np.nan, np.inf, 1e30, last]])


@pytest.mark.parametrize(
    ("shape", "dtype", "error", "message"),
    [
        ((1, 3), "float32", ValueError, r"residual has shape \(1, 3\), .* has \(1, 1, 3\)"),
        ((1, 1, 3), "float16", TypeError, "residual has dtype float16, .* has float32"),
    ],
)
def test_a_wrong_residual_is_refused(shape, dtype, error, message):
    x, residual = (EMULATED.put(np.ones(*each)) for each in [((1, 1, 3), "f4"), (shape, dtype)])
    for function in cuconv.conv_nd, cuconv.conv_transpose_nd:
        with cuconv.profile() as run, pytest.raises(error, match=message):
            function(x, x[..., :1], residual=residual)
        assert not run.stages


@pytest.mark.parametrize(
    ("activation", "dtype", "error", "message"),
    [
        ("tanh", "float32", ValueError, "activation must be .*'silu'.* got activation='tanh'"),
        ("leaky_relu", "float32", ValueError, r"\('leaky_relu', slope\)"),
        (("leaky_relu", np.nan), "float32", ValueError, "finite slope"),
        (("relu", 0.1), "float32", ValueError, "activation must be"),
        ("relu", "int8", TypeError, "activation='relu' needs real floats.* int8"),
        ("silu", "complex64", TypeError, "activation='silu' needs real floats.* complex64"),
    ],
)
def test_a_wrong_activation_is_refused(activation, dtype, error, message):
    x = EMULATED.put(np.ones((1, 1, 3), dtype))
    for function in cuconv.conv_nd, cuconv.conv_transpose_nd:
        with cuconv.profile() as run, pytest.raises(error, match=message):
            function(x, x, activation=activation)
        assert not run.stages
