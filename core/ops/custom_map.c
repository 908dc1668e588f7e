/* A program's elementwise op, which fuses like a built-in one: husk_map_def. */
#include "core/ops/custom.h"
#include "core/ops/custom_source.h"
#include "core/ops/reduce.h"

static husk_status infer(husk_tensor *node) {
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i]->dtype != HUSK_F32) return hk_fail(HUSK_ERR_ARGUMENT, "input %d must be f32", i);
        HK_TRY(hk_shape_broadcast(node->shape, node->inputs[i]->shape, &node->shape));
    }
    return hk_shape_check(node->shape);
}

static husk_tensor *gradient(husk_tensor *node, husk_tensor *dy, int index) {
    husk_op_call call = hk_custom_call(node);
    husk_tensor *given = node->op->custom->map.gradient(&call, node, dy, index);
    if (given && given->graph == node->graph && hk_shape_equal(given->shape, node->shape))
        given = hk_sum_to(given, node->inputs[index]);
    return hk_custom_checked_gradient(node, given, index);
}

/* The source goes into Husk's own programs, once for each width of vector. A macro of its own could change
 * them, and a second function would be defined twice. */
static husk_status check_source(const char *name, const char *source) {
    hk_token type = hk_first_token(source), function = hk_next_token(type), word = function;
    bool is_function = hk_token_is(type, "T") && hk_token_is(function, "compute");
    while (word.length > 0 && !hk_token_is(word, "{")) word = hk_next_token(word);
    is_function = is_function && word.length > 0 && hk_next_token(hk_closing_token(word)).length == 0;
    for (word = type; word.length > 0; word = hk_next_token(word)) is_function &= !hk_token_is(word, "#");
    if (is_function) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT,
                   "op \"%s\": the source of a map must be the one function `T compute(T x, ...) { ... }`, "
                   "without macros",
                   name);
}

husk_status husk_map_register_sized(const husk_map_def *def, size_t size) {
    husk_map_def own;
    HK_TRY(hk_read_opts(&own, sizeof own, def, size));
    if (own.name && own.opencl) HK_TRY(check_source(own.name, own.opencl));
    return hk_custom_register(&(hk_custom){.op = {.op_class = HK_MAP,
                                                  .input_count = own.input_count,
                                                  .infer = infer,
                                                  .gradient = own.gradient ? gradient : NULL},
                                           .form = HK_CUSTOM_MAP,
                                           .name = own.name,
                                           .opencl = own.opencl,
                                           .file = own.file,
                                           .line = own.line,
                                           .result_count = 1,
                                           .has_reference = own.reference != NULL,
                                           .user = own.user,
                                           .map = own});
}
