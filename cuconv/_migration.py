"""Lets pickles of format 1 load. They name private modules that have gone, and hold their fields.

A finder, which Python asks only after all others have failed, gives a stand-in for each module.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from cuconv._base.lazy import load

_PACKAGES = "cuconv._core", "cuconv._core.interop"
_MODULES = {
    *(f"cuconv._core.interop.{name}" for name in ("origin", "torch_tensors", "jax_arrays")),
    *(f"cuconv._core.{name}" for name in ("cupy_device", "device", "profile")),
    *(f"cuconv.volterra._{name}" for name in ("api", "fit", "model", "series", "terms")),
    "cuconv._resample.stream",
}
_LIBRARIES = {"Library": "numpy", "_Exporter": "numpy", "Torch": "torch", "Jax": "jax"}


class _Fields:
    """A private object, or a named tuple, of which only the values are needed."""

    items: tuple[Any, ...]

    def __new__(cls, *items: Any) -> "_Fields":
        self = super().__new__(cls)
        self.items = items
        return self


def _place(origin: _Fields) -> tuple[str, int | None]:
    library, device = origin.items
    return _LIBRARIES[type(library).__name__], device and device.index


def _on_host(array: Any) -> Any:
    return array.get() if hasattr(array, "get") else array


class _Model:
    def __setstate__(self, old: dict[str, Any]) -> None:
        if (terms := old.get("terms")) is None:
            series, fields = load("cuconv._volterra.series"), vars(old["_series"])
            names = "columns", "lasts", "starts", "stops", "listed"
            terms = series.terms_of(series.Series(*map(fields.get, names)).factors())
        coefficients, place = _on_host(old["_coefficients"]), _place(old["_origin"])
        self.__class__ = load("cuconv.volterra").Model
        self.__setstate__({"terms": terms, "coefficients": coefficients, "place": place})


class _BlockFilter:
    def __setstate__(self, old: dict[str, Any]) -> None:
        stream = old["_stream"] and old["_stream"].items[2:]
        state = {
            "arguments": [_on_host(old["_h"]), old["_up"], old["_down"], old["_axis"]],
            "places": [_place(old["_h_origin"]), _place(old["_origin"])],
            "stream": stream and [_on_host(stream[0]), *stream[1:]],
        }
        self.__class__ = load("cuconv._resample.block_filter").BlockFilter
        self.__setstate__(state)


def _stand_in(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    if name in ("Model", "BlockFilter"):
        return globals()[f"_{name}"]
    if name in (*_LIBRARIES, "Origin", "CupyDevice", "Limits", "Series", "_Stream"):
        return type(name, (_Fields,), {})
    home = "cuconv._runtime.profile" if name in ("Profile", "Stage") else "cuconv.volterra"
    return getattr(load("cuconv" if name in ("profile", "volterra_convolve") else home), name)


class _Finder:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name in _MODULES or name in _PACKAGES:
            return ModuleSpec(name, self, is_package=name in _PACKAGES)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        module.__getattr__ = _stand_in  # type: ignore[method-assign]


sys.meta_path.append(_Finder())
