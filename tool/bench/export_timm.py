"""Writes timm's networks as ONNX files with ten classes, an open batch, and their batch norms kept apart."""

import argparse
from pathlib import Path

import timm
import torch


def export(name: str, folder: Path) -> Path:
    path = folder / f"{name}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        model = timm.create_model(name, num_classes=10).eval()
        open_batch = {"image": {0: "batch"}, "logits": {0: "batch"}}
        torch.onnx.export(
            model,
            (torch.rand(2, 3, 224, 224),),
            str(path),
            input_names=["image"],
            output_names=["logits"],
            dynamic_axes=open_batch,
            do_constant_folding=False,
            dynamo=False,
        )
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+")
    args = parser.parse_args()
    for name in args.names:
        print(export(name, args.folder))


if __name__ == "__main__":
    main()
