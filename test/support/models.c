#include "test/support/models.h"

#include "core/compiler/program.h"
#include "test/support/fuzzing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define PREAMBLE_BYTES 24
#define SMALL_ELEMENTS 20000

husk_graph *try_load(const char *path) {
    husk_device *device = husk_device_open("reference");
    husk_graph *graph = husk_load(device, path, NULL);
    husk_device_free(device);
    return graph;
}

husk_graph *must_load(const char *path) {
    husk_graph *graph = try_load(path);
    assert_ok(status_of(graph));
    return graph;
}

static husk_tensor *stored_beside(const husk_graph *source, const char *kind, const char *name) {
    char full[128];
    snprintf(full, sizeof full, "%s.%s", kind, name);
    husk_tensor *stored = husk_find(source, full);
    assert_ok(status_of(stored));
    return stored;
}

void write_given_inputs(husk_graph *graph, const husk_graph *source) {
    for (int i = 0; i < husk_graph_count(graph, HUSK_INPUTS); i++) {
        husk_tensor *given = stored_beside(source, "given", husk_graph_tensor_name(graph, HUSK_INPUTS, i));
        int64_t count;
        void *values = read_all(given, &count);
        assert_ok(husk_write_shaped(husk_graph_tensor(graph, HUSK_INPUTS, i), husk_tensor_shape(given),
                                    values, (size_t)count * husk_dtype_size(husk_tensor_dtype(given))));
        free(values);
    }
}

void assert_expected_outputs(husk_graph *graph, const husk_graph *source) {
    assert_true(husk_graph_count(graph, HUSK_OUTPUTS) > 0);
    for (int i = 0; i < husk_graph_count(graph, HUSK_OUTPUTS); i++) {
        const char *name = husk_graph_tensor_name(graph, HUSK_OUTPUTS, i);
        /* The output's name stands where a failure's file would. */
        check_agree(husk_graph_tensor(graph, HUSK_OUTPUTS, i), stored_beside(source, "expected", name), 1e-5,
                    name, i);
    }
}

void reseal_checkpoint(uint8_t *data, size_t size) {
    uint64_t length;
    if (size < PREAMBLE_BYTES) return;
    memcpy(&length, data + 16, sizeof length);
    if (length > size - PREAMBLE_BYTES) return;
    uint32_t checksum = (uint32_t)crc32_z(0, data + PREAMBLE_BYTES, length);
    memcpy(data + 12, &checksum, sizeof checksum);
}

static bool write_zeros(husk_graph *graph) {
    static const int64_t zeros[SMALL_ELEMENTS];
    for (int i = 0; i < husk_graph_count(graph, HUSK_INPUTS); i++) {
        husk_tensor *input = husk_graph_tensor(graph, HUSK_INPUTS, i);
        husk_shape shape = input->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = shape.dims[axis] < 0 ? 2 : shape.dims[axis];
        int64_t count = husk_shape_count(shape);
        if (count < 0 || count > SMALL_ELEMENTS ||
            husk_write_shaped(input, shape, zeros, (size_t)count * husk_dtype_size(input->dtype)) != HUSK_OK)
            return false;
    }
    return true;
}

/* A valid model may ask for any amount of work, so its size is looked at before and after lowering. */
static bool is_small(const husk_graph *graph) {
    for (int i = 0; i < graph->node_count; i++) {
        const husk_tensor *node = graph->nodes[i];
        double elements = 1;
        for (int axis = 0; axis < node->shape.rank; axis++)
            elements *= (double)hk_max(node->shape.dims[axis], 1);
        if (elements > SMALL_ELEMENTS) return false;
    }
    return true;
}

static void run_if_small(husk_tensor *output) {
    static int64_t result[SMALL_ELEMENTS];
    hk_program program = {0};
    hk_request request = {.outputs = &(hk_output){output, NULL}, .output_count = 1};
    if (hk_program_lower(output->graph, &request, &program) != HUSK_OK) return;
    size_t bytes = (size_t)hk_count(program.outputs[0].tensor) * husk_dtype_size(output->dtype);
    bool small = is_small(program.graph);
    hk_program_free(&program);
    if (small && husk_read(output, result, bytes) != HUSK_OK && !husk_last_error()[0]) abort();
}

int fuzz_model(const uint8_t *data, size_t size) {
    husk_graph *graph = try_load(fuzz_file("model", data, size));
    if (!graph) {
        if (husk_last_status() == HUSK_OK || !husk_last_error()[0]) abort();
        return 0;
    }
    if (is_small(graph) && write_zeros(graph))
        for (int i = 0; i < husk_graph_count(graph, HUSK_OUTPUTS); i++)
            run_if_small(husk_graph_tensor(graph, HUSK_OUTPUTS, i));
    husk_save(graph, fuzz_file("exported.onnx", data, 0), NULL);
    husk_graph_free(graph);
    return 1;
}

int fuzz_checkpoint(const uint8_t *data, size_t size) {
    uint8_t *sealed = malloc(size + 1);
    if (!sealed) abort();
    memcpy(sealed, data, size);
    reseal_checkpoint(sealed, size);
    int accepted = fuzz_model(sealed, size);
    free(sealed);
    return accepted;
}

int fuzz_gguf(const uint8_t *data, size_t size) {
    husk_gguf *gguf = husk_gguf_open(fuzz_file("listed.gguf", data, size));
    const char *path = fuzz_file("copy.gguf", data, 0);
    if (gguf && husk_gguf_save(gguf, path) == HUSK_OK) {
        husk_gguf *copy = husk_gguf_open(path);
        if (!copy || husk_gguf_key_count(copy) != husk_gguf_key_count(gguf)) abort();
        husk_gguf_free(copy);
    }
    husk_gguf_free(gguf);
    return fuzz_model(data, size);
}
