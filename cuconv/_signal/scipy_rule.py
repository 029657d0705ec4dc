"""Where `scipy.signal.convolve` sums directly, which is where "auto" promises local accuracy.

SciPy weighs the operations of a transform against those of a direct sum, with the factors below.
Asking `scipy.signal.choose_conv_method` would add a second to a first call, for its import.
"""

import math
from collections.abc import Sequence

# Each mode has SciPy's seconds for an operation of a transform and of a direct sum, and the seconds
# by which it favours the direct sum.
_ONE_AXIS = {
    "full": (1.7649070e-9, 2.1414831e-10, 1e-3),
    "same": (3.2646654e-9, 2.8478277e-10, 1e-3),
    "valid": (1.89095737e-9, 2.1364985e-10, 1e-3),
}
_SAME_WITH_LONGER_TAPS = 3.21635404e-9, 1.1773253e-8, 1e-5
_SEVERAL_AXES = {
    "full": (1.99817e-9, 1.66174e-8, 1e-4),
    "same": (2.04735e-9, 1.55367e-8, 1e-4),
    "valid": (1.85927e-9, 2.11242e-8, 1e-4),
}


def scipy_sums_directly(lengths: Sequence[tuple[int, int]], mode: str) -> bool:
    """SciPy's choice for floats. `lengths` has those of in1 and of in2 along each axis."""
    if not (lengths and all(n and k for n, k in lengths)):
        return True
    samples, taps = map(math.prod, zip(*lengths, strict=True))
    points = math.prod(n + k - 1 for n, k in lengths)
    transform, direct, head_start = (_ONE_AXIS if len(lengths) == 1 else _SEVERAL_AXES)[mode]
    products = samples * taps
    if mode == "valid":
        products = min(samples, taps) * math.prod(abs(n - k) + 1 for n, k in lengths)
    elif mode == "full" and len(lengths) > 1:
        products = min(samples, taps) * points
    elif mode == "same" and len(lengths) == 1:
        if taps > samples:
            transform, direct, head_start = _SAME_WITH_LONGER_TAPS
        else:
            products -= taps**2 // 4
    return direct * products - head_start <= transform * 3 * points * math.log(points)
