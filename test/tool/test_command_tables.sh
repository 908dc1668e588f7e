#!/usr/bin/env bash
# The husk command from a table to its predictions.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"

export HUSK_DEVICE=reference
{
    echo 'weight,colour,kind,price'
    for i in {1..30}; do
        echo "$((4000 + i)),red,=heavy,$((8000 + 2 * i)).5"
        echo "$((3000 + i)),blue,\"light, thin\",$((6000 + 2 * i)).5"
    done
} >things.csv
train=(husk train mlp --hidden 8 --data things.csv --val-split 0.2 --epochs 10 --batch 4 --lr 0.03)
kinds=("${train[@]}" --label-column kind --ignore-columns price)

refuses 1 --label-column "${train[@]}"
exits 0 "${kinds[@]}" --out kind.husk --json
json '.task == "classify" and .accuracy == 1 and .f1 == 1 and .confusion == [[6, 0], [0, 6]]'
loss=$(jq .loss out)
for model in kind.husk 'mlp --weights kind.husk'; do
    # shellcheck disable=SC2086 # One entry is several words.
    exits 0 husk eval $model --data things.csv --json
    json "(.loss - $loss | fabs) < 1e-6 and .samples == 12 and (.on_training_data | not) and .classes[0].f1 == 1"
done
exits 0 husk inspect kind.husk --json
json '.parameters == 50 and (.preprocessing | .label_column == "kind" and .columns[1].categories == ["blue", "red"])'

printf 'Colour;Weight\nred;4010\ngreen;3010\n' >new.csv
exits 0 husk run kind.husk new.csv --out answers.csv
contains err 'never seen'
[[ $(head -n 1 answers.csv) == 'row,prediction,probability,probability_=heavy,"probability_light, thin"' ]] ||
    fail "the header is $(head -n 1 answers.csv)"
contains answers.csv "1,'=heavy,"
contains answers.csv '2,"light, thin",'
refuses 2 'would replace the input' husk run kind.husk new.csv --out new.csv
printf 'hue,weight\nred,4010\n' >renamed.csv
refuses 1 '"colour", which the data lacks; the model does not use "hue"' husk run kind.husk renamed.csv --out answers.csv
contains answers.csv "1,'=heavy,"
exits 0 husk convert kind.husk kind.onnx
contains kind.onnx '["=heavy", "light, thin"]'
contains kind.onnx '["weight", "colour=blue", "colour=red"]'

# Each of these reaches the trainer.
for option in --class-weights=1,9 '--class-weights==heavy=9' --group-lr=fc=0.001 --mean=3000,0,0; do
    exits 0 "${kinds[@]}" "$option" --json
    json ".loss != $loss"
done
refuses 1 'there are 2 classes' "${kinds[@]}" --class-weights 1,2,3
refuses 2 'no effect' "${kinds[@]}" --monitor f1
exits 0 "${kinds[@]}" --keep-best --monitor f1
contains err 'set aside to choose the best epoch'

prices=("${train[@]}" --label-column price --out price.husk)
exits 0 "${prices[@]}" --report report.html --json
json '.task == "regress" and .r2 > 0.99 and .mae <= .rmse and .rmse > 1 and .rmse < 100'
contains report.html 'Predicted against actual'
exits 0 husk convert price.husk price.onnx
for model in price.husk price.onnx; do
    exits 0 husk run $model things.csv --json
    json '(.predictions | length) == 60 and (.predictions[0].prediction - 8002.5 | fabs) < 150'
done
cp price.husk before.husk
refuses 1 finite "${prices[@]}" --optimizer sgd --schedule constant --lr 1e30
cmp price.husk before.husk || fail "a failed run replaced the model"
exits 0 "${prices[@]}" --mean 1e9
contains err 'no better than guessing the mean'
