"""`sparse_conv` with a residual and an activation."""

import numpy as np
import pytest

import cuconv
from tests.data import lay_out
from tests.epilogue import assert_finished, cancelling
from tests.sparse.cases import METHODS, make_map, operands, random_cloud
from tests.sparse.oracle import by_neighbors


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("dtype", "outs", "activation", "layout"),
    [("float16", 24, "relu", "contiguous"), ("float32", 5, "gelu", "transposed")],
)
def test_both_are_applied_once(backend, method, dtype, outs, activation, layout):
    kmap = make_map(backend, random_cloud(90, (12, 12)), 3)
    x, weights, bias = operands(90, (3, 3), 8, outs, dtype)
    sums = by_neighbors(backend.get(kmap.neighbors), x.astype(float), weights.astype(float)) + bias
    residual = cancelling(sums, dtype)
    y = cuconv.sparse_conv(
        *(backend.put(x), backend.put(weights), kmap),
        bias=backend.put(bias),
        method=method,
        activation=activation,
        residual=lay_out(backend, residual, layout),
    )
    assert_finished(backend.get(y), sums, activation, residual)


def test_an_infinite_weight_spares_the_rows_without_its_neighbour(backend):
    kmap = make_map(backend, np.array([[0], [1], [5]]), 3)
    x, weights, residual = [[1.0], [2.0], [4.0]], [[[np.inf]], [[1.0]], [[1.0]]], [[-5], [0], [3.0]]
    x, weights, residual = map(backend.put, (x, weights, residual))
    y = cuconv.sparse_conv(x, weights, kmap, method="fused", activation="relu", residual=residual)
    np.testing.assert_array_equal(backend.get(y), [[0], [np.inf], [7]])


def test_a_layer_without_input_channels_is_its_epilogue(backend):
    kmap = make_map(backend, np.array([[0], [1]]), 3)
    x, weights, residual = map(backend.put, (np.ones((2, 0)), np.ones((3, 0, 1)), [[-5], [2.0]]))
    y = cuconv.sparse_conv(x, weights, kmap, bias=[1], activation="relu", residual=residual)
    np.testing.assert_array_equal(backend.get(y), [[0], [3]])


def test_wrong_ones_are_refused():
    kmap, x = cuconv.sparse_kernel_map([[0], [1]], 1), np.ones((2, 1))
    with pytest.raises(ValueError, match=r"residual has shape \(1, 1\), .* has \(2, 1\)"):
        cuconv.sparse_conv(x, [[[1.0]]], kmap, residual=x[:1])
    with pytest.raises(TypeError, match="residual has dtype float32"):
        cuconv.sparse_conv(x, [[[1.0]]], kmap, residual=x.astype("float32"))
    with pytest.raises(ValueError, match="activation='tanh'"):
        cuconv.sparse_conv(x, [[[1.0]]], kmap, activation="tanh")
