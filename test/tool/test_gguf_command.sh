#!/usr/bin/env bash
# The command takes GGUF files.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"
export HUSK_DEVICE=reference

exits 0 husk inspect "$tests/data/models/foreign.gguf"
contains out "Q4_0 [2, 32]"
exits 0 husk inspect "$tests/data/models/foreign.gguf" --json
json '.metadata[] | select(.key == "INT16") | .value == -30000'
head -c 500 "$tests/data/models/foreign.gguf" >cut.gguf
refuses 1 "cut short" husk inspect cut.gguf

exits 0 husk convert mlp mlp.gguf
exits 0 husk inspect mlp.gguf --json
json '.layers | length > 0'
exits 0 husk convert mlp again.husk --weights mlp.gguf
