"""`SparseTensor` and the sparse modules."""

import copy
import pickle
from unittest import mock

import pytest

import cuconv
from tests.interop.kinds import PLACES
from tests.sparse.cases import random_cloud
from tests.torch.cases import ct, tensor, torch

pytestmark = pytest.mark.parametrize("place", PLACES)


def cloud(place):
    return ct.nn.SparseTensor(
        tensor((40, 2), place), random_cloud(40, (9, 9)), torch.arange(40) % 2
    )


def test_a_u_net_follows_the_functions_and_builds_each_map_once(place):
    x, options = cloud(place), {"device": place, "dtype": torch.float64}
    layers = torch.nn.Sequential(
        ct.nn.SparseConv(2, 3, (3, 3), **options),
        ct.nn.SparseConv(3, 4, (2, 3), stride=2, **options),
        ct.nn.SparseConv(4, 4, (3, 3), dilation=2, bias=False, **options),
        ct.nn.SparseConvTranspose(4, 3, (2, 3), stride=2, **options),
        ct.nn.SparseConv(3, 2, (3, 3), **options),
    )
    with mock.patch(
        "cuconv.torch._sparse_modules.sparse_kernel_map", wraps=cuconv.sparse_kernel_map
    ) as made:
        y = layers(layers(x).with_features(x.features))
    assert made.call_count == 3
    assert y.coords is x.coords
    assert y.batch is x.batch

    fine = cuconv.sparse_kernel_map(x.coords, 3, batch=x.batch)
    down = cuconv.sparse_kernel_map(x.coords, (2, 3), stride=2, batch=x.batch)
    coarse = cuconv.sparse_kernel_map(down.out_coords, 3, dilation=2, batch=down.out_batch)
    want = x.features
    for layer, kmap in zip(layers, (fine, down, coarse, down.T, fine), strict=True):
        want = ct.sparse_conv(want, layer.weight, kmap, bias=layer.bias)
    leaves = x.features, *layers.parameters()
    ours, theirs = (torch.autograd.grad(each.square().sum(), leaves) for each in (y.features, want))
    assert all(map(torch.equal, (y.features, *ours), (want, *theirs)))

    coarser = layers[:2](x.with_features(x.features.detach()))
    coarser = coarser.with_features(coarser.features.detach())
    for kept, model in (
        copy.deepcopy((coarser, layers)),
        pickle.loads(pickle.dumps((coarser, layers))),
    ):
        assert torch.equal(model[2:](kept).features, want)


def test_a_compiled_layer_makes_its_map_outside_the_graph(place):
    x, layer = cloud(place), ct.nn.SparseConv(2, 3, (2, 2), 2, device=place, dtype=torch.float64)
    torch.compiler.reset()
    assert torch.equal(torch.compile(layer, backend="aot_eager")(x).features, layer(x).features)


def test_bad_input_is_refused(place):
    x = cloud(place)
    with pytest.raises(ValueError, match=r"got \(39, 2\) and \(40, 2\)"):
        x.with_features(x.features[1:])
    with pytest.raises(ValueError, match="needs the result of a SparseConv of that stride"):
        ct.nn.SparseConvTranspose(2, 2, (2, 2), 2)(x)
    with pytest.raises(ValueError, match="coords has 2 columns"):
        ct.nn.SparseConv(2, 2, (3, 3, 3))(x)
