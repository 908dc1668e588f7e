# shellcheck shell=bash
# Sourced by script tests. Sets `build` (the first argument) and `tests` (test/), and moves to a scratch folder.
set -euo pipefail

build=$(cd "$1" && pwd)
tests=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export tests
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
    echo "FAILED at line ${BASH_LINENO[${#BASH_LINENO[@]} - 2]}: $*" >&2
    tail -n 20 out err >&2 2>/dev/null || true
    exit 1
}

# needs COMMAND...: skips the whole script unless the command succeeds. It must come before the first check,
# since a later skip would hide the rest of a test that has begun.
needs() {
    [[ ! -e out ]] || fail "'needs' stands after a check; move what needs it to a script of its own"
    "$@" >/dev/null && return
    echo "skipped, since this fails: $*" >&2
    exit 77
}

has_png() {
    [[ ${HUSK_HAVE_PNG:-TRUE} == TRUE ]]
}

# The last device is the reference.
has_opencl_device() {
    [[ $(HUSK_STRICT=0 husk devices --json 2>/dev/null | jq '.devices[-1].selected') == false ]]
}

# exits STATUS COMMAND...: runs the command with its output in the files `out` and `err`.
exits() {
    local status=0
    "${@:2}" >out 2>err || status=$?
    [[ $status == "$1" ]] || fail "status $status, not $1, from: ${*:2}"
}

# contains FILE TEXT
contains() {
    grep -qF -- "$2" "$1" || fail "$1 lacks '$2'"
}

# refuses STATUS TEXT COMMAND...: the command fails, and its last line names the cause.
refuses() {
    exits "$1" "${@:3}"
    tail -n 1 err | grep -qF -- "$2" || fail "the last line lacks '$2', from: ${*:3}"
}

# A build for another system runs under its emulator.
read -r -a emulator <<<"${HUSK_EMULATOR:-env}"
husk() {
    "${emulator[@]}" "$build/husk${HUSK_ENDING:-}" "$@"
}

# json FILTER: the file `out` is one JSON object for which the jq filter is true.
json() {
    jq -e -s "length == 1 and (.[0] | type == \"object\" and ($1))" out >/dev/null || fail "not true: $1"
}

needs command -v jq
