"""`Epilogue`, which dense, sparse and lookup-table layers share."""

from typing import NamedTuple

from cuconv._base.dtypes import sum_dtype
from cuconv._base.spec import VECTOR_BYTES, ArraySpec, HostArray
from cuconv._primitives.activation import IDENTITY, Activation
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import Buffer
from cuconv._runtime.sources import Kernel, template
from cuconv._runtime.strided_copy import Strided, copy
from cuconv._runtime.structs import Struct


class Addends(NamedTuple):
    """What a layer adds to its sums. A kernel never reads one that its `Epilogue` lacks."""

    bias: Buffer
    residual: Buffer

    @classmethod
    def of(cls, bias: Buffer | None, residual: Buffer | None, stand_in: Buffer) -> "Addends":
        return cls(bias or stand_in, residual or stand_in)


class Epilogue(NamedTuple):
    """What a layer does to its sums. The stride counts bytes, and is None without a bias."""

    bias_stride: int | None = None
    activation: Activation = IDENTITY
    has_residual: bool = False

    @classmethod
    def of(
        cls, bias: Buffer | None, activation: Activation = IDENTITY, residual: Buffer | None = None
    ) -> "Epilogue":
        return cls(bias.spec.strides[0] if bias else None, activation, residual is not None)

    def __bool__(self) -> bool:
        return self != Epilogue()

    @property
    def after_bias(self) -> "Epilogue":
        return self._replace(bias_stride=None)

    @property
    def output_op(self) -> str:
        """`OutputOp` of common/epilogue.cuh."""
        return template("OutputOp", self.activation.spelling, self.has_residual)

    @property
    def struct(self) -> Struct:
        """`Epilogue` of common/epilogue.cuh."""
        stride, has_bias = self.bias_stride or 0, self.bias_stride is not None
        return Struct(bias_stride=stride, slope=self.activation.slope, has_bias=has_bias)


def check_residual(residual: ArraySpec | None, y: ArraySpec) -> None:
    if residual and residual.shape != y.shape:
        raise ValueError(
            f"residual has shape {residual.shape}, but the result has {y.shape}. Broadcast it to "
            "that shape, or pass one value for each channel as the bias."
        )
    if residual and residual.dtype.newbyteorder("=") != y.dtype:
        raise TypeError(
            f"residual has dtype {residual.dtype}, but the result has {y.dtype}. Convert residual."
        )


def laid_out_as(build: Builder, residual: Buffer | None, y: Buffer) -> Buffer | None:
    """The residual with the strides and the alignment of y, which is a copy if it has to be."""
    if residual is None:
        return None
    misalignment = y.spec.misalignment
    if residual.spec.misalignment == misalignment and y.spec.has_strides_of(residual.spec):
        return residual.viewed(y.spec)
    low, high = y.spec.bounds
    start = (misalignment + low) % VECTOR_BYTES - low
    target = build.scratch(start + high).part(start, high).viewed(y.spec)
    build.plan = "copy of the residual"
    copy(build, residual, target)
    return target


def apply_epilogue(
    build: Builder, epilogue: Epilogue, channel_axis: int, sums: Buffer, addends: Addends, y: Buffer
) -> None:
    """Adds common/apply_epilogue.cu to a program, after a kernel that leaves this much undone."""
    if not epilogue:
        return
    step, axes = epilogue.bias_stride or 0, range(len(y.spec.shape))
    arrays = Strided.of(y.spec, sums.spec.strides, tuple(step * (a == channel_axis) for a in axes))
    types = sums.spec.dtype, y.spec.dtype, sum_dtype(y.spec.dtype), epilogue.output_op
    kernel = Kernel.instance("common/apply_epilogue.cu", *types, len(arrays.axes), arrays.is_wide)
    build.launch(kernel, arrays.grid, y, sums, *addends, arrays.struct, epilogue.struct)


def without_products(
    build: Builder, epilogue: Epilogue, channel_axis: int, addends: Addends, y: Buffer
) -> None:
    """Give every output the value that it has if no tap reaches it."""
    step, axes = epilogue.bias_stride or 0, range(len(y.spec.shape))
    spread = ArraySpec(y.spec.shape, y.spec.dtype, tuple(step * (a == channel_axis) for a in axes))
    build.plan = "outputs that no tap reaches"
    copy(build, addends.bias.viewed(spread), y, has_source=epilogue.bias_stride is not None)
    apply_epilogue(build, epilogue.after_bias, channel_axis, y, addends, y)


def finished(sums: HostArray, activation: Activation, *addends: HostArray | None) -> HostArray:
    """The epilogue on the host. It overwrites the sums, to whose shape the addends broadcast."""
    for addend in addends:
        if addend is not None:
            sums += addend.astype(sums.dtype, copy=False)
    return activation.on_host(sums)
