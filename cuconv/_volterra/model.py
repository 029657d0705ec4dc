"""A series given by its terms and their coefficients."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuconv._base.dtypes import FLOAT64, DType, transform_dtype
from cuconv._interop.arrays import as_array, on_device
from cuconv._interop.exchange import current_origin, exchanges
from cuconv._interop.origin import Keeper
from cuconv._planning.operands import Shape
from cuconv._runtime.device import Array, Device
from cuconv._volterra import gpu, planner
from cuconv._volterra import host as _cpu
from cuconv._volterra.codegen import Program
from cuconv._volterra.dispatch import check_call
from cuconv._volterra.kernels import as_kernels
from cuconv._volterra.nest import Nest
from cuconv._volterra.packing import arrange, symmetrise
from cuconv._volterra.precision import coefficients_need_double
from cuconv._volterra.problem import Problem, check_numbers
from cuconv._volterra.series import Series, factors_of, listed_series, terms_of
from cuconv._volterra.terms import Term, as_terms

MODES = ("causal", "valid", "full")


class Model(Keeper):
    """The series ``y[n] = sum_t coefficients[t] * terms[t]``, to be called on signals.

    It copies its coefficients, and never changes. Threads and streams may share one. If the
    coefficients are on a GPU, making the model waits for them, and every call runs there. A model
    whose terms would cancel or overflow in float32 works in float64, and rounds its result once.

    Parameters
    ----------
    terms : iterable of Term
    coefficients : array_like
        One number for each term.

    Examples
    --------
    >>> from cuconv.volterra import Model, Term
    >>> model = Model([Term([0]), Term([0], abs_lags=[1])], [1.0, 0.5])
    >>> model([1.0, -2.0, 4.0])
    array([ 1., -3.,  8.])
    >>> model.span
    (1, 0)
    """

    @exchanges("coefficients")
    def __init__(self, terms: Iterable[Term], coefficients: Any) -> None:
        terms = as_terms(terms)
        coefficients, device = as_array("coefficients", coefficients)
        check_numbers("coefficients", coefficients.dtype, on_gpu=False)
        if coefficients.shape != (len(terms),):
            raise ValueError(
                f"coefficients has shape {coefficients.shape}, but {len(terms)} terms need "
                f"({len(terms)},)."
            )
        host = _on_host(coefficients, device)
        series, which = listed_series(factors_of(terms))
        sums = np.zeros(series.size, _wide(host.dtype))
        np.add.at(sums, which, host.astype(sums.dtype))  # A term may be listed twice.
        self._keep(series, sums, host, device)
        self.terms = terms

    @classmethod
    @exchanges("*kernels")
    def from_kernels(cls, kernels: Sequence[Any], *, band: int | None = None) -> "Model":
        """The model of `volterra_convolve`'s kernels, with one term for each distinct product.

        Examples
        --------
        >>> from cuconv.volterra import Model
        >>> model = Model.from_kernels([None, None, [[1, 2], [3, 4]]])
        >>> [term.lags for term in model.terms], model.coefficients.tolist()
        ([(0, 0), (0, 1), (1, 1)], [1.0, 5.0, 4.0])
        """
        dense = as_kernels(kernels, band)
        dense.check_dtypes(on_gpu=dense.device is not None)
        arrays = [
            None if array is None else _on_host(array, place)
            for array, place in zip(dense.arrays, dense.places, strict=True)
        ]
        dtype = _wide(*(array.dtype for array in arrays if array is not None))
        sums = symmetrise(dense.series, arrays, dtype)
        model = cls.__new__(cls)
        model._keep(dense.series, sums, sums, dense.device)
        return model

    def _keep(
        self, series: Series, sums: NDArray[Any], given: NDArray[Any], device: Device | None
    ) -> None:
        self._series, self._sums, self._origin = series, sums, current_origin()
        self._coefficients: Array = given
        if device is not None:
            with device.make_current():
                self._coefficients = device.upload(given, wait=True)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return terms_of(self._series.factors())

    @cached_property
    def _needs_double(self) -> bool:
        """`fit` sets this if its own signal shows the need."""
        return coefficients_need_double(self._series.factors(), self._sums)

    @property
    @exchanges("self")
    def coefficients(self) -> Array:
        """A copy, on the device that they came from. To change them, make another model."""
        _, device = as_array("coefficients", self._coefficients)
        with on_device(device):
            return self._coefficients.copy()

    @property
    def span(self) -> tuple[int, int]:
        """``(past, future)``: the largest lag and minus the smallest, each at least 0."""
        return self._series.span

    def __repr__(self) -> str:
        return f"<Model of {len(self._coefficients):,} terms, span {self.span}>"

    @exchanges("x", "self", "out")
    def __call__(
        self, x: Any, mode: str = "causal", *, axis: int = -1, out: Array | None = None
    ) -> Array:
        """The series along `axis` of `x`, which is zero outside its range.

        Parameters
        ----------
        mode : {"causal", "valid", "full"}
            The outputs are at ``n = 0..len-1``, reading ahead for negative lags; at
            ``past..len-1-future``, which read no padding; or at ``-future..len-1+past``.
        x, axis, out
            As for `volterra_convolve`, whose dtypes the result has too.
        """
        _, place = as_array("coefficients", self._coefficients)
        call = check_call(x, mode, MODES, axis, out, self.span, self._sums.dtype.kind == "c", place)
        problem, device = call.problem, call.device
        if problem.sum_dtype.char in "fF" and self._needs_double:
            problem = problem._replace(in_double=True)
        if device is None:
            return call.finish_on_host(_cpu.evaluate(problem, self._series, self._sums, call.x))

        def fill(x: Array, y: Array) -> None:
            evaluate, packed = prepared(self, device, problem, x.strides, y.strides)
            evaluate(x, packed, y)

        with device.make_current():
            return call.run_on_gpu(fill)


@lru_cache(maxsize=128)
def prepared(
    model: Model, device: Device, problem: Problem, x_strides: Shape, y_strides: Shape
) -> tuple[gpu.Evaluate, Array]:
    plan = planner.choose(problem, model._series, device.limits)
    packed = _packed(model, device, plan.arrangement, problem.sum_dtype)
    return gpu.prepare(device, plan, x_strides, y_strides), packed


@lru_cache(maxsize=32)
def _packed(model: Model, device: Device, arrangement: Nest | Program, dtype: DType) -> Array:
    """One copy on the card serves signals of every length."""
    host = arrange(arrangement.size, arrangement.slots(), model._sums, dtype)
    return device.upload(host, wait=True)


def _on_host(array: Array, device: Device | None) -> NDArray[Any]:
    """A private copy."""
    if device is None:
        return np.array(array, array.dtype.newbyteorder("="))
    with device.make_current():
        return device.download(array)


def _wide(*dtypes: DType) -> DType:
    return transform_dtype(FLOAT64, *dtypes)
