"""Loads a `Program` onto a GPU, and runs it on the addresses of a call's arrays."""

import threading
from array import array
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from operator import setitem
from typing import Any

from cuconv._base.integers import round_up
from cuconv._base.spec import Array, ArraySpec
from cuconv._base.symbolic import Size, Values, larger, reader, value_of
from cuconv._runtime.device import LEGACY_STREAM, Allocate, Device, Enqueue, Stream
from cuconv._runtime.memory import DeviceBuffer, Table, keep_if_captured, note_reads
from cuconv._runtime.profile import RECORDERS, stage
from cuconv._runtime.program import Buffer, ByValue, Clear, Fft, Launch, Mapped, Program, Step
from cuconv._runtime.structs import encode
from cuconv._runtime.tensor_map import MAP_BYTES, TensorMap

SCRATCH_ALIGNMENT = 512  # A memory pool aligns its blocks so.

# This gives the workspace that it has kept under a name, or else one from the function.
KeepWorkspace = Callable[[Hashable, Callable[[], tuple[Array, int]]], tuple[Array, int]]
# A step is a function of a count and a stream, a cell that holds the count, a name and a plan.
_Linked = list[tuple[Callable[[int, Stream], None], list[int], str, str]]


class Executable:
    """A program with its kernels compiled, its tables uploaded and its arguments packed.

    The driver reads each argument through a pointer. Those of buffers lead to *slots*, and a call
    only has to write its addresses there. All scratch is one allocation, the *workspace*.
    A call with other lengths than the last also patches the numbers that are symbolic sizes.
    """

    def __init__(
        self,
        device: Device,
        program: Program,
        allocator: Callable[[ArraySpec], Allocate] | None = None,
    ) -> None:
        """The workspace comes from the `allocator`, or else from the device's."""
        # Kernels compile side by side, and during the uploads.
        compiling = [device.compile(launch.kernel) for launch in program.launches()]
        self.program, self.workspace_bytes, self._device = program, 0, device
        self._tape = program.tape
        self._patches: list[tuple[Callable[[int], None], int]] = []
        self._tables: list[DeviceBuffer] = []
        # Each item of memory lies at an offset from one of a call's addresses, or else from zero.
        self._places: list[tuple[int | None, int]] = [(n, 0) for n in range(program.operands)]
        self.given_tables = [item for item in program.memory if callable(item)]
        self._workspace = program.operands + len(self.given_tables)
        free, starts = 0, dict[int, int]()
        for index, item in enumerate(program.memory[program.operands :], program.operands):
            if firsts := [each.start for each in program.released if each and each.stop == index]:
                free = starts[min(firsts)]
            starts[index] = free
            if callable(item):
                self._places.append((program.operands + self.given_tables.index(item), 0))
            elif isinstance(item, Table):
                self._tables.append(item.on(device, device.stream()))
                self._places.append((None, self._tables[-1].address))
            else:
                self._places.append((self._workspace, free))
                free += round_up(item, SCRATCH_ALIGNMENT)
                self.workspace_bytes = (
                    larger(self.workspace_bytes, free) if program.released else free
                )
        self._fft_work = self.workspace_bytes
        self._slots: dict[Hashable, array[int]] = {}
        self._moving: list[list[Any]] = []  # A slot, the index of its address, and its offset.
        self._values: list[tuple[memoryview, int, Callable[[Any], bytes]]] = []
        self._storage: list[array[int]] = []
        for wait in compiling:  # Under compute-sanitizer, cuFFT deadlocks with a module's loading.
            wait()
        self._steps = self._link(program.steps)
        self._workspace_bytes = self._cell(self.workspace_bytes)
        # A table's program has no lengths, but may hold sizes of the call that asked for the table.
        nbytes = self.workspace_bytes if self._tape.inputs else value_of(self.workspace_bytes)
        allocator, self._read_workspace = allocator or device.allocator, reader([nbytes])
        self._allocate_workspace = allocator(ArraySpec.of_bytes(nbytes)) if nbytes else None
        self._lock = threading.Lock()  # Threads share the slots.

    def run(
        self,
        addresses: list[Any],
        stream: Stream,
        values: Values = (),
        read: Sequence[DeviceBuffer] = (),
        keep_workspace: KeepWorkspace | None = None,
    ) -> None:
        """Queue the steps. The `values` come from a replay of the sizes' tape.

        `read` has the buffers that own some of the operands.
        """
        device = self._device
        if stream != LEGACY_STREAM and keep_if_captured(device, stream, self, *read):
            # A pool would hand the workspace on, and each replay would then overwrite an array.
            with device.graph_memory(self._read_workspace(values)[0], stream) as workspace:
                self._enqueue([*addresses, workspace], values, stream)
            return
        if allocate := self._allocate_workspace:
            if keep_workspace:
                name = allocate, self._read_workspace(values), stream
                _held, workspace = keep_workspace(name, partial(allocate, values))
            else:
                _held, workspace = allocate(values)
            addresses.append(workspace)
        try:
            self._enqueue(addresses, values, stream)
        finally:
            if read or self._tables:
                note_reads(device, stream, (*read, *self._tables))

    def _enqueue(self, addresses: list[Any], values: Values, stream: Stream) -> None:
        with self._lock:
            if values is not self._tape.current and values:
                self._tape.current = []  # An interrupt leaves the numbers of neither call.
                for patch, index in self._patches:
                    patch(values[index])
                self._tape.current = values
            for slot, index, offset in self._moving:
                slot[0] = addresses[index] + offset
            for storage, index, convert in self._values:
                storage[:] = convert(addresses[index])
            _run(self._device, self._workspace_bytes, self._steps, stream)

    def _link(self, steps: tuple[Step, ...]) -> _Linked:
        """No closure refers to `self`, since a cycle would keep the tables past their time."""
        device, linked = self._device, []
        for action, name, plan in steps:
            count = 0
            if isinstance(action, Launch):
                pointers = array("Q", map(self._pointer_to, action.arguments))
                self._storage.append(pointers)
                enqueue = device.launcher(action, pointers.buffer_info()[0])
                count = action.grid.blocks
            elif isinstance(action, Clear):
                enqueue = partial(_clear, device, self._slot(action.buffer), action.byte)
                count = action.buffer.spec.nbytes
            elif isinstance(action, Fft):
                transform = device.plan_fft(action.spec)
                end = self._fft_work + transform.work_bytes
                self.workspace_bytes = larger(self.workspace_bytes, end)
                work = self._slot_at(self._workspace, self._fft_work)
                slots = self._slot(action.source), self._slot(action.target), work
                enqueue = partial(_transform, transform, slots, action.inverse)
            else:
                branches = map(self._link, action.branches)
                jobs = [
                    partial(_run, device, self._cell(self._fft_work), branch) for branch in branches
                ]
                enqueue = partial(_fork, device, jobs)
            linked.append((enqueue, self._cell(count), name, plan))
        return linked

    def _cell(self, *numbers: Any) -> list[int]:
        """A list that holds the numbers of the call under way."""
        cell = list(map(value_of, numbers))
        for place, number in enumerate(numbers):
            if type(number) is Size:
                self._patches.append((partial(setitem, cell, place), number.index))
        return cell

    def _pointer_to(self, argument: Any) -> int:
        if type(argument) is Buffer:
            return self._slot(argument).buffer_info()[0]
        if type(argument) is Mapped:
            index, offset = self._place(argument.buffer)
            layout = argument.layout
            numbers = self._cell(offset, layout.offset, *layout.shape, *layout.strides)
            # A descriptor holds an address and the layout, and a pool has few addresses.
            encoded = lru_cache(maxsize=16)(partial(_encode_map, self._device, layout))
            # A table's address is its offset, and never changes.
            storage = array("B", encoded(0, *numbers) if index is None else bytes(MAP_BYTES))
            if index is not None:
                self._values.append((memoryview(storage), index, lambda at: encoded(at, *numbers)))
        elif type(argument) is ByValue:
            storage = array("B", bytes(argument.buffer.spec.nbytes))
            self._values.append((memoryview(storage), argument.buffer.item, bytes))
        else:
            content, _, varying = encode(0 if argument is None else argument)
            storage = array("B", content)
            for offset, code, size in varying:
                self._patches.append((partial(code.pack_into, storage, offset), size.index))
        self._storage.append(storage)
        return storage.buffer_info()[0]

    def _place(self, buffer: Buffer) -> tuple[int | None, int]:
        index, offset = self._places[buffer.item]
        return index, offset + buffer.offset

    def _slot(self, buffer: Buffer) -> "array[int]":
        return self._slot_at(*self._place(buffer))

    def _slot_at(self, index: int | None, offset: Any) -> "array[int]":
        varies = type(offset) is Size
        if (key := (index, offset.name if varies else offset)) not in self._slots:
            slot = self._slots[key] = array("Q", [value_of(offset) if index is None else 0])
            patch = partial(setitem, slot, 0)
            if index is not None:
                self._moving.append([slot, index, value_of(offset)])
                patch = partial(setitem, self._moving[-1], 2)
            if varies:
                self._patches.append((patch, offset.index))
        return self._slots[key]


