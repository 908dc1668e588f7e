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

# unpack_package PACKAGE FOLDER: installs only what a Debian package needs, so that its driver is not registered.
unpack_package() {
    local as_root=(env)
    ((EUID == 0)) || as_root=(sudo)
    have apt-get || die "apt is needed to install $1"
    mkdir -p "$2"
    "${as_root[@]}" apt-get update -qq || say "the package lists could not all be updated"
    (cd "$2" && apt-get download -qq "$1")
    "${as_root[@]}" apt-get satisfy -qq -y --no-install-recommends "$(dpkg-deb --field "$2"/*.deb Depends)" >&2
    dpkg-deb --extract "$2"/*.deb "$2"
    rm -f "$2"/*.deb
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
