"""Checks a call's arguments once, and states the problem in one form for every function."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.checks import as_axes, as_count, check_axes, check_choice
from cuconv._base.dtypes import DType, check_dtype, is_exact, result_dtype, transform_dtype
from cuconv._base.spec import Array, ArraySpec, Shape
from cuconv._interop.arrays import as_array
from cuconv._signal.scipy_rule import scipy_sums_directly

MODES = ("valid", "same", "full")
METHODS = ("auto", "direct", "fft")

Lag: TypeAlias = int | tuple[int, int]  # The largest size to keep, or the first lag and the end.
Lags: TypeAlias = int | tuple[Lag, ...]

_BOUNDARIES_2D = {
    "fill": Boundary.CONSTANT,
    "pad": Boundary.CONSTANT,
    "wrap": Boundary.WRAP,
    "circular": Boundary.WRAP,
    "symm": Boundary.SYMMETRIC,
    "symmetric": Boundary.SYMMETRIC,
}
BOUNDARIES = {**_BOUNDARIES_2D, "reflect": Boundary.REFLECT, "edge": Boundary.EDGE}


class Function(Enum):
    """Which of SciPy's conventions a call follows. `oaconvolve` shares those of `fftconvolve`."""

    CONVOLVE = "convolve"
    CORRELATE = "correlate"
    FFTCONVOLVE = "fftconvolve"
    CONVOLVE2D = "convolve2d"
    CORRELATE2D = "correlate2d"

    __hash__ = object.__hash__  # Enum's own is written in Python, and every call hashes one.


class Extent(NamedTuple):
    """One axis: n samples and k taps give the m results from `first` on of the full convolution.

    On an axis that is not convolved, n and k broadcast to m.
    """

    n: int
    k: int
    m: int
    first: int
    convolved: bool
    flipped: bool = False  # Whether in2 is read backwards, as a correlation does.


class Channel(NamedTuple):
    """One member of a call's batch: the lengths of in1 and in2 along its axes, and the mode."""

    lengths: tuple[tuple[int, int], ...]
    mode: str

    def is_summed_by_scipy(self) -> bool:
        """An axis along which an input has one element may as well be part of the batch."""
        convolved = [pair for pair in self.lengths if 1 not in pair]
        mode = "full" if self.mode == "causal" else self.mode
        return any(scipy_sums_directly(each, mode) for each in (self.lengths, convolved))


@dataclass(frozen=True, slots=True)
class Problem:
    """A checked call. The signal x and the taps h are in1 and in2, or the reverse if `swapped`."""

    extents: tuple[Extent, ...]
    shape: tuple[int, ...]
    x_dtype: DType
    h_dtype: DType
    dtype: DType
    method: str
    boundary: Boundary
    fill: Any
    swapped: bool
    conjugated: bool  # A correlation conjugates in2.
    channel: Channel | None = None  # Only a call with method="auto" has one.
    tap_axes: tuple[int, ...] | None = None  # An in2 of lower rank lies along these axes of in1.

    @property
    def is_local(self) -> bool:
        """Whether each output must be as accurate as the samples in its own window allow."""
        return self.channel is not None and self.channel.is_summed_by_scipy()

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(axis for axis, extent in enumerate(self.extents) if extent.convolved)

    def operands(self, in1: Array, in2: Array) -> tuple[Array, Array]:
        """The two inputs in the order x, h."""
        return (in2, in1) if self.swapped else (in1, in2)

    def placed(self, in2: Array) -> Array:
        """A view of in2 with the rank of in1."""
        return in2 if self.tap_axes is None else placed_taps(self.shape, in2, self.tap_axes)

    def placed_strides(self, in2: ArraySpec) -> Shape:
        if self.tap_axes is None:
            return in2.strides
        strides = dict(zip(self.tap_axes, in2.strides, strict=True))
        return tuple(strides.get(axis, 0) for axis in range(len(self.shape)))

    @property
    def fft_dtype(self) -> DType:
        """The dtype of a transform's samples. Asked for by name, it is as wide as SciPy's."""
        if self.method == "fft":
            return transform_dtype(self.x_dtype, self.h_dtype)
        return transform_dtype(self.dtype)


