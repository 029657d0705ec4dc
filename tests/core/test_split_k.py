"""The sum of partial sums, against NumPy's."""

import numpy as np
import pytest

from cuconv._primitives.split_k import ResultAxis, reduce_partials
from tests.planning import execute


@pytest.mark.parametrize(
    ("splits", "rows", "threads"),
    [(3, 1, 1), (9, 1, 4), (70, 1, 32), (3, 3 * 2048, 1 / 4), (20, 3 * 2048, 1)],
)
def test_each_number_of_threads_an_output(device, splits, rows, threads):
    columns = 3
    partials = np.random.default_rng(0).integers(-99, 99, (splits, rows + 1, columns)).astype("f4")
    y = device.put(np.full((columns, rows + 1), np.nan, "float16"))

    def bind(build, source, target):
        build.limits = build.limits._replace(sm_count=2)
        axes = ResultAxis(rows + 1, columns, 1), ResultAxis(columns, 1, rows + 1)
        reduce_partials(build, source, target, axes)
        (launch,) = build.program().launches()
        assert launch.grid.blocks == np.ceil(y.size * threads / launch.grid.threads)

    execute(bind, device.put(partials), y)
    np.testing.assert_array_equal(device.get(y), partials.sum(0).T)
