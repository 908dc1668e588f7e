#!/usr/bin/env bash
# Sound, segmentation and detection through the command and the examples, with the built-in networks.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=test/scripts/data.sh
source "$tests/scripts/data.sh"
examples=$build/examples
needs test -x "$examples/segment"
needs has_png
needs test "${HUSK_HAVE_NETPBM:-TRUE}${HUSK_HAVE_SOUND:-TRUE}" = TRUETRUE
export HUSK_DEVICE=reference

# put_picture FILE WIDTH HEIGHT DARK: that many pixels are black, and the others white.
put_picture() {
    mkdir -p "$(dirname "$1")"
    { echo "P2 $2 $3 255" && for ((i = 0; i < $2 * $3; i++)); do echo $((i < $4 ? 0 : 255)); done; } >"$1"
}

for n in 1 2 3; do
    put_picture masks/images/$n.pgm 8 8 $((16 * n))
    put_picture masks/masks/$n.pgm 8 8 $((16 * n))
    put_picture boxes/images/$n.pgm 16 8 $((16 * n))
    mkdir -p boxes/labels && echo "0 .5 .$n 1 .$((2 * n))" >boxes/labels/$n.txt
done
echo "=bar" >boxes/classes.txt
put_picture new/wide.pgm 11 5 20

exits 0 husk train unet --data masks --epochs 1 --out unet.husk --json
json '.task == "segment" and .miou >= 0 and .samples == 1 and (.classes | map(.name)) == ["0", "255"]'
figure=$(jq .loss out)
exits 0 husk eval unet --weights unet.husk --data masks --json
json ".loss == $figure"
exits 0 husk convert unet.husk unet.onnx
exits 0 husk run unet.husk new --out a --json
json '.pictures[0] | .width == 11 and (.classes | map(.pixels) | add) == 55 and .out == "a/wide.png"'
exits 0 husk run unet.onnx new --out b
cmp a/wide.png b/wide.png || fail "the exported model gives another mask"
refuses 2 "would replace the input" husk run unet.husk a --out a
refuses 1 "would both be written" husk run unet.husk masks --out c
refuses 1 "which the network unet is for" husk train lenet --data masks
exits 0 "$examples/segment" masks new/wide.pgm example.png 1
contains out "255: "

exits 0 husk train detector --data boxes --epochs 1 --out detector.husk --json
json '.task == "detect" and .map50 >= .map and .classes[0].name == "=bar"'
exits 0 husk run detector.husk new --min-score 0 --json
json '.pictures[0].boxes | length > 0 and all(.name == "=bar" and .x >= 0 and .x + .width <= 11.001 and .y + .height <= 5.001)'
exits 0 husk run detector.husk new --min-score 0 --out boxes.csv
contains boxes.csv "new/wide.pgm,'=bar,"
exits 0 "$examples/detect" detector.husk new/wide.pgm drawn.png
contains out "objects"
refuses 2 "--min-score is for" husk run unet.husk new --min-score 0.5

# Sun's audio format: a header, and 500 signed bytes at 2 kHz.
for word in 3 40; do
    mkdir -p "sounds/$word"
    for n in 1 2; do
        { printf .snd && bytes 0 0 0 24 0 0 1 244 0 0 0 2 0 0 7 208 0 0 0 1 && seq "$n" "$word" 99999 | tr -d '\n' | cut -c 1-500; } >"sounds/$word/$n.au"
    done
done
exits 0 husk train keywords --data sounds --epochs 1 --out keywords.husk --json
json '.task == "classify" and .samples == 2 and .augment != null'
exits 0 husk inspect keywords.husk
contains out "sounds of 500 samples at 2000 Hz"
exits 0 husk run keywords.husk sounds --out words.csv
contains words.csv "sounds/40/2.au,"
head -c 32000 /dev/zero >silence
exits 0 "$examples/keywords" keywords.husk <silence
contains out "second 0: "
refuses 1 "which the network keywords is for" husk train unet --data sounds