def output_window(n: int, k: int, mode: str, *, late: bool = False) -> tuple[int, int]:
    """The length of a mode's output, and where it starts in the full one.

    An even filter has two centres, and `correlate2d` takes the `late` one.
    """
    if mode == "full":
        return max(n + k - 1, 0), 0
    if mode == "causal":
        return n, 0
    if mode == "same":
        return n, k // 2 if late else (k - 1) // 2
    return abs(n - k) + 1, min(n, k) - 1


def lag_window(m: int, first: int, k: int, lags: Lag) -> tuple[int, int]:
    """What is left of an output window once it is cut to these lags, or to those of this size."""
    low, end = lags if isinstance(lags, tuple) else (-lags, lags + 1)
    start, stop = max(first, k - 1 + low), min(first + m, k - 1 + end)
    return max(stop - start, 0), start


def as_lags(max_lag: Any) -> Lags:
    """`max_lag` in a form that can key a cache."""
    if np.iterable(max_lag) and not isinstance(max_lag, str):
        return tuple(as_count("each max_lag", each, least=0) for each in max_lag)
    return as_count("max_lag", max_lag, least=0)


def places_of_taps(
    shape1: Sequence[int], shape2: Sequence[int], axes: Any
) -> tuple[list[int], tuple[slice | None, ...]] | None:
    """How an in2 that has only the `axes` gets the rank of in1: a transposition, then an index."""
    if axes is None or len(shape2) >= len(shape1):
        return None
    axes = as_axes(axes)
    ascending = check_axes(axes, len(shape1))
    if len(axes) != len(shape2):
        raise ValueError(
            f"in2 should have the same dimensionality as in1, or one axis for each of axes={axes}; "
            f"got shapes {tuple(shape1)} and {tuple(shape2)}."
        )
    given = [axis % len(shape1) for axis in axes]
    index = [slice(None) if axis in given else None for axis in range(len(shape1))]
    return [given.index(axis) for axis in ascending], tuple(index)


def placed_taps(shape1: Sequence[int], in2: Array, axes: Any) -> Array:
    """in2, or a view of it with the rank of in1 if it has only the `axes`."""
    places = places_of_taps(shape1, in2.shape, axes)
    return in2 if places is None else in2.transpose(places[0])[places[1]]


def as_fill(fillvalue: Any, boundary: str, name: str = "fillvalue") -> Any:
    """`fillvalue` as a scalar that can key a cache, or 0 if the boundary ignores it."""
    if boundary not in ("fill", "pad"):
        return 0
    array, device = as_array(name, fillvalue)
    if device is not None:
        raise TypeError(f"{name} must be a host value; got a GPU array. Pass {name}.item().")
    if array.size != 1:
        raise ValueError(
            f"`{name}` must be scalar or an array with one element; got shape {array.shape}."
        )
    value = array.item()
    return math.nan if type(value) is float and math.isnan(value) else value  # NaN equals no other.


