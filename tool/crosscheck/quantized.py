"""Compares Husk's quantization with the gguf package's.

quantized.py BUILD

BUILD holds libhusk.so. $HUSK_DEVICE chooses the device.
"""

import ctypes
import sys
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

F32 = 0
BLOCK_TYPES = {8: gguf.GGMLQuantizationType.Q8_0, 9: gguf.GGMLQuantizationType.Q4_0}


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


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(0 if same_bytes(Path(sys.argv[1])) else 1)


if __name__ == "__main__":
    main()
