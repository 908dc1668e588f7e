# shellcheck shell=bash
# Needs data.sh.

# blank_fashion FOLDER COUNT: both splits in the form of Fashion-MNIST, each of up to 255 black pictures of class 9.
blank_fashion() {
    local split
    mkdir -p "$1"
    for split in train t10k; do
        { bytes 0 0 8 3 0 0 0 "$2" 0 0 0 28 0 0 0 28 && head -c $(($2 * 28 * 28)) /dev/zero; } >"$1/$split-images-idx3-ubyte"
        { bytes 0 0 8 1 0 0 0 "$2" && head -c "$2" /dev/zero | tr '\0' '\11'; } >"$1/$split-labels-idx1-ubyte"
    done
}
