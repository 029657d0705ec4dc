"""Streams and memory, beside other libraries on a real GPU."""

import gc

import numpy as np
import pytest

import cuconv
from tests.interop.kinds import LINE, TAPS, JaxArrays
from tests.streams import hold_up_stream

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu

WANT = np.convolve(LINE, TAPS)


def late_tensor(values):
    """Zeros for half a second, by the clock of PyTorch's current stream."""
    import cupy

    ready, late = torch.tensor(values, device="cuda"), torch.zeros(len(values), device="cuda")
    cuconv.convolve(cupy.asarray(LINE), ready)  # Compiling would outlast the delay.
    cuconv.convolve(ready, cupy.asarray(TAPS))
    torch.cuda.synchronize()
    with cupy.cuda.Stream.from_external(torch.cuda.current_stream()):
        hold_up_stream()
    return late.copy_(ready)


def test_a_call_follows_slow_work_on_a_side_stream_and_does_not_wait():
    with torch.cuda.stream(side := torch.cuda.Stream()):
        y = cuconv.convolve(late_tensor(LINE), TAPS)
        assert not side.query()
        np.testing.assert_allclose(y.cpu(), WANT, atol=1e-5)


def test_an_operator_and_its_gradients_follow_slow_work_on_a_side_stream():
    from cuconv.torch import conv_nd

    def passes(x):
        x = x[None].requires_grad_()
        y = conv_nd(x, weight)
        return y, *torch.autograd.grad(y, (x, weight), y)

    weight = torch.tensor(TAPS, device="cuda")[None, None].requires_grad_()
    want = passes(torch.tensor(LINE, device="cuda"))
    weight = weight.detach().requires_grad_()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        got = passes(late_tensor(LINE))
        assert not side.query()
        assert all(map(torch.equal, got, want))


def test_cupys_stream_waits_for_a_tensor():
    import cupy

    with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
        x = cupy.asarray(LINE)
        np.testing.assert_allclose(cuconv.convolve(x, late_tensor(TAPS)).get(), WANT, atol=1e-5)


@pytest.mark.parametrize("tensor_leads", [True, False])
def test_pytorchs_stream_waits_for_cupys(tensor_leads):
    import cupy

    with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
        x = torch.tensor(LINE, device="cuda") if tensor_leads else cupy.asarray(LINE)
        ready, late = cupy.asarray(TAPS), cupy.zeros(len(TAPS), "float32")
        out = torch.empty(len(WANT), device="cuda")
        cuconv.convolve(x, late, out=out)
        late[...] = late
        hold_up_stream()
        late[...] = ready
        np.testing.assert_allclose(cuconv.convolve(x, late, out=out).cpu(), WANT, atol=1e-5)


@pytest.mark.parametrize("module", ["cuconv", "cuconv.torch"])
def test_a_tensors_result_and_scratch_are_pytorchs_and_nothing_is_copied(module):
    import cupy

    conv_nd = pytest.importorskip(module).conv_nd
    x, weight = torch.randn(8, 64, 64, 64, device="cuda"), torch.randn(64, 64, 1, 1, device="cuda")
    conv_nd(x, weight)
    pool, before = cupy.cuda.MemoryPool(), torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    with cupy.cuda.using_allocator(pool.malloc):
        y = conv_nd(x, weight)
    assert pool.total_bytes() == 0
    assert torch.cuda.memory_allocated() - before == y.nbytes
    assert torch.cuda.max_memory_allocated() - before < 1.5 * y.nbytes
    del y
    assert torch.cuda.memory_allocated() == before


@pytest.mark.parametrize("module", ["cuconv", "cuconv.torch"])
def test_pytorch_can_capture_a_warm_call(module):
    conv_nd = pytest.importorskip(module).conv_nd
    x, weight = torch.randn(4, 32, 16, 16, device="cuda"), torch.randn(32, 32, 3, 3, device="cuda")
    conv_nd(x, weight)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = conv_nd(x, weight)
    x.normal_()
    graph.replay()
    assert torch.equal(y, conv_nd(x, weight))


def test_objects_on_a_gpu_answer_in_the_kind_that_made_them():
    taps = torch.tensor(TAPS, device="cuda")
    assert cuconv.Filter(taps)(LINE).is_cuda
    stream = cuconv.BlockFilter(TAPS)
    assert all(y.is_cuda for y in (stream.push(taps), stream.push(LINE), stream.flush()))
    assert type(stream.push(LINE)) is np.ndarray


def test_jax_keeps_an_input_until_the_gpu_has_read_it():
    import cupy

    kind = JaxArrays("cuda")
    cuconv.convolve(kind.put(LINE), TAPS)
    (kind.put(LINE) * 0).block_until_ready()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        hold_up_stream()
        y = cuconv.convolve(kind.put(LINE) * 1, TAPS)
        assert not stream.done
        gc.collect()
        others = [kind.put(LINE) * 0 for _ in range(20)]  # One would take the input's place.
    np.testing.assert_allclose(kind.get(y), WANT, atol=1e-5)
    assert not np.any(others)


def test_a_call_follows_slow_work_in_jax():
    jax, kind = pytest.importorskip("jax"), JaxArrays("cuda")

    @jax.jit
    def slowly(x, matrix):
        for _ in range(40):
            matrix = matrix @ matrix
        return x + matrix[0, 0]

    zeros = kind.put(np.zeros((4096, 4096), np.float32))
    for sign in 1, -1:  # The first turn compiles.
        y = cuconv.convolve(slowly(kind.put(sign * LINE), zeros), TAPS)
        np.testing.assert_allclose(kind.get(y), sign * WANT, atol=1e-5)


def test_a_numba_array_gives_cupy():
    import cupy

    numba_cuda = pytest.importorskip("numba.cuda")
    y = cuconv.convolve(numba_cuda.to_device(LINE), TAPS)
    assert type(y) is cupy.ndarray
    np.testing.assert_allclose(y.get(), WANT, atol=1e-5)
    out = numba_cuda.device_array(len(WANT), np.float32)
    assert cuconv.convolve(LINE, TAPS, out=out) is out
    np.testing.assert_allclose(out.copy_to_host(), WANT, atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*(beta state|prototype stage)")
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.to_sparse(), "in1 is a sparse"),
        (lambda x: x.to_sparse_csr(), "in1 is a sparse"),
        (lambda x: torch.nested.nested_tensor([x, x[:1]]), "in1 is a sparse or nested"),
        (lambda x: x.to(torch.float8_e4m3fn), "in1 has dtype"),
    ],
)
def test_a_tensor_without_plain_strides_or_numbers_is_refused(change, message):
    x = torch.ones(2, 3, device="cuda")
    with pytest.raises(TypeError, match=message):
        cuconv.convolve(change(x), x)


def test_a_plain_tensor_is_a_constant_within_a_transform():
    x = torch.arange(3.0, device="cuda")
    found = torch.func.grad(lambda a: (a * cuconv.convolve(x, x)).sum())(x.new_ones(5))
    assert found.tolist() == [0, 0, 1, 4, 4]
