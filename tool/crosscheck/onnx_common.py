"""What the ONNX cross-checks share: running the husk command and ONNX Runtime, and keeping score."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

Array = Any
BUILD = Path(sys.argv[1] if len(sys.argv) > 1 else "build")


def husk(*arguments: object) -> None:
    done = subprocess.run([str(BUILD / "husk"), *map(str, arguments)], capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr.strip())


def run_husk(model: Path, inputs: list[Array]) -> list[Array]:
    with tempfile.TemporaryDirectory() as name:
        files = [Path(name, f"input{i}.npy") for i in range(len(inputs))]
        for file, values in zip(files, inputs, strict=True):
            np.save(file, values)
        out = Path(name, "out")
        husk("run", model, *files, "--out", out)
        return [np.load(out / f"{i}.npy") for i in range(len(list(out.iterdir())))]


def run_onnxruntime(model: Path, inputs: list[Array]) -> list[Array]:
    """Runs a model that has passed the checker, shape inference included."""
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return list(session.run(None, {i.name: x for i, x in zip(session.get_inputs(), inputs, strict=True)}))


class Score:
    def __init__(self) -> None:
        self.failures = 0

    def compare(self, what: str, got: Array, want: Array, tolerance: float) -> None:
        """Prints the largest absolute difference. A NaN, or another shape or type, fails."""
        alike = got.shape == want.shape and got.dtype == want.dtype
        difference = float(np.abs(got.astype(float) - want.astype(float)).max(initial=0)) if alike else np.inf
        passed = difference <= tolerance
        self.failures += not passed
        print(f"{'ok  ' if passed else 'FAIL'} {what:<56} {difference:.1e}", flush=True)
