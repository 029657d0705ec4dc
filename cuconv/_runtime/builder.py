"""`Builder`, to which a plan adds its steps."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

from cuconv._base.integers import round_up
from cuconv._base.spec import Array, ArraySpec
from cuconv._base.symbolic import Tape, fixed, larger
from cuconv._runtime.device import Device
from cuconv._runtime.executable import SCRATCH_ALIGNMENT, Executable
from cuconv._runtime.memory import Table
from cuconv._runtime.program import Buffer, Clear, Fft, FftSpec, Fork, Grid, Launch, Program, Step
from cuconv._runtime.sources import Kernel

Source: TypeAlias = Buffer | Table  # What a kernel may read.
# Where a plan can trade scratch for speed, it may take this much whatever its arrays' sizes.
SCRATCH_ALLOWANCE = 56 << 20


class Builder:
    """Makes a `Program`. A profile shows the `plan` that was set when each step was added."""

    def __init__(
        self,
        device: Device,
        operands: Sequence[ArraySpec | None],
        plan: str = "",
        tape: Tape | None = None,
    ) -> None:
        self.tape = tape or Tape()
        self.device, self.limits, self.plan = device, device.limits, plan
        self.operands: list[Any] = [spec and Buffer(n, spec) for n, spec in enumerate(operands)]
        self._memory: list[Any] = list(operands)
        self._named: dict[Hashable, int] = {}
        self._steps: list[Step] = []
        self._latest_derived: Hashable = None
        self._released: list[range] = []

    def program(self) -> Program:
        memory, steps = tuple(self._memory), tuple(self._steps)
        return Program(len(self.operands), memory, steps, self.tape, tuple(self._released))

    @contextmanager
    def temporaries(self) -> Iterator[None]:
        """Later scratch takes the place of the scratch that is first asked for in this context."""
        first = len(self._memory)
        yield
        self._released.append(items := range(first, len(self._memory)))
        for name, index in list(self._named.items()):
            if index in items and type(name) is tuple:
                del self._named[name]
        self.forget_derived()

    def scratch(self, size: int | ArraySpec, name: Hashable = None) -> Buffer:
        """Scratch of this many bytes or of this spec. Requests under one `name` share memory."""
        spec = size if isinstance(size, ArraySpec) else ArraySpec.of_bytes(size)
        index = self._index(len(self._memory) if name is None else ("scratch", name), 1)
        self._memory[index] = larger(self._memory[index], spec.nbytes)
        return Buffer(index, spec)

    def buffer(self, source: Source) -> Buffer:
        if isinstance(source, Table):
            return Buffer(self._index(source, source), source.spec)
        return source

    def given(self, table_of: Callable[[Any], Table]) -> Buffer:
        """A table of the call's op, as one axis. Ops that share the program each have their own."""
        size = self.tape.called(lambda op: table_of(op).spec.size, self.tape.subject)
        spec = ArraySpec.dense((size,), table_of(self.tape.subject.value).spec.dtype)
        return Buffer(self._index(table_of, table_of), spec)

    def _index(self, name: Hashable, item: object) -> int:
        if (index := self._named.setdefault(name, len(self._memory))) == len(self._memory):
            self._memory.append(item)
        return index

    def launch(self, kernel: Kernel, grid: Grid, *arguments: Any) -> None:
        if grid.blocks:
            given = tuple([self.buffer(a) if type(a) is Table else a for a in arguments])
            self._steps.append(Step(Launch(kernel, grid, given), kernel.name, self.plan))

    def clear(self, buffer: Buffer, byte: int = 0) -> None:
        if buffer.spec.size:
            self._steps.append(Step(Clear(buffer, byte), "", self.plan))

    def fft(self, source: Buffer, target: Buffer, rank: int, inverse: bool) -> None:
        shape = (target if inverse else source).spec.shape
        spec = FftSpec(shape, rank, source.spec.dtype, target.spec.dtype)
        name = "cufft_inverse" if inverse else "cufft_forward"
        self._steps.append(Step(Fft(spec, inverse, source, target), name, self.plan))

    def fork(self, jobs: Sequence[Callable[[], None]], name: str = "") -> None:
        """Each job adds the steps of one stream. With a `name`, a profile shows them as one."""
        if len(jobs) == 1 and not name:
            jobs[0]()
            return
        steps, branches = self._steps, []
        for job in jobs:
            self._steps = []
            job()
            branches.append(tuple(s._replace(name="") if name else s for s in self._steps))
        self._steps = [*steps, Step(Fork(tuple(branches)), name, self.plan)]

    def forget_derived(self) -> None:
        """Call this when the source of the latest `derived` buffers has been overwritten."""
        self._latest_derived = None

    def derived(
        self, source: Source, key: Hashable, sizes: Sequence[int], fill: Callable[..., None]
    ) -> list[Buffer]:
        """Buffers of these sizes that `fill(builder, source, *buffers)` makes, as `key` says.

        Those of a `Table`, or of a view of one, are made once. Otherwise they are scratch, which
        the next request reuses.
        """
        view = source if isinstance(source, Buffer) else Buffer(0, source.spec)
        table = self._memory[source.item] if isinstance(source, Buffer) else source
        if not isinstance(table, Table):
            buffers = [self.scratch(size, ("derived", n)) for n, size in enumerate(sizes)]
            if self._latest_derived != (source, key):
                fill(self, source, *buffers)
                self._latest_derived = source, key
            return buffers

        key, sizes, view = fixed((key, tuple(sizes), view._replace(item=0)))
        *starts, end = itertools.accumulate(
            (round_up(size, SCRATCH_ALIGNMENT) for size in sizes), initial=0
        )

        def make() -> Table:
            build = Builder(self.device, [ArraySpec.of_bytes(end)], self.plan)
            own = view._replace(item=build.buffer(table).item)
            fill(build, own, *map(build.operands[0].part, starts, sizes))
            for launch in (program := build.program()).launches():
                # These then compile beside the caller's kernels.
                self.device.compile(launch.kernel)
            return Table(ArraySpec.of_bytes(end), partial(_computed, program))

        return list(map(self.buffer(table.derived((key, view), make)).part, starts, sizes))


def _computed(program: Program, device: Device) -> Array:
    """The result of a program whose only operand is its output."""
    executable = Executable(device, program)
    result, address = device.allocator(program.memory[0])(())
    executable.run([address], device.stream())
    return result
