#!/usr/bin/env bash
# The husk command on an OpenCL device: a profile, and a model that moves between devices.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
# shellcheck source=test/scripts/data.sh
source "$tests/scripts/data.sh"

needs has_opencl_device

idx_data digits
exits 0 husk train mlp --data digits --batch 12 --precision fp32 --out model.husk --json
json '.accuracy == 1 and .device != "reference"'
loss=$(jq .loss out)
exits 0 husk train mlp --data digits --batch 12 --precision fp32 --profile --json
json ".loss == $loss and .profile[-1].kernel == \"update\" and all(.profile[]; .ms > 0)"
exits 0 husk eval model.husk --data digits --device reference --json
json "(.loss - $loss | fabs) < 1e-5"

exits 0 husk bench model.husk --batch 12 --infer --seconds 0.02 --profile --json
json '.launches == (.profile | length) and all(.profile[]; .ms > 0 and (.kernel | length > 0)) and .flops > 0'
fused=$(jq .launches out)
exits 0 husk bench model.husk --batch 12 --infer --seconds 0.02 --no-fusion --json
json ".launches > $fused"
