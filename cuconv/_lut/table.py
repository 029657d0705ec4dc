"""`LookupTable`."""

from typing import Any

from cuconv._interop.adapter import HOST, Keeper
from cuconv._interop.arrays import to_host
from cuconv._interop.exchange import exchanges
from cuconv._interop.handles import make_handle
from cuconv._lut.encoding import Encoding, as_names
from cuconv._lut.entries import as_entries, in_order, narrowed
from cuconv._lut.factor import factor
from cuconv._lut.op import LookupLayer
from cuconv._runtime.memory import Table


class LookupTable(Keeper):
    """A multiplier's table, analysed once for `lut_conv`.

    It looks for an exact form ``table = sum_r scale_r * outer(u_r, v_r)`` with few terms and 8-bit
    vectors, and checks that against every entry. A GPU can then run a layer on its tensor cores,
    with the same result to the bit. Layers, threads and streams may share one `LookupTable`.

    Parameters
    ----------
    table : array_like
        As for `lut_conv`. It is copied, which waits for the GPU if it is on one.
    encoding : str or pair of str
        As for `lut_conv`.

    Examples
    --------
    >>> import numpy as np
    >>> from cuconv import LookupTable
    >>> codes = np.arange(256)
    >>> LookupTable(np.outer(codes & ~3, codes) + 2, "unsigned")
    <LookupTable of 256x256 uint16, unsigned, 2 terms>
    """

    __module__ = "cuconv"
    __slots__ = ("_handle", "_names", "_op")
    _origin = HOST  # The entries are kept on the host, wherever they came from.

    @exchanges("table")
    def __init__(self, table: Any, encoding: str | tuple[str, str]) -> None:
        self._names = as_names(encoding)
        entries, device = as_entries(table)
        entries = narrowed(to_host(entries, device))
        x, weight = (Encoding(name, len(entries)) for name in self._names)
        terms = factor(in_order(entries, x, weight), (weight.by_magnitude, x.by_magnitude))
        self._op = LookupLayer(Table.of(entries), terms or [])
        self._handle = make_handle(self._op)

    def __repr__(self) -> str:
        entries, terms = self._op.entries.host, self._op.terms
        names = " by ".join(dict.fromkeys(self._names))
        form = f"{len(terms)} term{'s' * (len(terms) > 1)}" if terms else "no short form"
        return f"<LookupTable of {len(entries)}x{len(entries)} {entries.dtype}, {names}, {form}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds only the arguments, and nothing of the GPUs or of the analysis."""
        return LookupTable, (self._op.entries.host, self._names)


def names_for(table: Any, encoding: Any) -> tuple[str, str] | None:
    """The encodings of a call, unless they are left to the dtypes."""
    names = None if encoding is None else as_names(encoding)
    if not isinstance(table, LookupTable):
        return names
    if names is not None and names != table._names:
        raise ValueError(
            f"encoding={encoding!r} differs from that of {table!r}. Leave encoding out, or make "
            "another LookupTable."
        )
    return table._names
