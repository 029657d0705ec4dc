"""The gradients' kernels compile for every card, and their plans keep their limits."""

import numpy as np
import pytest

from benchmarks.networks import resnet50, unet3d
from benchmarks.rows import LAYER_ROWS, precisions
from cuconv._layers import gradient
from cuconv._layers.geometry import Layout, lay_out
from cuconv._layers.gradient import plan
from cuconv._layers.gradient.direct import DirectPlan
from cuconv._layers.problem import dense_strides
from cuconv._primitives.long_sum import SCRATCH_BYTES
from cuconv._runtime.sources import KERNEL_ROOT
from cuconv._signal.gradient import filter_gradient
from cuconv._sparse import gradient as sparse
from cuconv._sparse.geometry import Rows
from cuconv._volterra.gradient import kernel_gradients
from tests.emulator import Collector, card
from tests.nvrtc import assert_compiles


def geometry_of(layer):
    """Of the forward layer whose weights' gradient is this layer's."""
    problem, shapes = layer.problem, [layer.x_shape, layer.problem.shape]
    if layer.transposed:
        problem, shapes = gradient.adjoint_of(problem), shapes[::-1]
    x, g, weight = (
        Layout(dense_strides(shape, problem.dtype.itemsize, 1, layer.channels_last), 0)
        for shape in (*shapes, layer.weight_shape)
    )
    return lay_out(problem, x, weight, None, g)


def kernels_in_use(limits):
    device = Collector(limits)
    layers = [LAYER_ROWS[name].layer for name in ("C04-fp32", "C04-fp16", "C11-fp32")]
    for layer in *layers, layers[0]._replace(dtype="float64"):
        gradient.prepare(device, plan.choose(geometry_of(layer), limits))
    rows = Rows(np.dtype("float16"), 64, 128, 2, 0)
    sparse.prepared_step(device, rows, rows, 27, 100, False, False)
    x = device.upload(np.ones((9, 500), np.float32))
    filter_gradient(x, x, (3, 31), (1, 15))
    kernel_gradients(x, x, ((), (16,), None, (16, 16, 16)), 16, 1, range(500))
    return device.kernels


@pytest.mark.parametrize("architecture", [75, 80, 90, 120])
def test_every_kernel_compiles(architecture):
    kernels = kernels_in_use(card(architecture))
    files = {str(path.relative_to(KERNEL_ROOT)) for path in KERNEL_ROOT.glob("*/gradient/*.cu")}
    unused = set() if architecture == 90 else {"layers/gradient/pipelined_gradient.cu"}
    assert {kernel.path for kernel in kernels} == files - unused | {"common/add_shares.cu"}
    assert_compiles(kernels, architecture)


@pytest.mark.parametrize("architecture", [75, 90, 120])
def test_plans_fit_the_card_and_fill_it(architecture):
    limits = card(architecture)
    typical = [*resnet50(), *unet3d(), *(row.layer for row in LAYER_ROWS.values())]
    for layer in (variant for each in typical for variant in precisions(each).values()):
        chosen = plan.choose(geometry_of(layer), limits)
        assert chosen.shared_bytes <= limits.shared_bytes
        cut = chosen if isinstance(chosen, DirectPlan) else chosen.sum
        assert 4 * cut.shares * cut.share_stride <= SCRATCH_BYTES
        assert cut.blocks >= 0.7 * limits.multiprocessors
