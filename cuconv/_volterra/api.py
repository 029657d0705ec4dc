"""`volterra_convolve`, which packs dense kernels and evaluates them in one call."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from cuconv._interop.arrays import readable
from cuconv._interop.exchange import exchanges
from cuconv._planning.operands import Shape
from cuconv._runtime.device import Array, Device
from cuconv._volterra import gpu, host, planner
from cuconv._volterra.dispatch import check_call
from cuconv._volterra.kernels import as_kernels
from cuconv._volterra.packing import Form, prepare_packing, symmetrise
from cuconv._volterra.problem import Problem
from cuconv._volterra.series import dense_series

MODES = ("full", "same", "valid", "causal")


@exchanges("x", "*kernels", "out")
def volterra_convolve(
    x: Any,
    kernels: Sequence[Any],
    mode: str = "full",
    *,
    band: int | None = None,
    axis: int = -1,
    out: Array | None = None,
) -> Array:
    """Filter a signal by a Volterra series, with `x` zero outside its range::

        y[n] = k0 + sum_i k1[i] x[n-i] + sum_ij k2[i,j] x[n-i] x[n-j] + ...

    Parameters
    ----------
    x : array_like
        Axes other than `axis` are a batch.
    kernels : sequence of array_like or None
        Item p, for p from 0 to at most 8, has p axes. It need not be symmetric or square. The
        memory M is the longest axis of any.
    mode : {"full", "same", "valid", "causal"}
        As for a filter of M taps. "causal" is the first ``len(x)`` outputs of "full".
    band : int, optional
        Keep only the products whose largest and smallest lag differ by less than this.
    axis : int
        The axis of time.
    out : array, optional
        Receives the result.

    Returns
    -------
    array
        With the precision of `x` (float64 for integers), and complex if `x` or a kernel is. It is
        on the GPU if any argument is.

    See Also
    --------
    cuconv.volterra.Model.from_kernels : Packs the kernels once, for many calls.

    Examples
    --------
    >>> import cuconv
    >>> cuconv.volterra_convolve([1, 2, 3], [10, [1], [[0, 1], [0, 0]]], "causal")
    array([11., 14., 19.])
    """
    dense = as_kernels(kernels, band)
    span = dense.memory - 1, 0
    call = check_call(x, mode, MODES, axis, out, span, dense.is_complex, dense.device)
    problem, device = call.problem, call.device
    dense.check_dtypes(on_gpu=device is not None)

    if device is None:
        wide = np.result_type(problem.sum_dtype, np.float64)
        coefficients = symmetrise(dense.series, dense.arrays, wide)
        return call.finish_on_host(host.evaluate(problem, dense.series, coefficients, call.x))

    with device.make_current():
        arrays = [
            None if array is None else readable(array, place, device)
            for array, place in zip(dense.arrays, dense.places, strict=True)
        ]
        forms = tuple([None if a is None else Form(a.shape, a.dtype, a.strides) for a in arrays])

        def fill(x: Array, y: Array) -> None:
            pack, evaluate = prepared(device, problem, forms, dense.band, x.strides, y.strides)
            evaluate(x, pack(arrays), y)

        return call.run_on_gpu(fill)  # The kernels are packed before y is written.


@lru_cache(maxsize=64)
def prepared(
    device: Device,
    problem: Problem,
    forms: tuple[Form | None, ...],
    band: int,
    x_strides: Shape,
    y_strides: Shape,
) -> tuple[Callable[[Sequence[Array | None]], Array], gpu.Evaluate]:
    series = dense_series(tuple(None if form is None else form.shape for form in forms), band)
    plan = planner.choose(problem, series, device.limits)
    pack = prepare_packing(device, plan, forms, band)  # It compiles while the next line waits.
    return pack, gpu.prepare(device, plan, x_strides, y_strides)
