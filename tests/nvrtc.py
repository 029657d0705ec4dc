"""Compiles kernel instances with NVRTC, which needs no driver, and reads the assembler's report."""

import re
from typing import NamedTuple

import pytest

from cuconv._runtime.sources import KERNEL_ROOT


class Compiled(NamedTuple):
    cubin: bytes
    registers: int
    spilled_bytes: int
    frame_bytes: int  # Of spills, and of arrays that are indexed at run time.


def compile_for(kernel, architecture):
    from cuconv._runtime.compiler import assemble

    cubin, _, report = assemble(kernel, architecture, "--ptxas-options=-v")
    # NVRTC remarks on a second -arch, and the assembler on products that cannot overlap.
    assert not re.search(r"warning(?!.*gpu-architecture)|Performance Loss", report), report
    spills = sum(map(int, re.findall(r"(\d+) bytes spill", report)))
    frame = sum(map(int, re.findall(r"(\d+) bytes stack frame", report)))
    return Compiled(cubin, int(re.search(r"Used (\d+) registers", report)[1]), spills, frame)


def assert_compiles(kernels, architecture, allowed_bytes=0):
    """Each kernel compiles, and for Hopper with no more than `allowed_bytes` in local memory."""
    pytest.importorskip("cupy")
    for kernel in kernels:
        compiled = compile_for(kernel, architecture)
        assert compiled.cubin.startswith(b"\x7fELF")
        assert architecture != 90 or compiled.frame_bytes <= allowed_bytes, kernel.expression


def kernel_files(family):
    return {f"{family}/{path.name}" for path in KERNEL_ROOT.glob(f"{family}/*.cu")}
