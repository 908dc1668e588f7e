"""What `husk train NETWORK --data FOLDER` does, as a careful user writes it in eager PyTorch.

FOLDER holds the IDX files of Fashion-MNIST or its like. The data stays on the device, with no DataLoader.
"""

import argparse
import gzip
import json
import math
from pathlib import Path

import torch
from networks import NETWORKS

BATCH = 128


def read_idx(folder: Path, stem: str, header_bytes: int) -> torch.Tensor:
    path = next(folder.glob(f"{stem}*"))
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return torch.frombuffer(bytearray(data[header_bytes:]), dtype=torch.uint8)


def read_split(folder: Path, name: str, device: str) -> tuple[torch.Tensor, torch.Tensor]:
    pictures = read_idx(folder, f"{name}-images", 16).view(-1, 1, 28, 28)
    return pictures.to(device) / 255, read_idx(folder, f"{name}-labels", 8).long().to(device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    args = parser.parse_args()

    torch.backends.cuda.matmul.allow_tf32 = True
    x, labels = read_split(args.folder, "train", args.device)
    network = NETWORKS[args.network]
    model = network.build().to(args.device)
    optimizer = torch.optim.AdamW(model.parameters())
    steps = args.epochs * math.ceil(len(x) / BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps)

    def logits_of(pictures: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = model(pictures.expand(-1, network.sample[0], -1, -1))
        return logits

    for _ in range(args.epochs):
        for rows in torch.randperm(len(x), device=args.device).split(BATCH):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits_of(x[rows]), labels[rows]).backward()
            optimizer.step()
            schedule.step()

    x, labels = read_split(args.folder, "t10k", args.device)
    model.eval()
    with torch.no_grad():
        guesses = torch.cat([logits_of(batch).argmax(1) for batch in x.split(BATCH)])
    print(json.dumps({"accuracy": (guesses == labels).float().mean().item()}))


if __name__ == "__main__":
    main()
