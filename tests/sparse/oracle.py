"""Reference maps from sets of tuples, and reference layers from dense scipy.signal.correlate."""

import itertools

import numpy as np
from ml_dtypes import finfo

from tests.layers.oracle import forward, per_axis


def offsets_of(kernel_size, dilation, rank, covered_stride=1):
    """Centred, but no earlier than lets the taps of an undilated axis reach `covered_stride`."""
    along = []
    for k, d, s in zip(
        *(per_axis(v, rank) for v in (kernel_size, dilation, covered_stride)), strict=True
    ):
        before = min((k - 1) // 2, k - s) if k >= s and d == 1 else (k - 1) // 2
        along.append([(j - before) * d for j in range(k)])
    return list(itertools.product(*along))


def sites_of(coords, batch):
    """Tuples that begin with the batch number."""
    numbers = [0] * len(coords) if batch is None else np.asarray(batch).tolist()
    return [(b, *site) for b, site in zip(numbers, np.asarray(coords).tolist(), strict=True)]


def reference_map(coords, kernel_size, stride=1, dilation=1, mode="same", batch=None, outputs=None):
    """The output sites, and the neighbours."""
    rank = np.shape(coords)[1]
    strides = 1, *per_axis(stride, rank)
    covered = stride if mode == "same" and outputs is None else 1
    offsets = [(0, *offset) for offset in offsets_of(kernel_size, dilation, rank, covered)]
    inputs = sites_of(coords, batch)
    if outputs is None and mode == "full":
        shifted = ([p - o for p, o in zip(a, b, strict=True)] for a in inputs for b in offsets)
        split = (zip(*map(divmod, site, strides), strict=True) for site in shifted)
        outputs = sorted({site for site, rests in split if not any(rests)})
    elif outputs is None:
        cells = {tuple(p // s for p, s in zip(site, strides, strict=True)) for site in inputs}
        outputs = inputs if set(strides) == {1} else sorted(cells)

    rows = {site: row for row, site in enumerate(inputs)}
    neighbors = [
        rows.get(tuple(q * s + o for q, s, o in zip(site, strides, offset, strict=True)), -1)
        for offset in offsets
        for site in outputs
    ]
    return outputs, np.array(neighbors, np.int32).reshape(len(offsets), len(outputs))


def dense_layer(inputs, features, weights, outputs, stride=1, dilation=1, mode="same"):
    """The layer on a grid that holds the features and zeros, read at the output sites."""
    rank = weights.ndim - 2
    offsets = np.array(
        offsets_of(weights.shape[:rank], dilation, rank, stride if mode == "same" else 1)
    )
    inputs, outputs = (np.array(sites).reshape(-1, rank + 1) for sites in (inputs, outputs))
    firsts = outputs * [1, *per_axis(stride, rank)] + [0, *offsets[0]]
    span = np.array([0, *(offsets[-1] - offsets[0])])
    low = np.concatenate([inputs, firsts]).min(0)
    high = np.concatenate([inputs, firsts + span]).max(0)
    grid = np.zeros((*(high - low + 1), features.shape[1]))
    grid[*(inputs - low).T] = features
    kernel = np.moveaxis(weights, (-1, -2), (0, 1))
    dense = forward(np.moveaxis(grid, -1, 1), kernel, dilation=dilation)
    return np.moveaxis(dense, 1, -1)[*(firsts - low).T]


def by_neighbors(neighbors, features, weights):
    """The formula itself, with nothing added for an absent neighbour."""
    y = np.zeros((neighbors.shape[1], weights.shape[-1]))
    matrices = weights.reshape(len(neighbors), *weights.shape[-2:])
    with np.errstate(invalid="ignore"):
        for rows, matrix in zip(neighbors, matrices, strict=True):
            y[rows >= 0] += features[rows[rows >= 0]] @ matrix
    return y


def assert_follows(got, layer, features, weights, bias=None, precision="fp32"):
    """`layer(features, weights)` in double precision, within the bound of a direct sum."""
    dtype = features.dtype
    features, weights = features.astype(float), weights.astype(float)
    bias = 0 if bias is None else bias.astype(float)
    want = layer(features, weights) + bias
    assert (got.dtype, got.shape) == (dtype, want.shape)

    sizes = layer(abs(features), abs(weights)) + abs(bias)
    share = (weights[..., :1].size + 8) * finfo("float32" if dtype.itemsize == 2 else dtype).eps
    share += 2.0**-10 * (precision == "tf32" and dtype == "float32")
    bound = share * sizes + 1e-14 * sizes.max(initial=0)  # For the noise of SciPy's transform.
    if dtype.itemsize == 2:
        bound += float(finfo(dtype).eps) / 2 * abs(want) + float(finfo(dtype).smallest_subnormal)
    wrong = ~(abs(got.astype(float) - want) <= bound)
    assert not wrong.any(), f"{wrong.sum()} of {wrong.size} wrong, first {np.argwhere(wrong)[0]}"
