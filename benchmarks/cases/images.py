"""The calls of the image rows. Each is the same text for cuconv and for a peer."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import scipy.signal

import cuconv

BLOB_SIGMAS = 1, 1.6, 2.5, 4
WITH_KERNEL = "convolve", "correlate", "match_template", "nanconvolve", "detect"


class Library(NamedTuple):
    """`place` takes coefficients to where the library wants them."""

    ndimage: Any
    signal: Any
    match_template: Callable[..., Any]
    nanconvolve: Callable[..., Any]
    place: Callable[[Any], Any]


CUCONV = Library(
    cuconv.ndimage, cuconv.signal, cuconv.match_template, cuconv.nanconvolve, np.asarray
)


class ImageCall(NamedTuple):
    """A function of `ndimage` or of a `Library`, or the script "detect" or "blobs".

    The argument is the function's second, or else the shape of its kernel.
    """

    function: str
    argument: Any = None
    mode: str = "reflect"

    def __str__(self) -> str:
        argument = self.argument
        if self.function in WITH_KERNEL:
            argument = "x".join(map(str, argument))
        modes = [self.mode] * (self.mode != "reflect")
        return ", ".join(map(str, [self.function, *[argument] * (argument is not None), *modes]))

    def prepared(self, library: Library, x: Any, kernel: Any) -> Callable[[], Any]:
        if self.function == "detect":
            sos = scipy.signal.butter(4, (0.04, 0.3), "bandpass", output="sos").astype(x.dtype)
            return partial(detect, library, library.place(sos), x, kernel)
        if self.function == "blobs":
            return partial(blobs, library.ndimage, x)
        if self.function in library._fields:
            return partial(getattr(library, self.function), x, kernel)
        argument = kernel if self.function in WITH_KERNEL else self.argument
        arguments = () if argument is None else (argument,)
        return partial(getattr(library.ndimage, self.function), x, *arguments, mode=self.mode)


def detect(library: Library, sos: Any, x: Any, templates: Any) -> list[Any]:
    """A search for earthquakes: a band pass, and each template's scores over all the channels."""
    traces = library.signal.sosfilt(sos, x)
    return [library.match_template(traces, each, axes=1).sum(axis=0) for each in templates]


def blobs(ndimage: Any, x: Any) -> Any:
    """The strongest Laplacian among several scales."""
    return reduce(np.maximum, (ndimage.gaussian_laplace(x, sigma) for sigma in BLOB_SIGMAS))
