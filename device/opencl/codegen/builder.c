/* Declaring a launch's macros and arguments. */
#include "device/opencl/codegen/builder.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernels/codegen/fault.cl.h"

/* From here on, constant sizes gain more in a few thousand runs than a build costs. */
#define SPECIALIZED_ELEMENTS (1 << 15)
#define SPECIALIZED_FLOPS 4e6
/* Beyond these, sizes become literals, to stay within the least room for arguments that OpenCL promises. */
#define MAX_NUMBER_ARGUMENTS 24
/* Leaves room for a tile's overhang in 32-bit index arithmetic. */
#define LARGEST_INT_INDEX ((int64_t)1 << 30)
/* A launch over more takes the GPU longer than the host. */
#define SHORT_LAUNCH_ELEMENTS (1 << 22)
/* The operations in one work-item's run of items on a CPU: far more than it costs to start one. */
#define CPU_RUN_COST 32768
const char *hk_cl_storage_type(husk_dtype dtype) {
    static const char *const names[] = {
        [HUSK_F32] = "float",  [HUSK_I32] = "int",    [HUSK_I64] = "long",   [HUSK_U8] = "uchar",
        [HUSK_I8] = "char",    [HUSK_BOOL] = "uchar", [HUSK_F16] = "ushort", [HUSK_BF16] = "ushort",
        [HUSK_Q8_0] = "uchar", [HUSK_Q4_0] = "uchar"};
    return names[dtype];
}

const char *hk_cl_register_type(husk_dtype dtype) {
    return hk_is_float(dtype) ? "float" : dtype == HUSK_I64 ? "long" : "int";
}

void hk_cl_builder_fail(hk_cl_builder *builder, husk_status status) {
    if (builder->status == HUSK_OK) builder->status = status;
}

static int64_t largest_extent(const hk_cl_job *job) {
    const hk_fusion_group *fusion = job->fusion;
    int64_t largest = hk_nominal_count(fusion->guide);
    for (int i = 1; i < HK_MAX_OUTPUTS; i++) {
        if (fusion->extra_outputs[i]) largest = hk_max(largest, hk_nominal_count(fusion->extra_outputs[i]));
    }
    for (int i = 0; i < fusion->operands.count; i++) {
        const husk_tensor *operand = fusion->operands.nodes[i];
        largest = hk_max(largest, hk_max(hk_nominal_count(operand),
                                         hk_nominal_count(hk_value_of(job->schedule, operand)->base)));
    }
    return largest;
}

/* By how much the node's work grows from the real sizes to the nominal ones. */
static double growth_to_nominal(const husk_tensor *node) {
    double growth = (double)hk_nominal_count(node) / (double)hk_count(node);
    const husk_tensor *first = node->inputs[0];
    return fmax(growth, (double)hk_nominal_count(first) / (double)hk_max(hk_count(first), 1));
}

static bool is_large(const hk_cl_job *job) {
    const husk_tensor *node = job->node;
    if (hk_nominal_count(job->fusion->guide) >= SPECIALIZED_ELEMENTS) return true;
    return node && node->op->flops && node->op->flops(node) * growth_to_nominal(node) >= SPECIALIZED_FLOPS;
}

static bool has_open_inner_dims(const hk_fusion_group *fusion) {
    bool open = hk_is_open(hk_dims(fusion->guide, 1, fusion->domain.rank));
    for (int i = 0; i < fusion->operands.count; i++) {
        const husk_tensor *operand = fusion->operands.nodes[i];
        open |= hk_is_open(hk_dims(operand, 1, operand->shape.rank));
    }
    return open;
}

hk_cl_builder *hk_cl_begin(const hk_cl_job *job, const char *name, const char *source) {
    hk_cl_builder *builder = hk_alloc(1, sizeof *builder);
    if (!builder) return NULL;
    builder->job = job;
    builder->name = name;
    builder->source = source;
    int64_t extent = largest_extent(job);
    builder->long_indices = job->target->device->long_indices || extent > LARGEST_INT_INDEX;
    builder->passes_buffers_once =
        hk_cl_pays_for_buffers(job->target->hardware) && extent <= SHORT_LAUNCH_ELEMENTS;
    builder->specialized = is_large(job);
    builder->constant_sizes = builder->specialized && !has_open_inner_dims(job->fusion);
    return builder;
}

