"""Each family's problems in one form, whose plans can be listed, priced and bound."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import cuconv
from benchmarks.cases.clouds import cloud
from benchmarks.cases.layers import Layer
from benchmarks.cases.lut import LutLayer
from benchmarks.cases.signals import Case
from benchmarks.cases.sparse import SparseLayer
from benchmarks.tuning import problems
from cuconv._base.spec import ArraySpec
from cuconv._layers import op as layer_op
from cuconv._layers import planner as layer_planner
from cuconv._lut import planner as lut_planner
from cuconv._lut.algorithms.operands import Operands
from cuconv._planning.cost import Cost
from cuconv._primitives.epilogue import Addends
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device, Limits
from cuconv._runtime.program import Buffer
from cuconv._runtime.structs import Struct
from cuconv._signal import op as signal_op
from cuconv._signal import planner as signal_planner
from cuconv._signal.algorithms.cost import partition_count
from cuconv._sparse import planner as sparse_planner

# Plans that the present rates expect to lose by more than this are not worth their time.
HOPELESS_RATIO = 4
HOPELESS_SECONDS = 0.02
_STREAMS = 4
_SCALE = 100.0  # It spreads normal numbers over a table's codes.


class Tuned:
    """A problem. `specs` are those of the buffers that `bind` takes."""

    plans_of_a_kind = 8
    specs: tuple[ArraySpec, ...]

    def candidates(self, limits: Limits) -> Iterable[Any]:
        raise NotImplementedError

    def bind(self, build: Builder, plan: Any, *buffers: Buffer) -> None:
        raise NotImplementedError

    def costs(self, plan: Any, limits: Limits) -> list[Cost]:
        return [plan.cost(limits)]

    def kind(self, plan: Any) -> Hashable:
        """Some plans of each kind are timed, so that the model learns where each wins."""
        return type(plan).__name__

    def is_timed_on_host(self, plan: Any) -> bool:
        """Whether the plan's rates include the host's time."""
        return False

    def worthwhile_plans(self, limits: Limits) -> list[Any]:
        """From the one that is expected to be fastest on."""
        plans = self.candidates(limits)
        expected = {p: sum(cost.seconds() for cost in self.costs(p, limits)) for p in plans}
        least = min(expected.values())
        most = max(min(HOPELESS_RATIO * least + 1e-4, HOPELESS_SECONDS), least)
        ranks: dict[Hashable, Iterator[int]] = defaultdict(itertools.count)
        return [
            plan
            for plan in sorted(expected, key=expected.__getitem__)
            if expected[plan] <= most and next(ranks[self.kind(plan)]) < self.plans_of_a_kind
        ]


class TunedSignal(Tuned):
    def __init__(self, case: Case) -> None:
        self.case, self.specs = case, case.specs

    def candidates(self, limits: Limits) -> Iterable[Any]:
        return signal_planner.candidates(self.case.problem, self.case.geometry, limits)

    def bind(self, build: Builder, plan: Any, *buffers: Buffer) -> None:
        x, h = self.case.problem.operands(*buffers[:2])
        signal_op.bind_plan(build, plan, self.case.geometry, x, h, buffers[2])

    def costs(self, plan: Any, limits: Limits) -> list[Cost]:
        geometry = self.case.geometry
        works = plan.works(geometry.partition(plan.partition))
        return [work.cost(limits) for work in works] * partition_count(plan.partition, geometry)

    def is_timed_on_host(self, plan: Any) -> bool:
        """The host's drift would hide the differences between small direct plans."""
        return bool(plan.method != "direct")


