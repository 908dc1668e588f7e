"""Checks Husk against the gguf package: each opens the other's files, and both quantize to the same bytes.

Usage: gguf_files.py [BUILD_FOLDER], or gguf_files.py --write FILE for the test file that the package makes.
It needs gguf and safetensors.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGMLQuantizationType, GGUFReader, GGUFValueType, GGUFWriter
from gguf.quants import quantize
from safetensors.numpy import load_file

NUMBERS = {
    "UINT8": 200, "INT8": -100, "UINT16": 60000, "INT16": -30000, "UINT32": 4 * 10**9, "INT32": -2 * 10**9,
    "UINT64": 2**60, "INT64": -(2**60), "FLOAT32": 0.5, "FLOAT64": -0.25, "BOOL": True,
}  # fmt: skip


def husk(*arguments: object) -> Any:
    program = Path(sys.argv[1] if len(sys.argv) > 1 else "build") / "husk"
    command = [str(program), *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def write_theirs(path: Path, unsupported: bool = False) -> None:
    writer = GGUFWriter(path, "test")
    for name, number in NUMBERS.items():
        writer.add_key_value(name, number, GGUFValueType[name])
    writer.add_array("words", ["a", "\u00e9"])
    writer.add_array("nested", [[1, 2], [3]])
    counted = np.arange(6, dtype=np.float32).reshape(2, 3)
    ramp = np.linspace(-1, 2, 64, dtype=np.float32).reshape(2, 32)
    writer.add_tensor("i32", counted.astype(np.int32))
    for name, values in {"F32": counted, "F16": counted, "BF16": counted, "Q8_0": ramp, "Q4_0": ramp}.items():
        kind = GGMLQuantizationType[name]
        writer.add_tensor(name.lower(), quantize(values, kind), raw_dtype=kind)
    if unsupported:
        writer.add_tensor("q4_k", np.zeros((1, 144), np.uint8), raw_dtype=GGMLQuantizationType.Q4_K)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def tensors_of(path: Path) -> dict[str, tuple[int, list[int], bytes]]:
    return {t.name: (t.tensor_type, t.shape.tolist(), t.data.tobytes()) for t in GGUFReader(path).tensors}


def husk_lists_their_file(folder: Path) -> bool:
    write_theirs(folder / "listed.gguf", unsupported=True)
    listing = husk("inspect", folder / "listed.gguf")
    values = {entry["key"]: entry["value"] for entry in listing["metadata"]}
    arrays = {"words": ["a", "\u00e9"], "nested": ["i32[2]", "i32[1]"]}
    expected = {"general.architecture": "test", **NUMBERS, **arrays}
    last = {"name": "q4_k", "dtype": "Q4_K", "shape": [1, 256], "supported": False}
    return bool(values == expected and listing["tensors"][-1] == last)


def their_tensors_pass_through_husk(folder: Path) -> bool:
    write_theirs(folder / "theirs.gguf")
    husk("convert", folder / "theirs.gguf", folder / "between.husk")
    husk("convert", folder / "between.husk", folder / "ours.gguf")
    return tensors_of(folder / "ours.gguf") == tensors_of(folder / "theirs.gguf")


def both_store_the_same_bytes(folder: Path, kind: GGMLQuantizationType) -> bool:
    options = [] if kind == GGMLQuantizationType.F32 else ["--quantize", kind.name.lower()]
    husk("convert", "convnet", folder / "net.husk")
    husk("convert", folder / "net.husk", folder / "net.safetensors")
    husk("convert", folder / "net.husk", folder / "net.gguf", *options)
    floats = load_file(folder / "net.safetensors")
    ours = [t for t in GGUFReader(folder / "net.gguf").tensors if t.tensor_type == kind and t.name in floats]
    theirs = [quantize(floats[t.name].reshape(t.shape[::-1].tolist()), kind) for t in ours]
    same = [a.data.tobytes() == b.tobytes() for a, b in zip(ours, theirs, strict=True)]
    print(f"{kind.name}: {sum(same)} of {len(same)} tensors, {sum(t.n_elements for t in ours)} elements")
    return bool(same) and all(same)


def main() -> int:
    if sys.argv[1:2] == ["--write"]:
        write_theirs(Path(sys.argv[2]))
        return 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        checks = [husk_lists_their_file, their_tensors_pass_through_husk]
        results = {check.__name__: check(folder) for check in checks}
        print(results)
        kinds = [GGMLQuantizationType[kind] for kind in ("F32", "Q8_0", "Q4_0")]
        same = [both_store_the_same_bytes(folder, kind) for kind in kinds]
    return 0 if all(results.values()) and all(same) else 1


if __name__ == "__main__":
    sys.exit(main())