void hk_cl_specialize(hk_cl_builder *builder, bool specialize) {
    if (builder) builder->specialized = builder->constant_sizes = specialize;
}

void hk_cl_tracks_open_sizes(hk_cl_builder *builder) {
    if (builder) builder->constant_sizes = builder->specialized;
}

void hk_cl_take_any_strides(hk_cl_builder *builder) {
    if (builder) builder->specialized = false;
}

void hk_cl_promise_aligned(hk_cl_builder *builder) {
    if (builder) builder->aligned = true;
}

bool hk_cl_stream_results(hk_cl_builder *builder) {
    if (!builder) return false;
    const hk_cl_hardware *hardware = builder->job->target->hardware;
    const hk_fusion_group *fusion = builder->job->fusion;
    const husk_tensor *result =
        fusion->maps.count > 0 ? fusion->maps.nodes[fusion->maps.count - 1] : fusion->kernel;
    builder->streams =
        hardware->family == HK_CL_CPU &&
        hk_nominal_count(result) * (int64_t)husk_dtype_size(result->dtype) >= hardware->cache_bytes;
    hk_cl_define(builder, "STREAMS", builder->streams);
    return builder->streams;
}

void hk_cl_define(hk_cl_builder *builder, const char *name, int64_t value) {
    if (builder)
        hk_text_printf(&builder->macros,
                       value < 0 ? "#define %s (%" PRId64 ")\n" : "#define %s %" PRId64 "\n", name, value);
}

void hk_cl_define_text(hk_cl_builder *builder, const char *name, const char *text) {
    if (builder) hk_text_printf(&builder->macros, "#define %s %s\n", name, text);
}

void hk_cl_include(hk_cl_builder *builder, const char *source) {
    for (int i = 0; i < builder->included_count; i++) {
        if (builder->included[i] == source) return;
    }
    if (builder->included_count < HK_COUNT(builder->included))
        builder->included[builder->included_count++] = source;
    hk_text_printf(&builder->includes, "%s\n", source);
}

/* Declares `type name`, which a storage becomes only after BIND_ARGS has added its offset. Only the
 * kernel's own parameter is restrict: Intel's compiler crashes on inlining a function with one. */
static void add_argument(hk_cl_builder *builder, const char *type, const char *name,
                         hk_cl_argument argument) {
    if (builder->argument_count == HK_CL_MAX_ARGUMENTS) {
        hk_cl_builder_fail(builder,
                           hk_fail(HUSK_ERR_UNSUPPORTED, "kernel %s has too many arguments", builder->name));
        return;
    }
    const char *comma = builder->argument_count > 0 ? ", " : "";
    builder->arguments[builder->argument_count++] = argument;
    hk_text_printf(&builder->parameters, "%s%s %s", comma, type, name);
    hk_text_printf(&builder->names, "%s%s", comma, name);
    if (argument.kind == HK_CL_STORAGE)
        hk_text_printf(&builder->kernel_parameters, "%s%srestrict %s_base, long %s_offset", comma, type, name,
                       name);
    else
        hk_text_printf(&builder->kernel_parameters, "%s%s %s", comma, type, name);
}

static void add_value(hk_cl_builder *builder, const char *type, const char *name, const void *value,
                      size_t bytes) {
    hk_cl_argument argument = {.kind = HK_CL_VALUE, .bytes = bytes};
    memcpy(argument.value, value, bytes);
    add_argument(builder, type, name, argument);
}

static void check_index(hk_cl_builder *builder, const char *name, int64_t value) {
    if (!builder->long_indices && (value > INT32_MAX || value < INT32_MIN))
        hk_cl_builder_fail(builder, hk_fail(HUSK_ERR_UNSUPPORTED, "%s of kernel %s is too large: %" PRId64,
                                            name, builder->name, value));
}

void hk_cl_index(hk_cl_builder *builder, const char *name, int64_t value) {
    if (!builder) return;
    check_index(builder, name, value);
    int32_t narrow = (int32_t)value;
    if (builder->long_indices)
        add_value(builder, "const idx", name, &value, sizeof value);
    else
        add_value(builder, "const idx", name, &narrow, sizeof narrow);
}

