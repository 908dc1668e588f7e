/* All of a program's updates as one launch, driven by a table with a row for each work-group. Each
 * further optimizer takes a further launch. */
#include <math.h>
#include <stdlib.h>

#include "device/opencl/codegen/builder.h"
#include "device/opencl/codegen/entry.h"
#include "kernels/codegen/update.cl.h"

#define BUFFER_SLOTS 8
#define NO_BUFFER 255
#define CPU_RUN 16384
#define CPU_STEP 256 /* rows start on whole vectors of any width */
#define GPU_WIDTH 4
#define GPU_MAX_SPREAD 32

enum { TARGET, VALUE, FIRST_STATE, SECOND_STATE, AVERAGE, FACTOR, OPERANDS };
/* The kernel's arguments after the buffers. */
enum { TABLE = BUFFER_SLOTS, FAULT, SCALE, SCALE_OFFSET, LAUNCH, NUMBERS, SHARE };
static const char parameters[] =
    "__global float *b0, __global float *b1, __global float *b2, __global float *b3, __global float *b4, "
    "__global float *b5, __global float *b6, __global float *b7, __global const void *restrict table, "
    "volatile __global int *fault, __global float *scale, const long scale_offset, const int8 launch, "
    "const float8 numbers, const float share";

/* The kernel's `update_row`. */
typedef struct update_row {
    cl_long offsets[OPERANDS];
    cl_long part_stride;
    cl_uchar slots[8];
    cl_int count, parts;
    cl_short rule, spread; /* work-items that share the sum of one vector's parts */
    cl_float rate_scale, weight_decay;
    cl_int padding; /* so that the size is the same however a system aligns a long */
} update_row;

/* Updates of one optimizer whose memory lies in few enough buffers for one launch. Mostly that is all. */
typedef struct update_pass {
    hk_buffer *buffers[BUFFER_SLOTS];
    size_t first_row, row_count;
    int optimizer;
} update_pass;

typedef struct update_launch {
    hk_buffer *table;
    size_t row_count;
    update_pass *passes;
    int pass_count;
    int group_size;
    bool optimizes;                      /* some of the updates have gradients */
    int first_optimizer, last_optimizer; /* the first also takes the updates that have none */
    bool scales_loss;
} update_launch;

static int spread_of(const hk_cl_executable *executable, const update_launch *launch, int index) {
    if (executable->device->hardware.family == HK_CL_CPU) return 1;
    return hk_cl_power_of_two(
        hk_min(executable->schedule.update_parts[index] / 4, hk_min(GPU_MAX_SPREAD, launch->group_size)));
}

static int64_t row_elements(const hk_cl_executable *executable, const update_launch *launch, int index) {
    if (executable->device->hardware.family == HK_CL_GPU)
        return GPU_WIDTH * hk_max(launch->group_size / spread_of(executable, launch, index), 1);
    return hk_max(hk_round_up(CPU_RUN / executable->schedule.update_parts[index], CPU_STEP), CPU_STEP);
}

/* False if the pass has no room for the update's buffers; it may then have taken some. */
static bool assign_slots(update_pass *pass, const hk_cl_memory *memory, update_row *row) {
    for (int operand = 0; operand < OPERANDS; operand++) {
        int slot = 0;
        while (slot < BUFFER_SLOTS && pass->buffers[slot] && pass->buffers[slot] != memory[operand].buffer)
            slot++;
        if (memory[operand].buffer && slot == BUFFER_SLOTS) return false;
        if (memory[operand].buffer) pass->buffers[slot] = memory[operand].buffer;
        row->slots[operand] = memory[operand].buffer ? (cl_uchar)slot : NO_BUFFER;
        row->offsets[operand] = (cl_long)(memory[operand].offset / sizeof(float));
    }
    return true;
}

static hk_cl_memory memory_of(const hk_variable *variable) {
    return variable ? (hk_cl_memory){variable->buffer, variable->offset} : (hk_cl_memory){NULL, 0};
}

/* Of an output that is counted from 1. */
static hk_cl_memory output_memory(const hk_cl_executable *executable, int number) {
    return number ? hk_cl_tensor_memory(executable, executable->schedule.program->outputs[number - 1].tensor)
                  : memory_of(NULL);
}

static int optimizer_of(const update_launch *launch, const hk_update *update) {
    return update->rule == HK_UPDATE_OPTIMIZE ? update->optimizer : launch->first_optimizer;
}

