"""A filter too large for one transform is taken in pieces, so no problem is summed for hours."""

import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cases.random_rows import Draw
from cuconv._base.spec import ArraySpec
from cuconv._signal import planner
from cuconv._signal.algorithms.memory import spare_bytes
from cuconv._signal.buckets import plan_for
from cuconv._signal.op import CONVOLUTION, as_options, geometry_of
from cuconv._signal.problem import Function
from tests.data import fewer, random_array
from tests.emulator import EMULATOR, H100
from tests.planning import planned_by
from tests.signal.cases import boundaries, check, modes


@pytest.mark.parametrize(
    ("dtype", "x_shape", "h_shape", "axes", "room"),
    [
        ("float32", (2, 1500), (2, 1300), 1, 12_000),
        ("complex64", (700,), (900,), None, 12_000),
        ("int16", (700,), (600,), None, 25_000),
        ("float32", (5, 4, 3, 9), (4, 3, 3, 8), None, 60_000),
    ],
)
@fewer(0.1)
@given(modes, boundaries, st.booleans())
def test_pieces_add_up(device, dtype, x_shape, h_shape, axes, room, mode, edges, correlating):
    x, h = random_array(x_shape, dtype), random_array(h_shape, dtype, 1)
    with (
        mock.patch.object(planner, "TINY_SAMPLES", 0),
        mock.patch.object(planner, "_MOST_MEMORY", 0),
        mock.patch.object(planner, "_PIECE_MEMORY", room / device.limits.memory_bytes),
        planned_by(planner.choose, planner) as run,
    ):
        check(device, x, h, "fft", correlating=correlating, mode=mode, axes=axes, **edges)
    assert run.stages[-1].plan.startswith("FFT in pieces")
    assert run.stages[-1].scratch_bytes < 1.2 * room


def _huge_problems(count):
    """Of every rank and kind of dtype, with arrays of up to half the GPU's memory."""
    draw = Draw("huge")
    while count:
        weights = [draw.uniform(1, 2) for _ in range(draw.choice([1, 1, 2, 2, 3, 3, 4, 5, 6]))]
        size, power = 2 ** draw.uniform(22, 33), min(draw.uniform(0.4, 1.4), 1)
        x_shape = tuple(max(round(size ** (each / sum(weights))), 2) for each in weights)
        h_shape = tuple(max(round(n**power), 2) for n in x_shape)
        dtype = np.dtype(draw.choice(["float16", "float32", "complex128", "uint8", "int64"]))
        mode, boundary = draw.choice(["full", "same"]), draw.choice(["fill", "fill", "symm"])
        specs = [ArraySpec.dense(shape, dtype) for shape in (x_shape, h_shape)]
        options = as_options(Function.CONVOLVE, mode, boundary=boundary)
        problem, (y,) = CONVOLUTION.check(options, EMULATOR, *specs)
        if sum(spec.nbytes for spec in (*specs, y)) < H100.memory_bytes / 2:
            count -= 1
            yield problem, geometry_of(problem, *specs, y)


def test_predicted_time_stays_within_a_fixed_factor_of_n_log_n():
    for problem, geometry in _huge_problems(120):
        plan = plan_for(problem, geometry, H100)
        points = math.prod(axis.n + axis.k - 1 for axis in geometry.axes)
        # Each axis is padded to a fast length, and integers take dozens of pairs of limbs.
        factor = 2e-10 * 2 ** len(geometry.axes) * (10 if problem.dtype.kind in "iu" else 1)
        assert planner.predicted_seconds(plan, geometry, H100) < factor * points * math.log2(points)
        if plan.method == "fft":
            assert plan.scratch_bytes(geometry.partition(plan.partition)) < spare_bytes(
                geometry, H100
            )
