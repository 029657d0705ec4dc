"""Filters on the CPU by SciPy's recursions. What surrounds them here is what SciPy gets wrong."""

from typing import Any

import numpy as np

from cuconv._base.lazy import load
from cuconv._base.spec import HostArray
from cuconv._iir import gust
from cuconv._iir.coefficients import Cascade
from cuconv._iir.problem import Padding, Problem
from cuconv._runtime.profile import stage

_PAD_MODES: dict[Padding, dict[str, Any]] = {
    Padding.ODD: {"mode": "reflect", "reflect_type": "odd"},
    Padding.EVEN: {"mode": "reflect"},
    Padding.CONSTANT: {"mode": "edge"},
}


def apply_filter(problem: Problem, x: HostArray, zi: Any) -> Any:
    """y, and with `zi` the final state. Integers are converted first, or their padding wraps."""
    cascade, axis, shape = problem.cascade, problem.axis, problem.state_shape
    x = x.swapaxes(axis, -1).astype(problem.dtype, copy=False)
    if shape is not None:
        sections = np.broadcast_to(zi, shape)[(None,) * (x.ndim + 1 - len(shape))]
        zi = sections.swapaxes(axis + 1, -1).astype(problem.dtype)
    with stage(None, "host_recursion", "recursion, on the CPU"), np.errstate(all="ignore"):
        if not x.size:
            y, zf = x.copy(), zi
        elif problem.method == "forward":
            y, zf = _forward(cascade, x, zi)
        else:
            y = _padded(problem, x) if problem.method == "pad" else _gust(problem, x)
    y = np.ascontiguousarray(y[..., :: problem.step].swapaxes(axis, -1))
    return (
        y if shape is None else (y, np.ascontiguousarray(zf.swapaxes(axis + 1, -1)).reshape(shape))
    )


def _forward(cascade: Cascade, x: HostArray, zi: Any = None) -> tuple[HostArray, Any]:
    """Along the last axis. The first axis of a state counts the sections."""
    scipy = load("scipy.signal")
    if cascade.sections > 1 and cascade.has_feedback:
        result = scipy.sosfilt(np.hstack([cascade.b, cascade.a]), x, zi=zi)
        return (result, None) if zi is None else result
    zf = []
    for section, (b, a) in enumerate(zip(cascade.b, cascade.a, strict=True)):
        # Zeros in `a` would carry a NaN on for ever.
        a = a if cascade.has_feedback else a[:1]
        if zi is None:
            x = scipy.lfilter(b, a, x)
        else:
            x, state = scipy.lfilter(b, a, x, zi=zi[section])
            zf.append(state)
    return x, np.array(zf)


def _padded(problem: Problem, x: HostArray) -> HostArray:
    cascade, edge, n = problem.cascade, problem.edge, x.shape[-1]
    y = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(edge, edge)], **_PAD_MODES[problem.padding])
    steady = np.expand_dims(cascade.steady, tuple(range(1, x.ndim)))
    for _ in range(2):
        y = _forward(cascade, y, steady * y[..., :1])[0][..., ::-1]
    y = y[..., edge : edge + n]
    # A narrow filter magnifies the rounding of the steady state, which a flat row need not bear.
    is_flat = (x == x[..., :1]).all(axis=-1)
    y[is_flat] = x[is_flat] * cascade.gain * cascade.gain
    return y


def _gust(problem: Problem, x: HostArray) -> HostArray:
    def there_and_back(x: HostArray) -> HostArray:
        for _ in range(2):
            x = _forward(problem.cascade, x)[0][..., ::-1]
        return x

    y = there_and_back(x)
    difference = there_and_back(x[..., ::-1])[..., ::-1] - y
    for first, (projection, _, responses) in gust.corrections(problem, x.shape[-1]):
        ends = ..., slice(first, first + len(responses))
        y[ends] += difference[ends] @ projection.host.T @ responses.host.T
    return y
