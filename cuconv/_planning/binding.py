"""Finds the executable of a checked call, or makes one that calls of other lengths can share."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from cuconv._base.spec import ArraySpec
from cuconv._base.symbolic import Tape
from cuconv._planning.op import Choice, Op, Outputs, keep
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.executable import Executable
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Program
from cuconv._runtime.strided_copy import copy_bits

_VARIANTS = 16  # The executables of one key, which differ in their guards.


class Binding(NamedTuple):
    """The executable's operands are the inputs, the outputs and then the `tables`."""

    executable: Executable
    values: list[int]  # These are the values of its tape for the call's lengths.
    tables: Sequence[Table]


def bind(
    op: Op, device: Device, problem: Any, inputs: Outputs, outputs: Outputs, overlaps: bool
) -> Binding:
    """`overlaps` says that the last output shares memory with an input."""
    specs, launched, copied = [*inputs, *outputs], [*inputs, *outputs], []
    for index, spec in enumerate(specs):
        if spec and (not spec.is_aligned or (overlaps and index == len(specs) - 1)):
            launched[index] = spec.copied()
            copied.append(index)
    choice = op.choose(problem, device, *launched)
    varying = *op.varying, *range(len(specs), len(specs) + len(choice.tables))
    specs += [table.spec for table in choice.tables]

    lengths, fixed = list(choice.sizes), list[Any](specs)
    for index in varying:
        if spec := specs[index]:
            lengths += spec.shape + spec.strides
            fixed[index] = len(spec.shape), spec.dtype, spec.misalignment
    key = (choice.config, device, tuple(copied), *fixed) if lengths else None
    for executable in (variants := op.executables.get(key, ())):
        if values := executable.tape.replay(lengths):
            return Binding(executable, values, choice.tables)

    tape = Tape(lengths)
    sizes = iter(tape.inputs)
    choice = choice._replace(sizes=tuple(islice(sizes, len(choice.sizes))))
    for index in varying:
        if spec := specs[index]:
            shape, strides = (tuple(islice(sizes, len(spec.shape))) for _ in range(2))
            specs[index] = spec._replace(shape=shape, strides=strides)
    executable = Executable(device, _program(op, device, choice, specs, copied, len(inputs)), tape)
    binding = Binding(executable, tape.values, choice.tables)
    if key:
        keep(op.executables, key, (executable, *variants[: _VARIANTS - 1]), op.kept_calls)
    return binding


def _program(
    op: Op,
    device: Device,
    choice: Choice,
    specs: Sequence[ArraySpec | None],
    copied: list[int],
    inputs: int,
) -> Program:
    """The op's own steps, between copies of the arrays that kernels cannot use in place."""
    build = Builder(device, specs, "copy of a misaligned array")
    given, buffers = build.operands, list(build.operands)
    for index in copied:
        buffers[index] = build.scratch(given[index].spec.copied())
        if index < inputs:
            copy_bits(build, given[index], buffers[index])
    op.bind(build, choice.config, *buffers, *choice.sizes)
    for index in copied:
        if index >= inputs:
            copy_bits(build, buffers[index], given[index])
    return build.program()
