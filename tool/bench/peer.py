"""Times one network in one of the peer's modes, the way `husk bench` does, and prints one JSON object.

compare.py starts it once for each figure, so that no mode inherits another's settings or memory.
"""

import argparse
import io
import json
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable

import torch
from networks import network_named
from peer_tasks import LOSSES

Step = Callable[[], object]


def time_steps(step: Step, wait: Step, seconds: float) -> float:
    """The median over runs of steps, in ms a step, with one wait at the end of each run."""

    def run(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            step()
        wait()
        return (time.perf_counter() - start) / steps

    run(3)
    steps = 1
    while run(steps) * steps < seconds / 16.5:
        steps *= 2
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 11 and (len(times) < 3 or time.perf_counter() < end):
        times.append(run(steps))
    return statistics.median(times) * 1e3


def capture(step: Step) -> Step:
    """The whole step as one CUDA graph. Warm-up must happen on a side stream."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    # What cuDNN tried and dropped while choosing its algorithms is not part of a step's memory.
    torch.cuda.reset_peak_memory_stats()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Step = graph.replay
    return replay


def torch_step(args: argparse.Namespace, model: torch.nn.Module, x: torch.Tensor, classes: int) -> Step:
    tuned = args.mode != "eager"
    torch.backends.cudnn.benchmark = tuned
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = args.mode != "fp32"
    is_last = tuned and not args.channels_first and x.dim() == 4
    layout = torch.channels_last if is_last else torch.contiguous_format
    model = model.to(args.device, memory_format=layout).train(not args.infer)
    x = x.to(args.device, memory_format=layout)
    labels = torch.randint(classes, (len(x),), device=args.device)
    task = (
        LOSSES[args.network](model, (255 * x).byte()) if args.network in LOSSES and not args.infer else None
    )
    if task:
        optimizer = torch.optim.AdamW(model.parameters(), fused=tuned or None, capturable=tuned and x.is_cuda)
    else:
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9, fused=tuned or None)

    def forward() -> torch.Tensor:
        with torch.autocast(args.device, torch.bfloat16, enabled=args.mode == "bf16", cache_enabled=False):
            if task:
                return task()
            logits = model(x)
            return logits if args.infer else torch.nn.functional.cross_entropy(logits, labels)

    # torch.compile leaves an LSTM to cuDNN anyway.
    compiles = args.mode in ("tf32", "bf16") and not args.no_compile and args.network != "lstm"
    compute = torch.compile(forward) if compiles else forward

    def train() -> None:
        optimizer.zero_grad(set_to_none=True)
        compute().backward()
        optimizer.step()

    def infer() -> None:
        with torch.no_grad():
            compute()

    step = infer if args.infer else train
    return capture(step) if tuned and args.device == "cuda" else step


def onnxruntime_step(model: torch.nn.Module, x: torch.Tensor) -> Step:
    import onnxruntime

    file = io.BytesIO()
    torch.onnx.export(model.eval(), (x,), file, input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file.getvalue(), options, providers=["CPUExecutionProvider"])
    inputs = {"x": x.numpy()}
    return lambda: session.run(None, inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network")
    parser.add_argument("mode", choices=["eager", "fp32", "tf32", "bf16", "onnxruntime"])
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--batch", type=int)
    parser.add_argument("--seconds", type=float, default=2)
    for flag in ("--infer", "--no-compile", "--channels-first"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument(
        "--wait", action="store_true", help="print a line when ready, and time after input ends"
    )
    args = parser.parse_args()

    # PoCL uses every hardware thread, so the peer gets them too.
    threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS") or threads or 1))
    torch.manual_seed(0)
    network = network_named(args.network)
    model = network.build()
    x = torch.rand(args.batch or network.batch, *network.sample)
    if args.mode == "onnxruntime":
        step = onnxruntime_step(model, x)
    else:
        step = torch_step(args, model, x, network.classes)

    on_gpu = args.device == "cuda"
    if args.wait:
        step()
        print("ready", flush=True)
        sys.stdin.read()
    step_ms = time_steps(step, torch.cuda.synchronize if on_gpu else lambda: None, args.seconds)
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    result = {
        "step_ms": step_ms,
        "batch": len(x),
        "peak_bytes": torch.cuda.max_memory_allocated() if on_gpu else resident,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "device": torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} CPU threads",
        "version": torch.__version__,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
