"""What the tests of every family's gradient kernels share."""

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

from tests.backends import EMULATED, TURING, Backend
from tests.emulator import Emulator

REAL_DTYPES = ["float16", ml_dtypes.bfloat16, "float32", "float64"]
DTYPES = [*REAL_DTYPES, "complex64", "complex128"]
# With few SMs, a small problem has splits of several steps.
SMALL = Backend("emulator", Emulator(EMULATED.emulator.limits._replace(sm_count=1)))


def name_of(dtype):
    return np.dtype(dtype).name


def variants(backend):
    """The back end itself, and for the emulator other GPUs too."""
    return st.sampled_from([SMALL, SMALL, TURING, backend] if backend is EMULATED else [backend])


def assert_sums_follow(got, formula, arrays, dtype, tf32=False):
    """`formula` of the arrays in double precision, within 16 eps of the sum of the magnitudes."""
    dtype = np.dtype(dtype)
    wide = [array.astype(complex if array.dtype.kind == "c" else float) for array in arrays]
    want, sizes = formula(*wide), formula(*map(abs, wide))
    assert (got.dtype, got.shape) == (dtype, want.shape)
    factor = 16 * ml_dtypes.finfo("float32" if dtype.itemsize == 2 else dtype).eps
    factor += 2.0**-10 * (tf32 and dtype == "float32")
    bound = factor * sizes + 1e-14 * sizes.max(initial=0)  # For the noise of SciPy's transform.
    if dtype.itemsize == 2:
        held = ml_dtypes.finfo(dtype)
        bound += float(held.eps) / 2 * abs(want) + float(held.smallest_subnormal)
    wrong = ~(abs(got.astype(want.dtype) - want) <= bound)
    assert not wrong.any(), f"{wrong.sum()} of {wrong.size} wrong, first {np.argwhere(wrong)[0]}"
