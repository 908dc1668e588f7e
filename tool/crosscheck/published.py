"""Compares Husk with ONNX Runtime on published models, exported as their users export them.

Usage: published.py [BUILD_FOLDER [NAME...]]. It needs torch, timm, transformers, onnx, onnxscript and
onnxruntime, and downloads the models. Exports are kept in BUILD_FOLDER/published. With $HUSK_OLD_EXPORTER set
they come from PyTorch's older exporter.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnx_common import BUILD, Array, Score, husk, run_husk, run_onnxruntime

RANDOM = np.random.default_rng(0)
OLD_EXPORTER = bool(os.environ.get("HUSK_OLD_EXPORTER"))


class Outputs(torch.nn.Module):
    """A model of transformers that gives plain tensors."""

    def __init__(self, model: Any, fields: list[str], names: list[str]) -> None:
        super().__init__()
        self.model, self.fields, self.names = model, fields, names

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        result = self.model(**dict(zip(self.names, inputs, strict=True)))
        return tuple(result[field] for field in self.fields)


@dataclass
class Published:
    load: Callable[[], Any]  # a module, or the path of a published ONNX file
    inputs: Callable[[int], list[Array]]  # for a length, which only text has
    open_axes: tuple[int, ...] = (0,)


def pictures(height: int, width: int) -> Callable[[int], list[Array]]:
    return lambda _: [RANDOM.standard_normal((2, 3, height, width), np.float32)]


def tokens(length: int) -> list[Array]:
    mask = np.ones((2, length), np.int64)
    mask[1, -3:] = 0
    return [RANDOM.integers(1000, 20000, (2, length)), mask]


def dinov2() -> Any:
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    return Outputs(model, ["pooler_output"], ["pixel_values"])


def detr() -> Any:
    model = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return Outputs(model, ["logits", "pred_boxes"], ["pixel_values"])


def distilgpt2() -> Any:
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", use_cache=False)
    return Outputs(model, ["logits"], ["input_ids", "attention_mask"])


def whisper() -> Any:
    encoder = transformers.AutoModel.from_pretrained("openai/whisper-tiny").encoder
    return Outputs(encoder, ["last_hidden_state"], ["input_features"])


MODELS = {
    "resnet50": Published(lambda: timm.create_model("resnet50.a1_in1k", pretrained=True), pictures(224, 224)),
    "dinov2": Published(dinov2, pictures(224, 224)),
    "detr": Published(detr, pictures(256, 320)),
    "minilm": Published(
        lambda: Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")),
        lambda length: [*tokens(length), np.zeros((2, length), np.int64)],
    ),
    "distilgpt2": Published(distilgpt2, tokens, (0, 1)),
    "whisper": Published(whisper, lambda _: [RANDOM.standard_normal((2, 80, 3000), np.float32)]),
}


def exported(name: str, model: Published) -> Path:
    path = BUILD / "published" / f"{name}{'-old' if OLD_EXPORTER else ''}.onnx"
    if path.exists():
        return path
    module = model.load()
    if isinstance(module, Path):
        return module
    path.parent.mkdir(exist_ok=True)
    example = tuple(torch.from_numpy(x) for x in model.inputs(16))
    names = [f"input{i}" for i in range(len(example))]
    axes = {axis: ["batch", "length"][axis] for axis in model.open_axes}
    shapes = (axes,) * len(example)
    options: dict[str, Any] = {"dynamic_shapes": (shapes,) if isinstance(module, Outputs) else shapes}
    if OLD_EXPORTER:
        options = {"dynamo": False, "dynamic_axes": dict.fromkeys(names, axes)}
    torch.onnx.export(module.eval(), example, path, input_names=names, verbose=False, **options)
    return path


def cosine(a: Array, b: Array) -> Array:
    a, b = a.ravel().astype(float), b.ravel().astype(float)
    return np.float64(a @ b / np.linalg.norm(a) / np.linalg.norm(b))


def check(score: Score, name: str, model: Published) -> None:
    path, inputs = exported(name, model), model.inputs(40)
    wanted = run_onnxruntime(path, inputs)
    for i, (got, want) in enumerate(zip(run_husk(path, inputs), wanted, strict=True)):
        largest = np.abs(want).max()
        score.compare(f"{name}: output {i}, as a share of its largest", got / largest, want / largest, 1e-4)
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "model.gguf")
        husk("convert", path, small, "--quantize", "q8_0")
        what = f"{name}: the cosine from {small.stat().st_size >> 20} MiB of q8_0, against 1"
        score.compare(what, cosine(run_husk(small, inputs)[0], wanted[0]), np.float64(1), 0.01)


def main() -> int:
    score = Score()
    for name in sys.argv[2:] or MODELS:
        check(score, name, MODELS[name])
    return 1 if score.failures else 0


if __name__ == "__main__":
    sys.exit(main())
