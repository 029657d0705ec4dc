"""What every operator owes to PyTorch: right gradients, a true fake, and a graph without breaks."""

import pytest

import cuconv
from tests.interop.kinds import PLACES
from tests.sparse.cases import random_cloud
from tests.torch.cases import ALL_CASES, CASES, ct, tensor, torch

pytestmark = pytest.mark.parametrize("place", PLACES)


def forward_and_backward(function, operands):
    y = function(*operands)
    g = torch.linspace(-1, 2, y.numel(), device=y.device).reshape(y.shape).to(y.dtype)
    return y, *torch.autograd.grad(y, operands, g)


@pytest.mark.parametrize("name", ALL_CASES)
def test_the_result_is_that_of_the_plain_function(place, name):
    case = ALL_CASES[name]
    y = case.bind(ct, place)(*case.operands(place))
    with torch.no_grad():
        plain = case.bind(cuconv, place)(*case.operands(place))
        assert torch.equal(case.bind(ct, place)(*case.operands(place)), plain)
    torch.testing.assert_close(y, plain, rtol=0, atol=case.rounding)
    y.relu_() if not y.is_complex() else y.mul_(2)  # A result is no view, and may be written.


@pytest.mark.parametrize("name", CASES)
def test_gradcheck(place, name):
    assert torch.autograd.gradcheck(CASES[name].bind(ct, place), CASES[name].operands(place))


class _Recorder(torch.overrides.TorchFunctionMode):
    """Notes each call of one of cuconv's operators."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if getattr(function, "namespace", "") == "cuconv":
            self.calls.append((function, args))
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("name", ALL_CASES)
def test_opcheck(place, name):
    function = ALL_CASES[name].bind(ct, place)
    with _Recorder() as recorder:
        y = function(*ALL_CASES[name].operands(place))
    ((operator, (operands, *options)),) = recorder.calls
    torch.library.opcheck(operator, (operands, *options))

    backward = getattr(torch.ops.cuconv, f"{name.split()[0]}_backward").default
    arguments = y.detach(), [each.detach() for each in operands], [True] * len(operands), *options
    torch.library.opcheck(backward, arguments, test_utils=("test_schema", "test_faketensor"))


@pytest.mark.parametrize("name", ALL_CASES)
def test_a_compiled_graph_gives_the_eager_bits(place, name):
    function, operands = ALL_CASES[name].bind(ct, place), ALL_CASES[name].operands(place)
    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    results = (forward_and_backward(each, operands) for each in (compiled, function))
    assert all(map(torch.equal, *results))


@pytest.mark.parametrize("name", ALL_CASES)
def test_each_gradient_can_be_had_alone(place, name):
    function, operands = ALL_CASES[name].bind(ct, place), ALL_CASES[name].operands(place)
    for index, want in enumerate(forward_and_backward(function, operands)[1:]):

        def of_one(operand, index=index):
            others = [each.detach() for each in operands]
            return function(*others[:index], operand, *others[index + 1 :])

        torch.testing.assert_close(forward_and_backward(of_one, [operands[index]])[1], want)


@pytest.mark.parametrize("name", ALL_CASES)
def test_autocast(place, name):
    """Layers run in the low precision, as PyTorch's do, and the rest keep their dtypes."""
    case = ALL_CASES[name]
    function, operands = case.bind(ct, place), case.operands(place, "float32")
    wanted = forward_and_backward(function, operands)
    with torch.autocast(place, torch.bfloat16):
        y, *gradients = forward_and_backward(function, operands)
    assert y.dtype == (torch.bfloat16 if "_nd" in name or "sparse" in name else torch.float32)
    for got, want in zip([y.float(), *gradients], wanted, strict=True):
        torch.testing.assert_close(got, want, rtol=0, atol=0.03 * want.abs().max().item())


def test_inductor_takes_a_network_of_any_size(place):
    """It also checks every result's strides against the fake's."""
    weight, taps = tensor((4, 4, 3, 2), place, "float32"), tensor((1, 1, 1, 3), place, "float32")

    def network(x, weight, taps):
        x = ct.conv_transpose_nd(ct.conv_nd(x, weight, stride=2, padding="same"), weight, stride=2)
        return ct.volterra_convolve(ct.convolve(x, taps, axes=3), [None, None, weight[0, 0]])

    torch.compiler.reset()
    compiled = torch.compile(network, fullgraph=True, dynamic=True)
    for shape, stance in ((5, 4, 11, 17), "default"), ((6, 4, 15, 23), "fail_on_recompile"):
        x = tensor(shape, place, "float32").to(memory_format=torch.channels_last).detach()
        operands = x.requires_grad_(), weight, taps
        with torch.compiler.set_stance(stance):
            got = forward_and_backward(compiled, operands)
        torch.testing.assert_close(got, forward_and_backward(network, operands))


def test_a_compiled_graph_takes_new_maps_and_keeps_each_for_its_backward_pass(place):
    def down_and_up(x, weights, kmap):
        return ct.sparse_conv(ct.sparse_conv(x, weights, kmap), weights, kmap.T)

    def make_map(rows):
        coords = torch.tensor(random_cloud(rows, (20, 20), rows), device=place)
        kmap = cuconv.sparse_kernel_map(coords, 2, stride=2)
        assert kmap.T.T is kmap  # The first access cannot be compiled.
        return kmap

    torch.compiler.reset()
    compiled = torch.compile(down_and_up, fullgraph=True, backend="aot_eager")
    for rows in 30, 50, 70, 90:
        operands = tensor((rows, 3), place), tensor((2, 2, 3, 3), place)
        with torch.compiler.set_stance("default" if rows < 70 else "fail_on_recompile"):
            got, want = (
                forward_and_backward(lambda *t, f=f, rows=rows: f(*t, make_map(rows)), operands)
                for f in (compiled, down_and_up)
            )
        assert all(map(torch.equal, got, want))
