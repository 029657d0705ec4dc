"""`Epilogue`, which dense, sparse and lookup-table layers share."""

from typing import NamedTuple

from cuconv._runtime.program import Buffer
from cuconv._runtime.structs import Struct


class Epilogue(NamedTuple):
    """What a layer adds to its sums. The stride counts bytes, and is None without a bias."""

    bias_stride: int | None = None

    @classmethod
    def of(cls, bias: Buffer | None) -> "Epilogue":
        return cls(bias.spec.strides[0] if bias else None)

    @property
    def struct(self) -> Struct:
        """`Epilogue` of common/epilogue.cuh."""
        return Struct(bias_stride=self.bias_stride or 0, has_bias=self.bias_stride is not None)
