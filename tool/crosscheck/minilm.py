"""Compares the sentence_embeddings example with ONNX Runtime on the published all-MiniLM-L6-v2.

Usage: minilm.py [BUILD_FOLDER]. It needs huggingface_hub, onnx, onnxruntime and tokenizers, and downloads the
model.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from onnx_common import BUILD, Array, Score, husk, run_onnxruntime
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCE = "A small library trains networks on any device."


def embed(model: Path, kind: str, ids: list[int]) -> Array:
    command = [str(BUILD / "examples/sentence_embeddings"), str(model), kind, *map(str, ids)]
    return np.array(subprocess.check_output(command, text=True).split(), np.float32)


def main() -> int:
    model = Path(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.no_padding()
    ids = tokenizer.encode(SENTENCE).ids
    row = np.array([ids], np.int64)
    want = run_onnxruntime(model, [row, np.ones_like(row), np.zeros_like(row)])[0][0].mean(axis=0)
    want /= np.linalg.norm(want)

    score = Score()
    score.compare("f32", embed(model, "f32", ids), want, 1e-4)
    quantized = embed(model, "q8_0", ids)
    score.compare("q8_0: the cosine, against 1", quantized @ want, np.float32(1), 0.005)
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "minilm.gguf")
        husk("convert", model, small, "--quantize", "q8_0")
        score.compare(f"q8_0 from a GGUF file of {small.stat().st_size} bytes", embed(small, "f32", ids), quantized, 0)
    return 1 if score.failures else 0


if __name__ == "__main__":
    sys.exit(main())
