/* Q-learning with a target network, which trails the trained one as a moving average of its weights.
 *
 * An agent stands on one of five squares and steps left or right. Leaving on the right earns 1, and leaving
 * on the left nothing. With a discount of 0.9, going right is worth 0.66, 0.73, 0.81, 0.90 and 1.00. */
#include <husk/husk.h>
#include <stdio.h>

#define SQUARES 5
#define STEPS 1500

/* The worth of going left and of going right. */
static husk_tensor *worths(husk_tensor *squares) {
    husk_tensor *x =
        husk_embedding(squares, &(husk_embedding_opts){.name = "square", .count = SQUARES, .width = 8});
    return husk_dense(husk_tanh(x), &(husk_dense_opts){.name = "fc", .units = 2});
}

static husk_tensor *bellman_loss(husk_graph *g) {
    /* Each step draws new moves. A real agent would write those that it remembers to inputs. */
    husk_tensor *square = husk_random_int(g, HUSK_SHAPE(32), 0, SQUARES);
    husk_tensor *right = husk_random_int(g, HUSK_SHAPE(32), 0, 2), *one = husk_scalar(square, 1);
    husk_tensor *reached = husk_sub(husk_add(square, husk_add(right, right)), one);
    husk_tensor *next = husk_clamp(reached, 0, SQUARES - 1);
    husk_tensor *reward = husk_cast(husk_gt(reached, next), HUSK_F32);

    /* The target network is a copy with weights of its own, which looks at the next square. */
    husk_tensor *now = worths(square);
    husk_copy_opts copy = {
        .replace_count = 1, .replace = &square, .with = &next, .own_variables = true, .prefix = "target"};
    husk_tensor *future = husk_scale(0.9, husk_max(husk_copy_subgraph(g, now, &copy), HUSK_AXES(1)));

    husk_tensor *chosen = husk_sum(husk_mul(now, husk_one_hot(right, 2)), HUSK_AXES(1));
    return husk_mse_loss(chosen, husk_where(husk_eq(reached, next), future, reward), NULL);
}

int main(void) {
    husk_device *device = husk_device_open(NULL);
    husk_graph *g = husk_graph_new(device, NULL);
    husk_trainer_opts opts = {.optimizer = husk_adam(0.01),
                              .schedule = {.kind = HUSK_SCHEDULE_COSINE, .updates = STEPS},
                              .freeze = "target"};
    husk_trainer *trainer = husk_trainer_new(bellman_loss(g), &opts);
    husk_average *target = trainer ? husk_average_new(g, g, &(husk_pairing){.to_prefix = "target"}) : NULL;

    bool ok = target != NULL;
    for (int step = 0; ok && step < STEPS; step++)
        ok = husk_trainer_step(trainer) == HUSK_OK && husk_average_update(target, 0.02) == HUSK_OK;

    float worth[SQUARES][2];
    ok = ok && husk_read(worths(husk_arange(g, HUSK_I32, 0, SQUARES, 1)), worth, sizeof worth) == HUSK_OK;
    for (int i = 0; ok && i < SQUARES; i++)
        printf("square %d: left %.2f, right %.2f\n", i + 1, worth[i][0], worth[i][1]);
    if (!ok) fprintf(stderr, "target_network: %s\n", husk_last_error());
    husk_average_free(target);
    husk_trainer_free(trainer);
    husk_graph_free(g);
    husk_device_free(device);
    return !ok;
}
