"""Small calls that reach every kernel, at sizes that fill no tile. As a program, on a GPU."""

import sys
from functools import partial

import numpy as np

import cuconv
from cuconv import volterra
from cuconv._layers.gradient import gradients
from cuconv._layers.problem import checked_options
from cuconv._primitives.gemm import Tile
from cuconv._signal import planner as signal_plans
from cuconv._signal.gradient import filter_gradient
from cuconv._sparse.gradient import weight_gradient
from cuconv._volterra.gradient import kernel_gradients
from tests.data import lay_out, random_array
from tests.gradients import test_layers as layer_gradients
from tests.iir import cases as filters
from tests.layers import cases as layers
from tests.lut import cases as lut
from tests.resample.cases import tiled
from tests.signal import cases as signals
from tests.sparse import cases as sparse
from tests.volterra import cases as series


def _signal(backend, limits):
    cases = [
        *signals.EACH_PLAN,
        (signal_plans.GeneralPlan, "float64", (9, 11), (3, 4)),
        (signal_plans.LinePlan, "int16", (3, 5001), (1, 33)),
        (signal_plans.TilePlan, "float32", (9, 21, 132), (3, 3, 3)),
        (signal_plans.OverlapSavePlan, "complex64", (1001, 19), (70, 1)),
        (signal_plans.OverlapSavePlan, "float64", (90, 101), (7, 9)),
        (signal_plans.PartitionedPlan, "float32", (4001,), (3501,)),
        (signal_plans.PassPlan, "float64", (9001,), (3001,)),
    ]
    for kind, dtype, *shapes in cases:
        x, h = signals.operands(*shapes, dtype, 0)
        if x.dtype.kind == "f":
            x.flat[77] = np.nan
        for pick, layout in enumerate(["contiguous", "shifted"]):
            with signals.forced(kind, pick=-pick):
                cuconv.convolve(lay_out(backend, x, layout), backend.put(h))
    x = backend.put(random_array((9, 501), "float32"))
    with signals.forced(signal_plans.GeneralPlan, lambda plan: plan.group_threads == 4):
        cuconv.convolve(x, x[:7, :3])
    filter_gradient(x, x, (3, 31), (1, 15))
    spoilt = random_array((3, 1001), "float32")
    spoilt[0, 990], spoilt[1, 700] = np.inf, 1e9
    filter_gradient(
        backend.put(np.ones_like(spoilt)), backend.put(spoilt), (1, 900), (None, 0), "auto"
    )


def _resample(backend, limits):
    h = random_array(61, "float32")
    for dtype, up, down in ("float32", 7, 3), ("complex64", 1, 8), ("int16", 3, 1):
        cuconv.upfirdn(h, backend.put(random_array(100_003, dtype)), up, down, mode="symmetric")
    with tiled(0, lambda tile: tile.bundle == 3):
        cuconv.resample_poly(backend.put(random_array(100_003, "float32")), 7, 9)
    cuconv.resample_poly(backend.put(random_array((37, 41), "float64")), 2, 3)
    cuconv.resample_poly(backend.put(random_array((5, 3), "float64")), 2, 3)


def _iir(backend, limits):
    for name, shape, axis in [
        ("band pass", (70_001,), 0),
        ("band pass", (2101, 11), 0),
        ("notch", (37, 99), 1),
        ("taps alone", (3, 201), 1),
        ("comb", (3, 601), 1),
    ]:
        coefficients = filters.coefficients_of(name, "float32")
        x = backend.put(random_array(shape, "float32"))
        zi = backend.put(np.ones(filters.state_shape(coefficients, shape, axis), "float32"))
        filters.forward(coefficients, x, axis, zi)
        both_ways = cuconv.signal.filtfilt if len(coefficients) == 2 else cuconv.signal.sosfiltfilt
        both_ways(*coefficients, x, axis, padlen=50)
    cuconv.signal.decimate(backend.put(random_array((3, 5001), "int16")), 7)
    cuconv.signal.savgol_filter(x, 71, 2)


