"""The public lookup-table function. docs/lut.md has the details."""

from collections.abc import Sequence
from typing import Any

from cuconv._base.checks import PerAxis
from cuconv._base.spec import Array
from cuconv._interop.exchange import untraced
from cuconv._layers.problem import checked_options
from cuconv._lut.op import run_on_raw_table
from cuconv._lut.table import LookupTable, names_for


@untraced
def lut_conv(
    x: Any,
    weight: Any,
    table: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: str | int | Sequence[PerAxis] = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    encoding: str | tuple[str, str] | None = None,
    inv_scale: Any = None,
    out: Array | None = None,
) -> Array:
    """Apply `conv_nd` with each product ``w * x`` replaced by ``table[code(w), code(x)]``.

    Operands outside their encoding's range are clamped. Padding is the value 0, and is looked up
    like any other. The sums are exact at any depth. A NaN makes NaN of the outputs that it takes
    part in.

    Parameters
    ----------
    x, weight : array_like
        Shaped as for `conv_nd`. Both hold integers, or both hold floats.
    table : array_like or LookupTable
        Whole numbers of up to 32 bits, ``2**b`` square with b from 1 to 8. The weight picks the
        row. Make a `LookupTable` of one that is used again: it may then run far faster.
    bias : array_like, optional
        ``(out_channels,)``, converted to the result's dtype. Integer operands need integers.
    stride, padding, dilation, groups
        As for `conv_nd`.
    encoding : {"twos_complement", "unsigned", "offset", "sign_magnitude"}
        Or a pair for x and weight.
        The code of v is ``v mod 2**b``, v, ``v + 2**(b - 1)``, or ``abs(v)`` with the entry taken
        times ``sign(v)``. int8 defaults to the first and uint8 to the second. A `LookupTable` has
        its own.
    inv_scale : float, or a pair for x and weight
        Steps per unit, which floats need: v becomes ``round(v * inv_scale)``, with halves away from
        zero. The second of a pair may have a value for each output channel.
    out : array, optional
        Receives the result.

    Returns
    -------
    array
        Shaped and laid out as for `conv_nd`. Integers give their int64 sum plus the bias. Floats
        give the sum over both scales, plus the bias, in the dtype of `x`.

    Examples
    --------
    A 2-bit multiplier that gives 7 for 3 times 3:

    >>> import cuconv
    >>> table = [[0, 0, 0, 0], [0, 1, 2, 3], [0, 2, 4, 6], [0, 3, 6, 7]]
    >>> cuconv.lut_conv([[1, 2, 3, -3]], [[[3]]], table, encoding="sign_magnitude")
    array([[ 3,  6,  7, -7]])
    >>> cuconv.lut_conv([[0.5, 1.0, 1.5]], [[[1.5]]], table, encoding="unsigned", inv_scale=2)
    array([[0.75, 1.5 , 1.75]])
    """
    options = checked_options(False, stride, padding, 0, dilation, groups, "zeros", "fp32")
    names = names_for(table, encoding)
    if isinstance(table, LookupTable):
        return table._op((x, weight, None, bias), options, names, inv_scale, out)
    return run_on_raw_table(x, weight, table, bias, (options, names, inv_scale), out)
