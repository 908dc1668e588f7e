#!/usr/bin/env bash
# Adds the files of docs/adding-an-op.md to a copy of the folders that they go in, and generates what the build
# would generate from them.
#
#   add_example_op.sh FOLDER CMAKE CLSRC_TO_HEADER
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
folder=$1

for part in core/ops device/reference device/opencl/ops; do
    rm -rf "${folder:?}/source/$part"
    mkdir -p "$folder/source/$part"
    cp "$root/$part"/*.[ch] "$folder/source/$part"
done
mkdir -p "$folder"/source/{kernels/ops,tool/cases} "$folder/generated/kernels/ops"
awk -v source="$folder/source" '/^```/ { file = NF == 2 ? source "/" $2 : ""; next } file { print > file }' \
    "$root/docs/adding-an-op.md"
"$2" -DSOURCE="$folder/source" -DGENERATED="$folder/generated" -P "$root/cmake/op_tables.cmake"
"$3" "$folder/source/kernels" ops/polar.cl "$folder/generated/kernels/ops/polar.cl.h"
