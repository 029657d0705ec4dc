"""Unscaled FFTs over any number of trailing axes, from a device's transforms of up to three.

The axes go in groups of three, each moved to the end for its turn. A spectrum keeps the order that
this leaves, since it is only multiplied by another and transformed back.
"""

from cuconv._core.device import Array, Device
from cuconv._core.dtypes import DType, complex_dtype

_MAX_RANK = 3


def forward_fft(device: Device, signal: Array, rank: int) -> Array:
    """The spectrum of a contiguous array, which is used up. A real one gets half a spectrum."""
    spectrum = signal
    if signal.dtype.kind != "c":
        shape = (*signal.shape[:-1], signal.shape[-1] // 2 + 1)
        spectrum = device.empty(shape, complex_dtype(signal.dtype))
    device.fft(signal, spectrum, min(rank, _MAX_RANK), inverse=False)
    for done in range(_MAX_RANK, rank, _MAX_RANK):
        spectrum = _rotate(spectrum, rank, _MAX_RANK)
        device.fft(spectrum, spectrum, min(rank - done, _MAX_RANK), inverse=False)
    return spectrum


def inverse_fft(
    device: Device, spectrum: Array, shape: tuple[int, ...], rank: int, dtype: DType
) -> Array:
    """The signal of this shape and dtype whose spectrum is given, which is used up."""
    for done in reversed(range(_MAX_RANK, rank, _MAX_RANK)):
        device.fft(spectrum, spectrum, min(rank - done, _MAX_RANK), inverse=True)
        spectrum = _rotate(spectrum, rank, rank - _MAX_RANK)
    signal = spectrum if dtype.kind == "c" else device.empty(shape, dtype)
    device.fft(spectrum, signal, min(rank, _MAX_RANK), inverse=True)
    return signal


def _rotate(array: Array, rank: int, count: int) -> Array:
    """A contiguous copy, with the last `count` of the trailing `rank` axes before the others."""
    axes = list(range(array.ndim))
    return array.transpose(axes[:-rank] + axes[-count:] + axes[-rank:-count]).copy()
