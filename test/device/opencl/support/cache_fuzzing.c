#include "test/device/opencl/support/cache_fuzzing.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "core/ops/matmul.h"
#include "device/opencl/gemm/tuner.h"
#include "device/opencl/gpu/tiling.h"
#include "device/opencl/kernel_groups.h"
#include "device/opencl/runtime/binary_cache.h"
#include "device/opencl/runtime/context.h"
#include "husk/husk.h"
#include "io/file.h"
#include "test/support/fuzzing.h"
#include "test/support/system.h"

#define KEY "a device\na program"
#define HEADER_BYTES 32
#define CHECKSUM_AT 24
#define MAX_PRODUCTS 16

/* Also makes the entry's folders. */
static const char *entry_file(const char *key) {
    static char path[HK_PATH_BYTES];
    setenv("XDG_CACHE_HOME", fuzz_folder(), 1);
    hk_binary_cache_store(key, (const unsigned char *)"binary", 6);
    fuzz_require(hk_binary_cache_path(key, "", path), "the entry has a path");
    return path;
}

void sound_program_entry(hk_text *input) {
    hk_bytes file;
    fuzz_require(hk_file_map(entry_file(KEY), &file) == HUSK_OK, "the entry is stored");
    hk_text_append(input, (const char *)file.data, file.size);
    hk_bytes_free(&file);
}

int fuzz_program_cache(const uint8_t *data, size_t size) {
    const size_t start = HEADER_BYTES + strlen(KEY);
    uint8_t *entry = malloc(size + 1), parity = 0;
    fuzz_require(entry, "there is memory");
    memcpy(entry, data, size);
    for (size_t i = 0; i < size; i++) parity ^= data[i] & 1;
    if (parity && size >= start) {
        uint64_t checksum = XXH3_64bits(entry + start, size - start);
        memcpy(entry + CHECKSUM_AT, &checksum, sizeof checksum);
    }
    FILE *file = fopen(entry_file(KEY), "wb");
    fuzz_require(file && fwrite(entry, 1, size, file) == size && fclose(file) == 0, "the input is written");

    size_t bytes = 0;
    unsigned char *binary = hk_binary_cache_load(KEY, &bytes);
    bool hit = binary != NULL;
    if (hit)
        fuzz_require(start + bytes == size && memcmp(entry + HEADER_BYTES, KEY, strlen(KEY)) == 0 &&
                         memcmp(binary, entry + start, bytes) == 0,
                     "a hit is the binary that follows the key");
    free(binary);
    free(entry);
    return hit;
}

/* --- Tunings ------------------------------------------------------------------------------------------ */

/* A device that was never opened, and a convolution and a matrix product with their gradients. */
typedef struct scene {
    hk_cl_device device;
    hk_cl_target target;
    const hk_cl_kernel_group *groups[HK_CL_MAX_KERNEL_GROUPS];
    husk_graph *graph;
    hk_program program;
    hk_gemm_problem problems[MAX_PRODUCTS];
    int problem_count;
} scene;

static void lower_network(scene *s) {
    husk_device *reference = husk_device_open("reference");
    s->graph = husk_graph_new(reference, NULL);
    husk_device_free(reference);
    husk_tensor *x = husk_variable(s->graph, "x", HUSK_F32, HUSK_SHAPE(2, 16, 9, 7), HUSK_ONES);
    husk_tensor *y = husk_conv2d(x, &(husk_conv2d_opts){.name = "c", .filters = 24, .kernel = {3, 3}});
    y = husk_square(husk_dense(husk_flatten(husk_batch_norm(y, NULL)), &(husk_dense_opts){.units = 5}));
    hk_output outputs[] = {{.tensor = husk_grad(y, x, HUSK_MODE_TRAIN)},
                           {.tensor = husk_grad(y, husk_find(s->graph, "c.weight"), HUSK_MODE_TRAIN)}};
    fuzz_require(husk_graph_status(s->graph) == HUSK_OK &&
                     hk_program_lower(s->graph, &(hk_request){.outputs = outputs, .output_count = 2},
                                      &s->program) == HUSK_OK,
                 "the network is lowered");
}

