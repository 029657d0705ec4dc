"""One of each public object, and a use of it. `python -m tests.stored.objects FILE` pickles them.

format1.pickle was written by commit 9b7d11d, in which `Filter` and `KernelMap` had no pickles.
"""

import pickle
import sys

import numpy as np

import cuconv
from cuconv import volterra

WAVE = np.cos(np.arange(60) ** 1.5)
CODES = (7 * np.arange(60) % 16).astype("uint8").reshape(3, 20)
PRODUCTS = np.outer(np.arange(16) | 1, np.arange(16))
SITES = np.array([[0, 0], [0, 1], [3, 1], [4, 2], [-2, 1]])


def _stream(put):
    stream = cuconv.BlockFilter(put(WAVE[:7]), 2, 3)
    stream.push(put(WAVE[:25]))
    return stream


def _network(put):
    import torch

    from cuconv.torch import use_lookup_table

    layer = torch.nn.Conv1d(3, 2, 2, bias=False)
    layer.weight.data = torch.tensor(WAVE[:12], dtype=torch.float32).view(2, 3, 2)
    network = torch.nn.Sequential(layer)
    return use_lookup_table(network, PRODUCTS, encoding="sign_magnitude", inv_scale=(15, 15))


def _run_network(network, put):
    import torch

    return network(torch.tensor(WAVE, dtype=torch.float32).view(1, 3, 20)).detach().numpy()


def _run_map(kmap, put):
    y = cuconv.sparse_conv(put(WAVE[:10].reshape(5, 2)), put(WAVE[:8].reshape(2, 2, 2, 1)), kmap)
    return y, kmap.out_coords, kmap.out_batch, kmap.T.out_coords, kmap.T.neighbors


def _run_model(model, put):
    return model(put(WAVE)), model.coefficients


TERMS = volterra.memory_polynomial(3, 2)
# Each has a maker and a use, which take a function that places an array.
FORMAT_1 = {
    "Term": (lambda put: volterra.Term((0, 2), (1,)), lambda term, put: np.array(term.lags)),
    "Model": (lambda put: volterra.Model(TERMS, put(WAVE[: len(TERMS)])), _run_model),
    "dense Model": (
        lambda put: volterra.Model.from_kernels([1.0, put(WAVE[:2]), put(WAVE[:4].reshape(2, 2))]),
        _run_model,
    ),
    "fitted Model": (lambda put: volterra.fit(put(WAVE), put(np.tanh(WAVE)), TERMS), _run_model),
    "LookupTable": (
        lambda put: cuconv.LookupTable(put(PRODUCTS), "unsigned"),
        lambda table, put: cuconv.lut_conv(put(CODES), put(CODES[None, :, :4]), table),
    ),
    "BlockFilter": (_stream, lambda stream, put: (stream.push(put(WAVE)), stream.flush())),
    "new BlockFilter": (
        lambda put: cuconv.BlockFilter(put(WAVE[:7]), down=2),
        lambda stream, put: stream.push(put(WAVE)),
    ),
    "network": (_network, _run_network),
}
OBJECTS = FORMAT_1 | {
    "Filter": (
        lambda put: cuconv.Filter(put(WAVE[:9]), "same", "fft", boundary="fill", fillvalue=2),
        lambda smooth, put: smooth(put(WAVE)),
    ),
    "KernelMap": (
        lambda put: cuconv.sparse_kernel_map(put(SITES), 2, stride=2, batch=put(SITES[:, 1] // 2)),
        _run_map,
    ),
}

if __name__ == "__main__":
    with open(sys.argv[1], "wb") as file:
        pickle.dump({name: make(np.asarray) for name, (make, _) in FORMAT_1.items()}, file)
