"""Whole networks with random weights. They need PyTorch."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn


def _normed(ins: int, outs: int, taps: int, stride: int = 1, rank: int = 2) -> list[nn.Module]:
    layer = getattr(nn, f"Conv{rank}d")(ins, outs, taps, stride, taps // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out")
    return [layer, getattr(nn, f"BatchNorm{rank}d")(outs)]


class _Bottleneck(nn.Module):
    def __init__(self, ins: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *(*_normed(ins, width, 1), nn.ReLU(inplace=True)),
            *(*_normed(width, width, 3, stride), nn.ReLU(inplace=True)),
            *_normed(width, 4 * width, 1),
        )
        self.shortcut = nn.Sequential(*_normed(ins, 4 * width, 1, stride) * (ins != 4 * width))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.body(x)
        y += self.shortcut(x)
        return y.relu_()


def resnet50() -> nn.Module:
    layers, ins = [*_normed(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(blocks):
            layers.append(_Bottleneck(ins, width, 2 if block == 0 and width > 64 else 1))
            ins = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(ins, 1000))


def _twice(ins: int, outs: int) -> nn.Module:
    pairs = (_normed(each, outs, 3, rank=3) for each in (ins, outs))
    return nn.Sequential(*(module for pair in pairs for module in (*pair, nn.ReLU(inplace=True))))


class _Level(nn.Module):
    """One level of a U-Net, with those below it."""

    def __init__(self, ins: int, width: int) -> None:
        super().__init__()
        below = _Level(width, 2 * width) if width < 128 else _twice(width, 2 * width)
        up = nn.ConvTranspose3d(2 * width, width, 2, 2)
        self.before, self.after = _twice(ins, width), _twice(2 * width, width)
        self.detour = nn.Sequential(nn.MaxPool3d(2), below, up)

    def forward(self, x: Tensor) -> Tensor:
        x = self.before(x)
        y: Tensor = self.after(torch.cat([x, self.detour(x)], 1))
        return y


def unet() -> nn.Module:
    return nn.Sequential(_Level(1, 32), nn.Conv3d(32, 2, 1))


class _Fusion(nn.Module):
    """The mean of HiFi-GAN's three residual blocks."""

    def __init__(self, channels: int) -> None:
        super().__init__()

        def pair(taps: int, dilation: int) -> nn.Module:
            layers = (
                nn.Conv1d(channels, channels, taps, 1, taps // 2 * d, d) for d in (dilation, 1)
            )
            return nn.Sequential(*(each for layer in layers for each in (nn.LeakyReLU(0.1), layer)))

        blocks = (nn.ModuleList(pair(taps, d) for d in (1, 3, 5)) for taps in (3, 7, 11))
        self.blocks = nn.ModuleList(blocks)

    def forward(self, x: Tensor) -> Tensor:
        results = []
        for block in self.blocks:
            y = x
            for pair in block.children():
                y = pair(y) + y
            results.append(y)
        return (results[0] + results[1] + results[2]) / 3


def vocoder() -> nn.Module:
    """It has the shapes of HiFi-GAN V1's generator."""
    layers: list[nn.Module] = [nn.Conv1d(80, 512, 7, padding=3)]
    for level, factor in enumerate((8, 8, 2, 2)):
        up = nn.ConvTranspose1d(512 >> level, 256 >> level, 2 * factor, factor, factor // 2)
        layers += [nn.LeakyReLU(0.1), up, _Fusion(256 >> level)]
    return nn.Sequential(*layers, nn.LeakyReLU(), nn.Conv1d(32, 1, 7, padding=3), nn.Tanh())


class ModelRow(NamedTuple):
    """A length of 0 stands for one that is new in each call."""

    title: str
    make: Callable[[], nn.Module]
    shape: tuple[int, ...]
    target: float
    in_bfloat16: bool = False
    trains: bool = False
    is_compiled: bool = False


_IMAGES, _VOLUMES = (64, 3, 224, 224), (2, 1, 96, 96, 96)
MODEL_ROWS = {
    "M01": ModelRow("ResNet-50, inference, bfloat16", resnet50, _IMAGES, 2.3, True),
    "M02": ModelRow(
        "The same, with both sides compiled", resnet50, _IMAGES, 1.5, True, False, True
    ),
    "M03": ModelRow("ResNet-50, training, bfloat16", resnet50, _IMAGES, 1, True, True),
    "M04": ModelRow("ResNet-50, training, TF32", resnet50, _IMAGES, 1.05, False, True),
    "M05": ModelRow("3-D U-Net, training, bfloat16", unet, _VOLUMES, 1.15, True, True),
    "M06": ModelRow("3-D U-Net, inference, TF32", unet, _VOLUMES, 2),
    "N05": ModelRow("A vocoder, 100 to 900 frames, TF32", vocoder, (1, 80, 0), 4),
}
