"""Records which stages ran, and for how long."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial

from cuconv._runtime.device import Device, Stream


@dataclass(frozen=True)
class Stage:
    """One kernel launch, transform or host routine.

    Attributes
    ----------
    name : str
        What ran.
    plan : str
        The plan that it is part of, with its parameters. The wording may change.
    seconds : float
        How long it took, by the GPU's clock for GPU work.
    scratch_bytes : int
        The GPU memory that its plan uses beyond the inputs and the output.
    call : int
        A number that the stages of one call share.
    operands : str
        The names, dtypes and shapes of that call's arrays.
    """

    name: str
    plan: str
    seconds: float
    scratch_bytes: int
    call: int = 0
    operands: str = ""

    def __str__(self) -> str:
        return (
            f"{self.name:<16}{self.seconds * 1e3:10.3f} ms"
            f"{self.scratch_bytes / 2**20:10.2f} MiB scratch   {self.plan}"
        )


@dataclass
class Profile:
    """What `profile` yields. Its `stages` are filled in when the block ends."""

    stages: list[Stage] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        """The sum of the stages' times. Stages on two streams may overlap."""
        return sum(each.seconds for each in self.stages)

    def __str__(self) -> str:
        lines = []
        for (_, operands), stages in itertools.groupby(self.stages, lambda s: (s.call, s.operands)):
            lines += [operands] * bool(operands) + [f"  {each}" for each in stages]
        total = f"  {'total':<16}{self.seconds * 1e3:10.3f} ms"
        return "\n".join([*lines, total]) if lines else "no stages recorded"


# One list for each open profile. An entry waits for its stage to finish and returns it.
RECORDERS: ContextVar[tuple[list[Callable[[], Stage]], ...]] = ContextVar("recorders", default=())
_CALL = ContextVar("call", default=(0, ""))
_CALL_NUMBERS = itertools.count(1)


@contextmanager
def profile() -> Iterator[Profile]:
    """Record the stages of the cuconv calls that this thread makes inside a `with` block.

    Leaving the block waits for the GPU. Blocks may nest. Each stage on a GPU is also an NVTX range,
    which Nsight Systems shows.

    Yields
    ------
    Profile
        Prints each call's arrays, a line for each of its stages, and the total `seconds`. Each of
        its `stages` has `name`, `plan`, `seconds`, `scratch_bytes`, `call` and `operands`.

    Examples
    --------
    >>> import cuconv
    >>> with cuconv.profile() as run:
    ...     y = cuconv.convolve([1, 2, 3], [1, 1])
    >>> [stage.name for stage in run.stages]
    ['host_direct']
    """
    run = Profile()
    pending: list[Callable[[], Stage]] = []
    token = RECORDERS.set((*RECORDERS.get(), pending))
    try:
        yield run
    finally:
        RECORDERS.reset(token)
        run.stages += [finish() for finish in pending]


@contextmanager
def one_call(operands: str) -> Iterator[None]:
    """The stages within belong to one call."""
    token = _CALL.set((next(_CALL_NUMBERS), operands))
    try:
        yield
    finally:
        _CALL.reset(token)


@contextmanager
def stage(
    device: Device | None, name: str, plan: str, scratch_bytes: int = 0, stream: Stream = 0
) -> Iterator[None]:
    """Time the enclosed work for any open profile. Without a device, it is host work."""
    recorders = RECORDERS.get()
    if not recorders:
        yield
        return
    now = partial(device.timestamp, stream or device.stream()) if device else time.perf_counter
    call, start = _CALL.get(), now()
    with device.named_range(name) if device else nullcontext():
        yield
    seconds = partial(device.seconds_between if device else _difference, start, now())
    for pending in recorders:
        pending.append(lambda: Stage(name, plan, seconds(), scratch_bytes, *call))


def _difference(start: float, stop: float) -> float:
    return stop - start
