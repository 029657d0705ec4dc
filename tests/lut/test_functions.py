"""What `lut_conv` and `LookupTable` promise, on every back end."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cuconv
from cuconv import LookupTable, lut_conv
from cuconv._lut.encoding import ENCODINGS
from tests.data import LAYOUTS, fewer, lay_out, random_array, seeds
from tests.lut.cases import check, exact_table, kinds_on, low_rank_table, truncated_table
from tests.lut.oracle import reference


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_an_exact_table_reproduces_conv_nd(backend, encoding):
    dtype = "uint8" if encoding == "unsigned" else "int8"
    x, weight = (
        backend.put(random_array((2, 10, 7, 9), dtype)),
        random_array((6, 5, 3, 2), dtype, 1),
    )
    options = random_array(6, "int16").astype("int32"), (2, 1), "same", (1, 2), 2
    want = backend.get(cuconv.conv_nd(x, weight, *options))
    table = LookupTable(exact_table(encoding), encoding)
    for kind in kinds_on(backend):
        with kind:
            np.testing.assert_array_equal(backend.get(lut_conv(x, weight, table, *options)), want)


def test_the_weight_picks_the_row_and_each_operand_has_its_default(backend):
    table = np.arange(2**16).reshape(256, 256)
    x, weight = backend.put(np.array([[200, 3]], "uint8")), np.array([[[-2]]], "int8")
    assert backend.get(lut_conv(x, weight, table)).tolist() == [[table[254, 200], table[254, 3]]]


def test_padding_is_looked_up_and_filler_is_not(backend):
    table = LookupTable(np.full((4, 4), 32), "offset")
    for n in 2, 0:
        for kind in kinds_on(backend):
            with kind:
                y = lut_conv(
                    backend.put(np.ones((3, n), "int8")),
                    np.ones((1, 3, 2), "int8"),
                    table,
                    padding=3,
                )
            assert backend.get(y).tolist() == [[6 * 32] * (n + 5)]


def test_a_zero_magnitude_gives_zero(backend):
    table = LookupTable(np.full((4, 4), 9), "sign_magnitude")
    for kind in kinds_on(backend):
        with kind:
            y = lut_conv(backend.put([[0, 2, -7]]), [[[0]], [[-1]]], table)
        assert backend.get(y).tolist() == [[0, 0, 0], [0, -9, 9]]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_halves_go_away_from_zero_and_nan_stays_nan(backend, dtype):
    below = np.nextafter(np.array(0.25, dtype), np.array(0, dtype))
    x = np.array([[0.25, -0.25, 0.75, 1.25, below, -below, np.nan, np.inf, -np.inf, 1e38]], dtype)
    table = LookupTable(exact_table("sign_magnitude"), "sign_magnitude")
    for kind in kinds_on(backend):
        with kind:
            y = lut_conv(backend.put(x), [[[1.0]]], table, inv_scale=(2, 1))
        np.testing.assert_array_equal(
            2 * backend.get(y), [[1, -1, 2, 3, 0, 0, np.nan, 255, -255, 255]]
        )


def test_the_product_with_the_scale_is_taken_in_float32(backend):
    x = np.array([[0.0025]], "float32")
    assert float(x.item()) * 1000 < 2.5 == x.item() * np.float32(1000)
    options = {"encoding": "unsigned", "inv_scale": (1000, 1)}
    y = lut_conv(backend.put(x), [[[1.0]]], exact_table("unsigned"), **options)
    assert backend.get(y).item() == np.float32(0.003)


@pytest.mark.parametrize(
    ("x_shape", "weight_shape"),
    [((0, 3, 5), (2, 3, 2)), ((2, 3, 5), (0, 3, 2)), ((2, 0, 5), (3, 0, 2))],
)
def test_empty_arrays(backend, x_shape, weight_shape):
    check(backend, x_shape, weight_shape, random_array((4, 4), "int16"), encoding="offset")


def test_wide_padding_needs_no_padded_copy(backend):
    x, table = backend.put(np.full((16, 1, 1), 2, "int8")), random_array((256, 256), "int16")
    y = lut_conv(x, np.ones((16, 16, 1, 1), "int8"), table, stride=10**6, padding=10**6)
    want = np.full((16, 3, 3), 16 * int(table[1, 0]))
    want[:, 1, 1] = 16 * int(table[1, 2])
    np.testing.assert_array_equal(backend.get(y), want)


def test_channels_last_stays_so(backend):
    table = random_array((256, 256), "int16")
    y = check(backend, (2, 4, 5, 6), (3, 4, 2, 2), table, layout="channels-last", encoding="offset")
    assert y.strides[1] == y.itemsize


@pytest.mark.parametrize("layout", LAYOUTS)
def test_out_in_any_layout_and_over_an_input(backend, layout):
    x, weight = random_array((2, 5, 12), "float32"), random_array((5, 5, 3), "float32", 1)
    entries, options = truncated_table(2, 16), {"padding": 1, "inv_scale": 6}
    want = reference(x, weight, entries, encoding="sign_magnitude", **options)
    table = LookupTable(entries, "sign_magnitude")
    for overlapping in False, True:
        for kind in kinds_on(backend):
            out = lay_out(backend, x, layout)
            with kind:
                assert lut_conv(out if overlapping else x, weight, table, out=out, **options) is out
            np.testing.assert_array_equal(backend.get(out), want)


def test_a_table_on_the_gpu_puts_the_call_there(device):
    x, weight = random_array((3, 9), "int16").astype(">i2"), random_array((2, 3, 2), "int16", 1)
    table = random_array((256, 256), "int32").astype("int64")
    y = lut_conv(x, weight, device.put(table), [1, 2], encoding="offset")
    np.testing.assert_array_equal(
        device.get(y), reference(x, weight, table, [1, 2], encoding="offset")
    )


def test_a_raw_table_is_read_anew_and_a_lookup_table_is_a_copy(backend):
    x, entries = backend.put(np.ones((1, 1, 1), "uint8")), backend.put(np.full((2, 2), 3, "int16"))
    table = LookupTable(entries, "unsigned")
    assert [backend.get(lut_conv(x, x, each)).item() for each in (entries, table)] == [3, 3]
    entries[...] = 4
    copies = copy.deepcopy(table), pickle.loads(pickle.dumps(table))
    results = [backend.get(lut_conv(x, x, each)).item() for each in (entries, table, *copies)]
    assert results == [4, 3, 3, 3]


def test_the_host_needs_bounded_memory():
    x, weight = random_array((1, 16, 300, 300), "int8"), random_array((4, 16, 5, 5), "int8")
    tracemalloc.start()
    y = lut_conv(x, weight, exact_table("twos_complement"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak - y.nbytes < 20 * 2**20 < x.nbytes * 25


class TestFactors:
    def terms(self, entries, encoding="unsigned"):
        """How many there are, once they are seen to give every product."""
        terms = LookupTable(entries, encoding)._op.terms
        if not terms:
            return None
        side = len(entries)
        values = np.arange(1 - side if encoding == "sign_magnitude" else 0, side)
        values = values - side // 2 * (encoding in ("twos_complement", "offset"))
        want = reference(values[None], values[:, None, None], entries, encoding=encoding)
        np.testing.assert_array_equal(sum(s * np.outer(u, v) for s, u, v in terms), want)
        for vector in (each for _, *both in terms for each in both):
            assert any((vector.astype(dtype) == vector).all() for dtype in ("int8", "uint8"))
        return len(terms)

    @pytest.mark.parametrize("encoding", ENCODINGS)
    def test_an_exact_multiplier(self, encoding):
        """A signed magnitude has nine bits, and takes two bytes."""
        assert self.terms(exact_table(encoding), encoding) == (4 if "sign_" in encoding else 1)

    @pytest.mark.parametrize("dropped", [1, 4, 7])
    def test_a_truncated_multiplier_takes_as_many_as_its_rank(self, dropped):
        table = truncated_table(dropped)
        assert self.terms(table) == np.linalg.matrix_rank(table)

    @fewer(0.4)
    @given(
        st.lists(st.integers(1, 4096), min_size=1, max_size=4), st.sampled_from(ENCODINGS), seeds
    )
    def test_sums_of_outer_products(self, scales, encoding, seed):
        assert self.terms(low_rank_table(scales, 64, seed), encoding) <= 6 * len(scales)

    @given(st.sampled_from([2, 4, 8]), st.sampled_from(["int8", "int32", "uint32"]), seeds)
    def test_whatever_is_found_is_exact(self, side, dtype, seed):
        assert (self.terms(random_array((side, side), dtype, seed), "sign_magnitude") or 0) <= 32

    def test_one_wrong_entry_is_not_lost_among_large_ones(self):
        table = exact_table("unsigned") * 2**16
        table[200, 100] += 1
        assert self.terms(table) in (2, None)

    def test_a_random_table_has_none(self):
        assert self.terms(random_array((256, 256), "int16")) is None


def test_a_table_may_hold_whole_floats(backend):
    table, x = exact_table("unsigned"), np.array([[255, 3]], "uint8")
    for each in backend.put(table.astype("float32")), LookupTable(table * 1.0, "unsigned"):
        assert backend.get(lut_conv(backend.put(x), [[[255]]], each)).tolist() == [[65025, 765]]
