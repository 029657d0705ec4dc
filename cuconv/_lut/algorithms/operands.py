"""What every plan is bound to, and the structs of kernels_cu/lut/ that several kernels take."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cuconv._layers.problem import is_channels_last
from cuconv._lut.encoding import Encoding
from cuconv._lut.factor import Term
from cuconv._lut.geometry import Geometry
from cuconv._lut.problem import Problem
from cuconv._runtime.builder import Builder, Source
from cuconv._runtime.memory import Table
from cuconv._runtime.program import ITEM_THREADS, Buffer, ByValue, Grid
from cuconv._runtime.sources import Kernel
from cuconv._runtime.structs import Struct, ints

# The kernels in kernels_cu/lut/ have the same constants.
TABLE_SIDE = 256
PLANE_ENTRIES = (TABLE_SIDE + 1) * TABLE_SIDE
INDEX_LIMIT = 2**31


class Operands(NamedTuple):
    x: Buffer
    weight: Buffer
    bias: Buffer
    y: Buffer
    table: Source
    terms: Sequence[Term]
    # These are the scales by output channel, and the `Scales` struct.
    scales: tuple[Buffer, ByValue]


def planes_of(build: Builder, problem: Problem, table: Source, *, x_picks: bool) -> Buffer:
    """The table from lut/split_table.cu. The weight picks the row, unless `x_picks`."""

    def split(build: Builder, entries: Buffer, planes: Buffer) -> None:
        encodings = problem.weight_encoding, problem.x_encoding
        axes = [
            Struct(stride=stride, first_code=each.first_code, by_magnitude=int(each.by_magnitude))
            for stride, each in zip(entries.spec.strides, encodings, strict=True)
        ]
        splitting = Struct(axes=axes[::-1] if x_picks else axes, side=encodings[0].side)
        kernel = Kernel.instance("lut/split_table.cu", entries.spec.dtype)
        build.launch(kernel, Grid(TABLE_SIDE + 1, ITEM_THREADS), entries, planes, splitting)

    return build.derived(table, x_picks, [2 * problem.planes * PLANE_ENTRIES], split)[0]


def encoding_struct(encoding: Encoding) -> Struct:
    least, greatest = encoding.least, encoding.greatest
    return Struct(**ints(least=least, greatest=greatest, by_magnitude=encoding.by_magnitude))


def direct_layer(geometry: Geometry) -> tuple[Table, Struct]:
    """The table of `DirectTap` and the `DirectLayer` of lut/layer.cuh."""
    problem, layer = geometry.problem, geometry.problem.layer
    axes, rank = geometry.axes, len(geometry.axes)
    places = np.indices([axis.taps for axis in axes], np.int64).reshape(rank, -1).T
    reaches = places * [axis.dilation for axis in axes]
    offsets = places @ [a.weight_stride for a in axes]
    names = "n", "outputs", "origin", "step", "x_stride", "y_stride"
    return Table.of(np.column_stack([reaches, offsets])), Struct(
        axes=[Struct(**{name: getattr(axis, name) for name in names}) for axis in axes],
        outputs=geometry.outputs,
        taps=geometry.taps,
        in_channels=layer.in_channels,
        out_channels=layer.out_channels,
        all_out_channels=layer.groups * layer.out_channels,
        x_channel_stride=geometry.x_channel_stride,
        y_channel_stride=geometry.y_channel_stride,
        weight_out_stride=geometry.weight_strides[0],
        weight_in_stride=geometry.weight_strides[1],
        epilogue=geometry.epilogue.struct,
        x_encoding=encoding_struct(problem.x_encoding),
        weight_encoding=encoding_struct(problem.weight_encoding),
        channels_inner=is_channels_last(layer.shape, geometry.y.strides, rank - 1),
    )
