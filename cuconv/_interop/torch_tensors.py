"""PyTorch's tensors, streams and allocator.

A tensor is read through its address, on the stream that PyTorch would use. That needs no ordering,
which is what makes an export through DLPack slow.
"""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
import torch
from torch._C._dynamo.guards import _empty_strided_cuda  # type: ignore[attr-defined]
from torch._subclasses import FakeTensor
from torch.autograd import forward_ad

from cuconv._base.dtypes import CUDA_TYPES, DType
from cuconv._base.lazy import load
from cuconv._base.spec import VECTOR_BYTES, Array, ArraySpec, Shape
from cuconv._base.symbolic import Values, reader
from cuconv._interop.adapter import Adapter, Key, Origin
from cuconv._runtime.device import LEGACY_STREAM, Allocate, Device, Stream

PLAIN_TYPES = {torch.Tensor, torch.nn.Parameter}
_NAMES: dict[torch.dtype, str] = {getattr(torch, name): name for name in CUDA_TYPES}
_IS_COMPLEX = {dtype: dtype.is_complex for dtype in _NAMES}
_BEYOND_ANY_OFFSET = 2**44  # A tensor with no storage has its offset for an address.


class Torch(Adapter):
    name, types, is_native = "torch", (torch.Tensor,), False
    transforms = "cuconv.torch._transforms"

    def describe(self, value: Any) -> tuple[Key | None, Any]:
        if (
            type(value) not in PLAIN_TYPES
            or not value.is_cuda
            or (value.requires_grad and torch.is_grad_enabled())
            or forward_ad._current_level >= 0
            or value.is_neg()
        ):
            return None, None
        try:
            dtype, address = value.dtype, value.data_ptr()
            index, misalignment = value.get_device(), address % VECTOR_BYTES
            key = self, value.shape, value.stride(), dtype, index, misalignment
            is_conjugated = _IS_COMPLEX[dtype] and value.is_conj()
        except (KeyError, RuntimeError):  # Sparse, nested and wrapped tensors lack some of these.
            return None, None
        has_memory = address > _BEYOND_ANY_OFFSET or _storage_address(value)
        return (key, address) if has_memory and not is_conjugated else (None, None)

    def device(self, key: Key) -> Device:
        device: Device = _cupy_arrays().gpu_device(key[4])
        return device

    def spec(self, key: Key) -> ArraySpec:
        return _spec(key[1], key[3], key[2], key[5])

    def stream(self, device: Device) -> Stream:
        # CuPy can be set to take the handle 0 for each thread's own stream.
        return torch._C._cuda_getCurrentRawStream(device.index) or LEGACY_STREAM

    def allocator(self, device: Device, spec: ArraySpec) -> Allocate:
        read_shape, read_steps = reader(spec.shape), reader(spec.steps)
        dtype, index = tensor_dtype(spec.dtype), device.index

        def allocate(values: Values) -> tuple[Array, int]:
            shape, steps = read_shape(values), read_steps(values)
            # PyTorch's compiled code skips the dispatcher so, but that serves only the current GPU.
            if torch._C._cuda_getDevice() == index:
                tensor = _empty_strided_cuda(shape, steps, dtype)
            else:
                tensor = torch.empty_strided(shape, steps, dtype=dtype, device=_place(index))
            return tensor, tensor.data_ptr()

        return allocate

    def note_written(self, out: Any) -> None:
        torch.autograd.graph.increment_version(out)  # So that a stale backward pass is refused.

    def is_transformed(self, value: Any) -> bool:
        if value.requires_grad and torch.is_grad_enabled():
            return True
        return may_be_transformed() and _is_wrapped_or_dual(value)

    def outline(self, value: Any) -> tuple[Shape, DType]:
        return tuple(value.shape), numpy_dtype(value.dtype)

    def origin_of(self, name: str, value: Any) -> Origin:
        self.check_constant(name, value)
        if value.layout is not torch.strided or value.is_nested:
            raise TypeError(f"{name} is a sparse or nested tensor. Make it a dense one.")
        if value.dtype not in _NAMES:
            raise TypeError(f"{name} has dtype {value.dtype}. Convert it to one that NumPy has.")
        if not (value.is_cuda or value.is_cpu):
            raise TypeError(f"{name} is on device {value.device}. Move it to 'cpu' or 'cuda'.")
        if not _has_values(value):
            raise TypeError(
                f"{name} is a {type(value).__name__} with no memory of its own. Pass the plain "
                "tensor that holds its values."
            )
        return Origin(
            self, _cupy_arrays().gpu_device(value.get_device()) if value.is_cuda else None
        )

    def check_constant(self, name: str, value: Any) -> None:
        if value.requires_grad and torch.is_grad_enabled():
            raise ValueError(
                f"{name} requires a gradient, which this call would not record. Pass "
                f"{name}.detach(). docs/interop.md lists the arguments that have gradients, and "
                "none has one in a call with out."
            )
        if may_be_transformed():
            check_untransformed(name, value)

    def view(self, name: str, value: Any) -> Array:
        # Memory does not show any of these states, and autograd's zero tensors have none.
        if value.is_conj() or value.is_neg() or value._is_zerotensor():
            value = value.detach().clone()
        if value.is_cuda:
            spec = _spec(value.shape, value.dtype, value.stride())
            return _cupy_arrays().borrow(value.data_ptr(), spec, value, value.get_device())
        if value.dtype is torch.bfloat16:
            return value.detach().view(torch.int16).numpy().view(numpy_dtype(value.dtype))
        return value.detach().numpy()

    def claim(self, out: Any) -> None:
        if out.is_conj() or out.is_neg():
            raise ValueError("out is a conjugated or negated view. Pass the tensor behind it.")

    def wrap(self, result: Array, device: Device | None) -> Any:
        if device is None:
            return _on_host(np.asarray(result))
        # cupyx may return a view of an input, or one that runs backwards.
        if not hasattr(result.data.mem, "owner") or min(result.strides, default=0) < 0:
            result = result.copy()
        memory, size = result.data.mem, result.itemsize
        tensor = torch.empty(0, dtype=tensor_dtype(result.dtype), device=_place(device.index))
        if not result.size:
            return tensor.resize_(result.shape)
        offset, steps = (result.data.ptr - memory.ptr) // size, [n // size for n in result.strides]
        return tensor.set_(memory.owner, offset, result.shape, steps)

    def lend_memory(self, device: Device) -> AbstractContextManager[object]:
        def allocate(size: int) -> Any:
            storage = torch.UntypedStorage(size, device=_place(device.index))
            return _cupy_arrays().lend(storage.data_ptr(), size, storage, device.index)

        context: AbstractContextManager[object] = load("cupy").cuda.using_allocator(allocate)
        return context


