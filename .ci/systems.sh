# shellcheck shell=bash
# How the programs of the builds for other systems are run. Source it after tool/common.sh.

# use_wine: Wine gets a folder of its own, and its server ends with this script.
use_wine() {
    export WINEPREFIX=$PWD/build-windows/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='
    export LC_ALL=C.UTF-8 # the names of files and the arguments are UTF-8 on this side
    mkdir -p "$WINEPREFIX"
    trap 'wineserver --kill || true' EXIT
    # Started here, its services hold on to the output of no test.
    wineserver --persistent=600 &>/dev/null || true
    wineboot &>"$WINEPREFIX/log" || die "Wine does not start: see $WINEPREFIX/log"
}

# on_arm64 PROGRAM [ARGUMENT...]
on_arm64() {
    qemu-aarch64 -cpu cortex-a72 -L "$arm64_root" "$@"
}
arm64_root=$PWD/build-arm64/root
