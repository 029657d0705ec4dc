"""Times many rows briefly: compiles for them in parallel, and then races each alone."""

import contextlib
import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import cupy

import cuconv
from benchmarks.cases.rows import Row
from benchmarks.peers.trials import trial_of
from benchmarks.reports.page import Result
from benchmarks.timing import in_turns, time_burst

_RIVAL_SPREAD = 3  # Peers further than this from the best are timed by a single call.
_WORKERS = min(os.cpu_count() or 1, 14)


def compile_for(rows: Sequence[Row]) -> None:
    """Fill the kernel cache, for cupyx's peers too. cuDNN must tune with the GPU to itself."""
    with ProcessPoolExecutor(_WORKERS, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(_call_once, rows))


def _call_once(row: Row) -> None:
    pool = cupy.get_default_memory_pool()
    pool.set_limit(fraction=0.6 / _WORKERS)
    with contextlib.suppress(Exception):  # The race meets any error again.
        trial = trial_of(row, 1)
        trial.is_right(trial.ours())
        for peer, call in trial.peers:
            if peer.startswith("cupyx"):
                with contextlib.suppress(Exception):
                    trial.is_right(call())
    cupy.fft.config.get_plan_cache().clear()


def race(name: str, row: Row) -> Result:
    trial = trial_of(row, 1)
    with cuconv.profile() as run:
        answer = trial.ours()
    if not trial.is_right(answer):
        raise AssertionError(f"{name}: cuconv's answer is wrong")

    calls: dict[str, Callable[[], Any]] = {}
    peer_seconds, failures = {}, {}
    for peer, call in trial.peers:
        try:
            if trial.is_right(cupy.from_dlpack(call())):
                calls[peer], peer_seconds[peer] = call, time_burst(call, 1)
            else:
                failures[peer] = "wrong answer"
        except Exception as error:  # A peer may lack the dtype, or run out of memory.
            failures[peer] = type(error).__name__
    best = min(peer_seconds.values(), default=0)
    rivals = [peer for peer, taken in peer_seconds.items() if taken < _RIVAL_SPREAD * best]
    seconds, *others = in_turns([trial.ours, *map(calls.__getitem__, rivals)], 7, 1.5e-3)
    peer_seconds.update(zip(rivals, others, strict=True))
    return Result(name, run.stages[-1].plan, seconds, 0, 0, 0, peer_seconds, failures)
