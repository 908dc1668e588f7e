#include "core/ops/custom_launcher.h"

void husk_launch_sized(husk_launcher *launcher, const husk_launch_opts *opts, size_t size) {
    if (launcher) ((hk_launcher *)launcher)->launch(launcher, opts, size);
}

void husk_launch_zero(husk_launcher *launcher, husk_arg memory) {
    if (launcher) ((hk_launcher *)launcher)->zero(launcher, memory);
}

husk_arg husk_scratch_arg(husk_launcher *launcher, husk_dtype dtype, int64_t count) {
    if (!launcher) return husk_arg_of(HUSK_ARG_SCRATCH, 0, 0);
    return ((hk_launcher *)launcher)->scratch(launcher, dtype, count);
}

void husk_define(husk_launcher *launcher, const char *name, int64_t value) {
    if (launcher) ((hk_launcher *)launcher)->define(launcher, name, value);
}
