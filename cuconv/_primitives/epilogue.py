"""`Epilogue`, which dense, sparse and lookup-table layers share."""

from typing import NamedTuple

from cuconv._base.dtypes import sum_dtype
from cuconv._primitives.activation import IDENTITY, Activation
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import Buffer
from cuconv._runtime.sources import Kernel
from cuconv._runtime.strided_copy import Strided
from cuconv._runtime.structs import Struct


class Epilogue(NamedTuple):
    """What a layer does to its sums. The stride counts bytes, and is None without a bias."""

    bias_stride: int | None = None
    activation: Activation = IDENTITY

    @classmethod
    def of(cls, bias: Buffer | None, activation: Activation = IDENTITY) -> "Epilogue":
        return cls(bias.spec.strides[0] if bias else None, activation)

    @property
    def struct(self) -> Struct:
        """`Epilogue` of common/epilogue.cuh."""
        stride, has_bias = self.bias_stride or 0, self.bias_stride is not None
        return Struct(bias_stride=stride, slope=self.activation.slope, has_bias=has_bias)


def apply_epilogue(
    build: Builder, epilogue: Epilogue, channel_axis: int, sums: Buffer, bias: Buffer, y: Buffer
) -> None:
    """Adds common/apply_epilogue.cu to a program, after a kernel that has no such epilogue."""
    step, axes = epilogue.bias_stride or 0, range(len(y.spec.shape))
    arrays = Strided.of(y.spec, sums.spec.strides, tuple(step * (a == channel_axis) for a in axes))
    kernel = Kernel.instance(
        "common/apply_epilogue.cu",
        *(sums.spec.dtype, y.spec.dtype, sum_dtype(y.spec.dtype), epilogue.activation.spelling),
        *(len(arrays.axes), arrays.is_wide),
    )
    build.launch(kernel, arrays.grid, y, sums, bias, arrays.struct, epilogue.struct)
