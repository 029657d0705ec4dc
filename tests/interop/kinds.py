"""Each other library's arrays, on the host and on a GPU, and a call of every public function."""

import os

import numpy as np
import pytest

import cuconv
from cuconv import KernelMap, volterra
from tests.data import random_array

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Test processes share the GPU.

PLACES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


class Tensors:
    def __init__(self, place):
        self.place = place

    def put(self, array):
        return pytest.importorskip("torch").tensor(array, device=self.place)

    def get(self, result):
        assert type(result) is pytest.importorskip("torch").Tensor
        assert result.device.type == self.place
        return result.cpu().numpy()


class JaxArrays:
    def __init__(self, place):
        self.place = place

    @property
    def device(self):
        try:
            return pytest.importorskip("jax").devices(self.place)[0]
        except RuntimeError:
            pytest.skip("JAX has no CUDA plug-in")

    def put(self, array):
        return pytest.importorskip("jax").device_put(array, self.device)

    def get(self, result):
        assert isinstance(result, pytest.importorskip("jax").Array)
        assert result.devices() == {self.device}
        return np.asarray(result)


KINDS = [
    pytest.param(kind(place), id=f"{kind.__name__}-{place}", marks=[pytest.mark.gpu] * on_gpu)
    for kind in (Tensors, JaxArrays)
    for on_gpu, place in enumerate(("cpu", "cuda"))
]


def floats(*shape, seed=0):
    return random_array(shape, "float32", seed)


LINE, TAPS, IMAGE, PATCH = floats(50), floats(5, seed=1), floats(9, 8), floats(3, 2, seed=1)
SAMPLES, WEIGHT, BIAS = floats(2, 3, 10), floats(3, 3, 2, seed=1), floats(3, seed=2)
COORDS = np.array([[0, 0], [0, 1], [1, 1], [5, 2], [4, 2]], np.int32)
TABLE = random_array((256, 256), "int16")
TERMS = volterra.triangular(2, 2)


def _stream(put):
    stream = cuconv.BlockFilter(put(TAPS), up=2)
    return stream.push(put(LINE)), stream.push(put(LINE[:0])), stream.flush(), stream.flush()


def _map(put):
    kmap = cuconv.sparse_kernel_map(put(COORDS), 2, stride=2, batch=put(COORDS[:, 1] // 2))
    return kmap.neighbors, kmap.offsets, kmap.out_coords, kmap.out_batch, kmap.T.out_coords


def _sparse(put):
    kmap = cuconv.sparse_kernel_map(put(COORDS), 3, out_coords=put(COORDS[:3]))
    return cuconv.sparse_conv(put(floats(5, 3)), put(floats(3, 3, 3, 3)), kmap, bias=put(BIAS))


def _model(put):
    model = volterra.Model(TERMS, put(TAPS))
    fitted = volterra.fit(put(LINE), model(put(LINE)), TERMS)
    dense = volterra.Model.from_kernels([None, put(TAPS), put(PATCH)])
    return model(put(LINE)), model.coefficients, fitted.coefficients, dense.coefficients


def _lookup(put, table):
    return cuconv.lut_conv(put(random_array((3, 9), "int8")), put(WEIGHT.astype("int8")), table)


# Each is given a function that converts a NumPy array, and returns one array or a tuple.
CALLS = {
    "convolve": lambda put: cuconv.convolve(put(LINE), put(TAPS), "same"),
    "scalars": lambda put: cuconv.convolve(put(np.float32(2)), put(np.float32(3))),
    "correlate": lambda put: cuconv.correlate(in1=put(LINE), in2=put(TAPS), method="fft"),
    "fftconvolve": lambda put: cuconv.fftconvolve(put(COORDS), put(COORDS[:2])),
    "oaconvolve": lambda put: cuconv.oaconvolve(put(LINE), TAPS),
    "convolve2d": lambda put: cuconv.convolve2d(put(IMAGE), put(PATCH)),
    "correlate2d": lambda put: cuconv.correlate2d(put(IMAGE), put(PATCH)),
    "Filter": lambda put: cuconv.Filter(put(TAPS))(put(LINE)),
    "upfirdn": lambda put: cuconv.upfirdn(put(TAPS), put(LINE), 2, 3),
    "resample_poly": lambda put: cuconv.resample_poly(put(LINE), 3, 2, padtype="mean"),
    "lfilter": lambda put: cuconv.signal.lfilter([1], [2, -1], put(LINE), zi=put(TAPS[:1])),
    "savgol_filter": lambda put: cuconv.signal.savgol_filter(put(LINE), 5, 2),
    "BlockFilter": _stream,
    "conv_nd": lambda put: cuconv.conv_nd(put(SAMPLES), put(WEIGHT), put(BIAS)),
    "empty batch": lambda put: cuconv.conv_nd(put(SAMPLES[:0]), put(WEIGHT)),
    "conv_transpose_nd": lambda put: cuconv.conv_transpose_nd(put(SAMPLES), put(WEIGHT), stride=3),
    "volterra_convolve": lambda put: cuconv.volterra_convolve(put(LINE), [1, None, put(PATCH)]),
    "Model": _model,
    "lut_conv": lambda put: _lookup(put, put(TABLE)),
    "LookupTable": lambda put: _lookup(put, cuconv.LookupTable(put(TABLE), "twos_complement")),
    "sparse_kernel_map": _map,
    "from_neighbors": lambda put: KernelMap.from_neighbors(put(COORDS[3:]), 6, 2).T.neighbors,
    "sparse_conv": _sparse,
    "voxelize": lambda put: cuconv.voxelize(
        put(IMAGE[:, :2]), 2, put(IMAGE), batch=put(np.arange(9, dtype="int32") % 2)
    ),
}
