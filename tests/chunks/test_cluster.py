"""The lazy functions on a real cluster of worker processes, one of which is restarted."""

import os
from unittest import mock

import numpy as np
import pytest

import cuconv
from tests.backends import CPU, GPU
from tests.data import random_array

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
lazy = pytest.importorskip("cuconv.dask")


def chain(module, x):
    h = random_array(301, "float64", 1)
    x = module.correlate(module.convolve(x, h, "same", boundary="wrap"), h[:9], "valid")
    x = module.upfirdn(h[:40], x, 2, 3, mode="line")
    return module.volterra_convolve(x / 100, [1, h[:5], h[:9].reshape(3, 3)], "causal")


@mock.patch.dict(os.environ)  # A cluster sets malloc's options, which would slow later processes.
@pytest.mark.parametrize("backend", [CPU, pytest.param(GPU, marks=pytest.mark.gpu)], ids=repr)
def test_a_result_survives_the_restart_of_a_worker(backend, tmp_path):
    x = random_array(40_000, "float64")
    want, y = chain(cuconv, x), chain(lazy, da.from_array(backend.put(x), 2500))
    options = {"n_workers": 3, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", local_directory=tmp_path, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        distributed.wait(y := y.persist(), timeout=300)
        np.testing.assert_allclose(backend.get(y.compute()), want, atol=1e-9)
        # How the blocks are spread is up to the scheduler, which may keep them on one worker.
        holders = client.who_has(distributed.futures_of(y))
        assert len(holders) == y.npartitions > 1
        sole_holder = next(workers for workers in holders.values() if len(workers) == 1)

        before = set(client.run(os.getpid).values())
        client.restart_workers(list(sole_holder), timeout=120)
        np.testing.assert_allclose(backend.get(y.compute()), want, atol=1e-9)
        assert len(before - set(client.run(os.getpid).values())) == 1
