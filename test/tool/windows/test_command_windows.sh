#!/usr/bin/env bash
# husk.exe under Wine: arguments, wildcards, line ends, the cache, the helper, and a machine without OpenCL.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
# shellcheck source=test/scripts/data.sh
source "$tests/scripts/data.sh"

needs test -d "${WINEPREFIX:-}"

name='Größe 猫 🐈'
idx_data "$name/digits"
exits 0 husk train mlp --hidden 8 --data "$name\\digits\\" --batch 12 --device reference --out "$name\\$name.husk" \
    --log-dir "$name\\new\\log" --json
contains err "saved $name\\$name.husk"
[[ -f $name/$name.husk && -d $name/new/log ]] || fail "the files have other names"
! grep -q $'\r' out err || fail "line ends were changed"
exits 0 husk inspect "$name/G*.husk" --json
json '.parameters == 163'
refuses 1 'no such file' husk inspect "$name/none.husk"

HUSK_STRICT=0 WINEDLLOVERRIDES='opencl=' exits 0 husk eval "$name/$name.husk" --data "$name/digits" --json
json '.device == "reference"'
contains err 'no OpenCL loader was found'

# Wine sets LOCALAPPDATA. PoCL keeps its own cache where it was.
rm -rf "${WINEPREFIX:?}"/drive_c/users/*/AppData/Local/husk
export HUSK_DISK_CACHE=1 POCL_CACHE_DIR=$XDG_CACHE_HOME/pocl/kcache
unset XDG_CACHE_HOME
exits 0 husk bench "$name/$name.husk" --infer --batch 4 --seconds 0.01 --json
json '.programs_built > 0 and .fallbacks == 0'
! grep -F helper err || fail "the helper did not work"
compgen -G "$WINEPREFIX/drive_c/users/*/AppData/Local/husk/programs/*" >/dev/null || fail "the cache lies elsewhere"
exits 0 husk bench "$name/$name.husk" --infer --batch 4 --seconds 0.01 --json
json '.programs_built == 0'
