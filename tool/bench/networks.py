"""Husk's built-in networks, in PyTorch. compare.py checks that both sides have as many parameters."""

from collections.abc import Callable
from typing import NamedTuple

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


def stages(widths: list[int], blocks: int) -> nn.Module:
    layers, inputs = [], widths[0]
    for width in widths:
        for _ in range(blocks):
            stride = 1 if width == inputs else 2
            body = nn.Sequential(cbr(inputs, width, stride=stride), conv_norm(width, width))
            shortcut = conv_norm(inputs, width, 1, stride) if stride > 1 else None
            layers += [Residual(body, shortcut), nn.ReLU(inplace=True)]
            inputs = width
    return nn.Sequential(*layers)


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


NETWORKS = {
    "mlp": Network(mlp, 128, (1, 28, 28)),
    "lenet": Network(lenet, 64, (1, 28, 28)),
    "convnet": Network(convnet, 128, (1, 28, 28)),
    "resnet20": Network(resnet20, 128, (3, 32, 32)),
    "resnet9": Network(resnet9, 512, (3, 32, 32)),
    "resnet18": Network(resnet18, 32, (3, 224, 224), 1000),
    "mobilenet": Network(mobilenet, 128, (3, 32, 32)),
    "oddnet": Network(oddnet, 100, (3, 37, 53), 11),
}
