"""What the operators make of their arguments, and `use_lookup_table`."""

import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import cuconv
from tests.interop.kinds import PLACES
from tests.torch.cases import EXACT, MITCHELL_LIKE, ct, tensor, torch

nn = torch.nn
X, WEIGHT = torch.ones(2, 3, 8), torch.ones(4, 3, 2)


@pytest.mark.parametrize("place", PLACES)
def test_other_arguments_join_the_tensors(place):
    x, taps = tensor((5,), place, "float32"), tensor((2,), "cpu", "float32")
    assert ct.convolve(x, [0.1, 2]).dtype == torch.float32
    assert ct.convolve(np.array([1j]), x).dtype == torch.complex128
    assert ct.volterra_convolve(x, [1, taps]).device == x.device
    ct.convolve(taps, x).sum().backward()
    torch.testing.assert_close(taps.grad, x.sum().detach().cpu().expand(2))
    assert ct.conv_nd(X, WEIGHT, None, np.int64(2), np.array([[1, 2]])).shape == (2, 4, 5)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize(
    ("name", "weight_shape", "options"),
    [
        ("conv2d", (64, 64, 3, 3), {"padding": 1}),
        ("conv2d", (64, 1, 3, 3), {"groups": 64}),
        ("conv2d", (8, 64, 1, 1), {"stride": 2}),
        ("conv_transpose2d", (64, 8, 1, 2), {"stride": 3}),
    ],
)
def test_each_kind_of_plan_takes_tensors(place, layout, name, weight_shape, options):
    ours = ct.conv_nd if name == "conv2d" else ct.conv_transpose_nd
    shapes = (16, 64, 33, 32), weight_shape, (min(weight_shape[0], 8 if name[4] == "_" else 64),)
    x, weight, bias = (tensor(shape, place, "float32") for shape in shapes)
    operands = x.to(memory_format=layout)[:, :, 1:], weight, bias
    y = ours(*operands, **options).relu_()
    assert y.is_contiguous(memory_format=layout)
    want = getattr(nn.functional, name)(*(each.double() for each in operands), **options).relu()
    results = ([each, *torch.autograd.grad(each, operands, y.to(each))] for each in (y, want))
    for got, wanted in zip(*results, strict=True):
        torch.testing.assert_close(
            got, wanted.float(), rtol=0, atol=1e-5 * wanted.abs().max().item()
        )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ct.convolve([1], [2]), TypeError, "needs a tensor; got a list"),
        (lambda: ct.convolve(X, X, "half"), ValueError, "mode='half'"),
        (lambda: ct.correlate(X, X, max_lag=[1]), ValueError, "1 items for 3 correlated axes"),
        (lambda: ct.conv_nd(X, WEIGHT, stride=1.5), TypeError, "stride must be an int"),
        (lambda: ct.conv_nd(X, WEIGHT, padding=[(1, 2, 3)]), ValueError, "an item of padding"),
        (lambda: ct.conv_nd(X, WEIGHT[:, :2]), ValueError, "x has 3 channels"),
        (
            lambda: ct.conv_nd(X.to("meta"), WEIGHT[:, :2].to("meta")),
            ValueError,
            "x has 3 channels",
        ),
        (lambda: ct.conv_transpose_nd(X, WEIGHT, padding="same"), TypeError, "padding must be"),
        (lambda: ct.volterra_convolve(X, [X]), ValueError, r"kernels\[0\] is of order 0"),
        (lambda: ct.volterra_convolve(X, X), TypeError, "kernels must be a list"),
        (lambda: ct.sparse_conv(X, WEIGHT, X), TypeError, "kmap must be a KernelMap"),
        (lambda: ct.lut_conv(X, WEIGHT, EXACT, encoding="offset"), ValueError, "needs inv_scale"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_graph_whose_map_is_gone_says_so():
    handle = torch.tensor(cuconv.sparse_kernel_map([[0]], 1)._handle)
    with pytest.raises(ValueError, match="no longer exists"):
        torch.ops.cuconv.sparse_conv([X[0, :1], X[:1].mT], handle, 1, False, "auto", 4, "fp32")


def test_without_pytorch_the_import_says_what_to_install():
    script = "import sys; sys.modules['torch'] = None; import cuconv.torch"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ImportError: cuconv.torch needs PyTorch: pip install torch" in done.stderr


def make_model():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv3d(2, 4, 2, padding=1, padding_mode="circular"),
        nn.Flatten(2, 3),
        nn.Sequential(nn.Conv2d(4, 4, (2, 3), padding="same", groups=2, bias=False), nn.ReLU()),
        nn.ConvTranspose2d(4, 4, 1),
        nn.Flatten(2),
        nn.Conv1d(4, 3, 3, stride=2, dilation=2),
    )


convert = partial(ct.use_lookup_table, encoding="twos_complement", inv_scale=(40, 250))


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("place", PLACES)
def test_a_converted_model_is_a_trainable_copy(place):
    model, x = make_model().to(place), tensor((2, 2, 3, 4, 5), place, "float32")
    want = model(x)
    exact, rough = convert(model, EXACT), convert(model, MITCHELL_LIKE)
    assert torch.equal(model(x), want)
    assert list(exact.state_dict()) == list(model.state_dict())
    assert 0 < (exact(x) - want).abs().max() < 0.02
    assert not torch.equal(rough(x), exact(x))
    assert torch.equal(pickle.loads(pickle.dumps(rough))(x), rough(x))
    assert torch.equal(convert(rough, EXACT)(x), exact(x))

    torch.compiler.reset()
    y = torch.compile(rough, fullgraph=True, backend="aot_eager")(x)
    assert torch.equal(y, rough(x))
    y.sum().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in rough.parameters())
    assert all(parameter.grad is None for parameter in model.parameters())


def test_a_dict_converts_only_its_layers():
    table = cuconv.LookupTable(MITCHELL_LIKE, "twos_complement")
    scales = {"5": (30, [100, 200, 300]), "2.0": 50}
    model = ct.use_lookup_table(make_model(), table, encoding=None, inv_scale=scales)
    assert [name for name, each in model.named_modules() if hasattr(each, "table")] == ["2.0", "5"]
    x, layer = torch.randn(4, 9), model[5]
    want = ct.lut_conv(x, layer.weight, table, layer.bias, 2, 0, 2, inv_scale=scales["5"])
    assert torch.equal(layer(x), want)


class Shifted(nn.Conv2d):
    def forward(self, x):
        return super().forward(x + 1)


@pytest.mark.parametrize(
    ("model", "inv_scale", "error", "message"),
    [
        (nn.ModuleDict({"odd": Shifted(1, 1, 1)}), 1, TypeError, "layer 'odd' .* a Shifted"),
        (nn.Sequential(nn.LazyConv1d(1, 1)), 1, TypeError, "layer '0' .* a LazyConv1d"),
        (nn.Sequential(nn.Conv1d(1, 1, 1, dtype=torch.cfloat)), 1, TypeError, "'0' .*complex64"),
        (make_model(), {"3": 1}, TypeError, "layer '3' .* a ConvTranspose2d"),
        (make_model(), {"9": 1}, ValueError, "names '9'"),
        (make_model(), (1, [1, 2, 3, 4]), ValueError, "layer '5' .* 3 output channels"),
        (nn.ReLU(), 1, ValueError, "no Conv1d"),
    ],
)
def test_a_layer_that_cannot_be_converted_is_named(model, inv_scale, error, message):
    with pytest.raises(error, match=message):
        convert(model, EXACT, inv_scale=inv_scale)
