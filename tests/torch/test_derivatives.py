"""A derivative is right or raises: nothing that needs one is read as a constant."""

import itertools

import numpy as np
import pytest

import cuconv
from cuconv.volterra import Model, Term
from tests.data import random_array
from tests.interop.kinds import PLACES
from tests.torch.cases import ALL_CASES, CASES, EXACT, TOP_LEVEL_CASES, ct, tensor, torch

pytestmark = pytest.mark.parametrize("place", PLACES)
forward_ad = torch.autograd.forward_ad
# PyTorch loads its forward mode through TorchScript, which it has deprecated.
loads_forward_mode = pytest.mark.filterwarnings("ignore:.*torch.jit.script")


FIRST_ORDER = [name for name in ALL_CASES if name.startswith(("volterra", "lut"))]
LINEAR = {name: case for name, case in CASES.items() if name not in FIRST_ORDER} | TOP_LEVEL_CASES


@loads_forward_mode
@pytest.mark.parametrize("name", LINEAR)
def test_derivatives_of_two_orders_in_both_modes(place, name):
    module = cuconv if name in TOP_LEVEL_CASES else ct
    function, operands = LINEAR[name].bind(module, place), LINEAR[name].operands(place)
    assert torch.autograd.gradcheck(function, operands, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, operands, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("name", ALL_CASES | TOP_LEVEL_CASES)
def test_a_top_level_function_gives_its_own_result_with_gradients(place, name):
    case = (ALL_CASES | TOP_LEVEL_CASES)[name]
    function, operands = case.bind(cuconv, place), case.operands(place)
    with torch.no_grad():
        want = function(*operands)
    got = function(*operands)
    torch.testing.assert_close(got, want, rtol=0, atol=1e-12)
    if name in ALL_CASES:
        others = case.bind(ct, place)(*operands)
        ours, theirs = (torch.autograd.grad(y, operands, want) for y in (got, others))
        assert all(map(torch.equal, ours, theirs))


def test_a_third_derivative(place):
    x = tensor(4, place)
    slope = ct.convolve(ct.convolve(x, x), x).sum()
    for _ in range(3):
        slope = torch.autograd.grad(slope, x, create_graph=True)[0][0]
    assert slope.item() == pytest.approx(6)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("mode", ["causal", "valid", "full"])
def test_a_model_has_a_gradient(place, mode, dtype):
    terms = [Term(), Term([0]), Term([1, 1], [-1]), Term([0], [], [2, 2]), Term([], [0], [0])]
    model = Model(terms, random_array(len(terms), "complex128"))
    assert torch.autograd.gradcheck(lambda x: model(x, mode, axis=0), tensor((6, 2), place, dtype))


@pytest.mark.parametrize("name", FIRST_ORDER)
def test_a_gradient_penalty_raises_where_it_is_missing(place, name):
    function, operands = ALL_CASES[name].bind(ct, place), ALL_CASES[name].operands(place)
    score = function(*operands).real.sum()
    (slope,) = torch.autograd.grad(score, operands[0], create_graph=True)
    torch.testing.assert_close(slope, torch.autograd.grad(score, operands[0], retain_graph=True)[0])
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        (score + slope.abs().sum()).backward()


def test_a_critic_with_a_gradient_penalty_gets_pytorchs_gradients(place):
    nn = torch.nn
    layers = nn.Conv2d(2, 4, 3, 2, 1), nn.SiLU(), nn.ConvTranspose2d(4, 2, 2), nn.Tanh()
    critic = nn.Sequential(*layers, nn.Conv2d(2, 1, 3, padding=1, padding_mode="reflect"))

    def gradients(model):
        x = tensor((3, 2, 7, 6), place)
        (slope,) = torch.autograd.grad((score := model(x)).sum(), x, create_graph=True)
        loss = score.mean() + (slope.flatten(1).norm(dim=1) - 1).square().mean()
        return torch.autograd.grad(loss, list(model.parameters()))

    critic = critic.to(place, torch.float64)
    torch.testing.assert_close(gradients(ct.convert(critic)), gradients(critic))


def test_the_registered_operator_has_a_second_derivative_too(place):
    def function(x, h):
        return torch.ops.cuconv.convolve([x, h], "full", "auto", None, "fill", 2.0, None, True)

    assert torch.autograd.gradgradcheck(function, (tensor(5, place), tensor(3, place)))


@loads_forward_mode
@pytest.mark.parametrize("module", [cuconv, ct], ids=["cuconv", "cuconv.torch"])
@pytest.mark.parametrize("name", FIRST_ORDER)
def test_a_tangent_raises_where_it_is_missing(place, name, module):
    function = ALL_CASES[name].bind(module, place)
    operands = [each.detach() for each in ALL_CASES[name].operands(place)]
    with forward_ad.dual_level():
        function(*operands)
        for index, operand in enumerate(operands):
            dual = forward_ad.make_dual(operand, torch.ones_like(operand))
            with pytest.raises(NotImplementedError, match="tangent"):
                function(*operands[:index], dual, *operands[index + 1 :])


@loads_forward_mode
def test_a_tangent_in_a_list_or_an_option_is_followed_or_raises(place):
    x = tensor(5, place).detach()
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.tensor(0.5), torch.tensor(1.0))
        tangent = forward_ad.unpack_dual(ct.convolve(x, [dual, 1.0])).tangent
        torch.testing.assert_close(tangent, torch.nn.functional.pad(x, (0, 1)))
        for call in (
            lambda: cuconv.convolve(x, [dual, 1.0]),
            lambda: ct.convolve(x, [1.0, 1.0], fillvalue=dual),
            lambda: cuconv.ndimage.sobel(forward_ad.make_dual(x, x)),
        ):
            with pytest.raises(NotImplementedError, match="tangent"):
                call()


@loads_forward_mode
@pytest.mark.parametrize("module", [cuconv, ct], ids=["cuconv", "cuconv.torch"])
@pytest.mark.parametrize("name", ["convolve bank", "conv_nd", "conv_nd activated", "sparse_conv"])
def test_the_transforms_of_torch_func(place, name, module):
    func, function = torch.func, CASES[name].bind(module, place)
    operands = [each.detach() for each in CASES[name].operands(place)]
    every = tuple(range(len(operands)))
    want = torch.autograd.functional.jacobian(function, tuple(operands))
    torch.testing.assert_close(func.jacfwd(function, every)(*operands), want)
    torch.testing.assert_close(func.jacrev(function, every)(*operands), want)

    def loss(*operands):
        return function(*operands).square().sum()

    hessian = torch.autograd.functional.hessian(loss, tuple(operands))[1][1]
    torch.testing.assert_close(func.hessian(loss, 1)(*operands), hessian)
    for index, mapped in itertools.product(every, (function, func.grad(loss, 1))):
        members = [operands[index], 1 - 2 * operands[index]]
        axes = tuple(-1 if other == index else None for other in every)
        given = [*operands[:index], torch.stack(members, -1), *operands[index + 1 :]]
        each = [mapped(*operands[:index], member, *operands[index + 1 :]) for member in members]
        torch.testing.assert_close(func.vmap(mapped, axes)(*given), torch.stack(each))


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
        ("input", lambda: cuconv.ndimage.sobel(x)),
        ("x", lambda: cuconv.signal.filtfilt([1, 1], 1, x)),
        ("in1", lambda: cuconv.convolve(x, [[1.0]], out=torch.empty_like(x))),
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
