"""float32 keeps its accuracy on tensor cores, and NaN and Inf land where a plain sum puts them."""

import ml_dtypes
import numpy as np
import pytest

import cuconv
from tests.backends import TURING
from tests.layers.cases import forced, place

EPS = np.finfo("float32").eps


def hard_operands(kind, x_shape, weight_shape):
    rng = np.random.default_rng(0)
    draw = rng.random if kind == "positive" else rng.standard_normal
    x, weight = (draw(shape, dtype="float32") for shape in (x_shape, weight_shape))
    if kind.startswith("wide"):
        sizes = np.logspace(-15, 15, x_shape[1], dtype="float32").reshape(-1, *[1] * (x.ndim - 2))
        x *= sizes
        if kind == "wide, balanced":  # So that every channel counts in the sum.
            groups = x_shape[1] // weight_shape[1]
            grouped = weight.reshape(groups, -1, *weight_shape[1:])
            grouped /= sizes.reshape(groups, 1, -1, *sizes.shape[1:])
    return x, weight


# To multiply float32: a kernel, and which of its plans.
WAYS = {
    "mma.sync": ("implicit_gemm", lambda plan: not plan.policy.on_warpgroups),
    "warpgroups": ("implicit_gemm", lambda plan: plan.policy.on_warpgroups),
    "split-K": ("implicit_gemm", lambda plan: plan.splits > 1),
    "pipeline": ("pipelined_gemm", lambda plan: True),
    "gathering pipeline": ("pipelined_gemm", lambda plan: plan.gathers),
}
KINDS = ["zero-mean", "positive", "wide", "wide, balanced"]


def relative_error(got, want):
    return np.linalg.norm((got - want).ravel()) / np.linalg.norm(want.ravel())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("way", WAYS)
def test_a_long_float32_sum_is_within_four_eps(device, way, kind):
    x, weight = hard_operands(kind, (1, 128, 4, 8), (24, 128, 3, 3))
    want = cuconv.conv_nd(x.astype(float), weight.astype(float), padding=1)
    with forced(*WAYS[way]):
        exact = device.get(cuconv.conv_nd(device.put(x), weight, padding=1))
    with forced(WAYS[way][0]):
        rounded = device.get(cuconv.conv_nd(device.put(x), weight, padding=1, precision="tf32"))
    assert relative_error(exact, want) < 4 * EPS
    assert relative_error(rounded, want) < 2**-11
    assert device.limits.capability < 80 or relative_error(rounded, want) > 4 * EPS


