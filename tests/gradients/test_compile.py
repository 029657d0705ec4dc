"""The gradients' kernels compile for every GPU, and their plans keep their limits."""

from unittest import mock

import numpy as np
import pytest

from benchmarks.cases.networks import resnet50, unet3d
from benchmarks.cases.rows import LAYER_ROWS, precisions
from cuconv._layers import gradient
from cuconv._layers import gradient_planner as plan
from cuconv._layers.algorithms.gradient_direct import DirectPlan
from cuconv._layers.algorithms.gradient_im2col import Im2colPlan
from cuconv._layers.geometry import lay_out
from cuconv._primitives.epilogue import Epilogue
from cuconv._primitives.wgrad_gemm import SCRATCH_BYTES
from cuconv._runtime.memory import Table
from cuconv._runtime.sources import KERNEL_ROOT
from cuconv._signal.gradient import filter_gradient
from cuconv._sparse import gradient as sparse
from cuconv._volterra.gradient import kernel_gradients
from tests.emulator import Collector, limits_of
from tests.nvrtc import assert_compiles
from tests.planning import load


def geometry_of(layer):
    """Of the forward layer whose weights' gradient is this layer's."""
    problem, (x, weight, _, g) = layer.problem, layer.specs
    if layer.transposed:
        problem, x, g = gradient.adjoint_of(problem), g, x
    return lay_out(problem, x, weight, Epilogue(), g)


def kernels_in_use(limits):
    device = Collector(limits)
    layers = [LAYER_ROWS[name].layer for name in ("C04-fp32", "C04-fp16", "C11-fp32")]
    for layer in *layers, layers[0]._replace(dtype="float64"):
        x, weight, _, g = layer.specs
        load(device, [x, g, weight, None], plan.choose(geometry_of(layer), limits).bind)
    rows = device.empty((6400, 64), "float16")
    neighbors = mock.Mock(neighbors=Table.of(np.zeros((27, 6400), "int32")))
    sparse.weight_gradient(rows, rows, neighbors, False, False)
    x = device.upload(np.ones((9, 500), np.float32))
    filter_gradient(x, x, (3, 31), (1, 15))
    filter_gradient(x, x, (1, 500), (None, 0), "auto")
    kernel_gradients(x, x, ((), (16,), None, (16, 16, 16)), 16, 1, range(500))
    return device.kernels


@pytest.mark.parametrize("architecture", [75, 80, 90, 120])
def test_every_kernel_compiles(architecture):
    kernels = kernels_in_use(limits_of(architecture))
    files = {str(path.relative_to(KERNEL_ROOT)) for path in KERNEL_ROOT.glob("*/gradient/*.cu")}
    unused = (
        set()
        if architecture == 90
        else {f"layers/gradient/{name}_gradient.cu" for name in ("pipelined", "im2col")}
    )
    assert {kernel.path for kernel in kernels if "gradient" in kernel.path} == files - unused
    for kernel in kernels:  # The search for infinities takes a copy of its arguments.
        assert_compiles([kernel], architecture, 56 * ("spectral" in kernel.path))


@pytest.mark.parametrize("architecture", [75, 90, 120])
def test_plans_fit_the_gpu_and_fill_it(architecture):
    limits = limits_of(architecture)
    typical = [*resnet50(), *unet3d(), *(row.layer for row in LAYER_ROWS.values())]
    for layer in (variant for each in typical for variant in precisions(each).values()):
        chosen = plan.choose(geometry_of(layer), limits)
        if isinstance(chosen, Im2colPlan):
            assert chosen.slots(limits) >= 3
        else:
            assert chosen.shared_bytes <= limits.shared_bytes
        cut = chosen if isinstance(chosen, DirectPlan) else chosen.sum
        assert 4 * cut.splits * cut.split_stride <= SCRATCH_BYTES
        assert cut.blocks >= 0.7 * limits.sm_count
