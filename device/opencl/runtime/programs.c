#include "device/opencl/runtime/programs.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "core/base/clock.h"
#include "core/runtime/build_settings.h"
#include "core/runtime/kernel_stats.h"
#include "device/opencl/runtime/build_queue.h"
#include "device/opencl/runtime/nvidia.h"
#include "device/opencl/runtime/prepared.h"
#include "kernels/runtime/prelude.cl.h"

#define MAX_CACHED_PROGRAMS 1024
/* How long a request to stop may go unnoticed. */
#define LOOK_SECONDS 0.05

void hk_cl_start_source(const hk_cl_device *device, bool long_indices, hk_text *source) {
    const hk_cl_hardware *hardware = &device->hardware;
    const char *index_type = long_indices ? "long" : "int";
    hk_text_printf(source,
                   "#define FAMILY_CPU %d\n#define NVIDIA_SM %d\n#define SUBGROUPS %d\ntypedef %s "
                   "idx;\ntypedef u%s uidx;\n%s\n",
                   hardware->family == HK_CL_CPU, hardware->nvidia_sm, (int)hardware->subgroups, index_type,
                   index_type, kernel_runtime_prelude);
}

husk_status hk_cl_open_programs(hk_cl_device *device) {
    device->builds = hk_alloc(1, sizeof *device->builds);
    if (!device->builds) return HUSK_ERR_MEMORY;
    device->builds->opts = hk_build_opts();
    device->builds->feeder_limit = -1;
    pthread_cond_init(&device->builds->changed, NULL);
    return HUSK_OK;
}

void hk_cl_close_programs(hk_cl_device *device) {
    hk_cl_build_queue *queue = device->builds;
    if (!queue) return;
    hk_cl_dismiss_helpers(device);
    for (int i = 0; i < queue->count; i++) hk_cl_program_free(queue->programs[i]);
    pthread_cond_destroy(&queue->changed);
    free(queue->programs);
    free(queue);
}

/* --- The table, under the lock ------------------------------------------------------------------------- */

static hk_cl_program *find_or_add(hk_cl_build_queue *queue, const hk_cl_source *source) {
    size_t length = strlen(source->text);
    uint64_t hash = XXH3_64bits(source->text, length);
    for (int i = 0; i < queue->count; i++) {
        hk_cl_program *known = queue->programs[i];
        if (known->hash == hash && strcmp(known->source, source->text) == 0) return known;
    }
    if (!hk_reserve(&queue->programs, &queue->capacity, queue->count + 1, sizeof(hk_cl_program *)))
        return NULL;
    char *text = hk_strdup(source->text);
    hk_cl_program *program = text ? hk_alloc(1, sizeof *program) : NULL;
    if (!program) {
        free(text);
        return NULL;
    }
    *program =
        (hk_cl_program){.source = text, .length = length, .hash = hash, .is_custom = source->is_custom};
    return queue->programs[queue->count++] = program;
}

/* Drops failures, so that they are tried again; builds that nobody wants any more; and the oldest of too many
 * programs, whose kernels keep them alive. */
static void tidy(hk_cl_build_queue *queue) {
    int kept = 0, excess = queue->count - MAX_CACHED_PROGRAMS;
    for (int i = 0; i < queue->count; i++) {
        hk_cl_program *program = queue->programs[i];
        bool is_held = program->waiters > 0 || program->state == HK_CL_BUILDING;
        bool is_of_use =
            program->state == HK_CL_DONE ? program->built && excess-- <= 0 : program->is_wanted_later;
        if (is_held || is_of_use)
            queue->programs[kept++] = program;
        else
            hk_cl_program_free(program);
    }
    queue->count = kept;
}

static int count_unfinished(const hk_cl_batch *batch) {
    int count = 0;
    for (int i = 0; i < batch->count; i++) {
        int first = 0;
        while (batch->programs[first] != batch->programs[i]) first++;
        count += first == i && batch->programs[i] && batch->programs[i]->state != HK_CL_DONE;
    }
    return count;
}

