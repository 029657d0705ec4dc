"""Lazy functions on Dask arrays of NumPy or CuPy chunks. docs/scale.md has the details."""

try:
    import dask.array
except ImportError as error:
    raise ImportError(
        'cuconv.dask needs Dask: pip install "dask[array]", or install cuconv with its extra, as '
        'in pip install ".[dask]".'
    ) from error

if getattr(dask.array, "array_expr_enabled", bool)():
    raise ImportError(
        "cuconv.dask builds graphs of the classic Dask array, and Dask's array.query-planning "
        "replaces that. Turn the option off."
    )

from cuconv.dask._filters import upfirdn, volterra_convolve
from cuconv.dask._images import gaussian_filter, uniform_filter
from cuconv.dask._signals import convolve, correlate

__all__ = [
    "convolve",
    "correlate",
    "gaussian_filter",
    "uniform_filter",
    "upfirdn",
    "volterra_convolve",
]
