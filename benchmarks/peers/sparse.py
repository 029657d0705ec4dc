"""A sparse row beside spconv-triton, and beside gathers, GEMMs and scatters in PyTorch."""

import importlib.util
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import cupy

import cuconv
from benchmarks.cases.clouds import are_generated
from benchmarks.cases.data import random_array, tolerance_of
from benchmarks.cases.rows import SparseRow
from benchmarks.measure import Trial
from benchmarks.peers import spconv
from benchmarks.timing import tensor_rate

_AXIS_BITS = 20  # Of the PyTorch peer's keys.


def sparse_trial(row: SparseRow, bandwidth: float) -> Trial:
    import torch

    coords = cupy.asarray(row.sites)
    x = random_array((len(coords), row.channels), row.dtype)
    weights = random_array((*[row.size] * 3, row.channels, row.channels), row.dtype, 1)

    def our_map() -> cuconv.KernelMap:
        kmap = cuconv.sparse_kernel_map(coords, row.size, stride=row.stride)
        if row.stride > 1:  # New sites are part of the result.
            assert kmap.out_coords is not None
        return kmap

    def timed(make_map: Callable[[], Any], layer: Callable[[Any], Any]) -> Callable[[], Any]:
        made = make_map()
        return (lambda: layer(make_map())) if row.with_map else (lambda: layer(made))

    shifted = spconv.near_origin(row, torch.from_dlpack(coords))
    tensors = torch.from_dlpack(x), torch.from_dlpack(weights)
    pairs = _torch_pairs(row, shifted)
    want = cupy.from_dlpack(_gather_scatter(pairs, *(tensor.double() for tensor in tensors)))
    tolerance = tolerance_of(want, row.dtype)

    def peers() -> Iterator[tuple[str, Callable[[], Any]]]:
        torch.backends.cuda.matmul.allow_tf32 = False
        yield (
            "torch gather-scatter",
            timed(lambda: _torch_pairs(row, shifted), lambda made: _gather_scatter(made, *tensors)),
        )
        # It tunes each new layer for too long to meet the random rows, which have no target.
        if row.target and importlib.util.find_spec("spconv_triton"):
            yield "spconv-triton", timed(*spconv.inference(row, shifted, *tensors))

    def floor_seconds(plan: str) -> float:
        products = sum(len(inputs) for inputs, _ in pairs[1]) * row.channels**2
        rate = tensor_rate(row.dtype) / (3 if row.dtype == "float32" else 1)
        return float(max((x.nbytes + want.size * x.itemsize) / bandwidth, products / rate))

    return Trial(
        timed(our_map, lambda kmap: cuconv.sparse_conv(x, weights, kmap)),
        peers(),
        lambda got: (
            got.shape == want.shape and bool(abs(got.astype(float) - want).max() < tolerance)
        ),
        floor_seconds,
        is_host_bound=True,
        remark="a generated stand-in" * are_generated(),
    )


def _torch_pairs(row: SparseRow, coords: Any) -> tuple[int, list[tuple[Any, Any]]]:
    """The number of outputs, and each tap's input and output rows."""
    import torch

    def pack(sites: Any, radix: int = 2**_AXIS_BITS) -> Any:
        return (sites[0] * radix + sites[1]) * radix + sites[2]

    columns = coords.long().T
    if row.size == row.stride == 2:  # Each input has one tap, so there is nothing to search for.
        keys, outputs = pack(columns // 2).unique(return_inverse=True)
        taps = pack(columns % 2, 2)
        lists = ((taps == tap).nonzero()[:, 0] for tap in range(8))
        return len(keys), [(inputs, outputs[inputs]) for inputs in lists]

    assert row.stride == 1
    keys = pack(columns)
    ascending, order = keys.sort()
    offsets = itertools.product(range(-((row.size - 1) // 2), row.size // 2 + 1), repeat=3)
    wanted = keys + keys.new_tensor(list(map(pack, offsets)))[:, None]
    places = torch.searchsorted(ascending, wanted).clamp_(max=len(keys) - 1)
    found = ascending[places] == wanted
    counts = found.sum(1).tolist()
    inputs, outputs = order[places[found]].split(counts), found.nonzero()[:, 1].split(counts)
    return len(keys), list(zip(inputs, outputs, strict=True))


def _gather_scatter(pairs: tuple[int, list[tuple[Any, Any]]], x: Any, weights: Any) -> Any:
    y = x.new_zeros(pairs[0], weights.shape[-1])
    for (inputs, outputs), matrix in zip(pairs[1], weights.flatten(0, 2), strict=True):
        y.index_add_(0, outputs, x[inputs] @ matrix)
    return y
