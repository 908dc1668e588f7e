"""Times one network in one of PyTorch's modes, the way `husk bench` does, and prints one JSON object.

compare.py starts it once for each figure, so that no mode inherits another's settings or memory.
"""

import argparse
import json

import torch
from networks import network_named
from peer_tasks import LOSSES
from timing import Step, add_timing_arguments, measure, resident_bytes, thread_count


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
    if args.mode == "fp16":
        model, x = model.half(), x.half()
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
    compiles = args.mode in ("tf32", "bf16", "fp16") and not args.no_compile and args.network != "lstm"
    # Freezing makes constants of the weights, and folds batch norms into them.
    compute = torch.compile(forward, options={"freezing": args.infer}) if compiles else forward

    def train() -> None:
        optimizer.zero_grad(set_to_none=True)
        compute().backward()
        optimizer.step()

    def infer() -> None:
        with torch.no_grad():
            compute()

    step = infer if args.infer else train
    return capture(step) if tuned and args.device == "cuda" else step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network")
    parser.add_argument("mode", choices=["eager", "fp32", "tf32", "bf16", "fp16"])
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--batch", type=int)
    for flag in ("--infer", "--no-compile", "--channels-first"):
        parser.add_argument(flag, action="store_true")
    add_timing_arguments(parser)
    args = parser.parse_args()

    torch.set_num_threads(thread_count())
    torch.manual_seed(0)
    network = network_named(args.network)
    model = network.build()
    x = torch.rand(args.batch or network.batch, *network.sample)
    step = torch_step(args, model, x, network.classes)

    on_gpu = args.device == "cuda"
    times = measure(args, step, torch.cuda.synchronize if on_gpu else lambda: None, args.infer)
    about = {
        "peak_bytes": torch.cuda.max_memory_allocated() if on_gpu else resident_bytes(),
        "device": torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} CPU threads",
        "name": f"PyTorch {torch.__version__}",
    }
    print(json.dumps({**times, **about}))


if __name__ == "__main__":
    main()
