"""Describes an array to Hopper's TMA, with the boxes of it that common/tma.cuh loads."""

from typing import NamedTuple

from cuconv._base.dtypes import DType

MAP_RANK = 5
MAP_BYTES = 128
MAX_BOX_SPAN = 256  # This limit holds on any axis, and counts the elements that a box steps over.
MAX_BOX_STEP = 8
MAX_STRIDE_BYTES = 2**40
# By the spatial axes of an im2col map, how many values a bound or a tap's offset can take.
IM2COL_REACH = {1: 2**16, 2: 2**8, 3: 2**5}


class TensorMap(NamedTuple):
    """All but the array's address. Axes are outermost first, and the last is contiguous.

    A box arrives as rows of the last axis, swizzled to their length of 32, 64 or 128 bytes. The
    first element and the strides must be aligned to 16 bytes.

    An *im2col* map has an axis of images, up to three spatial ones, and the channels. Its box is
    `box[0]` windows in their order as outputs. Along a spatial axis of n samples, the windows begin
    `steps` apart from `lower` on, and before `n + upper`.
    """

    dtype: DType
    offset: int  # The offset and the strides count bytes.
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # The last axis has no stride here.
    box: tuple[int, ...]  # The elements that are loaded.
    steps: tuple[int, ...]  # The loaded elements lie this far apart.
    tf32: bool  # Whether float32 is rounded on its way.
    lower: tuple[int, ...] = ()
    upper: tuple[int, ...] = ()

    @property
    def spans(self) -> tuple[int, ...]:
        return tuple(side * step for side, step in zip(self.box, self.steps, strict=True))
