"""`match_template` as an `Op`."""

from typing import Any, NamedTuple

from cuconv._base.boundary import Boundary
from cuconv._base.checks import check_choice
from cuconv._base.dtypes import check_dtype
from cuconv._base.spec import ArraySpec
from cuconv._image import host_matching
from cuconv._image.algorithms import matching
from cuconv._image.pairs import Pair, as_pair
from cuconv._image.passes import sum_dtype_of
from cuconv._planning.op import Op, Outputs
from cuconv._primitives.host_blocks import window
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device

_BOUNDARIES = {
    "constant": Boundary.CONSTANT,
    "edge": Boundary.EDGE,
    "reflect": Boundary.REFLECT,
    "symmetric": Boundary.SYMMETRIC,
    "wrap": Boundary.WRAP,
}


class Problem(NamedTuple):
    """With padding, the windows take the image's `samples` from the first to before the second."""

    pair: Pair
    samples: list[tuple[int, int]] | None
    boundary: Boundary
    fill: float


class _Matching(Op):
    """The options are `pad_input`, `mode`, `constant_values` and `axes`."""

    names, varying = ("image", "template"), (0, 1)

    def check(self, options: Any, device: Device | None, *specs: Any) -> tuple[Problem, Outputs]:
        (pads, mode, fill, axes), (x, h) = options, specs
        for name, spec in zip(self.names, specs, strict=True):
            check_dtype(name, spec.dtype, on_gpu=device is not None)
            if spec.dtype.kind in "cO":
                raise TypeError(f"{name} has dtype {spec.dtype}, but scores are of real numbers.")
        check_choice("mode", mode, _BOUNDARIES)
        pair = as_pair(self.names, x.shape, h.shape, axes)
        shape, samples = list(pair.shape), [(0, n) for n in x.shape]
        for axis in pair.axes:
            n, k = x.shape[axis], pair.h_shape[axis]
            if k > n:
                raise ValueError(
                    f"Image must be larger than template; got image of shape {x.shape} and "
                    f"template of shape {h.shape}, which is longer along axis {axis}."
                )
            shape[axis], samples[axis] = n if pads else n - k + 1, (-(k // 2), n + (k - 1) // 2)
        problem = Problem(pair, samples if pads else None, _BOUNDARIES[mode], fill)
        return problem, (ArraySpec.dense(tuple(shape), sum_dtype_of(x.dtype)),)

    def host(self, problem: Problem, outputs: Any, *arrays: Any) -> Any:
        (pair, samples, boundary, fill), (x, h) = problem, arrays
        if samples:
            x = window(x, [range(*each) for each in samples], outputs[0].dtype, boundary, fill)
        return host_matching.scores(x, pair.placed_array(h), pair.axes, outputs[0])

    def bind(self, build: Builder, problem: Problem, *buffers: Any) -> None:
        (pair, samples, boundary, fill), (x, h, y) = problem, buffers
        build.plan = "normalised correlation"
        if samples:
            x = matching.extended(build, x, pair.axes, samples, boundary, y.spec.dtype.type(fill))
        matching.bind(build, x, pair.placed_buffer(h), pair.axes, y)


MATCHING = _Matching()
