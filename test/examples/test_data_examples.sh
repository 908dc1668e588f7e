#!/usr/bin/env bash
# The examples that start from pictures run, learn, and agree with the command.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=test/scripts/data.sh
source "$tests/scripts/data.sh"
examples=$build/examples
[[ -x $examples/image_folder ]] || exit 77
export HUSK_DEVICE=reference

# cifar_record LABEL PIXEL
cifar_record() {
    bytes "$1"
    head -c 3072 /dev/zero | tr '\0' "$2"
}
mkdir cifar
cifar_record 0 A >cifar/data_batch_1.bin
cifar_record 7 z | tee cifar/test_batch.bin >cifar/data_batch_2.bin
exits 0 "$examples/cifar_resnet20" cifar 1
contains err "epoch 1/1: loss"
contains out "test accuracy"
exits 0 husk inspect resnet20.husk --json
json '.classes | length == 10'
refuses 1 "missing" "$examples/cifar_resnet20" missing

[[ ${HUSK_HAVE_PNG:-TRUE} == TRUE ]] || exit 0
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
