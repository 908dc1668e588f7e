/* Whether time and memory stay flat in the loops of a long-lived program, on $HUSK_DEVICE.
 *
 *     long_running [TURNS]     each loop runs that many turns, and then goes on to ten times as many; 2,000
 * by default
 *
 * It prints the processor time of a turn, and how far the process's resident memory has grown since the first
 * turn. */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "core/base/memory.h"

#define LONGEST 10000000 /* floats: 40 MB */

typedef husk_status (*turn_fn)(husk_tensor *x, int turn);

static husk_status record_and_read(husk_tensor *x, int turn) {
    float sum;
    return husk_read(husk_sum(husk_add(x, husk_scalar(x, turn + 2)), HUSK_ALL_AXES), &sum, sizeof sum);
}

static husk_status record_and_rewind(husk_tensor *x, int turn) {
    int64_t mark = husk_graph_mark(husk_tensor_graph(x));
    HK_TRY(record_and_read(x, turn));
    return husk_graph_rewind(husk_tensor_graph(x), mark);
}

static husk_status new_trainer(husk_tensor *x, int turn) {
    husk_graph *graph = husk_tensor_graph(x);
    if (turn == 0)
        husk_name(husk_mse_loss(husk_parameter(graph, "w", HUSK_SHAPE(4), HUSK_ONES), x, NULL), "loss");
    husk_trainer *trainer = husk_trainer_new(husk_find(graph, "loss"), NULL);
    husk_status status = husk_trainer_step(trainer);
    husk_trainer_free(trainer);
    return status;
}

static husk_status square_at_new_length(husk_tensor *x, int turn) {
    static float values[LONGEST];
    size_t bytes = sizeof values - (size_t)turn * sizeof(float);
    if (turn == 0) husk_name(husk_square(x), "square");
    HK_TRY(husk_write(x, values, bytes));
    return husk_read(husk_find(husk_tensor_graph(x), "square"), values, bytes);
}

/* 0 where the system has no /proc. */
static double resident_megabytes(void) {
    char line[128] = "", *rest = line;
    FILE *file = fopen("/proc/self/statm", "r");
    if (file && fgets(line, sizeof line, file)) (void)strtol(line, &rest, 10);
    if (file) fclose(file);
    return 1e-6 * (double)strtol(rest, NULL, 10) * (double)sysconf(_SC_PAGESIZE);
}

static husk_status run_turns(husk_tensor *x, turn_fn take_turn, int turns) {
    HK_TRY(husk_write(x, (const float[]){1, 2, 3, 4}, 4 * sizeof(float)));
    HK_TRY(take_turn(x, 0));
    double first_megabytes = resident_megabytes();
    for (int turn = 1, end = turns; end <= 10 * turns; end *= 10) {
        clock_t start = clock();
        int first = turn;
        for (; turn <= end; turn++) HK_TRY(take_turn(x, turn));
        printf(" %7d %10.1f %8.1f", end, 1e6 * (double)(clock() - start) / CLOCKS_PER_SEC / (turn - first),
               resident_megabytes() - first_megabytes);
    }
    printf(" %10.0f %10.0f\n", resident_megabytes(),
           1e-6 * (double)husk_device_peak_bytes(husk_graph_device(husk_tensor_graph(x))));
    return HUSK_OK;
}

int main(int argc, char **argv) {
    int turns = argc > 1 ? (int)hk_min(hk_max(strtol(argv[1], NULL, 10), 1), 50000) : 2000;
    const struct {
        const char *name;
        turn_fn take_turn;
        int turns;
    } loops[] = {{"record, read, rewind", record_and_rewind, turns},
                 {"trainer, step, free", new_trainer, turns},
                 {"record, read", record_and_read, turns},
                 {"square 40 MB", square_at_new_length, 12}};
    husk_device *device = husk_device_open(NULL);
    printf("%s\n%-21s %7s %10s %8s %7s %10s %8s %10s %10s\n", husk_device_name(device), "loop", "turns",
           "us a turn", "MB more", "turns", "us a turn", "MB more", "process MB", "device MB");
    husk_status status = HUSK_OK;
    for (int i = 0; i < HK_COUNT(loops) && status == HUSK_OK; i++) {
        husk_graph *graph = husk_graph_new(device, NULL);
        printf("%-21s", loops[i].name);
        status = run_turns(husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY)), loops[i].take_turn,
                           loops[i].turns);
        husk_graph_free(graph);
    }
    if (status != HUSK_OK) fprintf(stderr, "%s\n", husk_last_error());
    husk_device_free(device);
    return status != HUSK_OK;
}
