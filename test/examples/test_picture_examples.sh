#!/usr/bin/env bash
# The examples that start from a folder of pictures run, learn, and agree with each other.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=test/scripts/data.sh
source "$tests/scripts/data.sh"
examples=$build/examples
needs test -x "$examples/image_folder"
needs has_png
export HUSK_DEVICE=reference

for colour in red blue; do
    mkdir -p pictures/$colour
    for i in 1 2; do cp "$tests/data/command/$colour.png" pictures/$colour/$i.png; done
done
exits 0 "$examples/image_folder" pictures model.husk report.html 8
contains out "accuracy 100.0% on 2 held-out pictures"
contains report.html "Confusion matrix"
refuses 1 "missing" "$examples/image_folder" missing

bytes 255 0 0 255 0 0 0 0 255 0 0 255 >frames
exits 0 "$examples/classify_frames" model.husk 2 1 <frames
contains out "frame 0: red"
contains out "frame 1: blue"
refuses 1 "missing.husk" "$examples/classify_frames" missing.husk 2 1 <frames
