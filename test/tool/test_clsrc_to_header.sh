#!/usr/bin/env bash
# The kernel embedder: what a C compiler makes of its header is the source, byte for byte.
# shellcheck source=test/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"

mkdir -p 'my kernels/a'
embed=("$build/clsrc_to_header" 'my kernels' a/main.cl main.h main.d)

# Leaves the embedded string in the file `embedded`.
round_trip() {
    exits 0 "${embed[@]}"
    printf '#include "main.h"\n#include <stdio.h>\nint main(void) { %s }\n' \
        'fwrite(kernel_a_main, 1, sizeof kernel_a_main - 1, stdout);' >print.c
    "${CC:-cc}" -std=c11 -Wall -Werror print.c -o print
    ./print >embedded
}

# Every byte followed by a digit, trigraphs, a line of 200,000 characters, and no final newline.
{
    for byte in {0..255}; do printf '%b7' "\\0$(printf %03o "$byte")"; done
    printf '??/ ??= \\\n\n'
    head -c 200000 /dev/zero | tr '\0' x
} >'my kernels/a/main.cl'
round_trip
cmp embedded <(echo '#line 1 "a/main.cl"' && cat 'my kernels/a/main.cl' && echo) || fail "the bytes differ"

: >'my kernels/a/main.cl'
round_trip
[[ $(<embedded) == '#line 1 "a/main.cl"' ]] || fail "an empty file gave more than its position"

# Positions hold in an included file, after it, and after a branch that skips one.
printf '#ifndef INNER\n#define INNER\ninner __FILE__ __LINE__\n#endif' >'my kernels/inner.cl'
cat >'my kernels/a/main.cl' <<'END'
  #  include "inner.cl" /* trailing */
after __FILE__ __LINE__
#if 0
#include "inner.cl"
#else
branch __FILE__ __LINE__
#endif
/*
#include "absent.cl"
*/
last __FILE__ __LINE__
END
round_trip
"${CC:-cc}" -E -P -x c embedded >expanded
for position in 'inner "inner.cl" 3' 'after "a/main.cl" 2' 'branch "a/main.cl" 6' 'last "a/main.cl" 11'; do
    contains expanded "$position"
done
contains main.d 'main.h: my\ kernels/a/main.cl my\ kernels/inner.cl'

printf '\n#include "absent.cl"\n' >'my kernels/inner.cl'
refuses 1 'inner.cl:2: my kernels/absent.cl' "${embed[@]}"
[[ ! -e main.h ]] || fail "a partial header was left"
echo '#include "a/main.cl"' >'my kernels/inner.cl'
refuses 1 'a/main.cl: includes itself' "${embed[@]}"
echo '#include <stdio.h>' >'my kernels/inner.cl'
refuses 1 'double quotes' "${embed[@]}"
refuses 2 usage "$build/clsrc_to_header"
