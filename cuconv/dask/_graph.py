"""Builds a Dask array whose every block comes from windows on other arrays.

`map_overlap` would serve only a result of the input's size, and chunks no shorter than the halo.
"""

import bisect
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.array.chunk import getitem
from dask.base import is_dask_collection, tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div
from cuconv._base.spec import Array, ArraySpec
from cuconv._chunks.cutting import Span, as_slices
from cuconv._interop.arrays import as_array, check_plain, is_on_gpu

Lazy: TypeAlias = da.Array
Box: TypeAlias = Sequence[range]
# A recipe takes a box of outputs, and gives a function and the box of each of its sources.
Recipe: TypeAlias = Callable[[Box], tuple[Callable[..., Array], Sequence[Box]]]


def as_lazy(name: str, value: Any) -> Lazy:
    if is_dask_collection(value) and not isinstance(value, da.Array):
        # A labelled array, such as xarray's, would compute all its data to become a NumPy one.
        if not isinstance(getattr(value, "data", None), da.Array):
            raise TypeError(
                f"{name} is a lazy {type(value).__name__}. Pass the Dask array that it stands for."
            )
        value = value.data
    if not isinstance(value, da.Array):
        return da.from_array(as_array(name, value)[0], chunks=-1)
    if any(map(math.isnan, value.shape)):
        raise ValueError(
            f"{name} has chunks of unknown sizes. Call {name}.compute_chunk_sizes() first."
        )
    if not value.size:  # Dask would give it NumPy chunks as soon as it is cut anew.
        return da.from_array(np.empty_like(value._meta, shape=value.shape), chunks=-1)
    # Dask's own reversed slices go wrong on empty chunks.
    return value.rechunk(tuple(tuple(filter(None, sizes)) for sizes in value.chunks))


def lazy_spec(array: Lazy) -> ArraySpec:
    return ArraySpec(array.shape, array.dtype)


def any_on_gpu(arrays: Sequence[Lazy]) -> bool:
    return any(is_on_gpu(array._meta) for array in arrays)


def whole(array: Lazy) -> Box:
    return list(map(range, array.shape))


def follow(span: Span, chunks: Sequence[int]) -> list[range]:
    """Runs of outputs that lie over the signal's chunks, but are no shorter than their halo."""
    centre = (span.k - 1) // 2 * span.is_filtered - span.first
    least, starts = max(span.halo * span.up // span.down, 1), [0]
    for edge in itertools.accumulate(chunks[:-1]):
        start = ceil_div(edge * span.up + centre, span.down)
        if starts[-1] + least <= start <= span.m - least:
            starts.append(start)
    return list(map(range, starts, [*starts[1:], span.m]))


def build(
    label: str,
    options: Any,
    sources: Sequence[Lazy],
    runs: Sequence[Sequence[range]],
    dtype: DType,
    recipe: Recipe,
) -> Lazy:
    """An array with these `runs` along each axis. `options` and `sources` decide its name."""
    like = next((each for each in sources if is_on_gpu(each._meta)), sources[0])._meta
    chunks = tuple(tuple(map(len, each)) for each in runs)
    meta = np.empty_like(like, dtype, shape=(0,) * len(runs))
    if 0 in (shape := tuple(map(sum, chunks))):
        return da.from_array(np.empty_like(meta, shape=shape), chunks=chunks)

    name = f"{label}-{tokenize(options, *sources)}"
    graph: dict[Any, Task] = {}
    windows = [_Windows(source, f"halo{n}-{name}", graph) for n, source in enumerate(sources)]
    for index in np.ndindex(*map(len, runs)):
        function, boxes = recipe([each[i] for each, i in zip(runs, index, strict=True)])
        arguments = map(_Windows.on, windows, boxes)
        graph[name, *index] = Task((name, *index), function, *arguments)
    return Lazy(HighLevelGraph.from_collections(name, graph, sources), name, chunks, meta=meta)


class _Windows:
    """Each part of a chunk is a task of its own, so that only halos pass between workers."""

    def __init__(self, source: Lazy, name: str, graph: dict[Any, Task]) -> None:
        self._source, self._name, self._graph = source, name, graph
        self._edges = [[0, *itertools.accumulate(sizes)] for sizes in source.chunks]

    def on(self, box: Box) -> Task:
        by_axis = list(map(_parts, self._edges, box))
        parts = map(self._part, itertools.product(*by_axis))
        return Task(None, _joined, tuple(map(len, by_axis)), *parts)

    def _part(self, sides: tuple[tuple[int, range], ...]) -> TaskRef:
        index, box = [side[0] for side in sides], [side[1] for side in sides]
        chunk = TaskRef((self._source.name, *index))
        if all(
            len(a) == sizes[i] for a, sizes, i in zip(box, self._source.chunks, index, strict=True)
        ):
            return chunk
        key = self._name, *index, *(end for side in box for end in (side.start, side.stop))
        self._graph[key] = Task(key, getitem, chunk, as_slices(box))
        return TaskRef(key)


def _parts(edges: list[int], window: range) -> list[tuple[int, range]]:
    """The chunks that a window meets, each with its part of the window."""
    if not window:
        return [(0, range(0))]
    met = range(
        bisect.bisect_right(edges, window.start) - 1, bisect.bisect_left(edges, window.stop)
    )
    return [
        (i, range(max(window.start - edges[i], 0), min(window.stop, edges[i + 1]) - edges[i]))
        for i in met
    ]


def _joined(counts: tuple[int, ...], *parts: Array) -> Array:
    for part in parts:  # Joining would drop a mask.
        check_plain("chunk", part)
    for axis, count in reversed(list(enumerate(counts))):
        if count > 1:
            rows = (parts[first : first + count] for first in range(0, len(parts), count))
            parts = tuple(np.concatenate(row, axis) for row in rows)
    return parts[0]
