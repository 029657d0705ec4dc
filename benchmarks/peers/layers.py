"""A layer row beside cuDNN, through PyTorch."""

from functools import partial

import cupy

import cuconv
from benchmarks.cases.data import layer_operands, tolerance_of
from benchmarks.cases.rows import LayerRow
from benchmarks.measure import Trial
from benchmarks.timing import multiply_add_rate, tensor_rate


def layer_trial(row: LayerRow, bandwidth: float) -> Trial:
    import torch

    layer = row.layer
    arrays = layer_operands(layer, row.is_sliced)
    tensors = [torch.from_dlpack(array) for array in arrays]
    function = cuconv.conv_transpose_nd if layer.transposed else cuconv.conv_nd
    ours = partial(function, precision=layer.precision, **layer.keywords)
    name = f"conv{'_transpose' * layer.transposed}{len(layer.x_shape) - 2}d"
    theirs = partial(getattr(torch.nn.functional, name), **layer.keywords)

    # PyTorch keeps one plan for each setting of `deterministic`, so this leaves the peer's to tune.
    torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic = False, True
    want = cupy.from_dlpack(theirs(*(tensor.double() for tensor in tensors)))
    torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic = True, False
    torch.backends.cudnn.allow_tf32 = layer.precision == "tf32"
    full_precision = layer.dtype == "float32" and layer.precision == "fp32"
    tolerance = tolerance_of(want, layer.dtype, layer.precision == "tf32")

    def floor_seconds(plan: str) -> float:
        rate = multiply_add_rate("float32")
        if not plan.startswith("direct"):
            rate = tensor_rate("float16" if "3xFP16" in plan else layer.dtype) / (
                3 if full_precision else 1
            )
        return max(layer.problem.traffic / bandwidth, layer.products / rate)

    return Trial(
        partial(ours, *arrays),
        [("cuDNN", partial(theirs, *tensors))],
        lambda got: bool(abs(got.astype(float) - want).max() < tolerance),
        floor_seconds,
        without_bias=(partial(ours, *arrays[:2]), partial(theirs, *tensors[:2])),
    )
