#include "tool/husk/profile.h"

#include <stdlib.h>
#include <string.h>

#include "io/file.h"
#include "tool/husk/output.h"

static double billions_a_second(double amount, double seconds) {
    return seconds > 0 ? amount / seconds * 1e-9 : 0;
}

static json_t *launch_json(const hk_launch_profile *launch) {
    return json_pack("{so so so so so}", "kernel", text_json(launch->kernel), "layer",
                     text_json(launch->layer), "ms", real_json(launch->seconds * 1e3), "gflop_per_second",
                     real_json(billions_a_second(launch->flops, launch->seconds)), "gb_per_second",
                     real_json(billions_a_second(launch->bytes, launch->seconds)));
}

static void show_row(const hk_launch_profile *launch, double total_seconds, int layer_width) {
    show("%10.4f %6.1f%% %10.1f %8.1f  %-*s  %s\n", launch->seconds * 1e3,
         total_seconds > 0 ? 100 * launch->seconds / total_seconds : 0,
         billions_a_second(launch->flops, launch->seconds), billions_a_second(launch->bytes, launch->seconds),
         layer_width, launch->layer ? launch->layer : "", launch->kernel);
}

void show_profile(const hk_launch_profile *launches, int count) {
    hk_launch_profile total = {.kernel = "all launches"};
    int layer_width = (int)strlen("layer");
    for (int i = 0; i < count; i++) {
        total.seconds += launches[i].seconds;
        total.flops += launches[i].flops;
        total.bytes += launches[i].bytes;
        int width = launches[i].layer ? (int)strlen(launches[i].layer) : 0;
        if (width > layer_width) layer_width = width;
    }
    json_t *list = json_array();
    show("%4s%10s %7s %10s %8s  %-*s  %s\n", "#", "ms", "share", "GFLOP/s", "GB/s", layer_width, "layer",
         "kernel");
    for (int i = 0; i < count; i++) {
        show("%4d", i);
        show_row(&launches[i], total.seconds, layer_width);
        json_array_append_new(list, launch_json(&launches[i]));
    }
    show("%4s", "");
    show_row(&total, total.seconds, layer_width);
    show("\n");
    put("profile", list);
    put("flops", whole_json(total.flops));
}

bool write_trace(const char *path, const char *device, const hk_launch_profile *launches, int count) {
    json_t *events = json_pack("[{ss ss si s{so}}]", "ph", "M", "name", "process_name", "pid", 1, "args",
                               "name", text_json(device));
    for (int i = 0; i < count; i++) {
        double start = launches[i].start_seconds - launches[0].start_seconds;
        json_array_append_new(
            events, json_pack("{ss so si si so so so}", "ph", "X", "name", text_json(launches[i].kernel),
                              "pid", 1, "tid", 1, "ts", real_json(start * 1e6), "dur",
                              real_json(launches[i].seconds * 1e6), "args", launch_json(&launches[i])));
    }
    json_t *trace = json_pack("{so}", "traceEvents", events);
    char *text = json_dumps(trace, JSON_COMPACT | JSON_REAL_PRECISION(12));
    bool ok = text ? is_ok(hk_file_write(path, text, strlen(text))) : fail("out of memory");
    free(text);
    json_decref(trace);
    return ok;
}
