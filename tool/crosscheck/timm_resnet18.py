"""Checks that the published timm/resnet18.a1_in1k weights give timm's logits for a JPEG.

Usage: timm_resnet18.py BUILD_FOLDER PICTURE.jpg. It needs timm, onnx and onnxruntime, and downloads the
weights; $HUSK_DEVICE picks Husk's device. Husk decodes, crops and resizes the picture itself.
"""

import subprocess
import sys

import numpy as np
import timm
from huggingface_hub import hf_hub_download
from onnx_common import BUILD, Score
from PIL import Image

MODEL = "timm/resnet18.a1_in1k"


def main() -> int:
    weights, picture = hf_hub_download(MODEL, "model.safetensors"), sys.argv[2]
    model = timm.create_model(f"hf-hub:{MODEL}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    want = model(transform(Image.open(picture).convert("RGB"))[None])[0].detach().numpy()

    printed = subprocess.check_output([BUILD / "examples/resnet18", weights, picture], text=True)
    lines = [line.split() for line in printed.splitlines()]
    best = np.argsort(-want)[:5]
    score = Score()
    score.compare(f"the five best classes, {best}", np.array([int(line[1]) for line in lines]), best, 0)
    score.compare("their logits", np.array([line[3] for line in lines], np.float32), want[best], 1e-4)
    return 1 if score.failures else 0


if __name__ == "__main__":
    sys.exit(main())
