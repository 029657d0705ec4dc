"""Measure how a network's outputs move when its convolutions use approximate multipliers.

    python examples/approximate_network.py

It trains a small classifier of noisy stripes, converts it for several 8-bit multipliers, and then
trains it further through the coarsest. It needs PyTorch.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from approximate_multipliers import MAGNITUDES, mitchell, truncating
from torch import Tensor, nn

from cuconv.torch import calibrate, use_lookup_table

ANGLES, SIDE = 8, 16
PLACE = "cuda" if torch.cuda.is_available() else "cpu"
MULTIPLIERS: dict[str, Callable[..., Any]] = {
    "exact": np.multiply,
    "Mitchell": mitchell,
    "without 7 columns": truncating,
    "without 12 columns": partial(truncating, columns=12),
}


def stripes(count: int) -> tuple[Tensor, Tensor]:
    """Images, and the number of the angle at which each one's stripes run."""
    labels = torch.randint(ANGLES, (count,))
    angles, steps = (labels * torch.pi / ANGLES).view(-1, 1, 1, 1), torch.arange(SIDE)
    waves = steps[:, None] * angles.sin() + steps * angles.cos() + 7 * torch.rand_like(angles)
    return (waves.sin() + 1.5 * torch.randn_like(waves)).to(PLACE), labels.to(PLACE)


def train(model: nn.Module, steps: int, rate: float) -> None:
    optimiser = torch.optim.Adam(model.parameters(), rate)
    for _ in range(steps):
        images, labels = stripes(32)
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimiser.step()


def main() -> None:
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(1, 8, 5, stride=2), nn.ReLU(), nn.Conv2d(8, 16, 3), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, ANGLES)),
    ).to(PLACE)
    train(model, steps=600, rate=1e-2)
    scales = calibrate(model, [stripes(256)], encoding="sign_magnitude")
    images, labels = stripes(1000)

    @torch.no_grad()
    def report(name: str, variant: nn.Module) -> None:
        got, want = variant(images), model(images)
        moved = (got - want).norm() / want.norm()
        same, right = ((got.argmax(1) == each).float().mean() for each in (want.argmax(1), labels))
        print(f"{name:<20}{moved:>14.1%}{same:>13.1%}{right:>10.1%}")

    print(f"{'On the ' + PLACE:<20}{'outputs move':>14}{'same class':>13}{'accuracy':>10}")
    report("floats", model)
    for name, multiplier in MULTIPLIERS.items():
        table = multiplier(MAGNITUDES[:, None], MAGNITUDES)
        converted = use_lookup_table(model, table, encoding="sign_magnitude", inv_scale=scales)
        report(name, converted)
    train(converted, steps=150, rate=3e-3)
    report("  and retrained", converted)


if __name__ == "__main__":
    main()
