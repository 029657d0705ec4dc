"""Bad input is refused before any work, with its cause."""

import numpy as np
import pytest

import cuconv
from cuconv import LookupTable, lut_conv
from tests.backends import EMULATED

TABLE = np.ones((4, 4), "int16")
FLOATS = {
    "x": np.ones((3, 5), "float32"),
    "weight": np.ones((2, 3, 2), "float32"),
    "encoding": "offset",
    "out": None,
}
BAD_TABLES = [
    (np.ones((4, 8), int), ValueError, r"table must be square.*\(4, 8\)"),
    (np.ones(16, int), ValueError, "table must be square"),
    (np.ones((6, 6), int), ValueError, r"power of two from 2 to 256; got shape \(6, 6\)"),
    (np.ones((1, 1), int), ValueError, "power of two"),
    (np.ones((512, 512), int), ValueError, "power of two"),
    (np.full((4, 4), 0.5), ValueError, "table must hold whole numbers; got 0.5"),
    (np.full((4, 4), np.inf), ValueError, "table must hold whole numbers; got inf"),
    (TABLE > 0, TypeError, "table must hold whole numbers"),
    (np.array([[-1, 0], [0, 2**31]]), ValueError, "from -1 to 2147483648, but must fit int32"),
    (EMULATED.put(np.full((2, 2), 2**32)), ValueError, "must fit int32 or uint32"),
]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        *[({"table": table}, error, message) for table, error, message in BAD_TABLES],
        ({"encoding": "gray"}, ValueError, "encoding='gray'"),
        ({"encoding": ("offset", None)}, ValueError, "encoding=None"),
        ({"encoding": ("offset",) * 3}, ValueError, "acceptable encoding flags"),
        ({"table": LookupTable(TABLE, "offset"), "encoding": "unsigned"}, ValueError, "differs"),
        ({"x": np.ones((3, 5), "int16")}, ValueError, "x has dtype int16, so it needs an encoding"),
        ({**FLOATS, "encoding": None, "inv_scale": 1}, ValueError, "needs an encoding"),
        (FLOATS, ValueError, "x has dtype float32, so it needs inv_scale"),
        *[
            ({**FLOATS, "inv_scale": scale}, ValueError, "inv_scale must be positive")
            for scale in (0, -1.0, np.nan, np.inf, 1e39, 1e-46, (1, 0), (1, [2, -2]))
        ],
        ({**FLOATS, "inv_scale": (1, 2, 3)}, ValueError, "one number, or a pair"),
        ({**FLOATS, "inv_scale": (1, [1, 2, 3])}, ValueError, "each of the 2 output channels"),
        ({**FLOATS, "inv_scale": ([1, 2], 1)}, ValueError, "inv_scale for x must be one number;"),
        ({**FLOATS, "inv_scale": "1"}, TypeError, "inv_scale must hold real numbers"),
        ({**FLOATS, "inv_scale": (1, EMULATED.put([1.0, 2]))}, TypeError, "a GPU array"),
        ({"inv_scale": 2}, ValueError, "inv_scale is for float operands"),
        ({"weight": FLOATS["weight"]}, TypeError, "x has dtype int8, but weight has dtype float32"),
        ({"x": np.ones((3, 5), "complex64")}, TypeError, "x has dtype complex64"),
        ({"x": np.ones((3, 5), bool)}, TypeError, "x has dtype bool"),
        ({"bias": [0.5, 1]}, TypeError, "need an integer bias"),
        ({"bias": [1, 2, 3]}, ValueError, r"bias has shape \(3,\)"),
        ({"groups": 2}, ValueError, "x has 3 channels"),
        ({"stride": 0}, ValueError, "stride must be at least 1"),
        (
            {"padding": 2**30, "x": np.ones((99, 3, 5), "int8"), "out": None},
            ValueError,
            "too large",
        ),
        ({"out": EMULATED.put(np.ones((2, 4), "int32"))}, ValueError, "out has dtype int32"),
    ],
)
def test_bad_arguments(changes, error, message):
    out = EMULATED.put(np.ones((2, 4), "int64"))
    call = {"x": np.ones((3, 5), "int8"), "weight": np.ones((2, 3, 2), "int8"), "table": TABLE}
    with cuconv.profile() as run, pytest.raises(error, match=message):
        lut_conv(**{**call, "out": out, **changes})
    assert not run.stages
    assert (out == 1).all()


@pytest.mark.parametrize(("table", "error", "message"), BAD_TABLES)
def test_a_bad_table_is_not_analysed(table, error, message):
    with pytest.raises(error, match=message):
        LookupTable(table, "unsigned")


@pytest.mark.parametrize("encoding", [None, "signed"])
def test_a_lookup_table_needs_a_known_encoding(encoding):
    with pytest.raises(ValueError, match="acceptable encoding flags"):
        LookupTable(TABLE, encoding)
