/* Husk as a tensor library: finds the nearest neighbours of a few queries among random points, and takes a
 * gradient of the result. */
#include <husk/husk.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { POINTS = 1000, FEATURES = 64, QUERIES = 3, NEIGHBOURS = 2 };

int main(void) {
    husk_device *device = husk_device_open(NULL);
    husk_graph *g = husk_graph_new(device, &(husk_graph_opts){.seed = 7});

    /* Ops only record. Each query is one of the points with some noise on it. */
    husk_tensor *points = husk_normal(g, HUSK_SHAPE(POINTS, FEATURES), 0, 1);
    husk_tensor *chosen = husk_input(g, "chosen", HUSK_I32, HUSK_SHAPE(QUERIES));
    husk_tensor *noise = husk_uniform(g, HUSK_SHAPE(QUERIES, FEATURES), -1, 1);
    husk_tensor *queries = husk_add(husk_gather_rows(points, chosen), noise);

    husk_tensor *cosines = husk_matmul(husk_l2_normalize(queries, 1, 1e-12f),
                                       husk_transpose(husk_l2_normalize(points, 1, 1e-12f), 0, 1));
    husk_tensor *indices = NULL;
    husk_tensor *best = husk_top_k(cosines, NEIGHBOURS, 1, &indices);
    husk_tensor *sensitivity = husk_l2_norm(husk_grad(best, queries, HUSK_MODE_EVAL), HUSK_AXES(1));

    /* Reading computes, here all three results with one plan. An earlier failure would show here too. */
    const int32_t rows[QUERIES] = {3, 141, 592};
    float cosine[QUERIES][NEIGHBOURS], slope[QUERIES];
    int64_t index[QUERIES][NEIGHBOURS];
    bool done =
        husk_write(chosen, rows, sizeof rows) == HUSK_OK &&
        husk_read_many(3, (husk_tensor *[]){best, indices, sensitivity}, (void *[]){cosine, index, slope},
                       (size_t[]){sizeof cosine, sizeof index, sizeof slope}) == HUSK_OK;
    for (int i = 0; done && i < QUERIES; i++) {
        printf("point %3d: nearest %3" PRId64 " (%.3f), then %3" PRId64 " (%.3f); gradient norm %.3f\n",
               (int)rows[i], index[i][0], cosine[i][0], index[i][1], cosine[i][1], slope[i]);
    }
    if (!done) fprintf(stderr, "tensors: %s\n", husk_last_error());

    husk_graph_free(g);
    husk_device_free(device);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