static void add_rows(const hk_cl_executable *executable, update_launch *launch, int index, update_row *rows) {
    const hk_update *update = &executable->schedule.program->updates[index];
    int64_t count = husk_shape_count(update->target->shape), step = row_elements(executable, launch, index);
    hk_cl_memory memory[OPERANDS] = {[TARGET] = memory_of(update->target),
                                     [VALUE] = hk_cl_tensor_memory(executable, update->value),
                                     [FIRST_STATE] = memory_of(update->state[0]),
                                     [SECOND_STATE] = update->direction
                                                          ? output_memory(executable, update->direction)
                                                          : memory_of(update->state[1]),
                                     [AVERAGE] = memory_of(update->average),
                                     [FACTOR] = output_memory(executable, update->factor)};
    update_row row = {.part_stride = count,
                      .parts = (cl_int)executable->schedule.update_parts[index],
                      .rule = (cl_short)update->rule,
                      .spread = (cl_short)spread_of(executable, launch, index),
                      .rate_scale = update->rate_scale,
                      .weight_decay = update->weight_decay};
    update_pass *pass = &launch->passes[launch->pass_count - 1];
    if (pass->optimizer != optimizer_of(launch, update) || !assign_slots(pass, memory, &row)) {
        pass[1] = (update_pass){.first_row = pass->first_row + pass->row_count,
                                .optimizer = optimizer_of(launch, update)};
        pass = &launch->passes[launch->pass_count++];
        assign_slots(pass, memory, &row);
    }
    for (int64_t first = 0; first < count; first += step) {
        row.count = (cl_int)hk_min(step, count - first);
        rows[pass->first_row + pass->row_count++] = row;
        for (int operand = 0; operand < FACTOR; operand++) row.offsets[operand] += step;
    }
}

static cl_int set_pass(cl_kernel kernel, const update_pass *pass) {
    cl_int code = CL_SUCCESS;
    for (cl_uint slot = 0; slot < BUFFER_SLOTS && code == CL_SUCCESS; slot++)
        code = hk_cl_set_buffer(kernel, slot, pass->buffers[slot]);
    return code;
}

static husk_status set_fixed_arguments(const hk_cl_executable *executable, const hk_cl_command *command) {
    const update_launch *launch = command->context;
    const husk_tensor *scale = executable->schedule.program->gradient_scale;
    hk_cl_memory memory = scale ? hk_cl_tensor_memory(executable, scale) : memory_of(NULL);
    cl_long offset = scale ? (cl_long)(memory.offset / sizeof(float)) : -1;
    cl_int code = set_pass(command->kernel, &launch->passes[0]);
    if (code == CL_SUCCESS) code = hk_cl_set_buffer(command->kernel, TABLE, launch->table);
    if (code == CL_SUCCESS) code = hk_cl_set_buffer(command->kernel, FAULT, executable->bindings.fault);
    if (code == CL_SUCCESS) code = hk_cl_set_buffer(command->kernel, SCALE, memory.buffer);
    if (code == CL_SUCCESS) code = clSetKernelArg(command->kernel, SCALE_OFFSET, sizeof offset, &offset);
    return hk_cl_check(executable->device, code, command->name);
}

static husk_status bind_updates(hk_cl_executable *executable, hk_cl_command *command) {
    update_launch *launch = command->context;
    update_row *rows = hk_alloc(launch->row_count, sizeof *rows);
    if (!rows) return HUSK_ERR_MEMORY;
    launch->passes[0] = (update_pass){.optimizer = launch->first_optimizer};
    launch->pass_count = 1;
    const hk_program *program = executable->schedule.program;
    for (int optimizer = launch->first_optimizer; optimizer <= launch->last_optimizer; optimizer++) {
        for (int i = 0; i < program->update_count; i++)
            if (optimizer_of(launch, &program->updates[i]) == optimizer)
                add_rows(executable, launch, i, rows);
    }
    husk_status status = hk_cl_write(launch->table, 0, rows, launch->row_count * sizeof *rows);
    free(rows);
    return status == HUSK_OK ? set_fixed_arguments(executable, command) : status;
}

/* The kernel's `optimizer_numbers`; what depends only on the step is worked out here, in double. */
static cl_float8 numbers_of(const hk_optimizer_step *step) {
    bool adam = step->kind == HK_ADAM || step->kind == HK_ADAMW;
    double first = adam ? 1 / (1 - pow(step->beta1, (double)step->t)) : 1;
    double second = adam ? 1 / sqrt(1 - pow(step->beta2, (double)step->t)) : 1;
    return (cl_float8){{(float)step->rate, (float)step->beta1, (float)step->beta2, (float)step->epsilon,
                        (float)(1 - step->beta1), (float)(1 - step->beta2), (float)first, (float)second}};
}

/* Bits beside a fault's kind that no recent run had, and that are never all 0. */
static cl_int new_mark(void) {
    static atomic_uint runs;
    return (cl_int)((atomic_fetch_add(&runs, 1) % (1 << 22) + 1) * (HK_FAULT_KIND_MASK + 1));
}

