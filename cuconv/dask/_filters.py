"""`upfirdn` and `volterra_convolve`, which filter along one axis."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cuconv
from cuconv._base.boundary import Boundary
from cuconv._base.spec import Array
from cuconv._chunks.cutting import Span
from cuconv._resample.op import resample
from cuconv._resample.problem import Problem, check_positions, state_upfirdn, upfirdn_options
from cuconv._volterra.kernels import as_band, check_kernels, check_list
from cuconv._volterra.op import MODES
from cuconv._volterra.problem import as_axis, check_numbers, output_bounds, result_dtype
from cuconv.dask._extension import extended
from cuconv.dask._graph import (
    Box,
    Lazy,
    any_on_gpu,
    as_lazy,
    build,
    follow,
    lazy_spec,
    whole,
)


def upfirdn(
    h: Any,
    x: Any,
    up: int = 1,
    down: int = 1,
    axis: int = -1,
    mode: str = "constant",
    cval: Any = 0,
) -> Lazy:
    """`cuconv.upfirdn` as a Dask array. Either input may be one, in any chunks.

    Examples
    --------
    >>> import dask.array as da
    >>> from cuconv.dask import upfirdn
    >>> upfirdn([0.5, 1, 0.5], da.arange(1, 4, chunks=2), up=2, mode="edge").compute()
    array([1. , 1. , 1.5, 2. , 2.5, 3. , 3. ])
    """
    h, x = as_lazy("h", h), as_lazy("x", x)
    options = upfirdn_options(up, down, axis, mode, cval)
    problem = state_upfirdn(lazy_spec(h), lazy_spec(x), *options[:-1])
    check_positions(problem)
    axis, zero_padded = problem.axis, problem._replace(extension=Boundary.CONSTANT, fill=0)
    span = Span(x.shape[axis], len(h), problem.outputs, up=problem.up, down=problem.down)
    runs = _runs(x, axis, span)
    if not problem.is_zero_padded and span.m:
        x, span = extended(x.astype(problem.dtype), axis, span, problem.extension, problem.fill)

    def recipe(box: Box) -> tuple[Callable[..., Array], list[Box]]:
        outputs, samples = box[axis], span.samples(box[axis])
        shift = span.position(outputs.start) - samples.start * span.up
        block = partial(_resampled, zero_padded._replace(outputs=len(outputs), shift=shift))
        return block, [[*box[:axis], samples, *box[axis + 1 :]], whole(h)]

    return build("upfirdn", (axis, span), [x, h], runs, problem.dtype, recipe)


def _resampled(problem: Problem, x: Array, h: Array) -> Array:
    return resample(problem, x, h)


def volterra_convolve(
    x: Any, kernels: Sequence[Any], mode: str = "full", *, band: int | None = None, axis: int = -1
) -> Lazy:
    """`cuconv.volterra_convolve` as a Dask array. x and each kernel may be one, in any chunks.

    Examples
    --------
    >>> import dask.array as da
    >>> from cuconv.dask import volterra_convolve
    >>> kernels = [10, [1], [[0, 1], [0, 0]]]
    >>> volterra_convolve(da.arange(1, 4, chunks=1), kernels, "causal").compute()
    array([11., 14., 19.])
    """
    check_list(kernels)
    x = as_lazy("x", x)
    given = {
        p: as_lazy(f"kernels[{p}]", each) for p, each in enumerate(kernels) if each is not None
    }
    sources = [x, *given.values()]
    specs = [lazy_spec(given[p]) if p in given else None for p in range(len(kernels))]
    dense = check_kernels(specs, as_band(band), any_on_gpu(sources))
    check_numbers("x", x.dtype, on_gpu=any_on_gpu(sources))
    axis = as_axis(axis, x.shape)
    times = range(*output_bounds(mode, MODES, x.shape[axis], (dense.memory - 1, 0)))
    span = Span(x.shape[axis], dense.memory, len(times), times.start)

    def recipe(box: Box) -> tuple[Callable[..., Array], list[Box]]:
        samples = span.samples(box[axis])
        start = span.position(box[axis].start) - samples.start
        kept = slice(start, start + len(box[axis]))
        block = partial(_series, tuple(given), dense.band, axis, kept)
        return block, [[*box[:axis], samples, *box[axis + 1 :]], *map(whole, given.values())]

    dtype = result_dtype(x.dtype.newbyteorder("="), dense.is_complex)
    options = tuple(given), dense.band, axis, span
    return build("volterra_convolve", options, sources, _runs(x, axis, span), dtype, recipe)


def _series(
    orders: tuple[int, ...], band: int, axis: int, kept: slice, x: Array, *given: Array
) -> Array:
    by_order = dict(zip(orders, given, strict=True))
    kernels = [by_order.get(order) for order in range(max(orders, default=0) + 1)]
    return cuconv.volterra_convolve(x, kernels, band=band, axis=axis)[(*[slice(None)] * axis, kept)]


def _runs(x: Lazy, axis: int, span: Span) -> list[list[range]]:
    spans = [span if other == axis else Span.batch(n) for other, n in enumerate(x.shape)]
    return list(map(follow, spans, x.chunks))
