"""Every public function takes other libraries' arrays, and gives back the same kind."""

import sys

import numpy as np
import pytest

import cuconv
from cuconv._interop.exporters import EXPORTERS
from tests.emulator import EMULATOR, EmulatedArray
from tests.interop.kinds import BIAS, CALLS, KINDS, LINE, PLACES, SAMPLES, TAPS, WEIGHT, JaxArrays
from tests.test_install import ROOT, run

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_result_is_numpys_in_the_inputs_kind(kind, name):
    results, wanted = CALLS[name](kind.put), CALLS[name](np.asarray)
    if not isinstance(wanted, tuple):
        results, wanted = [results], [wanted]
    for result, want in zip(results, wanted, strict=True):
        got = kind.get(result)
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        exact = want.dtype.kind == "i"
        np.testing.assert_allclose(got, want, rtol=0, atol=0 if exact else 2e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_the_method_can_be_chosen_and_timed(kind):
    method, times = cuconv.choose_conv_method(kind.put(LINE), kind.put(TAPS), measure=True)
    assert times[method] == min(times.values())


def test_the_first_array_on_a_gpu_decides_and_else_the_first():
    tensor, jax_array = torch.tensor(LINE), JaxArrays("cpu").put(TAPS)
    assert type(cuconv.convolve(tensor, jax_array)) is torch.Tensor
    assert type(cuconv.convolve(jax_array, tensor)) is type(jax_array)
    assert type(cuconv.convolve([1, 2], tensor)) is np.ndarray
    assert type(cuconv.Filter(tensor)(TAPS)) is np.ndarray
    assert type(cuconv.convolve(tensor, EMULATOR.upload(TAPS))) is EmulatedArray
    assert type(cuconv.Filter(EMULATOR.upload(TAPS))(tensor)) is EmulatedArray


@pytest.mark.parametrize("place", PLACES)
def test_tensors_are_read_as_they_appear(place):
    tensor = torch.tensor([1 + 2j, 3 - 1j], device=place)
    assert cuconv.convolve(tensor.conj(), [1]).tolist() == [1 - 2j, 3 + 1j]
    assert tensor.conj().imag.is_neg()
    assert cuconv.convolve(tensor.conj().imag, [1]).tolist() == [-2, 1]
    grid = torch.arange(12, device=place).reshape(3, 4)
    for view in grid.T, grid[1:, ::2], grid[:1].expand(5, 4):
        assert torch.equal(cuconv.convolve(view, [[2]]), 2 * view)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_half_layer_keeps_its_dtype_and_layout(place, dtype):
    x = torch.randint(-3, 4, (2, 8, 5, 5), device=place).to(
        dtype, memory_format=torch.channels_last
    )
    weight = torch.randint(-3, 4, (4, 8, 2, 2), device=place).to(dtype)
    y = cuconv.conv_nd(x, weight)
    assert y.dtype == dtype
    assert y.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(y, torch.nn.functional.conv2d(x.double(), weight.double()).to(dtype))


@pytest.mark.parametrize("place", PLACES)
def test_out_may_be_a_tensor_and_autograd_learns_of_the_write(place):
    x = torch.tensor(LINE, device=place)
    factor = torch.ones((), device=place, requires_grad=True)
    product = (factor * x).sum()
    assert cuconv.convolve(x, TAPS, "same", out=x) is x
    np.testing.assert_allclose(x.cpu(), np.convolve(LINE, TAPS, "same"), atol=1e-5)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


@pytest.mark.parametrize("place", PLACES)
def test_a_tensor_that_needs_a_gradient_gets_one_in_grad_mode(place):
    x, weight, bias = (torch.tensor(each, device=place) for each in (SAMPLES, WEIGHT, BIAS))
    cuconv.conv_nd(x, WEIGHT.tolist(), learnt := torch.nn.Parameter(bias)).sum().backward()
    assert learnt.grad.tolist() == [2 * 9] * 3
    with torch.no_grad():
        y = cuconv.conv_nd(x, weight, torch.nn.Parameter(bias))
    assert torch.equal(y, cuconv.conv_nd(x, weight, bias))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"in1": torch.ones(3).to_sparse()}, TypeError, "in1 is a sparse"),
        ({"in2": torch.ones(3, device="meta")}, TypeError, "in2 is on device meta"),
        ({"in2": torch.ones(3).to(torch.float8_e5m2)}, TypeError, "in2 has dtype torch.float8"),
        ({"out": torch.zeros(3, dtype=torch.complex128).conj()}, ValueError, "out is a conjugated"),
    ],
)
def test_bad_tensors(arguments, error, message):
    with pytest.raises(error, match=message):
        cuconv.convolve(**{"in1": [1j, 2], "in2": [1, 2], **arguments})


def test_a_compiled_function_runs_the_call_outside_its_graph():
    def function(x):
        return cuconv.convolve(cuconv.conv_nd(2 * x, WEIGHT).relu(), SAMPLES) + 1

    x = torch.tensor(SAMPLES)
    assert torch.equal(torch.compile(function, backend="eager")(x), function(x))


def test_jax_has_no_out():
    x = JaxArrays("cpu").put(LINE)
    with pytest.raises(TypeError, match="out is a JAX array"):
        cuconv.convolve(x, TAPS, "same", out=x)


def test_bfloat16_names_what_to_install(monkeypatch):
    from cuconv._interop.torch_tensors import numpy_dtype

    numpy_dtype.cache_clear()
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(ImportError, match="pip install ml_dtypes"):
        cuconv.convolve(torch.ones(3, dtype=torch.bfloat16), [1])


def test_a_tensor_without_memory_is_read_as_zeros_or_refused():
    import cuconv.torch

    x = torch.tensor(SAMPLES, requires_grad=True)
    cuconv.torch.conv_nd(x, torch.tensor(WEIGHT)).sgn().sum().backward()
    assert not x.grad.any()
    fake = torch._subclasses.FakeTensorMode().from_tensor(torch.ones(3))
    with pytest.raises(TypeError, match="in1 is a FakeTensor with no memory"):
        cuconv.convolve(fake, [1])


def test_a_dispatch_mode_sees_an_operator():
    import cuconv.torch

    class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(str(function))
            return function(*args, **kwargs or {})

    seen, arrays = [], (torch.tensor(SAMPLES), torch.tensor(WEIGHT))
    with Recorder():
        cuconv.torch.conv_nd(*arrays)
    assert seen == ["cuconv.conv_nd.default"]


def test_a_call_works_while_another_thread_imports_a_library(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch._dynamo", raising=False)
    for name in "torch", "jax":
        monkeypatch.setitem(sys.modules, name, type(sys)(name))
    assert cuconv.convolve([1, 2], np.array([3, 4])).tolist() == [3, 10, 8]


def test_a_read_only_array_of_another_library_is_no_out():
    class Foreign:
        def __init__(self):
            self.__cuda_array_interface__ = {"data": (0, True)}

    with pytest.raises(ValueError, match="out is read-only"):
        EXPORTERS.claim(Foreign())


def test_a_jax_result_stays_on_its_cpu_device():
    pytest.importorskip("jax")
    script = """if True:
        import cuconv, jax
        x = jax.device_put(jax.numpy.ones(4), jax.devices("cpu")[1])
        print(cuconv.convolve(x, [1.0], "same").devices() == x.devices())
    """
    assert run(sys.executable, "-c", script, cwd=ROOT, JAX_NUM_CPU_DEVICES="2") == "True\n"
