"""Checks and plans a call once, on symbolic sizes, so that calls of other lengths can share it."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

from cuconv._base.checks import check_out
from cuconv._base.spec import ArraySpec
from cuconv._base.symbolic import Tape, Values, reader
from cuconv._interop.adapter import CONSTANTS, NUMPY, Key
from cuconv._interop.arrays import common_device
from cuconv._planning.buckets import LARGEST_CONSTANT, rounded
from cuconv._planning.op import Op, Outputs, keep
from cuconv._runtime.builder import Builder
from cuconv._runtime.executable import Executable
from cuconv._runtime.memory import Table, check_size
from cuconv._runtime.strided_copy import copy_bits

_VARIANTS = 48  # The bindings under one key, which differ in their guards.


class Request(NamedTuple):
    """A call but for its addresses. With `has_out`, the last key is that of `out`."""

    options: Hashable
    sizes: tuple[int, ...]
    has_out: bool
    keys: Sequence[Key]
    is_hashable: bool  # Options that are not can only be wrong, or serve one call.
    overlaps: bool = False  # Whether `out` shares memory with an input.


def find_binding(op: Op, request: Request) -> tuple["Binding", Values] | None:
    """A binding that serves the request and the values of its tape, unless it mixes libraries."""
    options, lengths, has_out, keys, is_hashable, overlaps = request
    form, varying = (options, has_out, overlaps, op._origin), op.varying_keys(len(keys), has_out)
    for index, key in enumerate(keys):
        if key and index in varying:
            lengths += (*key[1], *key[2])
            key = key[0], len(key[1]), key[3:]
        form += (key,)  # type: ignore[assignment]
    is_shared = lengths and is_hashable

    # Bindings that have served the same buckets are few, and so are tried first.
    near = op.bindings.get(buckets := (form, *map(rounded, lengths)), ()) if is_shared else ()
    for binding in near:
        if values := binding.tape.replay(op, *lengths):
            return binding, values
    libraries = {key[0] for key in keys if key} - {CONSTANTS}
    if len(libraries) > 1 and not all(library.is_native for library in libraries):
        return None
    if not is_shared:
        return (binding := Binding(op, request, lengths)), binding.tape.values

    constants = None, form, *[n if abs(n) <= LARGEST_CONSTANT else None for n in lengths]
    for binding in (alike := op.bindings.get(constants, ())):
        if values := binding not in near and binding.tape.replay(op, *lengths):
            break
    else:
        values = (binding := Binding(op, request, lengths)).tape.values
    if binding.device:
        for name, others in (buckets, near), (constants, alike):
            variants = binding, *(each for each in others if each is not binding)
            keep(op.bindings, name, variants[: min(_VARIANTS, op.kept_calls)], op.kept_calls)
    return binding, values


def as_launched(spec: ArraySpec, is_on_gpu: bool = True) -> ArraySpec:
    """An input as kernels see it: a copy, if it is on the host or misaligned."""
    return spec if is_on_gpu and spec.is_aligned else spec.copied()


class Binding:
    """A checked call, with its executable if it runs on a GPU. It has no reference to its op."""

    given_tables: Sequence[Callable[[Op], Table]] = ()

    def __init__(self, op: Op, request: Request, lengths: Sequence[int]) -> None:
        options, sizes, has_out, keys, _, overlaps = request
        in_place = self._place(op, keys, has_out)
        self.tape = tape = Tape(lengths, op)
        specs = [key[0].spec(key) if key else None for key in keys]
        if self.device:
            pairs = zip(lengths, tape.inputs, strict=True)
            numbers = (n if abs(n) <= LARGEST_CONSTANT else size for n, size in pairs)
            sizes = tuple(next(numbers) for _ in sizes)
            varying = op.varying_keys(len(keys), has_out)
            for index, key in enumerate(keys):
                if key and index in varying:
                    shape, strides = (tuple(next(numbers) for _ in each) for each in key[1:3])
                    specs[index] = key[0].spec((key[0], shape, strides, *key[3:]))

        out = specs.pop() if has_out else None
        self.problem, self.outputs = op.check(options, self.device, *specs, *sizes)
        if out:
            check_out(out, self.outputs[0])  # type: ignore[arg-type]
        for spec in filter(None, self.outputs):
            check_size(spec, self.device, remedy=op.remedy)
        self.is_empty = all(0 in spec.shape for spec in filter(None, self.outputs))
        if self.device:
            for index in self.uploads:
                specs[index] = specs[index].copied()  # type: ignore[union-attr]
            self._bind(op, specs, (out,) if out else self.outputs, overlaps)
            self.allocators = [
                self.library.allocator(self.device, spec) if spec else _no_result
                for spec in (() if out else self.outputs)
            ]
            # `out` overlaps an input if its distance from that input lies between two bounds.
            self.hazards = []
            for index in in_place[:-1] if out and not overlaps else ():
                (low, high), (first, last) = out.bounds, specs[index].bounds  # type: ignore[union-attr]
                self.hazards.append((index, reader((first - high, last - low))))
        tape.close()

    def _place(self, op: Op, keys: Sequence[Key], has_out: bool) -> list[int]:
        """Find the GPU, and the library that leads. Returns the arrays that are used in place."""
        self.device, self.library = op._origin.device, NUMPY
        self.uploads, self.constants, in_place = list[int](), list[int](), list[int]()
        for index, key in enumerate(keys):
            if place := key[0].device(key) if key else None:
                self.device = common_device(self.device, place)
            if key and key[0] is CONSTANTS:
                self.constants.append(index)
            elif place:
                self.library = self.library if in_place else key[0]
                in_place.append(index)
            elif key:
                self.uploads.append(index)
        if has_out and self.device and not place:
            raise ValueError(
                f"out is a host array, but the inputs put the result on {self.device}."
            )
        # With only host arrays, the library that made the op's tables gets the result.
        is_abroad = op._origin.device and not op._origin.library.is_native
        self.needs_exchange = self.library is NUMPY and bool(is_abroad)
        return in_place

    def _bind(self, op: Op, inputs: Sequence[Any], outputs: Outputs, overlaps: bool) -> None:
        """Load the op's steps, between copies of the arrays that kernels cannot use in place."""
        device = self.device
        assert device is not None
        with device.make_current(), device.on_stream(self.library.stream(device)):
            build = Builder(device, [*inputs, *outputs], "copy of a misaligned array", self.tape)
            given, buffers = build.operands, list(build.operands)
            for index, each in enumerate(() if self.is_empty else given):
                if each and (not each.spec.is_aligned or (overlaps and index == len(given) - 1)):
                    buffers[index] = build.scratch(each.spec.copied())
                    if index < len(inputs):
                        copy_bits(build, each, buffers[index])
            if not self.is_empty:
                op.bind(build, self.problem, *buffers)
            for result, written in list(zip(given, buffers, strict=True))[len(inputs) :]:
                if written is not result:
                    copy_bits(build, written, result)
            allocator = partial(self.library.allocator, device)
            self.executable = Executable(device, build.program(), allocator)
        self.given_tables = self.executable.given_tables
        self.fetches = bool(self.uploads or self.constants or self.given_tables)


def _no_result(values: Values) -> tuple[None, int]:
    return None, 0
