#!/usr/bin/env python3
"""Compares the mAP of `husk eval` with that of pycocotools on the boxes that `husk run` gives.

coco_map.py HUSK MODEL VOC_FOLDER     the folder has ImageSets/Main/test.txt
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

TOLERANCE = 1e-4


def husk(*arguments: str) -> Any:
    return json.loads(
        subprocess.run([sys.argv[1], *arguments, "--json"], stdout=subprocess.PIPE, check=True).stdout
    )


def ground_truth(folder: Path, stems: list[str], names: list[str]) -> COCO:
    boxes: list[dict[str, Any]] = []
    for picture, stem in enumerate(stems):
        for item in ElementTree.parse(folder / "Annotations" / f"{stem}.xml").findall("object"):
            left, top, right, bottom = (
                float(item.findtext(f"bndbox/{side}", "")) for side in ("xmin", "ymin", "xmax", "ymax")
            )
            area = (right - left) * (bottom - top)
            if area > 0:
                boxes.append(
                    {
                        "id": len(boxes) + 1,
                        "image_id": picture,
                        "category_id": names.index(item.findtext("name", "")),
                        "bbox": [left, top, right - left, bottom - top],
                        "area": area,
                        "iscrowd": 0,
                    }
                )
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": i} for i in range(len(stems))],
        "categories": [{"id": i} for i in range(len(names))],
        "annotations": boxes,
    }
    truth.createIndex()
    return truth


def main() -> int:
    model, folder = sys.argv[2], Path(sys.argv[3])
    stems = sorted((folder / "ImageSets/Main/test.txt").read_text().split())
    figures = husk("eval", model, "--data", str(folder))
    names = [each["name"] for each in figures["classes"]]
    pictures = husk(
        "run", model, *(str(folder / "JPEGImages" / f"{stem}.jpg") for stem in stems), "--min-score", "0"
    )
    found = [
        {
            "image_id": i,
            "category_id": names.index(box["name"]),
            "bbox": [box["x"], box["y"], box["width"], box["height"]],
            "score": box["score"],
        }
        for i, picture in enumerate(pictures["pictures"])
        for box in picture["boxes"]
    ]
    truth = ground_truth(folder, stems, names)
    evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    pairs = {"map": evaluation.stats[0], "map50": evaluation.stats[1]}
    for key, theirs in pairs.items():
        print(f"{key}: Husk {figures[key]:.6f}, pycocotools {theirs:.6f}")
    return int(any(abs(figures[key] - theirs) > TOLERANCE for key, theirs in pairs.items()))


if __name__ == "__main__":
    sys.exit(main())
