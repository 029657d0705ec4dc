"""The decorator of every public function that takes or gives arrays."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from cuconv._core.arrays import common_device
from cuconv._core.device import DEVICE_FINDERS
from cuconv._core.interop.origin import HOST, NATIVE, Keeper, Library, Origin, library_of

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_KEYWORD_ONLY = 1 << 10  # A position that no call reaches.
_SCALARS = int, float, complex
_ORIGIN: ContextVar[Origin] = ContextVar("origin", default=HOST)
current_origin = _ORIGIN.get  # That of the array which decides what this call returns.


class _Parameter(NamedTuple):
    position: int
    name: str
    is_list: bool


def exchanges(*names: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """The named parameters are arrays or `Keeper`s; one named as "*name" may be a list of arrays.

    The first that is on a GPU, or else the first, *leads*: its library gets the result, and the
    call runs on that library's stream and takes memory from it.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        declared = inspect.signature(function).parameters.values()
        positions = {p.name: n for n, p in enumerate(declared) if p.kind is not p.KEYWORD_ONLY}
        parameters = [
            _Parameter(positions.get(bare, _KEYWORD_ONLY), bare, bare != name)
            for name in names
            for bare in [name.removeprefix("*")]
        ]

        @wraps(function)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
            count = len(args)
            for position, name, is_list in parameters:
                value = args[position] if position < count else kwargs.get(name)
                if value is None or type(value) in DEVICE_FINDERS:
                    continue
                if any(map(_is_foreign, _items(value, is_list))):
                    return _exchange(function, parameters, list(args), kwargs)
            return function(*args, **kwargs)

        return call

    return decorate


def _items(value: Any, is_list: bool) -> Any:
    return value if is_list and isinstance(value, list | tuple) else (value,)


def _is_foreign(value: Any) -> bool:
    library = value._origin.library if isinstance(value, Keeper) else library_of(value)
    return library is not NATIVE


def _exchange(
    function: Callable[..., Any], parameters: list[_Parameter], args: list[Any], kwargs: Any
) -> Any:
    lead, device, out = None, None, None
    on_card: set[Library] = set()
    places: list[tuple[Any, int | str, str, bool]] = []
    for position, name, is_list in parameters:
        holder, key = (args, position) if position < len(args) else (kwargs, name)
        if (value := args[position] if holder is args else kwargs.get(name)) is None:
            continue
        places.append((holder, key, name, is_list and isinstance(value, list | tuple)))
        if name == "out":
            library_of(out := value).claim(value)
        for item in _items(value, is_list):
            if item is None or isinstance(item, _SCALARS):
                continue
            origin = item._origin if isinstance(item, Keeper) else _origin_of(name, item)
            if origin.device:
                lead = lead if device else origin
                device = common_device(device, origin.device)
                on_card.add(origin.library)
            lead = lead or origin
    assert lead is not None

    views = []

    def view(name: str, value: Any) -> Any:
        views.append(library_of(value).view(name, value))
        return views[-1]

    token = _ORIGIN.set(lead)
    try:
        with _visit(lead, on_card, views) as join_streams:
            for holder, key, name, is_list in places:
                value = holder[key]
                holder[key] = [view(name, v) for v in value] if is_list else view(name, value)
            if join_streams:
                join_streams()
            result = function(*args, **kwargs)
            if out is None:
                return _wrapped(result, lead)
    finally:
        _ORIGIN.reset(token)
    library_of(out).note_written(out)
    return out


def _origin_of(name: str, value: Any) -> Origin:
    library = library_of(value)
    return Origin(library, library.device_of(name, value))


def _visit(lead: Origin, on_card: set[Library], views: list[Any]) -> Any:
    if on_card <= {NATIVE}:
        return nullcontext()
    from cuconv._core.interop.cupy_arrays import Visit

    return Visit(lead, on_card, views)


def _wrapped(result: Any, lead: Origin) -> Any:
    if type(result) is tuple:
        return tuple([_wrapped(each, lead) for each in result])
    if type(result) in DEVICE_FINDERS:
        # If the lead is on the host, then a `Keeper` of CuPy's has put the result on its card.
        return lead.library.wrap(result, lead.device) if lead.device else result
    if isinstance(result, np.ndarray | np.generic):
        return lead.library.wrap(result, None)
    return result
