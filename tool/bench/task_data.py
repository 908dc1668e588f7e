"""Folders of random pictures with masks or boxes, on which `husk train` is timed."""

import random
from pathlib import Path

from PIL import Image

SIDES = {"unet": 256, "detector": 320}
BOXES = 16


def write_folder(network: str, folder: Path, count: int) -> Path:
    size, draw = (SIDES[network],) * 2, random.Random(0)
    for split, samples in (("train", count), ("test", 1)):
        images, targets = (
            folder / split / "images",
            folder / split / ("masks" if network == "unet" else "labels"),
        )
        images.mkdir(parents=True)
        targets.mkdir()
        for i in range(samples):
            Image.frombytes("RGB", (8, 8), draw.randbytes(192)).resize(size).save(images / f"{i}.jpg")
            if network == "unet":
                mask = Image.frombytes("1", (8, 8), draw.randbytes(8))
                mask.resize(size).convert("L").save(targets / f"{i}.png")
            else:
                places = [f"{draw.uniform(0.1, 0.9):.3f} {draw.uniform(0.1, 0.9):.3f}" for _ in range(BOXES)]
                lines = [f"{box % 3} {place} 0.1 0.1\n" for box, place in enumerate(places)]
                (targets / f"{i}.txt").write_text("".join(lines))
    return folder
