"""Hands a long filter to the signal plans, with its phases as a bank.

They compute every output of the upsampled signal, and a second pass keeps each `down`-th. That is
at most twice the transforms of a plan that would fold the spectrum.
"""

from cuconv._base.spec import ArraySpec, with_length
from cuconv._resample.algorithms.polyphase_general import pick, zero_padded
from cuconv._resample.algorithms.rows import Rows
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Limits
from cuconv._signal.buckets import local_plan
from cuconv._signal.geometry import Geometry, SignalAxis, batch_axis, merged
from cuconv._signal.op import bind_plan

# An output of the signal plans costs so many direct products: alone, and with the second pass.
_PRODUCTS = 64, 128
_MEMORY_FRACTION = 8  # The upsampled result may take one part in so many of the GPU's memory.


def gains(rows: Rows, limits: Limits) -> bool:
    problem, taps = rows.problem, rows.taps.shape[1]
    is_long = taps >= _PRODUCTS[problem.up * problem.down > 1] * problem.up * problem.down
    return is_long and (
        problem.down == 1
        or _MEMORY_FRACTION * problem.down * rows.y.spec.nbytes < limits.memory_bytes
    )


def bind_convolution(build: Builder, rows: Rows) -> None:
    problem, x, h, taps, y = zero_padded(build, rows)
    up, (first, count) = problem.up, problem.reach(1)
    full = y
    if (up, problem.down, problem.gain) != (1, 1, 1):
        full = build.scratch(
            ArraySpec.dense(with_length(y.spec.shape, 1, count * up), y.spec.dtype)
        )

    (x_outer, x_step, x_inner), (h_outer, h_step, h_inner) = x.spec.steps, taps.steps
    (outer, n, inner), (y_outer, y_step, y_inner) = x.spec.shape, full.spec.steps
    fewest, longer = divmod(taps.shape[1], up)
    dtypes = x.spec.dtype, taps.dtype, y.spec.dtype
    # The first phases may have one more tap than the others.
    for phase, phases, k in (0, longer, fewest + 1), (longer, up - longer, fewest):
        if phases:
            batch = (
                batch_axis(outer, x_outer, h_outer, y_outer),
                batch_axis(phases, 0, h_step, y_step),
                batch_axis(inner, x_inner, h_inner, y_inner),
            )
            geometry = Geometry(
                (SignalAxis(n, k, count, first - (k - 1), x_step, -up * h_step, up * y_step),),
                tuple(merged(batch)),
                *dtypes,
                h_offset=(phase + (k - 1) * up) * h_step,
                y_offset=phase * y_step,
            )
            bind_plan(build, local_plan(geometry, build.limits), geometry, x, h, full)
    if full is not y:
        pick(build, problem._replace(shift=problem.shift - first * up), full, y)
