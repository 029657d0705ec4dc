"""Checks and Hypothesis strategies for the signal tests."""

import itertools
from contextlib import contextmanager
from unittest import mock

import numpy as np
from hypothesis import strategies as st

import cuconv
from cuconv._signal import planner as plan
from cuconv._signal.op import CONVOLUTION
from tests.data import lay_out, layouts, random_array
from tests.emulator import Collector
from tests.planning import forcing, load, ran
from tests.signal.oracle import assert_follows_scipy

KERNELS = {
    plan.GeneralPlan: "direct_general",
    plan.LinePlan: "direct_line",
    plan.TilePlan: "direct_tile",
    plan.LagPlan: "direct_lags",
    plan.OverlapSavePlan: "overlap_save",
    plan.PartitionedPlan: "reduce_partials",
    plan.PassPlan: "inverse_pass",
    plan.CufftPlan: "cufft_inverse",
    plan.LimbPlan: "join_limbs",
}
SHORT_PLANS = [plan.GeneralPlan, plan.LinePlan, plan.TilePlan, plan.OverlapSavePlan, plan.CufftPlan]
EACH_PLAN = [
    (plan.TilePlan, "float32", (40, 70), (5, 5)),
    (plan.LagPlan, "float32", (900,), (800,)),
    (plan.OverlapSavePlan, "float32", (3000,), (70,)),
    (plan.PassPlan, "float32", (50, 70), (15, 14)),
    (plan.CufftPlan, "float32", (5, 6, 4, 7), (2, 3, 2, 3)),
    (plan.LimbPlan, "int32", (3000,), (70,)),
]

modes = st.sampled_from(["full", "same", "valid"])
convolve_modes = modes | st.just("causal")
_DIRECTIONS = [*itertools.product(["full", "same", "valid"], [False, True]), ("causal", False)]
boundaries = st.one_of(
    st.just({}),
    st.sampled_from(
        [{"fillvalue": 3}, *({"boundary": name} for name in ("wrap", "symm", "reflect", "edge"))]
    ),
)


picks = st.integers(0, 59)


def operands(x_shape, h_shape, dtypes, seed):
    x_dtype, h_dtype = dtypes.split() if " " in dtypes else (dtypes, dtypes)
    return random_array(x_shape, x_dtype, seed), random_array(h_shape, h_dtype, seed + 1)


def _local(*needs, kind=plan.Needs):
    return kind(*needs)._replace(is_local=True)


@contextmanager
def forced(kind, where=lambda plan: True, pick=0):
    """Make the planner take a plan of this kind, and check that its kernel ran."""

    def suits(each):
        return isinstance(each, kind) and where(each)

    # Small cases, too, are to test the kernels in their own precision.
    with (
        mock.patch.object(plan, "TINY_SAMPLES", 0),
        mock.patch.object(plan, "Needs", _local if kind is plan.PartitionedPlan else plan.Needs),
        forcing(plan, suits, pick, ran(KERNELS[kind])),
    ):
        yield


def check(
    backend, a, b, method="auto", *, correlating=False, layouts=("contiguous",) * 2, **options
):
    """Convolve or correlate on the back end, and compare every element with SciPy's."""
    function = cuconv.correlate if correlating else cuconv.convolve
    in1, in2 = (lay_out(backend, *pair) for pair in zip((a, b), layouts, strict=True))
    got = backend.get(function(in1, in2, method=method, **options))
    dtype = np.result_type(a, b)
    assert_follows_scipy(
        got, a, b, dtype, correlating=correlating, by_fft=method != "direct", **options
    )
    np.testing.assert_array_equal(backend.get(in1), a)
    np.testing.assert_array_equal(backend.get(in2), b)
    return got


@st.composite
def calls(draw, directions=_DIRECTIONS):
    """Keyword arguments for `check`: everything about a call but its arrays and method."""
    mode, correlating = draw(st.sampled_from(directions))
    return {
        "mode": mode,
        "correlating": correlating,
        "layouts": (draw(layouts), draw(layouts)),
        **draw(boundaries),
    }


@st.composite
def batches(draw):
    """The lengths of a batch axis in x and in h: shared taps, a bank, or taps for each member."""
    size = draw(st.integers(1, 3))
    return draw(st.sampled_from([(size, 1), (1, size), (size, size)]))


@st.composite
def any_shapes(draw, rank, shortest=2):
    """Shapes with `rank` convolved axes among up to two others, and those axes."""
    lengths = st.integers(shortest, {1: 70, 2: 12, 3: 4}.get(rank, 3))
    pairs = [(draw(lengths), draw(lengths), True) for _ in range(rank)]
    pairs += [(*pair, False) for pair in draw(st.lists(batches(), max_size=2))]
    x_shape, h_shape, convolved = zip(*draw(st.permutations(pairs)), strict=True)
    return x_shape, h_shape, tuple(np.flatnonzero(convolved))


def covering(x_shape, h_shape, axes, mode):
    """For "valid", x grown to cover h."""
    grow = [mode == "valid" and axis in axes for axis in range(len(x_shape))]
    return np.where(grow, np.maximum(x_shape, h_shape), x_shape), h_shape


def kernels_of(case):
    """The kernel instances that an H100 would compile for a `benchmarks.cases.signals.Case`."""
    collector = Collector()
    load(
        collector,
        case.specs,
        lambda build, *buffers: CONVOLUTION.bind(build, case.problem, *buffers),
    )
    return collector.kernels
