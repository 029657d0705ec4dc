"""The benchmark problems. A target is the fastest peer's time over cuconv's, in the same run."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from benchmarks.cases.clouds import cloud
from benchmarks.cases.filters import Design, FilterCall
from benchmarks.cases.images import ImageCall
from benchmarks.cases.layers import Layer
from benchmarks.cases.lut import LutLayer


class SignalRow(NamedTuple):
    """`convolve(x, h, "same", axes=axes)` on random data."""

    dtype: str
    x_shape: tuple[int, ...]
    h_shape: tuple[int, ...]
    target: float
    axes: tuple[int, ...] | None = None
    is_sliced: bool = False  # Whether each row of x lacks the first sample of a wider array's.

    def __str__(self) -> str:
        along = f", axis {'+'.join(map(str, self.axes))}" if self.axes else ""
        return f"{self.dtype} {spell(self.x_shape)} by {spell(self.h_shape)}{along}"


class ResamplingRow(NamedTuple):
    """`upfirdn` with so many real taps on random data, or with none `resample_poly`.

    A stream is one push of a `BlockFilter` that has had samples before. Channels lie side by side.
    """

    dtype: str
    samples: int
    up: int
    down: int
    target: float
    taps: int = 0
    is_sliced: bool = False
    channels: tuple[int, ...] = ()
    is_stream: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.samples, *self.channels

    def __str__(self) -> str:
        function = "BlockFilter" if self.is_stream else "upfirdn"
        call = f"{function} of {self.taps} taps" if self.taps else "resample_poly"
        return f"{self.dtype} {spell(self.shape)}, {call}, up {self.up}, down {self.down}"


class FilterRow(NamedTuple):
    """The call on random data, with coefficients in the data's precision."""

    call: FilterCall
    shape: tuple[int, ...]
    target: float
    axis: int = -1
    dtype: str = "float32"
    is_sliced: bool = False

    @property
    def precision(self) -> str:
        return np.finfo(np.result_type(self.dtype, np.float32)).dtype.name

    def __str__(self) -> str:
        return f"{self.dtype} {spell(self.shape)}{', axis 0' * (self.axis == 0)}, {self.call}"


class ImageRow(NamedTuple):
    """The call on random data."""

    call: ImageCall
    shape: tuple[int, ...]
    target: float
    dtype: str = "float32"
    is_sliced: bool = False

    def __str__(self) -> str:
        return f"{self.dtype} {spell(self.shape)}, {self.call}"


class LayerRow(NamedTuple):
    """The layer, with a bias, on random data."""

    layer: Layer
    target: float
    is_sliced: bool = False

    def __str__(self) -> str:
        return str(self.layer)


class SequenceRow(NamedTuple):
    """A causal filter for each channel of bfloat16 (batch, channels, length), without a bias."""

    shape: tuple[int, ...]
    taps: int
    target: float
    activation: str | None = None
    trains: bool = False
    is_circular: bool = False

    def __str__(self) -> str:
        notes = [self.activation, "training" * self.trains, "circular" * self.is_circular]
        return ", ".join([f"{spell(self.shape)} by {self.taps}", *filter(None, notes)])

    def call(self, library: Any, x: Any, weight: Any) -> Any:
        """`library` is cuconv or cuconv.torch, and the weight is (channels, 1, taps)."""
        if self.is_circular:
            return library.convolve(x, weight.swapaxes(0, 1), "causal", axes=2, boundary="wrap")
        options = {"padding": "causal", "groups": self.shape[1], "activation": self.activation}
        return library.conv_nd(x, weight, **options)


class VolterraRow(NamedTuple):
    """Dense kernels of orders 1 to `order` in "valid" mode, or a memory polynomial's `Model`."""

    dtype: str
    samples: int
    order: int
    memory: int
    target: float
    is_polynomial: bool = False
    is_sliced: bool = False

    def __str__(self) -> str:
        series = "memory polynomial" if self.is_polynomial else "dense kernels"
        sizes = f"order {self.order}, memory {self.memory}"
        return f"{self.dtype} {spell((self.samples,))}, {series} of {sizes}"


class SparseRow(NamedTuple):
    """A layer with a cubic kernel on a cloud of benchmarks/cases/clouds.py."""

    cloud: str
    size: int
    stride: int
    channels: int
    dtype: str
    target: float
    with_map: bool = False
    coarsening: int = 1
    copies: int = 1

    @property
    def sites(self) -> NDArray[np.int32]:
        return cloud(self.cloud, self.coarsening, self.copies)

    def __str__(self) -> str:
        kernel = f"{self.size}^3" + f" stride {self.stride}" * (self.stride > 1)
        voxels = f" in voxels of {self.coarsening}" * (self.coarsening > 1)
        layer = f"{self.dtype} {self.cloud}{voxels}, {kernel}, {self.channels} channels"
        return layer + ", with its map" * self.with_map


class LutRow(NamedTuple):
    """The layer on random data. Its `LookupTable` is built beforehand."""

    layer: LutLayer
    target: float
    is_sliced: bool = False

    def __str__(self) -> str:
        return str(self.layer)


