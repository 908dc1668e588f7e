#!/usr/bin/env bash
# husk inspect --dot
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"
export HUSK_DEVICE=reference

exits 0 husk inspect resnet20 --dot
contains out 'digraph model {'
contains out 'label="fc\nmatmul\n650 parameters"'
contains out 'output0 [label=" [batch, 10]"]'
# Each of the nine blocks has a shortcut, so as many boxes have two arrows coming in.
joins=$(grep -oE -- '-> n[0-9]+' out | sort | uniq -d | wc -l)
((joins == 9)) || fail "$joins boxes join two branches, not 9"

exits 0 husk convert lenet weights.safetensors
refuses 1 "no graph to draw" husk inspect weights.safetensors --dot
refuses 2 "--json" husk inspect lenet --dot --json
