#!/usr/bin/env python3
"""Times whole processes with empty caches, Husk's and the driver's: the wait from the command to the result.

Run it with a Python that has PyTorch and timm. The jobs:
  convnet, resnet20   `husk train` on Fashion-MNIST, or with --samples on a part of it
  any other name      `husk bench` of that network of timm, in training

The runs of each job:
  cold      empty caches
  warm      the same again
  alone     empty caches, and no helper processes
  before    empty caches, with the husk that --before names
  pytorch   the same training in eager PyTorch
"""

import argparse
import gzip
import json
import os
import shlex
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from model_files import timm_file

HERE = Path(__file__).resolve().parent
TRAINED = ("convnet", "resnet20")
RUNS = ("cold", "warm", "alone", "before", "pytorch")
ROW = "{:<22} {:<8} {:>9} {:>12} {:>9} {:>10} {:>9}"

Result = dict[str, Any]


def timed(command: list[str], caches: Path, **settings: str) -> Result:
    folders = {name: caches / name for name in ("XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH")}
    environment = os.environ | {name: str(folder) for name, folder in folders.items()} | settings
    start = time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stdout}{done.stderr}")
    result: Result = json.loads(done.stdout.splitlines()[-1])
    return result | {"process_seconds": seconds}


def first_samples(data: Path, count: int, folder: Path) -> Path:
    """Copies the first `count` samples of each split."""
    folder.mkdir(exist_ok=True)
    for path in data.glob("*-idx?-ubyte.gz"):
        whole = gzip.decompress(path.read_bytes())
        header, (total,) = 4 + 4 * whole[3], struct.unpack(">I", whole[4:8])
        kept = min(count, total)
        end = header + (len(whole) - header) // total * kept
        (folder / path.stem).write_bytes(whole[:4] + struct.pack(">I", kept) + whole[8:end])
    return folder


def commands_of(args: argparse.Namespace, job: str, scratch: Path) -> tuple[list[str], list[str]]:
    """Husk's arguments, and PyTorch's command or nothing."""
    if job not in TRAINED:
        model = timm_file(job, args.models or scratch)
        return ["bench", str(model), "--batch", "64" if args.device == "gpu" else "8"], []
    data = first_samples(args.data, args.samples, scratch / "data") if args.samples else args.data
    epochs = ["--epochs", str(args.epochs)]
    peer = [sys.executable, str(HERE / "train_peer.py"), job, str(data), *epochs]
    peer += ["--device", "cuda" if args.device == "gpu" else "cpu"]
    return ["train", job, "--data", str(data), *epochs], peer


def measure(args: argparse.Namespace, job: str, scratch: Path) -> None:
    words, peer = commands_of(args, job, scratch)
    words += ["--json", "--device", args.device]
    for run in args.runs:
        caches = scratch / f"{job}-{'cold' if run == 'warm' else run}"
        program = args.before if run == "before" else args.husk
        command = peer if run == "pytorch" else [*shlex.split(program), *words] if program else []
        if not command:
            continue
        result = timed(command, caches, **({"HUSK_BUILD_HELPERS": "0"} if run == "alone" else {}))
        names = ("process_seconds", "first_step_seconds", "programs_built", "build_seconds", "accuracy")
        figures = [f"{result[name]:.4g}" if name in result else "" for name in names]
        print(ROW.format(job, run, *figures), result.get("device", ""), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("jobs", nargs="*", default=["convnet"])
    add("--device", choices=["cpu", "gpu"], default="cpu")
    add("--runs", type=lambda text: text.split(","), default=RUNS, help="with commas between them (all)")
    add("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    add("--samples", type=int, help="train and test on only so many")
    add("--epochs", type=int, default=3)
    add("--models", type=Path, metavar="FOLDER", help="keeps the exported networks for the next time")
    add("--husk", default=shlex.quote(str(HERE.parent.parent / "build/husk")), help="the command line to run")
    add("--before", metavar="HUSK", help="the command line of an earlier release")
    args = parser.parse_args()
    for run in set(args.runs) - set(RUNS):
        parser.error(f"the runs are {', '.join(RUNS)}, not {run}")

    print(ROW.format("job", "run", "whole, s", "1st step, s", "programs", "builds, s", "accuracy"))
    with tempfile.TemporaryDirectory() as scratch:
        for job in args.jobs:
            measure(args, job, Path(scratch))


if __name__ == "__main__":
    main()