def state_problem(
    in1: ArraySpec,
    in2: ArraySpec,
    on_gpu: bool,
    function: Function,
    mode: str,
    method: str = "auto",
    axes: tuple[int, ...] | None = None,
    boundary: str = "fill",
    fillvalue: Any = 0,
    max_lag: Lags | None = None,
    whole: Channel | None = None,
) -> Problem:
    """Check everything about a call but `out`. Only the arrays' shapes and dtypes are read.

    A piece of a larger problem keeps the accuracy that is promised for the `whole`.
    """
    shape1, dtype1, shape2, dtype2, tap_axes = in1.shape, in1.dtype, in2.shape, in2.dtype, None
    if axes is not None and places_of_taps(shape1, shape2, axes):
        tap_axes = tuple(axis % len(shape1) for axis in axes)
        shape2 = tuple(
            shape2[tap_axes.index(a)] if a in tap_axes else 1 for a in range(len(shape1))
        )
    planar = function in (Function.CONVOLVE2D, Function.CORRELATE2D)
    check_dtype("in1", dtype1, on_gpu=on_gpu)
    check_dtype("in2", dtype2, on_gpu=on_gpu)
    _check_ranks(function, shape1, shape2, planar)
    if shape1:  # SciPy multiplies two scalars without a look at either option.
        check_choice("mode", mode, (*MODES, "causal") if function is Function.CONVOLVE else MODES)
        check_choice("method", method, METHODS)
    check_choice("boundary", boundary, _BOUNDARIES_2D if planar else BOUNDARIES)

    if function is Function.FFTCONVOLVE and 0 in shape1 + shape2:
        return _empty_problem(dtype1, dtype2)
    convolved = range(len(shape1)) if axes is None else check_axes(axes, len(shape1))
    _check_extents(function, shape1, shape2, mode, convolved, planar)
    lags = lags_by_axis(max_lag, axes or convolved, len(shape1))

    dtype = result_dtype(dtype1, dtype2)
    if function is Function.FFTCONVOLVE and any(1 not in (shape1[a], shape2[a]) for a in convolved):
        dtype = transform_dtype(dtype1, dtype2)
    rule, fill = _extension(BOUNDARIES[boundary], fillvalue, dtype, mode)

    correlating = function in (Function.CORRELATE, Function.CORRELATE2D)
    late = function is Function.CORRELATE2D
    extents = [
        _convolved_extent(n, k, mode, rule, late, lags.get(axis))._replace(flipped=correlating)
        if axis in convolved
        else _batch_extent(n, k)
        for axis, (n, k) in enumerate(zip(shape1, shape2, strict=True))
    ]
    # Convolution commutes, and every algorithm is cheaper with the smaller operand as the taps.
    samples = math.prod(extent.n for extent in extents if extent.convolved)
    taps = math.prod(extent.k for extent in extents if extent.convolved)
    swapped = rule is Boundary.ZERO and taps > samples
    if swapped:
        extents = [extent._replace(n=extent.k, k=extent.n) for extent in extents]
        dtype1, dtype2 = dtype2, dtype1

    if not any(extent.convolved for extent in extents):
        method = "direct"
    if whole is None and method == "auto" and function is not Function.FFTCONVOLVE:
        whole = Channel(tuple((shape1[axis], shape2[axis]) for axis in convolved), mode)
    return Problem(
        extents=tuple(extents),
        shape=tuple(extent.m for extent in extents),
        x_dtype=dtype1.newbyteorder("="),
        h_dtype=dtype2.newbyteorder("="),
        dtype=dtype,
        method=method,
        boundary=rule,
        fill=fill,
        swapped=swapped,
        conjugated=correlating,
        channel=whole,
        tap_axes=tap_axes,
    )


def _check_ranks(
    function: Function, shape1: tuple[int, ...], shape2: tuple[int, ...], planar: bool
) -> None:
    if planar and not len(shape1) == len(shape2) == 2:
        raise ValueError(
            f"{function.value} inputs must both be 2-D arrays; got shapes {shape1} and {shape2}. "
            f"Use {function.value.removesuffix('2d')} for other ranks."
        )
    if len(shape1) != len(shape2):
        raise ValueError(
            f"in1 and in2 should have the same dimensionality; got shapes {shape1} and {shape2}. "
            + (
                "Name the axes of in1 that in2 lies along, as in axes=0 for the first."
                if 0 < len(shape2) < len(shape1)
                else "Add axes of length 1 to the one with fewer."
            )
        )


