"""The seam between cuconv and whatever runs its kernels: CuPy, or the emulator in the tests."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, TypeAlias

from cuconv._base.dtypes import DType
from cuconv._base.spec import Array, ArraySpec, HostArray, Shape
from cuconv._base.symbolic import Values
from cuconv._runtime.architectures import Ratios, ratios_of
from cuconv._runtime.program import FftSpec, Launch
from cuconv._runtime.sources import Kernel
from cuconv._runtime.tensor_map import TensorMap

WARP = 32
SECTOR_BYTES = 32  # The least that global memory moves.
REGISTER_FILE = 65536  # An SM has so many registers.
BANK_BYTES = 128  # One row of the banks of shared memory.

# A stream is its handle. These two are CUDA's names for the default streams.
Stream: TypeAlias = int
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2

# An allocator takes the values of its spec's symbolic sizes to a new array and its address.
Allocate: TypeAlias = Callable[[Values], tuple[Array, int]]
Enqueue: TypeAlias = Callable[[Stream], None]
Wait: TypeAlias = Callable[[], None]


class Limits(NamedTuple):
    """What a planner may know of a GPU. None of it changes while a program runs."""

    sm_count: int
    shared_bytes: int  # The most that one block can have.
    memory_bytes: int
    max_blocks: int
    capability: int  # 90 for compute capability 9.0.
    has_warpgroups: bool = False  # Whether kernels can use Hopper's wgmma and TMA.

    @property
    def ratios(self) -> Ratios:
        return ratios_of(self.capability)


class FftPlan(Protocol):
    work_bytes: int

    def __call__(self, source: int, target: int, work: int, inverse: bool, stream: Stream) -> None:
        """Transform between these addresses."""


class Device(Protocol):
    """One GPU. Nothing waits unless it says so, and what takes no stream uses the current one."""

    index: int
    limits: Limits

    def __hash__(self) -> int:
        """There is one object for each GPU, and it keys the caches."""

    def is_current(self) -> bool:
        """Whether this thread's work goes to this GPU."""

    def make_current(self) -> AbstractContextManager[object]:
        """A context in which this GPU `is_current`. The other methods need that."""

    def stream(self) -> Stream:
        """The current stream."""

    def on_stream(self, stream: Stream) -> AbstractContextManager[object]:
        """A context in which this is the current stream."""

    def synchronize(self) -> None:
        """Wait for the current stream."""

    def is_capturing(self, stream: Stream) -> bool:
        """Whether the stream's work is going into a CUDA graph."""

    def follow(self, later: Stream, earlier: Stream) -> None:
        """Make one stream wait for the work that another has been given."""

    def mark(self, stream: Stream) -> Wait:
        """A function with which any thread can wait for the work that a stream has been given."""

    def side_by_side(self, jobs: Sequence[Enqueue], stream: Stream) -> None:
        """Queue each job on a stream of its own, in the place of one job on this stream."""

    def named_range(self, name: str) -> AbstractContextManager[object]:
        """Mark the launches within, for the GPU's own profilers."""

    def timestamp(self, stream: Stream) -> Any: ...

    def seconds_between(self, start: Any, stop: Any) -> float:
        """Wait for the second timestamp, and return the time from the first."""

    def compile(self, kernel: Kernel) -> Callable[[], object]:
        """Begin to compile a kernel in the background, and give a function that waits for it."""

    def launcher(self, launch: Launch, parameters: int) -> Callable[[int, Stream], None]:
        """Wait for the kernel, and give a function that launches so many blocks of it.

        `parameters` is the address of a pointer to each argument.
        """

    def encode_map(self, layout: TensorMap, address: int) -> bytes:
        """The TMA descriptor of an array."""

    def plan_fft(self, spec: FftSpec) -> FftPlan: ...

    def clear(self, address: int, byte: int, nbytes: int, stream: Stream) -> None: ...

    def allocator(self, spec: ArraySpec) -> Allocate: ...

    def graph_memory(self, nbytes: int, stream: Stream) -> AbstractContextManager[int]:
        """The address of scratch that belongs to the graph which the stream is capturing."""

    def empty(self, shape: Shape, dtype: DType) -> Array: ...

    def address(self, array: Array) -> int: ...

    def upload(self, array: HostArray) -> Array:
        """Copy a contiguous host array that will not change."""

    def download(self, array: Array) -> HostArray:
        """Wait for an array, and copy it to the host."""

    def pinned(self, shape: Shape, dtype: DType) -> HostArray:
        """A host array that the GPU can copy to and from while the host goes on."""

    def is_pinned(self, array: HostArray) -> bool: ...

    def upload_aside(self, target: Array, source: HostArray) -> None:
        """Copy a `pinned` array now, beside the stream's earlier work. Its later work waits."""

    def download_aside(self, target: HostArray, source: Array) -> Wait:
        """Copy to a `pinned` array after the stream's earlier work, and beside its later work."""

    def triangularise(self, matrix: Array) -> Array:
        """R of a tall matrix's QR factorisation."""
