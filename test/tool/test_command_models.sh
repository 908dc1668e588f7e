#!/usr/bin/env bash
# husk inspect, convert, run and bench.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=test/scripts/data.sh
source "$tests/scripts/data.sh"

export HUSK_DEVICE=reference

# LeNet by hand: 20 x 25 + 20, 50 x 500 + 50, 500 x 800 + 500 and 10 x 500 + 10 parameters, and two FLOPs for
# each weight at each of 24 x 24, 8 x 8, 1 and 1 places.
exits 0 husk inspect lenet --json
json '.parameters == 431080 and .flops == 4586000 and .inputs[0].shape == [null, 1, 28, 28]'
json '[.layers[] | select(.parameters > 0) | [.name, .parameters, .flops]] ==
    [["conv1", 520, 576000], ["conv2", 25050, 3200000], ["fc1", 400500, 800000], ["fc", 5010, 10000]]'
exits 0 husk inspect lenet
contains out conv2.weight
refuses 1 conv husk inspect lenet --size 6

small=(mlp --size 2x2 --classes 3)
exits 0 husk convert "${small[@]}" model.husk --json
json ".bytes == $(wc -c <model.husk)"
exits 0 husk convert model.husk model.onnx
exits 0 husk inspect model.onnx --json
json '[.values[].name] | index("features") != null and index("fc.weight") == null'
exits 0 husk convert model.onnx model.safetensors
exits 0 husk convert model.husk half.safetensors --store f16
exits 0 husk inspect model.safetensors --json
json '(.tensors | any(.name == "fc.weight" and .shape == [3, 128])) and .layers == [] and .flops == null'
(($(wc -c <half.safetensors) * 10 < $(wc -c <model.safetensors) * 6)) || fail "f16 did not halve the file"
refuses 1 .onnx husk convert model.husk model.txt
refuses 1 absent husk convert model.husk absent/model.onnx
refuses 2 --classes husk inspect model.husk --classes 3
refuses 1 fc.weight husk convert mlp --size 2x2 other.husk --weights model.safetensors
echo 'not a model' >text.onnx
refuses 1 text.onnx husk inspect text.onnx

# The three forms of the model agree, and another seed does not.
npy_file x.npy '2, 1, 2, 2' 1 0 0 1 0 1 1 1
exits 0 husk run model.husk x.npy --json
json '.outputs[0] | .name == "logits" and .shape == [2, 3] and (.values | length == 6)'
near="[.outputs[0].values, $(jq -c '.outputs[0].values' out)] | transpose | all(.[0] - .[1] | fabs < 1e-6)"
exits 0 husk run model.onnx x.npy --json
json "$near"
exits 0 husk run "${small[@]}" --seed 5 --weights model.safetensors x.npy --json
json "$near"
exits 0 husk run "${small[@]}" --seed 5 x.npy --json
json "$near | not"
exits 0 husk run model.husk x.npy
contains out logits
exits 0 husk run model.husk x.npy --out deep/results
contains deep/results/0.npy '(2, 3)'

npy_file wrong.npy '1, 3' 1 0 1
refuses 1 wrong.npy husk run model.husk wrong.npy
head -c 140 x.npy >cut.npy
refuses 1 cut.npy husk run model.husk cut.npy
refuses 1 'one file for each' husk run model.husk x.npy x.npy
refuses 1 'x.npy: cannot make the folder' husk run model.husk x.npy --out x.npy/results

exits 0 husk bench "${small[@]}" --batch 2 --seconds 0.02 --json --profile --trace trace.json
json '.step_ms > 0 and .fastest_ms <= .step_ms and .step_ms <= .slowest_ms'
json '.peak_bytes > 0 and .process_peak_bytes > 0'
json '.precision == "fp32" and (.device | length > 0) and .launches == (.profile | length) and .batch == 2'
launches=$(jq .launches out)
cp trace.json out
json "[.traceEvents[] | select(.ph == \"X\" and .ts >= 0 and .dur >= 0)] | length == $launches"
exits 0 husk bench model.onnx --infer --seconds 0.02 --json
json '.mode == "inference" and .batch == 1 and .launches > 0 and 0 < .median_ms and .median_ms <= .p99_ms'
exits 0 husk bench model.onnx --batch 3 --seconds 0.02 --profile
contains out GFLOP/s
contains out 'training at batch 3'
refuses 1 absent/trace.json husk bench model.husk --infer --seconds 0.01 --trace absent/trace.json
