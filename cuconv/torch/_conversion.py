"""`convert`."""

from torch import nn

from cuconv.torch._fusing import fused
from cuconv.torch._modules import CONVERTED
from cuconv.torch._swapping import CONVOLUTION, check_plain, hides, modules_of, swapped

OPERATORS = f"{CONVOLUTION}|conv_transpose[123]d"


def convert(model: nn.Module, *, fuse: bool = False) -> nn.Module:
    """A copy of `model` whose layers from ``Conv1d`` to ``ConvTranspose3d`` run on cuconv.

    Float32 follows PyTorch's own TF32 setting for convolutions.

    Parameters
    ----------
    model : torch.nn.Module
        It is not changed. Unless it is fused, the copy has the same ``state_dict`` keys.
    fuse : bool
        For inference: trace a model in ``eval`` mode with `torch.fx`, and fold batch norms,
        residual sums and activations into its layers. Those then pack their weights once.

    Raises
    ------
    TypeError, ValueError
        Naming a convolution that cannot be converted. With `fuse`, also for a model that is in
        training mode or cannot be traced.

    Examples
    --------
    >>> import torch
    >>> from cuconv.torch import convert
    >>> from torch import nn
    >>> model = nn.Sequential(nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.ReLU())
    >>> fast, x = convert(model.eval(), fuse=True), torch.randn(1, 2, 9)
    >>> torch.allclose(fast(x), model(x), atol=1e-6), len(list(fast.children()))
    (True, 1)
    """
    modules, kinds = modules_of(model), (nn.modules.conv._ConvNd, *CONVERTED)
    names = [n for n, each in modules.items() if isinstance(each, kinds) or hides(each, OPERATORS)]
    if not names:
        raise ValueError("model has no layer from Conv1d to ConvTranspose3d to convert.")
    for name in names:
        check_plain(name, modules[name], CONVERTED, "convert the model's other parts one by one")
    if fuse and (training := [name for name, each in modules.items() if each.training]):
        raise ValueError(
            f"fuse=True is for inference, but {repr(training[0]) if training[0] else 'the model'} "
            "is in training mode. Call model.eval() first, or leave fuse out."
        )
    converted = swapped(model, names, CONVERTED)
    return fused(converted, OPERATORS) if fuse else converted
