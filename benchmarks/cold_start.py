"""Time each row's first call in a new process, with an empty kernel cache and a filled one."""

import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cuconv
from benchmarks.report import table_command
from benchmarks.rows import FAMILIES, ROWS

COMPILING_TARGETS = dict.fromkeys(FAMILIES, 2) | {"layers": 5}
CACHED_TARGET, IMPORT_TARGET = 0.2, 0.05
_PROCESSES = max((os.cpu_count() or 1) // 3, 1)

# The program has made an array of its own by then, so CuPy has a context and has loaded NVRTC.
_FIRST_CALL = """if True:
    import sys, time
    import cupy
    from benchmarks.calls import call_of
    from benchmarks.rows import ROWS
    from cuconv._core.cupy_device import card

    cupy.arange(9).get()
    call = call_of(ROWS[sys.argv[1]], card(0))
    start = time.perf_counter()
    call()
    cupy.cuda.runtime.deviceSynchronize()
    print(time.perf_counter() - start)
"""
_IMPORT = """if True:
    import numpy, time
    start = time.perf_counter()
    import cuconv
    print(time.perf_counter() - start)
"""


def first_calls(name: str) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        command = sys.executable, "-c", _FIRST_CALL, name
        environment = {**os.environ, "CUPY_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        return [float(subprocess.check_output(command, env=environment)) for _ in range(2)]


def measure(path: Path) -> None:
    from benchmarks.measure import describe_setup
    from benchmarks.timing import copy_bandwidth

    compileall.compile_dir(Path(cuconv.__file__).parent, quiet=1)  # As pip does when it installs.
    imports = [float(subprocess.check_output([sys.executable, "-c", _IMPORT])) for _ in range(5)]
    with ThreadPoolExecutor(_PROCESSES) as pool:
        found = dict(zip(ROWS, pool.map(first_calls, ROWS), strict=True))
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
