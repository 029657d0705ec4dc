"""A layer's gradients, against references that are layers themselves."""

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

import cuconv
from cuconv._layers import gradient, gradient_planner
from cuconv._layers.algorithms import gradient_gemm as plan
from cuconv._layers.algorithms import gradient_im2col
from cuconv._layers.op import LAYER
from cuconv._layers.problem import Options, checked_options
from cuconv._planning.run import run
from cuconv._primitives.gemm import Tile, choose_policy
from cuconv._primitives.wgrad_gemm import tiles_for
from tests.backends import CPU, EMULATED
from tests.data import fewer, random_array
from tests.emulator import H100
from tests.gradients.cases import DTYPES, SMALL, assert_sums_follow, name_of, variants
from tests.layers import oracle
from tests.layers.cases import calls, place
from tests.planning import planned_by


def weights_reference(x, g, weight_shape, stride, pads, dilation, groups):
    """A layer with the batch as its channels and g as its weights."""
    parts = [
        oracle.forward(part.swapaxes(0, 1), kernels.swapaxes(0, 1), dilation, pads, stride)
        for part, kernels in zip(np.split(x, groups, 1), np.split(g, groups, 1), strict=True)
    ]
    return np.concatenate(parts, 1).swapaxes(0, 1)[tuple(map(slice, weight_shape))]


def samples_reference(g, weight, x_shape, stride, pads, dilation, groups):
    full = oracle.transposed(g, weight, stride, 0, stride, groups, dilation)
    spans = (slice(before, before + n) for (before, _), n in zip(pads, x_shape[2:], strict=True))
    return full[:, :, *spans]


def check(backend, x_shape, weight_shape, dtype="float32", *, wanted=(False, True, True), **call):
    rank, transposing = len(weight_shape) - 2, call.get("transposing", False)
    stride, dilation = (oracle.per_axis(call.get(key, 1), rank) for key in ("stride", "dilation"))
    padding, groups, precision = (
        call.get("padding", 0),
        call.get("groups", 1),
        call.get("precision"),
    )
    settings = stride, padding, call.get("output_padding", 0), dilation, groups
    options = checked_options(transposing, *settings, "zeros", precision or "fp32")
    x, weight = random_array(x_shape, dtype), random_array(weight_shape, dtype, 1)
    g = random_array(run(LAYER, options, (x, weight, None, None)).shape, dtype, 2)

    layout, axis = call.get("layout", "contiguous"), x.ndim - rank - 1
    placed = (
        place(backend, g, call.get("g_layout", layout), axis),
        place(backend, x, layout, axis),
        place(backend, weight, call.get("weight_layout", layout)),
    )
    dx, dw, db = gradient.gradients(*placed, options, wanted)
    x, g = (array if axis else array[None] for array in (x, g))
    spans = [d * (k - 1) + 1 for d, k in zip(dilation, weight_shape[2:], strict=True)]
    rest = stride, oracle.pads_of(padding, x.shape[2:], spans, stride), dilation, groups
    pair, tf32 = ((g, x) if transposing else (x, g)), precision == "tf32"

    def by_weights(x, g):
        extra = [
            (before, after + step) for (before, after), step in zip(rest[1], stride, strict=True)
        ]
        return weights_reference(x, g, weight_shape, stride, extra, dilation, groups)

    def by_samples(g, weight):
        if transposing:
            return oracle.forward(g, weight, *rest)[tuple(map(slice, x.shape))]
        return samples_reference(g, weight, x.shape, *rest)

    assert_sums_follow(backend.get(dw), by_weights, pair, dtype, tf32)
    if wanted[0]:
        assert dx.shape == x_shape
        assert_sums_follow(backend.get(dx).reshape(x.shape), by_samples, (g, weight), dtype, tf32)
    if db is not None:
        assert_sums_follow(backend.get(db), lambda g: g.sum((0, *range(2, g.ndim))), [g], dtype)
    return dx, dw, db


def forced(tile, is_pipelined=False):
    def choose(geometry, limits):
        if is_pipelined and not limits.has_warpgroups:
            pytest.skip("needs a Hopper GPU")
        return plan.plan_with(geometry, tile, limits, is_pipelined)

    return planned_by(choose, gradient_planner)


def by_im2col(where=lambda plan: True, pick=0):
    def choose(geometry, limits):
        if not limits.has_warpgroups:
            pytest.skip("needs a Hopper GPU")
        found = list(filter(where, gradient_im2col.plans(geometry, limits)))
        if not found:
            reject()
        return gradient_im2col.cut(found[pick % len(found)], limits)

    return planned_by(choose, gradient_planner)


any_call = st.sampled_from([1, 2, 2, 3, 5]).flatmap(
    lambda rank: calls(
        rank, (1, 3, 8, 12), (1, 4, 8, 17), groups=(1, 1, 2, 8) if rank < 5 else (1,)
    )
)


@fewer(0.6)
@given(any_call, st.sampled_from(DTYPES), st.sampled_from(["fp32", "tf32"]), st.data())
def test_any_layers_weights(backend, call, dtype, precision, data):
    check(data.draw(variants(backend)), dtype=dtype, precision=precision, **call)


@given(any_call)
def test_any_layers_samples_on_the_host(call):
    check(CPU, dtype="float64", wanted=(True, True, False), **call)


