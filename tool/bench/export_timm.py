"""Writes timm's networks as ONNX files with ten classes, an open batch, and their batch norms kept apart."""

import argparse
from pathlib import Path

from model_files import timm_file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+")
    args = parser.parse_args()
    for name in args.names:
        print(timm_file(name, args.folder))


if __name__ == "__main__":
    main()
