"""JAX's arrays. They pass through DLPack, which orders JAX's streams with CuPy's current one."""

from functools import partial
from typing import Any

import jax
import numpy as np

from cuconv._base.lazy import load
from cuconv._base.spec import Array
from cuconv._interop.adapter import Adapter, Origin
from cuconv._interop.arrays import is_on_gpu
from cuconv._runtime.background import release_after, start_releasing
from cuconv._runtime.device import Device

if not hasattr(jax, "enable_x64"):
    raise ImportError(f"cuconv needs JAX 0.8 or later; got {jax.__version__}. Upgrade it.")


class Jax(Adapter):
    """Results on the host go to the JAX device `cpu`, or to the first."""

    name, types, is_native, frees_in_order = "jax", (jax.Array, jax.core.Tracer), False, False
    transforms = "cuconv._jax.transforms"

    def __init__(self, cpu: Any = None) -> None:
        self._cpu = cpu

    def is_transformed(self, value: Any) -> bool:
        return isinstance(value, jax.core.Tracer)

    def origin_of(self, name: str, value: Any) -> Origin:
        if isinstance(value, jax.core.Tracer):
            raise TypeError(
                f"{name} is being traced by jit, grad or vmap, but this call needs its values. "
                "Make it a constant, or make the call outside them."
            )
        if len(value.devices()) > 1:
            raise ValueError(f"{name} lies on several devices. Move it to one with jax.device_put.")
        if not is_on_gpu(value):
            return Origin(Jax(*value.devices()), None)
        devices = load("cuconv._runtime.cupy_device")
        return Origin(self, devices.gpu_device(value.__dlpack_device__()[1]))

    def view(self, name: str, value: Any) -> Array:
        if is_on_gpu(value):
            return load("cuconv._interop.cupy_arrays").adopt(value)
        return np.asarray(value)

    def claim(self, out: Any) -> None:
        raise TypeError("out is a JAX array, which cannot be written. Use the result instead.")

    def wrap(self, result: Array, device: Device | None) -> Any:
        with jax.enable_x64(True):  # JAX would otherwise round, or wrap, a 64-bit result.
            if device is None:
                return jax.device_put(result, self._cpu or jax.devices("cpu")[0])
            # XLA frees a buffer once its last use is queued. CuPy's pool would then hand the memory
            # to another stream while XLA still reads it, so JAX gets a copy of its own.
            lent = jax.dlpack.from_dlpack(result if result.flags.c_contiguous else result.copy())
            owned = jax.device_put(lent, lent.device, may_alias=False)
        start_releasing()
        release_after([partial(_wait_for, owned, device)], lent)
        return owned


def _wait_for(array: Any, device: Device) -> None:
    try:
        array.block_until_ready()
    except RuntimeError:  # The caller has donated the array, so only the whole GPU can tell.
        with device.make_current():
            load("cupy").cuda.runtime.deviceSynchronize()


JAX = Jax().register()
