#!/usr/bin/env bash
# husk train and husk eval: results, checkpoints, Ctrl-C, and bad input.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=test/scripts/data.sh
source "$tests/scripts/data.sh"

export HUSK_DEVICE=reference
idx_data digits
train=("$build/husk" train mlp --data digits --batch 20)

exits 0 "${train[@]}" --epochs 4 --out model.husk --json
json '.accuracy == 1 and .loss < .history[0].loss and .seconds > 0 and .steps == 12 and .precision == "fp32"'
json '.samples == 12 and (.on_training_data | not) and .history[-1].validation_loss == .loss'
contains err 'epoch 4/4'
if grep -q $'\r' err; then fail "a bar was drawn into a file"; fi
loss=$(jq .loss out)

exits 0 husk eval model.husk --data digits --json
json "(.loss - $loss | fabs) < 1e-6 and .accuracy == 1 and .seconds > 0"
json '[.classes[] | [.name, .samples, .recall]] == [["0", 4, 1], ["1", 4, 1], ["2", 4, 1]]'
exits 0 husk eval mlp --weights model.husk --data digits
contains out 'accuracy 100.00%'
contains out recall
exits 0 husk eval mlp --data digits
contains err 'random weights'

# Every option of the recipe reaches the trainer: each gives a loss of its own, and a repeat gives the same.
for options in '' '' --seed=1 --no-shuffle --lr=0.001 --weight-decay=0.5 --schedule=constant --optimizer=sgd \
    '--optimizer=sgd --momentum=0.9' '--optimizer=sgd --momentum=0.9 --nesterov' --optimizer=rmsprop \
    '--optimizer=sgd --clip-norm=0.01' --accumulate=2 --label-smoothing=0.2 --flip --crop=1 --freeze=fc \
    --val-split=0.25 --mean=0.5 --std=0.5; do
    # shellcheck disable=SC2086 # Some entries are several options.
    exits 0 "${train[@]}" --epochs 1 --json $options
    jq .loss out >>losses
done
[[ $(uniq -d losses) == "$(head -n 1 losses)" && $(sort -u losses | wc -l) -eq 19 ]] || fail "losses: $(<losses)"

# Ctrl-C saves, and the same command line then ends with the weights of an unbroken run.
long=("${train[@]}" --epochs 30 --resume --out)
exits 0 "${long[@]}" whole.husk
mkfifo messages
"${long[@]}" broken.husk 2>messages &
while read -r line; do
    if [[ $line == 'epoch 1/30 '* ]]; then kill -INT $!; fi
    echo "$line"
done <messages >err
if wait $!; then fail "an interrupted run reported success"; fi
contains err 'broken.husk is saved'
exits 0 "${long[@]}" broken.husk
contains err 'resuming'
for run in whole broken; do exits 0 husk convert $run.husk $run.safetensors; done
cmp whole.safetensors broken.safetensors || fail "the resumed run differs"

printf 'x,y,kind\n' >points.csv
for i in {1..12}; do printf '1.%d,-1.%d,cat\n-1.%d,1.%d,dog\n' "$i" "$i" "$i" "$i"; done >>points.csv
exits 0 husk train mlp --data points.csv --label-column kind --batch 8 --out points.husk --json
json '.on_training_data and .accuracy == 1'
contains err 'on training data'
exits 0 husk eval points.husk --data points.csv --label-column kind --json
json '[.classes[].name] == ["cat", "dog"]'

refuses 1 absent husk train mlp --data absent
refuses 1 convnet husk train convent --data digits
refuses 1 absent.husk husk eval absent.husk --data digits --json
json '.error | contains("absent.husk")'
refuses 1 absent/model.husk "${train[@]}" --out absent/model.husk
refuses 1 conv9 "${train[@]}" --freeze conv9
refuses 1 husk: husk eval points.husk --data digits
refuses 1 conv husk train lenet --data digits
refuses 1 'no network' husk eval whole.safetensors --data digits
refuses 1 finite "${train[@]}" --optimizer sgd --schedule constant --lr 1e30
head -c 100 model.husk >cut.husk
refuses 1 cut.husk husk eval cut.husk --data digits
cp -r digits cut
head -c 300 digits/train-images-idx3-ubyte >cut/train-images-idx3-ubyte
refuses 1 train-images-idx3-ubyte husk train mlp --data cut
[[ $(wc -l <err) -eq 1 ]] || fail "more than one line for one cause"
