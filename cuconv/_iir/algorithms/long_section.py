"""A section that has no feedback, or too many taps for a scan: a convolution, and then feedback."""

from functools import cached_property

import numpy as np

from cuconv._base.dtypes import DType, wide_dtype
from cuconv._base.spec import HostArray
from cuconv._base.symbolic import smaller
from cuconv._iir.algorithms import rows
from cuconv._iir.algorithms.rows import PaddedRows, Target, length_of, like
from cuconv._iir.algorithms.scan import Scan, Start, States, max_order
from cuconv._iir.coefficients import Cascade
from cuconv._primitives.rows import stretch, struct_of
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import WARP
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.strided_copy import copy


class _LongFeedback:
    """The tables and the launch of iir/long_feedback.cu."""

    def __init__(self, a: HostArray) -> None:
        lags = np.flatnonzero(a)[:0:-1]
        self._tables = Table.of(lags.astype(np.int64)), Table.of(-a[lags]), Table.of(-a[:WARP])

    def bind(self, build: Builder, y: Buffer) -> None:
        build.plan = "feedback, a warp a row"
        (outer, _, inner), (lags, weights, _) = y.spec.shape, self._tables
        kernel = Kernel.instance("iir/long_feedback.cu", y.spec.dtype, weights.spec.dtype)
        grid = Grid.of_items(WARP * outer * inner)
        build.launch(kernel, grid, y, *self._tables, len(lags), struct_of(y))


class LongSection:
    """An initial state in SciPy's form adds to the first inputs of the feedback."""

    def __init__(self, cascade: Cascade, dtype: DType) -> None:
        self.cascade, self._taps = cascade, Table.of(cascade.b[0])
        a = np.trim_zeros(cascade.a[0], "b")
        self._scan = self._feedback = None
        if len(a) - 1 > max_order(dtype):
            self._feedback = _LongFeedback(np.pad(a, (0, WARP)))
        elif cascade.has_feedback:
            self._scan = Scan(Cascade(np.eye(1, len(a), dtype=a.dtype), a[None]), dtype)

    @cached_property
    def _steady(self) -> Table:
        return Table.of(self.cascade.steady.T.astype(wide_dtype(self.cascade.b.dtype)))

    @cached_property
    def _minus_a(self) -> Table:
        return Table.of(-self.cascade.a[0])

    def bind(
        self, build: Builder, source: PaddedRows, target: Target, start: Start, states: States
    ) -> None:
        x, y, n = source.rows, target.rows, source.length
        if source.edge or x.item == y.item:
            rows.pad(build, source, x := build.scratch(like(y, n), "padded"))
        if is_cut := target.step > 1 or length_of(y) != n:
            y = build.scratch(like(y, n), "uncut")
        order = self.cascade.order
        zi, zf = (each.viewed(like(y, order)) for each in states) if states else (y, y)
        head = stretch(y, 0, smaller(n, order))

        # Feedback would magnify a transform's rounding errors where a direct sum has none.
        rows.convolve(build, x, self._taps, y, 0, "direct" if self.cascade.has_feedback else "auto")
        if start is Start.GIVEN:
            rows.add(build, zi, head)
        elif start is Start.STEADY:
            rows.apply_matrix(build, self._steady, stretch(x, 0, 1), head, adds=True)
        if self._scan:
            self._scan.bind(build, PaddedRows(y), Target(y), Start.AT_REST, ())
        elif self._feedback:
            self._feedback.bind(build, y)
        if states:
            self._bind_final_state(build, x, y, zi, zf)
        if is_cut:
            copy(build, stretch(y, target.first, length_of(target.rows), target.step), target.rows)

    def _bind_final_state(
        self, build: Builder, x: Buffer, y: Buffer, zi: Buffer, zf: Buffer
    ) -> None:
        """It is what x, y and zi would still add to the outputs after the last."""
        n, order = length_of(x), self.cascade.order
        tail = smaller(n, order)
        rows.convolve(build, stretch(x, n - tail, tail), self._taps, zf, tail)
        if self.cascade.has_feedback:
            fed_back = build.scratch(zf.spec, "fed back")
            rows.convolve(
                build, stretch(y, n - tail, tail), self._minus_a, fed_back, tail, "direct"
            )
            rows.add(build, fed_back, zf)
        if n < order:
            rows.add(build, stretch(zi, n, order - n), stretch(zf, 0, order - n))
