"""Takes and checks a list of dense kernels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cuconv._base.checks import as_count
from cuconv._base.spec import ArraySpec
from cuconv._volterra.problem import check_numbers
from cuconv._volterra.series import Series, Shapes, dense_series
from cuconv._volterra.terms import LAG_LIMIT

MAX_ORDER = 8


class Kernels(NamedTuple):
    """Item p of `shapes` has p axes or is None."""

    shapes: Shapes
    memory: int
    band: int
    is_complex: bool

    @property
    def series(self) -> Series:
        return dense_series(self.shapes, self.band)


def check_list(kernels: Any) -> None:
    if not isinstance(kernels, (list, Sequence)) or isinstance(kernels, str):
        raise TypeError(
            f"kernels must be a list whose item p has p axes or is None; got a "
            f"{type(kernels).__name__}. For a linear filter h, pass [0, h]."
        )
    if len(kernels) > MAX_ORDER + 1:
        raise ValueError(
            f"kernels has {len(kernels)} items, for orders up to {len(kernels) - 1}, but the "
            f"highest order is {MAX_ORDER}. For more, list the terms in a cuconv.volterra.Model."
        )


def check_order(order: int, shape: tuple[int, ...]) -> None:
    if len(shape) != order:
        raise ValueError(
            f"kernels[{order}] is of order {order} and needs {order} axes; got shape {shape}. "
            "Put None in the place of each order that is left out."
        )


def as_band(band: Any) -> int | None:
    return None if band is None else as_count("band", band)


def check_kernels(specs: Sequence[ArraySpec | None], band: int | None, on_gpu: bool) -> Kernels:
    for order, spec in enumerate(specs):
        if spec:
            check_order(order, spec.shape)
            check_numbers(f"kernels[{order}]", spec.dtype, on_gpu=on_gpu)
    shapes = tuple([spec and spec.shape for spec in specs])
    memory = max([1, *[max(shape) for shape in shapes if shape]])
    if memory > LAG_LIMIT:
        raise ValueError(f"the kernels' memory is {memory:,}, and the limit is 2^27.")
    is_complex = any(spec and spec.dtype.kind == "c" for spec in specs)
    return Kernels(shapes, memory, min(band or memory, memory), is_complex)
