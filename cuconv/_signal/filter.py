"""`Filter`."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from cuconv._base.spec import Array, ArraySpec, HostArray
from cuconv._interop.adapter import Keeper, Origin
from cuconv._interop.arrays import as_array, to_host
from cuconv._interop.exchange import current_origin, exchanges, untraced
from cuconv._planning.op import Outputs, keep
from cuconv._planning.run import run
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.memory import Table
from cuconv._signal.api import Axes
from cuconv._signal.op import Convolution, as_options
from cuconv._signal.problem import Function, Problem, state_problem

KEPT_CALLS = 16


def _kept_workspace(
    kept: OrderedDict[Hashable, Any], name: Hashable, allocate: Callable[[], Any]
) -> Any:
    key = name, threading.get_ident()  # One handle may name a different stream in each thread.
    keep(kept, key, workspace := kept.get(key) or allocate(), KEPT_CALLS)
    return workspace


class Filtering(Convolution):
    """A convolution whose in2 is a table, from which spectra are derived only once."""

    names, kept_calls = ("x",), KEPT_CALLS
    varying = (0,)

    def __init__(self, taps: Table, origin: Origin) -> None:
        super().__init__(origin)
        self.taps = taps
        self.keep_workspace = partial(_kept_workspace, OrderedDict())

    def check(
        self, options: Any, device: Device | None, *specs: ArraySpec
    ) -> tuple[Problem, Outputs]:
        return super().check(options, device, specs[0], self.taps.spec)

    def host(self, problem: Problem, outputs: Outputs, *arrays: HostArray) -> Any:
        return super().host(problem, outputs, arrays[0], self.taps.host)

    def bind(self, build: Builder, problem: Problem, *buffers: Any) -> None:
        super().bind(build, problem, buffers[0], self.taps, buffers[1])


class Filter(Keeper):
    """A kernel that is applied again and again: ``f(x)`` is ``convolve(x, in2, ...)``.

    On a GPU it keeps the plan, the kernel's spectrum and the scratch memory between calls. So once
    a stream has made a call with `out`, the same call allocates nothing there. Threads and streams
    may share one filter.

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

    __module__ = "cuconv"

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
        self._options = as_options(Function.CONVOLVE, mode, method, axes, boundary, fillvalue)
        _, _, _, axes, _, fillvalue, *_ = self._options
        # Whatever no signal could put right is refused now. As many axes as the taps have may be
        # those of a signal with more.
        own_axes = None if axes and len(set(axes)) == len(axes) == taps.ndim else axes
        specs = ArraySpec(taps.shape, np.dtype(complex)), ArraySpec(taps.shape, taps.dtype)
        settings = mode, method, own_axes, boundary, fillvalue
        state_problem(specs[0], specs[1], bool(device), Function.CONVOLVE, *settings)
        self._op = Filtering(Table.of(to_host(taps, device)), current_origin())

    @untraced
    def __call__(self, x: Any, out: Array | None = None) -> Array:
        """Convolve `x` with the kernel, into `out` if it is given."""
        return run(self._op, self._options, (x,), out)

    def __getstate__(self) -> dict[str, Any]:
        options = list(self._options[1:6])
        return {"in2": self._op.taps.host, "options": options, "place": self._op._origin.place}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._options = as_options(Function.CONVOLVE, *state["options"])
        self._op = Filtering(Table.of(state["in2"]), Origin.at(state["place"]))
