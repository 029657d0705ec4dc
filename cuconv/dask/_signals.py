"""`convolve` and `correlate`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import check_dtype
from cuconv._base.spec import Array
from cuconv._chunks.cutting import Span, lags_of, spans_of
from cuconv._planning.run import run
from cuconv._signal.api import Axes
from cuconv._signal.op import CONVOLUTION, as_options
from cuconv._signal.problem import Channel, Function, placed_taps
from cuconv.dask._extension import extended
from cuconv.dask._graph import Box, Lazy, any_on_gpu, as_lazy, build, follow, lazy_spec


def convolve(
    in1: Any,
    in2: Any,
    mode: str = "full",
    method: str = "auto",
    *,
    axes: Axes = None,
    boundary: str = "fill",
    fillvalue: Any = 0,
) -> Lazy:
    """`cuconv.convolve` as a Dask array. Either input may be one, in any chunks.

    Examples
    --------
    >>> import dask.array as da
    >>> from cuconv.dask import convolve
    >>> y = convolve(da.arange(6, chunks=3), [1, 1], "same", boundary="wrap")
    >>> y.chunks, y.compute()
    (((3, 3),), array([5, 1, 3, 5, 7, 9]))
    """
    return _lazily(Function.CONVOLVE, in1, in2, mode, method, axes, boundary, fillvalue, None)


def correlate(
    in1: Any,
    in2: Any,
    mode: str = "full",
    method: str = "auto",
    *,
    axes: Axes = None,
    boundary: str = "fill",
    fillvalue: Any = 0,
    max_lag: int | Iterable[int] | None = None,
) -> Lazy:
    """`cuconv.correlate` as a Dask array. Either input may be one, in any chunks.

    Examples
    --------
    >>> import dask.array as da
    >>> from cuconv.dask import correlate
    >>> correlate(da.arange(6, chunks=1), [-1, 0, 1], "valid").compute()
    array([2, 2, 2, 2])
    """
    return _lazily(Function.CORRELATE, in1, in2, mode, method, axes, boundary, fillvalue, max_lag)


def _lazily(function: Function, in1: Any, in2: Any, mode: str, method: str, *options: Any) -> Lazy:
    in1, in2, (*settings, max_lag) = as_lazy("in1", in1), as_lazy("in2", in2), options
    in2 = placed_taps(in1.shape, in2, settings[0])
    for name, array in ("in1", in1), ("in2", in2):
        check_dtype(name, array.dtype, on_gpu=any_on_gpu([in1, in2]))
    axes, boundary, fillvalue = settings
    options = as_options(function, mode, method, axes, boundary, fillvalue, max_lag)
    problem, _ = CONVOLUTION.check(options, None, lazy_spec(in1), lazy_spec(in2))
    if function is Function.CORRELATE:
        flips = (slice(None, None, -1 if each.flipped else 1) for each in problem.extents)
        in2 = in2[*flips].conj() if in2.dtype.kind in "cO" else in2[*flips]

    (x, h), spans = problem.operands(in1, in2), spans_of(problem)
    runs = [
        follow(span, (x if span.is_filtered or span.n == span.m else h).chunks[axis])
        for axis, span in enumerate(spans)
    ]
    if problem.boundary is not Boundary.ZERO and 0 not in problem.shape:
        x = x.astype(problem.dtype) if problem.fill else x
        for axis in problem.axes:
            rule = problem.boundary, problem.fill
            x, spans[axis] = extended(x, axis, spans[axis], *rule)

    def recipe(box: Box) -> tuple[Callable[..., Array], list[Box]]:
        samples, taps = list(map(Span.samples, spans, box)), list(map(Span.taps, spans, box))
        starts = {
            a: spans[a].position(box[a].start) - samples[a].start - taps[a].start
            for a in problem.axes
        }
        lags = lags_of((range(at, at + len(box[a])), len(taps[a])) for a, at in starts.items())
        return partial(_block, problem.method, problem.axes, lags, problem.channel), [samples, taps]

    return build(
        function.value, (spans, method, problem.channel), [x, h], runs, problem.dtype, recipe
    )


def _block(
    method: str, axes: tuple[int, ...], lags: Any, whole: Channel | None, x: Array, h: Array
) -> Array:
    if not axes:  # A product is a convolution along an axis of one sample.
        return run(
            CONVOLUTION, as_options(Function.CONVOLVE, "full", method, 0), (x[None], h[None])
        )[0, ...]
    options = as_options(Function.CONVOLVE, "full", method, axes, whole=whole)
    return run(CONVOLUTION, options, (x, h), sizes=sum(lags, ()))
