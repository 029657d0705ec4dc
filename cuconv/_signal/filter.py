"""`Filter`."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from cuconv._base.checks import as_axes
from cuconv._base.dtypes import DType
from cuconv._base.once import once
from cuconv._interop.arrays import aligned, as_array, fill_out, on_device, readable
from cuconv._interop.exchange import current_origin, exchanges
from cuconv._interop.origin import Keeper
from cuconv._planning.workspace import Step, Workspace
from cuconv._runtime.device import Array, Device
from cuconv._signal import dispatch, gpu
from cuconv._signal.api import Axes
from cuconv._signal.problem import Function, Problem, as_fill, placed_taps

KEPT_CALLS = 16

Kept = TypeVar("Kept")


class Filter(Keeper):
    """A kernel that is applied again and again: ``f(x)`` is ``convolve(x, in2, ...)``.

    On a GPU it keeps the plan, the kernel's spectrum and the scratch memory between calls. So once
    a stream has made a call with `out`, the same call allocates nothing there, and a CUDA graph can
    capture it. Such a graph is good for as long as the filter lives. Threads and streams may share
    one filter.

    Parameters
    ----------
    in2 : array_like
        The kernel. It is copied, which waits for the GPU if it is on one.
    mode, method, axes, boundary, fillvalue
        As for `convolve`.

    Examples
    --------
    >>> from cuconv import Filter
    >>> smooth = Filter([0.25, 0.5, 0.25], "same", boundary="edge")
    >>> smooth([0, 0, 4, 4]), smooth([8, 0, 0])
    (array([0., 1., 3., 4.]), array([6., 2., 0.]))
    """

    @exchanges("in2")
    def __init__(
        self,
        in2: Any,
        mode: str = "full",
        method: str = "auto",
        *,
        axes: Axes = None,
        boundary: str = "fill",
        fillvalue: Any = 0,
    ) -> None:
        taps, device = as_array("in2", in2)
        axes = None if axes is None else as_axes(axes)
        fillvalue = as_fill(fillvalue, boundary)
        self._options = mode, method, axes, boundary, fillvalue
        # Whatever no signal could put right is refused now.
        widest = np.broadcast_to(np.complex128(), taps.shape)
        # As many axes as the taps have may be those of a signal with more.
        own_axes = None if axes and len(set(axes)) == len(axes) == taps.ndim else axes
        options = mode, method, own_axes, boundary, fillvalue
        dispatch.state(Function.CONVOLVE, widest, taps, *options, device)

        with on_device(device):
            self._taps = readable(taps, device, device).copy()
            if device:
                device.synchronize()
        self._taps_on = {device: self._taps}
        self._memory, self._origin = _Memory(), current_origin()

    @exchanges("x", "self", "out")
    def __call__(self, x: Any, out: Array | None = None) -> Array:
        """Convolve `x` with the kernel, into `out` if it is given."""
        return dispatch.run(Function.CONVOLVE, x, self._taps, *self._options, out, None, self._run)

    def _run(self, device: Device, problem: Problem, in1: Array, out: Array | None) -> Array:
        y = device.empty(problem.shape, problem.dtype) if out is None else out
        if not y.size:
            return y
        in1 = aligned(device, in1)

        def fill(target: Array) -> None:
            def prepare() -> tuple[Step, Array, Workspace]:
                in2 = placed_taps(in1, self._taps_for(device), self._options[2])
                strides = problem.operands(in1.strides, in2.strides)
                step = gpu.prepared_step(device, problem, *strides, target.strides)
                return step, in2, Workspace(device, fixed_taps=not problem.swapped)

            form = in1.shape, in1.dtype, in1.strides, target.strides
            step, in2, workspace = self._memory.get(device, form, prepare)
            step(*problem.operands(in1, in2), target, workspace)

        def temporary(shape: tuple[int, ...], dtype: DType) -> Array:
            return self._memory.get(device, (shape, dtype), lambda: device.empty(shape, dtype))

        if out is None:
            fill(y)
        else:
            fill_out(device, out, (in1,), fill, temporary)
        return y

    def _taps_for(self, device: Device) -> Array:
        def upload() -> Array:
            taps = readable(self._taps, None, device)
            device.synchronize()
            return taps

        return once(self._taps_on, device, upload)


class _Memory:
    """What each stream and thread has made for its latest calls, and for all that it captured."""

    def __init__(self) -> None:
        self._latest: OrderedDict[Hashable, Any] = OrderedDict()
        self._captured: dict[int, Any] = {}  # A graph holds their addresses.
        self._lock = threading.Lock()

    def get(self, device: Device, form: Hashable, make: Callable[[], Kept]) -> Kept:
        key, capturing = (device.owner(), form), device.is_capturing()
        with self._lock:
            kept: Kept | None = self._latest.get(key)
        if kept is None:
            if capturing:
                raise ValueError(
                    "this Filter has not yet made this call on the stream that is being captured. "
                    "Call it there once before the capture, from the same thread."
                )
            kept = make()
        with self._lock:
            self._latest[key] = kept
            self._latest.move_to_end(key)
            if len(self._latest) > KEPT_CALLS:
                self._latest.popitem(last=False)
            if capturing:
                self._captured[id(kept)] = kept
        return kept
