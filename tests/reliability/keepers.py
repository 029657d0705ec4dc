"""The objects that keep memory on a GPU. Each maker gives a call that uses a new one."""

from functools import partial

import numpy as np

import cuconv
from cuconv import volterra
from tests.data import random_array
from tests.interop.kinds import COORDS, LINE, SAMPLES, TABLE, TAPS, TERMS, WEIGHT, floats


def _filter(put, method):
    return partial(cuconv.Filter(floats(200), method=method), put(floats(3000)))


def _model(put):
    return partial(volterra.Model(TERMS, TAPS), put(LINE))


def _table(put, entries):
    x, weight = put(random_array((3, 9), "int8")), put(random_array((3, 3, 2), "int8"))
    return partial(cuconv.lut_conv, x, weight, cuconv.LookupTable(entries, "twos_complement"))


def _map(put, method="fused", on_host=False, transposed=False):
    kmap = cuconv.sparse_kernel_map(COORDS if on_host else put(COORDS), 2)
    layer = partial(cuconv.sparse_conv, put(floats(5, 3)), put(floats(2, 2, 3, 3)), method=method)
    return lambda: layer(kmap.T if transposed else kmap)


KEEPERS = {
    "Filter, direct": partial(_filter, method="direct"),
    "Filter, fft": partial(_filter, method="fft"),
    "Model": _model,
    "LookupTable": partial(_table, entries=TABLE),
    "LookupTable of one term": partial(_table, entries=np.outer(*[np.arange(256) % 100] * 2)),
    "KernelMap from the host": partial(_map, on_host=True),
    "KernelMap, staged": partial(_map, method="staged"),
    "KernelMap, transposed": partial(_map, transposed=True),
}


def _function(function, *arrays, **options):
    return lambda put: partial(function, *map(put, arrays), **options)


def _series(put):
    return partial(cuconv.volterra_convolve, put(LINE), [None, put(TAPS), put(floats(5, 5))])


# These and the functions that keep only their plans' tables.
WARM_CALLS = KEEPERS | {
    "convolve": _function(cuconv.convolve, floats(3000), floats(200), method="fft"),
    "convolve by cuFFT": _function(cuconv.fftconvolve, floats(5, 6, 4, 7), floats(2, 3, 2, 3)),
    "resample_poly": _function(cuconv.resample_poly, LINE, up=3, down=2),
    "lfilter": lambda put: partial(cuconv.signal.lfilter, [1], [1, -0.5], put(floats(3000))),
    "filtfilt by gust": lambda put: partial(
        cuconv.signal.filtfilt, [1], [1, -0.5], put(floats(300)), method="gust"
    ),
    "decimate": _function(cuconv.signal.decimate, LINE, q=2, ftype="fir"),
    "gaussian_filter": _function(cuconv.ndimage.gaussian_filter, floats(9, 99), sigma=(1, 11)),
    "match_template": _function(cuconv.match_template, floats(300), TAPS),
    "nanconvolve": _function(cuconv.nanconvolve, floats(300), TAPS),
    "conv_nd": _function(cuconv.conv_nd, floats(2, 16, 9, 9), floats(16, 16, 3, 3)),
    "conv_transpose_nd": _function(cuconv.conv_transpose_nd, SAMPLES, WEIGHT, stride=3),
    "volterra_convolve": _series,
}
