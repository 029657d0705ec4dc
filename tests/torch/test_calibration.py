"""`calibrate`, and linear layers on a table."""

import pytest

from tests.interop.kinds import PLACES
from tests.torch.cases import EXACT, ct, torch

nn, SIGNED = torch.nn, {"encoding": "twos_complement"}


def classifier():
    torch.manual_seed(0)
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(2), nn.Linear(36, 5))
    )


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("linear", [False, True])
def test_an_exact_table_stays_close_to_floats(place, linear):
    model, x = classifier().to(place), 300 * torch.randn(16, 3, 8, 8)
    model[0].weight.data[::2] *= 1e-3
    model[1].running_var[::2] = 1e-6
    before = {name: each.clone() for name, each in model.state_dict().items()}
    scales = ct.calibrate(model, ((batch, None) for batch in x.split(5)), **SIGNED, linear=linear)
    assert list(scales) == ["0", "4"][: 1 + linear]
    assert model.training
    torch.testing.assert_close(model.state_dict(), before)

    table = torch.tensor(EXACT, dtype=torch.float32)
    rough = ct.use_lookup_table(model.eval(), table, **SIGNED, inv_scale=scales, linear=linear)
    assert type(rough[4]).__name__ == "Lookup" * linear + "Linear"
    got, want = rough(x := x.to(place)), model(x)
    assert 1e-3 < (got - want).norm() / want.norm() < 0.03
    got.sum().backward()
    assert rough[4].weight.grad.any()


def test_a_table_of_zeros_leaves_a_linear_layer_its_bias():
    layer = nn.Linear(3, 2)
    rough = ct.use_lookup_table(layer, 0 * EXACT, **SIGNED, inv_scale=9, linear=True)
    for shape in (3,), (0, 3), (2, 4, 3):
        assert torch.equal(rough(torch.ones(shape)), layer.bias.expand(*shape[:-1], 2))


@pytest.mark.parametrize(
    ("percentile", "bits", "encoding", "steps"),
    [
        (100, 8, "offset", 127 / 1e4),
        (90, 4, "sign_magnitude", 15 / 9e3),
        (50, 8, "offset", 127 / 5e3),
    ],
)
def test_the_percentile_is_over_all_batches(percentile, bits, encoding, steps):
    batches = (-torch.arange(1.0, 10_001)).view(4, 1, -1)
    options = {"bits": bits, "encoding": encoding, "percentile": percentile}
    assert ct.calibrate(nn.Conv1d(1, 1, 1), list(batches), **options)[""][0] == pytest.approx(
        steps, 3e-3
    )


@pytest.mark.parametrize(
    ("batches", "options", "message"),
    [
        ([], SIGNED, "layer '0' got no finite input"),
        ([-torch.ones(1, 3, 8, 8)], {"encoding": "unsigned"}, "layer '0' has negative input"),
        ([], {**SIGNED, "bits": 9}, "bits=9"),
        ([], {**SIGNED, "percentile": 0}, "percentile"),
    ],
)
def test_bad_input_is_refused(batches, options, message):
    with pytest.raises(ValueError, match=message):
        ct.calibrate(classifier(), batches, **options)


def test_attention_is_not_left_exact_silently():
    model = nn.TransformerEncoderLayer(4, 1, 4)
    with pytest.raises(TypeError, match=r"'self_attn\.out_proj' cannot be converted"):
        ct.use_lookup_table(model, EXACT, **SIGNED, inv_scale=9, linear=True)
