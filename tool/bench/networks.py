"""The networks of the benchmarks, in PyTorch. compare.py checks that both sides have as many parameters."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Network(NamedTuple):
    build: Callable[[], nn.Module]
    batch: int
    sample: tuple[int, ...]
    classes: int = 10


class Residual(nn.Module):
    def __init__(self, body: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.shortcut(x)


def conv_norm(inputs: int, filters: int, kernel: int = 3, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, filters, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(filters))


def cbr(inputs: int, filters: int, kernel: int = 3, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Sequential(conv_norm(inputs, filters, kernel, stride, groups), nn.ReLU(inplace=True))


def conv_pool(inputs: int, filters: int, padding: int) -> nn.Module:
    conv = nn.Conv2d(inputs, filters, 5, padding=padding)
    return nn.Sequential(conv, nn.ReLU(inplace=True), nn.MaxPool2d(2))


def hidden(inputs: int, units: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs, units), nn.ReLU(inplace=True))


def pooled_head(inputs: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, classes))


def basic_block(inputs: int, width: int) -> nn.Module:
    stride = 1 if width == inputs else 2
    body = nn.Sequential(cbr(inputs, width, stride=stride), conv_norm(width, width))
    shortcut = conv_norm(inputs, width, 1, stride) if stride > 1 else None
    return nn.Sequential(Residual(body, shortcut), nn.ReLU(inplace=True))


def stages(widths: list[int], blocks: int) -> nn.Module:
    each = [width for width in widths for _ in range(blocks)]
    return nn.Sequential(*(basic_block(inputs, width) for inputs, width in pairwise([widths[0], *each])))


def lenet() -> nn.Module:
    return nn.Sequential(conv_pool(1, 20, 0), conv_pool(20, 50, 0), hidden(800, 500), nn.Linear(500, 10))


def convnet() -> nn.Module:
    features = [conv_pool(1, 32, 2), conv_pool(32, 64, 2), hidden(3136, 1024)]
    return nn.Sequential(*features, nn.Dropout(0.4), nn.Linear(1024, 10))


def resnet20() -> nn.Module:
    return nn.Sequential(cbr(3, 16), stages([16, 32, 64], 3), pooled_head(64, 10))


def resnet9() -> nn.Module:
    def twice(width: int) -> nn.Module:
        return Residual(nn.Sequential(cbr(width, width), cbr(width, width)))

    first = [cbr(3, 64), cbr(64, 128), nn.MaxPool2d(2), twice(128)]
    second = [cbr(128, 256), nn.MaxPool2d(2), cbr(256, 512), nn.MaxPool2d(2), twice(512)]
    return nn.Sequential(*first, *second, nn.MaxPool2d(4), nn.Flatten(), nn.Linear(512, 10))


class ShiftedNorm(nn.Module):
    """Batch norm with a bias but no weight. cuDNN wants one, so it gets ones."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(channels))
        self.ones, self.running_var = nn.Buffer(torch.ones(channels)), nn.Buffer(torch.ones(channels))
        self.running_mean = nn.Buffer(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        statistics = self.running_mean, self.running_var
        return nn.functional.batch_norm(x, *statistics, self.ones, self.bias, self.training, 0.4, 1e-12)


def dirac_conv(inputs: int, filters: int) -> nn.Module:
    conv = nn.Conv2d(inputs, filters, 3, padding=1, bias=False)
    nn.init.dirac_(conv.weight.data[:inputs])
    return conv


def speedrun_block(inputs: int, filters: int) -> nn.Module:
    first = [dirac_conv(inputs, filters), nn.MaxPool2d(2), ShiftedNorm(filters), nn.GELU()]
    return nn.Sequential(*first, dirac_conv(filters, filters), ShiftedNorm(filters), nn.GELU())


class Speedrun(nn.Module):
    def __init__(self, channels: int = 3, classes: int = 10) -> None:
        super().__init__()
        self.whiten = nn.Conv2d(channels, 8 * channels, 2)
        self.whiten.weight.requires_grad = False
        blocks = (speedrun_block(a, b) for a, b in pairwise([8 * channels, 64, 256, 256]))
        self.blocks = nn.Sequential(nn.GELU(), *blocks, nn.MaxPool2d(3), nn.Flatten())
        self.fc = nn.Linear(256, classes, bias=False)
        nn.init.uniform_(self.fc.weight, -(3**0.5), 3**0.5)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(self.blocks(self.whiten(x))) / 256


def resnet18() -> nn.Module:
    stem = [cbr(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)]
    return nn.Sequential(*stem, stages([64, 128, 256, 512], 2), pooled_head(512, 1000))


def mobilenet() -> nn.Module:
    layers, inputs = [cbr(3, 32)], 32
    for filters, stride in [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2)]:
        layers += [cbr(inputs, inputs, stride=stride, groups=inputs), cbr(inputs, filters, 1)]
        inputs = filters
    return nn.Sequential(*layers, pooled_head(512, 10))


