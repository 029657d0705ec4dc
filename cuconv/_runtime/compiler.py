"""Compiles kernels with NVRTC, through CuPy and its disk cache."""

import warnings
from typing import Any

import cupy
from cupy.cuda import nvrtc

from cuconv._runtime.device import Limits
from cuconv._runtime.sources import Kernel

_HARMLESS_SPILL_BYTES = 48  # Spills this small lie outside the inner loop.


def compiled(kernel: Kernel, limits: Limits) -> Any:
    """The kernel or its fallback, as a function of CuPy's on the current GPU."""
    try:
        names = (kernel.expression,)
        module = cupy.RawModule(code=kernel.source, options=kernel.options, name_expressions=names)
        function = module.get_function(kernel.expression).kernel
    except OSError as error:
        warnings.warn(
            f"CuPy cannot use its kernel cache ({error.strerror}), so each process compiles anew. "
            "Set CUPY_CACHE_DIR to a folder that can be read and written.",
            stacklevel=1,
        )
        cubin, name, _ = assemble(kernel, limits.capability)
        module = cupy.cuda.Module()
        module.load(cubin)
        function = module.get_function(name)
    driver = cupy.cuda.driver
    spilled = driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function.ptr)
    if kernel.fallback and spilled > _HARMLESS_SPILL_BYTES:
        return compiled(kernel.fallback, limits)
    # This is set once and to the limit, so that launches of different sizes cannot race over it.
    attribute = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    driver.funcSetAttribute(function.ptr, attribute, limits.shared_bytes)
    return function


def assemble(kernel: Kernel, capability: int, *options: str) -> tuple[bytes, str, str]:
    """A kernel's binary, its mangled name and NVRTC's log. It needs no cache and no driver."""
    program = nvrtc.createProgram(kernel.source, kernel.name, [], [])
    try:
        nvrtc.addNameExpression(program, kernel.expression)
        try:  # CuPy adds the last two options to every module.
            flags = [*kernel.options, *options, "-ftz=true", f"-arch=sm_{capability}"]
            nvrtc.compileProgram(program, flags)
        except nvrtc.NVRTCError:
            raise RuntimeError(nvrtc.getProgramLog(program)) from None
        name = nvrtc.getLoweredName(program, kernel.expression)
        return nvrtc.getCUBIN(program), name, nvrtc.getProgramLog(program)
    finally:
        nvrtc.destroyProgram(program)
