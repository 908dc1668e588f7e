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

OPTIMIZERS: dict[str, Callable[[Iterable[nn.Parameter]], optim.Optimizer]] = {
    "sgd": partial(optim.SGD, lr=0.01),
    "momentum": partial(optim.SGD, lr=0.01, momentum=0.9),
    "nesterov": partial(optim.SGD, lr=0.01, momentum=0.9, nesterov=True, weight_decay=0.01),
    "adagrad": partial(optim.Adagrad, lr=1e-3, eps=1e-4),
    "rmsprop": partial(optim.RMSprop, lr=1e-3, eps=1e-4),
    "adam": partial(optim.Adam, lr=1e-3, eps=1e-4),
    "adamw": partial(optim.AdamW, lr=1e-3, eps=1e-4, weight_decay=0.1),
    "one_cycle": partial(optim.AdamW, lr=1e-3, eps=1e-4, weight_decay=0.1),
    "accumulate_clip": partial(optim.SGD, lr=0.01, momentum=0.9),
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
    optimizer = OPTIMIZERS[name](network.parameters())
    schedule = None
    if name == "one_cycle":
        schedule = optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, total_steps=STEPS, cycle_momentum=False)
    accumulate = 2 if name == "accumulate_clip" else 1

    for step, (x, y) in enumerate(zip(images.split(BATCH), labels.split(BATCH), strict=True), 1):
        (nn.functional.cross_entropy(network(x), y) / accumulate).backward()
        if step % accumulate:
            continue
        if name == "accumulate_clip":
            nn.utils.clip_grad_norm_(network.parameters(), 0.1)
        optimizer.step()
        optimizer.zero_grad()
        if schedule:
            schedule.step()
    return {key: value for key, value in network.state_dict().items() if value.is_floating_point()}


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
