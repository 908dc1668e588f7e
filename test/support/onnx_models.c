#include "test/support/onnx_models.h"

#include "core/graph/graph.h"

#define MAX_GIVEN 256

husk_graph *import(int opset, const char *text) {
    put_onnx("model.onnx", opset, text);
    return must_load("model.onnx");
}

void assert_not_imported(int opset, const char *text, husk_status status, const char *cause) {
    put_onnx("model.onnx", opset, text);
    assert_not_loaded("model.onnx", status, cause);
}

static void write_values(husk_tensor *input, const double *values, int64_t count) {
    hk_scalar scalars[MAX_GIVEN], elements[MAX_GIVEN];
    assert_true(count <= MAX_GIVEN);
    for (int64_t i = 0; i < count; i++) scalars[i] = hk_scalar_from_double(values[i], input->dtype);
    hk_scalars_store(elements, scalars, input->dtype, count);
    assert_ok(husk_write(input, elements, (size_t)count * husk_dtype_size(input->dtype)));
}

void check_computes(int opset, const char *text, const double *given, int64_t given_count, const double *want,
                    int64_t want_count, const char *file, int line) {
    static const char *const copies[] = {"copy.husk", "copy.onnx", NULL};
    husk_graph *graph = import(opset, text);
    for (int i = 0; i < HK_COUNT(copies); i++) {
        if (given) write_values(husk_graph_tensor(graph, HUSK_INPUTS, 0), given, given_count);
        check_reads(husk_find(graph, "y"), 1e-5, want, want_count, file, line);
        if (copies[i]) check_status(husk_save(graph, copies[i], NULL), HUSK_OK, "", file, line);
        husk_graph_free(graph);
        if (copies[i]) graph = must_load(copies[i]);
    }
}
