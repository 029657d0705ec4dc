"""A Volterra row beside what a user would write: GEMMs in PyTorch, or cupyx's FIR filters."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cupy
import cupyx.scipy.ndimage
import cupyx.scipy.signal

import cuconv
from benchmarks.cases.data import random_array, random_signal
from benchmarks.cases.rows import VolterraRow
from benchmarks.measure import Trial
from benchmarks.timing import multiply_add_rate, tensor_rate
from cuconv.volterra import Model, memory_polynomial

Peers = Iterator[tuple[str, Callable[[], Any]]]


def volterra_trial(row: VolterraRow, bandwidth: float) -> Trial:
    x = random_signal(row)
    wide = cupy.result_type(x, cupy.float64)
    if row.is_polynomial:
        taps = random_array((row.order, row.memory), row.dtype, 1)
        ours = partial(Model(memory_polynomial(row.order, row.memory), taps.ravel()), x)
        peers = _polynomial_peers(x, taps)
        want = _by_firs(cupyx.scipy.signal.fftconvolve, x.astype(wide), taps.astype(wide))
        products = row.memory * (2 * row.order + 2)
    else:
        orders = range(1, row.order + 1)
        kernels = [random_array((row.memory,) * order, row.dtype, order) for order in orders]
        ours = partial(cuconv.volterra_convolve, x, [None, *kernels], "valid")
        peers = _dense_peers(x, kernels)
        want = cupy.from_dlpack(_by_gemms(x.astype(wide), [k.astype(wide) for k in kernels], 2**26))
        products = math.comb(row.memory + row.order, row.order)
    tolerance = 500 * cupy.finfo(x.dtype).eps * abs(want).max()

    def floor_seconds(plan: str) -> float:
        real = x.real.dtype.name
        rate = tensor_rate(real) if "GEMM" in plan else multiply_add_rate(real)
        return float(max(2 * x.nbytes / bandwidth, x.size * products / rate))

    return Trial(ours, peers, lambda got: bool(abs(got - want).max() < tolerance), floor_seconds)


def _dense_peers(x: Any, kernels: list[Any]) -> Peers:
    for power in 27, 30:
        yield f"torch GEMMs, blocks of 2^{power}", partial(_by_gemms, x, kernels, 2**power)


def _by_gemms(x: Any, kernels: list[Any], block_elements: int) -> Any:
    """Orders 1 to 3 by Horner's rule on the lag matrix, in blocks whose products have this size."""
    import torch

    first, second, third = (torch.from_dlpack(kernel) for kernel in kernels)
    memory = len(first)
    windows = torch.from_dlpack(x).unfold(0, memory, 1)
    parts = []
    for block in windows.split(block_elements // memory**2):
        lags = block.flip(1)
        squares = (lags @ third.reshape(memory, -1)).view(-1, memory, memory)
        lines = torch.bmm(lags[:, None], squares)[:, 0].addmm_(lags, second)
        parts.append(((lines + first) * lags).sum(1))
    return torch.cat(parts)


def _polynomial_peers(x: Any, taps: Any) -> Peers:
    def by_ndimage(signal: Any, h: Any) -> Any:
        return cupyx.scipy.ndimage.convolve1d(signal, h, mode="constant", origin=-(len(h) // 2))

    signal = cupyx.scipy.signal
    filters = {
        "convolve direct": partial(signal.convolve, method="direct"),
        "oaconvolve": signal.oaconvolve,
        "ndimage": by_ndimage,
    }
    for name, convolve in filters.items():
        yield f"cupyx {name}, a FIR an order", partial(_by_firs, convolve, x, taps)


def _by_firs(convolve: Callable[[Any, Any], Any], x: Any, taps: Any) -> Any:
    size, power = abs(x), x
    y = convolve(power, taps[0])[: len(x)]
    for h in taps[1:]:
        power = power * size
        y += convolve(power, h)[: len(x)]
    return y