void hk_cl_open_size(hk_cl_builder *builder, const char *name, hk_size size) {
    if (!builder || !builder->constant_sizes || hk_is_open(size)) {
        hk_cl_index(builder, name, size.real);
        return;
    }
    check_index(builder, name, size.real);
    hk_text_printf(&builder->macros, "#define %s ((idx)%" PRId64 ")\n", name, size.real);
}

void hk_cl_size(hk_cl_builder *builder, const char *name, int64_t value) {
    hk_cl_open_size(builder, name, hk_fixed_size(value));
}

hk_cl_word hk_cl_number(hk_cl_builder *builder, hk_size value) {
    hk_cl_word word;
    if ((builder->specialized && !hk_is_open(value)) || builder->number_count == MAX_NUMBER_ARGUMENTS) {
        snprintf(word.chars, sizeof word.chars, "(idx)%" PRId64, value.real);
    } else {
        snprintf(word.chars, sizeof word.chars, "size_%d", builder->number_count++);
        hk_cl_index(builder, word.chars, value.real);
    }
    return word;
}

hk_cl_word hk_cl_value(hk_cl_builder *builder, const char *type, const void *value, size_t bytes) {
    hk_cl_word word;
    snprintf(word.chars, sizeof word.chars, "value_%d", builder->argument_count);
    add_value(builder, type, word.chars, value, bytes);
    return word;
}

void hk_cl_int(hk_cl_builder *builder, const char *name, int32_t value) {
    if (builder) add_value(builder, "const int", name, &value, sizeof value);
}

void hk_cl_long(hk_cl_builder *builder, const char *name, int64_t value) {
    if (builder) add_value(builder, "const long", name, &value, sizeof value);
}

void hk_cl_float(hk_cl_builder *builder, const char *name, float value) {
    if (builder) add_value(builder, "const float", name, &value, sizeof value);
}

/* Adds a storage to BIND_ARGS, and returns its argument's `leader`. Reads and writes have a leader each, so
 * that the compiler still knows that no store changes what is read. */
static int bind_storage(hk_cl_builder *builder, const char *type, const char *name, bool writes) {
    hk_cl_leader *leader = &builder->leaders[writes];
    if (builder->passes_buffers_once && leader->name.chars[0]) {
        hk_text_printf(&builder->bindings, " %s %s = (%s_base ? %s_base : (%s)%s_base) + %s_offset;", type,
                       name, name, name, type, leader->name.chars, name);
        return builder->argument_count - leader->argument;
    }
    hk_text_printf(&builder->bindings, " %s %s = %s_base + %s_offset;", type, name, name, name);
    if (strlen(name) < sizeof leader->name.chars) {
        snprintf(leader->name.chars, sizeof leader->name.chars, "%s", name);
        leader->argument = builder->argument_count;
    }
    return 0;
}

static void add_storage(hk_cl_builder *builder, const char *name, husk_dtype dtype, bool writes, int storage,
                        int64_t offset) {
    char type[48];
    snprintf(type, sizeof type, "__global %s%s *", writes ? "" : "const ", hk_cl_storage_type(dtype));
    hk_text_printf(&builder->macros, "typedef %s %s_type;\n", hk_cl_storage_type(dtype), name);
    add_argument(builder, type, name,
                 (hk_cl_argument){.kind = HK_CL_STORAGE,
                                  .storage = storage,
                                  .leader = bind_storage(builder, type, name, writes),
                                  .offset = offset,
                                  .bytes = hk_unit_size(dtype)});
}

static void add_tensor(hk_cl_builder *builder, const char *name, const husk_tensor *tensor, bool writes) {
    if (!builder) return;
    const hk_value *value = hk_value_of(builder->job->schedule, tensor);
    if (value->storage < 0)
        hk_cl_builder_fail(builder, hk_fail(HUSK_ERR_UNSUPPORTED, "kernel %s uses %s, which is not in memory",
                                            builder->name, tensor->op->name));
    add_storage(builder, name, tensor->dtype, writes, value->storage, value->layout.offset);
}

