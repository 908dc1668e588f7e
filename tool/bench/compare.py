#!/usr/bin/env python3
"""Times Husk and PyTorch side by side, and prints PyTorch's time over Husk's: above 1, Husk is faster.

Run it with a Python that has PyTorch and timm. The networks:
  a built-in one   `husk bench` of it
  timm/NAME        `husk bench` of its ONNX export, with ten classes
  unet, detector   a step of `husk train`, with its augmentation, its loss and AdamW

The peer's modes:
  eager        PyTorch as it comes, with TF32 on a GPU; Husk runs in its default precision
  fp32         CPU: channels-last, fused SGD, malloc told to keep its memory
               GPU: strict fp32, the whole step in a CUDA graph, cudnn.benchmark, fused SGD; the faster layout
  tf32, bf16   GPU: a CUDA graph as above, channels-last, with torch.compile
  onnxruntime  CPU inference in ONNX Runtime

Memory is that of the whole process on a CPU, and what is allocated on the device on a GPU.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(1 << 32), "MALLOC_MMAP_THRESHOLD_": str(1 << 32)}
TASKS = ("unet", "detector")
ROW = "{:<27} {:<12} {:>6} {:>10} {:>10} {:>6} {:>9} {:>9} {:>9}"

Result = dict[str, Any]


class Failure(Exception):
    pass


class Process:
    """A command that prints one JSON object at its end."""

    def __init__(self, command: list[str], environment: dict[str, str] | None = None) -> None:
        self.command = command
        self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115 - it lives as long as the process
        try:
            pipes: Result = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.errors}
            self.process = subprocess.Popen(command, env=os.environ | (environment or {}), text=True, **pipes)
        except OSError as error:
            raise Failure(f"{command[0]}: {error.strerror}") from error

    def await_line(self) -> None:
        if self.process.stdout:
            self.process.stdout.readline()

    def finish(self) -> Result:
        output = self.process.communicate()[0]
        if self.process.returncode != 0:
            self.errors.seek(0)
            raise Failure(f"{shlex.join(self.command)} failed:\n" + "".join(self.errors.readlines()[-8:]))
        result: Result = json.loads(output.splitlines()[-1])
        return result


def husk(args: argparse.Namespace, *words: str) -> Result:
    return Process([*shlex.split(args.husk), *words, "--json"], {"HUSK_STRICT": "1"}).finish()


def model_of(args: argparse.Namespace, network: str) -> str:
    if not network.startswith("timm/"):
        return network
    path = args.models / f"{network.removeprefix('timm/')}.onnx"
    if not path.exists():
        from export_timm import export

        export(path.stem, args.models)
    return str(path)


def shared_options(args: argparse.Namespace) -> list[str]:
    batch = ["--batch", str(args.batch)] if args.batch else []
    return ["--seconds", str(args.seconds), *batch, *["--infer"] * args.infer]


def time_task(args: argparse.Namespace, network: str, options: list[str]) -> Result:
    from task_data import write_folder

    batch, steps = args.batch or 8, 64 if args.device == "gpu" else 8
    with tempfile.TemporaryDirectory() as folder:
        data = str(write_folder(network, Path(folder), batch * steps))
        result = husk(
            args, "train", network, "--data", data, "--epochs", "6", "--batch", str(batch), *options
        )
    seconds = statistics.median(epoch["seconds"] for epoch in result["history"][1:])
    return {"step_ms": 1e3 * seconds / steps, "batch": batch, "device": result["device"]}


def time_husk(args: argparse.Namespace, network: str, mode: str, batch: int) -> Result:
    options = ["--device", args.husk_device or args.device]
    options += ["--precision", mode] if mode in ("fp32", "tf32", "bf16") else []
    if network in TASKS and not args.infer:
        return time_task(args, network, options)
    words = ["bench", model_of(args, network), *options, *shared_options(args), "--batch", str(batch)]
    if args.device == "gpu":
        return husk(args, *words)
    # A first run fills the program cache, so that the compiler's memory is not counted.
    husk(args, *words, "--seconds", "0.01")
    result = husk(args, *words)
    return result | {"peak_bytes": result["process_peak_bytes"]}


def start_peers(args: argparse.Namespace, network: str, mode: str) -> list[Process]:
    """One process for each layout that is worth trying. They get ready, and then wait to be timed."""
    device = "cuda" if args.device == "gpu" else "cpu"
    command = [sys.executable, str(HERE / "peer.py"), network, mode, "--device", device, "--wait"]
    command += shared_options(args) + ["--no-compile"] * args.no_compile
    layouts = [[], ["--channels-first"]] if (mode, device) == ("fp32", "cuda") else [[]]
    peers = []
    for layout in layouts:
        peers.append(Process(command + layout, {} if mode == "eager" else KEEP_MEMORY))
        if not args.together:
            peers[-1].await_line()
    return peers


def compare(args: argparse.Namespace, network: str, mode: str, peers: list[Process]) -> Result:
    peer = min((process.finish() for process in peers), key=lambda result: result["step_ms"])
    own = time_husk(args, network, mode, peer["batch"])
    if husk(args, "inspect", model_of(args, network))["parameters"] != peer["parameters"]:
        raise Failure(f"{network} has other parameters in networks.py than in Husk")
    ratio = peer["step_ms"] / own["step_ms"]
    return {"network": network, "mode": mode, "ratio": ratio, "husk": own, "peer": peer}


def print_row(row: Result) -> None:
    sides = row["husk"], row["peer"]
    times = [f"{side['step_ms']:.4g}" for side in sides]
    memory = [f"{side['peak_bytes'] / 2**20:.0f}" if "peak_bytes" in side else "" for side in sides]
    job = row["network"], row["mode"], row["husk"]["batch"]
    print(ROW.format(*job, *times, f"{row['ratio']:.2f}", row["husk"].get("launches", ""), *memory))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("networks", nargs="*", help="(lenet convnet resnet20, and on a GPU resnet9)")
    add("--device", choices=["cpu", "gpu"], default="cpu")
    add("--modes", help="with commas between them (on a CPU fp32; on a GPU fp32,tf32,bf16)")
    add("--infer", action="store_true", help="time inference, not training")
    add("--batch", type=int, help="instead of each network's own")
    add("--seconds", type=float, default=2, help="about how long to measure each figure (2)")
    add("--no-compile", action="store_true", help="skip torch.compile: quicker, but not the peer's best")
    add("--together", action="store_true", help="let all peers compile at once; they are still timed in turn")
    add("--models", type=Path, default=HERE.parent.parent / "build/timm", help="where exports are kept")
    add("--husk", default=shlex.quote(str(HERE.parent.parent / "build/husk")), help="the command line to run")
    add("--husk-device", help="a selector for Husk, where --device is not enough")
    add("--json", type=Path, metavar="FILE", help="also write all figures there")
    args = parser.parse_args()

    on_gpu = args.device == "gpu"
    args.networks = args.networks or ["lenet", "convnet", "resnet20", *["resnet9"] * on_gpu]
    args.modes = (args.modes or ("fp32,tf32,bf16" if on_gpu else "fp32")).split(",")
    known = ["eager", "fp32", *(["tf32", "bf16"] if on_gpu else ["onnxruntime"] * args.infer)]
    for mode in args.modes:
        if mode not in known:
            parser.error(f"the modes for this device and task are {', '.join(known)}, not {mode}")
    return args


def main() -> int:
    args = parse_arguments()
    rows: list[Result] = []
    titles = ["network", "mode", "batch", "Husk ms", "peer ms", "ratio", "launches", "Husk MiB", "peer MiB"]
    print(ROW.format(*titles))
    jobs = [(network, mode) for mode in args.modes for network in args.networks]
    started = {job: start_peers(args, *job) for job in jobs if args.together}
    for peers in started.values():
        for process in peers:
            process.await_line()
    for job in jobs:
        sys.stdout.flush()
        try:
            rows.append(compare(args, *job, started.get(job) or start_peers(args, *job)))
        except Failure as failure:
            print(failure, file=sys.stderr)
            continue
        print_row(rows[-1])
        if args.json:
            args.json.write_text(json.dumps(rows, indent=1) + "\n")
    if rows:
        own, peer = rows[0]["husk"], rows[0]["peer"]
        print(f"Husk on {own['device']}; PyTorch {peer['version']} on {peer['device']}")
    return 0 if len(rows) == len(jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
