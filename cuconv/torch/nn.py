"""cuconv's layers as modules of PyTorch. docs/models.md has the details."""

from cuconv.torch._fused import FusedConv as FusedConv
from cuconv.torch._modules import Conv1d as Conv1d
from cuconv.torch._modules import Conv2d as Conv2d
from cuconv.torch._modules import Conv3d as Conv3d
from cuconv.torch._modules import ConvNd, ConvTransposeNd
from cuconv.torch._modules import ConvTranspose1d as ConvTranspose1d
from cuconv.torch._modules import ConvTranspose2d as ConvTranspose2d
from cuconv.torch._modules import ConvTranspose3d as ConvTranspose3d
from cuconv.torch._sparse_modules import SparseConv, SparseConvTranspose, SparseTensor

__all__ = ["ConvNd", "ConvTransposeNd", "SparseConv", "SparseConvTranspose", "SparseTensor"]
