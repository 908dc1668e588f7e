/* A program's op whose source is one function for each item of its result: husk_op_def. */
#include "core/ops/custom.h"
#include "core/ops/custom_source.h"

static husk_status infer(husk_tensor *node) {
    const husk_op_def *def = &node->op->custom->items;
    node->dtype = HUSK_F32;
    HK_TRY(hk_custom_check_inputs(node, def->shape != NULL));
    if (!def->shape) return HUSK_OK;
    husk_op_call call = hk_custom_call(node);
    const char *complaint = def->shape(&call, &node->shape);
    if (complaint) return hk_fail(HUSK_ERR_SHAPE, "%s", complaint);
    return hk_custom_check_shape(node->graph, &node->shape);
}

static husk_tensor *gradient(husk_tensor *node, husk_tensor *dy, int index) {
    husk_op_call call = hk_custom_call(node);
    return hk_custom_checked_gradient(node, node->op->custom->items.gradient(&call, node, dy, index), index);
}

/* Finds the mistakes that a compiler accepts, and that then give wrong values. */
static husk_status check_source(const char *name, const char *source) {
    bool has_kernel = false, declares_kernel = false;
    const char *work_item_function = NULL;
    for (hk_token word = hk_first_token(source); word.length > 0; word = hk_next_token(word)) {
        if (hk_token_is_keyword(word, "kernel")) has_kernel = declares_kernel = true;
        if (hk_token_is(word, "{") || hk_token_is(word, ";")) declares_kernel = false;
        if (declares_kernel && hk_token_is(word, "compute"))
            return hk_fail(
                HUSK_ERR_ARGUMENT,
                "op \"%s\": `compute` must be a plain function, which Husk's own kernel calls: leave "
                "out `__kernel` and take the item from its first parameter, or register whole "
                "kernels with husk_kernel_op_register()",
                name);
        static const char *const functions[] = {"get_global_id", "get_local_id", "get_group_id", "barrier"};
        for (int i = 0; i < HK_COUNT(functions); i++)
            if (hk_token_is(word, functions[i])) work_item_function = functions[i];
    }
    /* Source that is shared with another program may hold kernels, which are never launched here. */
    if (!work_item_function || has_kernel) return HUSK_OK;
    return hk_fail(
        HUSK_ERR_ARGUMENT,
        "op \"%s\": `compute` cannot call %s(), since one work-item may run many items: take the item "
        "from its first parameter, or register whole kernels with husk_kernel_op_register()",
        name, work_item_function);
}

husk_status husk_op_register_sized(const husk_op_def *def, size_t size) {
    husk_op_def own;
    HK_TRY(hk_read_opts(&own, sizeof own, def, size));
    if (own.name && own.opencl) HK_TRY(check_source(own.name, own.opencl));
    return hk_custom_register(&(hk_custom){.op = {.op_class = HK_KERNEL,
                                                  .input_count = own.input_count,
                                                  .infer = infer,
                                                  .gradient = own.gradient ? gradient : NULL},
                                           .form = HK_CUSTOM_ITEMS,
                                           .name = own.name,
                                           .opencl = own.opencl,
                                           .file = own.file,
                                           .line = own.line,
                                           .attr_bytes = own.attr_bytes,
                                           .result_count = 1,
                                           .has_reference = own.reference != NULL,
                                           .user = own.user,
                                           .items = own});
}
