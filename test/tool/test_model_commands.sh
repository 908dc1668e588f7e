#!/usr/bin/env bash
# Converting models, training an imported one, and fine-tuning.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"

needs has_png
export HUSK_DEVICE=reference
for colour in red blue; do
    mkdir -p pictures/{train,test}/$colour
    cp "$tests/data/command/$colour.png" pictures/train/$colour/
    cp "$tests/data/command/$colour.png" pictures/test/$colour/
done
red=pictures/test/red/red.png

exits 0 husk convert mlp published.safetensors --size 2x2 --channels 3 --classes 7
exits 0 husk train mlp --weights published.safetensors --freeze '!fc' --data pictures --size 2x2 --epochs 1 --out a.husk
contains err "the head does not fit"

# The ONNX file keeps the class names, and trains like any other model.
exits 0 husk convert a.husk a.onnx
exits 0 husk train a.onnx --data pictures --epochs 10 --out b.husk
exits 0 husk run b.husk $red --json
json '.pictures[0].classes[0].name == "red"'

# A published classifier of other classes gets a new head, with more outputs than it had or with fewer.
for classes in 1 7; do
    exits 0 husk convert mlp published.onnx --size 2x2 --channels 3 --classes $classes
    tune=(husk train published.onnx --data pictures --epochs 10 --out "tuned$classes.husk" --json)
    exits 0 "${tune[@]}"
    contains err "has $classes outputs, and the data has 2 classes"
    if grep -q fine-tuning err; then fail "random weights were taken for trained ones"; fi
    json '.accuracy == 1'
    exits 0 husk inspect "tuned$classes.husk"
    contains out new_head.weight
    if grep -q ' fc.weight' out; then fail "the old head is still there"; fi
done
exits 0 "${tune[@]}" --resume
json '.accuracy == 1'
exits 0 husk run published.onnx --weights tuned7.husk $red --json
json '.pictures[0].classes | length == 2 and .[0].name == "red"'
exits 0 "${tune[@]}" --freeze '!new_head'
exits 0 "${tune[@]}" --freeze new_head

# Trained weights are spared.
exits 0 husk train mlp --data pictures --size 2x2 --epochs 2 --optimizer sgd --schedule constant --lr 30 --out trained.husk
exits 0 husk convert trained.husk trained.safetensors
exits 0 husk convert mlp trained.onnx --weights trained.safetensors --size 2x2 --channels 3 --classes 2
cp -r pictures/train/red pictures/train/pink
exits 0 husk train trained.onnx --data pictures --epochs 1
contains err "fine-tuning with --lr 1e-05 --group-lr new_head=0.003"
