"""Takes and checks a list of dense kernels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cuconv._base.checks import as_count
from cuconv._interop.arrays import as_array, common_device
from cuconv._runtime.device import Array, Device
from cuconv._volterra.packing import MAX_ORDER
from cuconv._volterra.problem import check_numbers
from cuconv._volterra.series import Series, Shapes, dense_series
from cuconv._volterra.terms import LAG_LIMIT


class Kernels(NamedTuple):
    """Item p of `arrays` has p axes or is None, and is on the p-th of `places`."""

    arrays: list[Array | None]
    places: list[Device | None]
    device: Device | None
    shapes: Shapes
    memory: int
    band: int
    is_complex: bool

    @property
    def series(self) -> Series:
        return dense_series(self.shapes, self.band)

    def check_dtypes(self, *, on_gpu: bool) -> None:
        for order, array in enumerate(self.arrays):
            if array is not None:
                check_numbers(f"kernels[{order}]", array.dtype, on_gpu=on_gpu)


def check_list(kernels: Any) -> None:
    if not isinstance(kernels, Sequence) or isinstance(kernels, str):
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


def as_kernels(kernels: Any, band: Any) -> Kernels:
    check_list(kernels)
    arrays, places, device = [], [], None
    for order, kernel in enumerate(kernels):
        array, place = (None, None) if kernel is None else as_array(f"kernels[{order}]", kernel)
        if array is not None:
            check_order(order, array.shape)
        arrays.append(array)
        places.append(place)
        device = common_device(device, place)

    shapes = tuple([None if array is None else array.shape for array in arrays])
    memory = max([1, *[max(shape) for shape in shapes if shape]])
    if memory > LAG_LIMIT:
        raise ValueError(f"the kernels' memory is {memory:,}, and the limit is 2^27.")
    band = memory if band is None else min(as_count("band", band), memory)
    is_complex = any(array is not None and array.dtype.kind == "c" for array in arrays)
    return Kernels(arrays, places, device, shapes, memory, band, is_complex)
