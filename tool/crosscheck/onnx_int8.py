"""Compares int8 models with ONNX Runtime: those that it quantizes, in each form, and one that Husk does.

Usage: onnx_int8.py [BUILD_FOLDER]. Needs torch, onnx and onnxruntime. Two right implementations round a few
values to neighbouring codes, so outputs may differ by a small share of their range.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnx_common import BUILD, Array, Score, husk, run_husk, run_onnxruntime
from onnxruntime import quantization
from torch import nn

SHARE_OF_RANGE = 0.02
U8, I8 = quantization.QuantType.QUInt8, quantization.QuantType.QInt8
QDQ, OPERATORS = quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator
FORMS = {
    "QDQ, unsigned activations": (QDQ, U8, I8, True),
    "QDQ, signed activations": (QDQ, I8, I8, True),
    "QOperator": (OPERATORS, U8, I8, True),
    "QOperator, unsigned weights with one scale": (OPERATORS, U8, U8, False),
}


class Network(nn.Module):
    """One of everything that passes bytes."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
        self.depthwise = nn.Sequential(nn.Conv2d(16, 16, 3, padding=1, groups=16), nn.LeakyReLU(0.1))
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(16, 16, 1), nn.Sigmoid())
        self.head = nn.Sequential(nn.AvgPool2d(2), nn.Flatten(), nn.Linear(32 * 9, 10))

    def forward(self, picture: torch.Tensor) -> Any:
        x = self.stem(picture)
        y = self.depthwise(x)
        return self.head(torch.cat([x + y * self.gate(y), y], 1))


class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, pictures: Array) -> None:
        self.batches = iter([{"picture": pictures}])

    def get_next(self) -> Any:
        return next(self.batches, None)


def float_products(model: Path, batch: int) -> list[str]:
    """The launches that convolve or multiply in floats."""
    options = ["--infer", "--batch", str(batch), "--seconds", "0.01", "--profile"]
    command = [str(BUILD / "husk"), "bench", str(model), *options]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    kernels = [line.split()[-1] for line in lines if "%" in line]
    words = ("conv", "matmul", "gemm", "depthwise", "pointwise", "winograd")
    return [kernel for kernel in kernels if "int8" not in kernel and any(word in kernel for word in words)]


def compare(score: Score, what: str, model: Path, pictures: Array) -> None:
    (got,), (want,) = run_husk(model, [pictures]), run_onnxruntime(model, [pictures])
    score.compare(what, got, want, SHARE_OF_RANGE * float(np.ptp(want)))
    score.compare("  products in floats", np.array(len(float_products(model, len(pictures)))), np.array(0), 0)


def main() -> int:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    pictures, score = torch.randn(32, 3, 12, 12).numpy(), Score()
    with tempfile.TemporaryDirectory() as name:
        original, small, data = Path(name, "float.onnx"), Path(name, "int8.onnx"), Path(name, "data.npz")
        names: dict[str, Any] = {"input_names": ["picture"], "dynamic_axes": {"picture": {0: "batch"}}}
        torch.onnx.export(Network().eval(), (torch.zeros(2, 3, 12, 12),), original, dynamo=False, **names)
        for what, (form, activations, weights, per_channel) in FORMS.items():
            options = {"activation_type": activations, "weight_type": weights, "per_channel": per_channel}
            quantization.quantize_static(original, small, Reader(pictures), form, **options)
            compare(score, what, small, pictures)
        quantization.quantize_dynamic(original, small, weight_type=U8)
        compare(score, "dynamic", small, pictures)
        np.savez(data, x=pictures, y=np.arange(len(pictures)) % 10)
        husk("convert", original, small, "--quantize", "int8", "--data", data)
        compare(score, "Husk's own", small, pictures)
    return score.failures > 0


if __name__ == "__main__":
    sys.exit(main())
