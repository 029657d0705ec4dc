"""`Program`: the GPU work of one call, as data. It names memory by index and holds no address."""

from typing import Any, NamedTuple

from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div
from cuconv._base.spec import VECTOR_BYTES, ArraySpec, Shape
from cuconv._base.symbolic import Tape
from cuconv._runtime.sources import Kernel
from cuconv._runtime.tensor_map import TensorMap

ITEM_THREADS = 256  # `kItemThreads` of common/items.cuh.


class Buffer(NamedTuple):
    """An array that begins `offset` bytes into an `item` of a program's `memory`."""

    item: int
    spec: ArraySpec
    offset: int = 0

    def viewed(self, spec: ArraySpec) -> "Buffer":
        return Buffer(self.item, spec, self.offset)

    def shifted(self, nbytes: int, shape: Shape, strides: Shape) -> "Buffer":
        """A view that begins so many bytes further on."""
        misalignment = (self.spec.misalignment + nbytes) % VECTOR_BYTES
        spec = ArraySpec(shape, self.spec.dtype, strides, misalignment)
        return Buffer(self.item, spec, self.offset + nbytes)

    def part(self, start: int, nbytes: int) -> "Buffer":
        return Buffer(self.item, ArraySpec.of_bytes(nbytes), self.offset + start)

    def flipped(self, axes: list[int]) -> "Buffer":
        shape, strides = self.spec.shape, self.spec.strides
        last = sum((shape[axis] - 1) * strides[axis] for axis in axes)
        strides = tuple(-stride if axis in axes else stride for axis, stride in enumerate(strides))
        return self.shifted(last, shape, strides)


class Mapped(NamedTuple):
    """A kernel's argument that is the TMA descriptor of a buffer."""

    buffer: Buffer
    layout: TensorMap


class ByValue(NamedTuple):
    """A kernel's argument that is an operand's `Struct`, and so may change from call to call."""

    buffer: Buffer


class Grid(NamedTuple):
    """A one-dimensional launch. The other two grid axes would stop at 65,535."""

    blocks: int
    threads: int
    shared_bytes: int = 0

    @classmethod
    def of_items(cls, items: int) -> "Grid":
        """A thread for each item, as kernels that use common/items.cuh expect."""
        return cls(ceil_div(items, ITEM_THREADS), ITEM_THREADS)


class Launch(NamedTuple):
    """An argument is a `Buffer`, `Mapped`, `ByValue`, or a constant for `structs.encode`.

    None is a null pointer.
    """

    kernel: Kernel
    grid: Grid
    arguments: tuple[Any, ...]


class Clear(NamedTuple):
    """Sets every byte of a dense buffer."""

    buffer: Buffer
    byte: int


class FftSpec(NamedTuple):
    """A transform of the last 1 to 3 axes of signals of this shape. Either dtype may be real."""

    shape: Shape
    rank: int
    source: DType
    target: DType


class Fft(NamedTuple):
    """An unscaled cuFFT transform between dense buffers. It may overwrite its source."""

    spec: FftSpec
    inverse: bool
    source: Buffer
    target: Buffer


class Fork(NamedTuple):
    """Runs each branch on a stream of its own, and joins them."""

    branches: tuple[tuple["Step", ...], ...]


class Step(NamedTuple):
    """A profile shows `name` and `plan`, unless the name is empty."""

    action: Launch | Clear | Fft | Fork
    name: str
    plan: str


class Program(NamedTuple):
    """`memory` begins with the specs of the call's `operands`: its inputs, and then its outputs.

    An absent one is None. Each later item is the size of a scratch buffer, a `Table`, or a
    function that takes a call's op to a table. Any number may be a symbolic size on the `tape`.
    Scratch that follows a `released` range of items may overlap those.
    """

    operands: int
    memory: tuple[Any, ...]
    steps: tuple[Step, ...]
    tape: Tape
    released: tuple[range, ...] = ()

    def launches(self, steps: tuple[Step, ...] | None = None) -> list[Launch]:
        """All of them, those of forks included."""
        found = []
        for action, *_ in self.steps if steps is None else steps:
            if isinstance(action, Fork):
                found += self.launches(sum(action.branches, ()))
            elif isinstance(action, Launch):
                found.append(action)
        return found
