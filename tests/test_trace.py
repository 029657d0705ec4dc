"""The launch trace must repeat exactly, and show any change to what the GPU does."""

import numpy as np
import pytest

import cuconv
from benchmarks.cases.rows import ROWS
from tests.emulator import H100
from tests.reliability.dry_run import dry_run
from tests.trace import DryTracer


def lines_of(calls):
    calls(device := DryTracer(H100))
    return device.lines


@pytest.mark.parametrize("name", ["S04", "S16", "C04-fp32", "C06-fp16", "V03", "L03"])
def test_it_repeats(name):
    first, second = (lines_of(lambda device: dry_run(ROWS[name], device)) for _ in range(2))
    assert first
    assert first == second


def test_it_shows_a_change_of_one_argument_or_table():
    def convolve(taps=(1.0, 2.0), **options):
        x_form = (100,), "float64"
        return lines_of(lambda d: cuconv.convolve(d.empty(*x_form), np.array(taps), **options))

    traces = convolve(), convolve((1.0, 3.0)), convolve(fillvalue=1), convolve(boundary="wrap")
    assert len(set(map(tuple, traces))) == len(traces)
