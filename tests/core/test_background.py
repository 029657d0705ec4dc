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
