"""Plain calls: those whose arrays are all on one card and need no copy.

Many a network's layers take the card less time than the general way takes the host, so a plain
call is checked and planned once, and then costs one lookup.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from cuconv._base.dtypes import DType
from cuconv._interop.arrays import is_aligned
from cuconv._interop.origin import signer_of
from cuconv._planning.operands import Form, Shape
from cuconv._runtime.device import ALREADY_CURRENT, Array, Device


class Signature(NamedTuple):
    """All that a plan may know of an array."""

    shape: Shape
    dtype: DType
    strides: Shape
    misalignment: int  # Of its address, from a multiple of the widest vector.

    @property
    def form(self) -> Form:
        return self.shape, self.dtype

    @property
    def layout(self) -> tuple[Shape, int]:
        return self.strides, self.misalignment


class PlainCalls:
    """Decorates `prepare(device, options, *signatures)`, which gives a function or None.

    That function may be handed tensors, so it may only index, assign to and launch on its arrays.
    With `any_rows`, the first array's shape lacks its first axis, and all lengths share a function.
    """

    def __init__(
        self, prepare: Callable[..., Callable[..., Any] | None], *, any_rows: bool = False
    ) -> None:
        self._prepare, self._any_rows = prepare, any_rows
        self._find = lru_cache(maxsize=1024)(self._prepare_if_plain)
        self.cache_clear = self._find.cache_clear

    def __call__(self, options: Hashable, arrays: Sequence[Array], *others: Any) -> Any:
        """`function(*others, *arrays)`, or None if the call is not plain."""
        kind: type = type(arrays[0])
        signed = map(signer_of(kind), arrays)
        found = self._find(options, *(_without_rows(*signed) if self._any_rows else signed))
        if found is None:
            return None
        device, function = found
        if (current := device.make_current()) is ALREADY_CURRENT:
            return function(*others, *arrays)
        with current:
            return function(*others, *arrays)

    def _prepare_if_plain(
        self, options: Hashable, *signed: Any
    ) -> tuple[Device, Callable[..., Any]] | None:
        if None in signed or len({each[0] for each in signed}) > 1:
            return None
        device, signatures = signed[0][0], [Signature(*each[1:]) for each in signed]
        if not all(is_aligned(s.misalignment, s.strides, s.dtype.itemsize) for s in signatures):
            return None
        with device.make_current():
            function = self._prepare(device, options, *signatures)
        return (device, function) if function else None


def _without_rows(first: Any, *others: Any) -> tuple[Any, ...]:
    if first is None:
        return (None,)
    device, shape, dtype, strides, misalignment = first
    return (device, shape[1:], dtype, strides, misalignment), *others
