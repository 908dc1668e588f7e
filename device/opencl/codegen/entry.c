#include "device/opencl/codegen/entry.h"

#include <string.h>

#include "device/opencl/runtime/pocl.h"

#define PLACE_PARAMETERS                                                                                     \
    "const size_t group_0, const size_t group_1, const size_t group_2, const size_t groups_0"
#define PLACE_NAMES "group_0, group_1, group_2, groups_0"

/* Appends the last word of each parameter, with a comma after it. */
static void append_names(const char *parameters, hk_text *source) {
    for (const char *start = parameters; *start; start += *start == ',') {
        const char *end = start + strcspn(start, ","), *name = end;
        while (name > start && !strchr(" *", name[-1])) name--;
        hk_text_printf(source, "%.*s, ", (int)(end - name), name);
        start = end;
    }
}

/* PoCL copies a kernel into two launchers, within loops over the work-items, and optimizes all three copies.
 * It leaves a function alone only if that never asks for its place in the grid. So the template becomes such
 * a function, and is told its place. It is then compiled once, and alike for every variant of the kernel. */
static void define_out_of_line(const char *entry, hk_cl_signature signature, hk_text *source) {
    hk_text_printf(source,
                   "#define KERNEL static __attribute__((noinline)) void kernel_body(%s, " PLACE_PARAMETERS
                   ")\n"
                   "KERNEL;\nKERNEL_OF_SIZE(1, 1, 1) void %s(%s) {\n    kernel_body(",
                   signature.kernel_parameters, entry, signature.kernel_parameters);
    append_names(signature.kernel_parameters, source);
    hk_text_printf(source,
                   "get_group_id(0), get_group_id(1), get_group_id(2), get_num_groups(0));\n}\n"
                   "#define get_group_id(axis) group_##axis\n#define get_global_id(axis) group_##axis\n"
                   "#define get_num_groups(axis) groups_##axis\n#define get_local_id(axis) ((size_t)0)\n"
                   "#define PARAMS %s, " PLACE_PARAMETERS "\n#define ARGS %s, " PLACE_NAMES "\n",
                   signature.parameters, signature.names);
}

bool hk_cl_define_entry(const hk_cl_device *device, const hk_cl_command *command, hk_cl_signature signature,
                        hk_text *source) {
    const size_t *local = command->local;
    if (hk_pocl_is_known(&device->base.info) && device->hardware.family == HK_CL_CPU &&
        local[0] * local[1] * local[2] == 1 && command->slices <= 1 && !command->source.is_custom) {
        define_out_of_line(command->source.entry, signature, source);
        return true;
    }
    hk_text_printf(source, "#define KERNEL KERNEL_OF_SIZE(%zu, %zu, %zu) void %s(%s)\n", local[0], local[1],
                   local[2], command->source.entry, signature.kernel_parameters);
    hk_text_printf(source, "#define PARAMS %s\n#define ARGS %s\n", signature.parameters, signature.names);
    return false;
}