def _run(device: Device, scratch_bytes: list[int], steps: _Linked, stream: Stream) -> None:
    is_profiled = RECORDERS.get()
    for enqueue, count, name, plan in steps:
        if is_profiled and name:
            with stage(device, name, plan, scratch_bytes[0], stream):
                enqueue(count[0], stream)
        else:
            enqueue(count[0], stream)


def _encode_map(device: Device, layout: TensorMap, address: int, *numbers: int) -> bytes:
    """The numbers are the buffer's offset, and the layout's own offset, shape and strides."""
    rank = len(layout.shape)
    shape, strides = numbers[2 : 2 + rank], numbers[2 + rank :]
    layout = TensorMap(layout.dtype, numbers[1], shape, strides, *layout[4:])
    return device.encode_map(layout, address + numbers[0])


def _clear(device: Device, slot: "array[int]", byte: int, nbytes: int, stream: Stream) -> None:
    device.clear(slot[0], byte, nbytes, stream)


def _transform(
    transform: Any, slots: tuple["array[int]", ...], inverse: bool, _: int, stream: Stream
) -> None:
    transform(*(slot[0] for slot in slots), inverse, stream)


def _fork(device: Device, jobs: Sequence[Enqueue], _: int, stream: Stream) -> None:
    device.side_by_side(jobs, stream)
