#!/usr/bin/env bash
# The examples that make their own data. Tests in C cover their kernels.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"
needs test -x "$build/examples/distill"
export HUSK_DEVICE=reference

exits 0 "$build/examples/custom_layer"
exits 0 "$build/examples/rms_norm"
grep -qE 'step 600: loss 0\.0[01]' out || fail "the network with an RMS norm has not learnt"

exits 0 "$build/examples/distill"
grep -qE 'the student gets (9[7-9]|100)%' out || fail "the student has not learnt"
exits 0 husk inspect student.husk
contains out "62 parameters"

exits 0 "$build/examples/target_network"
contains out "square 1: left 0.00, right 0.66"
contains out "square 5: left 0.81, right 1.00"

if [[ -x $build/examples/regression ]]; then
    exits 0 "$build/examples/regression"
    grep -qE 'f\( 1\) =  2\.(6[5-9]|7[01])' out || fail "the C++ example has not learnt its curve"
fi
