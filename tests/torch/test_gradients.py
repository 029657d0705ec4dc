"""Gradients over the whole space of options, against PyTorch's own of a plain formula."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data import fewer
from tests.interop.kinds import PLACES
from tests.layers.cases import calls
from tests.torch.cases import EXACT, MITCHELL_LIKE, ct, tensor, torch

pytestmark = pytest.mark.parametrize("place", PLACES)
F = torch.nn.functional


def assert_derivatives_follow(function, operands):
    """Along a random direction, each gradient gives the slope of `Re sum(conj(g) * y)`."""
    y = function(*operands)
    g = tensor(y.shape, y.device, "complex128" if y.is_complex() else "float64", 7).detach()
    for index, gradient in enumerate(torch.autograd.grad(y, operands, g)):
        operand = operands[index].detach()
        assert (gradient.shape, gradient.dtype) == (operand.shape, operand.dtype)
        direction = tensor(operand.shape, y.device, str(operand.dtype)[6:], 8).detach()

        def value(step, index=index, operand=operand, direction=direction):
            moved = [*operands[:index], operand + step * direction, *operands[index + 1 :]]
            return (g.conj() * function(*moved)).real.sum().item()

        # Exact for a polynomial of degree up to 4.
        slope = (8 * (value(0.5) - value(-0.5)) - value(1) + value(-1)) / 6
        found = (gradient.conj() * direction).real.sum().item()
        assert found == pytest.approx(slope, rel=1e-9, abs=1e-9 * (1 + abs(value(1))))


dtypes = st.sampled_from(["float64", "float64", "complex128"])


@given(st.integers(1, 3).flatmap(lambda rank: calls(rank, (1, 3), (1, 2))), dtypes)
@fewer(0.75)
def test_any_layer(place, call, dtype):
    call = {key: value for key, value in call.items() if "layout" not in key and key != "biased"}
    x, weight = (
        tensor(call.pop("x_shape"), place, dtype),
        tensor(call.pop("weight_shape"), place, dtype, 1),
    )
    function = ct.conv_transpose_nd if call.pop("transposing") else ct.conv_nd
    channels = function(x, weight, **call).shape[x.ndim - weight.ndim + 1]
    operands = [x, weight, tensor((channels,), place, dtype, 2)]
    assert_derivatives_follow(lambda *operands: function(*operands, **call), operands)


@pytest.mark.parametrize(("length", "taps"), [(64, 4), (5000, 200), (3000, 3000), (9000, 9000)])
def test_long_filters_for_each_channel(place, length, taps):
    """On a GPU these are vectors, segments, one transform, and partitions."""
    if place == "cpu":
        length, taps = length // 8 + 8, taps // 8 + 4
    x, weight = tensor((4, 3, length), place), tensor((3, 1, taps), place, seed=1)
    for function in (
        lambda x, weight: ct.conv_nd(x, weight, padding="causal", groups=3),
        lambda x, weight: ct.convolve(x, weight.swapaxes(0, 1), "causal", axes=2),
        lambda x, weight: ct.convolve(x, weight.swapaxes(0, 1), "causal", axes=2, boundary="wrap"),
    ):
        assert_derivatives_follow(function, [x, weight])
        assert torch.autograd.gradcheck(function, [x, weight], fast_mode=True)


@pytest.mark.parametrize("activation", ["relu", "silu", "gelu", ("leaky_relu", 0.2)], ids=str)
def test_an_epilogue_is_the_same_with_and_without_a_graph(place, activation):
    shapes = (2, 3, 9), (3, 2, 4), (2,), (2, 2, 12)
    *arrays, residual = leaves = [tensor(shape, place, seed=n) for n, shape in enumerate(shapes)]
    name, *slope = (activation,) if isinstance(activation, str) else activation
    want = getattr(F, name)(F.conv_transpose1d(*arrays) + residual, *slope)
    got = ct.conv_transpose_nd(*arrays, activation=activation, residual=residual)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), leaves) for y in (got, want)))
    with torch.no_grad():
        got = ct.conv_transpose_nd(*arrays, activation=activation, residual=residual)
    torch.testing.assert_close(got, want)
    with pytest.raises(ValueError, match="residual has shape"):
        ct.conv_transpose_nd(*arrays, residual=residual[0])


@st.composite
def signal_calls(draw):
    rank, mode = draw(st.integers(1, 3)), draw(st.sampled_from(["full", "same", "valid"]))
    axes = draw(st.lists(st.integers(0, rank - 1), min_size=1, unique=True))
    sizes, batch = st.sampled_from([1, 2, 3, 4, 9]), st.sampled_from([(1, 2), (3, 1), (2, 2)])
    pairs = [draw(st.tuples(sizes, sizes) if axis in axes else batch) for axis in range(rank)]
    if mode == "valid":
        pairs = [sorted(pair) if axis in axes else pair for axis, pair in enumerate(pairs)]
    options = {
        "mode": mode,
        "axes": axes,
        "method": draw(st.sampled_from(["auto", "direct", "fft"])),
        "boundary": draw(st.sampled_from(["fill", "fill", "wrap", "symm", "reflect", "edge"])),
        "fillvalue": draw(st.sampled_from([0, 1.5])),
    }
    if draw(st.booleans()):
        options["max_lag"] = draw(st.none() | st.integers(0, 3))
    return list(zip(*pairs, strict=True))[:: draw(st.sampled_from([1, -1]))], options


@given(signal_calls(), dtypes, dtypes)
def test_any_signals(place, call, first_dtype, second_dtype):
    (first, second), options = call
    function = ct.correlate if "max_lag" in options else ct.convolve
    operands = [tensor(first, place, first_dtype), tensor(second, place, second_dtype, 1)]
    assert_derivatives_follow(lambda *operands: function(*operands, **options), operands)


@pytest.mark.parametrize("boundary", ["wrap", "symm", "reflect", "edge", "fill"])
def test_an_extension_may_be_longer_than_the_signal(place, boundary):
    for n in 1, 2, 3:
        operands = [tensor((n,), place), tensor((11,), place, seed=1)]
        options = {"boundary": boundary, "fillvalue": 2}
        assert_derivatives_follow(lambda x, h, o=options: ct.convolve(x, h, **o), operands)


@fewer(0.5)
@given(
    st.lists(st.lists(st.integers(1, 4), max_size=4), min_size=1, unique_by=len),
    st.sampled_from(["full", "same", "valid", "causal"]),
    st.none() | st.integers(1, 3),
    st.sampled_from([(9,), (2,), (5, 6)]),
    dtypes,
    dtypes,
)
def test_any_series(place, shapes, mode, band, x_shape, x_dtype, kernel_dtype):
    def function(x, *kernels):
        by_order = {kernel.ndim: kernel for kernel in kernels}
        return ct.volterra_convolve(x, list(map(by_order.get, range(5))), mode, band=band, axis=0)

    kernels = [tensor(shape, place, kernel_dtype, 1) for shape in shapes]
    assert_derivatives_follow(function, [tensor(x_shape, place, x_dtype), *kernels])


@pytest.mark.parametrize("weight_scale", [64, [32.0, 64.0, 128.0]])
def test_a_lookup_has_the_float_layers_gradients_at_the_dequantised_operands(place, weight_scale):
    operands = [
        tensor(shape, place, "float32", n)
        for n, shape in enumerate([(2, 4, 7, 6), (3, 4, 3, 3), (3,)])
    ]
    x, weight, bias = operands
    options = {"encoding": "twos_complement", "inv_scale": (128, weight_scale)}
    y = ct.lut_conv(x, weight, MITCHELL_LIKE, bias, 2, 1, **options)

    scales = 1 / torch.tensor(np.broadcast_to(weight_scale, 3), device=place).float()
    rounded = (
        torch.fake_quantize_per_tensor_affine(x, 1 / 128, 0, -128, 127),
        torch.fake_quantize_per_channel_affine(weight, scales, (0 * scales).int(), 0, -128, 127),
    )
    want = F.conv2d(*(each.double() for each in (*rounded, bias)), 2, 1).float()
    torch.testing.assert_close(ct.lut_conv(x, weight, EXACT, bias, 2, 1, **options), want)
    g = torch.randn_like(y)
    got, wanted = (torch.autograd.grad(result, operands, g) for result in (y, want))
    torch.testing.assert_close(got, wanted)
    assert (got[0] == 0).any()
    assert (got[1] == 0).any()


def test_a_small_network_trains_as_with_pytorchs_layers(place):
    x = tensor((8, 2, 12, 12), place, "float32").detach()
    target = x.roll(1, 3).abs()

    def train(conv, conv_transpose):
        shapes = (8, 2, 3, 3), (8,), (8, 2, 4, 4), (2,)
        weights = [(tensor(s, place, "float32", n) / 8).detach() for n, s in enumerate(shapes)]
        optimiser, losses = torch.optim.SGD([w.requires_grad_() for w in weights], 0.3), []
        for _ in range(40):
            y = conv_transpose(conv(x, *weights[:2], 2, 1).tanh(), *weights[2:], 2, 1)
            optimiser.zero_grad()
            (loss := F.mse_loss(y, target)).backward()
            optimiser.step()
            losses.append(loss.item())
        return losses

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        want = train(F.conv2d, F.conv_transpose2d)
    got = train(ct.conv_nd, ct.conv_transpose_nd)
    assert got[-1] < got[0] / 2
    np.testing.assert_allclose(got, want, rtol=1e-4)
    assert train(ct.conv_nd, ct.conv_transpose_nd) == got
