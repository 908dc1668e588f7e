#!/usr/bin/env bash
# The examples of training run and learn.
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=test/scripts/common.sh
source "$here/../scripts/common.sh"
# shellcheck source=test/scripts/data.sh
source "$here/../scripts/data.sh"
# shellcheck source=test/scripts/two_fashions.sh
source "$here/../scripts/two_fashions.sh"
needs test -x "$build/examples/gan"

exits 0 "$build/examples/gan"
grep -qE 'around \((1\.[89]|2\.[01])[0-9], -(0\.[89]|1\.[01])[0-9]\)' out || fail "the GAN has not found (2, -1)"
refuses 1 "needs its length" "$build/examples/gan" 0

awk 'BEGIN { print "day,sales"; for (i = 0; i < 300; i++) print i "," 100 + i / 10 + 10 * sin(i) }' >sales.csv
exits 0 "$build/examples/forecast" sales.csv sales 200
grep -qE 'last 60 rows: 0\.[0-9]+; repeating the value before: 6\.' out || fail "the forecast has not found the wave"
refuses 1 profit "$build/examples/forecast" sales.csv profit

# Two pictures cost the reference device less than building this network's kernels would.
export HUSK_DEVICE=reference
two_fashions fashion 2
exits 0 "$build/examples/fashion_mnist" fashion 5
contains err "epoch 5/5: loss"
contains out "test accuracy 100.00%"
refuses 1 "missing" "$build/examples/fashion_mnist" missing

exits 0 "$build/examples/quantize" fashion 30
contains out "q4_0  accuracy 100.00%"
refuses 1 missing "$build/examples/quantize" missing

# Its training is too much for the reference device, and test_command_speedrun covers the recipe.
refuses 1 missing "$build/examples/speedrun" missing
