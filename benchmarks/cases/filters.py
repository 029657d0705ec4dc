"""The calls of the filter rows. Each is the same text for SciPy, cupyx and cuconv."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.signal


class Design(NamedTuple):
    """A Butterworth filter, a windowed FIR filter, or an exponential average of this weight."""

    kind: str
    order: int
    cutoffs: tuple[float, ...]

    def __str__(self) -> str:
        names = {"butter": f"order {self.order * len(self.cutoffs)}", "average": "one pole"}
        return names.get(self.kind, f"{self.order + 1} taps")

    def coefficients(self, form: str) -> tuple[Any, ...]:
        cutoff = np.squeeze(self.cutoffs)
        if self.kind == "average":
            return [cutoff], [1, cutoff - 1]
        if self.kind == "fir":
            return scipy.signal.firwin(self.order + 1, cutoff), [1]
        band = "bandpass" if cutoff.ndim else "lowpass"
        designed = scipy.signal.butter(self.order, cutoff, band, output=form)
        return (designed,) if form == "sos" else designed


class FilterCall(NamedTuple):
    """A function of `scipy.signal`, or "whiten". `options` follow x, and a `design` precedes it."""

    function: str
    design: Design | None = None
    options: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"{self.function}, {self.design or ', '.join(map(str, self.options))}"

    def prepared(
        self, signal: Any, x: Any, axis: int, precision: Any, place: Callable[[Any], Any]
    ) -> Callable[[], Any]:
        """`place` takes each coefficient array, in this precision, to where `signal` wants it."""
        form = "ba" if self.function in ("lfilter", "filtfilt") else "sos"
        designed = self.design.coefficients(form) if self.design else ()
        coefficients = [place(np.array(each, precision)) for each in designed]
        if self.function != "whiten":
            function = getattr(signal, self.function)
            return partial(function, *coefficients, x, *self.options, axis=axis)
        channels, dtype = x.shape[1], np.result_type(x.dtype, precision)
        mixing = np.random.default_rng(0).standard_normal((channels, channels))
        tables = np.full((*self.options, 1), 1 / self.options[0]), mixing
        mean, matrix = (np.asarray(each.astype(dtype), like=x) for each in tables)
        return partial(whiten, signal, coefficients[0], x, mean, matrix)


def whiten(signal: Any, sos: Any, x: Any, mean: Any, matrix: Any) -> Any:
    """Before spike sorting: a band pass, a gain that follows each channel's level, and a mixing."""
    y = signal.sosfiltfilt(sos, x, axis=0)
    return y / signal.oaconvolve(abs(y), mean, "same", axes=0) @ matrix
