# shellcheck shell=bash
# Shared by the scripts in tool/ and .ci/. Sourcing it moves to the root of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1
jobs=$(getconf _NPROCESSORS_ONLN)

# Where packages go when they cannot be installed for the whole system.
local_prefix=$PWD/build-prefix
export PATH=$local_prefix/bin:$PATH
export CMAKE_PREFIX_PATH=$local_prefix${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
if [[ $OSTYPE == darwin* ]] && command -v brew >/dev/null; then CMAKE_PREFIX_PATH+=:$(brew --prefix); fi

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
    local folder=$1
    shift
    if [[ ! -f $folder/CMakeCache.txt ]] && have ninja; then set -- -G Ninja "$@"; fi
    cmake -S . -B "$folder" --log-level=WARNING "$@"
}

# compile FOLDER [TARGET...]
compile() {
    local folder=$1
    shift
    cmake --build "$folder" --parallel "$jobs" --target "${@:-all}"
}

# run_tests FOLDER [CTEST_OPTION...]
run_tests() {
    ctest --test-dir "$1" --parallel "$jobs" --output-on-failure --no-tests=error "${@:2}"
}
