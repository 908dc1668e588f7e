#!/usr/bin/env bash
# The husk command from a folder of pictures to a classified one.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"

needs has_png
export HUSK_DEVICE=reference
cp "$tests"/data/command/*.png .
for colour in red blue; do
    mkdir -p pictures/$colour
    for i in {1..10}; do cp $colour.png "pictures/$colour/$i.png"; done
done
head -c 50 red.png >pictures/red/broken.png

train=(husk train mlp --data pictures --size 3x2 --fit crop --batch 6 --epochs 3 --skip-broken)
refuses 1 broken.png husk train mlp --data pictures --size 3x2
exits 0 "${train[@]}" --mean 0.5,0.4,0.3 --out model.husk --report report.html --log-dir logs/first --json
json '.accuracy == 1 and .samples == 2 and (.on_training_data | not)'
contains err broken.png
contains report.html '<svg'
compgen -G 'logs/first/events.out.tfevents.*' >/dev/null || fail "no event file"
loss=$(jq .loss out)

# The file alone knows the size, the preprocessing and the held-out pictures.
exits 0 husk eval model.husk --data pictures --skip-broken --report test.html --json
json ".loss == $loss and .samples == 2"
contains test.html blue

exits 0 husk run model.husk red.png blue.png --json
json '[.pictures[] | [.file, .classes[0].name]] == [["red.png", "red"], ["blue.png", "blue"]]'
json "[.pictures[].classes[0].probability | log] | (add / 2 + $loss) | fabs < 1e-5"
exits 0 husk run model.husk pictures/blue red.png --out answers.csv
[[ $(cut -d, -f2 answers.csv | uniq -c | xargs) == '1 prediction 10 blue 1 red' ]] || fail "answers: $(<answers.csv)"
exits 0 husk convert model.husk model.onnx
for model in model.onnx 'mlp --weights model.husk' 'mlp --weights model.onnx'; do
    # shellcheck disable=SC2086 # Some entries are several words.
    exits 0 husk run $model red.png blue.png --json
    json "[.pictures[].classes[0] | .name] == [\"red\", \"blue\"]"
    json "[.pictures[].classes[0].probability | log] | (add / 2 + $loss) | fabs < 1e-5"
done
exits 0 husk run model.husk blue.png --top 1
[[ $(wc -l <out) -eq 2 ]] || fail "--top 1 listed more"
printf '\357\273\277cold \r\nwarm\r\n\r\n' >names.txt
exits 0 husk run model.husk blue.png red.png --class-names names.txt --json
json '[.pictures[].classes[0].name] == ["cold", "warm"]'
echo third >>names.txt
refuses 1 '3 names' husk run model.husk red.png --class-names names.txt
refuses 1 '--mean has 2' husk run model.husk red.png --mean 0.1,0.2
exits 0 husk run model.husk red.png --out results
contains results/0.npy '(1, 2)'
refuses 1 broken.png husk run model.husk pictures/red/broken.png red.png --json
json '.pictures | length == 1'

# Fine-tuning on other classes replaces the head.
cp -r pictures/blue pictures/sky
exits 0 "${train[@]}" --weights model.husk --freeze '!fc' --out tuned.husk
grep -q 'note:.*fc' err || fail "no word of the new head"
exits 0 husk inspect tuned.husk --json
json '.classes == ["blue", "red", "sky"]'
