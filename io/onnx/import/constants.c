/* The elements of small constants, computed while importing. */
#include "core/compiler/interpreter.h"
#include "core/compiler/lowering.h"
#include "io/onnx/import/import.h"

static husk_status evaluate(husk_tensor *tensor, hk_scalar *scalars) {
    if (hk_count(tensor) == 0) return HUSK_OK;
    if (tensor->op == &hk_op_fill || tensor->op == &hk_op_constant) return hk_known_scalars(tensor, scalars);
    hk_program program = {0};
    HK_TRY(hk_program_lower(
        tensor->graph, &(hk_request){.outputs = &(hk_output){tensor, NULL}, .output_count = 1}, &program));
    husk_status status = hk_interpret(program.outputs[0].tensor, scalars);
    hk_program_free(&program);
    return status;
}

husk_tensor *hk_onnx_constant_like(const husk_tensor *like, const hk_scalar *scalars) {
    int64_t elements[HK_ONNX_SMALL], count = hk_count(like);
    hk_scalars_store(elements, scalars, like->dtype, count);
    return hk_onnx_constant(
        like->graph, &(hk_stored){like->dtype, like->shape, elements, count * husk_dtype_size(like->dtype)});
}

const hk_scalar *hk_onnx_scalars(hk_onnx_importer *importer, hk_onnx_value *value) {
    if (!value || !value->is_constant || !value->tensor || importer->graph->status != HUSK_OK) return NULL;
    if (value->scalars) return value->scalars;
    hk_scalar *scalars = hk_pool_alloc(&importer->pool, (size_t)hk_count(value->tensor), sizeof *scalars);
    if (!scalars || evaluate(value->tensor, scalars) != HUSK_OK) {
        hk_graph_failed(importer->graph);
        return NULL;
    }
    /* What is computed from this value later need not compute it again. */
    husk_tensor *folded =
        value->tensor->input_count > 0 ? hk_onnx_constant_like(value->tensor, scalars) : value->tensor;
    if (!folded) return NULL;
    value->tensor = folded;
    return value->scalars = scalars;
}

bool hk_onnx_numbers(hk_onnx_importer *importer, hk_onnx_value *value, hk_numbers *numbers) {
    if (hk_numbers_unknown(value->tensor, numbers) != HUSK_OK) {
        hk_graph_failed(importer->graph);
        return false;
    }
    if (value->sizes) *numbers = *value->sizes;
    const hk_scalar *scalars = hk_onnx_scalars(importer, value);
    for (int i = 0; scalars && i < numbers->count; i++) {
        numbers->scalars[i] = scalars[i];
        numbers->open[i] = false;
    }
    return importer->graph->status == HUSK_OK;
}
