"""Launches the kernels that sum boxes of any size (image/boxes.cuh)."""

from collections.abc import Callable
from typing import Any, NamedTuple

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import FLOAT64
from cuconv._base.integers import ceil_div
from cuconv._image.algorithms.separable import reciprocal
from cuconv._image.passes import Pass
from cuconv._primitives.dense import dense_target
from cuconv._primitives.rows import as_rows, struct_of
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import ITEM_THREADS, Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.strided_copy import NARROW_LIMIT
from cuconv._runtime.structs import Struct, divisors, ints, uint

_MOST_MEMBER_BITS = 4  # Each member adds the others' sums one by one.
_MOST_CHUNKS = 4  # A longer box takes its middle from the chunks' totals.
_LEAST_ACROSS = 8  # So many rows side by side fill a sector.
_SUM_BYTES, _TOTAL_BYTES = 16, 32


class Box(NamedTuple):
    """Output i has the `size` samples from `i + first` on."""

    size: int
    first: int
    boundary: Boundary


def launch_boxes(
    build: Builder,
    kernel: Callable[[int], Kernel],
    box: Box,
    x: Buffer,
    y: Buffer,
    *others: Any,
    most_each: int = 15,
) -> None:
    """x and y are rows. `kernel` gives the instance for so many outputs a thread.

    Its arguments are x, y, the chunks' totals, the `others` and a `BoxJob`.
    """
    (size, first, boundary), (outer, n, inner) = box, x.spec.shape
    each = next(count for count in (15, 7, 3, 1) if count <= most_each and count <= size)
    member_bits = max(bits for bits in range(_MOST_MEMBER_BITS + 1) if each << bits <= size)
    length = each << member_bits
    chunks = ceil_div(n, length)
    if outer * chunks * inner >= NARROW_LIMIT:
        raise ValueError(
            f"an array of {x.spec.size} samples is too large for a box of {size} along an axis of "
            f"{n}. Split it along another axis."
        )
    count = chunks + size // length - 1 if size >= _MOST_CHUNKS * length else 0
    totals = build.scratch(outer * inner * count * _TOTAL_BYTES, "totals") if count else y
    shared_bytes = ITEM_THREADS * max(2 * _SUM_BYTES, each * y.spec.dtype.itemsize)
    for makes_totals in (True, False) if count else (False,):
        each_row = count if makes_totals else chunks
        job = Struct(
            source=struct_of(x),
            target=struct_of(y),
            size=size,
            first=first,
            totals=count,
            **divisors(inner=inner, chunks=each_row),
            items=uint(outer * each_row * inner),
            **ints(member_bits=member_bits, boundary=boundary),
            across=inner >= _LEAST_ACROSS,
            makes_totals=makes_totals,
        )
        grid = Grid.of_items(outer * each_row * inner << member_bits)
        grid = grid._replace(shared_bytes=shared_bytes)
        build.launch(kernel(each), grid, x, y, totals, *others, job)


def bind_means(build: Builder, box: Pass, x: Buffer, y: Buffer, fill: float) -> None:
    gain = 2.0**-box.headroom if x.spec.dtype == FLOAT64 else 1.0
    mean = Struct(fill=fill * gain, gain=gain, reciprocal=reciprocal(box.length, FLOAT64, gain))
    is_near = 3 * box.length < x.spec.shape[box.axis]  # Spare outputs and totals reach further.

    def kernel(each: int) -> Kernel:
        return Kernel.instance("image/box_means.cu", x.spec.dtype, y.spec.dtype, each, is_near)

    build.plan = "box, from suffixes and prefixes"
    with dense_target(build, y) as dense:
        source, target = (as_rows(build, each, box.axis) for each in (x, dense))
        launch_boxes(build, kernel, Box(box.length, box.first, box.boundary), source, target, mean)
