"""Time each row's first call in a new process, with an empty kernel cache and a filled one."""

import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE
from typing import Any

import cuconv
from benchmarks.cases.rows import FAMILIES, ROWS
from benchmarks.reports.page import table_command
from cuconv._base.integers import ceil_div

COMPILING_TARGETS = dict.fromkeys(FAMILIES, 2) | {"layers": 5}
CACHED_TARGET, IMPORT_TARGET = 0.2, 0.05
_CORES = min(os.cpu_count() or 1, 16)
_COMPILING_CORES = 4  # A call compiles its kernels side by side.

_IMPORT = """if True:
    import numpy, time
    start = time.perf_counter()
    import cuconv
    print(time.perf_counter() - start)
"""


def first_calls(names: list[str], caches: str, at_once: int) -> list[float]:
    """The processes start together, and then make their calls so many at a time."""

    def start(name: str) -> subprocess.Popen[str]:
        settings = {"CUPY_CACHE_DIR": str(Path(caches, name)), "CUDA_CACHE_DISABLE": "1"}
        command = sys.executable, "-m", "benchmarks.first_call", name
        return subprocess.Popen(
            command, stdin=PIPE, stdout=PIPE, text=True, env=os.environ | settings
        )

    def answer(process: Any) -> str:
        print(file=process.stdin, flush=True)
        return str(process.stdout.readline())

    with ExitStack() as stack, ThreadPoolExecutor(at_once) as pool:
        processes = [stack.enter_context(start(name)) for name in names]
        for process in processes:
            answer(process)
        seconds = list(map(float, pool.map(answer, processes)))
        for process in processes:  # None has disturbed another's call by ending.
            process.kill()
    return seconds


def measure(path: Path) -> None:
    from benchmarks.measure import describe_setup
    from benchmarks.timing import copy_bandwidth

    compileall.compile_dir(Path(cuconv.__file__).parent, quiet=1)  # As pip does when it installs.
    imports = [float(subprocess.check_output([sys.executable, "-c", _IMPORT])) for _ in range(5)]
    found: dict[str, tuple[float, float]] = {}
    for first in range(0, len(ROWS), _CORES):
        names = list(ROWS)[first : first + _CORES]
        with tempfile.TemporaryDirectory() as caches:
            cold = first_calls(names, caches, ceil_div(_CORES, _COMPILING_CORES))
            cached = first_calls(names, caches, 1)
        found |= dict(zip(names, zip(cold, cached, strict=True), strict=True))
    setup = describe_setup(copy_bandwidth())
    path.write_text(
        json.dumps({"setup": setup, "import": statistics.median(imports), "rows": found})
    )


def table(path: Path) -> str:
    def verdict(target: float, misses: int) -> str:
        return f"{target:g}" + f", missed by {misses}" * bool(misses)

    def cells(seconds: dict[str, float], target: float) -> str:
        median, worst = statistics.median(seconds.values()), max(seconds, key=seconds.__getitem__)
        misses = sum(each > target for each in seconds.values())
        return f"{median:.2f} | {seconds[worst]:.2f}, {worst} | {verdict(target, misses)}"

    saved = json.loads(path.read_text())
    lines = [
        saved["setup"],
        "",
        "| Rows | Compiling: median | Worst | Target | From disk: median | Worst | Target |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    for family, rows in FAMILIES.items():
        cold, cached = ({name: saved["rows"][name][run] for name in rows} for run in range(2))
        both = cells(cold, COMPILING_TARGETS[family]), cells(cached, CACHED_TARGET)
        lines.append(f"| {len(rows)} of {family} | {' | '.join(both)} |")
    added = f"{saved['import']:.4f} s to that of NumPy; the target is {IMPORT_TARGET:g}"
    return "\n".join([*lines, "", f"`import cuconv` adds {added}."])


if __name__ == "__main__":
    table_command("cold_start", __doc__, "cold", measure, table)
