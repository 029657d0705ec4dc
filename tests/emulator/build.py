"""Compiles the runtime and kernel instances with g++, into a cache keyed by all that they read."""

import ctypes
import hashlib
import os
import subprocess
from functools import cache
from pathlib import Path

from cuconv._runtime.sources import KERNEL_ROOT, read_source
from cuconv._runtime.structs import Struct, encode

HERE = Path(__file__).parent
# It lies outside the checkout, so that a new clone finds it.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cuconv-emulator"

COMMON_FLAGS = [
    "-std=c++17",
    "-shared",
    "-fPIC",
    "-fno-exceptions",
    "-fno-strict-aliasing",
    "-fmerge-all-constants",  # A function would otherwise copy its constant tables in each call.
    f"-I{HERE / 'include'}",
    f"-I{KERNEL_ROOT}",
]
RUNTIME_FLAGS = ["-O2", "-fno-semantic-interposition", "-Wl,-Bsymbolic"]
KERNEL_FLAGS = [
    "-pipe",
    "-fno-plt",
    "-fvisibility-inlines-hidden",
    "-fno-asynchronous-unwind-tables",
    "-nostdlib",
    "-lgcc",
    # A call before every access, to hooks that the runtime defines.
    "-fsanitize=kernel-address,alignment",
    "-fno-sanitize-recover=alignment",  # A check that cannot return compiles faster.
    "--param=asan-instrumentation-with-call-threshold=0",
    "--param=asan-stack=0",
    "--param=asan-globals=0",
]
# Most of the thousands of kernels run for less time than they take to compile. A launch of so many
# threads, or of a kernel whose threads loop for so long, repays an optimised build.
MANY_THREADS, LONG_LOOPS = 2**15, {"lut/table_lookup.cu"}


class Entry(ctypes.Structure):
    _fields_ = (
        ("call", ctypes.c_void_p),
        ("image", ctypes.c_void_p * 2),
        ("argument_count", ctypes.c_int),
        ("argument_sizes", ctypes.c_int * 32),
    )


@cache
def runtime():
    """The runtime. Its state is global, so calls into it keep the interpreter's lock."""
    source = "".join(path.read_text() for path in sorted(HERE.glob("*.cpp")))
    path = _build(source, RUNTIME_FLAGS, read_source("common/dft.cuh"))
    library = ctypes.PyDLL(path, ctypes.RTLD_GLOBAL)
    library.launch.restype = ctypes.c_char_p
    return library


_ENTRIES = {}


def entry(launch):
    """A kernel's entry. Building it checks each `Struct` among the arguments, field by field."""
    kernel, grid, arguments = launch
    is_long = grid.blocks * grid.threads >= MANY_THREADS or kernel.path in LONG_LOOPS
    if (key := (kernel, is_long)) not in _ENTRIES:
        runtime()
        checks = [
            f"{{ using S = emulator::Parameter<{n}, decltype(kKernel)>; {''.join(_checks(each))} }}"
            for n, each in enumerate(arguments)
            if type(each) is Struct
        ]
        source = f"""
            #include "emulator.h"
            #include "{kernel.path}"
            {kernel.generated}
            extern "C" void describe(emulator::Entry* entry) {{
              constexpr auto kKernel = &{kernel.expression};
              *entry = emulator::describe<kKernel>(kKernel);
              {"".join(checks)}
            }}
        """
        described = Entry()
        flags = ["-O3" if is_long else "-Og", *KERNEL_FLAGS]
        library = ctypes.CDLL(_build(source, flags, read_source(kernel.path)))
        library.describe(ctypes.byref(described))
        _ENTRIES[key] = described
    return _ENTRIES[key]


def _checks(struct, path="", start=0):
    for (name, value), offset in zip(struct.fields.items(), struct.offsets, strict=True):
        field, offset = path + name, start + offset
        yield f"CHECK_FIELD(S, {field}, {offset}, {len(encode(value)[0])});\n"
        if type(value) is list:
            field, value = f"{field}[0]", value[0]
        if type(value) is Struct:
            yield from _checks(value, f"{field}.", offset)


def _build(source, flags, included=""):
    headers = [path.read_text() for path in sorted((HERE / "include").rglob("*.*"))]
    digest = hashlib.sha256(
        repr((source, [f for f in flags if not f.startswith("-I")], included, headers)).encode()
    ).hexdigest()
    target = CACHE / f"{digest[:24]}.so"
    if not target.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = target.with_suffix(f".{os.getpid()}")  # Other test processes share the cache.
        command = ["g++", "-xc++", "-", *COMMON_FLAGS, *flags, "-o", partial]
        done = subprocess.run(command, input=source, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"g++ failed:\n{done.stderr}")
        partial.replace(target)
    return str(target)
