"""`LookupTable`, and the checks of a table."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import is_float
from cuconv._base.once import once
from cuconv._interop.arrays import as_array
from cuconv._interop.exchange import exchanges
from cuconv._interop.handles import make_handle
from cuconv._interop.origin import HOST, Keeper
from cuconv._lut.encoding import Encoding, as_names
from cuconv._lut.factor import Term, factor
from cuconv._planning.operands import Form
from cuconv._runtime.device import Array, Device

_SIDES = [2**bits for bits in range(1, 9)]
_ENTRY_DTYPES = [np.iinfo(name) for name in ("int16", "uint16", "int32", "uint32")]


class Table(NamedTuple):
    """A checked table of at most 32 bits."""

    entries: Array
    device: Device | None
    terms: list[Term] | None = None
    derived: dict[Hashable, Any] | None = None  # Only a `LookupTable` keeps its forms on a card.

    @property
    def form(self) -> Form:
        return self.entries.shape, self.entries.dtype

    def derive(self, device: Device, key: Hashable, make: Callable[[], Any]) -> Any:
        """`make()`. If it is to be kept, the first use waits, so that any stream may follow."""

        def make_and_wait() -> Any:
            made = make()
            device.synchronize()
            return made

        return make() if self.derived is None else once(self.derived, (device, key), make_and_wait)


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

    __slots__ = ("_handle", "_names", "_table")
    _origin = HOST  # Its entries are there, wherever they came from.

    @exchanges("table")
    def __init__(self, table: Any, encoding: str | tuple[str, str]) -> None:
        self._names = as_names(encoding)
        entries, device = _as_entries(table)
        entries = _narrowed(_on_host(entries, device))
        x, weight = (Encoding(name, len(entries)) for name in self._names)
        terms = factor(in_order(entries, x, weight), (weight.by_magnitude, x.by_magnitude))
        self._table = Table(entries, None, terms, {})
        self._handle = make_handle(self._table)

    def __repr__(self) -> str:
        entries, terms = self._table.entries, self._table.terms
        names = " by ".join(dict.fromkeys(self._names))
        form = f"{len(terms)} term{'s' * (len(terms) > 1)}" if terms else "no short form"
        return f"<LookupTable of {len(entries)}x{len(entries)} {entries.dtype}, {names}, {form}>"

    def __deepcopy__(self, memo: object) -> "LookupTable":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds only the arguments, and nothing of the cards or of the analysis."""
        return LookupTable, (self._table.entries, self._names)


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


def as_table(table: Any) -> Table:
    """A raw one of floats or of 64 bits on a GPU is fetched, to see whether its values fit."""
    if isinstance(table, LookupTable):
        return table._table
    entries, device = _as_entries(table)
    if device is None:
        return Table(_narrowed(entries), None)
    if entries.itemsize == 8 or is_float(entries.dtype):
        narrow = _narrowed(_on_host(entries, device))
        with device.make_current():
            entries = device.upload(narrow)
    return Table(entries, device)


def in_order(entries: NDArray[Any], x: Encoding, weight: Encoding) -> NDArray[np.int64]:
    return x.in_order(weight.in_order(entries.astype(np.int64)).T).T


def _as_entries(table: Any) -> tuple[Array, Device | None]:
    entries, device = as_array("table", table)
    if entries.dtype.kind not in "iu" and not is_float(entries.dtype):
        raise TypeError(
            f"table must hold whole numbers of up to 32 bits; got dtype {entries.dtype}."
        )
    if entries.ndim != 2 or entries.shape[0] != entries.shape[1]:
        raise ValueError(
            f"table must be square, with a row for each code of the weights and a column for each "
            f"code of x; got shape {entries.shape}."
        )
    if len(entries) not in _SIDES:
        raise ValueError(
            f"the side of table must be a power of two from 2 to 256; got shape {entries.shape}."
        )
    return entries, device


def _on_host(entries: Array, device: Device | None) -> Array:
    if device is None:
        return entries
    with device.make_current():
        return device.download(entries)


def _narrowed(entries: NDArray[Any]) -> NDArray[Any]:
    """A copy in the fewest planes of 16 bits."""
    if is_float(entries.dtype):
        entries = entries.astype(np.float64)
        if not (is_whole := np.isfinite(entries) & (entries == np.trunc(entries))).all():
            raise ValueError(
                f"table must hold whole numbers; got {entries[~is_whole][0]}. Scale it, and round."
            )
    least, greatest = int(entries.min()), int(entries.max())
    for held in _ENTRY_DTYPES:
        if held.min <= least and greatest <= held.max:
            return entries.astype(held.dtype, order="C")
    raise ValueError(
        f"table holds values from {least} to {greatest}, but must fit int32 or uint32. "
        "Scale it down, or split it into two tables and add their results."
    )