/* Fills the batch, loads what the caches have, and queues the rest. It lets go of the lock meanwhile. */
static husk_status gather(hk_cl_device *device, const hk_cl_source *sources, int count, hk_cl_batch *batch) {
    *batch = (hk_cl_batch){device, hk_alloc((size_t)count, sizeof(hk_cl_program *)), 0};
    if (!batch->programs) return HUSK_ERR_MEMORY;
    for (; batch->count < count; batch->count++) {
        if (!sources[batch->count].text) continue;
        hk_cl_program *program = find_or_add(device->builds, &sources[batch->count]);
        if (!program) return HUSK_ERR_MEMORY;
        batch->programs[batch->count] = program;
        program->waiters++;
        if (program->state != HK_CL_UNSOUGHT) continue;
        program->state = HK_CL_SOUGHT;
        pthread_mutex_unlock(&device->program_lock);
        bool is_cached = hk_cl_program_load(device, program);
        pthread_mutex_lock(&device->program_lock);
        program->state = is_cached ? HK_CL_DONE : HK_CL_QUEUED;
        pthread_cond_broadcast(&device->builds->changed);
    }
    return HUSK_OK;
}

/* Builds one of the batch's queued programs in this thread, and lets go of the lock meanwhile. */
static void build_one_here(const hk_cl_batch *batch) {
    hk_cl_device *device = batch->device;
    for (int i = 0; i < batch->count; i++) {
        hk_cl_program *program = batch->programs[i];
        if (!program || program->state != HK_CL_QUEUED) continue;
        program->state = HK_CL_BUILDING;
        pthread_mutex_unlock(&device->program_lock);
        hk_cl_program_build(device, NULL, program);
        pthread_mutex_lock(&device->program_lock);
        program->state = HK_CL_DONE;
        pthread_cond_broadcast(&device->builds->changed);
        return;
    }
    hk_cl_await_change(device, LOOK_SECONDS);
}

/* The host's handlers may call Husk, so they run without the lock. */
static husk_status go_on_without_helpers(hk_cl_device *device) {
    hk_cl_build_queue *queue = device->builds;
    hk_set_error(HUSK_ERR_DEVICE, "%s: %s", queue->helper_path, queue->helper_failure);
    HK_TRY(hk_allow_fallback(&device->base));
    queue->helper_failure[0] = '\0';
    pthread_mutex_unlock(&device->program_lock);
    hk_notice("building kernels without helpers: %s", husk_last_error());
    pthread_mutex_lock(&device->program_lock);
    return HUSK_OK;
}

static void tell_what_prepared_lacks(hk_cl_device *device, int missing) {
    pthread_mutex_unlock(&device->program_lock);
    hk_notice("the prepared kernels lack %d of this job's programs: were they prepared for another model, a "
              "smaller batch or other options?",
              missing);
    pthread_mutex_lock(&device->program_lock);
}

static void report_progress(hk_cl_device *device, int built, int total) {
    husk_build_opts opts = device->builds->opts;
    if (!opts.progress) return;
    pthread_mutex_unlock(&device->program_lock);
    opts.progress(built, total, opts.user);
    pthread_mutex_lock(&device->program_lock);
}

static husk_status await_builds(const hk_cl_batch *batch, int total) {
    hk_cl_device *device = batch->device;
    /* After a stop, a program still needs kernels to save its work. */
    bool heeds_stop = total > 1 && !husk_stop_requested();
    for (int reported = -1, built; reported < total;) {
        built = total - count_unfinished(batch);
        if (built > reported)
            report_progress(device, reported = built, total);
        else if (heeds_stop && husk_stop_requested())
            return hk_fail(HUSK_STOPPED, "stopped while building kernels");
        else if (hk_cl_employ_helpers(device, true))
            hk_cl_await_change(device, LOOK_SECONDS);
        else if (device->builds->helper_failure[0])
            HK_TRY(go_on_without_helpers(device));
        else
            build_one_here(batch);
    }
    return HUSK_OK;
}

/* --- Batches ------------------------------------------------------------------------------------------- */

