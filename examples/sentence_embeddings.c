/* Prints the embedding of a sentence that is given as token ids.
 * Usage: sentence_embeddings MODEL f32|q8_0|q4_0 ID...
 *
 * MODEL is onnx/model.onnx of Xenova/all-MiniLM-L6-v2 on Hugging Face, or with f32 a file that `husk convert`
 * made of it. "Hello world" is 101 7592 2088 102. */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_TOKENS 512
#define WIDTH 384

static husk_graph *open_model(husk_device *device, const char *path, const char *type) {
    husk_graph *model = husk_load(device, path, NULL);
    if (!model || strcmp(type, "f32") == 0) return model;
    husk_graph *small = husk_quantize_model(model, strcmp(type, "q8_0") == 0 ? HUSK_Q8_0 : HUSK_Q4_0, NULL);
    husk_graph_free(model);
    return small;
}

static bool write_row(husk_graph *model, const char *name, const int64_t *values, int count) {
    return husk_write_shaped(husk_find(model, name), HUSK_SHAPE(1, count), values,
                             (size_t)count * sizeof *values) == HUSK_OK;
}

/* One sentence has no padding, so all of its tokens count towards the mean. */
static bool embed(husk_graph *model, const int64_t *ids, int count, float *embedding) {
    int64_t ones[MAX_TOKENS], zeros[MAX_TOKENS] = {0};
    for (int i = 0; i < MAX_TOKENS; i++) ones[i] = 1;
    husk_tensor *mean = husk_mean(husk_find(model, "last_hidden_state"), HUSK_AXES(1));
    return write_row(model, "input_ids", ids, count) && write_row(model, "attention_mask", ones, count) &&
           write_row(model, "token_type_ids", zeros, count) &&
           husk_read(husk_l2_normalize(mean, -1, 1e-12f), embedding, sizeof(float[WIDTH])) == HUSK_OK;
}

int main(int argc, char **argv) {
    int64_t ids[MAX_TOKENS];
    int count = argc - 3;
    bool ok = count >= 1 && count <= MAX_TOKENS &&
              (strcmp(argv[2], "f32") == 0 || strcmp(argv[2], "q8_0") == 0 || strcmp(argv[2], "q4_0") == 0);
    for (int i = 0; ok && i < count; i++) {
        char *end;
        ids[i] = strtoll(argv[3 + i], &end, 10);
        ok = end != argv[3 + i] && *end == '\0' && ids[i] >= 0;
    }
    if (!ok) {
        fprintf(stderr, "usage: sentence_embeddings MODEL f32|q8_0|q4_0 ID... (up to %d ids)\n", MAX_TOKENS);
        return 2;
    }

    husk_device *device = husk_device_open(NULL);
    husk_graph *model = open_model(device, argv[1], argv[2]);
    float embedding[WIDTH];
    ok = model && embed(model, ids, count, embedding);
    for (int i = 0; ok && i < WIDTH; i++) printf("%.9g%c", embedding[i], i + 1 < WIDTH ? ' ' : '\n');
    if (!ok) fprintf(stderr, "sentence_embeddings: %s\n", husk_last_error());
    husk_graph_free(model);
    husk_device_free(device);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
