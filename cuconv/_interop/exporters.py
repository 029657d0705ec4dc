"""The arrays of any other library that has DLPack or the CUDA array interface, such as Numba."""

from typing import Any

from cuconv._base.lazy import load
from cuconv._interop.adapter import Adapter, Origin
from cuconv._interop.arrays import is_on_gpu
from cuconv._runtime.device import LEGACY_STREAM, Device, Stream


class Exporters(Adapter):
    name, is_native, frees_in_order = "cupy", False, False

    def origin_of(self, name: str, value: Any) -> Origin:
        if not is_on_gpu(value):
            return Origin(self, None)
        found = load("cuconv._interop.cupy_arrays").CUPY.origin_of(name, self.view(name, value))
        return Origin(self, found.device)

    def view(self, name: str, value: Any) -> Any:
        return load("cuconv._interop.cupy_arrays").adopt(value) if is_on_gpu(value) else value

    def claim(self, out: Any) -> None:
        """CuPy ignores the read-only flags of both protocols."""
        if interface := getattr(out, "__cuda_array_interface__", None):
            is_read_only = interface["data"][1]
        else:
            is_read_only = is_on_gpu(out) and not _has_unversioned_dlpack(out)
        if is_read_only:
            raise ValueError("out is read-only. Pass a writable array, or out=None.")

    def stream_of(self, device: Device, value: Any) -> Stream:
        """A library that names no stream most likely works on the default one."""
        named = getattr(value, "__cuda_array_interface__", {}).get("stream")
        current = device.stream()
        return named or (current if device.is_capturing(current) else LEGACY_STREAM)


def _has_unversioned_dlpack(array: Any) -> bool:
    """Unversioned DLPack has no read-only flag, so a read-only array must refuse to export it."""
    try:
        array.__dlpack__()
    except BufferError:
        return False
    return True


EXPORTERS = Exporters()
