"""The public sparse functions. docs/sparse.md has the details."""

from typing import Any

from cuconv._base.checks import PerAxis, as_count
from cuconv._base.spec import Array
from cuconv._interop.exchange import exchanges, untraced
from cuconv._primitives.activation import as_activation
from cuconv._sparse.kernel_map import KernelMap, check_map, make_map


@exchanges("coords", "batch", "*out_coords")
def sparse_kernel_map(
    coords: Any,
    kernel_size: PerAxis,
    *,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    mode: str = "same",
    batch: Any = None,
    out_coords: Any = None,
) -> KernelMap:
    """Find the output sites of a sparse layer, and the input row under each of their taps.

    Tap `j` of output site `q` lies at ``q * stride + (j - (kernel_size - 1) // 2) * dilation``.
    Under mode="same", an axis without dilation whose kernel is at least its stride starts no
    earlier than ``q * stride - (kernel_size - stride)``, so that every input site is seen.
    If any array is on a GPU the map is built there, and the call waits for it.

    Parameters
    ----------
    coords : array_like of int
        ``(rows, D)`` with D from 1 to 6: distinct sites, in any order. They may be negative.
    kernel_size, stride, dilation : int or sequence of int
        One for all axes, or one for each.
    mode : {"same", "full"}
        "same" keeps the rows of `coords` at stride 1, and otherwise gives the sorted distinct
        ``coords // stride``. "full" gives every site that has an input under a tap, sorted.
    batch : array_like of int, optional
        One number for each row. Rows with different numbers are never neighbours, and sorting is by
        batch first.
    out_coords : array_like of int, optional
        The output sites, in place of those of `mode`. With `batch`, the pair ``(coords, batch)``.

    Returns
    -------
    KernelMap

    Raises
    ------
    ValueError, TypeError
        For a bad argument, a duplicate site, or a cloud whose bounding box has 2^63 sites or more.

    Examples
    --------
    >>> import cuconv
    >>> kmap = cuconv.sparse_kernel_map([[4], [-1], [5]], 2, stride=2)
    >>> kmap.out_coords.tolist(), kmap.neighbors.tolist()
    ([[-1], [2]], [[-1, 0], [1, 2]])
    """
    return make_map(coords, kernel_size, stride, dilation, mode, batch, out_coords)


@untraced
def sparse_conv(
    features: Any,
    weights: Any,
    kmap: KernelMap,
    *,
    bias: Any = None,
    flip: bool = False,
    method: str = "auto",
    parallel: int = 4,
    precision: str = "fp32",
    activation: str | tuple[str, float] | None = None,
    residual: Any = None,
    out: Array | None = None,
) -> Array:
    """Apply a convolutional layer to the features of a point cloud.

    With `j` running over the taps that have a neighbour::

        y[q] = bias + sum_j features[kmap.neighbors[j, q]] @ weights[j]

    Parameters
    ----------
    features : array_like
        ``(rows, in_channels)`` of float16, bfloat16, float32 or float64.
    weights : array_like
        ``(*kernel, in_channels, out_channels)``, of the same dtype.
    kmap : KernelMap
        Made for these rows and this kernel shape. ``kmap.T`` gives the transposed layer.
    bias : array_like, optional
        ``(out_channels,)``, of the same dtype.
    flip : bool
        Reverse the taps, which turns the correlation into a convolution.
    method : {"auto", "fused", "staged"}
        On a GPU: one kernel with no buffers; or gather, GEMMs and scatter; or whichever should be
        faster. Each gives the same bits on every run.
    parallel : int
        The streams over which "staged" spreads its GEMMs. It does not change the result.
    precision : {"fp32", "tf32"}
        "tf32" lets a GPU round float32 operands to 11 bits. Other dtypes ignore it.
    activation, residual
        As for `conv_nd`.
    out : array, optional
        Receives the result. It may overlap an input.

    Returns
    -------
    array
        ``(outputs, out_channels)``, on the GPU if the map or any array is.

    Examples
    --------
    >>> import cuconv
    >>> kmap = cuconv.sparse_kernel_map([[0], [1], [5]], 3)
    >>> cuconv.sparse_conv([[1.0], [2.0], [4.0]], [[[100.0]], [[10.0]], [[1.0]]], kmap).ravel()
    array([ 12., 120.,  40.])
    """
    check_map(kmap)
    options = bool(flip), method, precision, as_count("parallel", parallel)
    return kmap._op((*options, as_activation(activation)), (features, weights, bias, residual), out)
