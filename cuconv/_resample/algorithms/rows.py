"""The arguments that the resampling kernels take (resample/rows.cuh)."""

from typing import Any, NamedTuple

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType
from cuconv._base.spec import ArraySpec, with_length
from cuconv._primitives.rows import as_rows
from cuconv._resample.problem import Problem
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.program import Buffer
from cuconv._runtime.structs import Struct


class Rows(NamedTuple):
    """A problem whose arrays are `(outer, n, inner)`. y is dense, and `taps` is the layout of h."""

    problem: Problem
    x: Buffer
    h: Source
    taps: ArraySpec
    y: Buffer

    @classmethod
    def of(cls, build: Builder, problem: Problem, x: Buffer, h: Source, y: Buffer) -> "Rows":
        def spread(buffer: Buffer) -> Buffer:
            shape = with_length(y.spec.shape, problem.axis, buffer.spec.shape[problem.axis])
            return as_rows(build, buffer.viewed(buffer.spec.broadcast(shape)), problem.axis)

        if not problem.bank:
            x = as_rows(build, x, problem.axis)
            taps = h.spec._replace(shape=(1, *h.spec.shape, 1), strides=(0, *h.spec.strides, 0))
        else:
            x, bank = spread(x), spread(given := build.buffer(h))
            # Only a table that needed no copy keeps its spectra between calls.
            h, taps = h if bank.item == given.item else bank, bank.spec
        shape = with_length(x.spec.shape, 1, problem.outputs)
        return cls(problem, x, h, taps, y.viewed(ArraySpec.dense(shape, y.spec.dtype)))

    @property
    def dtypes(self) -> tuple[DType, DType, DType]:
        return self.x.spec.dtype, self.taps.dtype, self.y.spec.dtype

    @property
    def arguments(self) -> tuple[Any, ...]:
        """x, h, y, the fill value, `Rows` and `Filter`."""
        problem, (outer, n, inner) = self.problem, self.x.spec.shape
        rows = Struct(
            outer=outer,
            inner=inner,
            n=n,
            m=problem.outputs,
            shift=problem.shift,
            **_strides(self.x.spec),
            extension=np.int32(Boundary.ZERO if problem.is_zero_padded else problem.extension),
        )
        factors = {"gain": problem.gain, "up": problem.up, "down": problem.down}
        taps = Struct(taps=self.taps.shape[1], **_strides(self.taps), **factors)
        return self.x, self.h, self.y, self.y.spec.dtype.type(problem.fill), rows, taps


def _strides(spec: ArraySpec) -> dict[str, int]:
    return dict(zip(("outer_stride", "stride", "inner_stride"), spec.steps, strict=True))
