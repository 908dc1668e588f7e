#!/usr/bin/env python3
"""Times Husk and PyTorch side by side, and prints PyTorch's time over Husk's: above 1, Husk is faster.

Run it with a Python that has PyTorch. The peer's modes:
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
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(1 << 32), "MALLOC_MMAP_THRESHOLD_": str(1 << 32)}
ROW = "{:<10} {:<12} {:>6} {:>10} {:>10} {:>6} {:>9} {:>9} {:>9}"

Result = dict[str, Any]


class Failure(Exception):
    pass


def run(command: list[str], environment: dict[str, str] | None = None) -> Result:
    try:
        done = subprocess.run(command, env=os.environ | (environment or {}), capture_output=True, text=True)
    except OSError as error:
        raise Failure(f"{command[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise Failure(f"{shlex.join(command)} failed:\n" + "\n".join(done.stderr.splitlines()[-8:]))
    result: Result = json.loads(done.stdout.splitlines()[-1])
    return result


def shared_options(args: argparse.Namespace) -> list[str]:
    batch = ["--batch", str(args.batch)] if args.batch else []
    return ["--seconds", str(args.seconds), *batch, *["--infer"] * args.infer]


def time_husk(args: argparse.Namespace, network: str, mode: str) -> Result:
    precision = ["--precision", mode] if mode in ("fp32", "tf32", "bf16") else []
    device = args.husk_device or args.device
    command = [*shlex.split(args.husk), "bench", network, "--json", "--device", device, *precision]
    # A first run fills the program cache, so that the compiler's memory is not counted.
    if args.device == "cpu":
        run([*command, *shared_options(args), "--seconds", "0.01"])
    result = run(command + shared_options(args))
    if args.device == "cpu":
        result["peak_bytes"] = result["process_peak_bytes"]
    return result


def time_peer(args: argparse.Namespace, network: str, mode: str) -> Result:
    device = "cuda" if args.device == "gpu" else "cpu"
    command = [sys.executable, str(HERE / "peer.py"), network, mode, "--device", device]
    command += shared_options(args) + ["--no-compile"] * args.no_compile
    results = [run(command, {} if mode == "eager" else KEEP_MEMORY)]
    if mode == "fp32" and device == "cuda":
        results.append(run([*command, "--channels-first"]))
    return min(results, key=lambda result: result["step_ms"])


def compare(args: argparse.Namespace, network: str, mode: str) -> Result:
    peer, husk = time_peer(args, network, mode), time_husk(args, network, mode)
    parameters = run([*shlex.split(args.husk), "inspect", network, "--json"])["parameters"]
    if (parameters, husk["batch"]) != (peer["parameters"], peer["batch"]):
        raise Failure(f"{network} has other parameters or another batch in networks.py than in Husk")
    ratio = peer["step_ms"] / husk["step_ms"]
    return {"network": network, "mode": mode, "ratio": ratio, "husk": husk, "peer": peer}


def print_row(row: Result) -> None:
    husk, peer = row["husk"], row["peer"]
    times = [f"{side['step_ms']:.4g}" for side in (husk, peer)]
    memory = [f"{side['peak_bytes'] / 2**20:.0f}" for side in (husk, peer)]
    ratio = f"{row['ratio']:.2f}"
    print(ROW.format(row["network"], row["mode"], husk["batch"], *times, ratio, husk["launches"], *memory))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("networks", nargs="*", help="built-in networks (lenet convnet resnet20, and on a GPU resnet9)")
    add("--device", choices=["cpu", "gpu"], default="cpu")
    add("--modes", help="with commas between them (on a CPU fp32; on a GPU fp32,tf32,bf16)")
    add("--infer", action="store_true", help="time inference, not training")
    add("--batch", type=int, help="instead of each network's own")
    add("--seconds", type=float, default=2, help="about how long to measure each figure (2)")
    add("--no-compile", action="store_true", help="skip torch.compile: quicker, but not the peer's best")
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
    for mode in args.modes:
        for network in args.networks:
            sys.stdout.flush()
            try:
                rows.append(compare(args, network, mode))
            except Failure as failure:
                print(failure, file=sys.stderr)
                continue
            print_row(rows[-1])
            if args.json:
                args.json.write_text(json.dumps(rows, indent=1) + "\n")
    if rows:
        husk, peer = rows[0]["husk"], rows[0]["peer"]
        print(f"Husk on {husk['device']}; PyTorch {peer['version']} on {peer['device']}")
    return 0 if len(rows) == len(args.modes) * len(args.networks) else 1


if __name__ == "__main__":
    sys.exit(main())
