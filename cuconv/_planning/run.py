"""`run`, the one path from a public function or a gradient to its work.

A call with the layouts of an earlier one costs one lookup, the allocation of its results and the
launches. With new lengths it also replays a binding's tape.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from cuconv._base.lazy import load
from cuconv._base.symbolic import Values
from cuconv._interop.adapter import ADAPTERS, Adapter, transforming
from cuconv._interop.arrays import as_out
from cuconv._interop.exchange import exchange
from cuconv._planning.binding import Binding, Request, find_binding
from cuconv._planning.op import Op, keep
from cuconv._runtime.device import Stream
from cuconv._runtime.memory import Table, upload
from cuconv._runtime.profile import RECORDERS, one_call
from cuconv._runtime.structs import Struct


def run(
    op: Op, options: Any, arrays: Sequence[Any], out: Any = None, sizes: tuple[int, ...] = ()
) -> Any:
    """The result, or a tuple of several. Every check comes before any copy or launch.

    Equal `options` must mean the same. An array may be None, a `Table` or a `Struct`. The `sizes`
    are numbers that change from call to call, as the arrays' lengths do.
    """
    call, addresses = _find(op, options, arrays, out, sizes)
    if call is not None and not call.binding.needs_exchange:
        return call.run(op, addresses, out)
    if out is None and (library := transforming(*arrays)):
        operands = _beside(library, op, arrays)
        result = load(library.transforms).run(op, options, operands, sizes)
        if result is not NotImplemented:
            return result
    return _exchanged(op, options, arrays, out, sizes)


def _beside(library: Adapter, op: Op, values: Sequence[Any]) -> list[Any]:
    """The library's own values as they are, and the others as arrays."""

    def stand_in(value: Any) -> Any:
        if not isinstance(value, library.types):
            return None if _is_ours(value) else value
        shape, dtype = library.outline(value)
        return np.broadcast_to(np.zeros((), dtype), shape)

    pairs = zip(values, op.as_arrays(list(map(stand_in, values))), strict=True)
    return [v if _is_ours(v) or isinstance(v, library.types) else array for v, array in pairs]


def _exchanged(
    op: Op, options: Any, arrays: Sequence[Any], out: Any, sizes: tuple[int, ...]
) -> Any:
    def on_views(*views: Any) -> Any:
        *values, _, target = views
        pairs = zip(values, op.as_arrays([None if _is_ours(v) else v for v in values]), strict=True)
        arrays = [value if _is_ours(value) else array for value, array in pairs]
        target = None if out is None else as_out(target)
        call, addresses = _find(op, options, arrays, target, sizes)
        assert call is not None
        return call.run(op, addresses, target)

    return exchange(on_views, [*zip(op.names, arrays, strict=False), ("", op), ("out", out)])


def _is_ours(value: Any) -> bool:
    return isinstance(value, Table | Struct)


def _find(
    op: Op, options: Hashable, arrays: Sequence[Any], out: Any, sizes: tuple[int, ...]
) -> tuple["Call | None", Any]:
    """There is no call unless every array can be used as it is, and all are of one library."""
    keys: tuple[Any, ...] = ()
    addresses: list[Any] = []
    for array in arrays if out is None else (*arrays, out):
        key, address = ((), 0) if array is None else ADAPTERS[type(array)].describe(array)
        keys += (key,)
        addresses.append(address)
    whole = options, sizes, out is not None, keys
    try:
        if call := op.calls.get(whole):
            return call, addresses
        is_hashable = True
    except TypeError:  # The checks will say what is wrong with the options.
        is_hashable = False

    request = Request(*whole, is_hashable)
    if None in keys or not (found := find_binding(op, request)):
        return None, addresses
    call = Call(op, request, *found)
    if is_hashable:
        keep(op.calls, whole, call, op.kept_calls)
    return call, addresses


class Call:
    """A binding with the numbers of certain lengths. Its op owns it, and it has no link back."""

    __slots__ = ("_overlapping", "_request", "_tables", "_values", "binding")

    def __init__(self, op: Op, request: Request, binding: Binding, values: Values) -> None:
        self.binding, self._request, self._values = binding, request, values
        self._tables = [table_of(op) for table_of in binding.given_tables]
        self._overlapping: Call | None = None

    def run(self, op: Op, addresses: list[Any], out: Any, is_recorded: bool = False) -> Any:
        """The call `is_recorded` once any open profile knows of it."""
        binding, values = self.binding, self._values
        if RECORDERS.get() and not is_recorded:
            with one_call(self._operands(op)):
                return self.run(op, addresses, out, True)
        if (device := binding.device) is None:
            return self._on_host(op, addresses, out)
        if not device.is_current():
            with device.make_current():
                return self.run(op, addresses, out, True)
        for index, read_bounds in binding.hazards:
            low, high = read_bounds(values)
            if low < addresses[-1] - addresses[index] < high:
                return self._through_copy(op).run(op, addresses, out, True)

        stream, results = binding.library.stream(device), []
        for allocate in binding.allocators:
            result, address = allocate(values)
            results.append(result)
            addresses.append(address)
        _uploads, read = self._fetch(op, addresses, stream) if binding.fetches else ((), ())
        binding.executable.run(addresses, stream, values, read, op.keep_workspace)
        if out is None:
            return result if len(results) == 1 else tuple(results)
        binding.library.note_written(out)
        return out

    def _fetch(self, op: Op, addresses: list[Any], stream: Stream) -> tuple[Any, Any]:
        """Give host arrays and tables their addresses. Returns the uploads and the tables."""
        device, held, read = self.binding.device, [], []
        assert device is not None
        for index in self.binding.uploads:
            held.append(upload(device, op.names[index], addresses[index]))
            addresses[index] = device.address(held[-1])
        for index in self.binding.constants:
            if isinstance(constant := addresses[index], Table):
                read.append(constant.on(device, stream))
                addresses[index] = read[-1].address
            else:
                addresses[index] = constant.content
        for table in self._tables:
            read.append(table.on(device, stream))
            addresses.append(read[-1].address)
        return held, read

    def _operands(self, op: Op) -> str:
        keys, has_out = self._request.keys, self._request.has_out
        named = zip(op.names, keys[:-1] if has_out else keys, strict=False)
        specs = ((name, key[0].spec(key)) for name, key in named if key)
        return ", ".join(f"{name}: {spec.dtype} {spec.shape}" for name, spec in specs)

    def _through_copy(self, op: Op) -> "Call":
        """The same call for an `out` that overlaps an input."""
        if self._overlapping is None:
            found = find_binding(op, request := self._request._replace(overlaps=True))
            assert found is not None
            self._overlapping = Call(op, request, *found)
        return self._overlapping

    def _on_host(self, op: Op, addresses: list[Any], out: Any) -> Any:
        target = None if out is None else as_out(out)
        arrays = [
            each.host if isinstance(each, Table) else None if type(each) is int else each
            for each in addresses[: len(addresses) - (out is not None)]
        ]
        if self.binding.is_empty:
            results = [spec and spec.empty() for spec in self.binding.outputs]
            result = results[0] if len(results) == 1 else tuple(results)
        else:
            result = op.host(self.binding.problem, self.binding.outputs, *arrays)
        if target is None:
            return result
        target[...] = result
        return out
