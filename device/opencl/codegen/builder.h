/* The inside of hk_cl_builder, for the code generator. */
#ifndef HK_CL_BUILDER_H
#define HK_CL_BUILDER_H

#include "device/opencl/codegen/commands.h"

#define HK_CL_MAX_ARGUMENTS 256

/* A short piece of source, such as a name or a number. */
typedef struct hk_cl_word {
    char chars[32];
} hk_cl_word;

/* A launch's first storage. Later ones in the same buffer are passed as NULL and an offset. */
typedef struct hk_cl_leader {
    hk_cl_word name; /* empty before there is one */
    int argument;
} hk_cl_leader;

struct hk_cl_builder {
    const hk_cl_job *job;
    const char *name, *source;
    husk_status status;
    bool specialized;    /* fixed numbers in generated code are literals */
    bool constant_sizes; /* and so are those of hk_cl_size() */
    bool long_indices, aligned, streams;
    const husk_tensor *packs;
    int packed_storage;
    bool joins, passes_buffers_once;
    bool unsliced;         /* the launch must reach the driver whole */
    const char *custom_op; /* the name of a program's own op whose code it holds, or NULL */
    double flops, bytes, item_work;

    /* The program's parts: included files, macros, four forms of the arguments, generated functions. */
    hk_text includes, macros, kernel_parameters, bindings, parameters, names, functions;

    hk_cl_argument arguments[HK_CL_MAX_ARGUMENTS];
    const husk_tensor *pointers[HK_CL_MAX_ARGUMENTS]; /* the tensors of generated code, by argument */
    int argument_count, number_count;
    hk_cl_leader leaders[2]; /* of what is read, and of what is written */
    bool has_fault, has_run, has_counters;
    const char *included[16];
    int included_count;
    int random_widths; /* a bit for each width at which the generator has been included */
};

/* Notes the first failure. */
void hk_cl_builder_fail(hk_cl_builder *builder, husk_status status);

/* Puts an embedded file into the program once, before the macros, so that none of those can change it. */
void hk_cl_include(hk_cl_builder *builder, const char *source);

/* An `idx` for generated code: a literal if it is fixed and the program specialized, or else a new argument.
 */
hk_cl_word hk_cl_number(hk_cl_builder *builder, hk_size value);
/* A new argument of OpenCL type `type`. */
hk_cl_word hk_cl_value(hk_cl_builder *builder, const char *type, const void *value, size_t bytes);
/* The pointer to a tensor, declared on first use. */
hk_cl_word hk_cl_pointer(hk_cl_builder *builder, const husk_tensor *tensor, bool writes);

/* The OpenCL types of an element in memory, and in a register. */
const char *hk_cl_storage_type(husk_dtype dtype);
const char *hk_cl_register_type(husk_dtype dtype);

/* The largest power of two that is at most `limit`, or 1. */
static inline int hk_cl_power_of_two(int64_t limit) {
    int power = 1;
    while (power <= limit / 2 && power < 1 << 30) power *= 2;
    return power;
}

/* The usual work-group size of the gpu family. */
static inline int hk_cl_group_size(const hk_cl_hardware *hardware) {
    return hk_cl_power_of_two(
        hk_min(hk_cl_architecture_of(hardware)->tiles.largest_group, hardware->max_group_size));
}

#endif
