"""`voxelize` against `numpy.unique`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from tests.backends import CPU
from tests.data import random_array


@given(
    count=st.sampled_from([0, 1, 2, 300]),
    rank=st.integers(1, 3),
    dtype=st.sampled_from(["float32", "float64", "int16"]),
    size=st.sampled_from([0.3, 2, 1e4]),
    has_batch=st.booleans(),
)
def test_voxels_are_the_distinct_floors(backend, count, rank, dtype, size, has_batch):
    points, features = random_array((count, rank), dtype), random_array((3, count), dtype, 1).T
    batch = random_array(count, "int8") % 3 - 1
    given = backend.put(points), size, backend.put(features.T).T
    found = cuconv.voxelize(*given, batch=backend.put(batch) if has_batch else None)
    coords, means, numbers, inverse = (None if a is None else backend.get(a) for a in found)

    rows = np.column_stack([batch * has_batch, np.floor(points / size).astype(np.int64)])
    distinct, places = np.unique(rows, axis=0, return_inverse=True)
    np.testing.assert_array_equal(coords, distinct[:, 1:], strict=True)
    np.testing.assert_array_equal(inverse, places.ravel(), strict=True)
    assert numbers.tolist() == distinct[:, 0].tolist() if has_batch else numbers is None
    want = [features[places == row].mean(0, float) for row in range(len(distinct))]
    assert means.dtype == (dtype if "float" in dtype else "float64")
    np.testing.assert_allclose(means, np.reshape(want, (-1, 3)), 1e-6, 1e-12)


def test_a_feature_that_is_not_finite_stays_in_its_voxel(backend):
    points, features = [[0.5, 9], [1.5, 0], [1.6, 1], [2.5, 0]], [[1e30], [np.nan], [1], [3]]
    coords, means, *_ = cuconv.voxelize(backend.put(points), (1, 10), backend.put(features))
    assert backend.get(coords).tolist() == [[0, 0], [1, 0], [2, 0]]
    np.testing.assert_array_equal(backend.get(means), [[1e30], [np.nan], [3]])


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e19])
def test_a_point_without_a_voxel_is_refused(backend, value):
    with pytest.raises(ValueError, match="points must be finite"):
        cuconv.voxelize(backend.put([[0.0], [value]]), 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"points": np.ones(4)}, r"points must have shape \(points, D\)"),
        ({"points": np.ones((4, 2), complex)}, "points must hold real numbers"),
        ({"size": 0}, "size must be a positive number"),
        ({"size": (1, 1, 1)}, "each of the 2 axes"),
        ({"features": np.ones((3, 1))}, r"features must have shape .* got \(3, 1\)"),
        ({"batch": np.ones(4)}, "batch must hold integers"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cuconv.voxelize(**{"points": CPU.put(np.ones((4, 2))), "size": 1, **arguments})
