"""`Sums`, by which other families hand a convolution to the signal plans."""

from typing import Any, NamedTuple

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import DType, is_exact
from cuconv._base.spec import ArraySpec, HostArray, Shape
from cuconv._interop.arrays import spec_of
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import Buffer
from cuconv._signal import host
from cuconv._signal.op import CONVOLUTION
from cuconv._signal.problem import Channel, Extent, Problem

_SUMMED_BY_SCIPY = Channel((), "full")  # This asks for local accuracy at every size.


class Sums(NamedTuple):
    """Along each axis in `origins`, output i meets the samples of x from `i + origin` on.

    The other axes broadcast. h has the rank of x, or just those axes in their order. Both are
    buffers or tables, or else host arrays.
    """

    x: Any
    h: Any
    origins: dict[int, int]
    boundary: Boundary = Boundary.ZERO
    fill: Any = 0
    correlates: bool = False  # Then h is conjugated, and otherwise reversed.
    method: str = "auto"
    is_local: bool = True

    def _problem(self, x: ArraySpec, h: ArraySpec, y: ArraySpec) -> Problem:
        origins = self.origins
        tap_axes = tuple(origins) if len(h.shape) < len(x.shape) else None
        taps = dict(zip(tap_axes or range(len(x.shape)), h.shape, strict=True))
        extents = []
        for axis, (n, m) in enumerate(zip(x.shape, y.shape, strict=True)):
            k = taps.get(axis, 1)
            if axis in origins and not (k == 1 and m == n and origins[axis] == 0):
                extents.append(Extent(n, k, m, origins[axis] + k - 1, True, self.correlates))
            else:
                extents.append(Extent(n, k, m, 0, False))
        fill = np.array(int(self.fill) if is_exact(y.dtype) else self.fill).astype(y.dtype)[()]
        is_zero = self.boundary <= Boundary.CONSTANT and fill == 0
        return Problem(
            extents=tuple(extents),
            shape=y.shape,
            x_dtype=x.dtype,
            h_dtype=h.dtype,
            dtype=y.dtype,
            method=self.method if any(each.convolved for each in extents) else "direct",
            boundary=Boundary.ZERO if is_zero else self.boundary,
            fill=fill if self.boundary is Boundary.CONSTANT else 0,
            swapped=False,
            conjugated=self.correlates,
            channel=_SUMMED_BY_SCIPY if self.is_local else None,
            tap_axes=tap_axes,
        )

    def bind(self, build: Builder, y: Buffer, x_dtype: DType | None = None) -> None:
        """The sums have y's dtype. Kernels take the samples to be of any `x_dtype`."""
        x = self.x.spec._replace(dtype=x_dtype or self.x.spec.dtype)
        CONVOLUTION.bind(build, self._problem(x, self.h.spec, y.spec), self.x, self.h, y)

    def on_host(self, shape: Shape, dtype: DType) -> HostArray:
        problem = self._problem(spec_of(self.x), spec_of(self.h), ArraySpec(shape, dtype))
        return host.convolve(problem, self.x, problem.placed(self.h))
