#!/usr/bin/env bash
# The example that classifies with a published ResNet-18, and fine-tunes it.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"
needs test -x "$build/examples/resnet18"
needs has_png
export HUSK_DEVICE=reference

for colour in red blue; do
    for split in train test; do
        mkdir -p pictures/$split/$colour
        cp "$tests/data/command/$colour.png" pictures/$split/$colour/
    done
done
red=pictures/test/red/red.png

exits 0 husk convert mlp published.safetensors
exits 0 husk convert resnet18 resnet18.safetensors --classes 1000 --store f16
exits 0 "$build/examples/resnet18" resnet18.safetensors $red pictures 1 4
[[ $(grep -c '^class [0-9]* logit' out) == 5 ]] || fail "the example did not list five classes"
contains err "epoch 1/1"
exits 0 husk inspect resnet18-tuned.husk
contains out blue
refuses 1 "conv1.weight is missing" "$build/examples/resnet18" published.safetensors $red
