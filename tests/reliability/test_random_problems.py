"""Seeded problems of awkward sizes, planned and prepared at full size. No kernel runs."""

import gc

import numpy as np
import pytest

import cuconv
from benchmarks.cases.random_rows import GENERATORS, random_rows
from tests.emulator import Collector, limits_of
from tests.reliability.dry_run import dry_run


@pytest.mark.parametrize("capability", [75, 86, 90])
@pytest.mark.parametrize("family", GENERATORS)
def test_every_problem_gets_launches_that_fit_the_gpu(family, capability):
    """A `Collector` refuses a grid, a block or shared memory that is too large."""
    for row in random_rows(family, 60 if family == "lut" else 200):
        device = Collector(limits_of(capability))
        dry_run(row, device)
        assert device.kernels, row


def test_the_host_s_memory_is_flat_once_the_caches_are_full():
    device, taps, objects = Collector(), np.ones(31, "float32"), []
    for first in range(1000, 4600, 1200):
        for length in range(first, first + 1200):
            x = device.empty((length,), "float32")
            cuconv.convolve(x, taps)
            cuconv.upfirdn(taps, x, 2, 3)
            cuconv.volterra_convolve(x, [None, taps])
        gc.collect()
        objects.append(len(gc.get_objects()))
    assert objects[2] - objects[1] < 1000  # A leak would keep at least one for each length.


@pytest.mark.parametrize("taps", [31, 255, 4001])
def test_a_thousand_lengths_compile_little_after_the_first_few(taps):
    device, h, counts = Collector(), np.ones(taps, "float32"), []
    for length in np.random.default_rng(0).choice(range(1000, 100_000), 1000, replace=False):
        cuconv.convolve(device.empty((int(length),), "float32"), h)
        counts.append(len(device.kernels))
    assert 1 <= counts[9] <= counts[-1] <= min(counts[9] + 2, 6)  # Rare buckets may add two.
