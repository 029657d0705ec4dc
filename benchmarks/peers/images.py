"""An image row beside cupyx, and beside cuCIM if that is installed."""

import importlib.util
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cupy
import cupyx.scipy.ndimage
import cupyx.scipy.signal

from benchmarks.cases.calls import laid_out
from benchmarks.cases.data import random_array
from benchmarks.cases.images import CUCONV, WITH_KERNEL, Library
from benchmarks.cases.rows import ImageRow
from benchmarks.measure import Trial

_TOLERANCES = {"float16": 4e-3, "float32": 1e-4, "float64": 1e-9}  # These are shares of the peak.
_MISSING_SHARE = 0.01


def _match_template(image: Any, template: Any, axes: int | None = None) -> Any:
    """What users write in its place."""
    along = tuple(range(image.ndim)) if axes is None else (axes,)
    convolve = partial(cupyx.scipy.signal.fftconvolve, mode="valid", axes=along)
    centred, ones = template - template.mean(along, keepdims=True), cupy.ones_like(template)
    taps = math.prod(template.shape[axis] for axis in along)
    energies = convolve(image * image, ones) - convolve(image, ones) ** 2 / taps
    norms = (centred * centred).sum(along, keepdims=True)
    return convolve(image, cupy.flip(centred, along)) / cupy.sqrt(energies * norms)


def _nanconvolve(x: Any, kernel: Any) -> Any:
    convolve, is_missing = partial(cupyx.scipy.signal.fftconvolve, mode="same"), cupy.isnan(x)
    weights = convolve((~is_missing).astype(x.dtype), kernel)
    return convolve(cupy.where(is_missing, 0, x), kernel) * kernel.sum() / weights


CUPYX = Library(
    cupyx.scipy.ndimage, cupyx.scipy.signal, _match_template, _nanconvolve, cupy.asarray
)


def _operands(row: ImageRow) -> tuple[Any, Any]:
    """Integers are small and positive, so that no library has to wrap a smoothed one."""
    function, is_exact = row.call.function, "int" in row.dtype

    def samples(shape: tuple[int, ...]) -> Any:
        rng = cupy.random.default_rng(0)
        if is_exact:
            return rng.integers(0, 256, shape, "uint8").astype(row.dtype)
        values = random_array(shape, row.dtype)
        if function == "nanconvolve":
            values[rng.random(shape) < _MISSING_SHARE] = cupy.nan
        return values

    x = laid_out(samples, row.shape, row.is_sliced)
    if function not in WITH_KERNEL:
        return x, None
    kernel = random_array(row.call.argument, "float32" if is_exact else row.dtype, 1)
    return x, kernel if function in ("match_template", "detect") else abs(kernel) / abs(
        kernel
    ).sum()


def image_trial(row: ImageRow, bandwidth: float) -> Trial:
    x, kernel = _operands(row)
    is_exact = x.dtype.kind in "iu"
    wide = (None if a is None else a.astype(cupy.result_type(a, float)) for a in (x, kernel))
    want = cupy.asarray(row.call.prepared(CUPYX, next(wide), next(wide))())
    # Each axis truncates integers, and may round them down once more.
    tolerance = 2 * x.ndim if is_exact else _TOLERANCES[x.real.dtype.name] * abs(want).max()
    return Trial(
        row.call.prepared(CUCONV, x, kernel),
        _peers(row, x, kernel),
        lambda got: bool(abs(cupy.asarray(got) - want).max() < tolerance),
        lambda plan: float((x.nbytes + want.size * x.itemsize) / bandwidth),
    )


def _peers(row: ImageRow, x: Any, kernel: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
    yield "cupyx", row.call.prepared(CUPYX, x, kernel)
    if x.dtype.kind != "f" or not importlib.util.find_spec("cucim"):  # Its results are floats.
        return
    from cucim.skimage import feature, filters

    function, argument, mode = row.call
    if function == "gaussian_filter":
        yield "cuCIM", partial(filters.gaussian, x, argument, mode=mode, preserve_range=True)
    elif function == "match_template":
        yield "cuCIM", partial(feature.match_template, x, kernel)
