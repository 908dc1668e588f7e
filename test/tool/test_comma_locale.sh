#!/usr/bin/env bash
# Runs the tests of all that reads or writes numbers as text in a locale whose decimal mark is a comma.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"

needs command -v localedef
needs test -x "$build/test_csv"
printf '%s\n' LC_NUMERIC 'decimal_point "<U002C>"' 'thousands_sep "<U002E>"' 'grouping 3' 'END LC_NUMERIC' >comma.def
# It warns of the categories that are missing, and then fails although it has written the locale.
localedef --force --inputfile comma.def "$PWD/comma" 2>/dev/null || true
needs test -f comma/LC_NUMERIC

for test in test_checks test_file test_csv test_npy test_report test_weights test_custom_ops test_trainer; do
    exits 0 env -u LC_ALL LOCPATH="$PWD" LC_NUMERIC=comma HUSK_TEST_DECIMAL_MARK=, "$build/$test"
done
