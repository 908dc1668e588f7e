"""Checks that ten fp32 steps give PyTorch's weights and statistics, for each optimizer.

Usage: optimizers.py [BUILD_FOLDER]. It needs torch, numpy and safetensors; $HUSK_DEVICE picks Husk's device.
test/runners/ten_steps.c is the other half, with the same network and settings.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn, optim

STEPS, BATCH, TOLERANCE = 10, 16, 1e-5
Weights = dict[str, torch.Tensor]


class Muon(optim.Optimizer):
    """Muon in fp32, for filters too: with steps of the size of AdamW's, or with a fixed norm."""

    def __init__(self, weights: Iterable[nn.Parameter], **settings: float) -> None:
        super().__init__(
            weights, {"momentum": 0.95, "weight_decay": 0, "steps": 5, "fixed_norm": 0} | settings
        )

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.mul_(group["momentum"]).add_(weight.grad)
            x = (weight.grad + group["momentum"] * momentum).flatten(1)
            x /= x.norm()
            for _ in range(group["steps"]):
                gram = x @ x.T
                x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
            if group["fixed_norm"]:
                weight.mul_(len(weight) ** 0.5 / weight.norm())
            else:
                x *= 0.2 * max(x.shape) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(group["lr"] * x.view_as(weight))


Maker = Callable[[Iterable[nn.Parameter]], optim.Optimizer]
OPTIMIZERS: dict[str, Maker] = {
    "sgd": partial(optim.SGD, lr=0.01),
    "momentum": partial(optim.SGD, lr=0.01, momentum=0.9),
    "nesterov": partial(optim.SGD, lr=0.01, momentum=0.9, nesterov=True, weight_decay=0.01),
    "adagrad": partial(optim.Adagrad, lr=1e-3, eps=1e-4),
    "rmsprop": partial(optim.RMSprop, lr=1e-3, eps=1e-4),
    "adam": partial(optim.Adam, lr=1e-3, eps=1e-4),
    "adamw": partial(optim.AdamW, lr=1e-3, eps=1e-4, weight_decay=0.1),
    "one_cycle": partial(optim.AdamW, lr=1e-3, eps=1e-4, weight_decay=0.1),
    "accumulate_clip": partial(optim.SGD, lr=0.01, momentum=0.9),
    "muon": partial(optim.AdamW, lr=1e-3, eps=1e-4, weight_decay=0),
    "muon_group": partial(optim.SGD, lr=0.01, momentum=0.9, nesterov=True, weight_decay=0.01),
    "ema": partial(optim.SGD, lr=0.01, momentum=0.9),
}
# Muon takes the parameters of at least so many dimensions from the optimizer above.
MUONS: dict[str, tuple[int, Maker]] = {
    "muon": (2, partial(Muon, lr=1e-3, weight_decay=0.1)),
    "muon_group": (4, partial(Muon, lr=0.02, momentum=0.6, steps=3, fixed_norm=True)),
}


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 8, 3, 1, 1, bias=False), nn.BatchNorm2d(8)
        self.conv2, self.bn2 = nn.Conv2d(8, 16, 3, 2, 1, bias=False), nn.BatchNorm2d(16)
        self.conv3, self.bn3 = nn.Conv2d(16, 16, 3, 1, 1, bias=False), nn.BatchNorm2d(16)
        self.conv4, self.bn4 = nn.Conv2d(8, 16, 1, 2, bias=False), nn.BatchNorm2d(16)
        self.fc = nn.Linear(16, 5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.bn1(self.conv1(x)).tanh()
        y = self.bn3(self.conv3(self.bn2(self.conv2(x)).tanh()))
        return self.fc((y + self.bn4(self.conv4(x))).tanh().mean((2, 3)))


def train(name: str, start: Weights, images: torch.Tensor, labels: torch.Tensor) -> Weights:
    network = Network()
    network.load_state_dict(network.state_dict() | start)
    optimizers, rest = [], list(network.parameters())
    if name in MUONS:
        rank, make = MUONS[name]
        optimizers.append(make(weight for weight in rest if weight.ndim >= rank))
        rest = [weight for weight in rest if weight.ndim < rank]
    optimizers.append(OPTIMIZERS[name](rest))
    schedule: optim.lr_scheduler.LRScheduler | None = None
    if name == "one_cycle":
        schedule = optim.lr_scheduler.OneCycleLR(optimizers[0], 1e-3, total_steps=STEPS, cycle_momentum=False)
    if name == "muon_group":
        schedule = optim.lr_scheduler.LinearLR(optimizers[0], 1, 0, STEPS)
    values = {key: value for key, value in network.state_dict().items() if value.is_floating_point()}
    average = {key: value.clone() for key, value in values.items()}
    accumulate = 2 if name == "accumulate_clip" else 1

    for step, (x, y) in enumerate(zip(images.split(BATCH), labels.split(BATCH), strict=True), 1):
        (nn.functional.cross_entropy(network(x), y) / accumulate).backward()
        if step % accumulate:
            continue
        if name == "accumulate_clip":
            nn.utils.clip_grad_norm_(network.parameters(), 0.1)
        for optimizer in optimizers:
            optimizer.step()
        network.zero_grad()
        if schedule:
            schedule.step()
        for key, value in values.items():
            average[key].lerp_(value, 1 - min(0.4, step / (9 + step)))
    return average if name == "ema" else values


def distance(got: Weights, want: Weights, keys: Iterable[str]) -> float:
    return float(torch.stack([(got[key] - want[key]).abs().max() for key in keys]).max())


def main() -> int:
    runner = Path(sys.argv[1] if len(sys.argv) > 1 else "build").resolve() / "ten_steps"
    torch.manual_seed(1)
    torch.set_num_threads(1)
    images, labels = torch.randn(STEPS * BATCH, 3, 12, 12), torch.randint(5, (STEPS * BATCH,))
    parameters = [key for key, _ in Network().named_parameters()]

    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x.npy", images.numpy())
        np.save(f"{folder}/y.npy", labels.numpy())
        subprocess.run([runner, folder], check=True)
        start = load_file(f"{folder}/start.safetensors")
        print(f"{'':16}{'moved by':>10}{'from PyTorch':>14}")
        passed = True
        for name in OPTIMIZERS:
            got, want = load_file(f"{folder}/{name}.safetensors"), train(name, start, images, labels)
            error = distance(got, want, want)
            passed &= error <= TOLERANCE
            print(f"{name:16}{distance(got, start, parameters):10.1e}{error:14.1e}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
