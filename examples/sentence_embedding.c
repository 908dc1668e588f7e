/* Embeds a sentence with the ONNX file of Xenova/all-MiniLM-L6-v2, or another BERT, in fp32 and in Q8_0.
 * Prints the two embeddings side by side, and their cosine on standard error.
 * Usage: sentence_embedding MODEL TOKEN_ID...     ("hello world" is 101 7592 2088 102) */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_TOKENS 512
#define MAX_WIDTH 4096

static bool write_row(husk_graph *model, const char *name, const int64_t *values, int count) {
    return husk_write_shaped(husk_find(model, name), HUSK_SHAPE(1, count), values, count * sizeof *values) ==
           HUSK_OK;
}

/* The mean over the tokens, scaled to a length of 1. Returns the width, or 0 on failure. */
static int64_t embed(husk_graph *model, const int64_t *ids, int count, float *embedding) {
    int64_t ones[MAX_TOKENS], zeros[MAX_TOKENS] = {0};
    for (int i = 0; i < count; i++) ones[i] = 1;
    if (!write_row(model, "input_ids", ids, count) || !write_row(model, "attention_mask", ones, count) ||
        !write_row(model, "token_type_ids", zeros, count))
        return 0;
    husk_tensor *mean = husk_mean(husk_graph_tensor(model, HUSK_OUTPUTS, 0), HUSK_AXES(1));
    husk_tensor *unit = husk_l2_normalize(mean, -1, 1e-12f);
    husk_shape shape;
    if (husk_resolve_shape(unit, &shape) != HUSK_OK) return 0;
    int64_t width = husk_shape_count(shape) < MAX_WIDTH ? husk_shape_count(shape) : MAX_WIDTH;
    return husk_read(unit, embedding, width * sizeof *embedding) == HUSK_OK ? width : 0;
}

int main(int argc, char **argv) {
    int count = argc - 2;
    if (count < 1 || count > MAX_TOKENS) {
        fprintf(stderr, "usage: sentence_embedding MODEL TOKEN_ID..., with at most %d tokens\n", MAX_TOKENS);
        return 2;
    }
    int64_t ids[MAX_TOKENS];
    for (int i = 0; i < count; i++) ids[i] = strtol(argv[i + 2], NULL, 10);

    static float exact[MAX_WIDTH], rounded[MAX_WIDTH];
    husk_device *device = husk_device_open(NULL);
    husk_graph *model = husk_load(device, argv[1], NULL);
    husk_graph *small = husk_quantize_model(model, HUSK_Q8_0, NULL);
    int64_t width = small && embed(model, ids, count, exact) ? embed(small, ids, count, rounded) : 0;

    double cosine = 0;
    for (int64_t i = 0; i < width; i++) {
        printf("%10.7f %10.7f\n", exact[i], rounded[i]);
        cosine += exact[i] * rounded[i];
    }
    if (width)
        fprintf(stderr, "cosine of fp32 and q8_0: %.5f\n", cosine);
    else
        fprintf(stderr, "sentence_embedding: %s\n", husk_last_error());
    husk_graph_free(small);
    husk_graph_free(model);
    husk_device_free(device);
    return width ? EXIT_SUCCESS : EXIT_FAILURE;
}
