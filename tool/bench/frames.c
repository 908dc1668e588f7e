/* How long a frame of inference waits while another thread builds kernels for the same device.
 *
 *     frames [no-helpers]
 *
 * Run it with empty caches: XDG_CACHE_HOME=$(mktemp -d) frames */
#include <husk/husk.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "core/base/clock.h"
#include "core/base/error.h"

#define QUIET_SECONDS 2

static atomic_bool is_done;

static husk_tensor *new_network(husk_device *device, const char *name) {
    husk_graph *graph = husk_graph_new(device, NULL);
    return husk_network(husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 3, 32, 32)), name, 10);
}

static husk_status run_frame(husk_tensor *y) {
    static const float picture[3 * 32 * 32];
    float scores[10];
    HK_TRY(husk_write(husk_find(husk_tensor_graph(y), "x"), picture, sizeof picture));
    return husk_read(y, scores, sizeof scores);
}

static void *start_second_network(void *y) {
    if (run_frame(y) != HUSK_OK) fprintf(stderr, "%s\n", husk_last_error());
    is_done = true;
    return NULL;
}

/* Until the other thread is done, or for `seconds`. */
static husk_status time_frames(husk_tensor *y, const char *label, double seconds) {
    double start = hk_seconds(), longest = 0;
    int frames = 0;
    for (; !is_done && hk_seconds() - start < seconds; frames++) {
        double before = hk_seconds();
        HK_TRY(run_frame(y));
        longest = fmax(longest, hk_seconds() - before);
    }
    printf("%-24s %6d frames in %5.1f s, the longest %7.1f ms\n", label, frames, hk_seconds() - start,
           1e3 * longest);
    return HUSK_OK;
}

static husk_status compare(husk_tensor *first, husk_tensor *second) {
    HK_TRY(run_frame(first));
    HK_TRY(time_frames(first, "alone", QUIET_SECONDS));
    husk_kernel_stats before, after;
    husk_device *device = husk_graph_device(husk_tensor_graph(first));
    HK_TRY(husk_get_kernel_stats(device, &before));
    pthread_t thread;
    if (pthread_create(&thread, NULL, start_second_network, second) != 0)
        return hk_fail(HUSK_ERR_MEMORY, "no thread can be started");
    husk_status status = time_frames(first, "while resnet20 starts", INFINITY);
    pthread_join(thread, NULL);
    HK_TRY(husk_get_kernel_stats(device, &after));
    printf("%lld programs were built meanwhile on %s\n",
           (long long)(after.programs_built - before.programs_built), husk_device_name(device));
    return status;
}

int main(int argc, char **argv) {
    (void)argv;
    husk_set_build_opts(&(husk_build_opts){.no_helpers = argc > 1});
    husk_device *device = husk_device_open(NULL);
    husk_tensor *first = new_network(device, "lenet"), *second = new_network(device, "resnet20");
    husk_status status = first && second ? compare(first, second) : husk_last_status();
    if (status != HUSK_OK) fprintf(stderr, "%s\n", husk_last_error());
    husk_graph_free(husk_tensor_graph(first));
    husk_graph_free(husk_tensor_graph(second));
    husk_device_free(device);
    return status != HUSK_OK;
}
