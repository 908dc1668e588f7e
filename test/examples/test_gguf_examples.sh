#!/usr/bin/env bash
# The examples of experts and embeddings run.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"
needs test -x "$build/examples/experts"
export HUSK_DEVICE=reference

exits 0 husk convert mlp mlp.gguf
exits 0 "$build/examples/experts"
contains out "to 0.0"
refuses 1 "input_ids" "$build/examples/sentence_embeddings" mlp.gguf q8_0 101 102
refuses 2 "usage" "$build/examples/sentence_embeddings" mlp.gguf q8_0 hello
