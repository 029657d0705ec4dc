"""JAX's arrays. They pass through DLPack, which orders JAX's streams with CuPy's current one."""

from typing import Any

import jax
import numpy as np

from cuconv._interop.origin import Library, is_on_gpu
from cuconv._runtime.device import Array, Device


class Jax(Library):
    frees_in_order = False

    def device_of(self, name: str, value: Any) -> Device | None:
        if isinstance(value, jax.core.Tracer):
            raise TypeError(
                f"{name} is being traced by jit, grad or vmap, and cuconv needs its values. Call "
                "cuconv outside them, or through jax.pure_callback."
            )
        if len(value.devices()) > 1:
            raise ValueError(f"{name} lies on several devices. Move it to one with jax.device_put.")
        if not is_on_gpu(value):
            return None
        card: Device = _cupy_arrays().card(value.__dlpack_device__()[1])
        return card

    def view(self, name: str, value: Any) -> Array:
        return _cupy_arrays().adopt(value) if is_on_gpu(value) else np.asarray(value)

    def claim(self, out: Any) -> None:
        raise TypeError("out is a JAX array, which cannot be written. Use the result instead.")

    def wrap(self, result: Array, device: Device | None) -> Any:
        with jax.enable_x64(True):  # JAX would otherwise round, or wrap, a 64-bit result.
            if device is None:
                return jax.device_put(result, jax.devices("cpu")[0])
            return jax.dlpack.from_dlpack(result if result.flags.c_contiguous else result.copy())


JAX = Jax()


def _cupy_arrays() -> Any:
    from cuconv._interop import cupy_arrays

    return cupy_arrays
