#!/usr/bin/env bash
# The husk command: help, wrong usage, and the list of devices.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"

exits 0 husk --version
grep -qxE 'husk [0-9]+\.[0-9]+\.[0-9]+' out || fail "no version"
exits 2 husk
exits 0 husk --help
contains out convnet
for command in devices train eval run convert inspect bench tune; do
    exits 0 husk $command --json --help
    for option in --help --json --device --precision; do contains out $option; done
done

refuses 2 "unknown command 'fly'" husk fly
refuses 2 "unknown option '--epoch'" husk train mlp --data x --epoch 1
refuses 2 "unknown option '--epochs'" husk bench mlp --epochs 1
refuses 2 "needs --data" husk train mlp
refuses 2 "too few arguments" husk bench
refuses 2 "too few arguments" husk convert mlp
refuses 2 "unexpected 'lenet'" husk bench mlp lenet
refuses 2 "--data needs a value" husk train mlp --data
refuses 2 "--data needs a value" husk train mlp --data --json
refuses 2 "--resume needs --out" husk train mlp --data x --resume
refuses 2 "takes a .husk file" husk train mlp --data x --out model.onnx
for bad in epochs=0 epochs=-1 epochs=1.5 epochs=99999999999 batch= batch=2x lr=0 lr=nan lr=1e999 lr=0,1 momentum=1 \
    weight-decay=-1 val-split=1 seed=-1 seed=99999999999999999999 size=4x size=0x4 size=4x4x4 mean=1,2,x \
    'mean=1,' optimizer=ada schedule=wavy precision=fp64 flip=yes; do
    refuses 2 "--${bad%%=*} takes" husk train mlp --data x "--$bad"
done
refuses 2 "unknown option" husk bench mlp --json --fast
json '.error | contains("--fast")'

exits 0 husk devices --json
json '.devices[-1].kind == "reference" and ([.devices[] | select(.selected)] | length == 1)'
exits 0 husk devices --json --device reference
json '.devices[-1].selected'
exits 0 husk devices
grep -q '^\* [0-9]' out || fail "no device is marked"
refuses 1 "abacus" husk devices --device abacus
refuses 1 "99" husk bench mlp --device 99
refuses 1 "abacus" env HUSK_DEVICE=abacus "$build/husk" bench mlp

# With no driver registered, the command still works, and says that it will be slow.
mkdir no_vendors
exits 0 env -u HUSK_DEVICE HUSK_STRICT=0 OCL_ICD_VENDORS="$PWD/no_vendors" "$build/husk" devices --json
if [[ $OSTYPE != darwin* ]]; then
    json '.devices | length == 1'
    contains err slow
fi

if [[ -w /dev/full ]]; then
    refuses 1 "standard output" sh -c "'$build/husk' --help >/dev/full"
fi