def _image(backend, limits):
    ndimage = cuconv.ndimage
    image, colour, volume = (
        backend.put(random_array(shape, dtype))
        for shape, dtype in [
            ((71, 301), "float32"),
            ((37, 91, 3), "uint8"),
            ((29, 19, 71), "float32"),
        ]
    )
    ndimage.gaussian_filter(colour, (1, 2, 0), mode="constant", cval=9)
    ndimage.gaussian_laplace(volume, 1)
    ndimage.gaussian_gradient_magnitude(image, (1, 11))
    ndimage.uniform_filter(image, (101, 1499))
    ndimage.correlate(colour, np.full((3, 3), 0.1), axes=(0, 1))

    ndimage.correlate(colour, np.full((12, 12), 0.1), axes=(0, 1))

    spoilt = random_array((71, 301), "float32")
    spoilt[9, 11], spoilt[30:, 100:], spoilt[3, 200] = np.nan, np.nan, 1e9
    spoilt = backend.put(spoilt)
    ndimage.convolve(spoilt, np.eye(12))
    cuconv.match_template(spoilt, image[:9, :17], True, "reflect")
    cuconv.match_template(image.reshape(-1), image.reshape(-1)[:1501])
    cuconv.nanconvolve(spoilt, np.ones((9, 11), "float32"))


