"""float32 as three float16 products, and the fallback that the GPU picks for data that needs it."""

import numpy as np
import pytest

import cuconv
from cuconv._base.spec import ArraySpec
from cuconv._layers.algorithms.repacking import SCALE_BYTES, Repacking, fits_flag, least_element
from cuconv._layers.algorithms.sources import Source
from cuconv._planning.op import Op
from cuconv._planning.run import run
from cuconv._runtime.memory import Table
from cuconv._runtime.strided_copy import copy_bits
from tests.backends import GPU
from tests.layers.cases import place
from tests.layers.test_pipeline import SMALL_HOPPER, pipelined

EPS = np.finfo("float32").eps
SHAPE = 3, 40, 6, 7


@pytest.fixture
def hopper(device):
    return device if device is GPU else SMALL_HOPPER


def _pixels(x, rng):
    return x * 10 ** rng.uniform(-6, 6, (len(x), 1, *x.shape[2:]))


def _with(x, place, value):
    x[place] = value
    return x


# Each kind of data, and whether it fits float16 parts.
DATA = {
    "noise": (lambda x, rng: x, True),
    "rectified": (lambda x, rng: np.maximum(x, 0), True),
    "silence": (lambda x, rng: 0 * x, True),
    "large": (lambda x, rng: 1e15 * x, True),
    "small": (lambda x, rng: 1e-12 * x, True),
    "a faint element": (lambda x, rng: _with(x, (1, 2, 3, 4), 1e-8), True),
    "huge": (lambda x, rng: 1e36 * x, False),
    "tiny": (lambda x, rng: 1e-30 * x, False),
    "pixels": (_pixels, False),
    "images": (lambda x, rng: x * np.array([1e-20, 1, 1e20])[:, None, None, None], False),
    "a quiet pixel": (lambda x, rng: _with(x, np.s_[1, :, 3, 4], 1e-8), False),
    "a quiet channel": (lambda x, rng: _with(x, np.s_[:, 5], 1e-8), False),
    "a lost element": (lambda x, rng: _with(x, (1, 2, 3, 4), 1e-14), False),
}


def data(kind, shape=SHAPE):
    rng = np.random.default_rng(0)
    return DATA[kind][0](rng.standard_normal(shape), rng).astype("float32")


class Verdict(Op):
    """Whether an operand of shape (positions, channels) fits, as x of a 3x3 layer."""

    names = ("x",)

    def check(self, options, device, x):
        return None, (ArraySpec.dense((1,), np.dtype("uint8")),)

    def bind(self, build, problem, x, verdict):
        (positions, channels), dtype = x.spec[:2]
        source = Source(dtype, 0, 0, (1, 1, 1, positions), (0, 0, 0, channels), 1, 0, channels, 1)
        box = Repacking.whole(source, 128, 256)
        copy, scale, partner = map(build.scratch, (box.nbytes, SCALE_BYTES, SCALE_BYTES))
        ones = build.buffer(Table.of(np.ones(x.spec.shape, dtype)))
        box.write_halves(build, ones, copy, partner, None, 1.0, False)
        box.write_halves(build, x, copy, scale, partner, least_element(9 * channels), True)
        copy_bits(build, fits_flag(scale), verdict)


def fits(backend, x):
    return bool(backend.get(run(Verdict(), None, [backend.put(x)]))[0])


@pytest.mark.parametrize("kind", DATA)
def test_only_data_that_needs_the_fallback_takes_it(device, kind):
    assert fits(device, np.moveaxis(data(kind), 1, -1).reshape(-1, SHAPE[1])) == DATA[kind][1]


@pytest.mark.parametrize(("value", "expected"), [(20, True), (1e4, False), (np.nan, False)])
def test_an_outlier_that_the_sample_misses_is_still_seen(device, value, expected):
    x = np.ones((257 * 128, 4), "float32")
    x[130, 1] = value
    assert fits(device, x) == expected


@pytest.mark.parametrize("kind", ["noise", "pixels"])
def test_the_fallback_gathers_from_channels_first_samples(hopper, kind):
    x, weight = data(kind, (2, 80, 12, 12)), data("noise", (24, 40, 3, 3)) / 9
    wide, options = [each.astype(float) for each in (x, weight)], {"padding": 1, "groups": 2}
    want, sizes = cuconv.conv_nd(*wide, **options), cuconv.conv_nd(*map(abs, wide), **options)
    with pipelined(lambda plan: plan.tries_halves and plan.may_gather):
        got = hopper.get(cuconv.conv_nd(hopper.put(x), weight, **options))
    assert (abs(got - want) <= 4 * EPS * sizes).all()


@pytest.mark.parametrize("of_weights", [False, True])
@pytest.mark.parametrize("kind", DATA)
def test_each_position_keeps_float32s_accuracy(hopper, kind, of_weights):
    x, weight = data(kind), data("noise", (24, SHAPE[1], 1, 2)) / 9
    if of_weights:
        x, weight = data("noise") / 99, data(kind, (3, SHAPE[1], 4, 5))
    wide = [each.astype(float) for each in (x, weight)]
    want, sizes = cuconv.conv_nd(*wide), cuconv.conv_nd(*map(abs, wide))
    with pipelined(lambda plan: plan.tries_halves and plan.tiling.columns <= 64):
        got = hopper.get(cuconv.conv_nd(place(hopper, x, "channels-last"), weight))
    assert (abs(got - want) <= 4 * EPS * sizes).all()


@pytest.mark.parametrize("kind", ["noise", "a faint element", "a lost element"])
def test_a_layer_that_picks_one_channel_keeps_the_bound_of_a_sum(hopper, kind):
    x = data(kind)
    weight = np.zeros((SHAPE[1], SHAPE[1], 3, 3), "float32")
    weight[:, :, 1, 1] = np.eye(SHAPE[1]) / 3
    with pipelined(lambda plan: plan.tries_halves and plan.tiling.columns <= 64):
        got = hopper.get(cuconv.conv_nd(place(hopper, x, "channels-last"), weight, padding=1))
    np.testing.assert_allclose(
        got, x.astype(float) * weight[0, 0, 1, 1], (weight[0].size + 8) * EPS
    )
