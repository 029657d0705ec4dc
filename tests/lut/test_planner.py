"""What the planner chooses, and that NVRTC compiles it for each generation of GPU."""

import numpy as np
import pytest

import cuconv
from benchmarks.cases.layers import Layer
from benchmarks.cases.lut import LutLayer
from benchmarks.cases.rows import LUT_ROWS
from cuconv._lut import planner as plan
from tests.backends import EMULATED, Backend
from tests.data import random_array
from tests.emulator import ARCHITECTURES, H100, Collector, Emulator, limits_of
from tests.lut.cases import check, forced
from tests.nvrtc import assert_compiles, kernel_files
from tests.planning import searches

CASES = {name: row.layer for name, row in LUT_ROWS.items()}
CASES["tiny"] = LutLayer(Layer((1, 2, 9), (2, 2, 3), dtype="float32"), 1)
CASES["depthwise"] = LutLayer(Layer((8, 96, 56, 56), (96, 1, 3, 3), groups=96, dtype="int8"))


def chosen(name):
    return plan.choose(CASES[name].geometry, CASES[name].terms, H100)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("L02", plan.LookupPlan),
        ("L03", plan.FactoredPlan),
        ("tiny", plan.DirectPlan),
        ("depthwise", plan.DirectPlan),
    ],
)
def test_each_kernel_has_its_ground(name, kind):
    assert isinstance(chosen(name), kind)


def test_one_small_image_fills_the_gpu():
    choice = chosen("L01")
    assert choice.streams_weights
    assert choice.tiles * choice.splits > 0.8 * H100.sm_count


def test_new_scales_need_no_new_plan():
    x, table = EMULATED.put(np.ones((1, 1, 1), "float32")), np.ones((2, 2), int)
    with searches(plan) as choose:
        for scale in 1, 2.5, (3, [4]):
            cuconv.lut_conv(x, x, table, encoding="unsigned", inv_scale=scale)
    assert choose.call_count <= 1


def test_a_gpu_with_little_shared_memory_looks_up_through_its_cache():
    backend = Backend("emulator", Emulator(limits_of(75)))
    with forced(plan.LookupPlan):
        check(backend, (2, 9, 40), (9, 9, 3), random_array((256, 256), "int16"), encoding="offset")


def kernels_of(name, limits=H100):
    case, collector = CASES[name], Collector(limits)
    shapes = case.layer.x_shape, case.layer.weight_shape
    x, weight = (collector.empty(shape, case.layer.dtype) for shape in shapes)
    table = cuconv.LookupTable(case.table(), case.encoding)
    cuconv.lut_conv(x, weight, table, inv_scale=case.inv_scale, **case.layer.keywords)
    return collector.kernels


def test_the_compiled_layers_reach_every_kernel_file():
    assert {kernel.path for name in CASES for kernel in kernels_of(name)} > kernel_files("lut")


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("name", ["L02", "L03", "L04", "tiny"])
def test_kernels_compile(name, architecture):
    assert_compiles(kernels_of(name, limits_of(architecture)), architecture)
