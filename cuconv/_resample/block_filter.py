"""`BlockFilter`."""

from typing import Any, NamedTuple, Self

import numpy as np

from cuconv._base.checks import as_count, check_axis
from cuconv._base.dtypes import FLOAT32
from cuconv._base.spec import Array
from cuconv._interop.adapter import Keeper, Origin
from cuconv._interop.arrays import as_array, common_device, on_device, to_host
from cuconv._interop.exchange import current_origin, exchanges
from cuconv._planning.run import run
from cuconv._resample.op import resample
from cuconv._resample.problem import Problem, as_factor, check_taps, full_length, result_dtype
from cuconv._resample.push import Push
from cuconv._runtime.memory import Table, keep_if_captured, upload


class _Stream(NamedTuple):
    history: Array  # The last samples, at most twice a phase's taps. They are never written.
    samples: int  # The stream has had this many samples so far.
    outputs: int


class BlockFilter(Keeper):
    """Filter and resample one stream that arrives in blocks of any size.

    Joined, the results of `push` and `flush` are ``upfirdn(h, x, up, down, axis)`` of the joined
    blocks. The state is proportional to the taps. On a GPU only the first push waits, so push
    from one CUDA stream, or order the streams yourself.

    Parameters
    ----------
    h : array_like
        The filter, which is 1-D. Or a bank of filters with the rank of the blocks, whose other
        axes broadcast against theirs. It is copied, which waits for the GPU if it is on one.
    up, down, axis
        As for `upfirdn`.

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
        axis = as_count("axis", axis, least=None)
        check_taps("h", (h.shape[check_axis(axis, h.shape)],) if h.ndim > 1 else h.shape)
        result_dtype(FLOAT32, h.dtype)
        factors = as_factor("up", up, whole=True), as_factor("down", down, whole=True)
        self._op = Push(Table.of(to_host(h, device)), *factors, axis)
        self._h_origin = current_origin()
        self.reset()

    @exchanges("block", "self")
    def push(self, block: Any) -> Array:
        """Take the next samples, and return the outputs that they complete.

        After n samples that makes ``ceil(min(n * up, (n - 1) * up + len(h)) / down)`` in all. The
        first block fixes the dtype, the device and the other axes. A refused block changes nothing.
        """
        (block, source), op, stream = as_array("block", block), self._op, self._stream
        device = self._origin.device if stream else common_device(source, self._origin.device)
        if source not in (None, device):
            raise ValueError(
                f"block is on {source}, but the stream is on {device or 'the host'}. Move it, "
                "or call reset() to begin another stream."
            )
        history, seen, done = stream or (None, 0, 0)
        if device and not (source or stream):
            with device.make_current():
                block = upload(device, "block", block)
        y, latest = run(op, None, (block, history), sizes=(done * op.down - seen * op.up,))
        if device:
            with device.make_current():
                keep_if_captured(device, device.stream(), stream, latest)
        if not stream:
            self._origin = current_origin()
        self._stream = _Stream(latest, seen + block.shape[op.axis], done + y.shape[op.axis])
        return y

    @exchanges("self")
    def flush(self) -> Array:
        """Return the remaining outputs, as if zeros followed, and `reset`."""
        op, device = self._op, self._origin.device
        if self._stream is None:
            with on_device(device):
                return (device or np).empty((0,), result_dtype(FLOAT32, op.h.spec.dtype))
        history, samples, done = self._stream
        axis, dtype = op.axis % history.ndim, result_dtype(history.dtype, op.h.spec.dtype)
        left = full_length(samples, op.taps, op.up, op.down) - done
        shift = done * op.down - (samples - history.shape[axis]) * op.up
        y = resample(Problem(op.up, op.down, axis, left, dtype, shift, bank=op.bank), history, op.h)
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
        op, stream = self._op, self._stream
        return {
            "arguments": [op.h.host, op.up, op.down, op.axis],
            "places": [self._h_origin.place, self._origin.place],
            "stream": stream and [to_host(stream.history, self._origin.device), *stream[1:]],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        h, *options = state["arguments"]
        self._op = Push(Table.of(h), *options)
        self._stream = state["stream"] and _Stream(*state["stream"])
        self._h_origin, self._origin = map(Origin.at, state["places"])
        if self._stream and (device := self._origin.device):
            with device.make_current():
                history = upload(device, "the stream", self._stream.history)
                device.synchronize()  # The next push may come from any stream.
            self._stream = self._stream._replace(history=history)
