"""Lets code that knows only NumPy and CuPy take any library's arrays, and give back their kind."""

import inspect
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from cuconv._base.dtypes import DType
from cuconv._base.spec import HostArray, Shape
from cuconv._interop.adapter import ADAPTERS, HOST, NUMPY, Adapter, Keeper, Origin
from cuconv._interop.arrays import as_array, common_device, spec_of, to_host
from cuconv._runtime.background import release_after, start_releasing
from cuconv._runtime.device import Device, Stream
from cuconv._runtime.memory import keep_if_captured

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_SCALARS = {type(None), bool, int, float, complex, str}
_ORIGIN: ContextVar[Origin] = ContextVar("origin", default=HOST)
current_origin = _ORIGIN.get  # This gives the origin of the array that leads the call.


def untraced(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Keeps `torch.compile` out of a function, whose NumPy calls it would take as its own."""

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        if "torch._dynamo" in sys.modules:
            compiler, hooks = sys.modules["torch"].compiler, sys.modules["torch"]._C._dynamo
            # The compiler skips a frame that has no tensor, but still takes those that it calls.
            if compiler.is_dynamo_compiling() or hooks.eval_frame.get_eval_frame_callback():
                return compiler.disable(function)(*args, **kwargs)
        return function(*args, **kwargs)

    return call


def exchanges(*names: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Runs a function through `exchange`. It is for those that do more than call `run` once.

    The named parameters are arrays or `Keeper`s. One named as "*name" may be a list of arrays.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        declared = inspect.signature(function).parameters.values()
        positions = {p.name: n for n, p in enumerate(declared) if p.kind is not p.KEYWORD_ONLY}
        parameters = [(name.removeprefix("*"), name.startswith("*")) for name in names]

        @wraps(function)
        def call(*given: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
            args: list[Any] = list(given)
            places: list[tuple[Any, Any, str]] = []  # A holder, the key in it, and a name.
            for name, may_be_list in parameters:
                is_positional = positions.get(name, len(args)) < len(args)
                holder: Any = args if is_positional else kwargs
                key = positions[name] if is_positional else name
                if (value := holder[key] if is_positional else kwargs.get(name)) is None:
                    continue
                if may_be_list and isinstance(value, list | tuple):
                    holder[key] = items = list(value)
                    places += [(items, n, name) for n in range(len(items))]
                else:
                    places.append((holder, key, name))

            def on_views(*views: Any) -> Any:
                for (holder, key, _), view in zip(places, views, strict=True):
                    holder[key] = view
                return function(*args, **kwargs)

            return exchange(on_views, [(name, holder[key]) for holder, key, name in places])

        return untraced(call)

    return decorate


def exchange(function: Callable[..., Any], named: Sequence[tuple[str, Any]]) -> Any:
    """Call `function` with NumPy's or CuPy's views of these values. One may be named "out".

    The first value that is on a GPU, or else the first, *leads*. Its library gets the result, and
    the call runs on that library's stream and takes memory from it.
    """
    lead, out, on_gpu = None, None, []
    for name, value in named:
        if type(value) in _SCALARS:
            continue
        if isinstance(value, Keeper):
            origin = value._origin
        else:
            origin = ADAPTERS[type(value)].origin_of(name, value)
        if name == "out":
            origin.library.claim(out := value)
        if lead is None or (origin.device and not lead.device):
            lead = origin
        if origin.device:
            common_device(lead.device, origin.device)
            on_gpu.append((origin.library, value))
    lead = lead or HOST

    def call(join_streams: Callable[[], None] = lambda: None) -> Any:
        views = [v if isinstance(v, Keeper) else ADAPTERS[type(v)].view(n, v) for n, v in named]
        join_streams()  # Making a view may have queued a copy.
        result = function(*views)
        if out is None:
            return result if lead.library.is_native else _wrapped(result, lead)
        ADAPTERS[type(out)].note_written(out)
        return out

    token = _ORIGIN.set(lead)
    try:
        if lead.device and not all(library.is_native for library, _ in on_gpu):
            return _visit(lead.library, lead.device, on_gpu, call)
        return call()
    finally:
        _ORIGIN.reset(token)


def fetched(**values: Any) -> tuple[list[HostArray], Any]:
    """The values on the host, and one of them that is on a GPU, since the call then runs there."""
    arrays: list[HostArray] = []
    on_gpu = None

    def fetch(view: Any) -> None:
        nonlocal on_gpu
        array, device = as_array(name, view)
        arrays.append(to_host(array, device))
        on_gpu = value if device else on_gpu

    for name, value in values.items():
        if type(value) is np.ndarray:
            arrays.append(value)
        else:
            exchange(fetch, [(name, value)])
    return arrays, on_gpu


def described(name: str, value: Any) -> tuple[Shape, DType]:
    """The shape and dtype of any library's array, for a call whose options depend on them."""
    library = ADAPTERS[type(value)]
    if key := library.describe(value)[0]:
        return library.spec(key)[:2]
    if library.is_transformed(value):
        return library.outline(value)
    specs = []
    exchange(lambda view: specs.append(spec_of(as_array(name, view)[0])), [(name, value)])
    return specs[0][:2]


def _visit(
    lead: Adapter, device: Device, values: list[tuple[Adapter, Any]], call: Callable[..., Any]
) -> Any:
    """Make the call with the lead's stream and memory, as if all the libraries had one stream."""

    def join_streams() -> None:
        for other in others:
            device.follow(stream, other)

    with device.make_current():
        stream = lead.stream(device)
        others: set[Stream] = {each.stream_of(device, value) for each, value in values} - {stream}
        try:
            with device.on_stream(stream), lead.lend_memory(device):
                return call(join_streams)
        finally:
            for other in others:
                device.follow(other, stream)
            held = [value for library, value in values if not library.frees_in_order]
            if held and not keep_if_captured(device, stream, *held):
                start_releasing()
                release_after([device.mark(stream)], held)


def _wrapped(result: Any, lead: Origin) -> Any:
    if type(result) in (tuple, list):
        return type(result)([_wrapped(each, lead) for each in result])
    if type(result) is dict:
        return {name: _wrapped(each, lead) for name, each in result.items()}
    if result is None or isinstance(result, Keeper):
        return result
    library = ADAPTERS[type(result)]
    if library is NUMPY:
        is_array = isinstance(result, np.ndarray | np.generic)
        return lead.library.wrap(result, None) if is_array else result
    return lead.library.wrap(result, lead.device)