husk_status hk_cl_build_batch(hk_cl_device *device, const hk_cl_source *sources, int count,
                              hk_cl_batch *batch) {
    double start = hk_seconds();
    pthread_mutex_lock(&device->program_lock);
    husk_status status = gather(device, sources, count, batch);
    int missing = status == HUSK_OK ? count_unfinished(batch) : 0;
    if (missing > 0 && device->prepared) tell_what_prepared_lacks(device, missing);
    if (missing > 0) status = await_builds(batch, missing);
    pthread_mutex_unlock(&device->program_lock);
    if (missing > 0) hk_add_build_seconds(&device->base, hk_seconds() - start);
    return status;
}

husk_status hk_cl_build_ahead(hk_cl_device *device, const hk_cl_source *sources, int count) {
    hk_cl_batch batch;
    pthread_mutex_lock(&device->program_lock);
    husk_status status = gather(device, sources, count, &batch);
    bool is_taken = status == HUSK_OK && hk_cl_employ_helpers(device, false);
    for (int i = 0; i < batch.count; i++) {
        if (batch.programs[i]) batch.programs[i]->is_wanted_later |= is_taken;
    }
    pthread_mutex_unlock(&device->program_lock);
    hk_cl_release_batch(&batch);
    return status;
}

/* Only the first caller to use the program tells. */
static void report_second_try(hk_cl_device *device, hk_cl_program *program, const char *entry) {
    pthread_mutex_lock(&device->program_lock);
    char *complaint = program->complaint;
    program->complaint = NULL;
    pthread_mutex_unlock(&device->program_lock);
    if (!complaint) return;
    atomic_fetch_add(&device->base.fallbacks, 1);
    hk_notice("kernel %s was built the slow way, with all of PoCL's built-in functions: %s", entry,
              complaint);
    free(complaint);
}

husk_status hk_cl_batch_kernel(const hk_cl_batch *batch, int index, const char *entry, cl_kernel *kernel) {
    hk_cl_program *program = batch->programs[index];
    if (!program->built)
        return hk_fail(program->status, "kernel %s: %s", entry,
                       program->complaint ? program->complaint : "out of host memory");
    report_second_try(batch->device, program, entry);
    cl_int code;
    *kernel = clCreateKernel(program->built, entry, &code);
    husk_status status = hk_cl_check(batch->device, code, "creating it");
    if (status != HUSK_OK) hk_add_context("kernel %s", entry);
    return status;
}

void hk_cl_release_batch(hk_cl_batch *batch) {
    pthread_mutex_lock(&batch->device->program_lock);
    for (int i = 0; i < batch->count; i++) {
        if (batch->programs[i]) batch->programs[i]->waiters--;
    }
    tidy(batch->device->builds);
    pthread_mutex_unlock(&batch->device->program_lock);
    free(batch->programs);
}

husk_status hk_cl_new_kernel(hk_cl_device *device, const char *source, const char *entry, cl_kernel *kernel) {
    hk_cl_batch batch;
    husk_status status = hk_cl_build_batch(device, &(hk_cl_source){source, entry, false}, 1, &batch);
    if (status == HUSK_OK) status = hk_cl_batch_kernel(&batch, 0, entry, kernel);
    hk_cl_release_batch(&batch);
    return status;
}

static husk_status pack_program(const hk_cl_device *device, const hk_cl_program *program, hk_text *file) {
    size_t size = 0;
    unsigned char *binary = hk_cl_program_binary(device, program, &size);
    if (!binary)
        return hk_fail(HUSK_ERR_DEVICE, "the driver of %s gives no binaries", device->base.info.name);
    husk_status status = hk_nvidia_is_ptx(binary, size)
                             ? hk_nvidia_assemble(device->hardware.nvidia_sm, &binary, &size)
                             : HUSK_OK;
    if (status == HUSK_OK) hk_cl_prepared_add(file, program->source, (hk_cl_bytes){binary, size});
    free(binary);
    return status;
}

husk_status hk_cl_pack_programs(hk_cl_device *device, hk_text *file) {
    const hk_cl_build_queue *queue = device->builds;
    husk_status status = HUSK_OK;
    pthread_mutex_lock(&device->program_lock);
    for (int i = 0; i < queue->count && status == HUSK_OK; i++) {
        const hk_cl_program *program = queue->programs[i];
        if (program->state == HK_CL_DONE && program->built) status = pack_program(device, program, file);
    }
    pthread_mutex_unlock(&device->program_lock);
    return status;
}
