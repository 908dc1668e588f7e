"""Checks models from both of PyTorch's ONNX exporters: running them, handing them back, and training one.

Usage: onnx_pytorch.py [BUILD_FOLDER [MODEL...]]. It needs torch, onnx, onnxscript, onnxruntime and
safetensors; $HUSK_DEVICE picks Husk's device. Each model runs at another batch size than it was exported at.
"""

import logging
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from onnx_common import Score, husk, run_husk, run_onnxruntime
from safetensors.numpy import load_file
from torch import nn
from torch.nn import functional

SIDE, STEPS, BATCH = 16, 5, 8
KEEP_A_BAKED_BATCH = {"transformer"}  # MultiheadAttention merges the batch with the length


def conv(channels: int, filters: int, kernel: int = 3, stride: int = 1, groups: int = 1) -> nn.Module:
    convolution = nn.Conv2d(channels, filters, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(filters))


class ResNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(conv(3, 8, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        self.block = nn.Sequential(conv(8, 16, stride=2), nn.ReLU(), conv(16, 16))
        self.shortcut, self.fc = conv(8, 16, 1, 2), nn.Linear(16, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.stem(x)
        x = functional.relu(self.block(x) + self.shortcut(x))
        return self.fc(torch.flatten(functional.adaptive_avg_pool2d(x, 1), 1))


class MobileNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(conv(3, 8, stride=2), nn.Hardswish())
        self.widen = nn.Sequential(conv(8, 16, 1), nn.ReLU6(), conv(16, 16, 5, groups=16), nn.Hardswish())
        self.excite = nn.Sequential(nn.Linear(16, 4), nn.ReLU(), nn.Linear(4, 16), nn.Hardsigmoid())
        self.narrow, self.head = conv(16, 8, 1), nn.Sequential(nn.Dropout(0.2), nn.Linear(8, 10))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.stem(x)
        wide = self.widen(x)
        wide = wide * self.excite(wide.mean((2, 3))).view(x.size(0), -1, 1, 1)
        return self.head((x + self.narrow(wide)).mean((2, 3)))


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down1, self.down2, self.bottom = conv(3, 4), conv(4, 8), conv(8, 8)
        self.up2, self.merge2, self.merge1 = nn.ConvTranspose2d(8, 8, 2, 2), conv(16, 4), nn.Conv2d(8, 2, 3)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        full = functional.relu(self.down1(x))
        half = functional.leaky_relu(self.down2(functional.max_pool2d(full, 2)))
        x = self.up2(functional.silu(self.bottom(functional.avg_pool2d(half, 2))))
        x = self.merge2(torch.cat([x, half], 1))
        x = functional.interpolate(x, size=full.shape[2:], mode="bilinear")
        x = self.merge1(functional.pad(torch.cat([x, full], 1), (1, 1, 1, 1), mode="reflect"))
        return functional.interpolate(x, scale_factor=2).sigmoid()


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches, self.groups = nn.Conv2d(3, 8, 4, 4), nn.GroupNorm(2, 8)
        self.token, self.norm = nn.Parameter(torch.randn(1, 1, 8)), nn.LayerNorm(8)
        self.qkv, self.fc = nn.Linear(8, 24), nn.Linear(8, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.groups(self.patches(x)).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1)
        q, k, v = self.qkv(self.norm(x)).reshape(x.shape[0], 17, 3, 2, 4).permute(2, 0, 3, 1, 4).unbind(0)
        mixed = (q @ k.transpose(-2, -1) / 2).softmax(-1) @ v
        return self.fc(functional.gelu(x + mixed.transpose(1, 2).reshape(x.shape))[:, 0])


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.widen = nn.Linear(SIDE, 32)
        self.attention = nn.MultiheadAttention(32, 4, batch_first=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.widen(x.flatten(1, 2))
        x = (x + self.attention(x, x, x, need_weights=False)[0]).unflatten(2, (2, 16)).transpose(1, 2)
        return functional.scaled_dot_product_attention(x, x, x, is_causal=True).flatten(1)


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(SIDE, 6, 2, batch_first=True, bidirectional=True)
        self.gru, self.fc = nn.GRU(12, 5, batch_first=True), nn.Linear(5, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.fc(self.gru(self.lstm(x[:, 0])[0])[0][:, -1])


def volumes() -> nn.Module:
    down = [nn.Unflatten(1, (1, 3)), nn.Conv3d(1, 4, 3, (1, 2, 2), 1), nn.MaxPool3d(2, 1)]
    return nn.Sequential(*down, nn.ConvTranspose3d(4, 2, 3, 2, 1, 1, 2), nn.AvgPool3d(3, 2, 1))


def lenet() -> nn.Module:
    first = [nn.Conv2d(1, 20, 5), nn.ReLU(), nn.MaxPool2d(2)]
    first += [nn.Conv2d(20, 50, 5), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*first, nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, 10))


MODELS: dict[str, Callable[[], nn.Module]] = {
    "resnet": ResNet,
    "mobilenet": MobileNet,
    "unet": UNet,
    "attention": Attention,
    "transformer": Transformer,
    "recurrent": Recurrent,
    "volumes": volumes,
}


def export(model: nn.Module, x: torch.Tensor, path: Path, dynamo: bool, dynamic: bool = False) -> str:
    options: dict[str, object] = {}
    if dynamic and dynamo:
        options["dynamic_shapes"] = ({0: torch.export.Dim("n")},)
    elif dynamic:
        options["dynamic_axes"] = {"x": {0: "n"}}
    torch.onnx.export(model, (x,), path, input_names=["x"], dynamo=dynamo, verbose=False, **options)
    return f"{'dynamo' if dynamo else 'TorchScript'}, {'dynamic' if dynamic else 'baked'} batch {len(x)}"


def check_running(name: str, folder: Path, score: Score) -> None:
    model = MODELS[name]()
    for _ in range(10):  # moves the running statistics off their defaults
        model(torch.randn(4, 3, SIDE, SIDE))
    model.eval()
    x = torch.randn(3, 3, SIDE, SIDE)
    want = model(x).detach().numpy()
    for dynamo, dynamic, batch in [(False, False, 2), (False, True, 1), (True, False, 1), (True, True, 2)]:
        theirs, ours = folder / "theirs.onnx", folder / "ours.onnx"
        how = export(model, x[:batch], theirs, dynamo, dynamic)
        rows = batch if name in KEEP_A_BAKED_BATCH and not dynamic else len(x)
        inputs = [x[:rows].numpy()]
        score.compare(f"{name}: {how}", run_husk(theirs, inputs)[0], want[:rows], 1e-4)
        husk("convert", theirs, ours)
        score.compare("    handed back to ONNX Runtime", run_onnxruntime(ours, inputs)[0], want[:rows], 1e-4)


def check_training(folder: Path, score: Score) -> None:
    x, y = torch.rand(STEPS * BATCH, 1, 28, 28), torch.arange(STEPS * BATCH) % 10
    np.save(folder / "x.npy", x.numpy())
    np.save(folder / "y.npy", y.numpy())
    for dynamo in (False, True):
        model = lenet().eval()
        how = export(model, x[:1], folder / "lenet.onnx", dynamo)
        recipe = f"--epochs 1 --batch {BATCH} --optimizer sgd --lr 0.01 --schedule constant --no-shuffle"
        trained, options = folder / "lenet.husk", [*recipe.split(), "--precision", "fp32"]
        husk("train", folder / "lenet.onnx", "--data", folder, *options, "--out", trained)
        husk("convert", trained, folder / "lenet.safetensors")

        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for samples, labels in zip(x.split(BATCH), y.split(BATCH), strict=True):
            optimizer.zero_grad()
            functional.cross_entropy(model(samples), labels).backward()
            optimizer.step()
        got, want = load_file(folder / "lenet.safetensors"), model.state_dict()
        flat = [np.concatenate([np.asarray(side[name]).ravel() for name in want]) for side in (got, want)]
        score.compare(f"lenet after {STEPS} SGD steps: {how}", flat[0], flat[1], 1e-5)


def main() -> int:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    score = Score()
    for name in sys.argv[2:] or [*MODELS, "lenet"]:
        torch.manual_seed(1)
        with tempfile.TemporaryDirectory() as folder:
            if name == "lenet":
                check_training(Path(folder), score)
            else:
                check_running(name, Path(folder), score)
    return 1 if score.failures else 0


if __name__ == "__main__":
    sys.exit(main())