def spell(shape: tuple[int, ...]) -> str:
    powers = {2**power: f"2^{power}" for power in range(16, 40)}
    return "x".join(powers.get(extent, str(extent)) for extent in shape)


SIGNAL_ROWS = {
    "S01": SignalRow("float32", (2**26,), (31,), 7),
    "S02": SignalRow("float32", (2**26,), (255,), 10),
    "S03": SignalRow("float32", (2**26,), (1023,), 9),
    "S04": SignalRow("float32", (2**24,), (65535,), 7.5),
    "S05": SignalRow("float64", (2**25,), (255,), 6),
    "S06": SignalRow("complex64", (4096, 8192), (1, 511), 4, axes=(1,)),
    "S07": SignalRow("float32", (300000, 384), (301, 1), 16, axes=(0,)),
    "S08": SignalRow("float32", (8192, 8192), (5, 5), 6),
    "S09": SignalRow("float32", (8192, 8192), (15, 15), 18),
    "S10": SignalRow("float32", (4096, 4096), (127, 127), 8.5),
    "S11": SignalRow("float32", (256, 512, 512), (5, 5, 5), 12),
    "S12": SignalRow("float32", (128, 512, 512), (31, 63, 63), 5),
    "S13": SignalRow("int32", (2**26,), (63,), 9),
    "S14": SignalRow("float32", (2**22,), (2**22 - 1,), 3.7),
    "S15": SignalRow("float32", (1000,), (31,), 1),
    "S18": SignalRow("int32", (2**21,), (65535,), 40),
}
RESAMPLING_ROWS = {
    "S16": ResamplingRow("float32", 2**24, 160, 147, 20),
    "S17": ResamplingRow("complex64", 2**25, 1, 8, 9, taps=127),
    "F08": ResamplingRow("float32", 2**22, 1, 1, 2.5, taps=48000, is_stream=True),
    "F09": ResamplingRow("float32", 2**24, 1, 1000, 50),
    "F10": ResamplingRow("float32", 300000, 1, 12, 35, channels=(384,)),
}
# This is 300 to 6,000 Hz of 30,000 samples a second.
_SPIKE_BAND = Design("butter", 5, (0.02, 0.4))
FILTER_ROWS = {
    "F01": FilterRow(FilterCall("sosfilt", Design("butter", 8, (0.1,))), (2**26,), 100),
    "F02": FilterRow(FilterCall("sosfiltfilt", _SPIKE_BAND), (300000, 384), 40, 0),
    "F03": FilterRow(FilterCall("lfilter", Design("average", 1, (0.05,))), (2**26,), 85),
    "F04": FilterRow(
        FilterCall("filtfilt", Design("butter", 3, (0.05,))), (64, 2**19), 14, -1, "float64"
    ),
    "F05": FilterRow(FilterCall("filtfilt", Design("fir", 254, (0.1,))), (64, 2**20), 90),
    "F06": FilterRow(FilterCall("decimate", options=(12,)), (64, 2**20), 70),
    "F07": FilterRow(FilterCall("savgol_filter", options=(31, 3)), (64, 2**20), 40),
    "W01": FilterRow(FilterCall("whiten", _SPIKE_BAND, (301,)), (60000, 384), 12, 0, "int16"),
}
IMAGE_ROWS = {
    "G01": ImageRow(ImageCall("gaussian_filter", 2), (8192, 8192), 24),
    "G02": ImageRow(ImageCall("gaussian_filter", 8), (8192, 8192), 35),
    "G03": ImageRow(ImageCall("gaussian_filter", 2), (256, 512, 512), 22),
    "G04": ImageRow(ImageCall("gaussian_filter", (2, 2, 0)), (6000, 8000, 3), 28, "uint8"),
    "G05": ImageRow(ImageCall("uniform_filter", 31), (8192, 8192), 32),
    "G06": ImageRow(ImageCall("gaussian_laplace", 2), (8192, 8192), 30),
    "G07": ImageRow(ImageCall("sobel"), (8192, 8192), 6),
    "G08": ImageRow(ImageCall("match_template", (127, 127)), (4096, 4096), 9),
    "G09": ImageRow(ImageCall("nanconvolve", (25, 25)), (4096, 4096), 12),
    "W02": ImageRow(ImageCall("detect", (8, 12, 400)), (12, 4_320_000), 15),
    "W03": ImageRow(ImageCall("blobs"), (64, 512, 512), 18),
}

