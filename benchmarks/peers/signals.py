"""A signal row beside the other ways to compute it on the GPU: cupyx, and cuDNN through PyTorch."""

import importlib.util
import math
from collections.abc import Callable, Iterator
from typing import Any

import cupy
import cupyx.scipy.ndimage
import cupyx.scipy.signal

import cuconv
from benchmarks.cases.data import signal_operands
from benchmarks.cases.rows import SignalRow
from benchmarks.measure import Trial
from benchmarks.timing import multiply_add_rate

# Even at an H200's peak rate, a direct sum of floats with this many taps takes half as long again
# as cupyx's transforms.
MAX_DIRECT_TAPS = 4096


def signal_trial(row: SignalRow, bandwidth: float) -> Trial:
    x, h = signal_operands(row)
    wide = cupy.result_type(x, cupy.float64)
    want = cupyx.scipy.signal.fftconvolve(x.astype(wide), h.astype(wide), "same", row.axes)

    def floor_seconds(plan: str) -> float:
        products = x.size * h.size * plan.startswith("direct")
        return float(max(2 * x.nbytes / bandwidth, products / multiply_add_rate(x.dtype)))

    return Trial(
        lambda: cuconv.convolve(x, h, "same", axes=row.axes),
        _peers(row, x, h),
        lambda got: _is_right(got, want, x.dtype),
        floor_seconds,
    )


def _is_right(got: Any, want: Any, dtype: Any) -> bool:
    """Whether every element is right: to the integer, or to a small share of the largest."""
    tolerance = 0.5
    if dtype.kind in "fc":
        tolerance = min(500 * float(cupy.finfo(dtype).eps), 5e-3) * abs(want).max()
    return bool(abs(got.reshape(want.shape) - want).max() < tolerance)


def _peers(row: SignalRow, x: Any, h: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Each peer's name and call."""
    signal = cupyx.scipy.signal
    if x.dtype.kind in "fc":  # These return floats, which cannot hold every integer sum.
        yield "cupyx fftconvolve", lambda: signal.fftconvolve(x, h, "same", row.axes)
        yield "cupyx oaconvolve", lambda: signal.oaconvolve(x, h, "same", row.axes)
    if x.ndim == 1:  # It has no "auto" for higher ranks.
        yield "cupyx convolve auto", lambda: signal.convolve(x, h, "same")
    if h.size > MAX_DIRECT_TAPS and x.dtype.kind in "fc":
        return
    yield "cupyx convolve direct", lambda: signal.convolve(x, h, "same", "direct")
    centre = [taps % 2 - 1 for taps in h.shape]
    yield "cupyx ndimage", lambda: cupyx.scipy.ndimage.convolve(x, h, None, "constant", 0, centre)
    first = next((axis for axis, taps in enumerate(h.shape) if taps > 1), 0)
    if x.dtype.kind in "fc" and x.ndim - first <= 3 and importlib.util.find_spec("torch"):
        yield "cuDNN", _cudnn(x, h, first)


def _cudnn(x: Any, h: Any, first: int) -> Callable[[], Any]:
    """Axes before `first` are its batch. Reshaping and flipping h are left out of its time."""
    import torch

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    batch = math.prod(x.shape[:first])
    signal = torch.from_dlpack(x).reshape(batch, 1, *x.shape[first:])
    weight = torch.from_dlpack(cupy.flip(h).copy()).reshape(1, 1, *h.shape[first:])
    padding = tuple(taps // 2 for taps in h.shape[first:])
    convolve = getattr(torch.nn.functional, f"conv{len(padding)}d")
    if h.size % 2:
        return lambda: convolve(signal, weight, padding=padding)
    same = ..., *map(slice, x.shape[first:])  # An even filter gives one output too many.
    return lambda: convolve(signal, weight, padding=padding)[same]
