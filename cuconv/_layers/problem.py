"""Checks a layer's arguments once, and states the problem in one form for both functions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from cuconv._base.boundary import Boundary
from cuconv._base.checks import COUNT_LIMIT, are_literals, as_integers, check_choice, per_axis
from cuconv._base.dtypes import CUDA_TYPES, INT32, PRECISIONS, DType
from cuconv._base.integers import ceil_div
from cuconv._base.spec import ArraySpec, Shape
from cuconv._base.symbolic import fixed
from cuconv._layers import sweeps
from cuconv._layers.sweeps import Sweep
from cuconv._primitives.activation import IDENTITY, Activation, as_activation

MAX_RANK = 6
PADDINGS = ("valid", "same", "causal")
PADDING_MODES = {
    "zeros": Boundary.ZERO,
    "reflect": Boundary.REFLECT,
    "replicate": Boundary.EDGE,
    "circular": Boundary.WRAP,
}


class Options(NamedTuple):
    """The arguments of a call that are not arrays, as `checked_options` gives them."""

    transposed: bool
    stride: Any
    padding: Any
    output_padding: Any
    dilation: Any
    groups: Any
    padding_mode: str
    precision: str
    activation: Activation = IDENTITY


def checked_options(transposed: bool, *options: Any) -> Options:
    """The options as ints, tuples and known strings, so that they can key a cache."""
    check = _checked if are_literals(options) else _checked.__wrapped__
    return check(transposed, *options)


@lru_cache(maxsize=256)
def _checked(transposed: bool, *options: Any) -> Options:
    stride, padding, output_padding, dilation, groups, mode, precision, *activation = options
    check_choice("padding_mode", mode, PADDING_MODES)
    check_choice("precision", precision, PRECISIONS)
    if isinstance(padding, str) and not transposed:
        check_choice("padding", padding, PADDINGS)
    else:
        padding = as_integers("padding", padding, 0, depth=1 if transposed else 2)
    return Options(
        transposed,
        as_integers("stride", stride, 1),
        padding,
        as_integers("output_padding", output_padding, 0),
        as_integers("dilation", dilation, 1),
        as_integers("groups", groups, 1, depth=0),
        mode,
        precision,
        *map(as_activation, activation),
    )


class Placement(NamedTuple):
    """Where the taps lie along one axis. `before` is padding, or the outputs that are dropped."""

    stride: int
    dilation: int
    before: int


@dataclass(frozen=True, slots=True)
class Problem:
    """A layer whose arguments have been checked."""

    shape: Shape
    sweeps: tuple[Sweep, ...]
    placements: tuple[Placement, ...]
    groups: int
    in_channels: int  # The channels are those of one group.
    out_channels: int
    weight_shape: Shape
    x_dtype: DType
    weight_dtype: DType
    dtype: DType
    transposed: bool
    boundary: Boundary
    tf32: bool
    activation: Activation

    @property
    def channel_axis(self) -> int:
        """1 with a batch axis, and 0 without."""
        return len(self.shape) - len(self.sweeps) - 1

    @property
    def has_products(self) -> bool:
        return self.in_channels > 0 and all(sweep.n and sweep.phases for sweep in self.sweeps)

    @property
    def has_gaps(self) -> bool:
        """Whether some outputs are the bias alone."""
        return not self.has_products or any(sweep.has_gaps for sweep in self.sweeps)

    @property
    def traffic(self) -> int:
        """The bytes to read x and write y once."""
        return (
            math.prod(self.x_shape) * self.x_dtype.itemsize
            + math.prod(self.shape) * self.dtype.itemsize
        )

    def over(self, x_shape: Shape, shape: Shape, is_adjoint: bool = False) -> "Problem":
        """The same weights and placements between arrays of other shapes, or else backwards."""
        transposed = self.transposed != is_adjoint
        ins, outs = (self.in_channels, self.out_channels)[:: -1 if is_adjoint else 1]
        made = _sweeps(transposed, x_shape, self.weight_shape, shape, self.placements)
        return replace(
            self,
            shape=shape,
            sweeps=made,
            in_channels=ins,
            out_channels=outs,
            transposed=transposed,
        )

    @property
    def x_shape(self) -> Shape:
        batch = self.shape[: self.channel_axis]
        return *batch, self.groups * self.in_channels, *(sweep.n for sweep in self.sweeps)

    def result_like(self, x: ArraySpec) -> ArraySpec:
        return laid_out_like(x, len(self.sweeps), self.shape, self.dtype)


def laid_out_like(like: ArraySpec, rank: int, shape: Shape, dtype: DType) -> ArraySpec:
    """A new array that is channels-last if `like` is, in a layer with so many spatial axes."""
    return ArraySpec.dense(shape, dtype, axis_order(like.shape, like.strides, rank, len(shape)))


def axis_order(shape: Shape, strides: Shape, rank: int, ndim: int) -> list[int]:
    """The order in memory of such an array's `ndim` axes. Symbolic sizes pass too."""
    order = list(range(ndim))
    if len(shape) > rank and is_channels_last(shape, strides, rank):
        order.append(order.pop(-rank - 1))
    return order


