"""Compares Husk's quantization with the gguf package's, and its sentence embeddings with ONNX Runtime's.

quantized.py BUILD [MINILM.onnx]

BUILD holds libhusk.so and the examples. $HUSK_DEVICE chooses the device.
"""

import ctypes
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import onnxruntime
from numpy.typing import NDArray

F32 = 0
BLOCK_TYPES = {8: gguf.GGMLQuantizationType.Q8_0, 9: gguf.GGMLQuantizationType.Q4_0}
TOKENS = [101, 1996, 4248, 2829, 4419, 14523, 2058, 1996, 13971, 3899, 1012, 102]


class Shape(ctypes.Structure):
    _fields_ = (("rank", ctypes.c_int), ("dims", ctypes.c_int64 * 8))


def husk_blocks(build: Path, values: NDArray[np.float32], dtype: int, size: int) -> bytes:
    husk = ctypes.CDLL(str(build.resolve() / "libhusk.so"))
    for maker in (husk.husk_device_open, husk.husk_graph_new_sized, husk.husk_input, husk.husk_quantize):
        maker.restype = ctypes.c_void_p
    husk.husk_last_error.restype = ctypes.c_char_p
    device = ctypes.c_void_p(husk.husk_device_open(None))
    graph = ctypes.c_void_p(husk.husk_graph_new_sized(device, None, ctypes.c_size_t(0)))
    x = ctypes.c_void_p(husk.husk_input(graph, b"x", F32, Shape(2, (ctypes.c_int64 * 8)(*values.shape))))
    blocks = ctypes.c_void_p(husk.husk_quantize(x, dtype))
    result = ctypes.create_string_buffer(size)
    status = husk.husk_write(x, values.tobytes(), ctypes.c_size_t(values.nbytes))
    if status or husk.husk_read(blocks, result, ctypes.c_size_t(size)):
        sys.exit(husk.husk_last_error().decode())
    husk.husk_graph_free(graph)
    husk.husk_device_free(device)
    return result.raw


def same_bytes(build: Path) -> bool:
    random = np.random.default_rng(0)
    values = random.standard_normal((4096, 1024)) * 10 ** random.uniform(-6, 4, (4096, 1))
    values[:512] = random.integers(-64, 65, (512, 1024)) / 10  # many lie halfway between two levels
    values[0] = 0
    floats = values.astype(np.float32)
    same = True
    for dtype, kind in BLOCK_TYPES.items():
        want = gguf.quants.quantize(floats, kind).ravel()
        got = np.frombuffer(husk_blocks(build, floats, dtype, want.size), np.uint8)
        print(f"{kind.name}: {np.count_nonzero(got != want)} of {want.size} bytes differ")
        same &= np.array_equal(got, want)
    return same


def same_embeddings(build: Path, model: str) -> bool:
    ids = np.array([TOKENS], np.int64)
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    want = onnxruntime.InferenceSession(model).run(None, feed)[0][0].mean(0)
    want /= np.linalg.norm(want)
    command = [str(build / "examples" / "sentence_embedding"), model, *map(str, TOKENS)]
    exact, rounded = np.loadtxt(subprocess.check_output(command, text=True).splitlines()).T
    difference, cosine = np.abs(exact - want).max(), rounded @ want
    print(f"fp32 differs from ONNX Runtime by {difference:.1e}; Q8_0 has a cosine of {cosine:.5f}")
    return bool(difference <= 1e-4 and cosine >= 0.995)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    build = Path(sys.argv[1])
    results = [same_bytes(build), *(same_embeddings(build, model) for model in sys.argv[2:])]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
