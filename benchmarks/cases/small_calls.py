"""A call of each family that is so small that its time is the host's."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

import cuconv

WITHOUT_OUT = "resample_poly", "lfilter"


def small_calls(place: Callable[[Any], Any], n: int) -> dict[str, Callable[..., Any]]:
    """Each takes `out`, but for those `WITHOUT_OUT`. `place` moves a host array to the GPU."""

    def noise(*shape: int) -> Any:
        return place(np.random.default_rng(0).standard_normal(shape, "float32"))

    x, image = noise(n), noise(1, 4, 8, n)
    smooth, table, model = _objects()
    kmap = cuconv.sparse_kernel_map(place(np.arange(n)[:, None]), 3)
    return {
        "convolve": partial(cuconv.convolve, x, noise(31), "same"),
        "Filter": partial(smooth, x),
        "resample_poly": partial(cuconv.resample_poly, x, 3, 2),
        "lfilter": partial(cuconv.signal.lfilter, np.ones(1, "f"), np.array([2, -1], "f"), x),
        "conv_nd, depthwise": partial(cuconv.conv_nd, image, noise(4, 1, 3, 3), groups=4),
        "conv_nd": partial(cuconv.conv_nd, noise(2, 64, n), noise(64, 64, 3)),
        "volterra_convolve": partial(cuconv.volterra_convolve, x, [None, noise(4), noise(4, 4)]),
        "volterra.Model": partial(model, x),
        "lut_conv": partial(cuconv.lut_conv, image, noise(1, 4, 3, 3), table, inv_scale=(8, 8)),
        "sparse_conv": partial(cuconv.sparse_conv, noise(n, 16), noise(3, 16, 16), kmap),
    }


@cache
def _objects() -> tuple[Any, Any, Any]:
    codes, terms = np.arange(-128, 128), cuconv.volterra.memory_polynomial(3, 4)
    return (
        cuconv.Filter(np.ones(31, "float32"), "same"),
        cuconv.LookupTable(np.outer(codes, codes), "offset"),
        cuconv.volterra.Model(terms, np.ones(len(terms), "float32")),
    )
