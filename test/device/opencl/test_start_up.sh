#!/usr/bin/env bash
# When programs are built and when they are not: caches, smaller batches, helpers and prepared kernels.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
# shellcheck source=test/scripts/data.sh
source "$tests/scripts/data.sh"

needs has_opencl_device

# The driver's cache stays shared, since only what Husk asks it to build is counted.
export POCL_CACHE_DIR=${POCL_CACHE_DIR:-${XDG_CACHE_HOME:-$scratch}/pocl/kcache} HUSK_DISK_CACHE=1

# from CACHE COMMAND...
from() {
    XDG_CACHE_HOME=$scratch/$1 "${@:2}"
}

no_helper_is_left() {
    local process
    for process in /proc/[0-9]*; do
        [[ $(readlink "$process/cwd" 2>/dev/null) != "$scratch" || $(readlink "$process/exe" 2>/dev/null) != */husk-compile ]] ||
            return 1
    done
}

# await COMMAND...: until it succeeds, for at most five minutes.
await() {
    local end=$((SECONDS + 300))
    until "$@"; do
        ((SECONDS < end)) || fail "it never came true: $*"
        sleep 0.02
    done
}

idx_data digits
train=(train mlp --hidden 8 --data digits --epochs 2 --json)

exits 0 from first husk "${train[@]}" --batch 16 --out cold.husk
json '.programs_built > 0 and .build_seconds > 0 and .fallbacks == 0'
contains err "building kernels 0/"
all=$(jq .programs_built out) losses=$(jq -c '[.loss, .history[].loss]' out)
no_helper_is_left || fail "a helper has outlived the command"

exits 0 from first husk "${train[@]}" --batch 16
json ".programs_built == 0 and .build_seconds == 0 and [.loss, .history[].loss] == $losses"
# 48 samples end in a short batch of 4 here.
exits 0 from first husk "${train[@]}" --batch 11
json '.programs_built == 0'

HUSK_BUILD_HELPERS=0 exits 0 from alone husk "${train[@]}" --batch 16
json ".programs_built == $all and [.loss, .history[].loss] == $losses"

# A run that is killed in its second epoch or later has kept all of its programs.
from killed exec "$build/husk" "${train[@]}" --batch 16 --epochs 1000000 >out 2>err &
await grep -q '^epoch 1/1000000' err
kill -KILL $!
wait $! || true
await no_helper_is_left
exits 0 from killed husk "${train[@]}" --batch 16
json '.programs_built == 0'

exits 0 from first husk prepare cold.husk --train --batch 16 --out model.kernels
npy_file pictures.npy '3, 1, 4, 4' 1 0 0 1 1 0 1 0 0 0 0 1 1 1 0 1 0 0 1 0 1 1 0 0 0 1 0 1 0 0 1 1 1 0 1 0 0 1 0 0 1 1 0 1 0 0 0 1
touch unwritable
for job in "run cold.husk pictures.npy" "eval cold.husk --data digits --batch 16" \
    "train cold.husk --data digits --batch 12 --epochs 1" "bench cold.husk --batch 5 --seconds 0.01"; do
    read -r -a words <<<"$job"
    exits 0 from unwritable husk "${words[@]}" --kernels model.kernels --json
    json '.programs_built == 0 and .fallbacks == 0'
done

# Such a file is native code, so one that merely lies beside the model is not loaded.
cp model.kernels cold.kernels
exits 0 from unwritable husk run cold.husk pictures.npy --json
json '.programs_built > 0'
answer=$(jq -c .outputs out)

unset HUSK_STRICT
head -c -9 model.kernels >damaged.kernels
exits 0 from unwritable husk run cold.husk pictures.npy --kernels damaged.kernels --json
json ".programs_built > 0 and .fallbacks == 1 and .outputs == $answer"
contains err "damaged"
HUSK_KERNELS=gpu exits 0 from unwritable husk run cold.husk pictures.npy --kernels model.kernels --json
json '.programs_built > 0 and .fallbacks == 1'
contains err "it was prepared for"
refuses 1 "missing.kernels" husk run cold.husk pictures.npy --kernels missing.kernels

HUSK_BUILD_HELPER=/bin/false exits 0 from unwritable husk run cold.husk pictures.npy --json
json ".fallbacks == 1 and .outputs == $answer"
contains err "without helpers"
