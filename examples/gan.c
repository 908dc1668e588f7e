/* A small GAN with two trainers in a loop of its own: it learns to draw points around (2, -1).
 * Usage: gan [STEPS] */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>

#define BATCH 64

static husk_tensor *two_layers(husk_tensor *x, const char *hidden, const char *last, int units) {
    x = husk_tanh(husk_dense(x, &(husk_dense_opts){.name = hidden, .units = 16}));
    return husk_dense(x, &(husk_dense_opts){.name = last, .units = units});
}

/* The loss for calling these points real (1) or fake (0). Every use shares the critic's parameters. */
static husk_tensor *judged(husk_tensor *points, double answer) {
    husk_tensor *logits = two_layers(points, "critic.hidden", "critic.out", 1);
    return husk_bce_with_logits(logits, husk_scalar(logits, answer), NULL);
}

int main(int argc, char **argv) {
    int64_t steps = argc > 1 ? strtol(argv[1], NULL, 10) : 1000;
    husk_device *device = husk_device_open(NULL);
    husk_graph *g = husk_graph_new(device, &(husk_graph_opts){.seed = 1});

    /* Each step draws new values for both random tensors. */
    husk_tensor *centre = husk_constant(g, HUSK_F32, HUSK_SHAPE(2), (float[]){2, -1}, sizeof(float[2]));
    husk_tensor *real = husk_add(centre, husk_normal(g, HUSK_SHAPE(BATCH, 2), 0, 0.5f));
    husk_tensor *fake =
        two_layers(husk_normal(g, HUSK_SHAPE(BATCH, 4), 0, 1), "artist.hidden", "artist.out", 2);

    husk_trainer_opts opts = {.optimizer = husk_adam(2e-2),
                              .schedule = {.kind = HUSK_SCHEDULE_COSINE, .updates = steps},
                              .only = "critic"};
    opts.optimizer.momentum = 0; /* with it, the two would chase each other in circles */
    husk_trainer *critic = husk_trainer_new(husk_add(judged(real, 1), judged(fake, 0)), &opts);
    opts.only = "artist";
    opts.optimizer.rate = 3e-3;
    husk_trainer *artist = critic ? husk_trainer_new(judged(fake, 1), &opts) : NULL;

    bool ok = artist != NULL;
    for (int64_t i = 0; ok && i < steps; i++)
        ok = husk_trainer_step(critic) == HUSK_OK && husk_trainer_step(artist) == HUSK_OK;

    float mean[2], loss = 0;
    ok = ok && husk_trainer_loss(critic, &loss) == HUSK_OK &&
         husk_read(husk_mean(fake, HUSK_AXES(0)), mean, sizeof mean) == HUSK_OK;
    if (ok)
        printf("points around (%.2f, %.2f); the critic's loss is %.2f, and 1.39 is a coin toss\n", mean[0],
               mean[1], loss);
    else
        fprintf(stderr, "gan: %s\n", husk_last_error());

    husk_trainer_free(artist);
    husk_trainer_free(critic);
    husk_graph_free(g);
    husk_device_free(device);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
