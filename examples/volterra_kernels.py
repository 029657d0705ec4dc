"""Evaluate dense Volterra kernels of orders 1 to 3, with memory 100, ten times on 10,000 samples.

Only the elements with j < i + 11 and l < j + 11 count. That is a one-sided mask, which the caller
applies; `band` would keep the elements whose lags all lie close together.
"""

import time
from typing import Any

import numpy as np

import cuconv
from cuconv._runtime.availability import gpu_problem

SAMPLES, MEMORY, REACH, EVALUATIONS = 10_000, 100, 11, 10


def main() -> None:
    xp: Any = np
    if gpu_problem() is None:
        import cupy

        xp = cupy

    rng = np.random.default_rng(0)
    signal = rng.standard_normal(SAMPLES)
    first, second, third = (rng.standard_normal((MEMORY,) * order) for order in (1, 2, 3))
    lags = np.arange(MEMORY)
    kept = lags[None, :] < lags[:, None] + REACH
    second *= kept
    third *= kept[:, :, None] & kept[None, :, :]

    x, kernels = xp.asarray(signal), [None, *map(xp.asarray, (first, second, third))]
    float(cuconv.volterra_convolve(x, kernels, "valid")[0])  # The first call compiles.
    start = time.perf_counter()
    for _ in range(EVALUATIONS):
        y = cuconv.volterra_convolve(x, kernels, "valid")
    last = float(y[-1])  # Waits for the GPU.
    seconds = time.perf_counter() - start
    print(
        f"{EVALUATIONS} evaluations on the {'CPU' if xp is np else 'GPU'}: {seconds * 1e3:.2f} ms"
    )

    window = signal[::-1][:MEMORY]
    want = (first + (second + third @ window) @ window) @ window
    if not np.isclose(last, want, rtol=1e-10):
        raise SystemExit(f"The last output is {last}, but the plain sum is {want}.")
    print(f"The last output, {last:.6f}, agrees with the plain sum.")


if __name__ == "__main__":
    main()
