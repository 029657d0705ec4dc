"""Clouds, checks and Hypothesis strategies for the sparse tests."""

import math
from functools import partial

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

import cuconv
from cuconv._sparse import planner as plan
from tests.data import lay_out, random_array, seeds
from tests.planning import forcing
from tests.sparse.oracle import assert_follows, by_neighbors

DTYPES = ["float16", ml_dtypes.bfloat16, "float32", "float64"]
METHODS = ["fused", "staged"]


def random_cloud(rows, sides, seed=0, low=None):
    """Distinct sites in a box around the origin, in no order."""
    places = np.random.default_rng(seed).choice(math.prod(sides), rows, replace=False)
    low = -(np.array(sides) // 2) if low is None else low
    return np.stack(np.unravel_index(places, sides), axis=1) + low


@st.composite
def clouds(draw, ranks=(1, 2, 3, 3, 4, 6), least=1):
    """Keyword arguments for `sparse_kernel_map`, on a grid small enough for a dense layer."""
    rank = draw(st.sampled_from(ranks))
    longest, widest = {1: (300, 9), 2: (20, 5), 3: (8, 3)}.get(rank, (3, 2))

    def each(strategy):
        return draw(strategy | st.tuples(*[strategy] * rank))

    sides = draw(st.tuples(*[st.integers(1, longest)] * rank))
    batches = draw(st.sampled_from([None, None, 1, 3]))
    sides = (batches or 1, *sides)
    rows = draw(st.integers(least, min(math.prod(sides), 300 if rank < 4 else 30)))
    low = draw(st.tuples(*[st.integers(-longest, 3)] * (rank + 1)))
    sites = random_cloud(rows, sides, draw(seeds), low)
    steps = st.sampled_from([1, 1, 1, 2, 2, 3, 4, 6] if rank < 3 else [1, 1, 2])
    return {
        "coords": sites[:, 1:],
        "batch": sites[:, 0] if batches else None,
        "kernel_size": each(st.integers(1, widest)),
        "stride": each(steps),
        "dilation": each(steps),
        "mode": draw(st.sampled_from(["same", "full"])),
    }


def make_map(backend, coords, kernel_size, batch=None, **options):
    batch = None if batch is None else backend.put(batch)
    return cuconv.sparse_kernel_map(backend.put(coords), kernel_size, batch=batch, **options)


def kernel_shape(call):
    return tuple(np.broadcast_to(call["kernel_size"], call["coords"].shape[1]).tolist())


def operands(rows, shape, ins, outs, dtype):
    """Features, weights and bias."""
    shapes = (rows, ins), (*shape, ins, outs), (outs,)
    return [random_array(each, dtype, seed) for seed, each in enumerate(shapes)]


def check(backend, kmap, arrays, layouts=("contiguous",) * 3, **options):
    """Run a layer, and compare every element with the formula over the map's neighbours."""
    features, weights, bias = arrays
    placed = [
        None if array is None else lay_out(backend, array, layout)
        for array, layout in zip(arrays, layouts, strict=True)
    ]
    y = backend.get(cuconv.sparse_conv(*placed[:2], kmap, bias=placed[2], **options))
    if options.get("flip"):
        weights = np.flip(weights, range(weights.ndim - 2))
    layer = partial(by_neighbors, backend.get(kmap.neighbors))
    assert_follows(y, layer, features, weights, bias, options.get("precision"))
    np.testing.assert_array_equal(backend.get(placed[0]), features)
    return y


def forced(where=lambda plan: True, pick=0):
    """Make the planner take one of the plans that suit `where`, and check that it ran."""

    def has_run(taken, stages):
        return str(taken) in [stage.plan for stage in stages]

    return forcing(plan, where, pick, has_run)
