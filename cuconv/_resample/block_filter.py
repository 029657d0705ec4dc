"""`BlockFilter`."""

from typing import Any, NamedTuple, Self

import numpy as np

from cuconv._base.checks import as_count, check_axis
from cuconv._base.dtypes import FLOAT32
from cuconv._base.spec import Array, HostArray
from cuconv._interop.adapter import ADAPTERS, Keeper, Origin
from cuconv._interop.arrays import as_array, on_device, to_host
from cuconv._interop.exchange import current_origin, described, exchanges, fetched, untraced
from cuconv._planning.run import run
from cuconv._resample.op import resample
from cuconv._resample.problem import Problem, as_factor, check_taps, full_length, result_dtype
from cuconv._resample.push import Push
from cuconv._runtime.device import LEGACY_STREAM
from cuconv._runtime.memory import Table, keep_if_captured, upload


class _Stream(NamedTuple):
    # The last samples, at most twice a phase's taps, are an array of the results' library. Copies
    # of the filter share them, so they are never written.
    history: Array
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
        self._op = Push(Table.of(to_host(h, device)), *factors, axis, current_origin())
        self.reset()

    @untraced
    def push(self, block: Any) -> Array:
        """Take the next samples, and return the outputs that they complete.

        After n samples that makes ``ceil(min(n * up, (n - 1) * up + len(h)) / down)`` in all. The
        first block fixes the dtype, the device and the other axes. A refused block changes nothing.
        """
        op, stream = self._op, self._stream
        source = ADAPTERS[type(block)].origin_of("block", block).device
        if stream and source not in (None, self._origin.device):
            raise ValueError(
                f"block is on {source}, but the stream is on {self._origin.device or 'the host'}. "
                "Move it, or call reset() to begin another stream."
            )
        history, seen, done = stream or (None, 0, 0)
        y, latest = run(op, None, (block, history), sizes=(done * op.down - seen * op.up,))
        if not stream:
            self._origin = ADAPTERS[type(y)].origin_of("the result", y)
        library, device = self._origin
        if device and (queue := library.stream(device)) != LEGACY_STREAM:
            with device.make_current():
                keep_if_captured(device, queue, stream, latest)
        samples = described("block", block)[0][op.axis]
        self._stream = _Stream(latest, seen + samples, done + y.shape[op.axis])
        return y

    @exchanges("self")
    def flush(self) -> Array:
        """Return the remaining outputs, as if zeros followed, and `reset`."""
        op, device = self._op, self._origin.device
        if self._stream is None:
            with on_device(device):
                return (device or np).empty((0,), result_dtype(FLOAT32, op.h.spec.dtype))
        (history, _), (_, samples, done) = as_array("history", self._stream.history), self._stream
        axis, dtype = op.axis % history.ndim, result_dtype(history.dtype, op.h.spec.dtype)
        left = full_length(samples, op.taps, op.up, op.down) - done
        shift = done * op.down - (samples - history.shape[axis]) * op.up
        y = resample(Problem(op.up, op.down, axis, left, dtype, shift, bank=op.bank), history, op.h)
        self.reset()
        return y

    def reset(self) -> None:
        """Forget the stream. The next block begins a new one, of any dtype, device and shape."""
        self._stream = None
        self._origin = self._op._origin

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        op, stream = self._op, self._stream
        return {
            "arguments": [op.h.host, op.up, op.down, op.axis],
            "places": [op._origin.place, self._origin.place],
            "stream": stream and [*fetched(history=stream.history)[0], *stream[1:]],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        h, up, down, axis = state["arguments"]
        h_origin, self._origin = map(Origin.at, state["places"])
        self._op = Push(Table.of(h), up, down, axis, h_origin)
        self._stream = None
        if state["stream"]:
            history, *counts = state["stream"]
            self._stream = _Stream(self._placed(history), *counts)

    @exchanges("self")
    def _placed(self, history: HostArray) -> Array:
        """The samples as an array of the stream's library and device."""
        if (device := self._origin.device) is None:
            return history
        with device.make_current():
            placed = upload(device, "the stream", history)
            device.synchronize()  # The next push may come from any stream.
        return placed
