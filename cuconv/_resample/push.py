"""One push of a `BlockFilter` as an `Op`."""

from typing import Any

import numpy as np

from cuconv._base.checks import check_axis
from cuconv._base.integers import ceil_div
from cuconv._base.spec import ArraySpec, HostArray, Shape, with_length
from cuconv._base.symbolic import larger, smaller
from cuconv._interop.adapter import Origin
from cuconv._planning.op import Op, Outputs
from cuconv._primitives.rows import stretch
from cuconv._resample import host
from cuconv._resample.op import RESAMPLING
from cuconv._resample.problem import Problem, result_dtype
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.memory import Table
from cuconv._runtime.strided_copy import copy_bits


class Push(Op):
    """Takes a block and the stream's history, and gives the outputs and the next history.

    Its size is the position of the first output, counted from the block's first sample upsampled.
    """

    names, varying = ("block", "history"), (0, 1)
    remedy, kept_calls = RESAMPLING.remedy, 64

    def __init__(self, h: Table, up: int, down: int, axis: int, origin: Origin) -> None:
        super().__init__(origin)
        self.h, self.up, self.down, self.axis = h, up, down, axis
        self.bank: Shape = h.spec.shape if h.host.ndim > 1 else ()
        self.taps: int = h.spec.shape[axis if self.bank else 0]
        self.memory = ceil_div(self.taps, up)  # An output meets at most so many samples.
        # Zeros before the stream give its first pushes the plan of all later ones. They would
        # spread a NaN tap, though.
        self._pads = bool(np.isfinite(h.host).all())

    def check(self, options: None, device: Device | None, *specs: Any) -> tuple[Any, Outputs]:
        block, history, shift = specs
        axis = check_axis(self.axis, block.shape)
        dtype = result_dtype(block.dtype, self.h.spec.dtype)
        _check_bank(self.bank, block.shape, axis)
        if history:
            _check_like(history, block, axis)
        kept = smaller(history.shape[axis], self.memory) if history else 0
        lead, n = self.memory if self._pads else kept, block.shape[axis]
        end = n * self.up + min(self.taps - self.up, 0)
        outputs = larger(ceil_div(end - shift, self.down), 0)
        problem = Problem(
            self.up, self.down, axis, outputs, dtype, shift + lead * self.up, bank=self.bank
        )
        # A short block stays joined to its history, which saves a copy.
        length = lead + n if n <= self.memory else self.memory
        state = block._replace(shape=with_length(block.shape, axis, length)).copied()
        return (problem, lead, kept), (ArraySpec.dense(problem.shape(block.shape), dtype), state)

    def host(self, problem: Any, outputs: Any, *arrays: Any) -> tuple[HostArray, HostArray]:
        (problem, lead, kept), (block, history), state = problem, arrays, outputs[1]
        axis = problem.axis
        x = np.zeros(with_length(block.shape, axis, lead + block.shape[axis]), state.dtype)
        rows = x.swapaxes(0, axis)
        rows[lead:] = block.swapaxes(0, axis)
        if kept:
            rows[lead - kept : lead] = history.swapaxes(0, axis)[-kept:]
        last = x if x.shape == state.shape else rows[-self.memory :].swapaxes(0, axis).copy()
        return host.resample(problem, x, self.h.host), last

    def bind(self, build: Builder, problem: Any, *buffers: Any) -> None:
        (problem, lead, kept), (block, history, y, state) = problem, buffers
        axis, n = problem.axis, block.spec.shape[problem.axis]
        build.plan, x = "the stream's last samples", state
        if n > self.memory:
            x = build.scratch(
                state.spec._replace(shape=with_length(state.spec.shape, axis, lead + n)).copied()
            )
            copy_bits(build, stretch(block, n - self.memory, self.memory, axis=axis), state)
        if kept < lead:
            build.clear(x)
        if kept:
            last = stretch(history, history.spec.shape[axis] - kept, kept, axis=axis)
            copy_bits(build, last, stretch(x, lead - kept, kept, axis=axis))
        copy_bits(build, block, stretch(x, lead, n, axis=axis))
        if y.spec.size:
            RESAMPLING.bind(build, problem, x, self.h, y)


def _check_bank(bank: Shape, block: Shape, axis: int) -> None:
    pairs = zip(with_length(bank, axis, 1), block, strict=False)
    if bank and (len(bank) != len(block) or any(k not in (1, n) and n != 1 for k, n in pairs)):
        raise ValueError(
            f"h has shape {bank}, which does not broadcast against block of shape {block}. A bank "
            f"has the rank of the blocks, and on every axis but {axis} their length, or one has 1."
        )


def _check_like(history: ArraySpec, block: ArraySpec, axis: int) -> None:
    if with_length(block.shape, axis, 0) != with_length(history.shape, axis, 0) or (
        len(block.shape) != len(history.shape)
    ):
        raise ValueError(
            f"block has shape {block.shape}, but the stream's last samples have {history.shape}, "
            "and only the filtered axis may differ. Call reset() to begin another stream."
        )
    if block.dtype.newbyteorder("=") != history.dtype.newbyteorder("="):
        raise TypeError(
            f"block has dtype {block.dtype}, but the stream has {history.dtype}. Convert it, or "
            "call reset() to begin another stream."
        )