@fewer(0.2)
@given(calls(2, (3, 8), (4, 8)))
def test_samples_on_a_gpu(device, call):
    check(device, wanted=(True, True, False), **call)


@pytest.mark.parametrize("layout", ["contiguous", "channels-last"])
@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_each_dtype_in_vectors(device, dtype, layout):
    device = SMALL if device is EMULATED else device
    check(device, (3, 8, 9, 16), (16, 8, 3, 1), dtype, padding=(1, 0), layout=layout)


def _tiles(dtype):
    dtype = np.dtype(dtype)
    return [(dtype.name, t) for t in tiles_for(choose_policy(dtype, dtype, dtype, False, H100))]


@pytest.mark.parametrize(("dtype", "tile"), _tiles("float16") + _tiles("float32")[-3:], ids=str)
def test_each_tile_with_a_row_and_a_column_to_spare(device, dtype, tile):
    layouts = {"layout": "channels-last", "g_layout": "contiguous"} if tile.across % 4 else {}
    with forced(tile) as run:
        check(
            device, (2, tile.rows + 1, 35), (tile.columns + 1, tile.rows + 1, 1), dtype, **layouts
        )
    assert [stage.name for stage in run.stages][-2:] == ["weight_gradient", "reduce_partials"]


@pytest.mark.parametrize(
    ("across", "x_shape", "weight_shape", "options"),
    [
        (16, (2, 32, 8, 12), (129, 32, 3, 2), {"padding": "same"}),
        (8, (3, 5, 131), (64, 5, 26), {"stride": 2}),
        (4, (1, 6, 70), (66, 3, 5), {"groups": 2}),
        (4, (2, 62, 7, 3), (62, 8, 4, 4), {"transposing": True, "stride": 2, "groups": 2}),
    ],
)
def test_the_pipeline(device, across, x_shape, weight_shape, options):
    with forced(Tile(8, 1, 1, across), is_pipelined=True) as run:
        db = check(SMALL if device is EMULATED else device, x_shape, weight_shape, **options)[2]
    assert "pipelined_gradient" in [stage.name for stage in run.stages]
    assert (db is None) == ("transposing" in options)


@pytest.mark.parametrize("layout", ["contiguous", "channels-last"])
@pytest.mark.parametrize(
    ("x_shape", "weight_shape", "dtype", "options"),
    [
        ((2, 33, 19, 9), (33, 1, 7, 7), "float16", {"padding": 3, "groups": 33}),
        ((1, 6, 29, 21), (4, 3, 9, 11), "float32", {"stride": 2, "groups": 2, "padding": 1}),
        ((3, 2, 4, 13, 8), (2, 1, 2, 3, 3), "float64", {"dilation": 2, "groups": 2}),
        ((3, 2, 64), (2, 1, 4), "float16", {"padding": "causal", "groups": 2}),
        ((2, 2, 11, 24), (2, 1, 3, 11), "float32", {"padding": "same", "groups": 2}),
        ((5, 3, 9000), (6, 1, 17), "float32", {"padding": "causal", "groups": 3}),
    ],
)
def test_narrow_groups_are_summed_directly(device, x_shape, weight_shape, dtype, options, layout):
    device = SMALL if device is EMULATED else device
    with cuconv.profile() as run:
        check(device, x_shape, weight_shape, dtype, layout=layout, **options)
    assert run.stages[-2].name == "direct_gradient"


def test_a_nan_reaches_only_the_taps_that_see_it(backend):
    x, g = np.ones((1, 1, 13, 4), np.float32), np.ones((1, 1, 11, 2), np.float32)
    x[0, 0, 12, 0] = np.nan
    arrays = map(backend.put, (g, x, np.ones((1, 1, 3, 3), np.float32)))
    options = Options(False, 1, 0, 0, 1, 1, "zeros", "fp32")
    dw = backend.get(gradient.gradients(*arrays, options, (False, True, True))[1])
    np.testing.assert_array_equal(dw[0, 0], [[22] * 3, [22] * 3, [np.nan, 22, 22]])


def test_gradients_are_laid_out_as_their_arrays(backend):
    call = {"layout": "channels-last", "wanted": (True, True, False)}
    dx, dw, _ = check(backend, (2, 4, 5, 6), (3, 4, 2, 2), **call)
    assert (dx.strides, dw.strides) == ((480, 4, 96, 16), (64, 4, 32, 16))


def test_an_empty_batch_gives_zeros(backend):
    g, x, weight = (backend.put(np.ones(shape)) for shape in ((0, 2, 3), (0, 1, 4), (2, 1, 2)))
    options = Options(False, 1, 0, 0, 1, 1, "zeros", "fp32")
    dx, dw, _ = gradient.gradients(g, x, weight, options, (True, True, False))
    assert dx.shape == x.shape
    np.testing.assert_array_equal(backend.get(dw), np.zeros((2, 1, 2)))


def test_too_many_positions_are_refused():
    x, weight = EMULATED.broadcast(1.0, (2**16, 1, 2**15)), EMULATED.put(np.ones((1, 1, 1)))
    options = Options(False, 1, 0, 0, 1, 1, "zeros", "fp32")
    with pytest.raises(ValueError, match="2,147,483,648 output positions"):
        gradient.gradients(x, x, weight, options, (False, True, True))
