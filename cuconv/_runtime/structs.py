"""The bytes of the numbers and C structs that kernels take by value."""

import struct
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CODES = {bool: struct.Struct("?"), int: struct.Struct("q"), float: struct.Struct("d")}


class Struct:
    """A C struct. The keywords are its fields, under the names and in the order of the kernel's.

    A Python int is an `index_t`, a float a `double`, and a list an array. NumPy's scalars give the
    other types. The emulator checks each field's offset and size against the kernel's declaration.
    """

    __slots__ = ("alignment", "content", "fields", "offsets")

    def __init__(self, **fields: Any) -> None:
        content, self.offsets, self.alignment = b"", [], 1
        for value in fields.values():
            part, alignment = encode(value)
            content += bytes(-len(content) % alignment)
            self.offsets.append(len(content))
            content += part
            self.alignment = max(self.alignment, alignment)
        self.fields, self.content = fields, content + bytes(-len(content) % self.alignment)


def encode(value: Any) -> tuple[bytes, int]:
    """A value's bytes, and their alignment."""
    if code := _CODES.get(type(value)):
        return code.pack(value), code.size
    if type(value) is Struct:
        return value.content, value.alignment
    if type(value) is list:
        contents, alignments = zip(*map(encode, value), strict=True)
        return b"".join(contents), alignments[0]
    return value.tobytes(), value.dtype.alignment


def ints(**fields: Any) -> dict[str, Any]:
    """Fields of the type `int`, or arrays of it."""
    return {name: np.int32(value) for name, value in fields.items()}


def uints(**fields: Any) -> dict[str, Any]:
    return {name: np.uint32(value) for name, value in fields.items()}


def divisors(**fields: int) -> dict[str, Struct]:
    return {name: divisor(value) for name, value in fields.items()}


@lru_cache(maxsize=1024)
def divisor(value: int) -> Struct:
    """`Divisor` of common/divisor.cuh.

    The multiplier is 2^(32 + shift) / value, rounded up, without its leading bit.
    """
    shift = (value - 1).bit_length()
    multiplier = (1 << 32 + shift) // value + 1 - (1 << 32)
    return Struct(**uints(value=value, multiplier=multiplier, shift=shift))


def as_bytes(structs: list[Struct]) -> NDArray[np.uint8]:
    """An array of structs, for a table."""
    return np.frombuffer(b"".join(each.content for each in structs), np.uint8)
