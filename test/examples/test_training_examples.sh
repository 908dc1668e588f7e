#!/usr/bin/env bash
# The examples of training run and learn.
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=test/scripts/common.sh
source "$here/../scripts/common.sh"
# shellcheck source=test/scripts/data.sh
source "$here/../scripts/data.sh"
# shellcheck source=test/scripts/blank_fashion.sh
source "$here/../scripts/blank_fashion.sh"
[[ -x $build/examples/gan ]] || exit 77

exits 0 "$build/examples/gan"
grep -qE 'around \((1\.[89]|2\.[01])[0-9], -(0\.[89]|1\.[01])[0-9]\)' out || fail "the GAN has not found (2, -1)"
refuses 1 "needs its length" "$build/examples/gan" 0

# Two pictures cost the reference device less than building this network's kernels would.
export HUSK_DEVICE=reference
blank_fashion fashion 2
exits 0 "$build/examples/fashion_mnist" fashion 3
contains err "epoch 3/3: loss"
contains out "test accuracy 100.00%"
refuses 1 "missing" "$build/examples/fashion_mnist" missing
