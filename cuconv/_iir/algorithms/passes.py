"""Takes rows through a filter's sections: forwards, or forwards and then backwards."""

from functools import lru_cache

import numpy as np

from cuconv._base.dtypes import DType, keeps_digits, wide_dtype
from cuconv._base.integers import ceil_div, even_part
from cuconv._base.spec import ArraySpec
from cuconv._base.symbolic import larger, smaller
from cuconv._iir import gust
from cuconv._iir.algorithms import rows
from cuconv._iir.algorithms.grouping import scan_groups
from cuconv._iir.algorithms.long_section import LongSection
from cuconv._iir.algorithms.rows import PaddedRows, Target, length_of, like, reverse
from cuconv._iir.algorithms.scan import Scan, Start, States, max_order
from cuconv._iir.coefficients import KEPT_FILTERS, Cascade
from cuconv._iir.problem import Problem
from cuconv._primitives.rows import stretch
from cuconv._runtime.builder import SCRATCH_ALLOWANCE, Builder
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Buffer


@lru_cache(KEPT_FILTERS)
def _stages(cascade: Cascade, dtype: DType) -> list[Scan | LongSection]:
    if not cascade.has_feedback or cascade.order > max_order(dtype):
        return [LongSection(cascade[s : s + 1], dtype) for s in range(cascade.sections)]
    return [Scan(group, dtype) for group in scan_groups(cascade)]


def _bind_pass(
    build: Builder,
    problem: Problem,
    source: PaddedRows,
    target: Target,
    start: Start = Start.AT_REST,
    states: States = (),
    work: Buffer | None = None,
) -> None:
    """`work` holds the rows between two stages. By default the target does, which must keep all."""
    *early, last = _stages(problem.cascade, problem.dtype)
    work = work or target.rows
    for stage in early:
        stage.bind(build, source, Target(work), start, states)
        nbytes = like(work, stage.cascade.sections * stage.cascade.order).nbytes
        source = PaddedRows(work)
        states = tuple(each.part(nbytes, each.spec.nbytes - nbytes) for each in states)
    last.bind(build, source, target, start, states)


def bind_forward(
    build: Builder, problem: Problem, x: Buffer, y: Buffer, states: States = ()
) -> None:
    needs_work = problem.step > 1 and len(_stages(problem.cascade, problem.dtype)) > 1
    work = build.scratch(like(y, length_of(x))) if needs_work else None
    start = Start.GIVEN if states else Start.AT_REST
    _bind_pass(build, problem, PaddedRows(x), Target(y, 0, problem.step), start, states, work)


def bind_padded(build: Builder, problem: Problem, x: Buffer, y: Buffer) -> None:
    cascade, edge, step, n = problem.cascade, problem.edge, problem.step, length_of(x)
    is_one_convolution = not cascade.has_feedback and cascade.sections == step == 1
    is_one_convolution &= cascade.order <= edge
    if is_one_convolution and 2 * cascade.order <= n and (taps := _autocorrelation(cascade)):
        _bind_autocorrelation(build, PaddedRows(x, edge, problem.padding), taps, y)
        return

    # A decimation's forward result is far larger than its output, so the rows take turns.
    axis = 0 if y.spec.shape[0] > 1 else 2
    count = y.spec.shape[axis]
    turn_bytes = like(y, n + 2 * edge).nbytes // count
    each = even_part(count, larger((y.spec.nbytes + SCRATCH_ALLOWANCE) // turn_bytes, 1))
    for turn in range(ceil_div(count, each)):
        part = turn * each, smaller(each, count - turn * each)
        source, target = (stretch(whole, *part, axis=axis) for whole in (x, y))
        forward = build.scratch(like(target, n + 2 * edge), "forward")
        _bind_pass(
            build, problem, PaddedRows(source, edge, problem.padding), Target(forward), Start.STEADY
        )
        backward = stretch(reverse(forward), 0, n + edge)
        kept = Target(reverse(target), edge + (n - 1) % step, step)
        _bind_pass(build, problem, PaddedRows(backward), kept, Start.STEADY, work=backward)


@lru_cache(KEPT_FILTERS)
def _autocorrelation(cascade: Cascade) -> Table | None:
    """There is none if the products of two taps leave the dtype's range."""
    b, dtype = cascade.b[0].astype(wide_dtype(cascade.b.dtype)), cascade.b.dtype
    taps = np.convolve(b, b[::-1])
    return Table.of(taps.astype(dtype)) if keeps_digits(taps, dtype) else None


def _bind_autocorrelation(build: Builder, source: PaddedRows, taps: Table, y: Buffer) -> None:
    """Both directions of a filter without feedback, whose padding is at least as long as it is."""
    order, n = len(taps) // 2, length_of(y)
    rows.convolve(build, source.rows, taps, y, order)
    if not order:
        return
    # The outputs that meet the padding are made again, both ends as one batch.
    piece = like(y, 3 * order)
    pieces = build.scratch(ArraySpec.dense((2, *piece.shape), piece.dtype))
    for index, first in enumerate((source.edge - order, source.edge + n - 2 * order)):
        own = pieces.shifted(index * piece.nbytes, piece.shape, piece.strides)
        rows.pad(build, source, own, first)
    strides = (n - order) * y.spec.strides[1], *y.spec.strides
    rows.convolve(build, pieces, taps, y.shifted(0, (2, *like(y, order).shape), strides), 2 * order)


def bind_gust(build: Builder, problem: Problem, x: Buffer, y: Buffer) -> None:
    """y holds each order's result in turn, so their difference is taken after the projection."""
    between, ends = build.scratch(y.spec), gust.corrections(problem, length_of(y))
    dtype = wide_dtype(problem.dtype)
    coordinates = [build.scratch(like(y, len(each.projection), dtype)) for _, each in ends]
    for is_final, (source, target) in enumerate([(reverse(x), reverse(y)), (x, y)]):
        _bind_pass(build, problem, PaddedRows(source), Target(between))
        _bind_pass(build, problem, PaddedRows(reverse(between)), Target(reverse(target)))
        build.plan = "Gustafsson's correction"
        for (first, correction), own in zip(ends, coordinates, strict=True):
            stretched = stretch(y, first, len(correction.responses))
            matrix = correction.negated if is_final else correction.projection
            rows.apply_matrix(build, matrix, stretched, own, adds=bool(is_final))
            if is_final:
                rows.apply_matrix(build, correction.responses, own, stretched, adds=True)