@pytest.mark.parametrize("kind", KINDS)
def test_a_gpu_without_tf32_is_as_accurate(kind):
    x, weight = hard_operands(kind, (1, 512, 4, 8), (8, 512, 3, 3))
    want = cuconv.conv_nd(x.astype(float), weight.astype(float), padding=1)
    with forced("implicit_gemm", lambda plan: not plan.policy.on_tensor_cores):
        got = TURING.get(cuconv.conv_nd(TURING.put(x), weight, padding=1))
    assert relative_error(got, want) < 2 * EPS


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("x_shape", "weight_shape"),
    [
        ((8, 256, 28, 28), (256, 256, 3, 3)),
        ((64, 128, 28, 28), (128, 128, 3, 3)),
        ((1, 256, 6, 32, 32), (256, 256, 3, 3, 3)),
        ((8, 256, 56, 56), (64, 256, 1, 1)),
        ((4, 2048, 16, 16), (512, 2048, 1, 1)),
        ((8, 3, 224, 224), (64, 3, 7, 7)),
        ((2, 32, 128, 128), (64, 8, 3, 5)),
        ((4, 128, 4096), (128, 128, 7)),
        ((8, 96, 56, 56), (96, 1, 7, 7)),
    ],
)
def test_float32_is_within_twice_the_error_of_cudnn(kind, x_shape, weight_shape):
    torch = pytest.importorskip("torch")
    x, weight = (torch.from_numpy(a).cuda() for a in hard_operands(kind, x_shape, weight_shape))
    options = {"padding": weight_shape[-1] // 2, "groups": x_shape[1] // weight_shape[1]}
    convolve = getattr(torch.nn.functional, f"conv{x.ndim - 2}d")
    want = convolve(x.double(), weight.double(), **options).cpu().numpy()
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
        theirs = relative_error(convolve(x, weight, **options).cpu().numpy(), want)
    ours = relative_error(cuconv.conv_nd(x, weight, **options).cpu().numpy(), want)
    print(f"errors: cuconv {ours:.2e}, cuDNN {theirs:.2e}")
    assert ours <= max(2 * theirs, 4 * EPS)


def plain_sum(x, weight, stride, transposing):
    """One axis with no padding, a product at a time."""
    n, k = x.shape[-1], weight.shape[-1]
    x, weight = x.astype(float), weight.astype(float)
    with np.errstate(invalid="ignore"):
        if not transposing:
            windows = np.lib.stride_tricks.sliding_window_view(x, k, axis=1)[:, ::stride]
            return (windows * weight[:, :, None]).sum(axis=(1, 3))
        y = np.zeros((weight.shape[1], (n - 1) * stride + k))
        for tap in range(k):
            y[:, tap::stride][:, :n] += (x[:, None] * weight[:, :, tap, None]).sum(axis=0)
        return y


@pytest.mark.parametrize(
    ("dtype", "precision"),
    [("float32", "fp32"), ("float32", "tf32"), ("float16", "fp32"), (ml_dtypes.bfloat16, "fp32")],
    ids=["fp32", "tf32", "float16", "bfloat16"],
)
@pytest.mark.parametrize(
    ("kernel", "ins", "layout"),
    [
        ("implicit_gemm", 3, "contiguous"),
        ("implicit_gemm", 8, "channels-last"),
        ("pipelined_gemm", 3, "contiguous"),
        ("pipelined_gemm", 8, "channels-last"),
        ("resident_phases", 3, "contiguous"),
        ("direct_layer", 3, "contiguous"),
    ],
)
def test_non_finite_values_land_as_in_a_plain_sum(device, kernel, ins, layout, dtype, precision):
    rng, transposing = np.random.default_rng(0), kernel == "resident_phases"
    x = rng.integers(-2, 3, (ins, 64)).astype(dtype)
    weight = rng.integers(-2, 3, (ins, 5, 5) if transposing else (5, ins, 5)).astype(dtype)
    x[0, 0], x[-1, 9], x[1, 20], x[0, 30], x[2, 31] = np.nan, np.inf, -np.inf, np.inf, np.inf
    x[-1, 45] = np.nan
    if not transposing:
        weight[1, 1, 4] = np.inf
    function = cuconv.conv_transpose_nd if transposing else cuconv.conv_nd
    with forced(kernel, lambda plan: layout != "contiguous" or getattr(plan, "gathers", True)):
        y = function(place(device, x, layout, 0), weight, stride=2, precision=precision)
    want = plain_sum(x, weight, 2, transposing)
    np.testing.assert_array_equal(device.get(y).astype(float), want)
    np.testing.assert_array_equal(function(x, weight, stride=2).astype(float), want)


@pytest.mark.parametrize("way", ["mma.sync", "warpgroups", "pipeline"])
def test_an_infinity_keeps_its_sign_beside_any_low_part(device, way):
    """These are rounded up, down and not at all, so their low parts have either sign or none."""
    values = np.tile(np.float32([1 - 2**-15, 1 + 2**-15, 1, 3e15, -np.inf, np.inf, np.nan, 0]), 3)
    with forced(*WAYS[way]):
        y = cuconv.conv_nd(device.put(values[None]), values[:, None, None])
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(device.get(y), np.outer(values, values), rtol=4 * EPS)


@pytest.mark.parametrize("ins", [1, 80])
def test_zero_padding_is_multiplied_like_any_sample(backend, ins):
    weight = np.ones((1, ins, 2), "float32")
    weight[0, 0, 0] = np.inf
    y = cuconv.conv_nd(backend.put(np.ones((ins, 2), "float32")), weight, padding=1)
    np.testing.assert_array_equal(backend.get(y), [[np.nan, np.inf, np.inf]])