def _layers(backend, limits):
    transposed = partial(cuconv.conv_transpose_nd, stride=2)
    cases = [
        ("implicit_gemm", cuconv.conv_nd, (3, 21, 9, 11), (19, 21, 3, 3)),
        ("resident_phases", transposed, (3, 8, 9, 11), (8, 9, 4, 4)),
        ("direct_layer", partial(cuconv.conv_nd, groups=24), (3, 24, 9, 21), (24, 1, 3, 3)),
    ]
    if limits.has_warpgroups:
        cases += [
            ("pipelined_gemm", cuconv.conv_nd, (3, 72, 9, 20), (72, 72, 3, 3)),
            ("pipelined_gemm", transposed, (3, 67, 9, 11), (67, 70, 4, 4)),
        ]
    for dtype in "float16", "float32":
        for pick, layout in enumerate(["contiguous", "channels-last"]):

            def put(shape, dtype=dtype, layout=layout):
                return layers.place(backend, random_array(shape, dtype), layout)

            for kernel, function, *shapes in cases:
                with layers.forced(kernel, pick=-pick):
                    y = function(*map(put, shapes), padding=1)
                if dtype == "float16":
                    with layers.forced(kernel, pick=-pick):
                        function(*map(put, shapes), padding=1, activation="relu", residual=y)
            with layers.forced("implicit_gemm", lambda plan: plan.splits > 1, -pick):
                cuconv.conv_nd(put((3, 77, 5, 7)), put((19, 77, 3, 3)))
            for groups in 1, 24:
                x, weight = put((3, 24, 9, 12)), put((24, 24 // groups, 3, 3))
                options = checked_options(False, 1, 1, 0, 1, groups, "zeros", "fp32")
                gradients(x, x, weight, options, (False, True, True))
    with layers.forced("overlap_save"):
        x, weight = (backend.put(random_array(n, "float16")) for n in [(3, 5, 301), (5, 1, 41)])
        cuconv.conv_nd(x, weight, padding="causal", groups=5, activation="silu")
    if limits.has_warpgroups:
        x, weight = (backend.put(random_array(n, "float32")) for n in [(3, 72, 36), (72, 72, 3)])
        for pick in 0, -1:
            with layers.forced("implicit_gemm", lambda plan: plan.policy.on_warpgroups, pick):
                cuconv.conv_nd(x, weight)
        for scale in 1, 1e30:  # Float16 products, and then their gathered fallback.
            images = backend.put(random_array((2, 72, 12, 12), "float32") * scale)
            with layers.forced(
                "pipelined_gemm", lambda plan: plan.tries_halves and plan.may_gather
            ):
                cuconv.conv_nd(images, random_array((72, 72, 3, 3), "float32"), padding=1)
        options = checked_options(False, 1, 1, 0, 1, 1, "zeros", "fp32")
        with layer_gradients.forced(Tile(8, 1, 1, 16), is_pipelined=True):
            gradients(x, x, weight, options, (False, True, True))
        with layer_gradients.by_im2col():
            gradients(x, x, weight, options, (False, True, True))
            x, weight = (
                layers.place(backend, backend.get(a).astype("f2"), "channels-last")
                for a in (x, weight)
            )
            gradients(x, x, weight, options, (False, True, True))


def _volterra(backend, limits):
    for dtype in "float32", "complex128":
        x = backend.put(random_array((2, 1001), dtype))
        kernels = [random_array((7,) * order, dtype) for order in range(4)]
        for kernel, pick in ("term_sum", 0), ("nested_gemm", 0), ("nested_gemm", -1):
            with series.forced(kernel, pick):
                cuconv.volterra_convolve(x, kernels)
    x = backend.put(random_array((2, 1001), "float32"))
    volterra.fit(x[0], x[1], volterra.triangular(2, 3))
    kernel_gradients(x, x, ((), (7,), None, (7, 7, 7)), 7, 1, range(1001))


def _lut(backend, limits):
    x, weight = (backend.put(random_array(n, "float32")) for n in [(3, 19, 9, 11), (21, 19, 3, 3)])
    for encoding in "twos_complement", "sign_magnitude":
        _, table = lut.analysed((3, -64, 1), 256, encoding)
        for kind in lut.KERNELS:
            with lut.forced(kind):
                cuconv.lut_conv(x, weight, table, padding=1, inv_scale=90)
    with lut.forced(lut.plan.LookupPlan, pick=-1):
        raw = backend.put(random_array((256, 256), "int32"))
        cuconv.lut_conv(x, weight, raw, encoding="offset", inv_scale=90)


def _sparse(backend, limits):
    cuconv.voxelize(
        backend.put(random_array((301, 3), "float32")),
        0.5,
        backend.put(random_array((301, 5), "float16")),
    )
    coords = sparse.random_cloud(333, (9, 9, 9))
    coarser = sparse.make_map(backend, coords, 3, stride=2)
    kmap, rows = coarser.T, len(coarser.out_coords)
    for dtype, ins, outs in ("float16", 72, 136), ("float32", 5, 19):
        arrays = sparse.operands(rows, (3, 3, 3), ins, outs, dtype)
        x, weights, bias = map(backend.put, arrays)
        for method in sparse.METHODS:
            for pick in 0, -1:
                with sparse.forced(pick=pick):
                    y = cuconv.sparse_conv(x, weights, kmap, bias=bias, method=method)
            cuconv.sparse_conv(x, weights, kmap, method=method, activation="relu", residual=y)
        weight_gradient(y, x, kmap._op.map, False, False)


# By the name of the family's folder in kernels_cu/, and in tests/.
TOURS = {
    "signal": _signal,
    "resample": _resample,
    "iir": _iir,
    "image": _image,
    "layers": _layers,
    "volterra": _volterra,
    "lut": _lut,
    "sparse": _sparse,
}
NEED_RESULTS = "sparse", "volterra"  # The host reads what the kernels of a map or a fit wrote.

if __name__ == "__main__":
    import cupy

    from cuconv._runtime.cupy_device import gpu_device
    from tests.backends import GPU

    cupy.cuda.set_allocator(None)  # A pool would hide where an array ends, and that it is unset.
    # cuSOLVER's QR reads parts of its own work area that it never wrote.
    gpu_device(0).triangularise = lambda matrix: GPU.put(np.linalg.qr(matrix.get(), mode="r"))
    TOURS[sys.argv[1]](GPU, gpu_device(0).limits)
    cupy.cuda.runtime.deviceSynchronize()
