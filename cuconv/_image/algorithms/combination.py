"""`Combination` of image/combination.cuh, and the launch of image/combine_sums.cu."""

from typing import NamedTuple

from cuconv._base.dtypes import DType
from cuconv._image.algorithms.windows import elements_of, launch_over
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import Buffer
from cuconv._runtime.sources import template
from cuconv._runtime.structs import Struct


class Rounding(NamedTuple):
    """A bound on the error of a sum that is truncated."""

    relative: float = 0.0
    absolute: float = 0.0

    @property
    def struct(self) -> Struct:
        return Struct(**self._asdict())


_EXACT = Rounding()


class Combination(NamedTuple):
    """How a launch's terms enter its output. By default they replace it."""

    adds: bool = False
    squares: bool = False
    roots: bool = False

    def spelling(self, dtype: DType, sum_dtype: DType) -> str:
        return template("Combination", dtype, sum_dtype, *self)

    def bind(self, build: Builder, sums: Buffer, y: Buffer, rounding: Rounding = _EXACT) -> None:
        """The sums are dense."""
        dtypes = sums.spec.dtype, y.spec.dtype
        kernel = "image/combine_sums.cu", *dtypes, self.spelling(*dtypes[::-1])
        launch_over(build, kernel, elements_of(y), sums, y, rounding.struct)