static cl_int enqueue_passes(const hk_cl_call *call, const hk_cl_command *command, bool only_looks) {
    const update_launch *launch = command->context;
    cl_int mark = new_mark(), code = CL_SUCCESS;
    for (int i = 0; i < launch->pass_count && code == CL_SUCCESS; i++) {
        const update_pass *pass = &launch->passes[i];
        size_t local = (size_t)launch->group_size, global = pass->row_count * local;
        if (global == 0) continue;
        hk_optimizer_step step =
            launch->optimizes ? call->args->optimizers[pass->optimizer] : (hk_optimizer_step){0};
        cl_float8 numbers = numbers_of(&step);
        cl_int8 words = {{(cl_int)step.kind, step.nesterov, (cl_int)pass->first_row, only_looks,
                          call->args->step, mark, launch->scales_loss}};
        code = launch->pass_count > 1 ? set_pass(command->kernel, pass) : CL_SUCCESS;
        if (code == CL_SUCCESS) code = clSetKernelArg(command->kernel, LAUNCH, sizeof words, &words);
        if (code == CL_SUCCESS) code = clSetKernelArg(command->kernel, NUMBERS, sizeof numbers, &numbers);
        if (code == CL_SUCCESS)
            code = clEnqueueNDRangeKernel(call->queue, command->kernel, 1, NULL, &global, &local, 0, NULL,
                                          pass->first_row == 0 && !only_looks ? call->event : NULL);
    }
    return code;
}

static husk_status enqueue_updates(const hk_cl_call *call, const hk_cl_command *command) {
    const update_launch *launch = command->context;
    cl_float share = (cl_float)call->args->average_share;
    cl_int code = clSetKernelArg(command->kernel, SHARE, sizeof share, &share);
    if (code == CL_SUCCESS && launch->optimizes && call->args->checks_gradients)
        code = enqueue_passes(call, command, true);
    if (code == CL_SUCCESS) code = enqueue_passes(call, command, false);
    return hk_cl_check(call->executable->device, code, command->name);
}

static void note_rule(update_launch *launch, const hk_update *update) {
    launch->scales_loss |= update->rule == HK_UPDATE_LOSS_SCALE;
    if (update->rule != HK_UPDATE_OPTIMIZE) return;
    if (!launch->optimizes || update->optimizer < launch->first_optimizer)
        launch->first_optimizer = update->optimizer;
    launch->last_optimizer = (int)hk_max(launch->last_optimizer, update->optimizer);
    launch->optimizes = true;
}

static husk_status write_source(const hk_cl_job *job, hk_cl_command *command) {
    const hk_cl_device *device = job->target->device;
    hk_text source = {0};
    hk_cl_start_source(device, false, &source);
    hk_text_printf(&source, "#define GROUP_SIZE %zu\n#define WIDTH %d\n", command->local[0],
                   device->hardware.family == HK_CL_CPU ? device->hardware.vector_width : GPU_WIDTH);
    hk_cl_define_entry(device, command, (hk_cl_signature){parameters, "", ""}, &source);
    hk_text_printf(&source, "%s", kernel_codegen_update);
    command->source.text = source.failed ? NULL : hk_pool_strdup(&job->schedule->pool, source.chars);
    hk_text_free(&source);
    return command->source.text ? HUSK_OK : HUSK_ERR_MEMORY;
}

husk_status hk_cl_emit_update(const hk_cl_job *job) {
    hk_cl_executable *executable = job->executable;
    const hk_program *program = job->schedule->program;
    update_launch *launch = hk_pool_alloc(&job->schedule->pool, 1, sizeof *launch);
    update_pass *passes = hk_pool_alloc(&job->schedule->pool, (size_t)program->update_count, sizeof *passes);
    if (!launch || !passes) return HUSK_ERR_MEMORY;
    launch->passes = passes;
    launch->group_size =
        job->target->hardware->family == HK_CL_CPU ? 1 : hk_cl_group_size(job->target->hardware);

    hk_cl_command command = {.name = "update",
                             .source.entry = "husk_update",
                             .local = {(size_t)launch->group_size, 1, 1},
                             .bind = bind_updates,
                             .enqueue = enqueue_updates,
                             .context = launch};
    for (int i = 0; i < program->update_count; i++) {
        const hk_update *update = &program->updates[i];
        int64_t count = husk_shape_count(update->target->shape);
        int64_t changed =
            1 + (update->state[0] != NULL) + (update->state[1] != NULL) + (update->average != NULL);
        note_rule(launch, update);
        launch->row_count += (size_t)hk_ceil_div(count, row_elements(executable, launch, i));
        command.bytes += (double)(count * (2 * changed + job->schedule->update_parts[i])) * sizeof(float);
    }
    if (launch->row_count == 0) return HUSK_OK;
    executable->base.can_fault |= launch->optimizes;
    launch->table = hk_cl_own_buffer(executable, launch->row_count * sizeof(update_row));
    if (!launch->table) return hk_failure();
    HK_TRY(write_source(job, &command));
    return hk_cl_append(job, command);
}
