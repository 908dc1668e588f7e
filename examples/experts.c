/* Trains a mixture-of-experts layer to compute |x|, with a loss that keeps every expert in use.
 * Usage: experts [STEPS] */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>

#define TOKENS 64
#define WIDTH 4
#define EXPERTS 4

int main(int argc, char **argv) {
    int64_t steps = argc > 1 ? strtol(argv[1], NULL, 10) : 300;
    husk_device *device = husk_device_open(NULL);
    husk_graph *g = husk_graph_new(device, &(husk_graph_opts){.seed = 1});

    husk_tensor *x = husk_normal(g, HUSK_SHAPE(TOKENS, WIDTH), 0, 1), *logits = NULL;
    husk_tensor *y =
        husk_experts(x, &(husk_experts_opts){.experts = EXPERTS, .top_k = 2, .hidden = 8, .logits = &logits});
    husk_tensor *error = husk_mean(husk_square(husk_sub(y, husk_abs(x))), HUSK_ALL_AXES);

    /* The sum of the squared shares is least when they are equal. */
    husk_tensor *shares = husk_mean(husk_softmax(logits, -1), HUSK_AXES(0));
    husk_tensor *loss = husk_add(error, husk_scale(0.1f, husk_dot(shares, shares)));
    husk_trainer *trainer = husk_trainer_new(loss, &(husk_trainer_opts){.optimizer = husk_adam(2e-2)});

    float before = 0, after = 0, share[EXPERTS];
    bool ok = trainer && husk_read(error, &before, sizeof before) == HUSK_OK;
    for (int64_t i = 0; ok && i < steps; i++) ok = husk_trainer_step(trainer) == HUSK_OK;
    ok = ok && husk_read(error, &after, sizeof after) == HUSK_OK &&
         husk_read(shares, share, sizeof share) == HUSK_OK;
    if (ok) printf("the squared error fell from %.3f to %.3f\n", before, after);
    for (int e = 0; ok && e < EXPERTS; e++) printf("expert %d has a share of %.2f\n", e, share[e]);
    if (!ok) fprintf(stderr, "experts: %s\n", husk_last_error());

    husk_trainer_free(trainer);
    husk_graph_free(g);
    husk_device_free(device);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
