#include "core/runtime/debug.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/compiler/interpreter.h"
#include "core/ops/autodiff.h"
#include "core/runtime/nan_search.h"
#include "husk/debug.h"

void husk_set_debug(husk_device *device, bool on) {
    if (device) device->debugs = on;
}

bool hk_debug_is_in_environment(void) {
    const char *setting = getenv("HUSK_DEBUG");
    return setting && *setting && strcmp(setting, "0") != 0;
}

/* Sets `*bad` if the memory holds NaN, or for a gradient an infinity. */
static husk_status scan(hk_buffer *buffer, size_t offset, const husk_tensor *like, husk_shape shape,
                        bool *bad) {
    size_t bytes = husk_bytes_of(like->dtype, shape), size = husk_dtype_size(like->dtype);
    if (!hk_is_float(like->dtype) || bytes == 0 || *bad) return HUSK_OK;
    char *data = hk_resize(NULL, bytes, 1);
    husk_status status = data ? buffer->device->backend->read(buffer, offset, data, bytes) : hk_failure();
    for (size_t at = 0; at < bytes && status == HUSK_OK && !*bad; at += size) {
        hk_scalar value;
        hk_scalars_load(&value, data + at, like->dtype, 1);
        *bad = isnan(value.f) || (isinf(value.f) && like->op == &hk_op_grad);
    }
    free(data);
    return status;
}

/* Of a step, only the gradients that it leaves in sums count. Their fault comes with the update, when the
 * step's inputs may be gone. */
static husk_status scan_results(hk_plan *plan, const hk_request *request, bool *bad) {
    for (int i = 0; i < request->output_count; i++) {
        const hk_output *output = &request->outputs[i];
        if (request->update_count > 0 && output->tensor->op != &hk_op_grad) continue;
        size_t offset = output->destination ? output->destination->offset : 0;
        hk_buffer *buffer =
            output->destination ? output->destination->buffer : hk_plan_output_memory(plan, i, &offset);
        HK_TRY(scan(buffer, offset, output->tensor, hk_plan_output_shape(plan, i), bad));
    }
    for (int i = 0; i < request->update_count; i++) {
        const hk_update *update = &request->updates[i];
        if (update->rule == HK_UPDATE_ADD && update->value->op == &hk_op_grad)
            HK_TRY(scan(update->target->buffer, update->target->offset, update->value, update->target->shape,
                        bad));
    }
    return HUSK_OK;
}

husk_status hk_debug_run(hk_plan *plan, const hk_request *request, const hk_run_args *args,
                         hk_fault_kind kind, hk_text *finding) {
    bool bad = kind == HK_FAULT_LOSS || kind == HK_FAULT_GRADIENT;
    if (finding->length > 0 || (kind != HK_FAULT_NONE && !bad)) return HUSK_OK;
    HK_TRY(scan_results(plan, request, &bad));
    if (!bad) return HUSK_OK;
    const husk_tensor *any =
        request->output_count > 0 ? request->outputs[0].tensor : request->updates[0].value;
    if (hk_search_for_nan(any->graph, request, args, finding) != HUSK_OK)
        hk_text_printf(finding, "the search for its cause failed: %s", husk_last_error());
    if (request->update_count > 0 || kind != HK_FAULT_NONE) return HUSK_OK;
    hk_set_error(HUSK_ERR_FAULT, "a result is not finite: %s", hk_text_chars(finding));
    hk_text_free(finding);
    return HUSK_ERR_FAULT;
}

husk_status hk_debug_report(const hk_fault *fault, hk_text *finding) {
    husk_status status = hk_fault_report(fault);
    if (status == HUSK_OK) return HUSK_OK;
    int kind = fault->kind & HK_FAULT_KIND_MASK;
    if (finding->length > 0)
        hk_set_error(status, "%s: %s", husk_last_error(), hk_text_chars(finding));
    else if (kind == HK_FAULT_LOSS || kind == HK_FAULT_GRADIENT)
        hk_set_error(status, "%s (HUSK_DEBUG=1 names the op)", husk_last_error());
    hk_text_free(finding);
    return status;
}
