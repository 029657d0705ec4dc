"""A card whose arrays are PyTorch's tensors, for the plain calls of `cuconv.torch`.

Making CuPy's views of tensors, and tensors of its results, takes longer than a layer's launches.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, lru_cache, partial
from typing import Any

import cupy
import torch
from cupy.cuda.function import CIntptr
from torch import Tensor

from cuconv._base.dtypes import DType
from cuconv._base.integers import contiguous_strides
from cuconv._base.once import once
from cuconv._interop.torch_tensors import TORCH, tensor_dtype
from cuconv._planning.operands import Shape
from cuconv._runtime.cupy_device import CupyDevice, card
from cuconv._runtime.device import ALREADY_CURRENT, Array, Grid, Launcher
from cuconv._runtime.sources import Kernel

_CARDS: dict[int, "TensorDevice"] = {}


class TensorDevice(CupyDevice):
    """It works on PyTorch's current stream. The tables that it uploads are still CuPy's."""

    def __init__(self, index: int) -> None:
        super().__init__(index)
        self._allocator = lru_cache(maxsize=2048)(partial(_allocator, torch.device("cuda", index)))

    def make_current(self) -> AbstractContextManager[object]:
        stream = TORCH.stream(self)
        is_current = cupy.cuda.runtime.getDevice() == self.index
        if is_current and cupy.cuda.get_current_stream(self.index).ptr == stream.ptr:
            return ALREADY_CURRENT
        return self._switched_to(stream)

    @contextmanager
    def _switched_to(self, stream: Any) -> Iterator[None]:
        with super().make_current(), stream:
            yield

    def empty(self, shape: Shape, dtype: DType) -> Array:
        return self._allocator(shape, dtype)()

    def empty_transposed(self, shape: Shape, dtype: DType, axes: Shape) -> Array:
        """It is no view, so autograd lets the caller write to it."""
        return self._allocator(shape, dtype, axes)()

    def address(self, array: Array) -> int:
        return array.data_ptr() if isinstance(array, Tensor) else super().address(array)

    def bind(self, kernel: Kernel, grid: Grid, constants: tuple[Any, ...]) -> Launcher:
        launch = card(self.index).bind(kernel, grid, constants)

        def launch_on_tensors(arguments: tuple[Any, ...], blocks: int = 0) -> None:
            pointers = [CIntptr(a.data_ptr()) if isinstance(a, Tensor) else a for a in arguments]
            launch(tuple(pointers), blocks)

        return launch_on_tensors


def _allocator(
    place: torch.device, shape: Shape, dtype: DType, axes: Shape = ()
) -> Callable[[], Tensor]:
    """`torch.empty` takes longer to parse its arguments."""
    layout = shape, contiguous_strides(shape)
    if axes:
        layout = tuple(shape[axis] for axis in axes), tuple(layout[1][axis] for axis in axes)
    return partial(torch.empty_strided, *layout, dtype=tensor_dtype(dtype), device=place)


@cache
def tensor_card(index: int) -> TensorDevice:
    """One object for each, as with `card`."""
    return once(_CARDS, index, lambda: TensorDevice(index))