void hk_cl_reads(hk_cl_builder *builder, const char *name, const husk_tensor *tensor) {
    add_tensor(builder, name, tensor, false);
}

void hk_cl_writes(hk_cl_builder *builder, const char *name, const husk_tensor *tensor) {
    add_tensor(builder, name, tensor, true);
}

hk_cl_word hk_cl_pointer(hk_cl_builder *builder, const husk_tensor *tensor, bool writes) {
    int index = 0;
    while (index < builder->argument_count && builder->pointers[index] != tensor) index++;
    hk_cl_word word;
    snprintf(word.chars, sizeof word.chars, "tensor_%d", index);
    if (index < builder->argument_count) return word;
    add_tensor(builder, word.chars, tensor, writes);
    if (index < builder->argument_count) builder->pointers[index] = tensor;
    return word;
}

hk_cl_scratch hk_cl_scratch_new(const hk_cl_job *job, husk_dtype dtype, int64_t count) {
    int fusion = (int)(job->fusion - job->schedule->fusions);
    return (hk_cl_scratch){hk_schedule_scratch(job->schedule, fusion, (size_t)count * husk_dtype_size(dtype)),
                           dtype};
}

void hk_cl_uses(hk_cl_builder *builder, const char *name, hk_cl_scratch scratch) {
    if (!builder) return;
    if (scratch.storage < 0) hk_cl_builder_fail(builder, HUSK_ERR_MEMORY);
    add_storage(builder, name, scratch.dtype, true, scratch.storage, 0);
}

void hk_cl_counters(hk_cl_builder *builder, const char *name, int count) {
    if (!builder) return;
    builder->has_counters = true;
    hk_buffer *buffer = hk_cl_own_buffer(builder->job->executable, (size_t)count * sizeof(cl_int));
    if (!buffer) hk_cl_builder_fail(builder, hk_failure());
    add_argument(builder, "__global int *", name, (hk_cl_argument){.kind = HK_CL_BUFFER, .buffer = buffer});
}

void hk_cl_run_args(hk_cl_builder *builder) {
    if (!builder || builder->has_run) return;
    builder->has_run = true;
    add_argument(builder, "const uint8", "run", (hk_cl_argument){.kind = HK_CL_RUN});
}

void hk_cl_faults(hk_cl_builder *builder) {
    if (!builder || builder->has_fault) return;
    builder->has_fault = builder->job->executable->base.can_fault = true;
    hk_cl_run_args(builder);
    hk_cl_include(builder, kernel_codegen_fault);
    add_argument(builder, "__global int *", "fault", (hk_cl_argument){.kind = HK_CL_FAULT});
}

void hk_cl_cost(hk_cl_builder *builder, double flops, double bytes) {
    if (!builder) return;
    builder->flops = flops;
    builder->bytes = bytes;
}

void hk_cl_packs(hk_cl_builder *builder, const husk_tensor *tensor, hk_cl_scratch scratch, double bytes) {
    if (!builder) return;
    hk_cl_cost(builder, 0, bytes);
    builder->packs = tensor;
    builder->packed_storage = scratch.storage;
}

void hk_cl_ask_to_join(hk_cl_builder *builder) {
    if (builder) builder->joins = true;
}

husk_status hk_cl_launch_items(hk_cl_builder *builder, int64_t count, int64_t item_cost) {
    if (!builder) return HUSK_ERR_MEMORY;
    const hk_cl_hardware *hardware = builder->job->target->hardware;
    hk_cl_index(builder, "ITEM_COUNT", count);
    if (hardware->family == HK_CL_CPU) {
        int64_t run = hk_ceil_div(CPU_RUN_COST, hk_max(item_cost, 1));
        hk_cl_index(builder, "ITEM_RUN", run);
        return hk_cl_launch(builder, (hk_cl_grid){.groups = {hk_ceil_div(count, run)}});
    }
    int group_size = hk_cl_group_size(hardware);
    builder->item_work = (double)count * (double)item_cost;
    return hk_cl_launch(builder, (hk_cl_grid){{hk_ceil_div(count, group_size)}, {group_size}});
}
