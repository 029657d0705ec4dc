"""Every plan gives the bits of plain loops."""

from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from cuconv._lut.planner import DirectPlan, FactoredPlan, LookupPlan
from tests.backends import CPU
from tests.data import around, fewer, random_array
from tests.lut.cases import analysed, check, encodings, forced, kinds_on, layers

picks = st.integers(0, 1000)
ENTRY_DTYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32"]
random_tables = st.builds(
    lambda side, dtype: random_array((side, side), dtype),
    st.sampled_from([2, 8, 128, 256, 256, 256]),
    st.sampled_from(ENTRY_DTYPES),
)


@st.composite
def numbers(draw, dtypes=("int8", "uint8", "int32", "float32")):
    dtype = draw(st.sampled_from(dtypes))
    scale = None if np.dtype(dtype).kind in "iu" else draw(st.sampled_from([100, (30.5, 700)]))
    return {"dtype": dtype, "inv_scale": scale, "encoding": draw(encodings)}


@given(
    layers((1, 2, 3, 6), (1, 3, 9), (1, 2, 9)),
    random_tables,
    numbers(("int8", "uint8", "int16", "uint64", "float16", "float32", "float64")),
)
def test_the_host(layer, table, operands):
    check(CPU, table=table, **layer, **operands)


@fewer(0.6)
@given(layers((1, 2, 4), (1, 3), (1, 2, 5)), random_tables, numbers())
def test_direct(device, layer, table, operands):
    with forced(DirectPlan):
        check(device, table=table, **layer, **operands)


@fewer(0.6)
@given(layers((1, 2), (1, 7, 8, 17), (1, 8, 9), groups=(1, 1, 2)), random_tables, numbers(), picks)
def test_lookup(device, layer, table, operands, pick):
    with forced(LookupPlan, lambda each: each.tiles * each.splits < 40 or each.splits == 1, pick):
        check(device, table=table, **layer, **operands)


@pytest.mark.parametrize("encoding", ["offset", "sign_magnitude"])
@fewer(0.15)
@given(around(256, 512, 1152, 2048), st.booleans(), picks)
def test_lookup_around_its_tiles(device, encoding, rows, streams_weights, pick):
    positions, outs = (9, rows) if streams_weights else (rows, 9)
    table = random_array((256, 256), "int16")
    with forced(LookupPlan, lambda each: each.streams_weights == streams_weights, pick):
        check(device, (1, 20, positions), (outs, 20, 1), table, encoding=encoding)


def test_lookup_in_several_passes(device):
    table = random_array((256, 256), "int32")
    few_sums = mock.patch("cuconv._lut.algorithms.table_lookup._MAX_PARTIAL_BYTES", 2**16)
    with few_sums, forced(LookupPlan, lambda each: each.tile_rows == 256) as run:
        check(device, (3, 6, 200), (20, 3, 2), table, groups=2, encoding="twos_complement")
    assert [stage.name for stage in run.stages].count("add_partials") > 2


@fewer(0.6)
@given(
    layers((1, 2, 3), (1, 3, 7, 16, 20, 70), (1, 8, 19, 40), groups=(1, 1, 2)),
    st.sampled_from([(1,), (1, 1000), (3, -64, 1, 7)]),
    numbers(),
    picks,
)
def test_low_rank(device, layer, scales, operands, pick):
    table, given = analysed(scales, 256, operands["encoding"])
    with forced(FactoredPlan, pick=pick):
        check(device, table=table, given=given, **layer, **operands)


@pytest.mark.parametrize(
    "dtype", ["int16", "uint32", "int64", "uint64", "float16", ml_dtypes.bfloat16, "float64"]
)
def test_every_dtype_on_every_plan(backend, dtype):
    table, given = analysed((1, 5), 16, ("offset", "sign_magnitude"))
    options = {"encoding": ("offset", "sign_magnitude"), "groups": 2, "padding": 1}
    if np.dtype(dtype).kind not in "iu":
        options["inv_scale"] = 3.7, np.linspace(1, 20, 10)
    for kind in kinds_on(backend):
        with kind:
            check(backend, (2, 6, 11), (10, 3, 3), table, dtype, given=given, **options)


@pytest.mark.parametrize(
    ("entry", "encoding", "value"),
    [
        (2**16 - 1, "unsigned", 1),
        (-(2**15), "sign_magnitude", -1),
        (-(2**31) + 128, "unsigned", 1),
        (255 * (2**32 // 255), "sign_magnitude", -1),
    ],
)
def test_sums_past_2_to_the_31_are_exact(backend, entry, encoding, value):
    depth = 70_001
    x, weight = np.full((1, depth, 1), value, "int8"), np.ones((1, depth, 1), "int8")
    table = cuconv.LookupTable([[0, 0], [0, entry]], encoding)
    kinds = kinds_on(backend)
    if backend is not CPU:
        kinds[1] = forced(LookupPlan, lambda each: each.split_steps == 4096)
    for kind in kinds if "no short" not in repr(table) else kinds[:2]:
        with kind:
            y = cuconv.lut_conv(backend.put(x), weight, table)
        assert backend.get(y).item() == depth * entry * value


def test_products_of_the_largest_bytes_pass_2_to_the_31_on_tensor_cores(device):
    x = np.full((1, 40_000, 1), 255, "uint8")
    table = cuconv.LookupTable(np.outer(range(256), range(256)), "unsigned")
    with forced(FactoredPlan):
        assert device.get(cuconv.lut_conv(device.put(x), x, table)).item() == 40_000 * 255**2
