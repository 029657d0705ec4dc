"""Checks the arguments of a resampling, and states it in one form for every function."""

import math
import operator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.checks import COUNT_LIMIT, check_axis
from cuconv._base.dtypes import CUDA_TYPES, FLOAT32, FLOAT64, DType, is_exact, is_half
from cuconv._base.integers import ceil_div
from cuconv._base.spec import ArraySpec, Shape, with_length
from cuconv._interop.arrays import as_array
from cuconv._resample.design import Design

MODES = {rule.name.lower(): rule for rule in Boundary if rule is not Boundary.ZERO}
# The padtypes that go on at a level. NumPy hands these functions to CuPy for its arrays.
LEVELS: dict[str, Any] = {
    "mean": np.mean,
    "median": np.median,
    "minimum": np.min,
    "maximum": np.max,
}


class Problem(NamedTuple):
    """With `p = shift + i * down`, `y[i] = gain * sum_t h[p % up + t * up] * x[p // up - t]`."""

    up: int
    down: int
    axis: int
    outputs: int
    dtype: DType
    shift: int = 0
    gain: int = 1
    extension: Boundary = Boundary.CONSTANT
    fill: Any = 0
    design: Design | None = None  # This describes h if the caller gave none.
    bank: Shape = ()  # This is the shape of an h that has the rank of x.

    @property
    def period(self) -> int:
        """The taps repeat after a *cycle* of so many outputs."""
        return self.up // math.gcd(self.up, self.down)

    @property
    def advance(self) -> int:
        """A cycle moves on by so many samples."""
        return self.down // math.gcd(self.up, self.down)

    @property
    def is_zero_padded(self) -> bool:
        return self.extension == Boundary.CONSTANT and not self.fill

    def reach(self, taps: int) -> tuple[int, int]:
        """The first sample that the outputs meet, and their number. Some may lie outside x."""
        newest = (self.shift + (self.outputs - 1) * self.down) // self.up
        first = self.shift // self.up - (ceil_div(taps, self.up) - 1)
        return first, newest + 1 - first

    def shape(self, x_shape: tuple[int, ...]) -> tuple[int, ...]:
        """The result's."""
        pairs = zip(x_shape, self.bank or x_shape, strict=True)
        return with_length(
            [k if k != 1 and n == 1 else n for n, k in pairs], self.axis, self.outputs
        )


def full_length(n: int, taps: int, up: int, down: int) -> int:
    return max(ceil_div((n - 1) * up + taps, down), 0)


def as_factor(name: str, value: Any, *, whole: bool) -> int:
    """SciPy's `upfirdn` truncates a fraction, and its `resample_poly` wants a `whole` number."""
    try:
        number = int(value)
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must be an integer; got {value!r}.") from None
    if whole and number != value:
        raise ValueError(f"{name} must be an integer; got {value!r}.")
    if not 1 <= number < COUNT_LIMIT:
        raise ValueError(f"up and down must be >= 1, and below 2^31; got {name}={value!r}.")
    return number


def check_taps(name: str, shape: Shape) -> None:
    if len(shape) != 1 or not shape[0]:
        raise ValueError(f"{name} must be 1-D with non-zero length; got shape {shape}.")


@lru_cache(maxsize=256)
def result_dtype(x: DType, h: DType) -> DType:
    for name, dtype in ("x", x), ("the filter", h):
        if dtype.name not in CUDA_TYPES:
            raise TypeError(
                f"{name} has dtype {dtype}. Convert it to a number of at most double precision."
            )
    return np.result_type(*(FLOAT32 if is_half(each) else each for each in (x, h)), FLOAT32)


def as_extension(name: str, mode: Any, n: int, others: tuple[str, ...] = ()) -> Boundary:
    """`others` are the further choices to name in the error."""
    extension = MODES.get(mode.lower()) if isinstance(mode, str) else None
    if extension is None:
        raise ValueError(f"{name} must be one of {', '.join([*MODES, *others])}; got {mode!r}.")
    return extension if n else Boundary.CONSTANT


def as_cval(cval: Any) -> Any:
    """One Python number, which can key a cache."""
    if type(cval) is int:
        return cval
    array, device = as_array("cval", cval)
    if device is not None or array.size != 1 or array.dtype.kind not in "biufc":
        raise TypeError(f"cval must be one host number; got {cval!r}.")
    return array.item()


def _fill(cval: Any, dtype: DType) -> Any:
    if np.array(cval).dtype.kind not in "biuf" + dtype.kind:
        raise TypeError(f"cval must be one host number that {dtype} can hold; got {cval!r}.")
    return cval


def upfirdn_options(up: Any, down: Any, axis: Any, mode: Any, cval: Any) -> tuple[Any, ...]:
    """The options of `state_upfirdn`, and the type of `cval`, since 1 + 0j equals 1."""
    up, down = as_factor("up", up, whole=False), as_factor("down", down, whole=False)
    return up, down, operator.index(axis), mode, (cval := as_cval(cval)), type(cval)


def state_upfirdn(
    h: ArraySpec, x: ArraySpec, up: int, down: int, axis: int, mode: Any, cval: Any
) -> Problem:
    check_taps("h", h.shape)
    dtype, axis = result_dtype(x.dtype, h.dtype), check_axis(axis, x.shape)
    n = x.shape[axis]
    ends = as_extension("mode", mode, n), _fill(cval, dtype)
    return Problem(up, down, axis, full_length(n, h.shape[0], up, down), dtype, 0, 1, *ends)


def state_poly(
    x: ArraySpec,
    h: ArraySpec | None,
    up: int,
    down: int,
    axis: int,
    window: Any,
    padtype: Any,
    cval: Any,
) -> Problem:
    """That of `resample_poly`, where `up` and `down` have no common factor.

    For a padtype among the `LEVELS`, it is the problem of x less its level.
    """
    design = None
    if h is None:
        design = Design.for_signal(up, down, window, x.dtype)
        h = ArraySpec((design.taps,), design.dtype)
    check_taps("window", h.shape)
    axis, has_level = check_axis(axis, x.shape), isinstance(padtype, str) and padtype in LEVELS
    has_float_level = has_level and padtype in ("mean", "median") and is_exact(x.dtype)
    n, dtype = x.shape[axis], result_dtype(FLOAT64 if has_float_level else x.dtype, h.dtype)
    rule = Boundary.CONSTANT if has_level else as_extension("padtype", padtype, n, (*LEVELS,))
    rest = (h.shape[0] - 1) // 2, 1 if design else up, rule, _fill(cval, dtype), design
    return Problem(up, down, axis, ceil_div(n * up, down), dtype, *rest)


def check_positions(problem: Problem) -> None:
    if problem.shift + problem.outputs * problem.down >= 2**62:
        raise ValueError(
            f"x upsampled by {problem.up} has over 2^62 samples. Divide up and down by their "
            "common factor, or use a BlockFilter."
        )
