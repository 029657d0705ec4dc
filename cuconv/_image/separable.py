"""The separable filters as one `Op`."""

from functools import partial
from typing import Any

import numpy as np

from cuconv._base.dtypes import BYTE, FLOAT32, DType, is_half, real_dtype
from cuconv._base.spec import ArraySpec
from cuconv._image import host
from cuconv._image.algorithms import boxes, convolution, separable
from cuconv._image.algorithms.combination import Combination
from cuconv._image.passes import Form, Symmetry, Term
from cuconv._image.stages import Fused, Stage, chains_of
from cuconv._planning.op import Op, Outputs
from cuconv._primitives.dense import dense_target
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.program import Buffer
from cuconv._signal.sums import Sums

_MOST_TAPS = 128  # An array has at most 64 axes, and each has two kinds of taps.


class _Separable(Op):
    """The options are a `Form`, and its taps are the last arrays.

    The second array is never read. It is there if the weights were on a GPU, to run there.
    """

    names, varying = ("input", "weights", *["taps"] * _MOST_TAPS), (0,)

    def check(self, form: Form, device: Device | None, *specs: Any) -> tuple[Form, Outputs]:
        return form, (ArraySpec.dense(specs[0].shape, form.dtype),)

    def host(self, form: Form, outputs: Any, *arrays: Any) -> Any:
        x, _, *taps = arrays
        return host.apply_separable(form, x, [getattr(each, "host", each) for each in taps])

    def bind(self, build: Builder, form: Form, *buffers: Any) -> None:
        x, _, *taps, y = buffers
        if not y.spec.shape:
            x, y = (each.shifted(0, (1,), (0,)) for each in (x, y))
        if x.spec.dtype.kind != "c":
            _bind_real(build, form, taps, x, y, form.fill.real)
        elif not form.is_magnitude:
            _bind_complex(build, form, taps, x, y)
        else:  # The square of a complex term mixes its parts.
            term = build.scratch(y.spec.copied())
            for index, each in enumerate(form.terms):
                _bind_complex(build, _with_one_term(form, each), taps, x, term)
                _combination(form, index, len(form.terms)).bind(build, term, y)


SEPARABLE = _Separable()


def _with_one_term(form: Form, term: Term) -> Form:
    return Form((term,), False, form.dtype, form.sum_dtype, form.fill, form.is_ordered)


def _combination(form: Form, index: int, count: int) -> Combination:
    return Combination(index > 0, form.is_magnitude, form.is_magnitude and index + 1 == count)


def _bind_complex(build: Builder, form: Form, taps: list[Buffer], x: Buffer, y: Buffer) -> None:
    """The parts are two channels, unless each has its own fill."""
    fills = form.fill.real, form.fill.imag
    for part in (0,) if fills[0] == fills[1] else (0, 1):
        views = (_parts(each, part, 2 if fills[0] == fills[1] else 1) for each in (x, y))
        with build.temporaries():
            _bind_real(build, form, taps, next(views), next(views), fills[part])


def _parts(array: Buffer, first: int, count: int) -> Buffer:
    shape, dtype, strides, _ = array.spec
    size = dtype.itemsize // 2
    view = array.shifted(first * size, (*shape, count), (*strides, size))
    return view.viewed(view.spec._replace(dtype=real_dtype(dtype)))


def _bind_real(
    build: Builder, form: Form, taps: list[Buffer], x: Buffer, y: Buffer, fill: float
) -> None:
    marches = partial(
        separable.marches, x=x.spec, y=y.spec, dtype=form.sum_dtype, limits=build.limits
    )
    chains = chains_of(form, separable.inner_axis(y.spec.shape), marches)
    dtype = working_dtype(y.spec.dtype, len(chains) == len(chains[0]) == 1)
    if dtype != y.spec.dtype:
        with dense_target(build, y, dtype) as target:
            _bind_real(build, form, taps, x, target, fill)
        return

    for index, chain in enumerate(chains):
        source = x
        for left, stage in zip(reversed(range(len(chain))), chain, strict=True):
            # Stages take turns at two arrays, of which y is one until it holds a term.
            is_final = left == 0 or (left % 2 == 0 and index == 0)
            target = y if is_final else build.scratch(y.spec.copied(), ("between", left % 2))
            combination = Combination() if left else _combination(form, index, len(chains))
            with build.temporaries():
                _bind_stage(build, form, stage, taps, (source, target), fill, combination)
            source = target


def working_dtype(dtype: DType, is_one_launch: bool) -> DType:
    """The real dtype of the passes and terms. SciPy holds those of a bool output as bytes."""
    if dtype == np.bool:
        return BYTE
    return FLOAT32 if is_half(dtype) and not is_one_launch else real_dtype(dtype)


def _bind_stage(
    build: Builder,
    form: Form,
    stage: Stage,
    taps: list[Buffer],
    arrays: tuple[Buffer, Buffer],
    fill: float,
    combination: Combination,
) -> None:
    if isinstance(stage, Fused):
        separable.bind(build, form, stage, taps, arrays, fill, combination)
    elif stage.symmetry is Symmetry.BOX:
        boxes.bind_means(build, stage, *arrays, fill)
    else:
        assert stage.operand is not None
        origins = {stage.axis: stage.first}
        sums = Sums(arrays[0], taps[stage.operand], origins, stage.boundary, fill, True)
        convolution.bind_sums(build, sums, arrays[1], form.sum_dtype, combination)
