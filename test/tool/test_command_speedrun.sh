#!/usr/bin/env bash
# speedrun with its recipe, and the options that came with it: Muon, averaged weights and test-time augmentation.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=test/scripts/data.sh
source "$tests/scripts/data.sh"

export HUSK_DEVICE=reference
idx_data digits

exits 0 husk train mlp --hidden 8 --data digits --batch 12 --epochs 6 --optimizer muon --lr 0.1 --schedule linear \
    --ema 0.9 --augment alternating-flip --tta flip --out model.husk --json
json '.accuracy == 1 and .history[-1].validation_loss == .loss and .tta.accuracy == 1 and .tta.loss != .loss'
plain=$(jq .loss out)
averaged=$(jq .tta.loss out)
exits 0 husk eval model.husk --data digits --json
json "(.loss - $plain | fabs) < 1e-6"
exits 0 husk eval model.husk --data digits --tta flip --json
json "(.loss - $averaged | fabs) < 1e-6"
exits 0 husk convert model.husk views.onnx --tta flip
exits 0 husk eval views.onnx --data digits --json
json "(.loss - $averaged | fabs) < 1e-5"

refuses 1 'flip, shift or flip,shift' husk train mlp --data digits --tta rotate
if grep -q epoch err; then fail "it trained before it looked at --tta"; fi
refuses 1 'does not fit' husk train mlp --data digits --augment reflect=4
refuses 1 'whole number' husk train mlp --data digits --augment reflect=0.1
refuses 2 'groups of its own' husk train speedrun --data digits --group-lr fc=1

# Newton-Schulz on filters of full size would take the reference device minutes, so only the first block trains.
idx_split few train 6
idx_split few t10k 3
exits 0 husk train speedrun --data few --epochs 3 --freeze block2,block3 --augment reflect=1 --out fast.husk --json
json '.steps == 3 and .history[-1].loss < .history[0].loss and .tta.views == "shift"'
