"""Chooses the tile of image/separable_filter.cu. Few sizes of image have a tile of their own."""

from typing import NamedTuple

from cuconv._base.integers import ceil_div, power_of_two, round_up
from cuconv._runtime.device import REGISTER_FILE, WARP, Limits

THREADS = 256
_SPARE_REGISTERS = 16  # A thread needs these beside its samples and sums.
_LEAST_REGISTERS = 64
_LEAST_WIDTH, _MOST_WIDTH = 8, 4096
_ALIGNMENT = 8  # Tiles of a multiple of so many pixels store whole sectors.
_MARCHING_WIDTH = 64
# A thread that marches keeps the sums of so many rows, if it then needs at most so many registers.
_MARCHING_THREADS = (8, 224), (4, 128)


class Shapes(NamedTuple):
    """All that a tile depends on. The image's sides are rounded up to powers of two."""

    rows: int
    columns: int
    channels: int
    deep_taps: int
    down_taps: int
    across_taps: int
    terms: int
    itemsize: int
    staged_itemsize: int
    goes_across: bool

    @property
    def taps(self) -> tuple[int, int]:
        """Those within a plane."""
        return self.down_taps, self.across_taps


class Tile(NamedTuple):
    """The template arguments of `Tile` in image/tile.cuh."""

    threads: int
    channels: int
    columns: int
    strip: int
    strips: int
    run: int
    down_taps: int
    across_taps: int

    def __str__(self) -> str:
        return f"tiles of {self.rows}x{self.columns} pixels"

    @property
    def rows(self) -> int:
        return self.strip * self.strips

    def shared_bytes(self, shapes: Shapes) -> int:
        pitch = round_up(self.columns, self.run) * self.channels
        source_pitch = pitch + round_up((self.across_taps - 1) * self.channels, WARP)
        row_bytes = shapes.terms * source_pitch * shapes.itemsize + pitch * shapes.staged_itemsize
        is_staged = shapes.goes_across or shapes.deep_taps > 1 or shapes.terms > 1
        return is_staged * self.rows * row_bytes + round_up(9 * (self.rows + self.down_taps - 1), 8)

    def registers(self, shapes: Shapes) -> int:
        width = (self.columns + self.across_taps - 1) * self.channels
        strips = ceil_div(self.strips * width, self.threads) * (self.strip + self.down_taps - 1)
        keeps_results = self.across_taps > 24 or shapes.terms > 1
        run = self.run * (shapes.terms + keeps_results) + self.across_taps - 1
        values = max(strips, run)
        if shapes.deep_taps > 1:  # The next plane's samples arrive during the runs.
            rows = ceil_div(self.rows, self.threads // power_of_two(self.columns * self.channels))
            values = strips + run + rows * (shapes.deep_taps - 1)
        return values * shapes.itemsize // 4 + _SPARE_REGISTERS

    def blocks(self, shapes: Shapes) -> int:
        """The blocks that an SM's registers should hold."""
        registers = max(self.registers(shapes), _LEAST_REGISTERS)
        return max(REGISTER_FILE // (self.threads * registers), 1)


def choose(shapes: Shapes, limits: Limits) -> Tile | None:
    """There is none if a third axis would cost more than a pass of its own."""
    if shapes.deep_taps > 1:
        return _marching(shapes)
    halo = (shapes.across_taps - 1) * shapes.channels
    strip = _longest_strip(shapes)
    width = THREADS * (1 if halo <= THREADS // 4 else 2)
    while True:
        tile = _fitted(shapes, width, strip)
        if tile.shared_bytes(shapes) <= limits.shared_bytes // 2 or strip == 1:
            return tile
        strip //= 2


def _longest_strip(shapes: Shapes) -> int:
    """A longer strip loads less halo, but leaves an SM fewer blocks (rows G01 to G07, H100)."""
    if shapes.itemsize > 4 or shapes.down_taps < 13:
        return 16
    if shapes.down_taps < 25:
        return 28 if shapes.staged_itemsize < 4 and shapes.terms == 1 else 16
    return 32 if shapes.down_taps < 49 else 48


def _fitted(shapes: Shapes, width: int, strip: int) -> Tile:
    """A tile of about this width with its halo. A small image's shrinks, or grows the other way."""
    halo = (shapes.across_taps - 1) * shapes.channels
    threads, widest = max(THREADS, width), power_of_two(shapes.columns * shapes.channels + halo)
    if shapes.rows < strip:
        turns = max(strip // (shapes.rows + shapes.down_taps - 1), 1)
        width, strip = min(width * power_of_two(turns), _MOST_WIDTH), shapes.rows
    width = max(min(width, widest), _LEAST_WIDTH)
    strips = min(threads // width or 1, power_of_two(ceil_div(shapes.rows, strip)))
    columns = (width - halo) // shapes.channels
    if columns > 4 * _ALIGNMENT and shapes.staged_itemsize >= 4:
        columns -= columns % _ALIGNMENT
    tile = Tile(threads, shapes.channels, columns, strip, strips, 1, *shapes.taps)
    # Long runs of many taps overflow the instruction cache, and those of few gain floats nothing.
    takes_long_runs = shapes.across_taps < 49 and (
        shapes.across_taps > 24 or shapes.staged_itemsize < 4
    )
    return _with_best_run(shapes, tile, 31 if takes_long_runs and shapes.terms == 1 else 15)


def _with_best_run(shapes: Shapes, tile: Tile, most: int) -> Tile:
    def instructions(run: int) -> int:
        """Those of all warps, and as much again for the wait for the busiest."""
        runs = tile.rows * tile.channels * ceil_div(tile.columns, run)
        lanes = round_up(runs, WARP) + round_up(runs, tile.threads)
        return lanes * (run * (tile.across_taps + 3) + tile.across_taps + 12)

    return tile._replace(run=min(range(1, most * 4 // shapes.itemsize + 1, 2), key=instructions))


def _marching(shapes: Shapes) -> Tile | None:
    halo = (shapes.across_taps - 1) * shapes.channels
    if halo > _MARCHING_WIDTH // 2:
        return None
    columns = min(_MARCHING_WIDTH // power_of_two(shapes.channels), shapes.columns)
    for rows_each, most_registers in _MARCHING_THREADS:
        rows = THREADS // power_of_two(columns * shapes.channels) * rows_each
        strips = 1 << max((THREADS // (columns * shapes.channels + halo)).bit_length() - 1, 0)
        tile = Tile(THREADS, shapes.channels, columns, rows // strips, strips, 1, *shapes.taps)
        tile = _with_best_run(shapes, tile, 9)
        if tile.registers(shapes) <= most_registers and rows <= 2 * shapes.rows:
            return tile
    return None
