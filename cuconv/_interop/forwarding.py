"""Stands in for the SciPy functions that cuconv has no kernels for, by SciPy's or cupyx's."""

import inspect
from collections.abc import Callable, Collection
from functools import wraps
from typing import Any

import numpy as np

from cuconv._base.lazy import load
from cuconv._interop.adapter import ADAPTERS, NUMPY
from cuconv._interop.arrays import on_device
from cuconv._interop.exchange import current_origin, exchange, untraced
from cuconv._runtime.memory import upload


def forwarding(
    names: dict[str, Any], host_only: Collection[str] = ()
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of the module that has these globals.

    SciPy's names load at their first use, since its import takes a second.
    """
    module = names["__name__"].removeprefix("cuconv.")

    def find(name: str) -> Any:
        if name == "__all__":
            return list(load(f"scipy.{module}").__all__)
        if name.startswith("_") or name not in find("__all__"):
            raise AttributeError(f"module 'cuconv.{module}' has no attribute {name!r}")
        return names.setdefault(name, _forwarded(module, name, host_only))

    return find, lambda: sorted({*names, *find("__all__")})


def _forwarded(module: str, name: str, host_only: Collection[str]) -> Any:
    """What `cuconv.<module>` gives for a name of `scipy.<module>`. Only functions are wrapped."""
    original, title = getattr(load(f"scipy.{module}"), name), f"an argument of {name}"
    if name in host_only or inspect.isclass(original) or not callable(original):
        return original

    @wraps(original)
    def function(*args: Any, **kwargs: Any) -> Any:
        arrays: list[tuple[str, Any]] = []
        _with_arrays(lambda each: arrays.append((title, each)), (args, kwargs))
        if all(ADAPTERS[type(array)] is NUMPY for _, array in arrays):
            return original(*args, **kwargs)

        def on_views(*views: Any) -> Any:
            device, given = current_origin().device, iter(views)
            implementation = _of_cupyx(module, name) if device else original

            def placed(value: Any) -> Any:
                view = next(given)
                return upload(device, title, view) if device and type(view) is np.ndarray else view

            with on_device(device):
                positional, keywords = _with_arrays(placed, (args, kwargs))
                return implementation(*positional, **keywords)

        return exchange(on_views, arrays)

    function.__module__, function.__qualname__ = f"cuconv.{module}", name
    return untraced(function)


def _with_arrays(change: Callable[[Any], Any], value: Any) -> Any:
    """A copy with each array changed. Tuples hold arrays too, as a system's `(b, a)` does."""
    if type(value) is tuple:
        return tuple([_with_arrays(change, each) for each in value])
    if type(value) is dict:
        return {name: _with_arrays(change, each) for name, each in value.items()}
    is_array = hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")
    return change(value) if is_array else value


def _of_cupyx(module: str, name: str) -> Any:
    if function := getattr(load(f"cupyx.scipy.{module}"), name, None):
        return function
    raise NotImplementedError(
        f"{name} got an array on a GPU, but neither cuconv nor cupyx.scipy.{module} has it. Move "
        "the arrays to the host, where SciPy's runs."
    )
