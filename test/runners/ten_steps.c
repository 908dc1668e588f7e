/* Husk's half of tool/crosscheck/optimizers.py. Usage: ten_steps FOLDER
 * Trains a small residual network on x.npy and y.npy there, for each optimizer from the same start, and
 * writes start.safetensors and NAME.safetensors. */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>

#define BATCH 16

typedef struct variant {
    const char *name;
    husk_fit_opts opts;
} variant;

static husk_tensor *conv_norm(husk_tensor *x, const char *conv, const char *norm, int filters, int size,
                              int stride) {
    x = husk_conv2d(x, &(husk_conv2d_opts){.name = conv,
                                           .filters = filters,
                                           .kernel = {size, size},
                                           .stride = {stride, stride},
                                           .padding = {size / 2, size / 2},
                                           .no_bias = true});
    return husk_batch_norm(x, &(husk_norm_opts){.name = norm});
}

static husk_graph *new_network(husk_device *device) {
    husk_graph *net = husk_graph_new(device, &(husk_graph_opts){.seed = 1, .precision = HUSK_PRECISION_FP32});
    husk_tensor *x = husk_input(net, "image", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 3, 12, 12));
    x = husk_tanh(conv_norm(x, "conv1", "bn1", 8, 3, 1));
    husk_tensor *y = husk_tanh(conv_norm(x, "conv2", "bn2", 16, 3, 2));
    y = conv_norm(y, "conv3", "bn3", 16, 3, 1);
    x = husk_tanh(husk_add(y, conv_norm(x, "conv4", "bn4", 16, 1, 2)));
    husk_output(husk_dense(husk_mean(x, HUSK_AXES(2, 3)), &(husk_dense_opts){.name = "fc", .units = 5}),
                "logits");
    return net;
}

static bool train_and_save(husk_device *device, husk_dataset *data, const char *folder, variant own) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.safetensors", folder, own.name);
    own.opts.batch = BATCH;
    own.opts.no_shuffle = true;
    own.opts.optimizer.epsilon = 1e-4;
    if (own.opts.schedule.kind == HUSK_SCHEDULE_DEFAULT) own.opts.schedule.kind = HUSK_SCHEDULE_CONSTANT;
    husk_graph *net = new_network(device);
    bool trains = own.opts.optimizer.kind != HUSK_OPTIMIZER_DEFAULT;
    bool ok = (!trains || husk_fit(net, data, &own.opts) == HUSK_OK) && husk_save(net, path, NULL) == HUSK_OK;
    husk_graph_free(net);
    return ok;
}

int main(int argc, char **argv) {
    const char *folder = argc > 1 ? argv[1] : ".";
    husk_optimizer nesterov = husk_sgd(0.01, 0.9), adamw = husk_adamw(1e-3);
    nesterov.nesterov = true;
    nesterov.weight_decay = 0.01;
    adamw.weight_decay = 0.1;
    husk_optimizer muon = husk_muon(1e-3), fixed = husk_muon(0.02);
    muon.weight_decay = 0.1;
    fixed.fixed_norm = true;
    fixed.momentum = 0.6;
    fixed.weight_decay = 0;
    fixed.newton_schulz_steps = 3;
    const husk_group filters = {
        .pattern = "conv*", .optimizer = &fixed, .schedule = &(husk_schedule){.kind = HUSK_SCHEDULE_LINEAR}};
    const variant variants[] = {
        {"start", {0}},
        {"sgd", {.optimizer = husk_sgd(0.01, 0)}},
        {"momentum", {.optimizer = husk_sgd(0.01, 0.9)}},
        {"nesterov", {.optimizer = nesterov}},
        {"adagrad", {.optimizer = husk_adagrad(1e-3)}},
        {"rmsprop", {.optimizer = husk_rmsprop(1e-3)}},
        {"adam", {.optimizer = husk_adam(1e-3)}},
        {"adamw", {.optimizer = adamw}},
        {"one_cycle", {.optimizer = adamw, .schedule.kind = HUSK_SCHEDULE_ONE_CYCLE}},
        {"accumulate_clip", {.optimizer = husk_sgd(0.01, 0.9), .accumulate = 2, .clip_norm = 0.1}},
        {"muon", {.optimizer = muon}},
        {"muon_group", {.optimizer = nesterov, .groups = &filters, .group_count = 1}},
        {"ema", {.optimizer = husk_sgd(0.01, 0.9), .ema = 0.4}},
    };
    husk_device *device = husk_device_open(NULL);
    husk_dataset *data = device ? husk_dataset_open(folder, NULL) : NULL;
    bool ok = data != NULL;
    for (size_t i = 0; ok && i < sizeof variants / sizeof *variants; i++)
        ok = train_and_save(device, data, folder, variants[i]);
    if (ok)
        printf("%s\n", husk_device_name(device));
    else
        fprintf(stderr, "ten_steps: %s\n", husk_last_error());
    husk_dataset_free(data);
    husk_device_free(device);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
