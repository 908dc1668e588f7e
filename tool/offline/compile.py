#!/usr/bin/env python3
"""Compiles a model's kernels for GPUs that are absent, and prints each kernel's registers and spills.

    tool/offline/compile.py sm_90 resnet20 --precision bf16 --batch 256
    tool/offline/compile.py gfx906,tgllp convnet,mobilenet --only conv --keep kernels

Other options are those of `husk bench`. `build/offline_plan` lists the GPUs.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import compilers
from compilers import BuildError, Job, Usage

ROOT = Path(__file__).resolve().parents[2]
HEADING = f"{'':3} {'kernel':<26} {'layer':<18} {'groups':>12} regs spill  local wave waves"
# device/opencl/gpu/footprint.c plans for up to 25 registers more than there are.
NVIDIA_SPILLED_BYTES = 100

Launch = dict[str, Any]


def plan(build: Path, target: str, model: str, options: list[str]) -> dict[str, Any]:
    done = subprocess.run(
        [build / "offline_plan", target, model, *options], stdout=subprocess.PIPE, check=False
    )
    if done.returncode != 0:
        sys.exit(done.returncode)
    return dict(json.loads(done.stdout))


def tiling_of(source: str) -> str:
    macros = dict(re.findall(r"^#define (\w+) \(?(\d+)\)?$", source, re.MULTILINE)[::-1])
    if "TILE_K" not in macros:
        return ""
    shapes = ["x".join(macros.get(f"{name}_{axis}", "1") for axis in "MNK") for name in ("TILE", "WARPS")]
    counts = [f"{name.lower()} {macros[name]}" for name in ("STAGES", "SPLITS") if name in macros]
    kinds = ("A_HALO", "B_HALO", "WGMMA_N", "PACKED", "SUBGROUP_WIDTH", "REDUCES")
    return ", ".join(
        [" by ".join(shapes), *counts, *(name for name in kinds if macros.get(name, "0") != "0")]
    )


def faults_of(target: str, launch: Launch, usage: Usage) -> dict[str, bool]:
    """A convolution's spills and single wave, each with whether it fails the check.

    NVIDIA's tilings come from timings, in which a few spills have cost less than a smaller tile. On sm_90,
    where they were timed, asynchronous copies also hide the latency of a single wave.
    """
    faults = {}
    if re.match("gpu_(conv|depthwise)", launch["kernel"]) and usage.wave > 0:
        if usage.spilled > 0:
            faults["SPILLS"] = usage.spilled > (NVIDIA_SPILLED_BYTES if target.startswith("sm_") else 0)
        if usage.waves <= 1:
            faults["ONE WAVE"] = target != "sm_90"
    return faults


class Builder:
    """Compiles equal sources once. With --keep, their results also outlast the run."""

    def __init__(self, folder: Path, pool: ThreadPoolExecutor) -> None:
        self.folder, self.pool = folder, pool
        self.started: dict[str, Future[Usage]] = {}
        self.recipe = Path(compilers.__file__).read_text() + compilers.BUILT_INS.read_text()

    def start(self, target: str, launch: Launch) -> tuple[str, Future[Usage]]:
        options = launch["options"]
        key = hashlib.sha256((self.recipe + options + launch["source"]).encode()).hexdigest()[:8]
        name = f"{target}-{launch['kernel']}-{key}"
        if name not in self.started:
            job = Job(target, self.folder / f"{name}.cl", options.split(), launch["group_size"])
            self.started[name] = self.pool.submit(self.build, job, launch["source"])
        return key, self.started[name]

    @staticmethod
    def build(job: Job, source: str) -> Usage:
        result = job.source.with_suffix(".json")
        if not result.exists():
            job.source.write_text(source)
            result.write_text(json.dumps(asdict(compilers.compile_kernel(job))))
        return Usage(**json.loads(result.read_text()))


def report(target: str, index: int, launch: Launch, key: str, build: Future[Usage], quiet: bool) -> bool:
    """Prints a kernel's line, and says whether it has passed."""
    grid = f"{launch['groups']} x {launch['group_size']}"
    line = f"{index:3} {launch['kernel']:<26} {(launch['layer'] or '')[-18:]:<18} {grid:>12}"
    try:
        usage = build.result()
    except BuildError as error:
        print(f"{line} DOES NOT BUILD {key}\n{str(error)[:4000]}", flush=True)
        return False
    faults = faults_of(target, launch, usage)
    figures = f"{usage.registers:4} {usage.spilled:5} {usage.local:6} {usage.wave:4} {usage.waves:5.3g}"
    verdicts = [fault if fails else f"{fault.lower()} (allowed)" for fault, fails in faults.items()]
    remarks = filter(None, [key, tiling_of(launch["source"]), usage.remark, *verdicts])
    if faults or not quiet:
        print(line, figures, "", "; ".join(remarks), flush=True)
    return not any(faults.values())


def compile_all(builder: Builder, args: argparse.Namespace, options: list[str]) -> bool:
    steps = []
    for target in args.gpus.split(","):
        for model in args.models.split(","):
            step = plan(args.build, target, model, options)
            kernels: dict[str, tuple[str, int, Launch, str, Future[Usage]]] = {}
            for index, launch in enumerate(step["launches"]):
                if launch["source"] and re.search(args.only, f"{launch['kernel']} {launch['layer']}"):
                    key, build = builder.start(target, launch)
                    kernels.setdefault(key, (target, index, launch, key, build))
            steps.append((f"{model} in {step['precision']} for {target}: {len(kernels)} programs", kernels))
    passed = True
    for title, kernels in steps:
        print(title if args.quiet else f"{title}\n{HEADING}", flush=True)
        for kernel in kernels.values():
            passed &= report(*kernel, args.quiet)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("gpus", help="with commas between them")
    parser.add_argument("models", help="networks or files, with commas between them")
    parser.add_argument("--only", default="", metavar="REGEX", help="of 'KERNEL LAYER'")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the sources, assembly and results")
    parser.add_argument("--quiet", action="store_true", help="list only the kernels with faults")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--build", type=Path, default=ROOT / "build", metavar="FOLDER")
    args, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            passed = compile_all(Builder(folder, pool), args, options)
        except FileNotFoundError as error:
            sys.exit(f"{error.filename} is missing; docs/gpu-vendors.md says what this needs")
        finally:
            pool.shutdown(cancel_futures=True)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
