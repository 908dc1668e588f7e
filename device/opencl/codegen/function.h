/* Generating the functions that compute a fusion group's maps. Each map is one macro of
 * kernels/codegen/elementwise.cl; this only names the values and puts them in order. */
#ifndef HK_CL_CODEGEN_H
#define HK_CL_CODEGEN_H

#include "device/opencl/codegen/access.h"

#define HK_CL_MAX_VALUES 2048

/* A function being written. Values are numbered within it, so equal fusion groups give equal source. */
typedef struct hk_cl_function {
    hk_cl_walk walk;
    const husk_tensor *values[HK_CL_MAX_VALUES];
    int value_count;
} hk_cl_function;

/* Whether `node` is a map that is computed where it is used. */
static inline bool hk_cl_is_sunk(const hk_cl_builder *builder, const husk_tensor *node) {
    return node->op->op_class == HK_MAP && hk_value_of(builder->job->schedule, node)->fusion < 0;
}

/* Opens `INLINE <result> <name>(PARAMS, idx c0, ...<more>)`. */
void hk_cl_function_begin(hk_cl_function *function, hk_cl_walk walk, const char *result, const char *name,
                          const char *more);
/* Opens what hk_cl_epilogue() generates, with `more` parameters, and computes the maps. */
void hk_cl_begin_epilogue(hk_cl_function *function, hk_cl_builder *builder, const char *name,
                          const hk_cl_coordinates *coordinates, int width, const char *more);
/* Takes `node`'s value from an expression, and stores it if the schedule says so and `may_store`. */
void hk_cl_function_take(hk_cl_function *function, const husk_tensor *node, const char *expression,
                         bool may_store);
/* Computes the maps, and stores those that the schedule says. */
void hk_cl_function_compute(hk_cl_function *function, const hk_node_list *maps);
/* The variable that holds `node`, which is loaded or generated if it has none yet. */
hk_cl_word hk_cl_function_value(hk_cl_function *function, const husk_tensor *node);
void hk_cl_function_end(hk_cl_function *function);

/* sources.c: writes `const T <name> = ...;` for an op without inputs. */
void hk_cl_emit_source(const hk_cl_walk *walk, const husk_tensor *node, const char *name);

#endif
