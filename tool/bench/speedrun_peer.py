"""What `husk train speedrun --data FOLDER --augment alternating-flip,reflect=2` does, in PyTorch's best mode.

On a GPU that is bf16, channels-last, torch.compile for the loss and for the optimizers, and the whole step in
a CUDA graph. The data stays on the device. FOLDER holds the IDX files of Fashion-MNIST or its like.
"""

import argparse
import json
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import torch
from networks import Speedrun
from torch import Tensor, nn
from train_peer import read_split

SHIFT = 2


def whitening_filters(pictures: Tensor) -> Tensor:
    patches = nn.functional.unfold(pictures, 2).transpose(1, 2).flatten(0, 1)
    values, vectors = torch.linalg.eigh((patches.T @ patches / len(patches)).cpu())
    filters = (vectors / (values + 5e-4 * values.mean()).sqrt()).T.view(len(values), -1, 2, 2)
    return torch.cat([filters, -filters])


def orthogonalized(matrices: Tensor) -> Tensor:
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(3):
        gram = x @ x.mT
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    return x


class Optimizers:
    """Muon for the filters, with equal shapes in one batch, and SGD for the rest."""

    def __init__(self, model: nn.Module, batch: int) -> None:
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.momenta = [torch.zeros_like(weight) for weight in self.weights]
        self.batch = batch
        self.factor = torch.ones((), device=self.weights[0].device)
        self.filters: dict[tuple[int, ...], list[int]] = {}
        for index, weight in enumerate(self.weights):
            if weight.ndim == 4:
                self.filters.setdefault(tuple(weight.shape), []).append(index)

    @torch.no_grad()
    def step(self, gradients: list[Tensor]) -> None:
        steps = []
        for weight, gradient, momentum in zip(self.weights, gradients, self.momenta, strict=True):
            beta, rate = (0.6, 0.24) if weight.ndim == 4 else (0.85, 0.67 if weight.ndim == 2 else 0.053)
            if weight.ndim < 4:
                gradient = gradient + 2e-6 / rate * weight
            momentum.mul_(beta).add_(gradient)
            steps.append(gradient + beta * momentum)
            if weight.ndim < 4:
                weight.sub_(rate * self.batch * self.factor * steps[-1])
        for indices in self.filters.values():
            matrices = torch.stack([steps[index].permute(0, 2, 3, 1).flatten(1) for index in indices])
            for index, direction in zip(indices, orthogonalized(matrices), strict=True):
                weight = self.weights[index]
                direction = direction.view(len(weight), 3, 3, -1).permute(0, 3, 1, 2).float()
                weight.mul_(len(weight) ** 0.5 / weight.norm()).sub_(0.24 * self.factor * direction)


def autocast(x: Tensor) -> AbstractContextManager[object]:
    context: AbstractContextManager[object] = torch.autocast("cuda", torch.bfloat16, enabled=x.is_cuda)
    return context


def make_step(model: nn.Module, optimizers: Optimizers, x: Tensor, labels: Tensor) -> Callable[[], None]:
    """A step on the batch that `x` and `labels` then hold. Compiling it leaves the model as it was."""

    def loss() -> Tensor:
        with autocast(x):
            return nn.functional.cross_entropy(model(x), labels, label_smoothing=0.2)

    compute, update = (
        (torch.compile(loss), torch.compile(optimizers.step)) if x.is_cuda else (loss, optimizers.step)
    )

    def step() -> None:
        update(list(torch.autograd.grad(compute(), optimizers.weights)))

    if not x.is_cuda:
        return step
    state = [*model.state_dict().values(), *optimizers.momenta]
    start = [value.clone() for value in state]
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        step()
    graph.replay()
    for value, first in zip(state, start, strict=True):
        value.copy_(first)
    replay: Callable[[], None] = graph.replay
    return replay


def epoch_of(padded: Tensor, mirrors: Tensor, order: Tensor) -> Tensor:
    """All pictures in that order, each shifted by chance, and mirrored where `mirrors` says so."""
    side = padded.shape[-1] - 2 * SHIFT
    places = torch.arange(side, device=padded.device)
    down, right = torch.randint(2 * SHIFT + 1, (2, len(order), 1), device=padded.device)
    columns = torch.where(mirrors[order, None], places.flip(0), places) + right
    return padded[order[:, None, None], 0, (places + down)[:, :, None], columns[:, None, :]].unsqueeze(1)


@torch.no_grad()
def accuracy(model: nn.Module, x: Tensor, labels: Tensor, batch: int, averages_views: bool) -> float:
    def logits(pictures: Tensor) -> Tensor:
        with autocast(x):
            return torch.cat([model(part) for part in pictures.split(batch)]).float()

    model.eval()
    scores = logits(x)
    if averages_views:
        padded = nn.functional.pad(x, (1, 1, 1, 1), "reflect")
        shifted = padded[..., :-2, :-2], padded[..., 2:, 2:]
        scores = 2 * (scores + logits(x.flip(3))) + sum(
            logits(view) + logits(view.flip(3)) for view in shifted
        )
    model.train()
    return float((scores.argmax(1) == labels).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--batch", type=int, default=2000, help="it must divide the training pictures")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    torch.backends.cudnn.benchmark = True
    x, labels = read_split(args.folder, "train", args.device)
    test_x, test_labels = read_split(args.folder, "t10k", args.device)
    if len(x) % args.batch:
        parser.error(f"a batch of {args.batch} does not divide {len(x)} pictures")
    deviation, mean = torch.std_mean(x)
    x, test_x = (x - mean) / deviation, (test_x - mean) / deviation
    model = Speedrun(1, 10)
    model.whiten.weight.data.copy_(whitening_filters(x[:5000]))
    model.to(args.device, memory_format=torch.channels_last)

    optimizers = Optimizers(model, args.batch)
    batch_x, batch_labels = x[: args.batch].clone(), labels[: args.batch].clone()
    step = make_step(model, optimizers, batch_x, batch_labels)
    padded = nn.functional.pad(x, (SHIFT,) * 4, "reflect")
    mirrors = torch.rand(len(x), device=args.device) < 0.5
    epoch_of(padded, mirrors, torch.randperm(len(x), device=args.device))  # loads its kernels
    wait = torch.cuda.synchronize if args.device == "cuda" else lambda: None

    done, steps, history = 0, args.epochs * len(x) // args.batch, []
    for _ in range(args.epochs):
        wait()
        start = time.perf_counter()
        order, mirrors = torch.randperm(len(x), device=args.device), ~mirrors
        pictures = epoch_of(padded, mirrors, order)
        for part, answers in zip(pictures.split(args.batch), labels[order].split(args.batch), strict=True):
            batch_x.copy_(part)
            batch_labels.copy_(answers)
            optimizers.factor.fill_(1 - done / steps)
            step()
            done += 1
        wait()
        seconds = time.perf_counter() - start
        history.append(
            {"seconds": seconds, "accuracy": accuracy(model, test_x, test_labels, args.batch, False)}
        )
    tta = {"accuracy": accuracy(model, test_x, test_labels, args.batch, True)}
    device = f"PyTorch {torch.__version__}"
    print(json.dumps({"accuracy": history[-1]["accuracy"], "tta": tta, "history": history, "device": device}))


if __name__ == "__main__":
    main()
