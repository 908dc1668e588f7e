#!/usr/bin/env bash
# What the command says when PoCL has no cache, or cannot build a kernel. PoCL's own settings cause both.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
export HUSK_DEVICE="Portable Computing Language"
needs husk devices
unset HUSK_STRICT

# The first case of the check is a product. It would come out right, since portable kernels can stand in.
broken=(env HUSK_KERNELS=cpu POCL_EXTRA_BUILD_FLAGS=-Dslot_start=@ "$build/husk")
refuses 1 "failed the check" "${broken[@]}" devices --check --seconds 0.001 --json
json '.passed == false and .failed == 1'
contains husk-check.txt "HUSK_STRICT forbids"
refuses 1 "HUSK_STRICT forbids" "${broken[@]}" bench mlp --infer --seconds 0.01

touch not_a_folder
exits 0 env POCL_CACHE_DIR="$PWD/not_a_folder/pocl" "$build/husk" devices --device reference --json
json '(.devices | length > 1) or (.advice | contains("POCL_CACHE_DIR"))'
