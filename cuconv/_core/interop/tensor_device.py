"""A card whose arrays are PyTorch's tensors, for the plain calls of `cuconv.torch`.

Making CuPy's views of tensors, and tensors of its results, takes longer than a layer's launches.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, lru_cache
from typing import Any

import cupy
import torch
from cupy.cuda.function import CIntptr
from torch import Tensor

from cuconv._core.cupy_device import CupyDevice, card
from cuconv._core.device import Array, Grid, Launcher
from cuconv._core.dtypes import DType
from cuconv._core.integers import contiguous_strides
from cuconv._core.interop.torch_tensors import TORCH, tensor_dtype
from cuconv._core.operands import Shape
from cuconv._core.sources import Kernel

_ALREADY_CURRENT = nullcontext()


class TensorDevice(CupyDevice):
    """It works on PyTorch's current stream. The tables that it uploads are still CuPy's."""

    def __init__(self, index: int) -> None:
        super().__init__(index)
        self._place = torch.device("cuda", index)

    def make_current(self) -> AbstractContextManager[object]:
        stream = TORCH.stream(self)
        is_current = cupy.cuda.runtime.getDevice() == self.index
        if is_current and cupy.cuda.get_current_stream(self.index).ptr == stream.ptr:
            return _ALREADY_CURRENT
        return self._switched_to(stream)

    @contextmanager
    def _switched_to(self, stream: Any) -> Iterator[None]:
        with super().make_current(), stream:
            yield

    def empty(self, shape: Shape, dtype: DType) -> Array:
        return torch.empty(shape, dtype=tensor_dtype(dtype), device=self._place)

    def empty_transposed(self, shape: Shape, dtype: DType, axes: Shape) -> Array:
        """It is no view, so autograd lets the caller write to it."""
        layout = _transposed(shape, axes)
        return torch.empty_strided(*layout, dtype=tensor_dtype(dtype), device=self._place)

    def address(self, array: Array) -> int:
        return array.data_ptr() if isinstance(array, Tensor) else super().address(array)

    def bind(self, kernel: Kernel, grid: Grid, constants: tuple[Any, ...]) -> Launcher:
        launch = card(self.index).bind(kernel, grid, constants)

        def launch_on_tensors(arguments: tuple[Any, ...], blocks: int = 0) -> None:
            pointers = [CIntptr(a.data_ptr()) if isinstance(a, Tensor) else a for a in arguments]
            launch(tuple(pointers), blocks)

        return launch_on_tensors


@lru_cache(maxsize=1024)
def _transposed(shape: Shape, axes: Shape) -> tuple[Shape, Shape]:
    strides = contiguous_strides(shape)
    return tuple(shape[axis] for axis in axes), tuple(strides[axis] for axis in axes)


@cache
def tensor_card(index: int) -> TensorDevice:
    return TensorDevice(index)
