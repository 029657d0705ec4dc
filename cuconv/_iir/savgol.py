"""The Savitzky-Golay filter: a convolution, and a polynomial fitted to each end of a row."""

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import FLOAT64, DType, keeps_digits, real_dtype, wide_dtype
from cuconv._base.spec import ArraySpec, HostArray
from cuconv._iir.algorithms.rows import apply_matrix, convolve, like
from cuconv._iir.coefficients import KEPT_FILTERS
from cuconv._iir.problem import filtered_axis
from cuconv._planning.op import Op, Outputs
from cuconv._primitives.dense import dense_target
from cuconv._primitives.host_filters import correlate_along
from cuconv._primitives.rows import as_rows, stretch
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.memory import Table
from cuconv._runtime.profile import stage

MODES = {
    "mirror": Boundary.REFLECT,
    "constant": Boundary.CONSTANT,
    "nearest": Boundary.EDGE,
    "wrap": Boundary.WRAP,
    "interp": Boundary.ZERO,
}


class Fit:
    """Least squares in a basis that is orthonormal over the window.

    SciPy's basis of powers loses all its digits to a long window or a high degree.
    """

    def __init__(self, window: int, degree: int, deriv: int, delta: float, dtype: DType) -> None:
        self.window, self.half, self._dtype = window, window // 2, dtype
        self._places = (2 * np.arange(window) - (window - 1)) / window
        self._basis, triangle = np.linalg.qr(legendre.legvander(self._places, degree))
        self._series = legendre.legder(np.linalg.inv(triangle), deriv, 2 / (window * delta))
        self.taps: HostArray = (self._basis @ legendre.legval(0, self._series))[::-1]

    @cached_property
    def table(self) -> Table:
        """The taps stay in double precision if an extreme `delta` takes them out of range."""
        fits = keeps_digits(self.taps, self._dtype)
        return Table.of(self.taps.astype(self._dtype) if fits else self.taps)

    @cached_property
    def projection(self) -> Table:
        """This takes a window's samples to the polynomial's coordinates."""
        return Table.of(self._basis.T)

    @cached_property
    def _values(self) -> list[Table]:
        ends = self._places[: self.half], self._places[self.window - self.half :]
        return [Table.of(legendre.legval(each, self._series).T) for each in ends]

    def ends(self, n: int) -> list[tuple[int, int, Table]]:
        """For each end: its window's first sample, its first output, and the outputs' matrix."""
        ends = zip((0, n - self.window), (0, n - self.half), self._values, strict=True)
        return list(ends) if self.half else []


_fit = lru_cache(KEPT_FILTERS)(Fit)


class Problem(NamedTuple):
    fit: Fit
    axis: int
    mode: str
    cval: float


class _Savgol(Op):
    """The options are those of `savgol_filter`, in its order."""

    names, varying = ("x",), (0,)

    def check(self, options: Any, device: Device | None, x: ArraySpec) -> tuple[Problem, Outputs]:
        window, degree, deriv, delta, axis, mode, cval = options
        axis = filtered_axis(x, axis, device is not None)
        if degree >= window:
            raise ValueError(
                f"polyorder must be less than window_length; got {degree} and {window}."
            )
        if mode == "interp" and window > x.shape[axis]:
            raise ValueError(
                "If mode is 'interp', window_length must be less than or equal to the size of x; "
                f"got {window} for axis {axis} of shape {x.shape}. Use another mode."
            )
        dtype = x.dtype.newbyteorder("=")
        if dtype.char not in "fdFD":
            dtype = np.dtype(complex) if dtype.kind == "c" else FLOAT64
        fit = _fit(window, degree, deriv, delta, real_dtype(dtype))
        problem = Problem(fit, axis, mode, cval if mode == "constant" else 0)
        return problem, (ArraySpec.dense(x.shape, dtype),)

    def host(self, problem: Problem, outputs: Any, x: HostArray) -> HostArray:
        fit, axis, mode, cval = problem
        result: HostArray = outputs[0].empty()
        x, y = x.astype(result.dtype, copy=False).swapaxes(axis, -1), result.swapaxes(axis, -1)
        with stage(None, "host_direct", "direct, on the CPU"), np.errstate(all="ignore"):
            correlate_along(x, fit.taps[::-1], -1, fit.half + 1 - fit.window, MODES[mode], cval, y)
            for sample, first, values in fit.ends(x.shape[-1]) if mode == "interp" else ():
                window = x[..., sample : sample + fit.window]
                y[..., first : first + fit.half] = window @ fit.projection.host.T @ values.host.T
        return result

    def bind(self, build: Builder, problem: Problem, *buffers: Any) -> None:
        fit, axis, mode, cval = problem
        x, y = (as_rows(build, each, axis) for each in buffers)
        dtype = np.result_type(y.spec.dtype, fit.table.spec.dtype)
        with dense_target(build, y, dtype) as sums:
            convolve(build, x, fit.table, sums, fit.half, boundary=MODES[mode], fill=cval)
        build.plan = "polynomials at the ends"
        for sample, first, values in fit.ends(x.spec.shape[1]) if mode == "interp" else ():
            spec = like(y, len(fit.projection), wide_dtype(y.spec.dtype))
            coordinates = build.scratch(spec, "coordinates")
            apply_matrix(build, fit.projection, stretch(x, sample, fit.window), coordinates)
            apply_matrix(build, values, coordinates, stretch(y, first, fit.half))


SAVGOL = _Savgol()
