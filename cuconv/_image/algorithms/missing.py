"""The launches of `nanconvolve`: two convolutions of the same array, and their quotient."""

import math

import numpy as np

from cuconv._base.dtypes import maybe_missing
from cuconv._image.algorithms.windows import FILTER_GRID, batch_first, launch_over, windows_of
from cuconv._primitives.dense import laid_out
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import Buffer
from cuconv._runtime.sources import Kernel
from cuconv._signal.sums import Sums

_KERNEL_SUM_BYTES = 32  # `KernelSum` of image/kernel_sum.cuh takes no more.


def of_present(sums: Sums, as_presence: bool) -> Sums:
    """The sums with a fill that is read as `maybe_missing` reads a sample."""
    return sums._replace(fill=0 if np.isnan(sums.fill) else 1 if as_presence else sums.fill)


def bind(build: Builder, sums: Sums, preserves_nan: bool, y: Buffer) -> None:
    """y is dense, and the fill has its dtype."""
    x, dtype = sums.x, y.spec.dtype
    h = laid_out(build, sums.h, batch_first(len(y.spec.shape), sums.origins))
    sums, taps = sums._replace(h=h), math.prod(h.spec.shape[axis] for axis in sums.origins)
    kernels = h.spec.size // taps
    build.plan = "sums of the kernels"
    totals = build.scratch(kernels * _KERNEL_SUM_BYTES)
    weights = build.scratch(y.spec.copied(), "weights")
    kernel = Kernel.instance("image/sum_kernels.cu", h.spec.dtype, dtype)
    build.launch(kernel, FILTER_GRID._replace(blocks=kernels), h, totals, taps)
    for as_presence, target in (True, weights), (False, y):
        of_present(sums, as_presence).bind(build, target, maybe_missing(x.spec.dtype, as_presence))
    divider = "image/divide_by_weights.cu", x.spec.dtype, h.spec.dtype, dtype
    arguments = x, h, totals, weights, y, sums.fill, taps, kernels > 1, preserves_nan
    launch_over(build, divider, windows_of(sums, y.spec.shape), *arguments)
