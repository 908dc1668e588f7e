"""The default augmentation and loss of `unet` and `detector`, in PyTorch.

All of it is tensor code of fixed shapes, so that torch.compile fuses it and a CUDA graph replays it. The
detector's mosaics are left out, which favours the peer.
"""

import math
from collections.abc import Callable

import torch
from task_data import BOXES
from torch import Tensor, nn
from torch.nn import functional

STRIDE = 8

Loss = Callable[[], Tensor]


def evenly(like: Tensor, most: float, *shape: int) -> Tensor:
    """Random numbers from -most to most, with a row for each sample."""
    return (2 * torch.rand(len(like), *shape, device=like.device) - 1) * most


def random_maps(pictures: Tensor, zoom: float, degrees: float, shift: float) -> Tensor:
    scale, angle = evenly(pictures, math.log(1 + zoom)).exp(), evenly(pictures, math.radians(degrees))
    across = scale * evenly(pictures, 1).sign()
    top = [angle.cos() * across, -angle.sin() * scale, evenly(pictures, 2 * shift)]
    bottom = [angle.sin() * across, angle.cos() * scale, evenly(pictures, 2 * shift)]
    return torch.stack(top + bottom, 1).view(-1, 2, 3)


def warped(x: Tensor, maps: Tensor, mode: str) -> Tensor:
    grid = functional.affine_grid(maps, list(x.shape), align_corners=False)
    return functional.grid_sample(x.float(), grid, mode, align_corners=False)


def augmented(pictures: Tensor, maps: Tensor) -> Tensor:
    gain = (evenly(pictures, 0.18, 1, 1, 1) + evenly(pictures, 0.05, 3, 1, 1)).exp()
    x = warped(pictures, maps, "bilinear") / 255 * gain + evenly(pictures, 0.07, 1, 1, 1)
    return x.clamp(0, 1).contiguous(memory_format=torch.channels_last)


def segmentation(model: nn.Module, pictures: Tensor) -> Loss:
    masks = torch.randint_like(pictures[:, :1], 2)

    def loss() -> Tensor:
        with torch.autocast(pictures.device.type, enabled=False):
            maps = random_maps(pictures, 0.2, 15, 0)
            x, labels = augmented(pictures, maps), warped(masks + 1, maps, "nearest") - 1
        log_shares = model(x).float().log_softmax(1)
        truth = (labels == torch.arange(2, device=x.device).view(2, 1, 1)).float()
        shares, area = log_shares.exp() * (labels >= 0), truth.sum((2, 3))
        dice = (2 * (shares * truth).sum((2, 3)) + 1) / (shares.sum((2, 3)) + area + 1)
        return (((1 - dice).mean(1) * area.sum(1)).sum() - (truth * log_shares).sum()) / area.sum()

    return loss


def area(low: Tensor, high: Tensor) -> Tensor:
    sides = (high - low).relu()
    return sides[..., 0] * sides[..., 1]


def detection(model: nn.Module, pictures: Tensor) -> Loss:
    size, device = pictures.shape[-1], pictures.device
    centres = evenly(pictures, 0.8, BOXES, 2)
    halves = 0.1 + evenly(pictures, 0.05, BOXES, 2)
    classes = torch.randint(3, (len(pictures), BOXES, 1), device=device)
    places = (torch.arange(size // STRIDE, device=device) + 0.5) * STRIDE
    cells = torch.cartesian_prod(places, places).flip(1)

    def moved_boxes(maps: Tensor) -> tuple[Tensor, Tensor]:
        scales = maps.diagonal(dim1=1, dim2=2)[:, None]
        middle, reach = (centres - maps[:, None, :, 2]) / scales, halves / scales.abs()
        return ((middle - reach).clamp(-1, 1) + 1) * size / 2, ((middle + reach).clamp(-1, 1) + 1) * size / 2

    def assigned(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        reach = ((high - low) / 4).clamp(0.75 * STRIDE, 1.5 * STRIDE)
        offsets = (cells[:, None] - (low + high)[:, None] / 2).abs() / reach[:, None]
        distance, nearest = torch.where((high > low)[:, None], offsets, 1).amax(3).min(2)
        truth = torch.cat([low, high, classes], 2).gather(1, nearest[..., None].expand(-1, -1, 5))
        return truth, (distance < 1).float()

    def loss() -> Tensor:
        with torch.autocast(device.type, enabled=False):
            maps = random_maps(pictures, 0.25, 0, 0.1)
            x, (truth, positive) = augmented(pictures, maps), assigned(*moved_boxes(maps))
        raw = model(x).float().flatten(2).transpose(1, 2)
        distances, logits = ((raw[..., :4].clamp(max=8) + 1).exp() - 1) * STRIDE, raw[..., 4:] - 4
        low, high = cells - distances[..., :2], cells + distances[..., 2:]
        true_low, true_high = truth[..., :2], truth[..., 2:4]
        overlap = area(low.maximum(true_low), high.minimum(true_high))
        hull = area(low.minimum(true_low), high.maximum(true_high)) + 1e-6
        both = area(low, high) + area(true_low, true_high) - overlap + 1e-6
        iou = overlap / both
        target = (truth[..., 4:] == torch.arange(3, device=device)) * (iou * positive).detach()[..., None]
        scores = (functional.softplus(logits) - logits * target) * (logits.sigmoid() - target).square()
        return (scores.sum() + 2 * ((2 - iou - both / hull) * positive).sum()) / (positive.sum() + len(x))

    return loss


LOSSES = {"unet": segmentation, "detector": detection}
