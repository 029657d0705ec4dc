"""Takes the calls of cuconv's top-level functions on tensors that need derivatives."""

from collections.abc import Sequence
from typing import Any

import torch

from cuconv._base.spec import ArraySpec
from cuconv._iir.op import FILTERING
from cuconv._iir.problem import state_forward
from cuconv._interop.exchange import described
from cuconv._layers.op import LAYER
from cuconv._lut.op import LookupLayer
from cuconv._planning.op import Op
from cuconv._primitives.copying import COPY
from cuconv._resample.op import UPFIRDN, Resampling
from cuconv._signal.filter import Filtering
from cuconv._signal.op import Convolution
from cuconv._sparse.op import SparseLayer
from cuconv._volterra.op import DENSE_SERIES, ModelSeries
from cuconv.torch import _layers, _sparse
from cuconv.torch._arguments import as_operands
from cuconv.torch._filters import filtered
from cuconv.torch._lut import LOOKUPS
from cuconv.torch._resampling import less_level, resampled
from cuconv.torch._signals import SIGNALS, signal_operands
from cuconv.torch._volterra import MODELS, volterra_convolve

__all__ = ["less_level", "run"]


def run(op: Op, options: Any, arrays: Sequence[Any], sizes: tuple[int, ...]) -> Any:
    """The result, or NotImplemented for an op that has no derivatives."""
    match op:
        case Filtering():
            return SIGNALS(signal_operands("Filter", arrays[0], op.taps.host, options[3]), *options)
        case Convolution() if type(options) is tuple and not sizes:
            return SIGNALS(signal_operands("convolve", arrays[0], arrays[1], options[3]), *options)
        case Resampling():
            pairs = zip(op.names, arrays, strict=True)
            specs = (None if a is None else ArraySpec(*described(name, a)) for name, a in pairs)
            problem, _ = op.check(options, None, *specs, *sizes)
            return resampled(problem, *arrays[:: -1 if op is UPFIRDN else 1])
        case SparseLayer():
            _, flip, method, precision, parallel, activation = options
            operands = as_operands("sparse_conv", *arrays)
            settings = flip, method, parallel, precision
            return _sparse.eager(operands, op, settings, activation, arrays[3])
        case LookupLayer():
            return _looked_up(op, options, arrays)
        case ModelSeries():
            return MODELS(arrays, op, *options)
    if op is LAYER:
        return _layers.eager(as_operands("conv_nd", *arrays), options, arrays[3])
    if op is DENSE_SERIES:
        return volterra_convolve(
            arrays[0], arrays[1:], options[0], band=options[1], axis=options[2]
        )
    if op is FILTERING and options[0] is state_forward:
        return filtered(options[1], options[2], *arrays)
    if op is COPY:
        return arrays[0].clone(memory_format=torch.contiguous_format)
    return NotImplemented


def _looked_up(op: LookupLayer, options: Any, arrays: Sequence[Any]) -> Any:
    (settings, names, facts), (x, weight, table, bias, by_channel, scales) = options, arrays
    of_x, of_weight = scales.fields.values()
    of_weight = of_weight if by_channel is None else torch.tensor(by_channel.host)
    table = op if table is None else torch.tensor(table)
    operands = as_operands("lut_conv", x, weight, bias)
    return LOOKUPS(operands, table, settings, names, (of_x, of_weight) if facts[0] else None)
