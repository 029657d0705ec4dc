"""Checks an array and a filter of which some axes are a batch, as `convolve` takes them."""

from typing import Any, NamedTuple

from cuconv._base.checks import check_axes
from cuconv._base.spec import Array, Shape
from cuconv._runtime.program import Buffer


class Pair(NamedTuple):
    """`h_axes` has the axis of x for each of the filter's. Both shapes have the rank of x."""

    axes: tuple[int, ...]
    h_axes: tuple[int, ...]
    shape: Shape  # This is x's, broadcast against the filter's.
    h_shape: Shape

    def placed_buffer(self, h: Buffer) -> Buffer:
        """A view of the filter with the rank of x."""
        strides = dict(zip(self.h_axes, h.spec.strides, strict=True))
        return h.shifted(0, self.h_shape, tuple(strides.get(a, 0) for a in range(len(self.shape))))

    def placed_array(self, h: Array) -> Array:
        order = sorted(range(h.ndim), key=self.h_axes.__getitem__)
        return h.transpose(order).reshape(self.h_shape)


def as_pair(names: tuple[str, ...], x: Shape, h: Shape, axes: Any) -> Pair:
    rank, shapes = len(x), f"got {names[0]} of shape {x} and {names[1]} of shape {h}"
    if not rank:
        raise ValueError(f"{names[0]} must have at least one axis; {shapes}.")
    filtered = tuple(range(rank)) if axes is None else check_axes(axes, rank)
    if len(h) not in (rank, len(filtered)):
        raise ValueError(
            f"{names[1]} must have as many axes as {names[0]}, or one for each of axes={axes}; "
            f"{shapes}."
        )
    h_axes = tuple(range(rank)) if len(h) == rank else tuple(axis % rank for axis in axes)
    shape, h_shape = list(x), [1] * rank
    for axis, k in zip(h_axes, h, strict=True):
        h_shape[axis] = k
        if axis in filtered and k == 0:
            raise ValueError(f"{names[1]} is empty along axis {axis}; {shapes}.")
        if axis not in filtered and x[axis] == 1:
            shape[axis] = k
        elif axis not in filtered and k not in (1, x[axis]):
            raise ValueError(
                f"axis {axis} is not in axes, so its lengths must be equal, or one of them 1; "
                f"{shapes}."
            )
    return Pair(filtered, h_axes, tuple(shape), tuple(h_shape))
