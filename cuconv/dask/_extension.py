"""Continues a lazy signal past its ends."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.spec import Array
from cuconv._chunks.cutting import Span
from cuconv._interop.arrays import check_plain
from cuconv._resample.extension import beyond
from cuconv.dask._graph import Lazy


def extended(x: Lazy, axis: int, span: Span, extension: Boundary, fill: Any) -> tuple[Lazy, Span]:
    """x with all the samples that the outputs meet, and its span."""
    window, n = span.window(range(span.m)), span.n
    before, after = range(min(window.start, 0), 0), range(n, max(window.stop, n))
    depth, lead = max(len(before), len(after)) + 2, (slice(None),) * axis
    ends = da.concatenate([x[*lead, :depth], x[*lead, -depth:]], axis) if n > 2 * depth else x
    ends = ends.rechunk({axis: -1})

    def past(places: range) -> list[Lazy]:
        find = partial(
            _past_the_ends, axis=axis, n=n, places=places, extension=extension, fill=fill
        )
        chunks = (*ends.chunks[:axis], (len(places),), *ends.chunks[axis + 1 :])
        return [ends.map_blocks(find, chunks=chunks, meta=x._meta)] if places else []

    longer = da.concatenate([*past(before), x, *past(after)], axis)
    return longer, span._replace(n=longer.shape[axis], first=span.first + len(before) * span.up)


def _past_the_ends(
    ends: Array, axis: int, n: int, places: range, extension: Boundary, fill: Any
) -> Array:
    """`ends` has the n samples, less some from the middle."""
    check_plain("chunk", ends)
    rows = np.moveaxis(ends, axis, -1)
    kept = rows.shape[-1]
    found = np.full_like(rows, fill, shape=(*rows.shape[:-1], len(places)))
    if extension != Boundary.CONSTANT:
        wanted = np.arange(places.start, places.stop, like=rows)

        def take(at: Array) -> Array:
            return rows[..., np.where(at < kept // 2, at, at - n + kept)]

        found[...] = beyond(take, n, wanted, extension)
    return np.moveaxis(found, -1, axis)
