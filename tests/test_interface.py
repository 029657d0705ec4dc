"""Every public name and signature. Programs rely on these, so the lists may only grow."""

import doctest
import inspect
import sys

import pytest

from tests.test_install import ROOT, run

EDGES = "boundary='fill', fillvalue=0"
CONVOLVE = f"in1, in2, mode='full', method='auto', *, axes=None, {EDGES}"
CORRELATE = f"{CONVOLVE}, max_lag=None"
UPFIRDN = "h, x, up=1, down=1, axis=-1, mode='constant', cval=0"
LAYER = "bias=None, stride=1, padding=0"
FINISH = "precision='fp32', activation=None, residual=None"
CONV = f"x, weight, {LAYER}, dilation=1, groups=1, *, padding_mode='zeros', {FINISH}"
TRANSPOSED = f"x, weight, {LAYER}, output_padding=0, groups=1, dilation=1, *, {FINISH}"
LUT = f"x, weight, table, {LAYER}, dilation=1, groups=1, *, encoding=None, inv_scale=None"
VOLTERRA = "x, kernels, mode='full', *, band=None, axis=-1"
SPARSE = f"features, weights, kmap, *, bias=None, flip=False, method='auto', parallel=4, {FINISH}"
MODULE = "in_channels, out_channels, kernel_size, stride=1"
PLACING = "device=None, dtype=None"
ATTRIBUTE = None

INTERFACE = {
    "cuconv": {
        "convolve": f"{CONVOLVE}, out=None",
        "correlate": f"{CORRELATE}, out=None",
        "fftconvolve": "in1, in2, mode='full', axes=None",
        "oaconvolve": "in1, in2, mode='full', axes=None",
        "convolve2d": f"in1, in2, mode='full', {EDGES}",
        "correlate2d": f"in1, in2, mode='full', {EDGES}",
        "choose_conv_method": "in1, in2, mode='full', measure=False",
        "correlation_lags": "in1_len, in2_len, mode='full', *, max_lag=None",
        "upfirdn": UPFIRDN,
        "resample_poly": (
            "x, up, down, axis=0, window=('kaiser', 5.0), padtype='constant', cval=None"
        ),
        "Filter": f"in2, mode='full', method='auto', *, axes=None, {EDGES}",
        "Filter.__call__": "self, x, out=None",
        "BlockFilter": "h, up=1, down=1, axis=-1",
        "BlockFilter.push": "self, block",
        "BlockFilter.flush": "self",
        "BlockFilter.reset": "self",
        "convolve_chunked": (
            f"in1, in2, mode='full', *, axes=None, {EDGES}, out=None, memory=None, progress=False"
        ),
        "conv_nd": f"{CONV}, out=None",
        "conv_transpose_nd": f"{TRANSPOSED}, out=None",
        "volterra_convolve": f"{VOLTERRA}, out=None",
        "lut_conv": f"{LUT}, out=None",
        "LookupTable": "table, encoding",
        "sparse_kernel_map": (
            "coords, kernel_size, *, stride=1, dilation=1, mode='same', batch=None, out_coords=None"
        ),
        "sparse_conv": f"{SPARSE}, out=None",
        "KernelMap": "",
        "KernelMap.from_neighbors": "neighbors, n_in, kernel_size",
        "KernelMap.out_coords": ATTRIBUTE,
        "KernelMap.out_batch": ATTRIBUTE,
        "KernelMap.offsets": ATTRIBUTE,
        "KernelMap.neighbors": ATTRIBUTE,
        "KernelMap.T": ATTRIBUTE,
        "match_template": (
            "image, template, pad_input=False, mode='constant', constant_values=0, *, axes=None, "
            "out=None"
        ),
        "nanconvolve": (
            "x, kernel, *, axes=None, boundary='fill', fillvalue=nan, preserve_nan=False, out=None"
        ),
        "voxelize": "points, size, features=None, *, batch=None",
        "profile": "",
        "ndimage": ATTRIBUTE,
        "signal": ATTRIBUTE,
        "volterra": ATTRIBUTE,
    },
    "cuconv.volterra": {
        "Term": "lags=(), conj_lags=(), abs_lags=()",
        "Term.lags": ATTRIBUTE,
        "Term.conj_lags": ATTRIBUTE,
        "Term.abs_lags": ATTRIBUTE,
        "triangular": "order, memory, *, band=None",
        "memory_polynomial": "order, memory",
        "generalized_memory_polynomial": "aligned, lagging=None, leading=None",
        "Model": "terms, coefficients",
        "Model.__call__": "self, x, mode='causal', *, axis=-1, out=None",
        "Model.from_kernels": "kernels, *, band=None",
        "Model.terms": ATTRIBUTE,
        "Model.coefficients": ATTRIBUTE,
        "Model.span": ATTRIBUTE,
        "fit": "x, y, terms, *, ridge=0.0, rcond=None, axis=-1",
    },
    "cuconv.torch": {
        "convolve": CONVOLVE,
        "correlate": CORRELATE,
        "conv_nd": CONV,
        "conv_transpose_nd": TRANSPOSED,
        "volterra_convolve": VOLTERRA,
        "lut_conv": LUT,
        "sparse_conv": SPARSE,
        "use_lookup_table": "model, table, *, encoding, inv_scale, linear=False",
        "calibrate": "model, batches, *, bits=8, encoding, percentile=99.99, linear=False",
        "convert": "model, *, fuse=False",
        "nn": ATTRIBUTE,
    },
    "cuconv.torch.nn": {
        "ConvNd": (
            f"{MODULE}, padding=0, dilation=1, groups=1, bias=True, padding_mode='zeros', "
            + PLACING
        ),
        "ConvTransposeNd": (
            f"{MODULE}, padding=0, output_padding=0, groups=1, bias=True, dilation=1, {PLACING}"
        ),
        "SparseConv": f"{MODULE}, dilation=1, bias=True, {PLACING}",
        "SparseConvTranspose": f"{MODULE}, dilation=1, bias=True, {PLACING}",
        "SparseTensor": "features, coords, batch=None",
        "SparseTensor.features": ATTRIBUTE,
        "SparseTensor.coords": ATTRIBUTE,
        "SparseTensor.batch": ATTRIBUTE,
        "SparseTensor.with_features": "self, features",
    },
    "cuconv.dask": {
        "convolve": CONVOLVE,
        "correlate": CORRELATE,
        "upfirdn": UPFIRDN,
        "volterra_convolve": VOLTERRA,
        "gaussian_filter": (
            "input, sigma, order=0, output=None, mode='reflect', cval=0.0, truncate=4.0, *, "
            "radius=None, axes=None"
        ),
        "uniform_filter": (
            "input, size=3, output=None, mode='reflect', cval=0.0, origin=0, *, axes=None"
        ),
    },
}


