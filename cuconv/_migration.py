"""Lets pickles of format 1 load. They name private modules that have gone, and hold their fields.

A finder, which Python asks only after all others have failed, gives a stand-in for each module.
"""

import sys
from collections.abc import Callable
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
    "cuconv.torch._convert",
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


def _model_state(old: dict[str, Any]) -> dict[str, Any]:
    if (terms := old.get("terms")) is None:
        series, fields = load("cuconv._volterra.series"), vars(old["_series"])
        names = "columns", "lasts", "starts", "stops", "listed"
        terms = series.terms_of(series.Series(*map(fields.get, names)).factors())
    coefficients, place = _on_host(old["_coefficients"]), _place(old["_origin"])
    return {"terms": terms, "coefficients": coefficients, "place": place}


def _filter_state(old: dict[str, Any]) -> dict[str, Any]:
    stream = old["_stream"] and old["_stream"].items[2:]
    return {
        "arguments": [_on_host(old["_h"]), old["_up"], old["_down"], old["_axis"]],
        "places": [_place(old["_h_origin"]), _place(old["_origin"])],
        "stream": stream and [_on_host(stream[0]), *stream[1:]],
    }


def _converting(public: type, convert: Callable[[Any], Any]) -> type:
    """A class whose instances become those of `public` as they load."""

    def set_state(self: Any, old: dict[str, Any]) -> None:
        self.__class__ = public
        self.__setstate__(convert(old))

    return type(public.__name__, (public,), {"__slots__": (), "__setstate__": set_state})


def _stand_in(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    if name == "Model":
        return _converting(load("cuconv.volterra").Model, _model_state)
    if name == "BlockFilter":
        return _converting(load("cuconv").BlockFilter, _filter_state)
    if name in (*_LIBRARIES, "Origin", "CupyDevice", "Limits", "Series", "_Stream"):
        return type(name, (_Fields,), {})
    if name.startswith("LookupConv"):
        return getattr(load("cuconv.torch"), name)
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
