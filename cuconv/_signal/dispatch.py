"""Takes a call's arrays, states its problem, and hands it to the GPU or the host."""

import time
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from cuconv._base.checks import are_literals, as_axes
from cuconv._base.integers import contiguous_strides
from cuconv._interop.arrays import (
    as_array,
    as_out,
    check_out,
    check_size,
    common_device,
    move,
)
from cuconv._planning.plain import PlainCalls, Signature
from cuconv._planning.workspace import Workspace
from cuconv._runtime.device import Array, Device
from cuconv._signal import gpu, host
from cuconv._signal.problem import (
    Channel,
    Function,
    Problem,
    as_fill,
    as_lags,
    placed_taps,
    state_problem,
)

_TIMING_CALLS = 10
_TIMING_SECONDS = 0.1

# Stands in for `gpu.convolve`, with an in2 of its own. It is called with in1, and `out` or None.
OnCard: TypeAlias = Callable[[Device, Problem, Array, Array | None], Array]


def run(
    function: Function,
    in1: Any,
    in2: Any,
    mode: str,
    method: str,
    axes: Any = None,
    boundary: str = "fill",
    fillvalue: Any = 0,
    out: Any = None,
    max_lag: Any = None,
    on_card: OnCard | None = None,
    whole: Channel | None = None,
) -> Array:
    """Do what the public function does. Every check comes before any copy or launch."""
    options = mode, method, axes, boundary, fillvalue, max_lag
    may_be_plain = out is on_card is None and whole is None and are_literals(options)
    if may_be_plain and (y := run_plain((function, options), (in1, in2))) is not None:
        return y

    in1, device1 = as_array("in1", in1)
    in2, device2 = as_array("in2", in2)
    device = common_device(device1, device2)
    target = None
    if out is not None:
        target, device = as_out(out, device)

    in2 = placed_taps(in1, in2, axes)
    problem = state(function, in1, in2, *options[:-1], device, max_lag, whole)
    if target is not None:
        check_out(target, problem.shape, problem.dtype)
    check_size(problem.shape, problem.dtype, device)

    if device is None:
        y = host.convolve(problem, *problem.operands(in1, in2))
        if out is None:
            return y if y.ndim else y[()]
        out[...] = y
        return out

    with device.make_current():
        in1 = move(in1, device1, device)
        if on_card:
            y = on_card(device, problem, in1, target)
        else:
            operands = problem.operands(in1, move(in2, device2, device))
            y = gpu.convolve(device, problem, *operands, target)
    return y if out is None else out


@PlainCalls
def run_plain(
    device: Device, settings: tuple[Function, Any], in1: Signature, in2: Signature
) -> Callable[[Array, Array], Array] | None:
    function, (mode, method, axes, boundary, fillvalue, max_lag) = settings
    if len(in2.shape) < len(in1.shape):
        taps = placed_taps(in1, as_strided(np.empty(0, in2.dtype), in2.shape, in2.strides), axes)
        in2 = in2._replace(shape=taps.shape, strides=taps.strides)
    problem = state(function, in1, in2, mode, method, axes, boundary, fillvalue, device, max_lag)
    shape, dtype, swapped = problem.shape, problem.dtype, problem.swapped
    check_size(shape, dtype, device)
    if 0 in shape:
        return None
    strides = *problem.operands(in1.strides, in2.strides), contiguous_strides(shape, dtype.itemsize)
    step = gpu.prepared_step(device, problem, *strides)
    launch = step.launch if isinstance(step, gpu.OneLaunch) else None

    def call(in1: Array, in2: Array) -> Array:
        x, h = (in2, in1) if swapped else (in1, in2)
        y = device.empty(shape, dtype)
        if launch:
            launch(x, h, y)
        else:
            step(x, h, y, Workspace(device))
        return y

    return call


def state(
    function: Function,
    in1: Array,
    in2: Array,
    mode: str,
    method: str,
    axes: Any,
    boundary: str,
    fillvalue: Any,
    device: Device | None,
    max_lag: Any = None,
    whole: Channel | None = None,
) -> Problem:
    """`state_problem`, with the options in a form that can key its cache."""
    if axes is not None:
        axes = as_axes(axes)
    if type(fillvalue) is not int:
        fillvalue = as_fill(fillvalue, boundary)
    if max_lag is not None:
        max_lag = as_lags(max_lag)
    shapes_and_dtypes = in1.shape, in1.dtype, in2.shape, in2.dtype
    options = mode, method, axes, boundary, fillvalue, bool(device), max_lag, whole
    arguments = function, *shapes_and_dtypes, *options
    try:
        return state_problem(*arguments)
    except TypeError:  # Perhaps only unhashable: let the checks say what is wrong.
        pass
    return state_problem.__wrapped__(*arguments)


def choose_method(in1: Any, in2: Any, mode: str) -> str:
    """The method that `convolve` takes under "auto"."""
    in1, device1 = as_array("in1", in1)
    in2, device2 = as_array("in2", in2)
    device = common_device(device1, device2)
    if 0 in in1.shape + in2.shape:
        return "direct"
    problem = state(Function.CONVOLVE, in1, in2, mode, "auto", None, "fill", 0, device)
    if device is None:
        return host.chosen_method(problem, *problem.operands(in1, in2))
    with device.make_current():
        in1, in2 = move(in1, device1, device), move(in2, device2, device)
        return gpu.chosen_method(device, problem, *problem.operands(in1, in2))


def time_method(in1: Any, in2: Any, mode: str, method: str) -> float:
    """The seconds that a warm `convolve` takes by `method`, until its result is ready."""
    device = common_device(as_array("in1", in1)[1], as_array("in2", in2)[1])
    times: list[float] = []
    # The first call may compile, so it does not count towards the budget.
    while len(times) < 2 or (len(times) < _TIMING_CALLS and sum(times[1:]) < _TIMING_SECONDS):
        start = time.perf_counter()
        run(Function.CONVOLVE, in1, in2, mode, method)
        if device is not None:
            device.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)
