"""Each kernel, with any of the plans that the planner offers, against the reference."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from cuconv._layers.op import LAYER, OwnedLayer
from cuconv._layers.problem import Options
from cuconv._planning.run import run
from tests.backends import TURING
from tests.data import fewer, random_array
from tests.layers.cases import DTYPES, calls, check, forced, operands, place
from tests.layers.oracle import assert_follows_reference

BFLOAT16 = ml_dtypes.bfloat16

picks = st.integers(0, 999)
ranks = st.sampled_from([1, 2, 2, 3])
common_dtypes = st.sampled_from(["float32", "float32", "float16", "int8", "float64"])


@given(st.data(), ranks, common_dtypes, st.sampled_from(["fp32", "tf32"]), picks)
def test_implicit_gemm(device, data, rank, dtype, precision, pick):
    call = data.draw(calls(rank, ins=(1, 3, 4, 8, 16, 21), outs=(1, 7, 8, 16, 18)))
    with forced("implicit_gemm", pick=pick):
        check(device, dtype=dtype, precision=precision, **call)


@fewer(0.4)
@given(st.data(), common_dtypes, st.sampled_from(["fp32", "tf32"]), picks)
def test_implicit_gemm_with_many_channels(device, data, dtype, precision, pick):
    call = data.draw(calls(1, ins=(48, 64, 67), outs=(63, 64, 65, 136), groups=(1,), longest=20))
    with forced("implicit_gemm", pick=pick):
        check(device, dtype=dtype, precision=precision, **call)


@fewer(0.4)
@given(st.data(), ranks, picks)
def test_split_float32_by_warpgroups(device, data, rank, pick):
    call = data.draw(calls(rank, ins=(1, 3, 8, 21, 40), outs=(18, 32, 65), groups=(1, 1, 2)))
    with forced("implicit_gemm", lambda plan: plan.policy.on_warpgroups, pick):
        check(device, **call)


@fewer(0.4)
@given(st.data(), ranks, st.sampled_from(DTYPES), picks)
def test_splits_of_the_channels(device, data, rank, dtype, pick):
    wanted = calls(rank, ins=(520, 555), outs=(1, 4, 9), groups=(1, 1, 2), longest=3, strides=(1,))
    with forced("implicit_gemm", lambda plan: plan.splits > 1, pick):
        check(device, dtype=dtype, **data.draw(wanted))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("layout", ["contiguous", "channels-last"])
def test_splits_of_phases_fill_a_strided_out(device, layout, dtype):
    x, weight, bias = operands((2, 300, 5), (300, 4, 7), dtype, transposing=True)
    whole = place(device, np.full((2, 4, 39), 7, dtype), layout)
    with forced("implicit_gemm", lambda plan: plan.splits > 1, pick=-1):
        cuconv.conv_transpose_nd(device.put(x), weight, bias, 3, out=whole[..., -2::-2])
    whole = device.get(whole)
    assert_follows_reference(whole[..., -2::-2], x, weight, bias, transposing=True, stride=3)
    assert (whole[..., ::2] == 7).all()


@fewer(0.5)
@given(st.data(), ranks, common_dtypes, picks)
def test_resident_phases(device, data, rank, dtype, pick):
    wanted = calls(rank, ins=(1, 3, 8, 16), outs=(2, 9, 16), transposing=True, strides=(2, 2, 4))
    call = data.draw(wanted.filter(lambda c: c["weight_shape"][-1] > 1 and c["dilation"][-1] % 2))
    with forced("resident_phases", pick=pick):
        check(device, dtype=dtype, **call)


@given(st.data(), ranks, common_dtypes, picks)
def test_direct_layer_depthwise(device, data, rank, dtype, pick):
    call = data.draw(calls(rank, ins=(1,), outs=(1,), groups=(1, 3, 4, 8, 10)))
    with forced("direct_layer", pick=pick):
        check(device, dtype=dtype, **call)


@fewer(0.4)
@given(st.data(), ranks, common_dtypes, picks)
def test_direct_layer_with_few_channels(device, data, rank, dtype, pick):
    call = data.draw(calls(rank, ins=(1, 2, 3), outs=(1, 2, 5)))
    with forced("direct_layer", pick=pick):
        check(device, dtype=dtype, **call)


@pytest.mark.parametrize("layout", ["contiguous", "channels-last"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(device, dtype, layout):
    options = {"layout": layout, "padding": 1}
    with forced("implicit_gemm", lambda plan: plan.tile.rows <= 128):
        check(device, (2, 32, 5, 8), (12, 32, 3, 2), dtype, **options)
    with forced("direct_layer", pick=-1):
        check(device, (2, 8, 9, 12), (8, 1, 3, 3), dtype, groups=8, **options)


@pytest.mark.parametrize("dtype", ["float16", BFLOAT16, "float32", "float64", "int8"], ids=str)
def test_a_gpu_without_tensor_cores_uses_ordinary_ones(dtype):
    with forced("implicit_gemm", lambda plan: not plan.policy.on_tensor_cores):
        check(TURING, (2, 24, 5, 8), (12, 24, 3, 2), dtype, layout="channels-last", padding=1)


@pytest.mark.parametrize("kernel", ["implicit_gemm", "direct_layer"])
@pytest.mark.parametrize("length", [255, 256, 257])
def test_lengths_around_a_tile(device, kernel, length):
    with forced(kernel, lambda plan: getattr(plan, "outputs", (256,)) == (256,), pick=-1):
        check(device, (5, length), (9, 5, 3), padding=1)


@pytest.mark.parametrize("kernel", ["implicit_gemm", "direct_layer"])
@pytest.mark.parametrize("shapes", [((2, 1, 400), (2, 1, 131)), ((1, 2, 40, 44), (2, 2, 19, 35))])
def test_kernels_too_large_for_one_box_or_patch(device, kernel, shapes):
    with forced(kernel, pick=-1):
        check(device, *shapes, padding=2)


@pytest.mark.parametrize("stride", [2, 4])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_phases_stored_in_pairs(device, dtype, stride):
    options = {"transposing": True, "stride": stride, "padding": 1, "groups": 2}
    with forced("resident_phases", lambda plan: plan.paired):
        check(device, (2, 16, 5, 9), (16, 10, 4, 4), dtype, **options)


@fewer(0.5)
@given(st.data(), st.sampled_from([1, 1, 2]), common_dtypes)
def test_phases_as_channels(device, data, rank, dtype):
    call = data.draw(calls(rank, ins=(3, 40), outs=(1, 2), groups=(1,), transposing=True))
    outs, taps = call["weight_shape"][1], data.draw(st.integers(1, 70))
    stride = data.draw(st.integers(4 * outs * outs, 33))
    lasts = {"stride": stride, "dilation": 1, "output_padding": data.draw(st.integers(0, 3))}
    lasts["padding"] = data.draw(st.integers(0, (taps - 1) // 2))
    call |= {name: (*call[name][:-1], last) for name, last in lasts.items()}
    call["weight_shape"] = *call["weight_shape"][:-1], taps
    with cuconv.profile() as run:
        check(device, dtype=dtype, **call)
    assert rank > 1 or not any("phases" in stage.plan for stage in run.stages)


@fewer(0.25)
@pytest.mark.parametrize("kernel", ["direct_layer", "implicit_gemm", "pipelined_gemm"])
@given(st.data(), st.sampled_from([1, 1, 2]), st.sampled_from(["float32", "float16"]), picks)
def test_a_bucket_s_plan_serves_each_of_its_lengths(device, kernel, data, rank, dtype, pick):
    call = data.draw(calls(rank, ins=(8,), outs=(8,), groups=(1,), longest=3, strides=(1, 2)))
    *others, shortest = call.pop("x_shape")
    with forced(kernel, pick=pick):
        for n in data.draw(st.lists(st.integers(65, 80), min_size=3, max_size=3)):
            check(device, (*others, max(n, shortest)), dtype=dtype, **call)


@pytest.mark.parametrize(
    ("kernel", "dtype", "weight_shape", "options"),
    [
        ("implicit_gemm", "float32", (16, 16, 3), {}),
        ("pipelined_gemm", "float16", (16, 16, 3), {}),
        ("pipelined_gemm", "float32", (16, 16, 3), {}),
        ("direct_layer", "float16", (16, 1, 3), {"groups": 16}),
        ("implicit_gemm", "float32", (16, 2, 32), {"transposed": True, "stride": 16}),
    ],
)
def test_a_layer_that_owns_its_weights_packs_them_once(
    device, kernel, dtype, weight_shape, options
):
    x = place(device, random_array((2, 16, 40), dtype), "channels-last")
    weight = random_array(weight_shape, dtype, 1)
    settings = Options(False, 1, 0, 0, 1, 1, "zeros", "fp32")._replace(**options)
    launches = []
    with forced(kernel, lambda plan: getattr(plan, "copies_weights", True)):
        for op, own in (LAYER, device.put(weight)), (OwnedLayer(weight), None):
            run(op, settings, (x, own, None, None))
            with cuconv.profile() as profile:
                y = device.get(run(op, settings, (x, own, None, None)))
            launches.append((y, [stage.name for stage in profile.stages]))
    (want, every), (got, kept) = launches
    np.testing.assert_array_equal(got, want)
    assert len(kept) < len(every)
    assert kept[-1] == kernel
    assert "pack_weights" not in kept
