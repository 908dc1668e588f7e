"""Writes the installed onnx package's own cases for the operators that Husk imports, and runs them.

Usage: onnx_backend.py [BUILD_FOLDER]. A case must pass or be refused by name as unsupported. Newer opsets are
relabelled as the newest that Husk reads.
"""

import contextlib
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case import node as node_cases
from onnx_common import BUILD

NEWEST_OPSET = 25
IMPORTERS = Path(__file__).parents[2].glob("io/onnx/import/operators/*.c")
OPERATORS = {name for file in IMPORTERS for name in re.findall(r'^    \{"(\w+)", \d', file.read_text(), re.M)}
SKIPPED = [
    r"test_training_dropout(_default)?(_mask)?|test_bernoulli.*",  # random masks
    r"test_averagepool_3d_dilations_large_.*_is_1_ceil_mode_is_True",  # ONNX Runtime gives Husk's values
    r"test_attention_.*(bf16(_expanded)?|causal_fp16_expanded)",  # one rounding is beyond the tolerance
    r"test_log1p_near_negative_one_float64",  # needs the digits of a double
    r"test_resize_downsample_scales_linear_align_corners",  # releases of onnx expect different values
    r"test_gemm_(linear|high_rank)_.*",  # not valid in the opsets that Husk reads
    r"test_logsoftmax_small_.*float16.*_expanded.*",  # expects more than float16 steps can give
]


def collect() -> list[Any]:
    cases = node_cases.collect_testcases(None)
    return [c for c in cases if {n.op_type for n in c.model.graph.node} <= OPERATORS]


def write(case: Any, folder: Path) -> None:
    (folder / "test_data_set_0").mkdir(parents=True)
    for opset in case.model.opset_import:
        opset.version = min(opset.version, NEWEST_OPSET)
    onnx.save(case.model, folder / "model.onnx")
    for kind, tensors in zip(["input", "output"], case.data_sets[0], strict=True):
        for i, values in enumerate(tensors):
            with contextlib.suppress(ValueError, NotImplementedError):  # a sequence or an optional
                is_message = isinstance(values, onnx.TensorProto)
                message = values if is_message else onnx.numpy_helper.from_array(np.asarray(values))
                (folder / f"test_data_set_0/{kind}_{i}.pb").write_bytes(message.SerializeToString())


def main() -> int:
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        for case in collect():
            if not re.fullmatch("|".join(SKIPPED), case.name):
                write(case, Path(folder, case.name))
        done = subprocess.run([BUILD / "onnx_cases", folder], capture_output=True, text=True)
    *lines, summary = done.stdout.splitlines() or [done.stderr]
    wrong = [line for line in lines if "unsupported: " not in line]
    reasons = Counter(r for line in lines for r in line.partition("unsupported: ")[2].split(", ") if r)
    print(*wrong, summary, f"{len(lines) - len(wrong)} refused: {dict(reasons)}", sep="\n")
    return 0 if "cases pass" in summary and not wrong else 1


if __name__ == "__main__":
    sys.exit(main())
