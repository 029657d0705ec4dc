"""Run a pretrained classifier on cuconv: converted, fused, and through an exact 8-bit multiplier.

    python examples/pretrained.py [timm/resnet18.a1_in1k] [photograph ...]

The name is that of any timm model, whose weights come from Hugging Face. Without photographs it
takes three of scikit-image's. It needs PyTorch, timm and scikit-image.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image, ImageOps
from skimage import data

from cuconv.torch import calibrate, convert, use_lookup_table

PLACE = "cuda" if torch.cuda.is_available() else "cpu"


def load(path: Path) -> Image.Image:
    try:
        image = ImageOps.exif_transpose(Image.open(path))
    except OSError as error:
        raise SystemExit(f"Cannot read {path}: {error}") from None
    if image.mode.startswith(("I", "F")):
        raise SystemExit(f"{path} has more than 8 bits a sample. Convert it to 8 bits.")
    return image.convert("RGB")


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="timm/resnet18.a1_in1k")
    parser.add_argument("photographs", nargs="*", type=Path)
    options = parser.parse_args()
    samples = (Image.fromarray(each()) for each in (data.chelsea, data.coffee, data.rocket))
    images = list(map(load, options.photographs)) or list(samples)
    try:
        model: torch.nn.Module = timm.create_model(
            options.model.removeprefix("timm/"), pretrained=True
        )
    except (RuntimeError, OSError) as error:
        raise SystemExit(f"Cannot load {options.model}: {error}") from None
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    model, x = model.to(PLACE).eval(), torch.stack(list(map(prepare, images))).to(PLACE)
    torch.backends.cudnn.allow_tf32 = False

    def on_a_table() -> torch.nn.Module:
        table, encoding = np.outer(range(256), range(256)), "sign_magnitude"
        scales = calibrate(model, [x], encoding=encoding, linear=True)
        return use_lookup_table(model, table, encoding=encoding, inv_scale=scales, linear=True)

    want = model(x)
    print(f"{'On the ' + PLACE:<14}{'logits move':>12}  top classes")
    print(f"{'PyTorch':<14}{'':>12}  {want.argmax(1).tolist()}")
    variants: list[tuple[str, Callable[[], torch.nn.Module]]] = [
        ("converted", partial(convert, model)),
        ("fused", partial(convert, model, fuse=True)),
        ("8-bit table", on_a_table),
    ]
    for name, make in variants:
        try:
            got = make()(x)
        except (TypeError, ValueError) as error:
            print(f"{name:<14}{error}")
        else:
            print(f"{name:<14}{(got - want).abs().max():>12.1e}  {got.argmax(1).tolist()}")


if __name__ == "__main__":
    main()