def oddnet() -> nn.Module:
    features = [conv_pool(3, 19, 2), cbr(19, 37), cbr(37, 53, stride=2), cbr(53, 75), nn.MaxPool2d(2)]
    return nn.Sequential(*features, hidden(75 * 4 * 6, 131), nn.Linear(131, 11))


def mlp() -> nn.Module:
    return nn.Sequential(hidden(784, 256), hidden(256, 128), nn.Linear(128, 10))


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.fc = nn.LSTM(40, 128, 2, batch_first=True), nn.Linear(128, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(self.lstm(x)[0][:, -1])


class Merge(nn.Module):
    """Brings coarse features to the filters and the size of finer ones, and adds the two."""

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.lateral = nn.Sequential(cbr(coarse, fine, 1), nn.Upsample(scale_factor=2))

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.lateral(coarse) + fine


class Unet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        levels = list(pairwise([16, 32, 64, 64, 128]))
        self.stem, self.fc = cbr(3, 16), nn.Conv2d(16, 2, 1)
        self.downs = nn.ModuleList(nn.Sequential(cbr(a, b, stride=2), cbr(b, b)) for a, b in levels)
        self.merges = nn.ModuleList(Merge(b, a) for a, b in reversed(levels))
        self.ups = nn.ModuleList(cbr(a, a) for a, _ in reversed(levels))

    def forward(self, x: Tensor) -> Tensor:
        x, skips = self.stem(x), []
        for down in self.downs:
            skips.append(x)
            x = down(x)
        for merge, up in zip(self.merges, self.ups, strict=True):
            x = up(merge(x, skips.pop()))
        return self.fc(x)


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        stem = [cbr(3, 16, stride=2), cbr(16, 32, stride=2), cbr(32, 32)]
        self.fine = nn.Sequential(*stem, basic_block(32, 64))
        self.middle, self.coarse = basic_block(64, 96), basic_block(96, 128)
        self.to_middle, self.to_fine = Merge(128, 96), Merge(96, 64)
        self.head = nn.Sequential(cbr(64, 64), cbr(64, 64), nn.Conv2d(64, 4 + 3, 1))

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(x)
        middle = self.middle(fine)
        return self.head(self.to_fine(self.to_middle(self.coarse(middle), middle), fine))


def from_timm(name: str, classes: int) -> nn.Module:
    import timm

    return timm.create_model(name, num_classes=classes)


def network_named(name: str) -> Network:
    if name.startswith("timm/"):
        return Network(lambda: from_timm(name.removeprefix("timm/"), 10), 64, (3, 224, 224))
    return NETWORKS[name]


NETWORKS = {
    "mlp": Network(mlp, 128, (1, 28, 28)),
    "lenet": Network(lenet, 64, (1, 28, 28)),
    "convnet": Network(convnet, 128, (1, 28, 28)),
    "resnet20": Network(resnet20, 128, (3, 32, 32)),
    "resnet9": Network(resnet9, 512, (3, 32, 32)),
    "speedrun": Network(Speedrun, 2000, (3, 32, 32)),
    "resnet18": Network(resnet18, 32, (3, 224, 224), 1000),
    "mobilenet": Network(mobilenet, 128, (3, 32, 32)),
    "oddnet": Network(oddnet, 100, (3, 37, 53), 11),
    "vit": Network(lambda: from_timm("vit_tiny_patch16_224", 1000), 64, (3, 224, 224), 1000),
    "lstm": Network(Lstm, 64, (100, 40)),
    "unet": Network(Unet, 8, (3, 256, 256), 2),
    "detector": Network(Detector, 8, (3, 320, 320), 3),
}
