"""Jobs that run beside their caller."""

import subprocess
import sys
import threading
from unittest import mock

import pytest

from cuconv._runtime.background import begin


def test_jobs_run_side_by_side_and_once():
    all_begun = threading.Barrier(4, timeout=60)
    job = mock.Mock(side_effect=all_begun.wait)
    waits = [begin(job) for _ in range(3)]
    own = all_begun.wait()
    for _ in range(2):
        assert sorted([own, *(wait() for wait in waits)]) == [0, 1, 2, 3]
    assert job.call_count == 3


def test_a_failure_reaches_the_caller_and_is_not_kept():
    wait = begin(mock.Mock(side_effect=[MemoryError, MemoryError, 7]))
    with pytest.raises(MemoryError):
        wait()
    assert wait() == wait() == 7


def test_a_job_can_begin_while_python_exits():
    program = """if True:
        import atexit
        from cuconv._runtime.background import begin
        atexit.register(lambda: print(begin(lambda: 7)()))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "7\n"


def test_a_thread_may_outlive_the_main_one():
    program = """if True:
        import threading
        from cuconv._runtime import background

        def late():
            threading.main_thread().join()
            import cuconv
            background.start_releasing()
            background.release_after([int], None)
            print(background.begin(lambda: cuconv.convolve([1, 2], [3, 4]).tolist())())

        threading.Thread(target=late).start()
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[3, 10, 8]\n"


def test_a_fork_during_a_lazy_import_does_not_hang():
    program = """if True:
        import os, signal, sys, threading, time
        import cuconv

        class Slow:
            def find_spec(self, name, *_):
                if name == "cuconv._signal.problem":
                    begun.set()
                    time.sleep(0.3)

        begun = threading.Event()
        sys.meta_path.insert(0, Slow())
        threading.Thread(target=lambda: cuconv.convolve).start()
        begun.wait()
        if not os.fork():
            signal.alarm(20)
            os._exit(int(cuconv.convolve([1, 2], [3, 4])[1]))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "10\n"
