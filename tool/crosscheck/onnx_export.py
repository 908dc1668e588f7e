"""Checks that what Husk exports passes onnx.checker, and that ONNX Runtime gives Husk's outputs from it.

Usage: onnx_export.py [BUILD_FOLDER]. It needs onnx, onnxruntime and safetensors. The first model is the test
checkpoint that holds every op that ONNX can express; the others are built-in networks.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx_common import Score, husk, run_husk, run_onnxruntime
from safetensors.numpy import load_file

EVERY_OP = Path(__file__).parents[2] / "test/data/models/version1.husk"
NETWORKS = ["mlp", "lenet", "convnet", "resnet20", "mobilenet", "oddnet", "speedrun", "lstm", "vit"]


def check_every_op(folder: Path, score: Score) -> None:
    husk("convert", EVERY_OP, folder / "ops.onnx", "--bare")
    husk("convert", EVERY_OP, folder / "ops.safetensors")
    stored, graph = load_file(folder / "ops.safetensors"), onnx.load(folder / "ops.onnx").graph
    results = run_onnxruntime(folder / "ops.onnx", [stored[f"given.{i.name}"] for i in graph.input])
    for output, got in zip(graph.output, results, strict=True):
        score.compare(output.name, got, stored[f"expected.{output.name}"], 1e-4)


def check_network(name: str, folder: Path, score: Score) -> None:
    saved, exported = folder / "network.husk", folder / "network.onnx"
    husk("convert", name, saved)
    husk("convert", saved, exported)
    dims = onnx.load(exported).graph.input[0].type.tensor_type.shape.dim
    x = np.random.default_rng(1).random([2, *(dim.dim_value for dim in dims[1:])], np.float32)
    score.compare(name, run_onnxruntime(exported, [x])[0], run_husk(saved, [x])[0], 1e-4)


def main() -> int:
    score = Score()
    with tempfile.TemporaryDirectory() as folder:
        check_every_op(Path(folder), score)
        for name in NETWORKS:
            check_network(name, Path(folder), score)
    return 1 if score.failures else 0


if __name__ == "__main__":
    sys.exit(main())
