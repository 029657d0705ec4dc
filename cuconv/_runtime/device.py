"""The seam between cuconv and whatever runs its kernels: CuPy, or the emulator in the tests."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol, TypeAlias

from numpy.typing import NDArray

from cuconv._base.dtypes import DType
from cuconv._runtime.sources import Kernel
from cuconv._runtime.tensor_map import TensorMap

WARP = 32
VECTOR_BYTES = 16  # The widest access of one thread.
SECTOR_BYTES = 32  # The least that memory moves.
BANK_BYTES = 128  # One row of the banks of shared memory.

ALREADY_CURRENT = nullcontext()  # What `make_current` gives if it has nothing to do.

# A NumPy or CuPy array. CuPy is optional and has no type information.
Array: TypeAlias = Any
HostArray: TypeAlias = NDArray[Any]


class Launcher(Protocol):
    def __call__(self, arguments: tuple[Any, ...], blocks: int = 0, /) -> None:
        """Launch a kernel with these first arguments, and with `blocks` if not its grid's."""


class FftPlan(Protocol):
    def __call__(self, source: Array, target: Array, inverse: bool, /) -> None:
        """Transform, unscaled. `source` may be overwritten."""


class Limits(NamedTuple):
    """What a planner may know of a card. None of it changes while a program runs."""

    multiprocessors: int
    shared_bytes: int  # The most that one block can have.
    memory_bytes: int
    max_blocks: int
    capability: int  # 90 for compute capability 9.0.
    has_warp_groups: bool = False  # Whether kernels can use Hopper's wgmma and copy engine.


class Grid(NamedTuple):
    """A one-dimensional launch. The other two grid axes would stop at 65,535."""

    blocks: int
    threads: int
    shared_bytes: int = 0


class Device(Protocol):
    """One card. Work is queued on its current stream, and nothing waits unless it says so."""

    limits: Limits

    def __hash__(self) -> int:
        """There is one object for each card, and it keys the caches."""

    def make_current(self) -> AbstractContextManager[object]:
        """A context in which this thread's work goes to this card."""

    def synchronize(self) -> None:
        """Wait for the current stream."""

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array: ...

    def empty_transposed(
        self, shape: tuple[int, ...], dtype: DType, axes: tuple[int, ...]
    ) -> Array:
        """`empty(shape, dtype).transpose(axes)`."""

    def zeros(self, shape: tuple[int, ...], dtype: DType) -> Array: ...

    def clear(self, array: Array) -> None:
        """Fill a contiguous array with zeros."""

    def upload(self, array: NDArray[Any], *, wait: bool = False) -> Array:
        """Copy a contiguous host array that will not change. With `wait`, for any stream."""

    def download(self, array: Array) -> NDArray[Any]:
        """Wait for an array, and copy it to the host."""

    def pinned(self, shape: tuple[int, ...], dtype: DType) -> HostArray:
        """A host array that the card can copy to and from while the host goes on."""

    def is_pinned(self, array: HostArray) -> bool: ...

    def upload_aside(self, target: Array, source: HostArray) -> None:
        """Copy a `pinned` array now, beside the stream's earlier work. Its later work waits."""

    def download_aside(self, target: HostArray, source: Array) -> Callable[[], None]:
        """Copy to one after its earlier work, and beside its later. The result waits for that."""

    def address(self, array: Array) -> int: ...

    def bind(self, kernel: Kernel, grid: Grid, constants: tuple[Any, ...]) -> Launcher:
        """For launches that end in these arguments, NumPy scalars or structs.

        The kernel may still be compiling. Its first launch then waits.
        """

    def bind_map(self, layout: TensorMap) -> Callable[[Array], Any]:
        """A function from an array of this layout to its map, as a kernel's argument."""

    def side_by_side(self, jobs: Sequence[Callable[[], None]]) -> None:
        """Queue each job on a stream of its own, in the place of one job on the current stream."""

    def spilled_bytes(self, kernel: Kernel) -> int:
        """Compile `kernel`, and return the local memory that each of its threads needs."""

    def plan_fft(self, shape: tuple[int, ...], rank: int, source: DType, target: DType) -> FftPlan:
        """For the last 1 to 3 axes of contiguous signals of this shape, on the current stream.

        The dtypes say whether either side is real.
        """

    def owner(self) -> Hashable:
        """Keys what only the current stream and thread may use."""

    def is_capturing(self) -> bool:
        """Whether the current stream's work is going into a CUDA graph."""

    def triangularise(self, matrix: Array) -> Array:
        """R of a tall matrix's QR factorisation."""

    def timestamp(self) -> Any:
        """Mark the point that the stream has been given work up to."""

    def seconds_between(self, start: Any, stop: Any) -> float:
        """Wait for the second timestamp, and return the time from the first."""


# For each type of device array, how to find the card that an array is on.
DEVICE_FINDERS: dict[type, Callable[[Array], Device]] = {}
# And how to do `Library.sign` for it, in one step.
SIGNERS: dict[type, Callable[[Any], tuple[Any, ...] | None]] = {}
