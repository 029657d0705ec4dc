"""The convolutions of some well-known networks. Needs no GPU."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from benchmarks.cases.layers import Layer


def resnet50(batch: int = 64) -> Counter[Layer]:
    """How often each layer occurs, for images of 224x224, with strides in the 3x3 layers."""

    def layer(side: int, ins: int, outs: int, taps: int = 1, stride: int = 1) -> Layer:
        return Layer((batch, ins, side, side), (outs, ins, taps, taps), stride, taps // 2)

    layers, side, ins = [layer(224, 3, 64, 7, 2)], 56, 64
    for width, blocks in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            layers += [layer(side, ins, width), layer(side, width, width, 3, stride)]
            layers += [layer(side // stride, width, 4 * width)]
            layers += [layer(side, ins, 4 * width, 1, stride)] * (block == 0)
            side, ins = side // stride, 4 * width
    return Counter(layers)


def unet3d(batch: int = 2, side: int = 64) -> Iterator[Layer]:
    """At each level: a layer, the steps down and up, and the layer after the join."""
    for level in range(4):
        channels, volume, half = 32 << level, (side >> level,) * 3, (side >> (level + 1),) * 3
        yield Layer((batch, channels, *volume), (channels, channels, 3, 3, 3), 1, 1)
        yield Layer((batch, channels, *volume), (2 * channels, channels, 3, 3, 3), 2, 1)
        up = 2 * channels, channels, 2, 2, 2
        yield Layer((batch, 2 * channels, *half), up, 2, transposed=True)
        yield Layer((batch, 2 * channels, *volume), (channels, 2 * channels, 3, 3, 3), 1, 1)


def vocoder(batch: int = 8, frames: int = 128) -> Iterator[Layer]:
    """HiFi-GAN's generator, with the shortest and the longest of each stage's residual layers."""
    channels, length = 512, frames
    yield Layer((batch, 80, length), (channels, 80, 7), padding=3)
    for factor in 8, 8, 2, 2:
        weight = channels, channels // 2, 2 * factor
        yield Layer((batch, channels, length), weight, factor, factor // 2, transposed=True)
        channels, length = channels // 2, length * factor
        for taps, dilation in (3, 1), (11, 5):
            padding = taps // 2 * dilation
            yield Layer((batch, channels, length), (channels, channels, taps), 1, padding, dilation)


def densenet161() -> Any:
    """The network itself, with random weights. It needs PyTorch."""
    import torch
    from torch import nn

    def stage(ins: int, outs: int, taps: int) -> list[nn.Module]:
        conv = nn.Conv2d(ins, outs, taps, padding=taps // 2, bias=False)
        nn.init.kaiming_normal_(conv.weight)
        return [nn.BatchNorm2d(ins), nn.ReLU(inplace=True), conv]

    class Dense(nn.Sequential):
        def forward(self, input: torch.Tensor) -> torch.Tensor:
            return torch.cat([input, super().forward(input)], 1)  # type: ignore[no-untyped-call]

    growth, channels = 48, 96
    layers: list[nn.Module] = [nn.Conv2d(3, channels, 7, 2, 3, bias=False)]
    layers += [nn.BatchNorm2d(channels), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    for block, depth in enumerate((6, 12, 36, 24)):
        if block:
            layers += [*stage(channels, channels // 2, 1), nn.AvgPool2d(2)]
            channels //= 2
        for _ in range(depth):
            layers.append(Dense(*stage(channels, 4 * growth, 1), *stage(4 * growth, growth, 3)))
            channels += growth
    head = nn.BatchNorm2d(channels), nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, *head, nn.Linear(channels, 1000))
