"""Checks and Hypothesis strategies for the layer tests."""

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

import cuconv
from cuconv._layers import planner as plan
from cuconv._layers.op import bind_plan
from cuconv._primitives.epilogue import Addends
from tests.data import LAYOUTS, lay_out, random_array
from tests.emulator import H100, Collector
from tests.layers.oracle import assert_follows_reference
from tests.planning import forcing, load, ran

DTYPES = [
    *["float16", ml_dtypes.bfloat16, "float32", "float64", "complex64", "complex128"],
    *["int8", "uint8", ("int8", "uint8"), ("uint8", "int8"), "int16", "uint32", "int64"],
]
layouts = st.sampled_from(("contiguous", "channels-last") * 3 + LAYOUTS[1:])


def kernel_of(candidate):
    if isinstance(candidate, plan.DirectPlan):
        return "direct_layer"
    if isinstance(candidate, plan.ConvolutionPlan):
        return "overlap_save"
    if isinstance(candidate, plan.PipelinePlan):
        return "pipelined_gemm"
    return "implicit_gemm" if candidate.taps else "resident_phases"


def forced(kernel, where=lambda plan: True, pick=0):
    """Make the planner take a plan with this kernel, and check that it ran."""

    def suits(each):
        return kernel_of(each) == kernel and where(each)

    needs_hopper = kernel == "pipelined_gemm"
    return forcing(plan, suits, pick, ran(kernel), needs_hopper)


def place(backend, array, layout, channel_axis=1):
    if layout == "channels-last":
        return np.moveaxis(backend.put(np.moveaxis(array, channel_axis, -1)), -1, channel_axis)
    return lay_out(backend, array, layout)


def operands(x_shape, weight_shape, dtype, *, transposing=False, groups=1, **_):
    """x, weight and bias. `dtype` may be a pair."""
    x_dtype, weight_dtype = dtype if isinstance(dtype, tuple) else (dtype, dtype)
    x, weight = random_array(x_shape, x_dtype), random_array(weight_shape, weight_dtype, 1)
    outs = weight_shape[1] * groups if transposing else weight_shape[0]
    return x, weight, random_array(outs, "int32" if x.itemsize == 1 else x.dtype, 2)


def check(
    backend,
    x_shape,
    weight_shape,
    dtype="float32",
    *,
    transposing=False,
    layout="contiguous",
    weight_layout="contiguous",
    biased=True,
    **options,
):
    """Run a layer on random data, and compare every element with the reference."""
    x, weight, bias = operands(x_shape, weight_shape, dtype, transposing=transposing, **options)
    bias = bias if biased else None
    function = cuconv.conv_transpose_nd if transposing else cuconv.conv_nd
    placed = (
        place(backend, x, layout, x.ndim - weight.ndim + 1),
        place(backend, weight, weight_layout),
        place(backend, bias, weight_layout, 0) if biased else None,
    )
    y = function(*placed, **options)
    assert_follows_reference(backend.get(y), x, weight, bias, transposing=transposing, **options)
    np.testing.assert_array_equal(backend.get(placed[0]), x)
    np.testing.assert_array_equal(backend.get(placed[1]), weight)
    return y


@st.composite
def calls(draw, rank, ins, outs, groups=(1, 1, 2, 3), transposing=None, longest=None, strides=None):
    """Keyword arguments for `check`, with a choice of channels a group, and products to sum."""
    transposing = draw(st.booleans()) if transposing is None else transposing
    ins, outs, groups = (draw(st.sampled_from(choices)) for choices in (ins, outs, groups))
    longest = longest or {1: 70, 2: 13, 3: 6}.get(rank, 3)
    widest = {1: 12, 2: 4, 3: 3}.get(rank, 2)
    steps = st.sampled_from([1, 1, 1, 2, 2, 3, 5] if rank < 3 else [1, 1, 1, 2])

    def each(strategy):
        return tuple(draw(strategy) for _ in range(rank))

    sizes = each(st.integers(1, longest) | st.sampled_from([longest // 4 * 4 or 2, 2]))
    taps, dilation = each(st.integers(1, widest)), each(steps)
    stride = each(st.sampled_from(strides) if strides else steps)
    spans = [d * (k - 1) + 1 for d, k in zip(dilation, taps, strict=True)]
    options = {"stride": stride, "dilation": dilation, "groups": groups}
    if transposing:
        options["padding"] = tuple(draw(st.integers(0, (span - 1) // 2)) for span in spans)
        options["output_padding"] = tuple(
            draw(st.integers(0, max(pair) - 1)) for pair in zip(stride, dilation, strict=True)
        )
        sizes = tuple(max(n, k) for n, k in zip(sizes, taps, strict=True))
    else:
        options["padding_mode"] = draw(
            st.sampled_from(["zeros"] * 5 + ["reflect", "replicate", "circular"])
        )
        pads = each(st.tuples(*[st.integers(0, min(widest, 3) - 1)] * 2))
        padding = options["padding"] = draw(
            st.sampled_from([pads, pads, "valid", "same", "causal"])
        )
        if padding not in ("same", "causal"):  # The kernel may be just as large as the input.
            room = [0] * rank if padding == "valid" else map(sum, pads)
            sizes = tuple(
                max(n, span - pad) for n, span, pad in zip(sizes, spans, room, strict=True)
            )
    batch = draw(st.sampled_from([(), (1,), (2,), (3,)] if rank < 5 else [(), (2,)]))
    return {
        "x_shape": (*batch, groups * ins, *sizes),
        "weight_shape": (groups * ins, outs, *taps) if transposing else (groups * outs, ins, *taps),
        "transposing": transposing,
        "layout": draw(layouts),
        "weight_layout": draw(layouts),
        "biased": draw(st.booleans()),
        **options,
    }


def kernels_of(layer, limits=H100):
    """The kernel instances that a GPU would compile for a `benchmarks.cases.layers.Layer`."""
    return kernels_of_plan(layer, plan.choose(layer.geometry, limits), limits)


def kernels_of_plan(layer, choice, limits=H100):
    collector = Collector(limits)

    def bind(build, x, weight, bias, y):
        bind_plan(build, choice, x, weight, Addends(bias, y), y)

    load(collector, layer.specs, bind)
    return collector.kernels
