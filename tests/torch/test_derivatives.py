"""A derivative is right or raises: nothing that needs one is read as a constant."""

import numpy as np
import pytest

import cuconv
from tests.interop.kinds import PLACES
from tests.torch.cases import ALL_CASES, EXACT, ct, tensor, torch

pytestmark = pytest.mark.parametrize("place", PLACES)
forward_ad = torch.autograd.forward_ad
# PyTorch loads its forward mode through TorchScript, which it has deprecated.
loads_forward_mode = pytest.mark.filterwarnings("ignore:.*torch.jit.script")


@pytest.mark.parametrize("name", ALL_CASES)
def test_a_gradient_penalty_raises(place, name):
    function, operands = ALL_CASES[name].bind(ct, place), ALL_CASES[name].operands(place)
    score = function(*operands).real.sum()
    (slope,) = torch.autograd.grad(score, operands[0], create_graph=True)
    torch.testing.assert_close(slope, torch.autograd.grad(score, operands[0], retain_graph=True)[0])
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        (score + slope.abs().sum()).backward()


def test_a_hessian_raises(place):
    x = tensor(5, place)
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        torch.autograd.functional.hessian(lambda v: ct.convolve(v, v).sum(), x)


def test_the_registered_operator_refuses_a_second_derivative_too(place):
    x, h = tensor(9, place), tensor(3, place)
    y = torch.ops.cuconv.convolve([x, h], "full", "auto", None, "fill", 0, None, True)
    (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        (y.sum() + slope.square().sum()).backward()


@loads_forward_mode
@pytest.mark.parametrize("module", [cuconv, ct], ids=["cuconv", "cuconv.torch"])
@pytest.mark.parametrize("name", ALL_CASES)
def test_a_tangent_raises(place, name, module):
    function = ALL_CASES[name].bind(module, place)
    operands = [each.detach() for each in ALL_CASES[name].operands(place)]
    with forward_ad.dual_level():
        function(*operands)
        for index, operand in enumerate(operands):
            dual = forward_ad.make_dual(operand, torch.ones_like(operand))
            with pytest.raises(NotImplementedError, match="tangent"):
                function(*operands[:index], dual, *operands[index + 1 :])


@loads_forward_mode
def test_a_tangent_in_a_list_an_option_or_a_backward_pass_raises(place):
    x = tensor(5, place)
    y = ct.convolve(x, [1.0])
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.tensor(0.5), torch.tensor(1.0))
        for call in (
            lambda: cuconv.convolve(x.detach(), [dual, 1.0]),
            lambda: ct.convolve(x, [dual, 1.0]),
            lambda: ct.convolve(x, [1.0, 1.0], fillvalue=dual),
            lambda: y.backward(forward_ad.make_dual(y.detach(), torch.ones_like(y))),
        ):
            with pytest.raises(NotImplementedError, match="tangent"):
                call()


@loads_forward_mode
@pytest.mark.parametrize("transform", ["grad", "jacfwd", "vmap"])
@pytest.mark.parametrize("module", [cuconv, ct], ids=["cuconv", "cuconv.torch"])
def test_a_transform_raises(place, transform, module):
    x = tensor((2, 5), place).detach()
    transformed = getattr(torch.func, transform)(lambda v: module.convolve(v, v).sum())
    with pytest.raises((NotImplementedError, ValueError), match=r"torch\.func|requires a gradient"):
        transformed(x)


def test_tensors_in_a_list_get_their_gradients(place):
    x, tap = torch.arange(4.0, device=place), torch.tensor(0.25, requires_grad=True)
    ct.convolve(x, [tap, 1 - 2 * tap, 0.5], "valid").sum().backward()
    assert tap.grad == (2 + 3) - 2 * (1 + 2)
    rows = [torch.ones(2, requires_grad=True, device=place) for _ in range(2)]
    ct.convolve(x.view(2, 2), rows, "valid").backward()
    assert [row.grad.tolist() for row in rows] == [[3, 2], [1, 0]]


def test_what_has_no_gradient_refuses_a_tensor_that_needs_one(place):
    x, weight = tensor((2, 9), place), tensor((2, 2, 3), place)
    learnt, scales = (torch.full(shape, 50.0, requires_grad=True) for shape in ((), (2,)))
    table = torch.tensor(EXACT, dtype=torch.float32, requires_grad=True)
    options = {"encoding": "twos_complement"}
    layer = torch.nn.Conv1d(2, 2, 3, device=place, dtype=x.dtype)
    layer = ct.use_lookup_table(layer, EXACT, **options, inv_scale=50)
    layer.inv_scale = 50.0, scales
    for name, call in [
        *(
            (
                "inv_scale",
                lambda scale=scale: ct.lut_conv(x, weight, EXACT, **options, inv_scale=scale),
            )
            for scale in (learnt, (learnt, 1), (1, scales), (1, [learnt, learnt]), scales)
        ),
        ("inv_scale", lambda: layer(x)),
        ("table", lambda: ct.lut_conv(x, weight, table, **options, inv_scale=50)),
        ("in2", lambda: cuconv.convolve(x.detach(), [[learnt, 1.0]])),
        ("window", lambda: cuconv.resample_poly(x.detach(), 1, 2, window=("kaiser", learnt))),
    ]:
        with pytest.raises(ValueError, match=f"{name} requires a gradient"):
            call()


@pytest.mark.parametrize("name", ALL_CASES)
def test_a_zero_tensor_is_a_gradient_of_zeros(place, name):
    """The gradient of `sgn` has no memory."""
    operands = ALL_CASES[name].operands(place, "float64")
    ALL_CASES[name].bind(ct, place)(*operands).sgn().sum().backward()
    assert not any(operand.grad.any() for operand in operands)


@pytest.mark.parametrize("module", [cuconv, ct], ids=["cuconv", "cuconv.torch"])
def test_any_other_tensor_without_memory_is_refused(place, module):
    x = torch.ones(2, 2, 9, device=place)
    freed = x[1:]
    x.untyped_storage().resize_(0)
    for each in x, freed:
        with pytest.raises(TypeError, match="no memory of its own"):
            module.conv_nd(each, torch.ones(2, 2, 3, device=place))


@pytest.mark.parametrize(("taps", "method"), [(1, "auto"), (3, "auto"), (3, "fft"), (600, "auto")])
def test_half_precision_rows_overflow_only_in_their_total(place, taps, method):
    x = torch.tensor([[256.0], [-256.0], [2**-10]], dtype=torch.float16, device=place).repeat(
        1, 1024
    )
    h = torch.ones(1, taps, dtype=torch.float16, device=place, requires_grad=True)
    y = ct.convolve(x, h, "full", method, axes=1)
    y.backward(torch.full_like(y, 512))
    np.testing.assert_allclose(h.grad.cpu(), 512, rtol=0.1)


def test_a_nan_reaches_only_the_taps_that_see_it(place):
    x, h = torch.ones(1000, device=place), torch.ones(200, device=place, requires_grad=True)
    x[0] = torch.nan
    ct.convolve(x, h, "valid").sum().backward()
    np.testing.assert_allclose(h.grad.cpu(), [801] * 199 + [np.nan], rtol=1e-6)


def test_a_lookup_layer_passes_nan_back(place):
    x, weight = tensor((1, 4), place), torch.full((1, 1, 1), torch.nan, device=place).double()
    ct.lut_conv(x, weight, EXACT, encoding="twos_complement", inv_scale=10).sum().backward()
    assert x.grad.isnan().all()
