#!/usr/bin/env python3
"""Times Husk and a peer side by side, and prints the peer's time over Husk's: above 1, Husk is faster.

Run it with a Python that has PyTorch and timm, and for their modes onnx, onnxruntime and openvino.
The networks:
  a built-in one   `husk bench` of it
  timm/NAME        `husk bench` of its ONNX export, with ten classes
  unet, detector   in training, a step of `husk train`, with its augmentation, its loss and AdamW
  minilm           Xenova/all-MiniLM-L6-v2 on 128 tokens, against the runtimes; it needs huggingface_hub

The peer's modes:
  eager        PyTorch as it comes, with TF32 on a GPU; Husk runs in its default precision
  fp32         CPU: channels-last, fused SGD, malloc told to keep its memory
               GPU: strict fp32, the whole step in a CUDA graph, cudnn.benchmark, fused SGD; the faster layout
  tf32, bf16   GPU: a CUDA graph as above, channels-last, with torch.compile
and with --infer:
  fp16         GPU: like bf16, with the whole model in fp16
  onnxruntime  CPU: ONNX Runtime in fp32
  openvino     CPU: OpenVINO in fp32
  runtimes     CPU: the faster of those two
  int8         Husk runs what `husk convert --quantize int8` gives
               CPU: the faster runtime, on ONNX Runtime's static QDQ file with a scale for each filter
               GPU: PyTorch as in fp16

A step's time is from runs of many steps, with one wait at the end. Inference is also timed run by run: the
table gives the median and the 99th percentile of each side, and the ratio of the medians.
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

from model_files import calibration_pictures, facts_of, fixed_file, qdq_file, timm_file

HERE = Path(__file__).resolve().parent
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(1 << 32), "MALLOC_MMAP_THRESHOLD_": str(1 << 32)}
TASKS = ("unet", "detector")
RUNTIMES = ("onnxruntime", "openvino")
ROW = "{:<27} {:<12} {:>6} {:>10} {:>10} {:>6} {:>9} {:>9} {:>9}"
SINGLE_RUNS = " {:>9} {:>9} {:>9} {:>9} {:>6}  {}"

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


def batch_of(args: argparse.Namespace, network: str) -> int:
    return int(args.batch or facts_of(network, args.models)["batch"])


def model_of(args: argparse.Namespace, network: str) -> str:
    if network == "minilm":
        return str(fixed_file(network, batch_of(args, network), args.models))
    is_timm = network.startswith("timm/")
    return str(timm_file(network.removeprefix("timm/"), args.models)) if is_timm else network


def shared_options(args: argparse.Namespace, network: str) -> list[str]:
    options = ["--seconds", str(args.seconds), "--batch", str(batch_of(args, network))]
    return options + ["--infer"] * args.infer


def time_task(args: argparse.Namespace, network: str, options: list[str]) -> Result:
    from task_data import write_folder

    batch, steps = batch_of(args, network), 64 if args.device == "gpu" else 8
    with tempfile.TemporaryDirectory() as folder:
        data = str(write_folder(network, Path(folder), batch * steps))
        result = husk(
            args, "train", network, "--data", data, "--epochs", "6", "--batch", str(batch), *options
        )
    seconds = statistics.median(epoch["seconds"] for epoch in result["history"][1:])
    return {"step_ms": 1e3 * seconds / steps, "batch": batch, "device": result["device"]}


def time_model(args: argparse.Namespace, model: str, options: list[str]) -> Result:
    if args.device == "gpu":
        return husk(args, "bench", model, *options)
    # A first run fills the program cache, so that the compiler's memory is not counted.
    husk(args, "bench", model, *options, "--seconds", "0.01")
    result = husk(args, "bench", model, *options)
    return result | {"peak_bytes": result["process_peak_bytes"]}


def time_husk(args: argparse.Namespace, network: str, mode: str) -> Result:
    device = ["--device", args.husk_device or args.device]
    options = device + ["--precision", mode] * (mode in ("fp32", "tf32", "bf16", "fp16"))
    if network in TASKS and not args.infer:
        return time_task(args, network, options)
    options += shared_options(args, network)
    if mode != "int8":
        return time_model(args, model_of(args, network), options)
    with tempfile.TemporaryDirectory() as folder:
        quantized, data = str(Path(folder, "int8.husk")), str(calibration_pictures(network, args.models))
        calibration = ["--quantize", "int8", "--data", data]
        husk(args, "convert", model_of(args, network), quantized, *calibration, *device)
        return time_model(args, quantized, options)


def peer_commands(args: argparse.Namespace, network: str, mode: str) -> list[list[str]]:
    """One for each runtime or layout that is worth trying."""
    if args.device == "cpu" and mode in (*RUNTIMES, "runtimes", "int8"):
        model = (qdq_file if mode == "int8" else fixed_file)(network, batch_of(args, network), args.models)
        names = [mode] if mode in RUNTIMES else RUNTIMES
        return [["runtime_peer.py", name, str(model), "--seconds", str(args.seconds)] for name in names]
    device = "cuda" if args.device == "gpu" else "cpu"
    command = ["peer.py", network, "fp16" if mode == "int8" else mode, "--device", device]
    command += shared_options(args, network) + ["--no-compile"] * args.no_compile
    return [command, [*command, "--channels-first"]] if (mode, device) == ("fp32", "cuda") else [command]


def start_peers(args: argparse.Namespace, network: str, mode: str) -> list[Process]:
    """They get ready, and then wait to be timed."""
    peers = []
    for script, *words in peer_commands(args, network, mode):
        command = [sys.executable, str(HERE / script), *words, "--wait"]
        peers.append(Process(command, {} if mode == "eager" else KEEP_MEMORY))
        if not args.together:
            peers[-1].await_line()
    return peers


def compare(args: argparse.Namespace, network: str, mode: str, peers: list[Process]) -> Result:
    tried = [process.finish() for process in peers]
    best = min(tried, key=lambda result: result["median_ms" if args.infer else "step_ms"])
    # Each figure is the best of any peer.
    peer = best | {key: min(result[key] for result in tried) for key in best if key.endswith("_ms")}
    own = time_husk(args, network, mode)
    parameters = facts_of(network, args.models).get("parameters")
    if parameters and husk(args, "inspect", model_of(args, network))["parameters"] != parameters:
        raise Failure(f"{network} has other parameters in networks.py than in Husk")
    ratio = peer["step_ms"] / own["step_ms"]
    return {"network": network, "mode": mode, "ratio": ratio, "husk": own, "peer": peer, "tried": tried}


def compare_in_turns(args: argparse.Namespace, network: str, mode: str, peers: list[Process]) -> Result:
    """The turn with the median ratio. `peers` are those of the first turn, if they have been started."""
    turns = []
    for _ in range(args.turns):
        turns.append(compare(args, network, mode, peers or start_peers(args, network, mode)))
        peers = []
    turns.sort(key=lambda turn: turn["ratio"])
    return turns[(len(turns) - 1) // 2] | {"ratios": [turn["ratio"] for turn in turns]}


def print_titles(infers: bool) -> None:
    titles = ["network", "mode", "batch", "Husk ms", "peer ms", "ratio", "launches", "Husk MiB", "peer MiB"]
    more = ["Husk 50%", "Husk 99%", "peer 50%", "peer 99%", "ratio", "peer"]
    print(ROW.format(*titles) + SINGLE_RUNS.format(*more) * infers)


def print_row(row: Result) -> None:
    own, peer = sides = row["husk"], row["peer"]
    times = [f"{side['step_ms']:.4g}" for side in sides]
    memory = [f"{side['peak_bytes'] / 2**20:.0f}" if "peak_bytes" in side else "" for side in sides]
    job = row["network"], row["mode"], own["batch"]
    line = ROW.format(*job, *times, f"{row['ratio']:.2f}", own.get("launches", ""), *memory)
    if "median_ms" in peer:
        singles = [f"{side[key]:.4g}" for side in sides for key in ("median_ms", "p99_ms")]
        line += SINGLE_RUNS.format(*singles, f"{peer['median_ms'] / own['median_ms']:.2f}", peer["name"])
    print(line)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("networks", nargs="*", help="(lenet convnet resnet20, and on a GPU resnet9)")
    add("--device", choices=["cpu", "gpu"], default="cpu")
    add("--modes", help="with commas between them (on a CPU fp32; on a GPU fp32,tf32,bf16)")
    add("--infer", action="store_true", help="time inference, not training")
    add("--batch", type=int, help="instead of each network's own")
    add("--seconds", type=float, default=2, help="about how long to measure each figure (2)")
    add("--turns", type=int, default=1, help="compare so many times, and show the median turn (1)")
    add("--no-compile", action="store_true", help="skip torch.compile: quicker, but not the peer's best")
    add("--together", action="store_true", help="let all peers compile at once; they are still timed in turn")
    add("--models", type=Path, default=HERE.parent.parent / "build/timm", help="where exports are kept")
    add("--husk", default=shlex.quote(str(HERE.parent.parent / "build/husk")), help="the command line to run")
    add("--husk-device", help="a selector for Husk, where --device is not enough")
    add("--json", type=Path, metavar="FILE", help="also write all figures there")
    args = parser.parse_args()

    if args.turns < 1:
        parser.error("--turns must be at least 1")
    on_gpu = args.device == "gpu"
    args.networks = args.networks or ["lenet", "convnet", "resnet20", *["resnet9"] * on_gpu]
    args.modes = (args.modes or ("fp32,tf32,bf16" if on_gpu else "fp32")).split(",")
    known = ["eager", "fp32", *["tf32", "bf16"] * on_gpu]
    if args.infer:
        known += ["fp16", "int8"] if on_gpu else [*RUNTIMES, "runtimes", "int8"]
    if "minilm" in args.networks and not set(args.modes) <= {*RUNTIMES, "runtimes"}:
        parser.error("minilm is timed only with --infer, in the modes onnxruntime, openvino and runtimes")
    for mode in args.modes:
        if mode not in known:
            parser.error(f"the modes for this device and task are {', '.join(known)}, not {mode}")
    return args


def main() -> int:
    args = parse_arguments()
    rows: list[Result] = []
    print_titles(args.infer)
    jobs = [(network, mode) for mode in args.modes for network in args.networks]
    started = {job: start_peers(args, *job) for job in jobs if args.together}
    for peers in started.values():
        for process in peers:
            process.await_line()
    for job in jobs:
        sys.stdout.flush()
        try:
            rows.append(compare_in_turns(args, *job, started.get(job, [])))
        except Failure as failure:
            print(failure, file=sys.stderr)
            continue
        print_row(rows[-1])
        if args.json:
            args.json.write_text(json.dumps(rows, indent=1) + "\n")
    if rows:
        own, peer = rows[0]["husk"], rows[0]["peer"]
        print(f"Husk on {own['device']}; {peer['name']} on {peer['device']}")
    return 0 if len(rows) == len(jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
