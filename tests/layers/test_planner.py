"""What the planner chooses, and that NVRTC compiles it for each generation of GPU."""

import math
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from benchmarks.cases.layers import Layer
from benchmarks.cases.rows import LAYER_ROWS
from cuconv._layers import planner as plan
from cuconv._layers.algorithms import tiling
from cuconv._layers.op import LAYER
from tests.emulator import ARCHITECTURES, H100, SHARED_BYTES, Emulator, limits_of
from tests.layers.cases import kernel_of, kernels_of
from tests.nvrtc import assert_compiles, kernel_files


def chosen(layer):
    return plan.choose(layer.geometry, H100)


@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16"])
def test_a_flat_kernel_on_a_clip_is_the_layer_on_its_frames(precision):
    frames, clip = (LAYER_ROWS[f"{row}-{precision}"].layer for row in ("C02", "C03"))
    assert str(chosen(clip)) == str(chosen(frames))


@pytest.mark.parametrize(("channels_last", "sizes"), [(True, [6 * 5 * 7]), (False, [6, 5 * 7])])
def test_a_pointwise_layer_is_a_plain_gemm(channels_last, sizes):
    layer = Layer((6, 64, 5, 1, 7), (64, 64, 1, 1, 1), channels_last=channels_last)
    assert [axis.n for axis in layer.geometry.axes] == sizes


@pytest.mark.parametrize(
    ("row", "kernel"),
    [
        ("C02", "pipelined_gemm"),
        ("C06", "implicit_gemm"),
        ("C09", "resident_phases"),
        ("C11", "direct_layer"),
    ],
)
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_each_kernel_has_its_ground(row, precision, kernel):
    assert kernel_of(chosen(LAYER_ROWS[f"{row}-{precision}"].layer)) == kernel


@pytest.mark.parametrize(
    "limits", [limits_of(80), limits_of(120), H100._replace(has_warpgroups=False)]
)
def test_other_gpus_and_older_compilers_take_mma_sync(limits):
    choice = plan.choose(LAYER_ROWS["C02-fp16"].layer.geometry, limits)
    assert kernel_of(choice) == "implicit_gemm"
    assert choice.policy.on_tensor_cores


DEEP = Layer((1, 512, 7, 7), (512, 512, 3, 3), padding=1)


@pytest.mark.parametrize("capability", [75, 80, 90])
def test_a_deep_layer_with_few_outputs_fills_the_gpu(capability):
    choice = plan.choose(DEEP.geometry, limits_of(capability))
    assert choice.splits > 1
    assert choice.blocks >= H100.sm_count // 2


def test_splits_that_save_a_third_are_worth_their_launch():
    """They take 0.031 ms on an H200, and whole sums 0.045 ms."""
    assert chosen(Layer((5, 270, 1171), (270, 3, 31), 3, transposed=True)).splits > 1


def test_a_transposed_layer_multiplies_each_tap_once():
    layer = LAYER_ROWS["C08-fp16"].layer
    portable, pipelined = plan.choose(layer.geometry, limits_of(80)), chosen(layer)
    assert portable.packed_mma_steps * portable.mma_step_bytes == 2 * math.prod(layer.weight_shape)
    assert pipelined.tiling.tap_count * pipelined.tiling.phases == 4 * 4


@given(
    st.lists(st.tuples(*[st.sampled_from([1, 2, 3, 7, 100])] * 4), min_size=1, max_size=3),
    st.sampled_from([(1, 1), (3, 200), (200, 3), (9, 9)]),
    st.sampled_from(["int8", "float16", "float32", "complex128"]),
    st.booleans(),
    st.sampled_from(list(SHARED_BYTES)),
)
def test_some_plan_fits_every_gpu(axes, channels, dtype, channels_last, capability):
    outputs, taps, strides, dilations = zip(*axes, strict=True)
    sizes = [(m - 1) * s + (k - 1) * d + 1 for m, k, s, d in axes]
    shapes = (2, channels[0], *sizes), (*channels[::-1], *taps)
    layer = Layer(*shapes, strides, 0, dilations, dtype=dtype, channels_last=channels_last)
    choice = plan.choose(layer.geometry, limits_of(capability))
    assert getattr(choice, "shared_bytes", 0) <= SHARED_BYTES[capability]
    assert layer.problem.shape[2:] == outputs


def test_a_profile_shows_the_plan_and_its_scratch():
    x = Emulator(limits_of(80)).upload(np.ones((1, 64, 8, 8), "float16"))
    weight = np.ones((32, 64, 3, 3), "float16")
    with cuconv.profile() as run:
        cuconv.conv_nd(x, weight)
    assert [stage.name for stage in run.stages] == ["pack_weights", "implicit_gemm"]
    assert "tensor cores" in run.stages[1].plan
    assert weight.nbytes <= run.stages[1].scratch_bytes < 2 * weight.nbytes

    with mock.patch.object(LAYER, "check") as check:
        cuconv.conv_nd(x.copy(), 2 * weight)
    check.assert_not_called()


SMALL = Layer((8, 32, 16, 16), (16, 32, 3, 3), padding=1)
COMPILED = {
    **{name: LAYER_ROWS[name].layer for name in ("C04-fp32", "C05-tf32", "C06-fp16", "C09-fp16")},
    **{name: LAYER_ROWS[name].layer for name in ("C04-fp16", "C08-tf32")},
    "pointwise": LAYER_ROWS["C05-fp32"].layer,
    "deep": DEEP,
    "depthwise": LAYER_ROWS["C12-fp16"].layer,
    "bfloat16": SMALL._replace(dtype=ml_dtypes.bfloat16.__name__, channels_last=True),
    **{dtype: SMALL._replace(dtype=dtype) for dtype in ("int8", "float64", "complex64")},
}


def test_the_compiled_layers_reach_every_kernel_file():
    reached = {kernel.path for layer in COMPILED.values() for kernel in kernels_of(layer)}
    assert reached == kernel_files("layers") | {
        "common/gemm/pack_weights.cu",
        "common/reduce_partials.cu",
        "common/copy_strided.cu",
    }


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("name", COMPILED)
def test_kernels_compile(name, architecture):
    assert_compiles(kernels_of(COMPILED[name], limits_of(architecture)), architecture)


@given(st.integers(1, 300), st.integers(1, 9), st.integers(1, 9), st.integers(1, 40), st.booleans())
def test_boxes_of_taps_are_counted_without_listing_them(taps, stride, dilation, most, transposed):
    layer = Layer((1, 1, 5000), (1, 1, taps), stride, 0, dilation, transposed=transposed)
    axis = layer.geometry.axes[-1]
    listed = sum(len(tiling._boxes(axis, phase, most)) for phase in axis.phases)
    assert tiling._count_boxes(axis, most) == listed
