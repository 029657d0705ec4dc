"""What only a real GPU can show: large layers, streams and memory."""

from functools import partial

import numpy as np
import pytest

import cuconv
from cuconv._lut.planner import DirectPlan, FactoredPlan, LookupPlan
from tests.backends import GPU
from tests.data import random_array
from tests.lut.cases import KERNELS, analysed, check, forced, truncated_table
from tests.lut.oracle import reference
from tests.streams import THREADS, assert_threads_get_the_serial_bits, hold_up_stream

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("kind", KERNELS)
@pytest.mark.parametrize("encoding", ["twos_complement", "sign_magnitude"])
def test_layers_of_many_blocks(kind, encoding):
    table, given = analysed((3, -64, 1), 256, encoding)
    options = {"given": given, "padding": 1, "encoding": encoding, "inv_scale": 90}
    with forced(kind):
        check(GPU, (3, 35, 50, 61), (45, 35, 3, 3), table, "float32", **options)


def test_more_than_2_to_the_31_elements(reserve):
    reserve(gibibytes=32)
    entries = truncated_table(1)
    table = cuconv.LookupTable(entries, "unsigned")
    # The length is near the top of its bucket, where every plan's copies must still fit 80 GB.
    x = cupy.tile(GPU.put(random_array((13, 16, 4099), "uint8")), 2519)
    weight = random_array((1, 16, 3), "uint8")
    want = reference(x[..., -900:].get(), weight, entries, encoding="unsigned")
    for kind in DirectPlan, LookupPlan, FactoredPlan:
        with forced(kind):
            y = cuconv.lut_conv(x, weight, table)
        np.testing.assert_array_equal(y[..., -898:].get(), want)
        del y


@pytest.mark.parametrize("table", [truncated_table(1), random_array((256, 256), "int16")])
def test_threads_on_their_own_streams_share_a_table(table):
    x, weight = random_array((8, 32, 30, 30), "uint8"), random_array((32, 32, 3, 3), "uint8")
    layer = partial(cuconv.lut_conv, GPU.put(x), table=cuconv.LookupTable(table, "unsigned"))
    assert_threads_get_the_serial_bits(
        [partial(layer, GPU.put(weight + i)) for i in range(THREADS)]
    )


@pytest.mark.parametrize("analysing", [False, True])
def test_a_warm_call_does_not_wait_and_unfolds_nothing(analysing):
    x, weight = cupy.ones((64, 64, 112, 112), "float32"), cupy.ones((64, 64, 3, 3), "float32")
    entries = np.outer(range(256), range(256))
    table = cuconv.LookupTable(entries, "unsigned") if analysing else entries
    layer = partial(cuconv.lut_conv, x, weight, table, encoding="unsigned")
    cupy.cuda.runtime.deviceSynchronize()
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.Stream(non_blocking=True) as stream, cupy.cuda.using_allocator(pool.malloc):
        layer(inv_scale=(2, np.full(64, 5.0)))
        pool.free_all_blocks()  # A small array could split the first call's workspace.
        hold_up_stream()
        y = layer(inv_scale=(3, np.arange(1.0, 65)))
        assert not stream.done
        assert pool.total_bytes() - y.nbytes < x.size + 2**26
        assert (y.get() == weight[0].size).all()
