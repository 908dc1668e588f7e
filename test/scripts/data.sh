# shellcheck shell=bash
# Small data files for the tests of the command.

# bytes VALUE...
bytes() {
    printf '%b' "$(printf '\\0%03o' "$@")"
}

# idx_split FOLDER PREFIX COUNT: up to 255 pictures of 4 x 4 whose class, of three, is their bright row.
idx_split() {
    local pixels=() labels=() i j
    for ((i = 0; i < $3; i++)); do
        labels+=($((i % 3)))
        for ((j = 0; j < 16; j++)); do pixels+=($(((j / 4 == i % 3) * 180 + (7 * i + 13 * j) % 60))); done
    done
    mkdir -p "$1"
    bytes 0 0 8 3 0 0 0 "$3" 0 0 0 4 0 0 0 4 "${pixels[@]}" >"$1/$2-images-idx3-ubyte"
    bytes 0 0 8 1 0 0 0 "$3" "${labels[@]}" >"$1/$2-labels-idx1-ubyte"
}

# idx_data FOLDER
idx_data() {
    idx_split "$1" train 48
    idx_split "$1" t10k 12
}

# npy_file FILE SHAPE VALUE...: float32 values, each 0 or 1.
npy_file() {
    local value
    {
        bytes 147 78 85 77 80 89 1 0 118 0
        printf '%-117s\n' "{'descr': '<f4', 'fortran_order': False, 'shape': ($2), }"
        for value in "${@:3}"; do bytes 0 0 $((value * 128)) $((value * 63)); done
    } >"$1"
}
