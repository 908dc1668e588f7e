"""The files that the benchmarks run. Each is made on first use, and kept in a folder.

The packages that make them are slow to load, so they are imported only then.
"""

import functools
import json
import multiprocessing
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

MINILM_TOKENS = 128
CALIBRATION_SAMPLES = 8


def kept(path: Path, write: Callable[[Path], object]) -> Path:
    """A run that is cut short leaves nothing under that name."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            # Every process that starts later would inherit this one's peak of memory.
            writer = multiprocessing.get_context("fork").Process(target=write, args=(draft,))
            writer.start()
            writer.join()
            if writer.exitcode != 0:
                sys.exit(f"{path.name} could not be made")
            draft.rename(path)
    return path


def export(network: str, batch: int, path: Path, **options: Any) -> None:
    import torch
    from networks import network_named

    about = network_named(network)
    torch.manual_seed(0)
    example = (torch.rand(batch, *about.sample),)
    names = {"input_names": ["image"], "output_names": ["logits"]}
    torch.onnx.export(about.build().eval(), example, str(path), dynamo=False, **names, **options)


def timm_file(name: str, folder: Path) -> Path:
    """With ten classes, an open batch, and its batch norms kept apart, so that it can be trained."""
    open_batch = {"image": {0: "batch"}, "logits": {0: "batch"}}
    write = functools.partial(export, f"timm/{name}", 2, dynamic_axes=open_batch, do_constant_folding=False)
    return kept(folder / f"{name}.onnx", write)


def write_minilm(batch: int, path: Path) -> None:
    import onnx
    from huggingface_hub import hf_hub_download

    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    for value in (*model.graph.input, *model.graph.output):
        for dim, size in zip(value.type.tensor_type.shape.dim, (batch, MINILM_TOKENS), strict=False):
            dim.dim_value = size
    onnx.save(model, path)


def stem_of(network: str) -> str:
    return network.replace("/", "-")


def fixed_file(network: str, batch: int, folder: Path) -> Path:
    """With fixed shapes and folded batch norms, which suits the runtimes best."""
    write = write_minilm if network == "minilm" else functools.partial(export, network)
    return kept(folder / f"{stem_of(network)}-batch{batch}.onnx", functools.partial(write, batch))


def facts_of(network: str, folder: Path) -> dict[str, Any]:
    """The network's own `batch`, the shape of a `sample`, and the number of its `parameters`."""

    def write(path: Path) -> None:
        from networks import network_named

        about = network_named(network)
        parameters = sum(parameter.numel() for parameter in about.build().parameters())
        path.write_text(json.dumps({"batch": about.batch, "sample": about.sample, "parameters": parameters}))

    if network == "minilm":
        return {"batch": 1}
    facts: dict[str, Any] = json.loads(kept(folder / f"{stem_of(network)}.json", write).read_text())
    return facts


def qdq_file(network: str, batch: int, folder: Path) -> Path:
    """ONNX Runtime's static quantization, with a scale for each filter. Bytes without a sign run fastest."""
    source, shape = fixed_file(network, batch, folder), (batch, *facts_of(network, folder)["sample"])

    def write(path: Path) -> None:
        import numpy as np
        from onnxruntime import quantization

        draw = np.random.default_rng(0)
        batches = ({"image": draw.random(shape, np.float32)} for _ in range(CALIBRATION_SAMPLES))

        class Reader(quantization.CalibrationDataReader):
            def get_next(self) -> Any:
                return next(batches, None)

        quantization.quant_pre_process(source, path, skip_symbolic_shape=True)
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(path, path, Reader(), per_channel=True, activation_type=unsigned)

    return kept(source.with_stem(f"{source.stem}-qdq"), write)


def calibration_pictures(network: str, folder: Path) -> Path:
    """Random pictures of the network's size, in a folder for each of two classes."""
    channels, height, width = facts_of(network, folder)["sample"]

    def write(path: Path) -> None:
        import numpy as np
        from PIL import Image

        draw = np.random.default_rng(0)
        for i in range(CALIBRATION_SAMPLES):
            (path / f"class{i % 2}").mkdir(parents=True, exist_ok=True)
            pixels = draw.integers(256, size=(height, width, channels), dtype=np.uint8)
            Image.fromarray(pixels.squeeze()).save(path / f"class{i % 2}" / f"{i}.png")

    return kept(folder / f"pictures-{channels}x{height}x{width}", write)
