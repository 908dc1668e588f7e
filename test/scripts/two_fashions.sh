# shellcheck shell=bash
# Needs data.sh.

# half_picture BRIGHTNESS: 14 rows of 28 pixels.
half_picture() {
    head -c $((14 * 28)) /dev/zero | tr '\0' "\\$(printf %03o "$1")"
}

# two_fashions FOLDER COUNT: both splits in the form of Fashion-MNIST, each of up to 75 pictures.
# Class 0 is bright above and class 9 below. No picture is in both splits, and a constant answer is wrong for half.
two_fashions() {
    local split shade=100 i
    mkdir -p "$1"
    for split in train t10k; do
        bytes 0 0 8 3 0 0 0 "$2" 0 0 0 28 0 0 0 28 >"$1/$split-images-idx3-ubyte"
        bytes 0 0 8 1 0 0 0 "$2" >"$1/$split-labels-idx1-ubyte"
        for ((i = 0; i < $2; i++, shade++)); do
            { half_picture $((i % 2 ? 0 : shade)) && half_picture $((i % 2 ? shade : 0)); } >>"$1/$split-images-idx3-ubyte"
            bytes $((i % 2 * 9)) >>"$1/$split-labels-idx1-ubyte"
        done
    done
}