def _check_extents(
    function: Function,
    shape1: tuple[int, ...],
    shape2: tuple[int, ...],
    mode: str,
    convolved: range | tuple[int, ...],
    planar: bool,
) -> None:
    for axis, (n, k) in enumerate(zip(shape1, shape2, strict=True)):
        if axis not in convolved and n != k and 1 not in (n, k):
            raise ValueError(
                f"incompatible shapes for in1 and in2: {shape1} and {shape2}. Axis {axis} is not "
                "in axes, so its lengths must be equal, or one of them 1."
            )
        if axis in convolved and 0 in (n, k) and not planar:
            raise ValueError(
                f"{'in2' if n else 'in1'} is empty along axis {axis}; got shapes {shape1} and "
                f"{shape2}. A convolved axis needs at least one sample."
            )
    pairs = [(shape1[axis], shape2[axis]) for axis in convolved]
    if function is Function.FFTCONVOLVE:
        pairs = [pair for pair in pairs if 1 not in pair]
    if mode == "valid" and any(n < k for n, k in pairs) and any(n > k for n, k in pairs):
        raise ValueError(
            "For 'valid' mode, one must be at least as large as the other in every dimension; "
            f"got in1 of shape {shape1} and in2 of shape {shape2}. Use mode='full' or 'same'."
        )


def lags_by_axis(max_lag: Lags | None, axes: Sequence[int], ndim: int) -> dict[int, Lag]:
    """A sequence of lags follows the order in which the caller gave the axes."""
    if max_lag is None:
        return {}
    lags = max_lag if isinstance(max_lag, tuple) else (max_lag,) * len(axes)
    if len(lags) != len(axes):
        raise ValueError(
            f"max_lag={max_lag} has {len(lags)} items for {len(axes)} correlated axes. "
            "Give one int for all of them, or one for each."
        )
    return {axis % ndim: lag for axis, lag in zip(axes, lags, strict=True)}


def _extension(rule: Boundary, fillvalue: Any, dtype: DType, mode: str) -> tuple[Boundary, Any]:
    """The boundary rule that takes effect, and the fill value in the result's dtype."""
    fill = cast_fill(fillvalue, dtype) if rule is Boundary.CONSTANT else 0
    if mode == "valid" or (rule is Boundary.CONSTANT and fill == 0):
        return Boundary.ZERO, 0
    return rule, fill


def cast_fill(fillvalue: Any, dtype: DType) -> Any:
    try:
        if isinstance(fillvalue, str | bytes | None):
            raise TypeError("it is not a number")
        if isinstance(fillvalue, complex | np.complexfloating) and dtype.kind not in "cO":
            raise TypeError("it is complex")
        whole = is_exact(dtype) and dtype.kind != "b"
        with np.errstate(over="ignore"):
            return np.array(int(fillvalue) if whole else fillvalue, dtype)[()]
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"could not cast `fillvalue` directly to the output type {dtype}; got "
            f"fillvalue={fillvalue!r} ({error}). Convert an input to a dtype that holds it."
        ) from None


def _batch_extent(n: int, k: int) -> Extent:
    return Extent(n, k, m=k if n == 1 else n, first=0, convolved=False)


def _convolved_extent(
    n: int, k: int, mode: str, rule: Boundary, late: bool, max_lag: Lag | None
) -> Extent:
    m, first = output_window(n, k, mode, late=late)
    if max_lag is not None:
        m, first = lag_window(m, first, k, max_lag)
    # With one tap, or one sample that meets each tap once, there is nothing to sum.
    if (k == 1 and m == n) or (n == 1 and m == k and rule is Boundary.ZERO):
        return _batch_extent(n, k)
    if n == 0 and rule > Boundary.CONSTANT:
        raise ValueError("in1 is empty, so it has no samples to repeat. Use boundary='fill'.")
    return Extent(n, k, m, first, convolved=True)


def _empty_problem(dtype1: DType, dtype2: DType) -> Problem:
    """Whatever the shapes and dtypes, SciPy's `fftconvolve` of nothing is float64 of shape (0,)."""
    return Problem(
        extents=(_batch_extent(0, 0),),
        shape=(0,),
        x_dtype=dtype1,
        h_dtype=dtype2,
        dtype=np.dtype(np.float64),
        method="direct",
        boundary=Boundary.ZERO,
        fill=0,
        swapped=False,
        conjugated=False,
    )
