"""`convolve_chunked`. docs/scale.md has the details."""

from contextlib import closing
from typing import Any

import numpy as np

from cuconv._base.checks import as_count, check_out
from cuconv._base.spec import Array, ArraySpec, HostArray
from cuconv._chunks import plan, stream
from cuconv._chunks.aliasing import may_alias
from cuconv._chunks.cutting import Span, spans_of
from cuconv._interop.arrays import as_array, as_out, spec_of
from cuconv._interop.exchange import exchanges
from cuconv._runtime.availability import usable_gpu
from cuconv._runtime.memory import check_size
from cuconv._signal.api import Axes
from cuconv._signal.op import CONVOLUTION, as_options
from cuconv._signal.problem import Function


@exchanges("in1", "in2", "out")
def convolve_chunked(
    in1: Any,
    in2: Any,
    mode: str = "full",
    *,
    axes: Axes = None,
    boundary: str = "fill",
    fillvalue: Any = 0,
    out: Array | None = None,
    memory: int | None = None,
    progress: bool = False,
) -> Array:
    """`convolve` for host arrays and memory maps that are larger than the GPU.

    They stream through the current GPU, or through the CPU where there is none. The call waits.

    Parameters
    ----------
    in1, in2, mode, axes, boundary, fillvalue
        As for `convolve`, on the host.
    out : numpy.ndarray or numpy.memmap, optional
        Receives the result. It must not share memory, or bytes of a file, with an input.
    memory : int, optional
        The most bytes to use on the GPU, or for the work on the CPU. The default is 1 GiB, or more
        for a very large kernel.
    progress : bool
        Whether to show a tqdm bar of finished chunks.

    Raises
    ------
    ValueError, TypeError
        Before anything is written. For too small a `memory`, with the least that would do.

    Examples
    --------
    >>> import cuconv
    >>> cuconv.convolve_chunked(range(10), [1, 1], "valid", memory=2**20)
    array([ 1,  3,  5,  7,  9, 11, 13, 15, 17])
    """
    in1, in2, device = _on_host("in1", in1), _on_host("in2", in2), usable_gpu()
    memory = None if memory is None else as_count("memory", memory, least=None)
    options = as_options(Function.CONVOLVE, mode, "auto", axes, boundary, fillvalue)
    problem, _ = CONVOLUTION.check(options, device, spec_of(in1), spec_of(in2))
    in2, result = problem.placed(in2), ArraySpec(problem.shape, problem.dtype)
    if out is None:
        check_size(result, None, remedy="Pass a memory map as out")
        y = np.empty(problem.shape, problem.dtype)
    else:
        y = _as_target(out, in1, in2)
        check_out(spec_of(as_out(y)), result)
    show = _progress_bar() if progress else None

    if y.size:
        arrays, spans = [*problem.operands(in1, in2), y], spans_of(problem)
        if not problem.axes:  # A product is a convolution along an axis of one sample.
            arrays, spans = [array[None] for array in arrays], [Span(1, 1, 1), *spans]
        layouts = _layout(arrays[0]), _layout(arrays[1]), _layout(arrays[2])
        if problem.fill != 0:  # The signal's own dtype may not hold that.
            layouts = layouts[0]._replace(dtype=problem.dtype), *layouts[1:]
        limits = device.limits if device else None
        extension = plan.Extension(problem.boundary, problem.fill)
        chunks = plan.choose(spans, layouts, limits, problem.channel, memory, extension)
        steps = (
            stream.through_gpu(device, chunks, *arrays)
            if device
            else stream.through_host(chunks, *arrays)
        )
        with closing(steps):
            for _ in show(steps, total=len(chunks), unit="chunk") if show else steps:
                pass
    return out if out is not None else y if y.ndim else y[()]


def _on_host(name: str, value: Any) -> HostArray:
    array, device = as_array(name, value)
    if device is not None:
        raise ValueError(
            f"{name} is on {device}, but convolve_chunked takes host arrays. Move it to the host, "
            "or use convolve."
        )
    host: HostArray = array
    return host


def _as_target(out: Any, in1: HostArray, in2: HostArray) -> HostArray:
    target = _on_host("out", out)
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array or a memory map; got a {type(out).__name__}.")
    for name, array in ("in1", in1), ("in2", in2):
        if may_alias(target, array):
            raise ValueError(
                f"out shares memory with {name}, and would overwrite what later chunks need. Give "
                "it an array or a file of its own."
            )
    return target


def _layout(array: HostArray) -> plan.Layout:
    """A chunk lies as its array does, so that the host never has to transpose."""
    order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    return plan.Layout(array.dtype.newbyteorder("="), tuple(order))


def _progress_bar() -> Any:
    try:
        from tqdm.auto import tqdm
    except ModuleNotFoundError as error:
        raise ImportError("progress=True needs tqdm: pip install tqdm") from error
    return tqdm
