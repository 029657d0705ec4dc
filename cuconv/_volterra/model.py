"""A series given by its terms and their coefficients."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cuconv._base.checks import as_count
from cuconv._base.dtypes import FLOAT64, DType, transform_dtype
from cuconv._base.spec import Array, HostArray
from cuconv._interop.adapter import Keeper, Origin
from cuconv._interop.arrays import as_array, on_device, spec_of, to_host
from cuconv._interop.exchange import current_origin, exchanges, untraced
from cuconv._planning.run import run
from cuconv._primitives.copying import readable
from cuconv._volterra.kernels import as_band, check_kernels, check_list
from cuconv._volterra.op import ModelSeries
from cuconv._volterra.packing import symmetrise
from cuconv._volterra.problem import check_numbers
from cuconv._volterra.series import Series, factors_of, listed_series, terms_of
from cuconv._volterra.terms import Term, as_terms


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

    __module__ = "cuconv.volterra"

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
        self._keep_terms(terms, to_host(coefficients, device), current_origin())

    def _keep_terms(self, terms: tuple[Term, ...], given: HostArray, origin: Origin) -> None:
        series, which = listed_series(factors_of(terms))
        sums = np.zeros(series.size, _wide(given.dtype))
        np.add.at(sums, which, given.astype(sums.dtype))  # A term may be listed twice.
        self._keep(series, sums, given, origin)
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
        check_list(kernels)
        placed = [
            (None, None) if k is None else as_array(f"kernels[{p}]", k)
            for p, k in enumerate(kernels)
        ]
        specs, origin = [None if k is None else spec_of(k) for k, _ in placed], current_origin()
        dense = check_kernels(specs, as_band(band), origin.device is not None)
        arrays = [None if k is None else to_host(k, place) for k, place in placed]
        sums = symmetrise(dense.series, arrays, _wide(*(spec.dtype for spec in specs if spec)))
        model = cls.__new__(cls)
        model._keep(dense.series, sums, sums, origin)
        return model

    def _keep(self, series: Series, sums: HostArray, given: HostArray, origin: Origin) -> None:
        self._op, self._origin = ModelSeries(series, sums, origin), origin
        self._coefficients = np.array(given, given.dtype.newbyteorder("="))

    def __getstate__(self) -> dict[str, Any]:
        return {
            "terms": self.terms,
            "coefficients": self._coefficients,
            "needs_double": self._op.needs_double,
            "place": self._origin.place,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._keep_terms(state["terms"], state["coefficients"], Origin.at(state["place"]))
        if "needs_double" in state:
            self._op.needs_double = state["needs_double"]

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return terms_of(self._op.series.factors())

    @property
    @exchanges("self")
    def coefficients(self) -> Array:
        """A copy, on the device that they came from. To change them, make another model."""
        with on_device(device := self._origin.device):
            return readable("coefficients", self._coefficients.copy(), None, device)

    @property
    def span(self) -> tuple[int, int]:
        """``(past, future)``: the largest lag and minus the smallest, each at least 0."""
        return self._op.series.span

    def __repr__(self) -> str:
        return f"<Model of {len(self._coefficients):,} terms, span {self.span}>"

    @untraced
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
        return run(self._op, (mode, as_count("axis", axis, least=None)), (x,), out)


def _wide(*dtypes: DType) -> DType:
    return transform_dtype(FLOAT64, *dtypes)
