"""Runs the fused overlap-save kernel, after the one that transforms its filters."""

from functools import partial

from cuconv._base.dtypes import BYTE
from cuconv._planning.workspace import Step, Workspace
from cuconv._runtime.device import Array, Device
from cuconv._signal.algorithms.overlap_save import OverlapSavePlan
from cuconv._signal.geometry import Geometry
from cuconv._signal.gpu.transforms import filter_spectra, fused


def prepare_overlap_save(device: Device, plan: OverlapSavePlan, geometry: Geometry) -> Step:
    size = plan.scratch_bytes(geometry)
    label, key = (str(plan), size), repr(geometry.reversed_taps())
    transform_filters = filter_spectra(device, plan.transform, geometry, 1, label)
    convolve = fused(device, plan.transform, geometry, label)

    def run(x: Array, h: Array, y: Array, workspace: Workspace) -> None:
        convolve(x, h, y, *workspace.of_taps(key, [((size,), BYTE)], partial(transform_filters, h)))

    return run
