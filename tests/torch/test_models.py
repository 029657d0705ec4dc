"""The modules, and `convert` with and without `fuse`."""

import copy
import io
import pickle
from unittest import mock

import pytest

import cuconv
from cuconv._layers.op import OwnedLayer
from tests.interop.kinds import PLACES
from tests.torch.cases import ct, tensor, torch

nn, functional = torch.nn, torch.nn.functional
places = pytest.mark.parametrize("place", PLACES)


class Network(nn.Module):
    """Most ways in which a layer meets its norm, its sum and its activation."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, 2, 1, bias=False), nn.BatchNorm2d(8), nn.ReLU()
        )
        self.body = nn.Sequential(
            nn.Conv2d(8, 8, (2, 3), padding="same", padding_mode="circular", groups=2),
            *(nn.BatchNorm2d(8, affine=False), nn.Dropout(), nn.Identity()),
        )
        self.shared, self.norm = nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8)
        self.up = nn.Sequential(
            *(nn.ConvTranspose2d(8, 4, 3, 2, 1, 1, groups=2), nn.BatchNorm2d(4), nn.LeakyReLU(0.3))
        )
        self.head, self.offset = nn.Conv2d(4, 2, 3), nn.Parameter(torch.randn(2, 1, 1))

    def forward(self, x):
        x = self.stem(x)
        y = self.body(x)
        y += x
        x = y.relu_()
        x = functional.silu(x + self.norm(self.shared(x)))
        y = self.shared(x)
        y += self.shared(-x)  # A ResNet's projection is the second term.
        x = y
        alias = y = self.shared(x)
        y += self.shared(x)
        x = functional.gelu(self.shared(alias * y), approximate="tanh")
        return functional.gelu(self.head(self.up(x)) + self.offset)


def network(place, dtype=torch.float64):
    torch.manual_seed(0)
    model = Network()
    with torch.no_grad():
        for name, values in model.state_dict().items():
            if "running" in name:
                values.uniform_(0.5, 1.5)
    return model.to(place, dtype).eval()


def images(place, dtype="float64"):
    return tensor((2, 3, 10, 12), place, dtype).detach()


def results(model, x):
    y = model(x := x.detach().requires_grad_())
    return y, *torch.autograd.grad(y.square().sum(), [x, *model.parameters()])


@places
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose"])
def test_a_module_starts_and_runs_as_pytorchs(place, rank, kind):
    options = {"stride": 2, "padding": 1, "groups": 2, "device": place, "dtype": torch.float64}
    options |= {"padding_mode": "reflect"} if kind == "Conv" else {"output_padding": 1}
    layers = []
    for make in getattr(ct.nn, f"{kind}Nd"), getattr(nn, f"{kind}{rank}d"):
        torch.manual_seed(0)
        layers.append(make(4, 6, (3, 2, 2)[:rank], **options))
    x = tensor((2, 4, *[5] * rank), place)
    torch.testing.assert_close(*(each.state_dict() for each in layers))
    torch.testing.assert_close(*(results(each, x) for each in layers))
    torch.testing.assert_close(pickle.loads(pickle.dumps(layers[0]))(x), layers[1](x))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((2, 2, 3), "tuple"), ((3, 2, (3,), 1, 0, 1, 2), "divide"), ((2, 2, (3,), (1, 1)), "stride")],
)
def test_a_bad_module_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        ct.nn.ConvNd(*arguments)


@places
def test_a_converted_model_trains_as_its_original_does(place):
    model = network(place).train()
    model.body[2].p = 0
    converted = ct.convert(model)
    assert converted.state_dict().keys() == model.state_dict().keys()
    assert type(model.head) is nn.Conv2d
    with cuconv.profile() as run:
        torch.testing.assert_close(results(converted, images(place)), results(model, images(place)))
    assert len(run.stages) >= 7


@places
def test_any_change_to_a_weight_is_seen_by_the_next_call(place):
    layer, x = ct.convert(nn.Conv1d(8, 8, 3, bias=False, device=place)), tensor((8, 9), place, "f4")
    with torch.no_grad():
        before = layer(x)
        layer.weight.data.mul_(2)
        assert torch.equal(layer(x), 2 * before)


def test_an_output_size_chooses_the_padding():
    layer, x = nn.ConvTranspose1d(2, 2, 3, 2), torch.ones(1, 2, 4)
    torch.testing.assert_close(ct.convert(layer)(x, [10]), layer(x, [10]))


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("fuse", [False, True])
@pytest.mark.parametrize("norm", [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm])
def test_computed_weights_and_hooks_are_kept(norm, fuse):
    model = nn.Sequential(norm(nn.Conv1d(2, 3, 3)), nn.Conv1d(3, 2, 1), nn.ReLU()).eval()
    model[2].register_forward_hook(lambda module, inputs, y: y + 1)
    with cuconv.profile() as run:
        torch.testing.assert_close(ct.convert(model, fuse=fuse)(x := torch.randn(2, 9)), model(x))
    assert len(run.stages) == 2


@places
def test_a_fused_model_gives_the_same_results_by_fewer_operators(place):
    model, x = network(place), images(place)
    fused = ct.convert(model, fuse=True)
    with torch.no_grad():
        torch.testing.assert_close(fused(x), model(x))
    torch.testing.assert_close(results(fused, x)[:2], results(model, x)[:2])
    assert [type(each).__name__ for each in fused.children()] == ["FusedConv"] * 10
    left = [node.target.__name__ for node in fused.graph.nodes if node.op == "call_function"]
    assert left == ["neg", "iadd", "mul", "gelu", "add", "gelu"]


@pytest.mark.parametrize("shape", [(), (3, 1), (2, 3, 4), (5, 2, 3, 4)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_fused_sum_may_broadcast_or_promote(shape, dtype):
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Conv1d(2, 3, 3, 2, 1)

        def forward(self, x, other):
            return torch.relu(other + self.layer(x))

    model, inputs = Block().eval(), (torch.randn(2, 2, 7), torch.randn(shape, dtype=dtype))
    with torch.no_grad():
        got, want = ct.convert(model, fuse=True)(*inputs), model(*inputs)
    torch.testing.assert_close(got, want, rtol=0, atol=1e-6)


@places
@torch.no_grad()
def test_a_fused_model_packs_its_weights_once_and_again_when_they_change(place):
    model, x = network(place, torch.float32), images(place, "float32")
    fused = ct.convert(model, fuse=True)
    with mock.patch("cuconv.torch._fused.OwnedLayer", wraps=OwnedLayer) as made:
        before = fused(x)
        with cuconv.profile() as run:
            assert torch.equal(fused(x), before)
    assert made.call_count == 10
    assert "pack_weights" not in [stage.name for stage in run.stages]
    for kept in copy.deepcopy(fused), pickle.loads(pickle.dumps(fused)):
        assert torch.equal(kept(x), before)
    model.head.weight.mul_(2)
    fused.load_state_dict(ct.convert(model, fuse=True).state_dict())
    torch.testing.assert_close(
        fused.double()(x.double()), model.double()(x.double()), rtol=0, atol=1e-5
    )


@places
@pytest.mark.parametrize("fuse", [False, True])
def test_autocast_compile_and_export(place, fuse):
    model, x = network(place, torch.float32), images(place, "float32")
    converted = ct.convert(model, fuse=fuse)
    torch.compiler.reset()
    with torch.no_grad():
        with torch.autocast(place, torch.bfloat16):
            got, want = converted(x), model(x)
            compiled = torch.compile(converted, fullgraph=True, backend="aot_eager")(x)
        torch.testing.assert_close(got, want, rtol=0, atol=0.03)
        torch.testing.assert_close(compiled, got, rtol=0, atol=0.03)
        torch.export.save(torch.export.export(converted, (x,)), file := io.BytesIO())
        program = torch.export.load(file)
        assert "aten.conv" not in str(program.graph)
        torch.testing.assert_close(program.module()(x), converted(x))


@pytest.mark.gpu
@pytest.mark.parametrize("fuse", [False, True])
def test_the_compilers_cuda_graphs_hold_the_layers(fuse):
    converted, x = ct.convert(network("cuda", torch.float32), fuse=fuse), images("cuda", "float32")
    torch.compiler.reset()
    compiled = torch.compile(converted, fullgraph=True, mode="reduce-overhead")
    with torch.no_grad():
        for gain in range(1, 5):
            want = converted(gain * x)
            with cuconv.profile() if gain == 4 else torch.no_grad() as run:
                torch.testing.assert_close(compiled(gain * x), want, rtol=1e-3, atol=1e-3)
    assert not run.stages  # A replay runs no Python.


@pytest.mark.gpu
def test_float32_follows_pytorchs_setting():
    layer = ct.convert(nn.Conv2d(64, 64, 3, device="cuda"))
    x, compiled = (
        torch.randn(8, 64, 32, 32, device="cuda"),
        torch.compile(layer, backend="aot_eager"),
    )
    for precision in "tf32", "fp32":
        want = ct.conv_nd(x, layer.weight, layer.bias, precision=precision)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=precision == "tf32"):
            assert torch.equal(layer(x), want)
            assert torch.equal(compiled(x), want)


@places
def test_checkpointing_and_ddp(place, tmp_path):
    model, x = network(place), images(place)
    converted, want = ct.convert(model), results(model, x)
    for use_reentrant in False, True:
        converted.zero_grad()
        checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
        y = checkpoint(converted, x.clone().requires_grad_(), use_reentrant=use_reentrant)
        y.square().sum().backward()
        torch.testing.assert_close([each.grad for each in converted.parameters()], list(want[2:]))
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        converted.zero_grad()
        nn.parallel.DistributedDataParallel(converted)(x).square().sum().backward()
    finally:
        torch.distributed.destroy_process_group()
    torch.testing.assert_close([each.grad for each in converted.parameters()], list(want[2:]))


class Subclass(nn.Conv1d):
    pass


class Branching(nn.Sequential):
    def forward(self, x):
        return super().forward(x) if x.sum() > 0 else x


class Functional(nn.Sequential):
    def forward(self, x):
        return functional.conv1d(super().forward(x), self[0].weight)


@pytest.mark.parametrize(
    ("make", "fuse", "message"),
    [
        (lambda conv: nn.Sequential(conv, Subclass(1, 1, 1)), False, "layer '1' cannot be"),
        (lambda conv: nn.Sequential(conv, nn.LazyConv1d(1, 1)), False, "layer '1' cannot be"),
        (lambda conv: nn.ReLU(), False, "no layer"),
        (lambda conv: nn.Sequential(conv), True, r"training mode\. Call model\.eval"),
        (lambda conv: Branching(conv).eval(), True, "cannot trace.*without fuse"),
        (lambda conv: Functional(conv).eval(), True, "'conv1d'.*cannot be converted"),
    ],
)
def test_nothing_is_skipped_silently(make, fuse, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ct.convert(make(nn.Conv1d(1, 1, 1)), fuse=fuse)


def test_a_fused_model_refuses_to_be_trained():
    with pytest.raises(RuntimeError, match="cannot be trained"):
        ct.convert(nn.Conv1d(1, 1, 1).eval(), fuse=True).train()(torch.ones(1, 1))
