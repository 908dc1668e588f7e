/* Runs a folder of ONNX backend cases: each has model.onnx, and test_data_set_N/ with input_I.pb and
 * output_I.pb. With --via FILE a model is also saved to FILE and loaded again before it runs. */
#include "husk/model.h"
#include "io/onnx/onnx.h"
#include "io/protobuf.h"

#include <dirent.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define RELATIVE_TOLERANCE 1e-3
#define ABSOLUTE_TOLERANCE 1e-5

typedef struct runner {
    husk_device *device;
    const char *via;
    hk_pool pool;
} runner;

static husk_status read_tensor(runner *r, const char *folder, const char *kind, int index,
                               hk_stored *tensor) {
    char name[64];
    snprintf(name, sizeof name, "%s_%d.pb", kind, index);
    const char *path = hk_path_join(&r->pool, folder, name);
    if (!path) return hk_failure();
    hk_bytes bytes = {0};
    HK_TRY(hk_file_map(path, &bytes));
    Hk__Onnx__Tensor *message =
        hk_protobuf_unpack(&r->pool, &hk__onnx__tensor__descriptor, bytes.data, bytes.size, path);
    hk_bytes_free(&bytes);
    hk_onnx_source source = {.path = path, .pool = &r->pool};
    husk_status status = message ? hk_onnx_tensor_read(&source, message, tensor) : hk_failure();
    hk_onnx_source_free(&source);
    return status;
}

static bool scalars_match(hk_scalar got, hk_scalar want, husk_dtype dtype) {
    if (!hk_is_float(dtype)) return got.i == want.i;
    if (!isfinite(want.f)) return isnan(want.f) ? isnan(got.f) : got.f == want.f;
    return fabs(got.f - want.f) <= ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * fabs(want.f);
}

static husk_status check_output(runner *r, husk_tensor *output, const hk_stored *want) {
    husk_shape shape;
    HK_TRY(husk_resolve_shape(output, &shape));
    if (output->dtype != want->dtype || !hk_shape_equal(shape, want->shape))
        return hk_fail(HUSK_ERR_SHAPE, "got %s %s, not %s %s", husk_dtype_name(output->dtype),
                       hk_shape_text(shape).chars, husk_dtype_name(want->dtype),
                       hk_shape_text(want->shape).chars);
    char *got = hk_pool_alloc(&r->pool, want->bytes, 1);
    if (!got) return hk_failure();
    HK_TRY(husk_read(output, got, want->bytes));
    size_t width = husk_dtype_size(want->dtype);
    for (size_t at = 0; at < want->bytes; at += width) {
        hk_scalar a, b;
        hk_scalars_load(&a, got + at, want->dtype, 1);
        hk_scalars_load(&b, (const char *)want->data + at, want->dtype, 1);
        if (!scalars_match(a, b, want->dtype))
            return hk_fail(HUSK_ERR_FAULT, "element %zu is %.9g, not %.9g", at / width,
                           hk_scalar_to_double(a, want->dtype), hk_scalar_to_double(b, want->dtype));
    }
    return HUSK_OK;
}

static husk_status run_data_set(runner *r, husk_graph *graph, const char *folder) {
    hk_stored tensor;
    for (int i = 0; i < husk_graph_count(graph, HUSK_INPUTS); i++) {
        HK_TRY(read_tensor(r, folder, "input", i, &tensor));
        HK_TRY(husk_write_shaped(husk_graph_tensor(graph, HUSK_INPUTS, i), tensor.shape, tensor.data,
                                 tensor.bytes));
    }
    for (int i = 0; i < husk_graph_count(graph, HUSK_OUTPUTS); i++) {
        HK_TRY(read_tensor(r, folder, "output", i, &tensor));
        if (check_output(r, husk_graph_tensor(graph, HUSK_OUTPUTS, i), &tensor) != HUSK_OK) {
            hk_add_context("output %d", i);
            return hk_failure();
        }
    }
    return HUSK_OK;
}

static husk_graph *load_model(runner *r, const char *path) {
    husk_graph *graph = husk_load(r->device, path, NULL);
    if (!graph || !r->via) return graph;
    husk_status status = husk_save(graph, r->via, NULL);
    husk_graph_free(graph);
    return status == HUSK_OK ? husk_load(r->device, r->via, NULL) : NULL;
}

static husk_status run_case(runner *r, const char *folder, const char *model) {
    husk_graph *graph = load_model(r, model);
    husk_status status = graph ? HUSK_OK : hk_failure();
    for (int set = 0; status == HUSK_OK; set++) {
        char name[64];
        snprintf(name, sizeof name, "test_data_set_%d", set);
        const char *path = hk_path_join(&r->pool, folder, name);
        if (path && set > 0 && access(path, F_OK) != 0) break;
        status = path ? run_data_set(r, graph, path) : hk_failure();
    }
    husk_graph_free(graph);
    return status;
}

int main(int argc, char **argv) {
    bool has_via = argc == 4 && strcmp(argv[2], "--via") == 0;
    if (argc != 2 && !has_via) {
        fprintf(stderr,
                "usage: onnx_cases FOLDER [--via FILE.husk|FILE.onnx]   ($HUSK_DEVICE picks the device)\n");
        return 2;
    }
    runner r = {.device = husk_device_open(NULL), .via = has_via ? argv[3] : NULL};
    struct dirent **entries = NULL;
    int entry_count = r.device ? scandir(argv[1], &entries, NULL, alphasort) : 0, cases = 0, failures = 0;
    if (!r.device) fprintf(stderr, "%s\n", husk_last_error());
    for (int i = 0; i < entry_count; i++) {
        const char *folder = hk_path_join(&r.pool, argv[1], entries[i]->d_name);
        const char *model = folder ? hk_path_join(&r.pool, folder, "model.onnx") : NULL;
        if (entries[i]->d_name[0] != '.' && (!model || access(model, F_OK) == 0)) {
            cases++;
            if (!model || run_case(&r, folder, model) != HUSK_OK) {
                printf("FAIL %s: %s\n", entries[i]->d_name, husk_last_error());
                failures++;
            }
        }
        hk_pool_free(&r.pool);
        free(entries[i]);
    }
    free(entries);
    printf("%d of %d cases pass on %s\n", cases - failures, cases, husk_device_name(r.device));
    husk_device_free(r.device);
    return cases > 0 && failures == 0 ? 0 : 1;
}
