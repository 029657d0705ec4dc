"""Filters and signals that are hard in different ways. The filters share few kernels."""

from contextlib import contextmanager

import numpy as np
import pytest
from scipy.signal import butter, cheby1, cheby2, ellip, firwin, iirnotch

from cuconv import signal
from cuconv._iir.algorithms import scan
from cuconv._planning.op import forget_plans
from tests.data import random_array


def _comb(delay, gain=0.9):
    return np.array([1.0]), np.r_[1, np.zeros(delay - 1), -gain]


def _resonator(radius, angle):
    return np.array([1.0, 0, 0]), np.array([1, -2 * radius * np.cos(angle), radius**2])


def predictor(order):
    poles = 0.9 * np.exp(1j * np.linspace(0.1, 3, order // 2))
    return np.array([0.5, 0.25]), np.poly([*poles, *poles.conj()]).real


# Their early sections all but remove frequencies that the later ones restore.
STEEP = {
    "eight sections": (cheby1(16, 0.5, 0.2, output="sos"),),
    "twelve sections": (cheby1(24, 0.5, 0.6, "high", output="sos"),),
    "wide band stop": (butter(12, (0.05, 0.4), "stop", output="sos"),),
}
# Their coefficients may be rounded to single precision.
ROBUST = {
    "one pole": ([0.05], [1, -0.95]),
    "unnormalised": ([1, 2, 0.5], [4, -1, 0.5]),
    "notch": iirnotch(0.002, 30),
    "low pass": (butter(8, 0.1, output="sos"),),
    "narrow low pass": (butter(8, 0.002, output="sos"),),
    "high pass": (butter(7, 0.004, "high", output="sos"),),
    "band pass": (butter(4, (0.02, 0.4), "band", output="sos"),),
    "narrow elliptic band": (ellip(4, 0.1, 80, (0.01, 0.012), "band", output="sos"),),
    **STEEP,
    "taps alone": (firwin(41, 0.2), [1.0]),
    "sections without feedback": ([[1, 2, 1, 1, 0, 0], [0, 0.5, 0.25, 1, 0, 0]],),
    "long b": (firwin(61, 0.3), [1, -0.9]),
    "comb": _comb(200),
    "long a": predictor(40),
}
STABLE = {
    **ROBUST,
    "order 8": butter(8, 0.05),
    "order 8 band": cheby2(4, 30, (4, 8), "bandpass", fs=250),
}
UNDAMPED = {
    "integrator": ([1.0], [1, -1.0]),
    "double integrator": ([1.0], [1, -2.0, 1]),
    "alternating": ([1.0], [1, 1.0]),
    "resonator": _resonator(1, 0.01),
    "unstable": _resonator(1.0005, 0.3),
    "running sum": (np.r_[1, np.zeros(49), -1], [1, -1.0]),
}
FILTERS = {**STABLE, **UNDAMPED}


def coefficients_of(name, dtype="float64"):
    """In the dtype's precision if they can bear it."""
    precision = np.finfo(dtype).dtype if name in ROBUST or name in UNDAMPED else np.float64
    return tuple(np.array(each, precision) for each in FILTERS[name])


def forward(coefficients, x, axis=-1, zi=None):
    return (signal.lfilter if len(coefficients) == 2 else signal.sosfilt)(
        *coefficients, x, axis, zi
    )


def state_shape(coefficients, shape, axis):
    shape = list(shape)
    shape[axis] = max(map(len, coefficients)) - 1 if len(coefficients) == 2 else 2
    return tuple(shape) if len(coefficients) == 2 else (len(coefficients[0]), *shape)


KINDS = "noise", "offset", "bursts", "tone"


def signal_of(kind, shape, dtype, axis=-1, seed=0):
    x, n = random_array(shape, dtype, seed), shape[axis]
    along = np.moveaxis(x, axis, -1)
    if kind == "offset":
        along += 1000
    elif kind == "bursts":
        along *= np.arange(n) // max(n // 7, 1) % 2
    elif kind == "tone":
        along[...] = np.sin(0.033 * np.arange(n))
    return x


@contextmanager
def chunks_of(nbytes):
    """Short chunks give a short signal a deep tree."""
    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(scan, "CHUNK_BYTES", nbytes)
        forget_plans()
        yield
    forget_plans()
