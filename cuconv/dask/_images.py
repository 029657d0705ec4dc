"""`gaussian_filter` and `uniform_filter`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.spec import Array
from cuconv._chunks.cutting import Span, as_slices
from cuconv._image import designs
from cuconv._image.arguments import as_arrays, as_key
from cuconv._image.passes import Separable
from cuconv._image.separable import SEPARABLE
from cuconv._planning.run import run
from cuconv.dask._extension import extended
from cuconv.dask._graph import Box, Lazy, as_lazy, build, follow


def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Lazy:
    """`cuconv.ndimage.gaussian_filter` as a Dask array. `output` can only be a dtype.

    Examples
    --------
    >>> import dask.array as da
    >>> from cuconv.dask import gaussian_filter
    >>> gaussian_filter(da.from_array([0, 0, 200, 0, 0], chunks=2), 1).compute()
    array([11, 48, 79, 48, 11])
    """
    options = cval, sigma, order, mode, truncate, radius, axes
    return _lazily("gaussian_filter", designs.gaussian, input, output, options)


def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Lazy:
    """`cuconv.ndimage.uniform_filter` as a Dask array. `output` can only be a dtype.

    Examples
    --------
    >>> import dask.array as da
    >>> from cuconv.dask import uniform_filter
    >>> uniform_filter(da.arange(6.0, chunks=3), mode="wrap").compute()
    array([2., 1., 2., 3., 4., 3.])
    """
    options = cval, size, mode, origin, axes
    return _lazily("uniform_filter", designs.uniform, input, output, options)


def _lazily(
    label: str, design: Callable[..., Separable], x: Any, output: Any, given: tuple[Any, ...]
) -> Lazy:
    """A block is filtered with its halo, which is then cut off.

    At the array's own edges it has none, and the mode acts there as it does on the whole.
    """
    if not isinstance(output, type | np.dtype | str | None):
        raise TypeError(
            f"output must be a dtype; got a {type(output).__name__}. Use dask.array.store to write "
            "the result into an array."
        )
    x, options = as_lazy("input", x), tuple(map(as_key, given))
    arrays, _ = as_arrays((x.shape, x.dtype), output, options[0])
    spans, (passes,) = list(map(Span.batch, x.shape)), design(arrays, *options).form.terms
    for each in passes:
        halo = max(-each.first, each.first + each.length - 1)
        spans[each.axis] = Span(x.shape[each.axis], 2 * halo + 1, x.shape[each.axis], halo)
    runs = list(map(follow, spans, x.chunks))
    for each in passes:
        if each.boundary is Boundary.WRAP and x.size:
            x, spans[each.axis] = extended(x, each.axis, spans[each.axis], Boundary.WRAP, 0)

    def recipe(box: Box) -> tuple[Callable[..., Array], list[Box]]:
        samples, kept = list(map(Span.samples, spans, box)), []
        for span, outputs, own in zip(spans, box, samples, strict=True):
            start = span.position(outputs.start) - span.halo // 2 - own.start
            kept.append(range(start, start + len(outputs)))
        return partial(_block, (design, arrays, *options), as_slices(kept)), [samples]

    return build(label, (arrays, options), [x], runs, arrays.dtype, recipe)


def _block(design: tuple[Any, ...], kept: tuple[slice, ...], x: Array) -> Array:
    form, taps = designs.designed(*design)
    return run(SEPARABLE, form, (x, None, *taps))[(*kept, ...)]
