"""`volterra_convolve`, which packs dense kernels and evaluates them in one call."""

from collections.abc import Sequence
from typing import Any

from cuconv._base.checks import as_count
from cuconv._base.spec import Array
from cuconv._interop.exchange import untraced
from cuconv._planning.run import run
from cuconv._volterra.kernels import as_band, check_list
from cuconv._volterra.op import DENSE_SERIES


@untraced
def volterra_convolve(
    x: Any,
    kernels: Sequence[Any],
    mode: str = "full",
    *,
    band: int | None = None,
    axis: int = -1,
    out: Array | None = None,
) -> Array:
    """Filter a signal by a Volterra series, with `x` zero outside its range::

        y[n] = k0 + sum_i k1[i] x[n-i] + sum_ij k2[i,j] x[n-i] x[n-j] + ...

    Parameters
    ----------
    x : array_like
        Axes other than `axis` are a batch.
    kernels : sequence of array_like or None
        Item p, for p from 0 to at most 8, has p axes. It need not be symmetric or square. The
        memory M is the longest axis of any.
    mode : {"full", "same", "valid", "causal"}
        As for a filter of M taps. "causal" is the first ``len(x)`` outputs of "full".
    band : int, optional
        Keep only the products whose largest and smallest lag differ by less than this.
    axis : int
        The axis of time.
    out : array, optional
        Receives the result.

    Returns
    -------
    array
        With the precision of `x` (float64 for integers), and complex if `x` or a kernel is. It is
        on the GPU if any argument is.

    See Also
    --------
    cuconv.volterra.Model.from_kernels : Packs the kernels once, for many calls.

    Examples
    --------
    >>> import cuconv
    >>> cuconv.volterra_convolve([1, 2, 3], [10, [1], [[0, 1], [0, 0]]], "causal")
    array([11., 14., 19.])
    """
    check_list(kernels)
    options = mode, as_band(band), as_count("axis", axis, least=None)
    return run(DENSE_SERIES, options, (x, *kernels), out)
