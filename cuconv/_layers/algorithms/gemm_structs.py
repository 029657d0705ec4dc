"""Fills the structs of layers/tiled_layer.cuh."""

from cuconv._base.spec import VECTOR_BYTES
from cuconv._layers.algorithms.gemm import GemmPlan
from cuconv._layers.algorithms.gemm_tables import Tables
from cuconv._runtime.structs import Struct, divisors, ints, uints

_ROW_BITS = 9  # `RowOffsets::kBits`.


def tiled_layer(plan: GemmPlan, tables: Tables) -> Struct:
    geometry, problem, halo = plan.written, plan.written.problem, plan.halo
    rank, x_size, y_size = len(geometry.axes), problem.x_dtype.itemsize, problem.dtype.itemsize
    axes = []
    y_rows: list[int] = []
    halo_rows: list[int] = []
    for a in reversed(range(rank)):  # The last axis has the lowest bits of a row.
        axis, side, (samples, step) = geometry.axes[a], plan.outputs[a], halo.extents[a]
        run = halo.run if a == rank - 1 else 1
        shift = len(y_rows)
        # The first axis has any spare bits too, which puts their rows past its end.
        mask = (side << shift if a else plan.tile.rows) - (1 << shift)
        y_stride, (outputs, longer) = axis.output_stride * y_size, divmod(axis.m, axis.step)
        axes.append(
            Struct(
                n=axis.n,
                tile_step=side * axis.stride,
                halo_step=step * run,
                x_stride=axis.x_stride * x_size,
                y_stride=y_stride,
                phase_stride=axis.y_stride * y_size,
                **divisors(halo=samples // run, tiles=plan.tiles[a]),
                **uints(whole_tiles=outputs // side, rest=outputs % side, longer=longer),
                **uints(tile_outputs=side, row_mask=mask, row_shift=shift),
            )
        )
        bits = range(side.bit_length() - 1)
        y_rows += [y_stride << bit for bit in bits]
        halo_rows += [axis.stride // step * halo.axis_pitches[a] << bit for bit in bits]

    spare = [0] * (_ROW_BITS - len(y_rows))
    position_pitch, vector_pitch = halo.pitches
    x_channel_stride = geometry.x_channel_stride * x_size
    stage = ints(
        **dict(zip(("bytes", "weights", "halo"), plan.stage_layout, strict=True)),
        position_pitch=position_pitch * halo.run,
        vector_pitch=vector_pitch,
        thread_pitch=vector_pitch * halo.copiers,
        zeros=plan.shared_bytes - VECTOR_BYTES,
    )
    return Struct(
        axes=axes[::-1],
        y_rows=Struct(of_bit=y_rows + spare),
        halo_rows=Struct(**ints(of_bit=halo_rows + spare)),
        stage=Struct(**stage),
        first_phase=tables.first_phase,
        first_box=tables.first_box,
        x_channel_stride=x_channel_stride,
        x_thread_stride=x_channel_stride * plan.chunk_channels // halo.vectors_each,
        x_chunk_stride=x_channel_stride * plan.chunk_channels,
        y_channel_stride=geometry.y_channel_stride * y_size,
        epilogue=geometry.epilogue.struct,
        y_split_stride=plan.split_bytes,
        **ints(in_channels=problem.in_channels, out_channels=problem.out_channels),
        **ints(chunk_channels=plan.chunk_channels, mma_steps=plan.mma_steps),
        **divisors(column_tiles=plan.column_tiles, groups=problem.groups),
        **divisors(phases=geometry.phase_count, splits=plan.splits, chunks=plan.chunks),
        **divisors(positions=halo.positions // halo.run, copiers=halo.copiers),
        channels_inner=geometry.channels_inner,
    )
