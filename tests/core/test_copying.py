"""The strided copy, against NumPy's assignment."""

from functools import partial
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuconv._runtime import strided_copy
from tests.data import around, fewer, lay_out, layouts, random_array
from tests.planning import execute

shapes = st.lists(st.integers(1, 7), min_size=1, max_size=3).map(tuple) | st.tuples(around(1024))


@pytest.mark.parametrize("narrow_limit", [0, strided_copy.NARROW_LIMIT])
@fewer(0.5)
@given(shapes, layouts, layouts, st.booleans())
def test_any_layouts(device, narrow_limit, shape, source_layout, target_layout, has_source):
    values = random_array(shape, "float16")
    source = lay_out(device, values, source_layout)
    target = lay_out(device, np.ones(shape, "float32"), target_layout)
    with mock.patch.object(strided_copy, "NARROW_LIMIT", narrow_limit):
        execute(partial(strided_copy.copy, has_source=has_source), source, target)
    np.testing.assert_array_equal(device.get(target), values * has_source)