def result_dtype(x_dtype: DType) -> DType:
    return INT32 if x_dtype.itemsize == 1 else x_dtype.newbyteorder("=")


def is_channels_last(shape: Shape, strides: Shape, rank: int) -> bool:
    """Whether the channels lie closer together than the samples along any spatial axis."""
    channels, channel_step = shape[-rank - 1], abs(strides[-rank - 1])
    spatial = list(zip(shape[-rank:], map(abs, strides[-rank:]), strict=True))
    if steps := [step for n, step in spatial if n > 1 and step]:
        return 0 < channel_step < min(steps) + (channels == 1)
    return 0 < channel_step < min(step for _, step in spatial)


class Outline(NamedTuple):
    shape: Shape
    in_channels: int
    out_channels: int
    placements: tuple[Placement, ...]


def state_problem(
    x: ArraySpec, weight: ArraySpec, bias: ArraySpec | None, options: Options
) -> Problem:
    """Raise if the call is wrong. `options` are checked."""
    shape, in_channels, out_channels, placements = outline(x, weight, bias, options)
    placements = fixed(placements)
    return Problem(
        shape=shape,
        sweeps=_sweeps(options.transposed, x.shape, weight.shape, shape, placements),
        placements=placements,
        groups=options.groups,
        in_channels=in_channels,
        out_channels=out_channels,
        weight_shape=weight.shape,
        x_dtype=x.dtype.newbyteorder("="),
        weight_dtype=weight.dtype.newbyteorder("="),
        dtype=result_dtype(x.dtype),
        transposed=options.transposed,
        boundary=PADDING_MODES[options.padding_mode],
        tf32=options.precision == "tf32",
        activation=options.activation,
    )


def _sweeps(
    transposed: bool,
    x_shape: Shape,
    weight_shape: Shape,
    shape: Shape,
    placements: Sequence[Placement],
) -> tuple[Sweep, ...]:
    rank, make = len(placements), sweeps.transposed if transposed else sweeps.forward
    axes = zip(x_shape[-rank:], weight_shape[2:], shape[-rank:], placements, strict=True)
    return tuple(make(n, k, m, *placement) for n, k, m, placement in axes)


def outline(x: ArraySpec, weight: ArraySpec, bias: ArraySpec | None, options: Options) -> Outline:
    """The checks and the sizes. It is all arithmetic, so a compiler's symbolic sizes pass too."""
    x_shape, weight_shape = x.shape, weight.shape
    x_dtype, weight_dtype = x.dtype.newbyteorder("="), weight.dtype.newbyteorder("=")
    _check_dtypes(x_dtype, weight_dtype, bias.dtype.newbyteorder("=") if bias else None)
    options.activation.check(x_dtype)

    shapes = f"x has shape {x_shape} and weight has shape {weight_shape}"
    rank = _spatial_rank(x_shape, weight_shape, shapes)
    groups = options.groups
    in_channels, out_channels = _channels(x_shape[-rank - 1], weight_shape, options, shapes)
    if bias and bias.shape != (groups * out_channels,):
        raise ValueError(
            f"bias has shape {bias.shape}, but needs ({groups * out_channels},), one value for "
            f"each output channel; {shapes}."
        )

    names = "stride", "dilation", "padding", "output_padding"
    settings = [per_axis(name, getattr(options, name), rank, shapes) for name in names]
    described = (
        _place(options, f"spatial axis {axis}", shapes, *values)
        for axis, values in enumerate(
            zip(x_shape[-rank:], weight_shape[2:], *settings, strict=True)
        )
    )
    lengths, placements = zip(*described, strict=True)
    shape = (*x_shape[: -rank - 1], groups * out_channels, *lengths)
    return Outline(shape, in_channels, out_channels, placements)


