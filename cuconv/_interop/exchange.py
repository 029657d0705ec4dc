"""The decorator of every public function that takes or gives arrays."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from cuconv._interop.arrays import common_device
from cuconv._interop.origin import HOST, NATIVE, Keeper, Library, Origin, library_of
from cuconv._runtime.device import DEVICE_FINDERS

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_KEYWORD_ONLY = 1 << 10  # A position that no call reaches.
_SCALARS = {type(None), bool, int, float, complex, str}
_NATIVE_ALONE = {NATIVE}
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
                value: Any = args[position] if position < count else kwargs.get(name)
                if value is None or type(value) in DEVICE_FINDERS:
                    continue
                # PyTorch's compiler would trace on, and take NumPy's calls for its own.
                if (torch := sys.modules.get("torch")) and torch.compiler.is_dynamo_compiling():
                    return torch.compiler.disable(call)(*args, **kwargs)
                if (
                    any(map(_is_foreign, value))
                    if is_list and _is_list(value)
                    else _is_foreign(value)
                ):
                    return _exchange(function, parameters, [*args], {**kwargs})
            return function(*args, **kwargs)

        return call

    return decorate


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _is_foreign(value: Any) -> bool:
    library = value._origin.library if isinstance(value, Keeper) else library_of(value)
    return library is not NATIVE


def _exchange(
    function: Callable[..., Any], parameters: list[_Parameter], args: list[Any], kwargs: Any
) -> Any:
    """Call `function` with views in the place of the arrays among these copies of its arguments."""
    lead, device, out = None, None, None
    on_card: set[Library] = set()
    arrays: list[tuple[Any, int | str, str, Library]] = []
    for holder, key, name in _places(parameters, args, kwargs):
        if isinstance(value := holder[key], Keeper):
            library, found = value._origin
        else:
            found = (library := library_of(value)).device_of(name, value)
            arrays.append((holder, key, name, library))
        if name == "out":
            library.claim(out := value)
        if lead is None or (found and not device):
            lead = Origin(library, found)
        if found:
            device = found if found is device else common_device(device, found)
            on_card.add(library)
    assert lead is not None

    visit = _visits()(lead, on_card) if on_card - _NATIVE_ALONE else None
    token = _ORIGIN.set(lead)
    try:
        for holder, key, name, library in arrays:
            holder[key] = library.view(name, holder[key])
        if visit:
            visit.join_streams()
        result = function(*args, **kwargs)
        if out is None:
            return _wrapped(result, lead)
    finally:
        _ORIGIN.reset(token)
        if visit:
            visit.end(held=(args, kwargs))
    library_of(out).note_written(out)
    return out


def _places(
    parameters: list[_Parameter], args: list[Any], kwargs: Any
) -> Iterator[tuple[Any, int | str, str]]:
    """Where each array is held, with its name. A list of them is replaced by a copy."""
    holder: Any
    for position, name, is_list in parameters:
        holder, key = (args, position) if position < len(args) else (kwargs, name)
        value = args[position] if holder is args else kwargs.get(name)
        if is_list and _is_list(value):
            holder[key] = items = list(value)
            yield from ((items, n, name) for n, v in enumerate(items) if type(v) not in _SCALARS)
        elif type(value) not in _SCALARS:
            yield holder, key, name


@cache
def _visits() -> Any:
    from cuconv._interop.cupy_arrays import Visit

    return Visit


def _wrapped(result: Any, lead: Origin) -> Any:
    if type(result) is tuple:
        return tuple([_wrapped(each, lead) for each in result])
    if type(result) in DEVICE_FINDERS:
        # If the lead is on the host, then a `Keeper` of CuPy's has put the result on its card.
        return lead.library.wrap(result, lead.device) if lead.device else result
    if isinstance(result, np.ndarray | np.generic):
        return lead.library.wrap(result, None)
    return result