class TunedLayer(Tuned):
    plans_of_a_kind = 14

    def __init__(self, layer: Layer) -> None:
        self.layer, self.specs = layer, layer.specs

    def candidates(self, limits: Limits) -> Iterable[Any]:
        """The plans that need Hopper have a fit of their own."""
        return self._fitted(limits._replace(has_warpgroups=False))

    def _fitted(self, limits: Limits) -> Iterable[Any]:
        """Transforms have the rates of signals."""
        plans = layer_planner.candidates(self.layer.geometry, limits)
        return (plan for plan in plans if not isinstance(plan, layer_planner.ConvolutionPlan))

    def bind(self, build: Builder, plan: Any, *buffers: Buffer) -> None:
        x, weight, bias, y = buffers
        layer_op.bind_plan(build, plan, x, weight, Addends(bias, y), y)


class TunedHopperLayer(TunedLayer):
    plans_of_a_kind = 2

    def candidates(self, limits: Limits) -> Iterable[Any]:
        return self._fitted(limits)

    def kind(self, plan: Any) -> Hashable:
        if isinstance(plan, layer_planner.PipelinePlan):
            return *plan.consumers, plan.rows, plan.row_bytes, plan.gathers
        if isinstance(plan, layer_planner.GemmPlan) and plan.splits > 1:
            return plan.policy.on_warpgroups, plan.tile.rows > 64
        is_hoppers = isinstance(plan, layer_planner.GemmPlan) and plan.policy.on_warpgroups
        return plan.tile if is_hoppers else None


class TunedLookup(Tuned):
    def __init__(self, case: LutLayer) -> None:
        self.case, self.specs = case, case.specs

    def candidates(self, limits: Limits) -> Iterable[Any]:
        return lut_planner.candidates(self.case.geometry, self.case.terms, limits)

    def bind(self, build: Builder, plan: Any, *buffers: Buffer) -> None:
        (x, weight, y), table = buffers, cuconv.LookupTable(self.case.table(), self.case.encoding)
        scales: Any = weight, Struct(x=_SCALE, weight=_SCALE)
        plan.bind(build, Operands(x, weight, weight, y, table._op.entries, table._op.terms, scales))


class TunedSparse(Tuned):
    """It makes its map on a GPU, and a pickle has only what the planner knows of that."""

    def __init__(self, device: Device, layer: SparseLayer) -> None:
        coords = device.upload(np.array(cloud(layer.cloud, layer.coarsening)))
        kmap = cuconv.sparse_kernel_map(coords, layer.size, stride=layer.stride)
        made = (kmap.T if layer.transposed else kmap)._op.map
        self.layer, self.schedule = layer, made.schedule_on(device)
        self.statistics = self.schedule.statistics
        self.specs = layer.specs(made.inputs, made.outputs)

    def __getstate__(self) -> dict[str, Any]:
        return {"layer": self.layer, "statistics": self.statistics}

    def candidates(self, limits: Limits) -> Iterable[Any]:
        return sparse_planner.candidates(self.layer.geometry, self.statistics, limits)

    def bind(self, build: Builder, plan: Any, *buffers: Buffer) -> None:
        x, weights, y = buffers
        plan.bind(build, lambda _: self.schedule, _STREAMS, x, weights, Addends(y, y), y)

    def kind(self, plan: Any) -> Hashable:
        return plan.method, plan.tiling.policy


class Family(NamedTuple):
    """Only the rates with one of the `prefixes` are its own."""

    problems: Callable[[Device], Iterable[Tuned]]
    prefixes: tuple[str, ...]


FAMILIES = {
    "signals": Family(lambda _: map(TunedSignal, problems.signal_cases()), ("signal ",)),
    "layers": Family(lambda _: map(TunedLayer, problems.typical_layers()), ("",)),
    "pipeline": Family(
        lambda _: map(TunedHopperLayer, problems.pipeline_layers()),
        ("pipeline", "group", "adding splits", "misaligned stores"),
    ),
    "lut": Family(lambda _: map(TunedLookup, problems.LOOKUP_LAYERS), ("lut ",)),
    "sparse": Family(lambda gpu: map(partial(TunedSparse, gpu), problems.SPARSE_LAYERS), ("",)),
}
