"""The benchmark problems. A target is the fastest peer's time over cuconv's, in the same run."""

from typing import NamedTuple


class Row(NamedTuple):
    """`convolve(x, h, "same", axes=axes)` on random data."""

    dtype: str
    x_shape: tuple[int, ...]
    h_shape: tuple[int, ...]
    target: float
    axes: tuple[int, ...] | None = None

    def __str__(self) -> str:
        along = f", axis {self.axes[0]}" if self.axes else ""
        return f"{self.dtype} {_spell(self.x_shape)} by {_spell(self.h_shape)}{along}"


def _spell(shape: tuple[int, ...]) -> str:
    powers = {2**power: f"2^{power}" for power in range(16, 40)}
    return "x".join(powers.get(extent, str(extent)) for extent in shape)


ROWS = {
    "S01": Row("float32", (2**26,), (31,), 7),
    "S02": Row("float32", (2**26,), (255,), 10),
    "S03": Row("float32", (2**26,), (1023,), 9),
    "S04": Row("float32", (2**24,), (65535,), 3),
    "S05": Row("float64", (2**25,), (255,), 6),
    "S06": Row("complex64", (4096, 8192), (1, 511), 4, axes=(1,)),
    "S07": Row("float32", (300000, 384), (301, 1), 8, axes=(0,)),
    "S08": Row("float32", (8192, 8192), (5, 5), 6),
    "S09": Row("float32", (8192, 8192), (15, 15), 7),
    "S10": Row("float32", (4096, 4096), (127, 127), 3),
    "S11": Row("float32", (256, 512, 512), (5, 5, 5), 12),
    "S12": Row("float32", (128, 512, 512), (31, 63, 63), 2.5),
    "S13": Row("int32", (2**26,), (63,), 9),
    "S14": Row("float32", (2**22,), (2**22 - 1,), 2),
    "S15": Row("float32", (1000,), (31,), 1),
    "S18": Row("int32", (2**21,), (65535,), 40),
}