@pytest.fixture(params=INTERFACE)
def module(request):
    return pytest.importorskip(request.param, exc_type=ImportError)


def members(module):
    for name in module.__all__:
        yield name, (value := getattr(module, name))
        if inspect.isclass(value) and not hasattr(value, "state_dict"):
            public = (each for each in dir(value) if each == "__call__" or each[0] != "_")
            yield from ((f"{name}.{each}", getattr(value, each)) for each in public)


def spelled(value):
    if not callable(value):
        return ATTRIBUTE
    parameters = inspect.signature(value).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))[
        1:-1
    ]


def test_names_and_signatures(module):
    assert {name: spelled(value) for name, value in members(module)} == INTERFACE[module.__name__]


def test_every_function_and_class_has_an_example(module):
    """pytest runs them as doctests."""
    values = {name: getattr(module, name) for name in module.__all__}
    docstrings = {name: value.__doc__ for name, value in values.items() if callable(value)}
    examples = doctest.DocTestParser().get_examples
    assert [name for name, text in docstrings.items() if not examples(text)] == []


def test_the_examples_of_methods_hold():
    """pytest misses them, since a class has its public module's name and its methods do not."""
    import cuconv

    methods = dict(members(cuconv)) | dict(members(cuconv.volterra))
    texts = {name: value.__doc__ or "" for name, value in methods.items() if "." in name}
    runner, parser = doctest.DocTestRunner(), doctest.DocTestParser()
    for name, text in texts.items():
        runner.run(parser.get_doctest(text, {}, name, None, 0))
    assert runner.tries
    assert not runner.failures


def test_names_load_on_first_use_from_any_number_of_threads():
    script = """if True:
        import sys
        from concurrent.futures import ThreadPoolExecutor
        import cuconv
        loaded = {name for name in sys.modules if name.startswith("cuconv.")}
        assert loaded == {"cuconv._base", "cuconv._base.lazy", "cuconv._migration"}
        assert set(cuconv.__all__) <= set(dir(cuconv))
        assert not hasattr(cuconv, "convolve3d")
        sys.setswitchinterval(1e-5)
        with ThreadPoolExecutor(len(cuconv.__all__)) as pool:
            print(*pool.map(lambda name: getattr(cuconv, name).__name__, cuconv.__all__))
    """
    names = run(sys.executable, "-c", script, cwd=ROOT).replace("cuconv.", "").split()
    assert names == sorted(name for name in INTERFACE["cuconv"] if "." not in name)


def test_a_name_can_first_be_used_under_a_compiler():
    pytest.importorskip("torch")
    script = """if True:
        import cuconv, torch
        smooth = torch.compile(lambda x: cuconv.convolve(x + 1, x), backend="eager")
        print(smooth(torch.ones(2)).tolist())
    """
    assert run(sys.executable, "-c", script, cwd=ROOT) == "[2.0, 4.0, 2.0]\n"
