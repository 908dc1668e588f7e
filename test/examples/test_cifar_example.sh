#!/usr/bin/env bash
# The example that trains on CIFAR runs, and the command reads its model.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=test/scripts/data.sh
source "$tests/scripts/data.sh"
examples=$build/examples
needs test -x "$examples/cifar_resnet20"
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
