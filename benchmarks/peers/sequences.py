"""A sequence row beside PyTorch, and for a short filter beside fla-core if it is installed."""

import importlib.util
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from benchmarks.cases.rows import SequenceRow
from benchmarks.measure import Trial

_LONGEST_DIRECT, _LONGEST_OF_FLA = 256, 4
_TOLERANCE = 1.5e-2  # This is a share of each result's peak.


def _by_pytorch(row: SequenceRow, x: Any, weight: Any) -> Any:
    """A long filter takes a transform in at least float32, as sequence models do."""
    import torch

    _, channels, n = row.shape
    if row.taps <= _LONGEST_DIRECT and not row.is_circular:
        y = torch.nn.functional.conv1d(x, weight, None, 1, row.taps - 1, 1, channels)[..., :n]
    else:
        size, taps = (n, weight[:, 0]) if row.is_circular else (2 * n, weight[:, 0].flip(-1))
        dtype = torch.promote_types(x.dtype, torch.float32)
        product = torch.fft.rfft(x.to(dtype), size) * torch.fft.rfft(taps.to(dtype), size)
        y = torch.fft.irfft(product, size)[..., :n].to(x.dtype)
    return getattr(torch.nn.functional, row.activation)(y) if row.activation else y


def _by_fla(row: SequenceRow, x: Any, weight: Any) -> Any:
    from fla.modules.causal_conv1d import causal_conv1d

    return causal_conv1d(x.mT, weight[:, 0], activation=row.activation)[0].mT


def sequence_trial(row: SequenceRow, bandwidth: float) -> Trial:
    import torch

    import cuconv.torch

    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    shapes = row.shape, (row.shape[1], 1, row.taps), row.shape
    arrays = [torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in shapes]
    latest: list[Any] = []

    def passes(function: Callable[..., Any], operands: Sequence[Any]) -> Callable[[], Any]:
        """The call gives the result, and leaves it with any gradients in `latest`."""
        leaves = [each.detach().requires_grad_(row.trains) for each in operands[:2]]

        def call() -> Any:
            latest.clear()
            y = function(*leaves)
            gradients = torch.autograd.grad(y, leaves, operands[2]) if row.trains else ()
            latest.extend([y.detach(), *gradients])
            return latest[0]

        return call

    passes(partial(_by_pytorch, row), [each.double() for each in arrays])()
    wanted = [each.float() for each in latest]
    peers = {"PyTorch": passes(partial(_by_pytorch, row), arrays)}
    if row.taps <= _LONGEST_OF_FLA and importlib.util.find_spec("fla"):
        # It gets the layout that it is made for, in which the channels lie side by side.
        x, g = (each.mT.contiguous().mT for each in arrays[::2])
        peers["fla-core"] = passes(partial(_by_fla, row), [x, arrays[1], g])
    return Trial(
        passes(partial(row.call, cuconv.torch), arrays),
        peers.items(),
        lambda _: all(
            (got - want).abs().max() < _TOLERANCE * want.abs().max()
            for got, want in zip(latest, wanted, strict=True)
        ),
        lambda plan: float((5 if row.trains else 2) * arrays[0].nbytes / bandwidth),
        beside=("fla-core",),
    )
