"""Prints every launch of the benchmarks' rows, the random rows and the tours. Needs no GPU.

A change that must not affect what the GPU does leaves the output of `python -m tests.trace` as it
was. Each line has a kernel, its grid and its arguments. Buffers are numbered by their first use,
and tables, structs and TMA layouts appear as hashes of their bytes.
"""

import hashlib
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import cuconv
from benchmarks.cases.random_rows import GENERATORS, random_rows
from benchmarks.cases.rows import FAMILIES
from cuconv._runtime.program import Buffer, Mapped
from tests.backends import Backend
from tests.emulator import Collector, Emulator, limits_of
from tests.reliability.dry_run import dry_run
from tests.reliability.tours import NEED_RESULTS, TOURS

CAPABILITIES = 75, 86, 90


def digest(content):
    return hashlib.sha256(content).hexdigest()[:10]


class Tracing:
    """Makes a device note its work in `lines`."""

    def __init__(self, limits):
        super().__init__(limits)
        self.lines = []
        self._arrays = []  # No address is used twice while its array lives.
        self._names, self._buffers = {}, 0

    def empty(self, shape, dtype):
        self._arrays.append(array := super().empty(shape, dtype))
        return array

    def upload(self, array):
        copy = super().upload(array)
        self._names[copy.ctypes.data] = f"table:{digest(array.tobytes())}"
        return copy

    def clear(self, address, byte, nbytes, stream):
        self.lines.append(f"clear {self._name(address)} {nbytes}" + f" to {byte}" * bool(byte))
        super().clear(address, byte, nbytes, stream)

    def run(self, launch, values):
        kernel, grid, arguments = launch
        generated = f" generated:{digest(kernel.generated.encode())}" * bool(kernel.generated)
        named = " ".join(map(self._argument, arguments, values))
        self.lines.append(f"{kernel.expression}{generated} {tuple(grid)} {named}")
        super().run(launch, values)

    def transform(self, spec, source, target, inverse):
        self.lines.append(f"fft {tuple(spec)} {inverse} {self._name(source)} {self._name(target)}")
        super().transform(spec, source, target, inverse)

    def _argument(self, argument, value):
        address = int.from_bytes(value[:8], "little")
        if type(argument) is Mapped:
            layout = digest(repr(tuple(argument.layout)).encode())
            return f"map:{layout}@{self._name(address - argument.layout.offset)}"
        return self._name(address) if type(argument) is Buffer else digest(value)

    def _name(self, address):
        if address not in self._names:
            self._names[address] = f"buffer{self._buffers}"
            self._buffers += 1
        return self._names[address]


class DryTracer(Tracing, Collector):
    pass


class RunningTracer(Tracing, Emulator):
    pass


def _with_out(device):
    x, h = device.empty((3, 70_001), "float32"), device.empty((1, 255), "float32")
    cuconv.convolve(x, h, "same", out=device.empty(x.shape, x.dtype))
    cuconv.conv_nd(x, device.empty((5, 3, 7), x.dtype), out=device.empty((5, 69_995), x.dtype))
    cuconv.volterra_convolve(x, [None, h[0]], "same", out=device.empty(x.shape, x.dtype))


def _filters(device):
    x = device.empty((1 << 20,), "float32")
    for taps in 7, 255, 65_535:
        smooth = cuconv.Filter(np.ones(taps, "float32"), "same")
        smooth(smooth(x))


def _tour(name, device):
    TOURS[name](Backend("emulator", device), device.limits)


def scenarios(group):
    """Each one's name, its kind of device, and a function that makes calls on one."""
    if group in FAMILIES:
        drawn = random_rows(group) if group in GENERATORS else ()
        for name, row in [*FAMILIES[group].items(), *enumerate(drawn)]:
            yield f"{group} {name}", DryTracer, partial(dry_run, row)
        return
    yield "out", DryTracer, _with_out
    yield "Filter", DryTracer, _filters
    for name in TOURS:
        tracer = RunningTracer if name in NEED_RESULTS else DryTracer
        yield f"tour {name}", tracer, partial(_tour, name)


def trace(group, capability):
    lines = []
    for name, tracer, calls in scenarios(group):
        calls(device := tracer(limits_of(capability)))
        lines += [f"sm_{capability} {name}: {line}\n" for line in device.lines]
    return lines


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        groups = sys.argv[1:] or [*FAMILIES, "others"]
        for job in [pool.submit(trace, g, each) for g in groups for each in CAPABILITIES]:
            sys.stdout.writelines(job.result())
