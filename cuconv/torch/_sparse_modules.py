"""`SparseTensor`, and the sparse layers as modules."""

import copy
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from cuconv._base.checks import PerAxis, as_count, as_integers, per_axis
from cuconv._base.spec import Shape
from cuconv._interop.exchange import untraced
from cuconv._sparse.api import sparse_kernel_map
from cuconv._sparse.kernel_map import KernelMap
from cuconv.torch._layers import AS_PYTORCH
from cuconv.torch._modules import Weighted, kernel_shape
from cuconv.torch._sparse import sparse_conv

Level: TypeAlias = tuple[Shape, ...]  # The strides that lead to some sites from the first ones.
Window: TypeAlias = tuple[Shape, Shape, Shape]  # A kernel's size, its stride and its dilation.


class SparseTensor:
    """A row of features for each site of a point cloud.

    All tensors that layers or `with_features` make from one share its maps, so each is built once.

    Parameters
    ----------
    features : torch.Tensor
        ``(rows, channels)``.
    coords, batch : array_like of int
        As for `cuconv.sparse_kernel_map`. They are copied to the device of `features`.

    Examples
    --------
    >>> import torch
    >>> from cuconv.torch.nn import SparseConv, SparseTensor
    >>> x = SparseTensor(torch.ones(3, 1), [[0, 0], [0, 1], [5, 2]])
    >>> y = SparseConv(1, 4, (2, 2), stride=2)(x)
    >>> y.coords.tolist(), y.with_features(y.features.relu()).features.shape
    ([[0, 0], [2, 1]], torch.Size([2, 4]))
    """

    __module__ = "cuconv.torch.nn"

    def __init__(self, features: Tensor, coords: Any, batch: Any = None) -> None:
        if not isinstance(features, Tensor):
            raise TypeError(f"features must be a tensor; got a {type(features).__name__}.")
        sites = tuple(
            None if each is None else torch.asarray(each, device=features.device, copy=True)
            for each in (coords, batch)
        )
        self._level: Level = ()
        self._sites: dict[Level, Any] = {(): sites}
        self._maps: dict[tuple[Level, Window], KernelMap] = {}
        self._features = self._checked(features)

    @property
    def features(self) -> Tensor:
        return self._features

    @property
    def coords(self) -> Tensor:
        """``(rows, D)``. The maps do not follow a write to it."""
        coords: Tensor = self._sites[self._level][0]
        return coords

    @property
    def batch(self) -> Tensor | None:
        batch: Tensor | None = self._sites[self._level][1]
        return batch

    def with_features(self, features: Tensor) -> "SparseTensor":
        """Other features at the same sites."""
        return self._at(self._level, self._checked(features))

    def __repr__(self) -> str:
        rows, channels = self._features.shape
        return f"<SparseTensor of {rows} sites and {channels} channels, on {self._features.device}>"

    def _checked(self, features: Tensor) -> Tensor:
        if self.coords.ndim != 2 or features.ndim != 2 or len(features) != len(self.coords):
            raise ValueError(
                f"features needs shape (rows, channels), and coords (rows, D); got "
                f"{tuple(features.shape)} and {tuple(self.coords.shape)}."
            )
        return features

    def _at(self, level: Level, features: Tensor) -> "SparseTensor":
        moved = copy.copy(self)
        moved._level, moved._features = level, features
        return moved

    @untraced
    def _map(self, level: Level, window: Window, transposed: bool) -> KernelMap:
        if (kmap := self._maps.get((level, window))) is None:
            (coords, batch), (size, stride, dilation) = self._sites[level], window
            kmap = sparse_kernel_map(coords, size, stride=stride, dilation=dilation, batch=batch)
            self._maps[level, window] = kmap
            if (coarser := _below(level, stride)) not in self._sites:
                self._sites[coarser] = kmap.out_coords, kmap.out_batch
        return kmap.T if transposed else kmap


def _below(level: Level, stride: Shape) -> Level:
    return (*level, stride) if max(stride) > 1 else level


class _SparseLayer(Weighted):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sequence[int],
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        ins, outs = as_count("in_channels", in_channels), as_count("out_channels", out_channels)
        kernel = kernel_shape(kernel_size)
        strides, dilations = (
            tuple(
                per_axis(name, as_integers(name, value, 1), len(kernel), f"kernel_size is {kernel}")
            )
            for name, value in (("stride", stride), ("dilation", dilation))
        )
        fan_in = math.prod(kernel) * (outs if isinstance(self, SparseConvTranspose) else ins)
        super().__init__(
            (*kernel, ins, outs), fan_in, outs if bias else None, device=device, dtype=dtype
        )
        self.in_channels, self.out_channels, self.kernel_size = ins, outs, kernel
        self.stride, self.dilation = strides, dilations

    def extra_repr(self) -> str:
        shapes = f"{self.in_channels}, {self.out_channels}, {self.kernel_size}"
        return f"{shapes}, stride={self.stride}, dilation={self.dilation}"

    def _sums(self, input: SparseTensor, level: Level, transposed: bool) -> Tensor:
        """`level` is that of the finer sites."""
        kmap = input._map(level, (self.kernel_size, self.stride, self.dilation), transposed)
        return sparse_conv(input.features, self.weight, kmap, bias=self.bias, precision=AS_PYTORCH)


class SparseConv(_SparseLayer):
    """`sparse_conv` as a module, from one `SparseTensor` to another.

    It keeps the sites at stride 1, and otherwise gives the distinct ``coords // stride``. Float32
    follows PyTorch's own TF32 setting for convolutions.

    Examples
    --------
    >>> from cuconv.torch.nn import SparseConv
    >>> SparseConv(4, 8, (3, 3, 3)).weight.shape
    torch.Size([3, 3, 3, 4, 8])
    """

    __module__ = "cuconv.torch.nn"

    def forward(self, input: SparseTensor) -> SparseTensor:
        return input._at(_below(input._level, self.stride), self._sums(input, input._level, False))


class SparseConvTranspose(_SparseLayer):
    """The layer that leads back to the sites from which a `SparseConv` of this stride came.

    Examples
    --------
    >>> import torch
    >>> from cuconv.torch.nn import SparseConv, SparseConvTranspose, SparseTensor
    >>> x = SparseTensor(torch.ones(3, 1), [[4], [-1], [5]])
    >>> SparseConvTranspose(2, 1, (2,), 2)(SparseConv(1, 2, (2,), 2)(x)).coords.tolist()
    [[4], [-1], [5]]
    """

    __module__ = "cuconv.torch.nn"

    def forward(self, input: SparseTensor) -> SparseTensor:
        finer = input._level[:-1] if max(self.stride) > 1 else input._level
        if _below(finer, self.stride) != input._level:
            raise ValueError(
                f"a transposed layer of stride {self.stride} needs the result of a SparseConv of "
                f"that stride, but the strides that led to its input are {list(input._level)}."
            )
        return input._at(finer, self._sums(input, finer, True))
