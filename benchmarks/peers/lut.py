"""A lookup row beside a gather from the table in PyTorch."""

from functools import partial
from typing import Any

import cupy

import cuconv
from benchmarks.cases.data import lut_operands
from benchmarks.cases.lut import LutLayer
from benchmarks.cases.rows import LutRow
from benchmarks.measure import Trial
from benchmarks.timing import multiply_add_rate, tensor_rate


def lut_trial(row: LutRow, bandwidth: float) -> Trial:
    import torch

    case, layer = row.layer, row.layer.layer
    x, weight = lut_operands(case, row.is_sliced)
    table = cuconv.LookupTable(case.table(), case.encoding)
    ours = partial(cuconv.lut_conv, x, weight, table, inv_scale=case.inv_scale, **layer.keywords)

    entries = torch.from_numpy(case.table()).cuda().int()
    if case.encoding == "sign_magnitude":  # With a row for each value, one gather has the sign too.
        values = torch.arange(-255, 256, device="cuda")
        signs = values.sign().int()
        entries = entries[values.abs()][:, values.abs()] * signs.outer(signs)
    gather = partial(_gather, case, torch.from_dlpack(x), torch.from_dlpack(weight), entries)
    peers = [
        (f"torch gather, blocks of 2^{power}", partial(gather, 2**power)) for power in (23, 27)
    ]
    want = cupy.from_dlpack(gather(2**27))

    def floor_seconds(plan: str) -> float:
        # Shared memory gives an SM 64 entries a cycle, and int8 is twice float16's rate.
        rate = multiply_add_rate("int32")
        if plan.startswith("low rank"):
            rate = 2 * tensor_rate("float16") / case.terms
        return float(
            max((x.nbytes + weight.nbytes + want.nbytes) / bandwidth, layer.products / rate)
        )

    return Trial(
        ours, peers, lambda got: bool((got.reshape(want.shape) == want).all()), floor_seconds
    )


def _gather(case: LutLayer, x: Any, weight: Any, entries: Any, block_lookups: int) -> Any:
    """Unfold x, and for a block of output channels at a time, gather every product and add up."""
    import torch

    def codes(values: Any) -> Any:
        if case.inv_scale is None:
            return values.long() & 255
        steps = (values * case.inv_scale).clamp(-255, 255)
        return (steps.trunc() + (2 * steps.frac()).trunc()).long() + 255

    layer = case.layer
    options = layer.weight_shape[2:], layer.dilation, layer.padding, layer.stride
    columns = codes(torch.nn.functional.unfold(x if case.inv_scale else x.half(), *options))
    blocks = codes(weight).flatten(1).split(max(block_lookups // columns.numel(), 1))
    sums = torch.cat(
        [entries[rows[None, :, :, None], columns[:, None]].sum(2) for rows in blocks], 1
    )
    return (sums.double() / case.inv_scale**2).float() if case.inv_scale else sums