_CLIP = 1, 256, 30, 256, 256
# With the targets for fp32, tf32 and fp16. Depthwise layers make no use of TF32.
_LAYERS = {
    "C01": (Layer(_CLIP, (256, 256, 3, 3, 3), padding=1), 4.8, 1, 1.15),
    "C02": (Layer((30, 256, 256, 256), (256, 256, 3, 3), padding=1), 4.6, 1.2, 1.4),
    "C03": (Layer(_CLIP, (256, 256, 1, 3, 3), padding=(0, 1, 1)), 4.6, 1.2, 1.4),
    "C04": (Layer((64, 128, 28, 28), (128, 128, 3, 3), padding=1), 2.2, 1.5, 1.3),
    "C05": (Layer((64, 256, 56, 56), (64, 256, 1, 1)), 2, 1.3, 1.8),
    "C06": (Layer((64, 3, 224, 224), (64, 3, 7, 7), stride=2, padding=3), 3, 4, 2.5),
    "C07": (Layer((16, 32, 256, 256), (64, 8, 3, 5), 1, (2, 6), (2, 3), groups=4), 4, 4, 5),
    "C08": (Layer((32, 128, 64, 64), (128, 64, 4, 4), 2, 1, transposed=True), 6.5, 2, 2),
    "C09": (Layer((8, 32, 32, 32, 32), (32, 16, 3, 3, 3), 2, 1, 1, 4, True, 1), 12, 15, 6),
    "C10": (Layer((16, 128, 16384), (128, 128, 7), padding=9, dilation=3), 5, 1.5, 4),
    "C11": (Layer((64, 96, 56, 56), (96, 1, 7, 7), padding=3, groups=96), 7, 0, 3),
    "C12": (Layer((4, 64, 64, 64, 64), (64, 1, 3, 3, 3), padding=1, groups=64), 5, 0, 25),
}


def precisions(layer: Layer) -> dict[str, Layer]:
    """float16 is channels-last, which is how cuDNN is fastest."""
    half = layer._replace(dtype="float16", channels_last=True)
    return {"fp32": layer, "tf32": layer._replace(precision="tf32"), "fp16": half}


LAYER_ROWS = {
    f"{name}-{precision}": LayerRow(variant, target)
    for name, (layer, *targets) in _LAYERS.items()
    for (precision, variant), target in zip(precisions(layer).items(), targets, strict=True)
    if target
}
SEQUENCE_ROWS = {
    "Q01": SequenceRow((8, 4096, 4096), 4, 10.5, "silu"),
    "Q02": SequenceRow((8, 4096, 4096), 4, 9, trains=True),
    "Q03": SequenceRow((1, 4096, 8192), 128, 14),
    "Q04": SequenceRow((1, 4096, 8192), 128, 25, trains=True),
    "Q05": SequenceRow((16, 768, 8192), 8192, 4.5),
    "Q06": SequenceRow((16, 768, 8192), 8192, 4.5, trains=True),
    "Q07": SequenceRow((64, 768, 1024), 1024, 5, trains=True),
    "Q08": SequenceRow((16, 768, 4096), 4096, 5, is_circular=True),
}
VOLTERRA_ROWS = {
    "V01": VolterraRow("float64", 10**4, 3, 100, 5),
    "V02": VolterraRow("float64", 10**6, 3, 100, 8),
    "V03": VolterraRow("float32", 2**24, 3, 16, 40),
    "V04": VolterraRow("complex64", 2**24, 7, 20, 10, is_polynomial=True),
}
_DECODER = Layer((1, 2208, 15, 20), (1104, 2208, 1, 1), dtype="int8")
_RESIDUAL = Layer((32, 64, 56, 56), (64, 64, 3, 3), padding=1, dtype="int8")
LUT_ROWS = {
    "L01": LutRow(LutLayer(_DECODER), 60),
    "L02": LutRow(LutLayer(_RESIDUAL), 80),
    "L03": LutRow(LutLayer(_RESIDUAL, terms=1), 500),
    "L04": LutRow(LutLayer(_DECODER._replace(dtype="float32"), encoding="sign_magnitude"), 35),
}
SPARSE_ROWS = {
    "P01": SparseRow("indoor_rgbd", 3, 1, 32, "float16", 2),
    "P02": SparseRow("aerial_lidar", 3, 1, 64, "float16", 1.7),
    "P03": SparseRow("aerial_lidar", 3, 1, 256, "float16", 1.1),
    "P04": SparseRow("aerial_lidar", 3, 1, 64, "float32", 3),
    "P05": SparseRow("lidar_sweep", 3, 1, 32, "float16", 4, with_map=True),
    "P06": SparseRow("indoor_rgbd", 2, 2, 64, "float16", 4, with_map=True),
}
Row: TypeAlias = (
    SignalRow
    | ResamplingRow
    | FilterRow
    | ImageRow
    | LayerRow
    | SequenceRow
    | VolterraRow
    | LutRow
    | SparseRow
)
FAMILIES: dict[str, Mapping[str, Row]] = {
    "signals": SIGNAL_ROWS,
    "resampling": RESAMPLING_ROWS,
    "filters": FILTER_ROWS,
    "images": IMAGE_ROWS,
    "layers": LAYER_ROWS,
    "sequences": SEQUENCE_ROWS,
    "volterra": VOLTERRA_ROWS,
    "lut": LUT_ROWS,
    "sparse": SPARSE_ROWS,
}
ROWS = {name: row for rows in FAMILIES.values() for name, row in rows.items()}
