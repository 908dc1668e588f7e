#!/usr/bin/env bash
# husk devices --check passes only what it has compared in full, and writes its findings.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
needs has_opencl_device
unset HUSK_STRICT

exits 0 husk devices --check --device reference --json
json '.passed and .compared == .cases and .failed == 0'
contains husk-check.txt "passed: "

refuses 1 "ran out of time" husk devices --check --seconds 0.001 --out findings.txt --json
json '.passed == false and .compared == 1 and .cases > 100 and .out == "findings.txt"'
contains findings.txt "$(jq -r '.devices[] | select(.selected) | .driver' out)"
contains findings.txt "HUSK_STRICT=1"
contains findings.txt "gemm: agrees"
contains findings.txt "incomplete: "

refuses 1 "abacus" husk devices --check --device abacus
contains husk-check.txt "FAILED: no device matches"
refuses 1 "missing/findings.txt" husk devices --check --out missing/findings.txt
refuses 2 "go with --check" husk devices --seconds 1
