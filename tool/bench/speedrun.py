#!/usr/bin/env python3
"""Races speedrun's recipe on Fashion-MNIST: Husk against PyTorch's best mode (speedrun_peer.py), over seeds.

Run it with a Python that has PyTorch. Each side first runs once with empty caches ("cold"), and then once for
each seed. Training time is that of the epochs: without start-up, compiling, and the test after each epoch.
"""

import argparse
import shlex
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

from startup import HERE, Result, first_samples, timed

SIDES = ("husk", "pytorch")
ROW = "{:<8} {:<5} {:>9} {:>10} {:>12} {:>9}"


def run(args: argparse.Namespace, side: str, seed: int, scratch: Path) -> Result:
    recipe = ["--epochs", str(args.epochs), "--batch", str(args.batch), "--seed", str(seed)]
    if side == "husk":
        command = [*shlex.split(args.husk), "train", "speedrun", "--data", str(args.data), "--json"]
        command += ["--augment", "alternating-flip,reflect=2", "--device", args.device]
    else:
        command = [sys.executable, str(HERE / "speedrun_peer.py"), str(args.data)]
        command += ["--device", "cuda" if args.device == "gpu" else "cpu"]
    caches = scratch / side
    compiled = {name: str(caches / name) for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")}
    return timed([*command, *recipe], caches, HUSK_STRICT="1", **compiled)


def figures_of(result: Result) -> list[float]:
    seconds = sum(epoch["seconds"] for epoch in result["history"])
    return [100 * result["accuracy"], 100 * result["tta"]["accuracy"], seconds, result["process_seconds"]]


def show(side: str, label: str, figures: list[float], note: str = "") -> None:
    digits = (2, 2, 3, 2)
    print(
        ROW.format(side, label, *(f"{x:.{n}f}" for x, n in zip(figures, digits, strict=True))),
        note,
        flush=True,
    )


def race(args: argparse.Namespace, scratch: Path) -> None:
    print(ROW.format("", "seed", "accuracy", "six views", "training, s", "whole, s"))
    with ThreadPoolExecutor(len(SIDES) if args.together else 1) as pool:
        for side, cold in zip(SIDES, pool.map(lambda side: run(args, side, 0, scratch), SIDES), strict=True):
            show(side, "cold", figures_of(cold), f"{cold['device']} {cold.get('precision', '')}")
    means = {}
    for side in SIDES:
        rows = []
        for seed in range(1, args.seeds + 1):
            rows.append(figures_of(run(args, side, seed, scratch)))
            show(side, str(seed), rows[-1])
        means[side] = [mean(column) for column in zip(*rows, strict=True)]
        show(side, "mean", means[side])
    training, whole = (means["pytorch"][column] / means["husk"][column] for column in (2, 3))
    print(f"PyTorch's time over Husk's: training {training:.2f}, whole process {whole:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--device", choices=["cpu", "gpu"], default="gpu")
    add("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    add("--samples", type=int, help="train and test on only so many")
    add("--epochs", type=int, default=8)
    add("--batch", type=int, default=2000)
    add("--seeds", type=int, default=3)
    add("--together", action="store_true", help="make the two cold runs at once, which slows both")
    add("--husk", default=shlex.quote(str(HERE.parent.parent / "build/husk")), help="the command line to run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.samples:
            args.data = first_samples(args.data, args.samples, Path(scratch) / "data")
        race(args, Path(scratch))


if __name__ == "__main__":
    main()
