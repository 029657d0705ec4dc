"""The launch of resample/polyphase_general.cu, which takes any problem."""

from cuconv._resample.algorithms.rows import Rows
from cuconv._runtime.builder import Builder
from cuconv._runtime.program import Grid
from cuconv._runtime.sources import Kernel


def bind_general(build: Builder, rows: Rows) -> None:
    build.plan = "polyphase, a thread an output"
    kernel = Kernel.instance("resample/polyphase_general.cu", *rows.dtypes)
    grid = Grid.of_items(rows.outer * rows.inner * rows.outputs)
    build.launch(kernel, grid, *rows.arguments, rows.filter)
