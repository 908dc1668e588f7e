"""Compares the sentence_embeddings example with ONNX Runtime on the published all-MiniLM-L6-v2.

Usage: minilm.py [BUILD_FOLDER]. It needs huggingface_hub, onnx and onnxruntime, and downloads the model.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from onnx_common import BUILD, Array, Score, husk, run_onnxruntime

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
# "A small library trains networks on any device."
IDS = [101, 1037, 2235, 3075, 4499, 6125, 2006, 2151, 5080, 1012, 102]


def embed(model: Path, kind: str) -> Array:
    command = [str(BUILD / "examples/sentence_embeddings"), str(model), kind, *map(str, IDS)]
    return np.array(subprocess.check_output(command, text=True).split(), np.float32)


def main() -> int:
    model = Path(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    row = np.array([IDS], np.int64)
    want = run_onnxruntime(model, [row, np.ones_like(row), np.zeros_like(row)])[0][0].mean(axis=0)
    want /= np.linalg.norm(want)

    score = Score()
    score.compare("f32", embed(model, "f32"), want, 1e-4)
    quantized = embed(model, "q8_0")
    score.compare("q8_0: the cosine, against 1", quantized @ want, np.float32(1), 0.005)
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "minilm.gguf")
        husk("convert", model, small, "--quantize", "q8_0")
        what = f"q8_0 from a GGUF file of {small.stat().st_size} bytes"
        score.compare(what, embed(small, "f32"), quantized, 0)
    return 1 if score.failures else 0


if __name__ == "__main__":
    sys.exit(main())
