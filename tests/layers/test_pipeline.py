"""Hopper's pipelined plan, with any tiling that the planner offers, against the reference."""

import math
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from benchmarks.cases.layers import Layer
from cuconv._layers import planner as plan
from cuconv._layers.algorithms import sources
from cuconv._layers.algorithms.tiling import COLUMN_COUNTS
from tests.backends import GPU, Backend
from tests.data import fewer, random_array
from tests.emulator import H100, Emulator
from tests.layers.cases import calls, check, forced, kernels_of_plan, place
from tests.layers.oracle import assert_follows_reference
from tests.nvrtc import compile_for

# So few SMs that a block has several tasks.
SMALL_HOPPER = Backend("emulator", Emulator(H100._replace(sm_count=2)))
KINDS = {
    "float16": {"dtype": "float16"},
    "bfloat16": {"dtype": ml_dtypes.bfloat16},
    "tf32": {"dtype": "float32", "precision": "tf32"},
    "fp32": {"dtype": "float32"},
}
LAST = {"layout": "channels-last", "weight_layout": "channels-last"}
kinds = st.sampled_from(list(KINDS.values()))
picks = st.integers(0, 999)


@pytest.fixture
def hopper(device):
    return device if device is GPU else SMALL_HOPPER


def pipelined(where=lambda plan: True, pick=0):
    return forced("pipelined_gemm", where, pick)


@given(st.data(), st.sampled_from([1, 2, 2, 3]), kinds, picks)
def test_any_layer(hopper, data, rank, kind, pick):
    call = data.draw(calls(rank, ins=(1, 3, 8, 16, 21), outs=(1, 7, 8, 16), groups=(1, 1, 2)))
    with pipelined(pick=pick):
        check(hopper, **kind, **call)


