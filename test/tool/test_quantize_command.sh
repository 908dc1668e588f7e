#!/usr/bin/env bash
# Quantizing from the command, and what the other commands do with the result.
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=test/scripts/common.sh
source "$here/../scripts/common.sh"
# shellcheck source=test/scripts/data.sh
source "$here/../scripts/data.sh"
# shellcheck source=test/scripts/two_fashions.sh
source "$here/../scripts/two_fashions.sh"

export HUSK_DEVICE=reference
two_fashions fashion 2
exits 0 husk train lenet --data fashion --epochs 5 --out float.husk
exits 0 husk convert float.husk float.onnx

for pair in float.onnx:small.gguf float.husk:small.husk; do
    exits 0 husk convert "${pair%:*}" "${pair#*:}" --quantize q4_0 --json
    json '.weights[0].dtype == "f32" and .weights[1].dtype == "q4_0" and .weights[1].relative_error < 0.1'
    json '([.weights[].float_bytes] | add) > 6 * .bytes'
    exits 0 husk eval "${pair#*:}" --data fashion --json
    json '.accuracy == 1'
done
exits 0 husk inspect small.husk
contains out "quantized weights"
exits 0 husk bench small.husk --infer --seconds 0.01
refuses 1 q4_0 husk convert small.husk small.safetensors
refuses 2 "needs a .husk or .gguf file" husk convert float.husk small.onnx --quantize q8_0
refuses 2 "q8_0" husk convert float.husk small.husk --quantize q5_k

for out in int8.husk int8.onnx int8.gguf; do
    exits 0 husk convert float.husk "$out" --quantize int8 --data fashion --json
    json '(.weights | all(.dtype == "i8")) and .output_error < 0.05 and ([.weights[].float_bytes] | add) > 3.5 * .bytes'
    exits 0 husk eval "$out" --data fashion --json
    json '.accuracy == 1'
done
exits 0 husk convert float.husk mixed.husk --quantize int8 --data fashion --tolerance 1e-6
contains out "in int8 it changes the outputs by"
exits 0 husk convert float.husk simulated.husk --quantize int8 --data fashion --simulate
exits 0 husk train simulated.husk --data fashion --epochs 1 --lr 1e-4 --out tuned.husk
exits 0 husk convert tuned.husk int8.husk --quantize int8
exits 0 husk eval int8.husk --data fashion --json
json '.accuracy == 1'
refuses 1 "needs data" husk convert float.husk int8.husk --quantize int8
refuses 2 "are for --quantize int8" husk convert float.husk small.husk --quantize q8_0 --data fashion
