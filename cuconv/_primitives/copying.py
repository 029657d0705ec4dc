"""Copies of whole arrays, for the functions that go on to use NumPy's or CuPy's own."""

from typing import Any

import numpy as np

from cuconv._base.spec import Array, ArraySpec, HostArray
from cuconv._interop.arrays import spec_of
from cuconv._planning.op import Op, Outputs
from cuconv._planning.run import run
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.memory import upload
from cuconv._runtime.program import Buffer
from cuconv._runtime.strided_copy import copy_bits


class _Copy(Op):
    names, varying = ("x",), (0,)

    def check(self, options: None, device: Device | None, x: ArraySpec) -> tuple[None, Outputs]:
        return None, (x.copied(),)

    def host(self, problem: None, outputs: Any, x: HostArray) -> HostArray:
        return np.array(x, order="C")

    def bind(self, build: Builder, problem: None, x: Buffer, y: Buffer) -> None:
        build.plan = "copy"
        copy_bits(build, x, y)


COPY = _Copy()


def copied(array: Any) -> Array:
    """A new array in C order, where this array or `Table` is."""
    return run(COPY, None, (array,))


def readable(name: str, array: Array, source: Device | None, device: Device | None) -> Array:
    """`array`, which is on `source` or the host, as work on the current `device` can read it."""
    if device is None:
        return array
    if source is None:
        return upload(device, name, array)
    return array if spec_of(array).is_aligned else copied(array)
