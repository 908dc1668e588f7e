#!/usr/bin/env bash
# Programs start without the OpenCL loader, and compute without CLBlast.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
# shellcheck source=test/scripts/data.sh
source "$tests/scripts/data.sh"

needs command -v readelf
needs test -x "$build/test_ops_families"
needs has_opencl_device

for file in husk libhusk.so; do
    exits 0 readelf --dynamic "$build/$file"
    ! grep -iE 'NEEDED.*(opencl|clblast)' out || fail "$file needs them to start"
done

# without NAME COMMAND...: empty files stand in front of the library, so that loading it fails.
without() {
    mkdir -p "$1"
    touch "$1/$1.so" "$1/$1.so.1"
    LD_LIBRARY_PATH=$PWD/$1 "${@:2}"
}

idx_data digits
HUSK_STRICT=0 exits 0 without libOpenCL husk devices
contains err 'no OpenCL loader was found'
HUSK_STRICT=0 exits 0 without libOpenCL husk train mlp --data digits --batch 12 --json
json '.accuracy == 1 and .device == "reference" and .fallbacks == 1'
contains err 'no OpenCL loader was found'
refuses 1 'no OpenCL loader was found' without libOpenCL husk train mlp --data digits

HUSK_KERNELS=clblast refuses 1 'CLBlast is not installed' without libclblast husk bench mlp
HUSK_KERNELS=plain exits 0 without libclblast husk bench mlp --infer --seconds 0.01 --profile --json
json 'any(.profile[]; .kernel == "plain_gemm")'
for rows in 'matmul*' dense conv_passes; do
    HUSK_KERNELS=plain exits 0 without libclblast "$build/test_ops_families" "$rows"
done
