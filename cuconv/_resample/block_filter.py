"""`BlockFilter`."""

from typing import Any, NamedTuple, Self

import numpy as np

from cuconv._base.checks import as_count, check_axis
from cuconv._base.dtypes import FLOAT32
from cuconv._base.integers import ceil_div
from cuconv._base.spec import Array, ArraySpec
from cuconv._interop.adapter import Keeper, Origin
from cuconv._interop.arrays import as_array, common_device, on_device, to_host
from cuconv._interop.exchange import current_origin, exchanges
from cuconv._primitives.copying import copied, readable
from cuconv._resample.op import RESAMPLING, resample
from cuconv._resample.problem import (
    Problem,
    as_factor,
    check_taps,
    full_length,
    result_dtype,
)
from cuconv._runtime.device import Device
from cuconv._runtime.memory import Table, check_size, keep_if_captured, upload


class _Stream(NamedTuple):
    history: Array  # The last samples, as many as a phase has taps. They are never written.
    samples: int  # The stream has had this many samples so far.
    outputs: int


class BlockFilter(Keeper):
    """Filter and resample one stream that arrives in blocks of any size.

    Joined, the results of `push` and `flush` are ``upfirdn(h, x, up, down, axis)`` of the joined
    blocks. The state is proportional to the taps. On a GPU only the first push waits, so push
    from one CUDA stream, or order the streams yourself.

    Parameters
    ----------
    h, up, down, axis
        As for `upfirdn`. `h` is copied, which waits for the GPU if it is on one.

    Examples
    --------
    >>> from cuconv import BlockFilter
    >>> stream = BlockFilter([1.0, 1.0, 1.0], down=2)
    >>> stream.push([1, 2, 3]), stream.push([4]), stream.push([5]), stream.flush()
    (array([1., 6.]), array([], dtype=float64), array([12.]), array([5.]))
    """

    __module__ = "cuconv"
    _stream: _Stream | None

    @exchanges("h")
    def __init__(self, h: Any, up: int = 1, down: int = 1, axis: int = -1) -> None:
        h, device = as_array("h", h)
        check_taps("h", h.shape)
        result_dtype(FLOAT32, h.dtype)
        self._up, self._down = as_factor("up", up, whole=True), as_factor("down", down, whole=True)
        self._axis = as_count("axis", axis, least=None)
        self._h, self._h_origin = Table.of(to_host(h, device)), current_origin()
        self.reset()

    @exchanges("block", "self")
    def push(self, block: Any) -> Array:
        """Take the next samples, and return the outputs that they complete.

        After n samples that makes ``ceil(min(n * up, (n - 1) * up + len(h)) / down)`` in all. The
        first block fixes the dtype, the device and the other axes. A refused block changes nothing.
        """
        block, source = as_array("block", block)
        axis = check_axis(self._axis, block.shape)
        stream, dtype = self._stream, result_dtype(block.dtype, self._h.spec.dtype)
        device = self._origin.device if stream else common_device(source, self._origin.device)
        if stream:
            _check_like(stream.history, device, block, source, axis)
        kept = stream.history.shape[axis] if stream else 0
        seen, done = (stream.samples, stream.outputs) if stream else (0, 0)
        samples, up, down = seen + block.shape[axis], self._up, self._down
        outputs = min(ceil_div(samples * up, down), full_length(samples, len(self._h), up, down))
        problem = Problem(up, down, axis, outputs - done, dtype, done * down - (seen - kept) * up)
        check_size(ArraySpec(problem.shape(block.shape), dtype), device, remedy=RESAMPLING.remedy)

        with on_device(device):
            x = readable("block", block, source, device)
            if stream:
                x = _joined(device, stream.history, x, axis)
            y = resample(problem, x, self._h)
            history = copied(x[(slice(None),) * axis + (slice(-ceil_div(len(self._h), up), None),)])
            if device:
                keep_if_captured(device, device.stream(), stream, x, history)
        if not stream:
            self._origin = current_origin()
        self._stream = _Stream(history, samples, outputs)
        return y

    @exchanges("self")
    def flush(self) -> Array:
        """Return the remaining outputs, as if zeros followed, and `reset`."""
        up, down, h, device = self._up, self._down, self._h, self._origin.device
        if self._stream is None:
            with on_device(device):
                return (device or np).empty((0,), result_dtype(FLOAT32, h.spec.dtype))
        history, samples, done = self._stream
        axis, dtype = self._axis % history.ndim, result_dtype(history.dtype, h.spec.dtype)
        left = full_length(samples, len(h), up, down) - done
        shift = done * down - (samples - history.shape[axis]) * up
        y = resample(Problem(up, down, axis, left, dtype, shift), history, h)
        self.reset()
        return y

    def reset(self) -> None:
        """Forget the stream. The next block begins a new one, of any dtype, device and shape."""
        self._stream = None
        self._origin = self._h_origin

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @exchanges("self")
    def __getstate__(self) -> dict[str, Any]:
        stream = self._stream
        return {
            "arguments": [self._h.host, self._up, self._down, self._axis],
            "places": [self._h_origin.place, self._origin.place],
            "stream": stream and [to_host(stream.history, self._origin.device), *stream[1:]],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        h, self._up, self._down, self._axis = state["arguments"]
        self._h, self._stream = Table.of(h), state["stream"] and _Stream(*state["stream"])
        self._h_origin, self._origin = map(Origin.at, state["places"])
        if self._stream and (device := self._origin.device):
            with device.make_current():
                history = upload(device, "the stream", self._stream.history)
                device.synchronize()  # The next push may come from any stream.
            self._stream = self._stream._replace(history=history)


def _check_like(
    history: Array, device: Device | None, block: Array, source: Device | None, axis: int
) -> None:
    others = [shape[:axis] + shape[axis + 1 :] for shape in (block.shape, history.shape)]
    if block.ndim != history.ndim or others[0] != others[1]:
        raise ValueError(
            f"block has shape {block.shape}, but the stream's last samples have {history.shape}, "
            "and only the filtered axis may differ. Call reset() to begin another stream."
        )
    if block.dtype.newbyteorder("=") != history.dtype.newbyteorder("="):
        raise TypeError(
            f"block has dtype {block.dtype}, but the stream has {history.dtype}. Convert it, or "
            "call reset() to begin another stream."
        )
    if source not in (None, device):
        raise ValueError(
            f"block is on {source}, but the stream is on {device or 'the host'}. Move it, "
            "or call reset() to begin another stream."
        )


def _joined(device: Device | None, history: Array, block: Array, axis: int) -> Array:
    kept, before = history.shape[axis], (slice(None),) * axis
    shape = (*block.shape[:axis], kept + block.shape[axis], *block.shape[axis + 1 :])
    x = (device or np).empty(shape, history.dtype)
    x[*before, :kept], x[*before, kept:] = history, block
    return x
