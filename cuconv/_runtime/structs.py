"""The bytes of the numbers and C structs that kernels take by value."""

import struct
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cuconv._base.symbolic import Size, value_of

_CODES = {bool: struct.Struct("?"), int: struct.Struct("q"), float: struct.Struct("d")}


# A field that depends on a call's lengths has an offset, a format and a symbolic value.
Varying: TypeAlias = list[tuple[int, struct.Struct, Size]]


class _Narrow(NamedTuple):
    """A symbolic size in a field of 32 bits."""

    size: Size
    code: struct.Struct


class Struct:
    """A C struct. The keywords are its fields, under the names and in the order of the kernel's.

    A Python int is an `index_t`, a float a `double`, and a list an array. NumPy's scalars give the
    other types. The emulator checks each field's offset and size against the kernel's declaration.
    """

    __slots__ = ("alignment", "content", "fields", "offsets", "varying")

    def __init__(self, **fields: Any) -> None:
        self.fields = fields
        self.content, self.alignment, self.varying, self.offsets = _laid_out(fields.values())


def encode(value: Any) -> tuple[bytes, int, Varying]:
    """A value's bytes, their alignment, and the parts of them that vary."""
    if code := _CODES.get(kind := type(value)):
        return code.pack(value), code.size, []
    if kind is Struct:
        return value.content, value.alignment, value.varying
    if kind is list:
        return _laid_out(value)[:3]
    if kind is Size or kind is _Narrow:
        size, code = (value, _CODES[int]) if kind is Size else value
        return code.pack(value_of(size)), code.size, [(0, code, size)]
    return value.tobytes(), value.dtype.alignment, []


def _laid_out(values: Iterable[Any]) -> tuple[bytes, int, Varying, list[int]]:
    """What `encode` gives for these values in turn, and the offset of each."""
    content, widest, varying, offsets = b"", 1, [], []
    for part, alignment, fields in map(encode, values):
        content += bytes(-len(content) % alignment)
        offsets.append(len(content))
        for offset, code, size in fields:
            varying.append((len(content) + offset, code, size))
        content, widest = content + part, max(widest, alignment)
    return content + bytes(-len(content) % widest), widest, varying, offsets


def ints(**fields: Any) -> dict[str, Any]:
    """Fields of the type `int`, or arrays of it."""
    return {name: _narrow(value, np.int32) for name, value in fields.items()}


def uints(**fields: Any) -> dict[str, Any]:
    return {name: _narrow(value, np.uint32) for name, value in fields.items()}


def uint(value: int) -> Any:
    return _narrow(value, np.uint32)


def _narrow(value: Any, kind: type[np.integer[Any]]) -> Any:
    if type(value) is Size:
        return _Narrow(value, struct.Struct(np.dtype(kind).char))
    return [_narrow(each, kind) for each in value] if type(value) in (tuple, list) else kind(value)


def divisors(**fields: int) -> dict[str, Struct]:
    return {name: divisor(value) for name, value in fields.items()}


def divisor(value: Any) -> Struct:
    """`Divisor` of common/divisor.cuh."""
    return _divisor.__wrapped__(value) if type(value) is Size else _divisor(value)


@lru_cache(maxsize=1024)
def _divisor(value: int) -> Struct:
    """The multiplier is 2^(32 + shift) / value, rounded up, without its leading bit."""
    shift = (value - 1).bit_length()
    multiplier = (1 << 32 + shift) // value + 1 - (1 << 32)
    return Struct(**uints(value=value, multiplier=multiplier, shift=shift))


def as_bytes(structs: list[Struct]) -> NDArray[np.uint8]:
    """An array of structs, for a table."""
    return np.frombuffer(b"".join(each.content for each in structs), np.uint8)
