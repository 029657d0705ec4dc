"""`calibrate`."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from cuconv._base.checks import as_count
from cuconv._lut.encoding import Encoding, as_names
from cuconv.torch._lookup_modules import checked_layer, layers_to_convert
from cuconv.torch._swapping import modules_of

_DROPPED_BITS = 14  # A bin is a float32's other bits, and so is at most 0.2% wide.


class _Histogram:
    """The magnitudes of a layer's inputs. Its `note` is the layer's hook."""

    def __init__(self) -> None:
        self.counts = torch.zeros(1 << 31 - _DROPPED_BITS, dtype=torch.int64, device="cpu")
        self.least = self.greatest = 0.0

    def note(self, layer: nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        x = (arguments[0] if arguments else keywords["input"]).float().ravel()
        if (x := x[x.isfinite()]).numel():
            bins = x.abs().view(torch.int32) >> _DROPPED_BITS
            self.counts += bins.bincount(minlength=len(self.counts)).cpu()
            self.least = min(self.least, x.min().item())
            self.greatest = max(self.greatest, x.abs().max().item())

    def percentile(self, percent: float) -> float:
        """The top of its bin. If that many are zeros, it is the greatest magnitude."""
        totals = self.counts.cumsum(0)
        index = torch.searchsorted(totals, math.ceil(totals[-1].item() * percent / 100))
        top = (index + 1 << _DROPPED_BITS).int().view(torch.float32).item()
        return min(top, self.greatest) if index else self.greatest


def calibrate(
    model: nn.Module,
    batches: Iterable[Any],
    *,
    bits: int = 8,
    encoding: str | tuple[str, str],
    percentile: float = 99.99,
    linear: bool = False,
) -> dict[str, tuple[float, list[float]]]:
    """Find an `inv_scale` for `use_lookup_table`, by running the model in ``eval`` mode.

    Parameters
    ----------
    model : torch.nn.Module
        It is not changed.
    batches : iterable
        Each is an input, a tuple or list that begins with one, as a ``DataLoader`` gives, or a dict
        of keyword arguments. A tensor is moved to the model's device.
    bits : int
        The table has ``2**bits`` rows.
    encoding, linear
        As for `use_lookup_table`.
    percentile : float
        So many of a layer's input magnitudes stay in the table's range. All weights do.

    Returns
    -------
    dict
        For each layer's name, the steps per unit of its input, and those of each output channel's
        weights.

    Examples
    --------
    >>> import torch
    >>> from cuconv.torch import calibrate
    >>> model = torch.nn.Sequential(torch.nn.Conv1d(1, 2, 1))
    >>> model[0].weight.data = torch.tensor([[[0.5]], [[-2.0]]])
    >>> calibrate(model, [torch.tensor([[1.0, -4.0]])], encoding="twos_complement")
    {'0': (31.75, [254.0, 63.5])}
    """
    modules = modules_of(model)
    layers = {n: checked_layer(n, modules, linear) for n in layers_to_convert(modules, linear)}
    of_x, of_weights = (Encoding(name, 2 ** as_count("bits", bits)) for name in as_names(encoding))
    if bits > 8 or min(of_x.greatest, of_weights.greatest) < 1:
        raise ValueError(f"bits must be at most 8, and leave a positive code; got bits={bits}.")
    if not 0 < percentile <= 100:
        raise ValueError(f"percentile must be above 0 and at most 100; got {percentile}.")
    if isinstance(batches, Tensor):
        raise TypeError("batches must be an iterable of batches; got one tensor. Put it in a list.")
    histograms = {layer: _Histogram() for layer in layers.values()}
    _run(model, batches, histograms)

    scales = {}
    for name, layer in layers.items():
        seen, weight = histograms[layer], layer.weight.detach().double().flatten(1)
        if not seen.counts.any():
            raise ValueError(
                f"layer {name!r} got no finite input from the batches, and so has no scale. Give "
                "batches that reach it, or calibrate the model without it."
            )
        for what, least, code in ("input", seen.least, of_x), ("weights", weight.min(), of_weights):
            if least < 0 <= code.least:
                raise ValueError(
                    f"layer {name!r} has negative {what}, which 'unsigned' would clamp to 0. Use "
                    "'sign_magnitude' for an unsigned multiplier."
                )
        peaks = weight.abs().amax(1).tolist()
        by_channel = [_steps(of_weights, peak) for peak in peaks]
        scales[name] = _steps(of_x, seen.percentile(percentile)), by_channel
    return scales


def _steps(encoding: Encoding, peak: float) -> float:
    """Any scale serves zeros, and one for a dead channel's weights must still be a float32."""
    return min(encoding.greatest / peak, 1e30) if peak else 1.0


def _run(model: nn.Module, batches: Iterable[Any], histograms: dict[Any, _Histogram]) -> None:
    modes = {module: module.training for module in model.modules()}
    hooks = [k.register_forward_pre_hook(v.note, with_kwargs=True) for k, v in histograms.items()]
    place = next(iter(histograms)).weight.device

    def moved(value: Any) -> Any:
        return value.to(place) if isinstance(value, Tensor) else value

    try:
        model.eval()
        with torch.no_grad():
            for batch in batches:
                if isinstance(batch, Mapping):
                    model(**{name: moved(value) for name, value in batch.items()})
                else:
                    model(moved(batch[0] if isinstance(batch, tuple | list) else batch))
    finally:
        for hook in hooks:
            hook.remove()
        for module, is_training in modes.items():
            module.training = is_training
