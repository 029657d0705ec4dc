"""Launcher of common/add_shares.cu."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import numpy as np

from cuconv._base.dtypes import DType
from cuconv._base.integers import ceil_div
from cuconv._runtime.device import Array, Device, Grid
from cuconv._runtime.launch import ITEM_THREADS, Launch
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import DIVISOR, by_value, divisor, struct

_AXIS = struct(source_stride=np.int64, target_stride=np.int64, extent=DIVISOR)
_TEAMS = 1, 4, 32


class Axis(NamedTuple):
    """Of the result. Strides count elements."""

    extent: int
    source_stride: int
    target_stride: int


def prepare_adding(
    device: Device,
    dtypes: tuple[DType, DType],
    axes: Iterable[Axis],
    shares: int,
    share_stride: int,
    label: tuple[str, int],
) -> Launch:
    """Is called with the partials and the result, which have these two `dtypes`."""
    kept = sorted((a for a in axes if a.extent > 1), key=lambda a: a.source_stride)
    fields = [(source, target, divisor(n)) for n, source, target in kept or [Axis(1, 0, 0)]]
    outputs = math.prod(axis.extent for axis in kept)
    # Teams shorten the chain of loads, until the card has all the threads that it can run.
    room = 2048 * device.limits.multiprocessors
    team = next(n for n in _TEAMS[::-1] if n == 1 or (2 * n <= shares and n * outputs <= room))
    layout = struct(
        axes=(_AXIS, (len(fields),)), stride=np.int64, count=np.uint32, outputs=np.uint32
    )
    kernel = Kernel.instance("common/add_shares.cu", *dtypes, len(fields), team)
    blocks = ceil_div(outputs * team, ITEM_THREADS)
    grid = Grid(blocks, ITEM_THREADS, ITEM_THREADS * dtypes[0].itemsize)
    constants = by_value(layout, fields, share_stride, shares, outputs)
    return Launch(device, kernel, grid, (constants,), *label)


class Cut(Protocol):
    """A sum in shares, whose partials lie so many elements apart."""

    @property
    def shares(self) -> int: ...

    @property
    def share_stride(self) -> int: ...


def prepare_total(
    device: Device,
    cut: Cut,
    multiply: Launch,
    dtypes: tuple[DType, DType],
    axes: Iterable[Axis],
    label: tuple[str, int],
) -> Callable[..., None]:
    """Is called with the result, and the arrays that come before the partials in `multiply`."""
    add = prepare_adding(device, dtypes, axes, cut.shares, cut.share_stride, label)
    shape = (cut.shares * cut.share_stride,)

    def run(result: Array, *arrays: Array) -> None:
        partials = device.empty(shape, dtypes[0])
        multiply(*arrays, partials)
        add(partials, result)

    return run