def _check_dtypes(x: DType, weight: DType, bias: DType | None) -> None:
    for name, dtype in ("x", x), ("weight", weight):
        if dtype.name not in CUDA_TYPES or dtype.kind == "b":
            raise TypeError(
                f"{name} has dtype {dtype}, which layers do not take. Convert it to an integer "
                "dtype, or to a float or complex one of at most double precision."
            )
    if x != weight and not x.itemsize == weight.itemsize == 1:
        raise TypeError(
            f"x has dtype {x}, but weight has dtype {weight}. Convert one to the other."
        )
    if bias is not None and bias != result_dtype(x):
        raise TypeError(
            f"bias has dtype {bias}, but x of dtype {x} gives {result_dtype(x)}. Convert bias."
        )


def _spatial_rank(x_shape: Shape, weight_shape: Shape, shapes: str) -> int:
    rank = len(weight_shape) - 2
    if not 1 <= rank <= MAX_RANK:
        raise ValueError(f"weight needs two channel axes and 1 to {MAX_RANK} spatial; {shapes}.")
    if len(x_shape) - rank not in (1, 2):
        raise ValueError(
            f"x needs (batch, channels) or (channels,) before its {rank} spatial axes; {shapes}."
        )
    if 0 in weight_shape[2:]:
        raise ValueError(f"weight needs at least one tap along each spatial axis; {shapes}.")
    return rank


def _channels(x_channels: int, weight_shape: Shape, options: Options, shapes: str) -> Shape:
    """The input and the output channels of one group."""
    groups, (total, other) = options.groups, weight_shape[:2]
    if total % groups:
        which = "input" if options.transposed else "output"
        raise ValueError(f"groups={groups} does not divide the {total} {which} channels; {shapes}.")
    ins, outs = (total // groups, other) if options.transposed else (other, total // groups)
    if x_channels != groups * ins:
        layout = "(in, out // groups" if options.transposed else "(out, in // groups"
        raise ValueError(
            f"x has {x_channels} channels, but weight with groups={groups} expects {groups * ins}; "
            f"{shapes}. Lay weight out as {layout}, *kernel)."
        )
    if groups * max(ins, outs) >= COUNT_LIMIT // 2:
        raise ValueError(f"a layer needs fewer than 2^30 channels; {shapes}.")
    return ins, outs


def _place(
    options: Options,
    axis: str,
    shapes: str,
    n: int,
    k: int,
    stride: int,
    dilation: int,
    padding: Any,
    output_padding: int,
) -> tuple[int, Placement]:
    """The number of outputs along an axis, and where its taps lie."""
    span = dilation * (k - 1) + 1
    if options.transposed:
        if output_padding >= max(stride, dilation):
            raise ValueError(
                f"output_padding={output_padding} must be less than stride={stride} or "
                f"dilation={dilation} on {axis}; {shapes}."
            )
        m = (n - 1) * stride + span - 2 * padding + output_padding
        if m < 1:
            raise ValueError(f"padding={padding} leaves {m} outputs on {axis}; {shapes}. Pad less.")
        return m, Placement(stride, dilation, padding)

    before, after = _pads(padding, n, span, stride)
    padded = before + n + after
    if padded < span:
        raise ValueError(
            f"the kernel spans {span} samples on {axis}, more than the padded input's {padded}; "
            f"{shapes}. Pad more, or use a smaller kernel or dilation."
        )
    if n == 0 and options.padding_mode != "zeros":
        raise ValueError(
            f"padding_mode={options.padding_mode!r} has no samples to repeat on {axis}; {shapes}."
        )
    return (padded - span) // stride + 1, Placement(stride, dilation, before)


def _pads(padding: Any, n: int, span: int, stride: int) -> Shape:
    """The padding before and after an axis."""
    if padding == "same":
        total = max((ceil_div(n, stride) - 1) * stride + span - n, 0)
        return total // 2, total - total // 2
    if isinstance(padding, str):
        return span - 1 if padding == "causal" else 0, 0
    pair: Shape = padding if isinstance(padding, tuple) else (padding, padding)
    if len(pair) != 2:
        raise ValueError(f"an item of padding must be an int or (before, after); got {padding}.")
    return pair
