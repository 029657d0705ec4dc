"""A sparse row in spconv-triton. A layer's first call tries all its tiles, for minutes.

Shifting the coordinates and reordering the weights are left out of its time.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.cases.rows import SparseRow


def near_origin(row: SparseRow, coords: Any) -> Any:
    """The peers' coordinates cannot be negative."""
    return coords - (coords.amin(0) // row.stride - row.size) * row.stride


def as_filters(weights: Any) -> Any:
    return weights.movedim(-1, 0).contiguous()


def inference(
    row: SparseRow, coords: Any, x: Any, weights: Any
) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
    """A function that makes the map, and the layer as a function of the map."""
    from spconv_triton.pytorch import ops

    filters = as_filters(weights)

    def layer(made: Any) -> Any:
        sites, _, pairs, _, masks, _, order, _, splits = made
        tables = pairs, masks, order, len(sites), splits
        return ops.implicit_gemm(x, filters, *tables, is_train=False, is_subm=row.stride == 1)[0]

    return partial(_map_maker(row, coords), is_train=False), layer


def training(row: SparseRow, coords: Any) -> Callable[[Any, Any], Any]:
    """The layer as a differentiable function of x and the filters, on a map that is made now."""
    from spconv_triton.pytorch.functional import implicit_gemm

    sites, _, *tables, splits = _map_maker(row, coords)(is_train=True)
    rest = *tables, len(sites), splits, True, row.stride == 1
    return lambda x, filters: implicit_gemm(x, filters, *rest)


def _map_maker(row: SparseRow, coords: Any) -> Callable[..., Any]:
    import torch
    from spconv_triton.pytorch import ops

    indices = torch.nn.functional.pad(coords, (1, 0)).int()
    shape = (coords.amax(0) + row.size + 1).tolist()
    options = [[value] * 3 for value in (row.size, row.stride, 0, 1, 0)]
    arguments = indices, 1, shape, ops.ConvAlgo.MaskImplicitGemm, *options
    return partial(ops.get_indice_pairs_implicit_gemm, *arguments, subm=row.stride == 1)
