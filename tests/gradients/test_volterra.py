"""The gradient of dense Volterra kernels, against one sum for each element."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cuconv._volterra.gradient import kernel_gradients
from cuconv.volterra import Term
from tests.data import fewer, lay_out, layouts, random_array
from tests.gradients.cases import assert_sums_follow, variants
from tests.volterra.cases import loops

DTYPES = [(name, name) for name in ("float16", "float32", "float64", "complex64", "complex128")]


@st.composite
def kernel_shapes(draw):
    longest = {1: 40, 2: 20, 3: 5, 4: 3}
    return tuple(
        draw(st.none() | st.tuples(*[st.integers(1, longest.get(order, 1))] * order))
        for order in range(draw(st.integers(1, 5)))
    )


@fewer(0.4)
@given(
    kernel_shapes().filter(lambda shapes: any(shape is not None for shape in shapes)),
    st.sampled_from([1, 2, 40, 40]),
    st.sampled_from([*DTYPES, ("float32", "complex64")]),
    st.sampled_from([(33,), (200,), (3, 31), (2, 2, 64)]),
    st.integers(0, 3),
    layouts,
    st.data(),
)
def test_any_kernels(backend, shapes, band, dtypes, x_shape, first, layout, data):
    backend, axis = data.draw(variants(backend)), data.draw(st.integers(0, len(x_shape) - 1))
    times = range(first, x_shape[-1] + data.draw(st.integers(-3, 3)))
    x, g = random_array(x_shape, dtypes[0]), random_array((*x_shape[:-1], len(times)), dtypes[1], 1)
    placed = (lay_out(backend, np.moveaxis(array, -1, axis), layout) for array in (g, x))
    gradients = kernel_gradients(*placed, shapes, band, axis, times)

    for shape, got in zip(shapes, gradients, strict=True):
        if shape is None:
            assert got is None
            continue

        def by_elements(x, g, shape=shape):
            sums = np.zeros(shape, complex)
            for lags in np.ndindex(shape):
                if not lags or max(lags) - min(lags) < band:
                    sums[lags] = (g * loops(x, [Term(lags)], [1], times)[0].conj()).sum()
            return sums if g.dtype.kind == "c" else sums.real

        got = backend.get(got)
        assert_sums_follow(got, by_elements, (x, g), np.result_type(dtypes[1], "float32"))
