"""Lets a test choose a plan in its planner's place."""

from contextlib import contextmanager
from unittest import mock

import pytest

import cuconv
from cuconv._interop.arrays import as_array, spec_of
from cuconv._planning.op import forget_plans
from cuconv._planning.run import Call
from cuconv._runtime.builder import Builder
from cuconv._runtime.executable import Executable


@contextmanager
def planned_by(choose, planner):
    """Gives a profile. No cached plan hides `choose`, and none of its plans outlives the block."""
    forget_plans()
    try:
        with mock.patch.object(planner, "choose", choose), cuconv.profile() as run:
            yield run
    finally:
        forget_plans()


def ran(kernel):
    """A `has_run` that looks for this kernel among the stages."""
    return lambda _, stages: kernel in [stage.name for stage in stages]


@contextmanager
def forcing(planner, where, pick, has_run, needs_hopper=False):
    """Take one of the candidates that suit `where`, and check `has_run(plan, stages)`.

    A GPU without Hopper's features and shared memory may have no such plan. The test then checks
    the one that its planner chooses.
    """
    own_choice, taken = planner.choose, []

    def choose(*arguments):
        wanted, limits = list(filter(where, planner.candidates(*arguments))), arguments[-1]
        if needs_hopper and not limits.has_warpgroups:
            pytest.skip("needs a Hopper GPU")
        assert wanted or not limits.has_warpgroups, "no such plan"
        taken.append(wanted[pick % len(wanted)] if wanted else None)
        return taken[-1] or own_choice(*arguments)

    with planned_by(choose, planner) as run:
        yield run
    assert taken[-1] is None or has_run(taken[-1], run.stages)


def load(device, specs, bind):
    """The executable of the steps that `bind(builder, *buffers)` adds."""
    build = Builder(device, specs)
    bind(build, *build.operands)
    return Executable(device, build.program())


def execute(bind, *arrays):
    """Run those steps on arrays, which are on one device."""
    device = as_array("", arrays[0])[1]
    executable = load(device, list(map(spec_of, arrays)), bind)
    executable.run(list(map(device.address, arrays)), device.stream())


@contextmanager
def searches(planner):
    """Gives a mock whose `call_count` is that of the planner's searches."""
    with mock.patch.object(planner, "choose", wraps=planner.choose) as choose:
        yield choose


@contextmanager
def no_work():
    """Fails if a call gets past its checks, on the host or on a GPU."""
    with mock.patch.object(Call, "run", side_effect=AssertionError):
        yield