@fewer(0.5)
@given(st.data(), st.sampled_from([1, 1, 2]), kinds, picks)
def test_channels_around_a_chunk_and_a_tile(hopper, data, rank, kind, pick):
    channels = {"ins": (31, 32, 33, 64, 65, 72), "outs": (63, 64, 65, 128, 136)}
    call = data.draw(calls(rank, **channels, groups=(1, 1, 2), longest=40 // rank**2))
    with pipelined(pick=pick):
        check(hopper, **kind, **call)


@pytest.mark.parametrize("is_strip", [False, True])
@pytest.mark.parametrize("row_bytes", [64, 128])
@pytest.mark.parametrize(
    ("kind", "layout", "store"),
    [
        ("float16", "channels-last", "kChannels"),
        ("bfloat16", "contiguous", "kPositions"),
        ("tf32", "channels-last", "kSingles"),
        ("fp32", "contiguous", "kPositions"),
    ],
)
def test_each_store_swizzle_and_order_of_columns(hopper, kind, layout, store, row_bytes, is_strip):
    def wanted(plan):
        form = plan.store, plan.row_bytes, plan.tiling.is_strip, plan.consumers.warpgroups
        return form == (store, row_bytes, is_strip, 2)

    layouts = {"layout": layout, "weight_layout": layout}
    with pipelined(wanted):
        check(
            hopper,
            (1, 40, 11, 16 - 2 * (not is_strip)),
            (72, 40, 2, 3),
            **KINDS[kind],
            **layouts,
            padding=1,
        )


@fewer(0.4)
@given(st.data(), st.sampled_from([1, 2]), kinds, picks)
def test_pairs_of_phases(hopper, data, rank, kind, pick):
    call = data.draw(calls(rank, ins=(3, 16), outs=(8, 13, 72), groups=(1,), transposing=True))
    stride, taps = data.draw(st.sampled_from([(2, 2), (2, 4), (2, 6), (4, 8), (4, 2)]))
    last = {
        "weight_shape": taps,
        "stride": stride,
        "dilation": data.draw(st.sampled_from([1, 1, 3])),
        "padding": data.draw(st.integers(0, 1)),
        "output_padding": data.draw(st.sampled_from([0, 0, 1])),
        "x_shape": data.draw(st.integers(3, 40)),
    }
    call |= {name: (*call[name][:-1], value) for name, value in last.items()}
    with pipelined(lambda plan: plan.tiling.phases == 2, pick):
        check(hopper, **kind, **call)


@pytest.mark.parametrize("kind", ["float16", "fp32"])
def test_pairs_stored_together(hopper, kind):
    options = {"transposing": True, "stride": 2, "padding": 1, "groups": 2}
    with pipelined(lambda plan: plan.store == "kPairs"):
        check(hopper, (2, 16, 5, 9), (16, 27, 4, 4), **KINDS[kind], **options)


@pytest.mark.parametrize("length", [255, 256, 257])
def test_lengths_around_the_widest_tile(hopper, length):
    with pipelined(lambda plan: plan.tiling.columns == (256 if length < 257 else 160)):
        check(hopper, (16, length), (65, 16, 1), "float16")


@pytest.mark.parametrize(
    ("x_shape", "weight_shape", "options"),
    [
        ((2, 8, 400), (8, 8, 131), {"padding": 2}),
        ((1, 8, 900), (8, 8, 3), {"dilation": 300, "padding": 20}),
        ((3, 8, 40, 50), (8, 8, 2, 3), {"stride": (16, 9)}),
        ((2, 8, 21, 30), (8, 8, 1, 2), {"stride": (3, 4), "dilation": 2, "padding": (2, 1)}),
        ((1, 8, 2, 9), (8, 8, 1, 1), {"stride": (7, 1), "padding": (4, 0)}),
        ((2, 8, 9), (8, 8, 20), {"stride": 10, "padding": 5, "transposing": True}),
    ],
    ids=["long", "dilated", "past the engine's step", "thinned", "only padding", "many phases"],
)
@pytest.mark.parametrize("layout", ["contiguous", "channels-last"])
def test_extreme_windows(hopper, x_shape, weight_shape, options, layout):
    with pipelined():
        check(hopper, x_shape, weight_shape, "float16", layout=layout, **options)


@fewer(0.4)
@given(st.data(), st.sampled_from([1, 2, 3]), st.sampled_from(["float16", "float32"]), picks)
def test_partitions(hopper, data, rank, dtype, pick):
    sizes = {1: (900,), 2: (27, 30), 3: (5, 11, 14)}[rank]
    options = {"stride": data.draw(st.sampled_from([1, 2])), "padding": 2}
    function = data.draw(
        st.sampled_from([cuconv.conv_nd, cuconv.conv_nd, cuconv.conv_transpose_nd])
    )
    if function is cuconv.conv_nd:
        options["padding_mode"] = data.draw(st.sampled_from(["zeros", "reflect", "circular"]))
    x = hopper.put(random_array((2, 5, *sizes), dtype))
    weight = random_array((5, 5, *[3] * (rank - 1), 2), dtype, 1)
    limit = data.draw(st.sampled_from([800, 1100])) * 16 * x.itemsize * 2
    with (
        mock.patch.object(sources, "COPY_BYTES", limit),
        pipelined(lambda plan: len(plan.partitions) > 1, pick),
    ):
        cut = hopper.get(function(x, weight, **options))
    transposing = function is cuconv.conv_transpose_nd
    assert_follows_reference(cut, x.get(), weight, None, transposing=transposing, **options)


def test_a_nan_stays_in_its_group(hopper):
    x = np.ones((1, 48, 20), "float16")
    x[0, 24:] = np.nan
    with pipelined():
        y = cuconv.conv_nd(
            place(hopper, x, "channels-last"), np.ones((16, 24, 1), "float16"), groups=2
        )
    np.testing.assert_array_equal(hopper.get(y)[0, :, 0], [24] * 8 + [np.nan] * 8)


@pytest.mark.parametrize("gathers", [False, True])
@pytest.mark.parametrize("padding_mode", ["zeros", "reflect", "replicate", "circular"])
def test_padding_modes_by_either_way_to_a_halo(hopper, padding_mode, gathers):
    with pipelined(lambda plan: plan.gathers == gathers):
        check(hopper, (2, 9, 3, 10), (8, 9, 3, 3), padding=(4, 1), padding_mode=padding_mode)


def test_maps_follow_the_addresses_of_each_call(hopper):
    """More arrays than a plan keeps maps of, and weights that are aligned or not."""
    weights = hopper.put(np.arange(1 + 8 * 8, dtype="float16"))
    signals = [place(hopper, np.full((1, 8, 4), n, "float16"), "channels-last") for n in range(20)]
    with pipelined():
        for n in [*range(20), 0, 1]:
            weight = weights[n % 2 :][:64].reshape(8, 8, 1)
            y = hopper.get(cuconv.conv_nd(signals[n], weight))
            want = n * hopper.get(weight).astype(float).sum(axis=1)
            np.testing.assert_array_equal(y[0], np.tile(want, 4).astype("float16"))


def test_channels_last_operands_are_read_where_they_lie(hopper):
    with pipelined(), cuconv.profile() as run:
        check(hopper, (2, 24, 5, 6), (16, 24, 3, 3), "float16", **LAST, padding=1)
    assert [stage.name for stage in run.stages] == ["pipelined_gemm"]
    assert run.stages[0].scratch_bytes < 4096


@pytest.mark.parametrize("row_bytes", [64, 128])
@pytest.mark.parametrize(("kind", "groups"), [("float16", 1), ("bfloat16", 2)])
def test_transposed_weights_are_read_where_they_lie(hopper, kind, groups, row_bytes):
    options = {"transposing": True, "stride": 2, "groups": groups, **LAST, **KINDS[kind]}
    with pipelined(lambda plan: plan.row_bytes == row_bytes), cuconv.profile() as run:
        check(
            hopper,
            (2, 128 if groups > 1 else 88, 3, 5),
            (128 if groups > 1 else 88, 72, 3, 2),
            **options,
        )
    assert [stage.name for stage in run.stages] == ["pipelined_gemm"]


@pytest.mark.parametrize(
    "layer",
    [
        Layer((1, 256, 30, 256, 256), (256, 256, 3, 3, 3), padding=1),
        Layer((1, 512, 4096, 4096), (64, 512, 3, 3), 2, 1, precision="tf32"),
        Layer((3, 128, 2**22), (128, 128, 7), dilation=9, dtype="float16"),
    ],
    ids=str,
)
def test_partitions_cover_every_tile_once_within_the_limit(layer):
    repacking = [each for each in plan.pipeline_plans(layer.geometry, H100) if each.repacks_x]
    assert repacking
    for each in repacking:
        covered = np.zeros(each.tiling.tiles, int)
        for partition in each.partitions:
            ends = np.add(partition.first_tile, partition.tiles)
            covered[*map(slice, partition.first_tile, ends)] += 1
            assert (
                2 * np.prod(partition.shape) * each.position_bytes + each.table_bytes <= 512 << 20
            )
        assert len(each.partitions) > 1
        assert (covered == 1).all()


def test_blocks_get_phases_of_every_size():
    layer = Layer((8, 64, 64, 64), (64, 64, 3, 3), 2, 1, transposed=True, dtype="float16")
    for each in plan.pipeline_plans(layer.geometry, H100):
        (partition,) = each.partitions
        assert math.gcd(each.blocks(partition), 4) == 1


@pytest.mark.parametrize("kind", ["float16", "fp32"])
def test_every_width_of_product_compiles(kind):
    """On the GPU each width is an instruction of its own, which the emulator never sees."""
    pytest.importorskip("cupy")
    options = {"dtype": KINDS[kind]["dtype"], "channels_last": True}
    kernels = set()
    for columns in COLUMN_COUNTS:
        layer = Layer((1, 64, columns), (128, 64, 1), **options)
        for each in plan.pipeline_plans(layer.geometry, H100):
            if (each.tiling.columns, each.consumers.warpgroups, each.row_bytes) == (
                columns,
                2,
                128,
            ):
                kernels |= {k for k in kernels_of_plan(layer, each) if k.name == "pipelined_gemm"}
    assert len(kernels) == {"float16": 15, "fp32": 12}[kind]
    for kernel in kernels:
        compiled = compile_for(kernel, 90)
        assert compiled.frame_bytes == 0
        assert compiled.registers == 168  # With fewer, a wait to take over registers never ends.
