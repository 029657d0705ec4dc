"""`use_lookup_table` converts a layer or refuses it, and never leaves it exact."""

import numpy as np
import pytest

from tests.torch.cases import ct, torch

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
X = torch.ones(1, 3, 4, 4)


def layer():
    return torch.nn.Conv2d(3, 3, 1, bias=False)


def patched(name):
    module = layer()
    setattr(module, name, getattr(module, name))
    return module


def wrapped():
    module = torch.nn.Sequential(layer())
    forward = module.forward
    module.forward = lambda x: forward(x)
    return module


def convert(module):
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 3, 1), module)
    return ct.use_lookup_table(model, np.zeros((4, 4), int), encoding="unsigned", inv_scale=50)


@pytest.mark.parametrize(
    "make",
    [
        lambda: patched("forward"),
        lambda: patched("_conv_forward"),
        wrapped,
        lambda: torch.jit.script(layer()),
        lambda: torch.jit.trace(torch.nn.Sequential(layer()), X),
        lambda: torch.jit.freeze(torch.jit.script(layer().eval())),
        lambda: torch.export.export(layer(), (X,)).module(),
    ],
    ids=["forward", "_conv_forward", "parent", "scripted", "traced", "frozen", "exported"],
)
def test_a_layer_that_would_stay_exact_is_refused(make):
    with pytest.raises(TypeError, match=r"layer '1.*cannot be converted"):
        convert(make())


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.nn.Sequential(layer(), torch.jit.script(torch.nn.ReLU())),
        lambda: torch.fx.symbolic_trace(torch.nn.Sequential(layer())),
        lambda: torch.compile(torch.nn.Sequential(layer()), backend="eager"),
    ],
    ids=["scripted activation", "fx", "compiled"],
)
def test_a_table_of_zeros_gives_zeros(make):
    assert not convert(make())(X).any()
