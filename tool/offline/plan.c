/* Plans a step for a GPU that is absent, and prints its launches and their sources as JSON.
 *
 *     offline_plan GPU MODEL [the options of husk bench]
 *
 * tool/offline/compile.py gives those sources to the vendor's compiler. */
#include <stdlib.h>
#include <string.h>

#include "device/opencl/compile.h"
#include "device/opencl/runtime/executable.h"
#include "device/reference/reference.h"
#include "tool/husk/session.h"
#include "tool/offline/gpus.h"

static json_t *launch_json(const hk_cl_device *device, const hk_cl_command *launch) {
    size_t group_size = launch->local[0] * launch->local[1] * launch->local[2];
    size_t items = launch->global[0] * launch->global[1] * launch->global[2];
    const char *source = launch->source.text;
    return json_pack("{so so sI sI sf sf ss+ so}", "kernel", text_json(launch->name), "layer",
                     text_json(launch->layer), "group_size", (json_int_t)group_size, "groups",
                     (json_int_t)(group_size ? items / group_size : 0), "flops", launch->flops, "bytes",
                     launch->bytes, "options", device->build_options,
                     source ? hk_cl_language_for(device, source) : "", "source", text_json(source));
}

/* The step is the last thing that is planned, so its launches are the ones that stay. */
static husk_status emit_and_list(husk_device *device, hk_program *program, hk_executable **executable) {
    HK_TRY(hk_cl_emit(device, program, executable));
    const hk_cl_executable *emitted = (const hk_cl_executable *)*executable;
    json_t *launches = json_array();
    for (int i = 0; i < emitted->command_count; i++)
        json_array_append_new(launches, launch_json(emitted->device, &emitted->commands[i]));
    put("launches", launches);
    put("precision", text_json(husk_precision_name(program->precision)));
    return HUSK_OK;
}

static husk_status refuse_to_run(hk_executable *executable, const hk_bindings *bindings) {
    (void)executable, (void)bindings;
    return hk_fail(HUSK_ERR_UNSUPPORTED, "this model computes its shapes, which an absent GPU cannot do");
}

/* Its memory is that of a reference device, which also frees it. */
static husk_device *open_absent(const absent_gpu *gpu) {
    static const hk_executor planner = {
        .compile = emit_and_list, .bind = refuse_to_run, .destroy = hk_cl_destroy};
    husk_device *host = hk_reference_open();
    hk_cl_device *device = host ? hk_alloc(1, sizeof *device) : NULL;
    if (device) memcpy(&device->base, host, sizeof *host);
    husk_device_free(host);
    if (!device) return NULL;
    device->base.executor = &planner;
    pthread_mutex_init(&device->program_lock, NULL);
    husk_device_info *info = &device->base.info;
    snprintf(info->name, sizeof info->name, "%s", gpu->name);
    info->kind = HUSK_DEVICE_GPU;
    info->compute_units = gpu->compute_units;
    if (hk_cl_heed_report(device, &gpu->report) == HUSK_OK) return &device->base;
    husk_device_free(&device->base);
    return NULL;
}

static bool plan(session *s, const absent_gpu *gpu, int count, char **words) {
    static const command bench = {BENCH, "bench", "MODEL", "", 1, 1, NULL};
    if (!parse_arguments(&bench, count, words, &s->args)) return false;
    if (!is_made(s->device = open_absent(gpu))) return false;
    return open_model(s) && rehearse_bench(s, !s->args.infer);
}

int main(int argc, char **argv) {
    const absent_gpu *gpu = absent_gpus;
    while (gpu->target && (argc < 3 || strcmp(gpu->target, argv[1]) != 0)) gpu++;
    if (!gpu->target) {
        fprintf(stderr, "usage: offline_plan GPU MODEL [the options of husk bench]\nThe GPUs are:\n");
        for (gpu = absent_gpus; gpu->target; gpu++) fprintf(stderr, "  %-8s %s\n", gpu->target, gpu->example);
        return 2;
    }
    setenv("HUSK_STRICT", "1", 0);
    output_start(true);
    session s = {0};
    plan(&s, gpu, argc - 2, argv + 2);
    int status = output_finish(true);
    husk_graph_free(s.model);
    husk_graph_free(s.weights);
    husk_device_free(s.device);
    return status;
}
