"""`nanconvolve` as an `Op`: the convolution of the samples, over that of their presence."""

from typing import Any, NamedTuple

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.checks import check_choice
from cuconv._base.dtypes import DType, check_dtype, transform_dtype, wide_dtype
from cuconv._base.spec import ArraySpec, HostArray
from cuconv._image.algorithms import missing
from cuconv._image.algorithms.convolution import partition_count, partitions
from cuconv._image.pairs import Pair, as_pair
from cuconv._planning.op import Op, Outputs
from cuconv._primitives.dense import dense_target
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._signal.problem import BOUNDARIES, cast_fill
from cuconv._signal.sums import Sums


class Problem(NamedTuple):
    pair: Pair
    boundary: Boundary
    fill: Any
    preserves_nan: bool

    def sums(self, x: Any, h: Any) -> Sums:
        """h has the rank of x. The fill is NaN if the outside is missing."""
        origins = {axis: -(self.pair.h_shape[axis] // 2) for axis in self.pair.axes}
        return Sums(x, h, origins, self.boundary, self.fill)


def counts_as_zero(sums: HostArray, norms: HostArray, dtype: DType) -> HostArray:
    """Whether rounding taps whose magnitudes add up to `norms` could have made these sums."""
    is_zero: HostArray = abs(sums) <= 4 * np.finfo(dtype).eps * norms
    return is_zero


class _Missing(Op):
    """The options are `axes`, `boundary`, `fillvalue`, `preserve_nan`, and the fill's type."""

    names, varying = ("x", "kernel"), (0,)

    def check(self, options: Any, device: Device | None, *specs: Any) -> tuple[Problem, Outputs]:
        (axes, boundary, fillvalue, preserves_nan, _), (x, h) = options, specs
        for name, spec in zip(self.names, specs, strict=True):
            check_dtype(name, spec.dtype, on_gpu=device is not None)
        check_choice("boundary", boundary, BOUNDARIES)
        pair, dtype = as_pair(self.names, x.shape, h.shape, axes), transform_dtype(x.dtype, h.dtype)
        problem = Problem(pair, BOUNDARIES[boundary], cast_fill(fillvalue, dtype), preserves_nan)
        return problem, (ArraySpec.dense(pair.shape, dtype),)

    def host(self, problem: Problem, outputs: Any, *arrays: Any) -> Any:
        dtype, axes = outputs[0].dtype, problem.pair.axes
        x, h = (each.astype(wide_dtype(each.dtype)) for each in arrays)
        h, is_missing = problem.pair.placed_array(h), np.isnan(x)

        def convolved(x: HostArray, h: HostArray, of_presence: bool = True) -> HostArray:
            wide = np.result_type(x, h, 0 if of_presence else dtype)
            return missing.of_present(problem.sums(x, h), of_presence).on_host(
                problem.pair.shape, wide
            )

        with np.errstate(all="ignore"):
            weights = convolved(presence := 1.0 - is_missing, h)
            norms = weights.real if (h == abs(h)).all() else convolved(presence, abs(h))
            totals = h.sum(axes, keepdims=True)
            y = convolved(np.where(is_missing, 0, x), h, False) / weights * totals
            is_lost = counts_as_zero(weights, norms, dtype) | (is_missing & problem.preserves_nan)
            is_lost |= counts_as_zero(totals, abs(h).sum(axes, keepdims=True), dtype)
            return np.where(is_lost, np.nan, y).astype(dtype, order="C")

    def bind(self, build: Builder, problem: Problem, *buffers: Any) -> None:
        x, h, y = buffers
        h = problem.pair.placed_buffer(h)
        for part, target in partitions(problem.sums(x, h), y, partition_count(y.spec.nbytes)):
            with dense_target(build, target, name="partition") as dense:
                missing.bind(build, part, problem.preserves_nan, dense)


MISSING = _Missing()
