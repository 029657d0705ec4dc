"""PyTorch's tensors, streams and allocator.

A tensor is read through its address, on the stream that PyTorch would use. That needs no ordering,
which is what makes an export through DLPack slow.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from cuconv._base.dtypes import CUDA_TYPES, DType
from cuconv._interop.origin import Library
from cuconv._runtime.device import VECTOR_BYTES, Array, Device

_NAMES: dict[torch.dtype, str] = {getattr(torch, name): name for name in CUDA_TYPES}


class Torch(Library):
    def check_constant(self, name: str, value: Any) -> None:
        if value.requires_grad and torch.is_grad_enabled():
            raise ValueError(
                f"{name} requires a gradient, which this call would not record. Pass "
                f"{name}.detach(). Gradients exist for the signals, taps, weights and biases of "
                "cuconv.torch's convolve, correlate, conv_nd, conv_transpose_nd, lut_conv, "
                "sparse_conv and volterra_convolve."
            )
        if may_be_transformed():
            check_untransformed(name, value)

    def device_of(self, name: str, value: Any) -> Device | None:
        self.check_constant(name, value)
        if value.layout is not torch.strided or value.is_nested:
            raise TypeError(f"{name} is a sparse or nested tensor. Make it a dense one.")
        if value.dtype not in _NAMES:
            raise TypeError(f"{name} has dtype {value.dtype}. Convert it to one that NumPy has.")
        if (value.is_cuda or value.is_cpu) and not _has_values(value):
            raise TypeError(
                f"{name} is a {type(value).__name__} with no memory of its own. Pass the plain "
                "tensor that holds its values."
            )
        if value.is_cuda:
            card: Device = _cupy_arrays().card(value.get_device())
            return card
        if not value.is_cpu:
            raise TypeError(f"{name} is on device {value.device}. Move it to 'cpu' or 'cuda'.")
        return None

    def sign(self, value: Any) -> tuple[Any, ...] | None:
        if not value.is_cuda or value.layout is not torch.strided or value.is_nested:
            return None
        if value.is_conj() or value.is_neg() or not (address := value.data_ptr()):
            return None
        misalignment = address % VECTOR_BYTES
        return _signed(value.get_device(), value.shape, value.dtype, value.stride(), misalignment)

    def view(self, name: str, value: Any) -> Array:
        # Memory does not show any of these states, and autograd's zero tensors have none.
        is_resolved = not (value.is_conj() or value.is_neg() or value._is_zerotensor())
        if not is_resolved:
            value = value.detach().clone()
        if value.is_cuda:
            form = value.data_ptr(), value.shape, value.dtype, value.stride(), value.get_device()
            return _known_view(*form) if is_resolved else _view(*form, owner=value)
        if value.dtype is torch.bfloat16:
            return value.detach().view(torch.int16).numpy().view(numpy_dtype(value.dtype))
        return value.detach().numpy()

    def claim(self, out: Any) -> None:
        if out.is_conj() or out.is_neg():
            raise ValueError("out is a conjugated or negated view. Pass the tensor behind it.")

    def note_written(self, out: Any) -> None:
        torch.autograd.graph.increment_version(out)  # So that a stale backward pass is refused.

    def wrap(self, result: Array, device: Any) -> Any:
        if device is None:
            return _on_host(np.asarray(result))
        memory, size = result.data.mem, result.itemsize
        tensor = torch.empty(0, dtype=tensor_dtype(result.dtype), device=_place(device.index))
        offset, strides = (
            (result.data.ptr - memory.ptr) // size,
            [n // size for n in result.strides],
        )
        if not result.size:
            return tensor.resize_(result.shape)
        return tensor.set_(memory.owner, offset, result.shape, strides)

    def stream(self, device: Any) -> Any:
        return _cupy_stream(torch.accelerator.current_stream(device.index))

    def allocator(self, device: Any) -> Any:
        return _allocator(device.index)


TORCH = Torch()


def may_be_transformed() -> bool:
    """Whether forward mode or a transform of `torch.func` is under way."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def check_untransformed(name: str, tensor: torch.Tensor) -> None:
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    if is_wrapped or forward_ad.unpack_dual(tensor).tangent is not None:
        raise NotImplementedError(
            f"{name} carries a tangent or belongs to a transform of torch.func, which cuconv does "
            "not support. Use backward() or torch.autograd.grad on the functions of cuconv.torch."
        )


def _has_values(tensor: torch.Tensor) -> bool:
    """A distributed, fake or other wrapping tensor has the address 0, as a freed one does."""
    if not tensor.numel() or tensor._is_zerotensor():
        return True
    return bool(tensor.data_ptr() - tensor.storage_offset() * tensor.itemsize)


@cache
def numpy_dtype(dtype: torch.dtype) -> DType:
    if dtype is torch.bfloat16:
        try:
            import ml_dtypes  # noqa: F401  It registers the name.
        except ImportError:
            raise ImportError("bfloat16 tensors need ml_dtypes: pip install ml_dtypes") from None
    return np.dtype(_NAMES[dtype])


@cache
def tensor_dtype(dtype: DType) -> torch.dtype:
    if dtype.name not in CUDA_TYPES:
        raise TypeError(f"a tensor cannot hold the result's dtype, {dtype}. Convert the inputs.")
    found: torch.dtype = getattr(torch, dtype.name)
    return found


@lru_cache(maxsize=2048)
def _signed(
    index: int, shape: Any, dtype: torch.dtype, strides: Any, misalignment: int
) -> tuple[Any, ...] | None:
    if dtype not in _NAMES:
        return None
    _cupy_arrays()  # It explains a missing CuPy.
    from cuconv._interop.tensor_device import tensor_card

    in_bytes = tuple(stride * dtype.itemsize for stride in strides)
    return tensor_card(index), tuple(shape), numpy_dtype(dtype), in_bytes, misalignment


def _view(
    address: int, shape: Any, dtype: torch.dtype, strides: Any, index: int, owner: Any = None
) -> Array:
    in_bytes = [stride * dtype.itemsize for stride in strides]
    return _cupy_arrays().borrow(address, shape, numpy_dtype(dtype), in_bytes, owner, index)


# The caller keeps a tensor alive during a call, no view outlasts one, and a pool has few addresses.
_known_view = lru_cache(maxsize=2048)(_view)


def _on_host(array: Array) -> torch.Tensor:
    dtype = tensor_dtype(array.dtype)
    if not (array.flags.writeable and array.dtype.isnative) or min(array.strides, default=0) < 0:
        array = np.array(array, numpy_dtype(dtype))
    if dtype is torch.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(dtype)
    return torch.from_numpy(array)


@cache
def _cupy_arrays() -> Any:
    try:
        from cuconv._interop import cupy_arrays
    except ModuleNotFoundError as error:
        major = (torch.version.cuda or "13").partition(".")[0]
        raise ImportError(
            f"tensors on a GPU need CuPy: pip install 'cupy-cuda{major}x>=14.2', or install cuconv "
            f"with its extra cuda{major}."
        ) from error
    return cupy_arrays


@cache
def _place(index: int) -> torch.device:
    return torch.device("cuda", index)


@lru_cache(maxsize=256)
def _cupy_stream(current: torch.Stream) -> Any:
    return _cupy_arrays().stream_of(torch.cuda.current_stream(current.device_index))


@cache
def _allocator(index: int) -> Callable[[int], Any]:
    lend, place = _cupy_arrays().lend, _place(index)

    def allocate(size: int) -> Any:
        storage = torch.UntypedStorage(size, device=place)
        return lend(storage.data_ptr(), size, storage, index)

    return allocate
