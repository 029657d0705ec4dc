"""Plans that convolve integers exactly, as pairs of limbs in float64 (see _signal/limbs.py)."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cuconv._base.boundary import Boundary
from cuconv._base.dtypes import FLOAT64, UINT64
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.device import Limits
from cuconv._runtime.program import Buffer, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, ints
from cuconv._signal.algorithms.cost import Work, partition_count, predicted_seconds
from cuconv._signal.algorithms.cufft import CufftPlan, cufft_plans
from cuconv._signal.algorithms.memory import fit_partition
from cuconv._signal.algorithms.overlap_save import OverlapSavePlan, overlap_save_plans
from cuconv._signal.algorithms.passes import PassPlan, pass_plans
from cuconv._signal.algorithms.plan import SignalPlan
from cuconv._signal.algorithms.structs import fill_argument, pack
from cuconv._signal.geometry import DenseArray, Geometry, SignalAxis, batch_axis
from cuconv._signal.limbs import Limbs, signed_bits, wrapping_bits

MAX_PAIRS = 32  # kMaxPairs of signal/limbs.cuh.
_INNER_FRACTION = 0.4  # The transforms get this much of the budget, and the limbs get the rest.
_PLANS_TRIED = 2

InnerPlan: TypeAlias = OverlapSavePlan | PassPlan | CufftPlan


class Layout(NamedTuple):
    """The copies into limbs and out of their sums, and the convolution between them."""

    split_x: Geometry
    split_h: Geometry
    join: Geometry
    inner: Geometry
    sizes: tuple[int, int, int]  # These are the elements of one pair's x, h and y.


@dataclass(frozen=True)
class LimbPlan(SignalPlan):
    method = "fft"
    limbs: Limbs
    together: int  # The pairs in one round.
    inner: InnerPlan

    def __str__(self) -> str:
        pairs = f"{len(self.limbs.pairs)} pairs of {self.limbs.bits} bits"
        return f"exact FFT, {pairs}, {self.together} at a time by {self.inner}"

    @property
    def rounds(self) -> int:
        return len(self.limbs.pairs) // self.together

    def scratch_bytes(self, geometry: Geometry) -> int:
        inner = lay_out_limbs(geometry, self.together).inner
        inner_bytes = self.inner.scratch_bytes(inner.partition(self.inner.partition))
        return _limb_bytes(geometry, self.together) + inner_bytes

    def works(self, geometry: Geometry) -> list[Work]:
        layout = lay_out_limbs(geometry, self.together)
        elements = sum(layout.sizes)
        moved = elements * (geometry.y_dtype.itemsize + self.together * FLOAT64.itemsize)
        copies = Work("limbs", 3, moved, elements * self.together, elements, depth=1)
        inner = self.inner.works(layout.inner.partition(self.inner.partition))
        return [copies, *inner * partition_count(self.inner.partition, layout.inner)] * self.rounds

    def bind(self, build: Builder, geometry: Geometry, x: Buffer, h: Source, y: Buffer) -> None:
        layout, limbs = lay_out_limbs(geometry, self.together), self.limbs
        x_limbs, h_limbs, sums = (
            build.scratch(size * self.together * FLOAT64.itemsize, ("limbs", n))
            for n, size in enumerate(layout.sizes)
        )

        def launch(verb: str, part: Geometry, size: int, shifts: list[int], *first: Any) -> None:
            pairs = Struct(
                bias=np.uint64(limbs.bias),
                stride=size,
                **ints(bits=limbs.bits, count=len(shifts)),
                shifts=np.array(shifts + [0] * (MAX_PAIRS - len(shifts)), np.uint8),
            )
            dtype = part.x_dtype if verb == "split" else geometry.y_dtype
            kernel = Kernel.instance(f"signal/{verb}_limbs.cu", dtype, len(part.axes))
            packed, items = pack(part)
            build.launch(kernel, Grid.of_items(items), *first, pairs, packed)

        for start in range(0, len(limbs.pairs), self.together):
            pairs = limbs.pairs[start : start + self.together]
            operands = (layout.split_x, x, x_limbs), (layout.split_h, h, h_limbs)
            for n, (part, source, target) in enumerate(operands):
                shifts, fill = [pair[n] for pair in pairs], fill_argument(part, UINT64)
                launch("split", part, layout.sizes[n], shifts, source, target, fill)
            build.forget_derived()
            for partition in layout.inner.partitions(self.inner.partition):
                self.inner.bind(build, partition, x_limbs, h_limbs, sums)
            launch("join", layout.join, layout.sizes[2], list(map(sum, pairs)), sums, y, start > 0)


def limb_plans(
    geometry: Geometry, partition: tuple[int, ...], budget: int, limits: Limits
) -> Iterator[LimbPlan]:
    inner_budget = int(_INNER_FRACTION * budget)
    budget = min(budget - inner_budget, limits.max_blocks * FLOAT64.itemsize)
    units = [axis.k for axis in geometry.axes]
    partition = fit_partition(geometry, partition, units, lambda part: _limb_bytes(part, 1), budget)
    part = geometry.partition(partition)
    if max(lay_out_limbs(part, 1).sizes) > limits.max_blocks:
        return
    most = min(max(budget // _limb_bytes(part, 1), 1), MAX_PAIRS)
    inner_plans = cache(lambda pairs: _inner_plans(part, pairs, inner_budget, limits))
    for limbs in dict.fromkeys(_limbs(geometry, plan) for plan in inner_plans(1)[:_PLANS_TRIED]):
        pairs = len(limbs.pairs)
        together = max(count for count in range(1, most + 1) if pairs % count == 0)
        exact = (
            plan for plan in inner_plans(together) if _limbs(geometry, plan).bits >= limbs.bits
        )
        for inner in itertools.islice(exact, _PLANS_TRIED):
            yield LimbPlan(partition, limbs, together, inner)


def _inner_plans(geometry: Geometry, pairs: int, budget: int, limits: Limits) -> list[InnerPlan]:
    """The plans for the convolution of the limbs, from the fastest on."""
    inner = lay_out_limbs(geometry, pairs).inner
    plans: list[InnerPlan] = [
        *overlap_save_plans(inner, inner.shape, FLOAT64, limits),
        *pass_plans(inner, inner.shape, FLOAT64, budget, limits),
    ]
    # The bound on the error is proved for those two, and only assumed for cuFFT.
    plans = plans or [*cufft_plans(inner, inner.shape, FLOAT64, budget, limits)]

    def order(plan: InnerPlan) -> tuple[bool, float]:
        too_large = plan.scratch_bytes(inner.partition(plan.partition)) > budget
        return too_large, predicted_seconds(plan, inner, limits)

    return sorted(plans, key=order)


def _limbs(geometry: Geometry, plan: InnerPlan) -> Limbs:
    filled = geometry.boundary is Boundary.CONSTANT
    x_bits = signed_bits(geometry.y_dtype if filled else geometry.x_dtype)
    widths = x_bits, signed_bits(geometry.h_dtype), wrapping_bits(geometry.y_dtype)
    # No circle of cuFFT's is twice as long as its window.
    volume = (
        math.prod(2 * a.window for a in geometry.axes)
        if isinstance(plan, CufftPlan)
        else plan.volume
    )
    return Limbs.widest(volume, geometry.taps, *widths)


def _limb_bytes(geometry: Geometry, pairs: int) -> int:
    return pairs * sum(lay_out_limbs(geometry, 1).sizes) * FLOAT64.itemsize


def lay_out_limbs(geometry: Geometry, pairs: int) -> Layout:
    """The pairs are the first batch axis. The limbs of x hold its extension, unless that is 0."""
    geometry, taps = geometry.trimmed(), geometry.reversed_taps()
    extends = geometry.boundary is not Boundary.ZERO
    signal = replace(
        geometry.distinct_signals(),
        axes=tuple(
            a._replace(m=a.window) if extends else a._replace(m=a.n, origin=0)
            for a in geometry.axes
        ),
    )
    # Contiguous rows suit the transforms best, whatever the caller's layout.
    order = range(len(geometry.shape))
    x, h, y = (DenseArray.of(each.shape, order) for each in (signal, taps, geometry))

    rank = len(geometry.batch)
    batch = [
        batch_axis(a.m, x.strides[i] * bool(a.x_stride), h.strides[i] * bool(a.h_stride), stride)
        for i, (a, stride) in enumerate(zip(geometry.batch, y.strides, strict=False))
    ]
    axes = [
        SignalAxis(
            n, a.k, a.m, 0 if extends else a.origin, x.strides[i], -h.strides[i], y.strides[i]
        )
        for i, (a, n) in enumerate(zip(geometry.axes, signal.shape[rank:], strict=True), rank)
    ]
    inner = Geometry(
        tuple(axes),
        (batch_axis(pairs, x.size, h.size, y.size), *batch),
        x_dtype=FLOAT64,
        h_dtype=FLOAT64,
        y_dtype=FLOAT64,
        h_offset=math.prod(axis.k for axis in axes) - 1,
        is_guarded=False,
    )
    return Layout(
        signal.writing(x.strides, FLOAT64),
        taps.writing(h.strides, FLOAT64),
        geometry.reading(y.strides, FLOAT64),
        inner,
        (x.size, h.size, y.size),
    )
