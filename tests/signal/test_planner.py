"""The planner's choices, which need no GPU."""

import math
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cuconv
from benchmarks.cases.rows import ROWS
from benchmarks.cases.signals import Case
from cuconv._signal import planner as plan
from cuconv._signal.algorithms.direct_tile import ROOMY_BLOCKS
from cuconv._signal.op import CONVOLUTION
from tests.backends import EMULATED
from tests.emulator import H100
from tests.signal.cases import kernels_of

TURING = H100._replace(sm_count=40, shared_bytes=64 << 10, memory_bytes=16 << 30)
sizes = st.builds(lambda power, step: 2**power + step, st.integers(1, 9), st.integers(-1, 1))


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        *((row, plan.OverlapSavePlan) for row in ("S02", "S03", "S05", "S06", "S07", "S09")),
        *((row, plan.PassPlan) for row in ("S04", "S10", "S12", "S14")),
        ("S08", plan.TilePlan),
        ("S13", plan.LinePlan),
        ("S15", plan.GeneralPlan),
        ("S18", plan.LimbPlan),
    ],
)
def test_benchmark_rows_get_their_kind_of_plan(row, kind):
    dtype, x_shape, h_shape, _, axes, _ = ROWS[row]
    case = Case(dtype, x_shape, h_shape, axes)
    assert isinstance(plan.choose(case.problem, case.geometry, H100), kind)


@pytest.mark.parametrize(
    ("dtype", "x_shape", "h_shape"),
    [
        ("float16", (34, 257, 36), (4, 4, 8)),
        ("float16", (719, 8), (136, 1)),
        ("float32", (68, 13, 19), (3, 9, 3)),
        ("float32", (21, 306, 73), (7, 5, 4)),
    ],
)
def test_a_small_problem_does_not_wait_on_a_long_chain_of_loads(dtype, x_shape, h_shape):
    """Lone threads, or tall tiles that cross the edge, take 1.5 to 2.7 times as long (H200)."""
    case = Case(dtype, x_shape, h_shape)
    chosen = plan.choose(case.problem, case.geometry, H100)
    assert (
        chosen.group_threads > 1 if isinstance(chosen, plan.GeneralPlan) else chosen.tile.rows <= 2
    )


@settings(max_examples=600)
@given(
    dtype=st.sampled_from(["int8", "int64", "float16", "float64", "complex64", "complex128"]),
    axes=st.lists(st.tuples(sizes, sizes, st.booleans()), min_size=1, max_size=4),
    limits=st.sampled_from([H100, TURING]),
)
def test_every_candidate_has_a_cost_and_fits_the_gpu(dtype, axes, limits):
    x_shape = tuple(n for n, _, _ in axes)
    h_shape = tuple(k if convolved else 1 for _, k, convolved in axes)
    case = Case(dtype, x_shape, h_shape)
    for each in plan.candidates(case.problem, case.geometry, limits):
        assert plan.predicted_seconds(each, case.geometry, limits) > 0
        assert getattr(each, "shared_bytes", 0) <= limits.shared_bytes
        if isinstance(each, plan.TilePlan):  # What the kernel asks of its segments and patches.
            taps = [axis.k for axis in each.arrange(case.geometry).axes[1:]]
            for k, segment, patch in zip(taps, each.segment[1:], each.patch, strict=True):
                assert segment == k or segment % patch == 0
            assert each.copy.lead + each.tile.outputs[2] + each.segment[2] - 1 <= each.tile.threads
            assert each.patch[1] == taps[1] or each.patch[1] * each.types.tap.itemsize % 16 == 0


@pytest.mark.parametrize("taps", [31, 255])
def test_signal_lengths_share_a_few_kernels(taps):
    cases = [Case("float32", (round(1000 * 1.06**step),), (taps,)) for step in range(200)]
    assert len(set().union(*map(kernels_of, cases))) <= 12


@pytest.mark.parametrize(
    ("x_shape", "h_shape", "most"),
    [
        ((2**24,), (2**24,), 3.25),
        ((10**7,), (10**7,), 3.25),
        ((2**26,), (2**20,), 3.25),
        ((8192, 8192), (1001, 1001), 3.25),
        ((512, 512, 512), (65, 65, 65), 3.25),
        # No partition helps these in "full" mode.
        ((4096, 4096), (4096, 4096), 3.55),
        ((300, 300, 300), (300, 300, 300), 5.1),
    ],
)
@pytest.mark.parametrize("mode", ["full", "same"])
def test_large_transforms_keep_to_their_memory(x_shape, h_shape, most, mode):
    case = Case("float32", x_shape, h_shape, None, mode)
    chosen = plan.choose(case.problem, case.geometry, H100)
    scratch = chosen.scratch_bytes(case.geometry.partition(chosen.partition))
    full = 4 * math.prod(n + k - 1 for n, k in zip(x_shape, h_shape, strict=True))
    assert scratch + 4 * math.prod(case.problem.shape) <= max(most * full, 256 << 20)


@pytest.mark.parametrize(
    ("x_shape", "h_shape", "most"),
    [
        ((2048, 8192), (1, 511), 4 << 20),
        ((1024, 2048), (1024, 511), 4 << 20),
        ((2048, 8192), (2048, 511), 32 << 20),
        ((32768, 8192), (32768, 511), 56 << 20),
    ],
)
def test_only_a_large_bank_takes_more_than_4_mib(x_shape, h_shape, most):
    case = Case("float32", x_shape, h_shape, (1,), "same")
    chosen = plan.choose(case.problem, case.geometry, H100)
    assert isinstance(chosen, plan.OverlapSavePlan)
    assert chosen.scratch_bytes(case.geometry.partition(chosen.partition)) <= most


def test_a_repeated_call_is_not_planned_again():
    x = EMULATED.put([1.0, 2.0, 3.0])
    cuconv.convolve(x, [1.0, 1.0], axes=[0], fillvalue=[2.0])
    with mock.patch.object(CONVOLUTION, "check") as check:
        cuconv.convolve(x.copy(), [3.0, 4.0], axes=[0], fillvalue=[2.0])
    check.assert_not_called()


def test_a_filter_past_the_largest_transform_is_taken_in_pieces():
    case = Case("float32", (2**32,), (2**31,), mode="valid")
    assert isinstance(plan.choose(case.problem, case.geometry, H100), plan.PiecePlan)


def test_a_tile_that_spills_is_given_more_registers(monkeypatch):
    cupy = pytest.importorskip("cupy")
    from cuconv._runtime.compiler import compiled

    (tight,) = kernels_of(Case("float32", (256, 512, 512), (3, 3, 3)))
    monkeypatch.setattr(cupy, "RawModule", module := mock.Mock())
    monkeypatch.setattr(cupy.cuda, "driver", driver := mock.Mock())
    for spilled, wanted in (0, tight), (500, tight.fallback):
        driver.funcGetAttribute.return_value = spilled
        compiled(tight, H100)
        assert module.call_args.kwargs["name_expressions"] == (wanted.expression,)
    assert tight.fallback.expression.endswith(f", {ROOMY_BLOCKS}>")
    assert tight.fallback.expression != tight.expression