static void begin(scene *s, uint8_t variant) {
    static const husk_precision precisions[TUNING_VARIANTS] = {HUSK_PRECISION_FP32, HUSK_PRECISION_FP32,
                                                               HUSK_PRECISION_TF32, HUSK_PRECISION_BF16};
    variant %= TUNING_VARIANTS;
    memset(s, 0, sizeof *s);
    s->device.hardware = (hk_cl_hardware){.family = variant == 0 ? HK_CL_CPU : HK_CL_GPU,
                                          .compute_units = 4,
                                          .vector_width = 8,
                                          .vector_registers = 16,
                                          .max_group_size = 256,
                                          .local_bytes = 49152};
    s->target = (hk_cl_target){.device = &s->device,
                               .hardware = &s->device.hardware,
                               .precision = precisions[variant],
                               .fuse = true};
    s->target.groups = s->groups;
    s->target.group_count = hk_cl_list_kernel_groups(&s->device, s->groups);
    lower_network(s);
    const husk_graph *graph = s->program.graph;
    for (int id = 0; id < graph->node_count && s->problem_count < MAX_PRODUCTS; id++)
        s->problem_count +=
            hk_gemm_describe(graph->nodes[id], (hk_gemm_form){.precision = s->target.precision},
                             &s->problems[s->problem_count]);
    fuzz_require(s->problem_count >= 5, "the network has its products");
}

static void end(scene *s) {
    free(s->device.tunings.entries);
    hk_program_free(&s->program);
    husk_graph_free(s->graph);
}

void sound_tunings(uint8_t variant, hk_text *input) {
    static scene s;
    begin(&s, variant);
    hk_text_append(input, (const char *)&variant, 1);
    for (int i = 0; i < s.problem_count; i++) {
        hk_cl_choice choice = {0};
        hk_gpu_limits limits;
        hk_gpu_candidate best;
        if (hk_gpu_limits_for(&s.target, s.target.precision, &limits) &&
            hk_gpu_rank_tilings(&s.problems[i], &limits, 0, &best, 1) == 1)
            choice.gpu = best.tiling;
        else
            choice.cpu = (hk_cpu_choice){4, 3, 6};
        hk_text_append(input, (const char *)&choice, sizeof choice);
    }
    end(&s);
}

static void store_table(const scene *s, const uint8_t *data, size_t size) {
    hk_text table = {0};
    for (int i = 0; i < s->problem_count && size >= sizeof(hk_cl_choice); i++) {
        hk_text_append(&table, (const char *)&s->problems[i], sizeof s->problems[i]);
        hk_text_append(&table, (const char *)data, sizeof(hk_cl_choice));
        data += sizeof(hk_cl_choice);
        size -= sizeof(hk_cl_choice);
    }
    hk_text_append(&table, (const char *)data, size);
    setenv("XDG_CACHE_HOME", fuzz_folder(), 1);
    hk_binary_cache_store(hk_cl_tuning_key(&s->device).chars, (const unsigned char *)hk_text_chars(&table),
                          table.length);
    hk_text_free(&table);
}

int fuzz_tuning_cache(const uint8_t *data, size_t size) {
    static scene s;
    if (size == 0) return 0;
    begin(&s, data[0]);
    store_table(&s, data + 1, size - 1);
    hk_cl_load_tunings(&s.device);
    bool found = hk_cl_tuned(&s.device, &s.problems[0]) != NULL;

    hk_scheduler scheduler = {.choose_kernel = hk_cl_choose_kernel, .context = &s.target, .max_operands = 32};
    hk_schedule schedule = {0};
    fuzz_require(hk_cl_rewrite(&s.target, &s.program) == HUSK_OK &&
                     hk_schedule_build(&s.program, &scheduler, &schedule) == HUSK_OK &&
                     hk_schedule_place(&schedule, (size_t)1 << 30, 0) == HUSK_OK,
                 "the network is planned whatever is stored");
    hk_schedule_free(&schedule);
    end(&s);
    return found;
}
