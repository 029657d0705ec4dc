"""`ndimage.convolve` and `correlate` as one `Op`."""

from typing import Any, NamedTuple

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import BYTE, DType, complex_dtype
from cuconv._base.spec import ArraySpec, Shape
from cuconv._image import host
from cuconv._image.algorithms.convolution import bind_dense
from cuconv._image.arguments import (
    as_arrays,
    as_boundary,
    checked_dtype,
    each_axis,
    filtered_axes,
    first_sample,
)
from cuconv._image.passes import sum_dtype_of
from cuconv._planning.op import Op, Outputs
from cuconv._primitives.dense import dense_target, laid_out
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._signal.sums import Sums


class Problem(NamedTuple):
    origins: dict[int, int]
    weights_shape: Shape  # This has the rank of the input.
    boundary: Boundary
    fill: Any
    convolves: bool
    dtype: DType


class _Dense(Op):
    """The options are the output's dtype or None, whether to convolve, `cval`, `mode`, `origin`,
    `axes`, and the type of `cval`, since a real input refuses 1 + 0j although that equals 1.
    """

    names, varying = ("input", "weights"), (0,)

    def check(self, options: Any, device: Device | None, *specs: Any) -> tuple[Problem, Outputs]:
        (output, convolves, cval, mode, origin, axes, _), (x, weights) = options, specs
        is_complex = checked_dtype("weights", weights.dtype).kind == "c"
        arrays, _ = as_arrays(x[:2], output, cval, is_complex)
        axes = filtered_axes(axes, arrays.rank)
        if len(weights.shape) != len(axes) or 0 in weights.shape:
            raise RuntimeError(
                f"weights.ndim ({sum(map(bool, weights.shape))}) must match len(axes) "
                f"({len(axes)}), and no axis may be empty; got weights of shape {weights.shape}."
            )
        # As in SciPy, the weights' axes are in ascending order. So are the origins for all axes.
        lengths = dict(zip(sorted(axes), weights.shape, strict=True))
        order = axes if len(axes) < arrays.rank else sorted(axes)
        given = dict(zip(order, each_axis("origin", origin, len(axes)), strict=True))
        origins = {a: first_sample(k, given[a], convolves) for a, k in lengths.items()}
        shape, boundary = tuple(lengths.get(a, 1) for a in range(arrays.rank)), as_boundary(mode)
        fill = cval if boundary is Boundary.CONSTANT else 0.0
        problem = Problem(origins, shape, boundary, fill, convolves, arrays.dtype)
        return problem, (ArraySpec.dense(x.shape, arrays.dtype),)

    def host(self, problem: Problem, outputs: Any, *arrays: Any) -> Any:
        x, weights = arrays[0], arrays[1].reshape(problem.weights_shape)
        firsts = [problem.origins.get(axis, 0) for axis in range(x.ndim)]
        if problem.convolves:
            weights = np.flip(weights).conj() if weights.dtype.kind == "c" else np.flip(weights)
        return host.apply_dense(x, weights, firsts, problem.boundary, problem.fill, problem.dtype)

    def bind(self, build: Builder, problem: Problem, *buffers: Any) -> None:
        x, weights, y = buffers
        weights = laid_out(build, weights)
        spec = ArraySpec.dense(problem.weights_shape, weights.spec.dtype)
        weights = weights.shifted(0, spec.shape, spec.strides)
        if not y.spec.shape:
            x, weights, y = (each.shifted(0, (1,), (0,)) for each in (x, weights, y))
        sums = Sums(
            x, weights, problem.origins, problem.boundary, problem.fill, not problem.convolves
        )
        dtype = sum_dtype_of(x.spec.dtype, y.spec.dtype)
        dtype = complex_dtype(dtype) if y.spec.dtype.kind == "c" else dtype
        with dense_target(build, y, BYTE if y.spec.dtype == np.bool else None) as target:
            bind_dense(build, sums, target, dtype)


DENSE = _Dense()
