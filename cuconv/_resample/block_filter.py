"""`BlockFilter`."""

from typing import Any, NamedTuple

import numpy as np

from cuconv._base.checks import as_count
from cuconv._base.dtypes import FLOAT32
from cuconv._base.integers import ceil_div
from cuconv._interop.arrays import as_array, common_device, on_device, readable
from cuconv._interop.exchange import current_origin, exchanges
from cuconv._interop.origin import Keeper
from cuconv._resample.dispatch import check_result, run
from cuconv._resample.problem import (
    Problem,
    as_factor,
    as_taps,
    check_axis,
    full_length,
    result_dtype,
)
from cuconv._runtime.device import Array, Device


class _Stream(NamedTuple):
    device: Device | None
    h: Array
    history: Array  # The last samples, as many as a phase has taps.
    samples: int  # So far.
    outputs: int


class BlockFilter(Keeper):
    """Filter and resample one stream that arrives in blocks of any size.

    Joined, the results of `push` and `flush` are ``upfirdn(h, x, up, down, axis)`` of the joined
    blocks. The state is proportional to the taps. On a GPU no call waits, so push from one CUDA
    stream, or order the streams yourself.

    Parameters
    ----------
    h, up, down, axis
        As for `upfirdn`. `h` is copied.

    Examples
    --------
    >>> from cuconv import BlockFilter
    >>> stream = BlockFilter([1.0, 1.0, 1.0], down=2)
    >>> stream.push([1, 2, 3]), stream.push([4]), stream.push([5]), stream.flush()
    (array([1., 6.]), array([], dtype=float64), array([12.]), array([5.]))
    """

    @exchanges("h")
    def __init__(self, h: Any, up: int = 1, down: int = 1, axis: int = -1) -> None:
        h, self._h_device = as_taps("h", h)
        result_dtype(FLOAT32, h.dtype)
        self._up, self._down = as_factor("up", up, whole=True), as_factor("down", down, whole=True)
        self._axis = as_count("axis", axis, least=None)
        with on_device(self._h_device):
            self._h = readable(h, self._h_device, self._h_device).copy()
        self._stream: _Stream | None = None
        self._origin = self._h_origin = current_origin()

    @exchanges("block", "self")
    def push(self, block: Any) -> Array:
        """Take the next samples, and return the outputs that they complete.

        After n samples that makes ``ceil(min(n * up, (n - 1) * up + len(h)) / down)`` in all. The
        first block fixes the dtype, the device and the other axes. A refused block changes nothing.
        """
        block, source = as_array("block", block)
        axis = check_axis(self._axis, block.shape)
        stream, dtype = self._stream, result_dtype(block.dtype, self._h.dtype)
        device = stream.device if stream else common_device(source, self._h_device)
        if stream:
            _check_like(stream, block, source, axis)
        kept = stream.history.shape[axis] if stream else 0
        seen, done = (stream.samples, stream.outputs) if stream else (0, 0)
        samples, up, down = seen + block.shape[axis], self._up, self._down
        outputs = min(ceil_div(samples * up, down), full_length(samples, len(self._h), up, down))
        problem = Problem(up, down, axis, outputs - done, dtype, done * down - (seen - kept) * up)
        check_result(problem, block.shape, device)

        with on_device(device):
            h = stream.h if stream else readable(self._h, self._h_device, device)
            x = readable(block, source, device)
            if stream:
                x = _joined(device, stream.history, x, axis)
            y = run(device, problem, x, h)
            history = x[(slice(None),) * axis + (slice(-ceil_div(len(h), up), None),)].copy()
        self._stream = _Stream(device, h, history, samples, outputs)
        if not stream:
            self._origin = current_origin()
        return y

    @exchanges("self")
    def flush(self) -> Array:
        """Return the remaining outputs, as if zeros followed, and `reset`."""
        stream, up, down = self._stream, self._up, self._down
        if stream is None:
            with on_device(self._h_device):
                return self._h[:0].astype(result_dtype(FLOAT32, self._h.dtype))
        device, h, history, samples, done = stream
        axis, dtype = self._axis % history.ndim, result_dtype(history.dtype, h.dtype)
        shift = done * down - (samples - history.shape[axis]) * up
        problem = Problem(
            up, down, axis, full_length(samples, len(h), up, down) - done, dtype, shift
        )
        with on_device(device):
            y = run(device, problem, history, h)
        self.reset()
        return y

    def reset(self) -> None:
        """Forget the stream. The next block begins a new one, of any dtype, device and shape."""
        self._stream, self._origin = None, self._h_origin


def _check_like(stream: _Stream, block: Array, source: Device | None, axis: int) -> None:
    history = stream.history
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
    if source not in (None, stream.device):
        raise ValueError(
            f"block is on {source}, but the stream is on {stream.device or 'the host'}. Move it, "
            "or call reset() to begin another stream."
        )


def _joined(device: Device | None, history: Array, block: Array, axis: int) -> Array:
    kept, before = history.shape[axis], (slice(None),) * axis
    shape = (*block.shape[:axis], kept + block.shape[axis], *block.shape[axis + 1 :])
    x = (device.empty if device else np.empty)(shape, history.dtype)
    x[*before, :kept], x[*before, kept:] = history, block
    return x
