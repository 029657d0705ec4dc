"""`run`, the one path from a public function or a gradient to its work.

A call is checked and bound once for each layout of its arrays. After that it costs one lookup, the
allocation of its results and the launches.
"""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

from cuconv._base.checks import check_out
from cuconv._base.spec import ArraySpec
from cuconv._interop.adapter import ADAPTERS, CONSTANTS, NUMPY, Key
from cuconv._interop.arrays import as_out, common_device
from cuconv._interop.exchange import exchange
from cuconv._planning.binding import Binding, bind
from cuconv._planning.op import Op, keep
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Allocate, Device, Stream
from cuconv._runtime.memory import Table, check_size, upload
from cuconv._runtime.structs import Struct


def run(op: Op, options: Any, arrays: Sequence[Any], out: Any = None) -> Any:
    """The result, or a tuple of several. Every check comes before any copy or launch.

    Equal `options` must mean the same. An array may be None, a `Table` or a `Struct`.
    """
    call, addresses = _find(op, options, arrays, out)
    if call is not None and not call.needs_exchange:
        return call(op, addresses, out)

    def on_views(*views: Any) -> Any:
        *values, _, target = views
        pairs = zip(values, op.as_arrays([None if _is_ours(v) else v for v in values]), strict=True)
        arrays = [value if _is_ours(value) else array for value, array in pairs]
        target = None if out is None else as_out(target)
        call, addresses = _find(op, options, arrays, target)
        assert call is not None
        return call(op, addresses, target)

    return exchange(on_views, [*zip(op.names, arrays, strict=False), ("", op), ("out", out)])


def _is_ours(value: Any) -> bool:
    return isinstance(value, Table | Struct)


def _find(op: Op, options: Hashable, arrays: Sequence[Any], out: Any) -> tuple["Call | None", Any]:
    """There is no call unless every array can be used as it is, and all are of one library."""
    keys, addresses = [], []
    for array in arrays if out is None else (*arrays, out):
        key, address = ADAPTERS[type(array)].describe(array)
        keys.append(key)
        addresses.append(address)
    whole = options, out is None, *keys
    try:
        return op.calls[whole], addresses
    except KeyError:
        is_hashable = True
    except TypeError:  # The checks will say what is wrong with the options.
        is_hashable = False

    libraries = {key[0] for key in keys if key} - {CONSTANTS}
    if None in keys or (len(libraries) > 1 and not all(each.is_native for each in libraries)):
        return None, addresses
    call = Call(op, options, keys, out is not None)  # type: ignore[arg-type]
    if is_hashable:
        keep(op.calls, whole, call, op.kept_calls)
    return call, addresses


def as_launched(spec: ArraySpec, is_on_gpu: bool = True) -> ArraySpec:
    """An input as kernels see it: a copy, if it is on the host or misaligned."""
    return spec if is_on_gpu and spec.is_aligned else spec.copied()


class Call:
    """A checked call on arrays of certain layouts. It has no reference to its op, which owns it."""

    def __init__(self, op: Op, options: Hashable, keys: list[Key], has_out: bool) -> None:
        device, library, specs = op._origin.device, NUMPY, list[Any]()
        self._uploads, self._constants, in_place = list[int](), list[int](), list[int]()
        for index, key in enumerate(keys):
            place, spec = key[0].read(key) if key else (None, None)
            specs.append(spec)
            if place is not device and place:
                device = common_device(device, place)
            if spec and key[0] is CONSTANTS:
                self._constants.append(index)
            elif place:
                library = library if in_place else key[0]
                in_place.append(index)
            elif spec:
                self._uploads.append(index)
        self.device, self._library, self.out = device, library, specs.pop() if has_out else None
        if has_out and device and not place:
            raise ValueError(f"out is a host array, but the inputs put the result on {device}.")
        self.problem, self.outputs = op.check(options, device, *specs)
        if self.out:
            check_out(self.out, self.outputs[0])  # type: ignore[arg-type]
        self._is_empty = True
        for spec in filter(None, self.outputs):
            check_size(spec, device, remedy=op.remedy)
            self._is_empty &= 0 in spec.shape

        # With only host arrays, the library that made the op's tables gets the result.
        is_abroad = op._origin.device and not op._origin.library.is_native
        self.needs_exchange = library is NUMPY and bool(is_abroad)
        if device is None:
            return
        for index in self._uploads:
            specs[index] = specs[index].copied()
        self._inputs, self._hazards = tuple(specs), []
        self._allocators = [spec and library.allocator(device, spec) for spec in self.outputs]
        self._loaded: dict[bool, tuple[Binding, Allocate | None]] = {}
        if self.out:
            # `out` overlaps an input if its distance from that input lies between these bounds.
            (low, high), bounds = self.out.bounds, [(n, specs[n].bounds) for n in in_place[:-1]]
            self._hazards = [(n, first - high, last - low) for n, (first, last) in bounds]

    def __call__(self, op: Op, addresses: list[Any], out: Any) -> Any:
        if (device := self.device) is None:
            return self._on_host(op, addresses, out)
        overlaps = False
        for index, low, high in self._hazards:
            overlaps |= low < addresses[-1] - addresses[index] < high
        with device.make_current():
            stream = self._library.stream(device)
            loaded = self._loaded.get(overlaps) or self._load(op, device, stream, overlaps)
            (executable, values, tables), allocate_workspace = loaded
            held, read = [], []
            for index in self._uploads:
                held.append(upload(device, op.names[index], addresses[index]))
                addresses[index] = device.address(held[-1])
            for index in self._constants:
                if isinstance(constant := addresses[index], Table):
                    read.append(constant.on(device, stream))
                    addresses[index] = read[-1].address
                else:
                    addresses[index] = constant.content
            if out is None:
                results = []
                for allocate in self._allocators:
                    result, address = allocate() if allocate else (None, 0)
                    results.append(result)
                    addresses.append(address)
            for table in tables:
                read.append(table.on(device, stream))
                addresses.append(read[-1].address)
            if op.keep_workspace and allocate_workspace:
                allocate_workspace = partial(op.keep_workspace, allocate_workspace, stream)
            executable(addresses, stream, allocate_workspace, read, values)
        if out is None:
            return result if len(results) == 1 else tuple(results)
        self._library.note_written(out)
        return out

    def _on_host(self, op: Op, addresses: list[Any], out: Any) -> Any:
        target = None if out is None else as_out(out)
        arrays = [
            each.host if isinstance(each, Table) else None if type(each) is int else each
            for each in addresses[: len(addresses) - (out is not None)]
        ]
        if self._is_empty:
            results = [spec and spec.empty() for spec in self.outputs]
            result = results[0] if len(results) == 1 else tuple(results)
        else:
            result = op.host(self.problem, self.outputs, *arrays)
        if target is None:
            return result
        target[...] = result
        return out

    def _load(
        self, op: Op, device: Device, stream: Stream, overlaps: bool
    ) -> tuple[Binding, Allocate | None]:
        op, outputs = _NO_WORK if self._is_empty else op, (self.out,) if self.out else self.outputs
        with device.on_stream(stream):
            binding = bind(op, device, self.problem, self._inputs, outputs, overlaps)
        allocator = partial(self._library.allocator, device)
        allocate = binding.executable.workspace_allocator(allocator, binding.values)
        return self._loaded.setdefault(overlaps, (binding, allocate))


class _NoWork(Op):
    """This stands in for an op whose results have no elements."""

    def bind(self, build: Builder, config: Any, *operands: Any) -> None:
        pass


_NO_WORK = _NoWork()