TORCH = Torch().register()


def may_be_transformed() -> bool:
    """Whether forward mode or a transform of `torch.func` is under way."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def _is_wrapped_or_dual(tensor: torch.Tensor) -> bool:
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    return is_wrapped or forward_ad.unpack_dual(tensor).tangent is not None


def check_untransformed(name: str, tensor: torch.Tensor) -> None:
    if _is_wrapped_or_dual(tensor):
        raise NotImplementedError(
            f"{name} carries a tangent or belongs to a transform of torch.func, which cuconv does "
            "not support here. docs/interop.md lists the arguments that have derivatives."
        )


def _has_values(tensor: torch.Tensor) -> bool:
    """A distributed, fake or other wrapping tensor has the address 0, as a freed one does."""
    if not tensor.numel() or tensor._is_zerotensor():
        return True
    if isinstance(tensor, FakeTensor):  # It warns when it is asked for an address.
        return False
    return bool(_storage_address(tensor))


def _storage_address(tensor: torch.Tensor) -> int:
    return int(tensor.data_ptr() - tensor.storage_offset() * tensor.itemsize)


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


def _spec(shape: Any, dtype: torch.dtype, steps: Any, misalignment: int = 0) -> ArraySpec:
    strides = tuple(step * dtype.itemsize for step in steps)
    return ArraySpec(tuple(shape), numpy_dtype(dtype), strides, misalignment)


def _on_host(array: Array) -> torch.Tensor:
    dtype = tensor_dtype(array.dtype)
    if not (array.flags.writeable and array.dtype.isnative) or min(array.strides, default=0) < 0:
        array = np.array(array, numpy_dtype(dtype))
    if dtype is torch.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(dtype)
    return torch.from_numpy(array)


def _cupy_arrays() -> Any:
    try:
        return load("cuconv._interop.cupy_arrays")
    except ModuleNotFoundError as error:
        major = (torch.version.cuda or "13").partition(".")[0]
        raise ImportError(
            f"tensors on a GPU need CuPy: pip install 'cupy-cuda{major}x>=14.2', or install cuconv "
            f"with its extra cuda{major}."
        ) from error


@cache
def _place(index: int) -> torch.device:
    return torch.device("cuda", index)
