#include "device/opencl/codegen/join.h"

#include <math.h>
#include <string.h>

#include "device/opencl/codegen/commands.h"
#include "device/opencl/codegen/scope.h"
#include "kernels/codegen/join.cl.h"

/* One program's build cannot be shared among helpers. */
#define MOST_STEPS 12
/* For each core, some milliseconds. A longer launch gains nothing. */
#define MOST_FLOPS 5e8
#define MOST_ELEMENTS 4e6
/* A plan with so many launches, each of about a quarter of a millisecond or less, joins all that it can. */
#define LEAST_LAUNCHES 16
#define MOST_MEAN_FLOPS 2.5e7
#define LINE_BYTES 64
/* A worker waits about as long as the longest step takes, and at least a tenth of a millisecond. */
#define LEAST_PAUSES 3000
#define FLOPS_A_PAUSE 4096
/* The first and the end step, the patience, and the counters. */
#define OWN_ARGUMENTS 4
#define OWN_ARGUMENT_BYTES 24

/* Where a source's own part starts, after what all programs have. */
static const char own_part[] = "#line 1 \"generated\"";

static const hk_cl_replaceable joining = {&joining, "joined launches"};

typedef struct step {
    const hk_cl_command *first; /* of the run; it has the kernel */
    cl_int index, count;
    size_t workers;
} step;

/* --- Launching ---------------------------------------------------------------------------------------- */

static husk_status enqueue_step(const hk_cl_call *call, const hk_cl_command *command) {
    const step *own = command->context;
    bool is_timed = call->event != NULL;
    if (!is_timed && own->index > 0) return HUSK_OK;
    cl_kernel kernel = own->first->kernel;
    const cl_int end = is_timed ? own->index + 1 : own->count;
    const size_t one = 1;
    cl_int code = clSetKernelArg(kernel, 0, sizeof own->index, &own->index);
    if (code == CL_SUCCESS) code = clSetKernelArg(kernel, 1, sizeof end, &end);
    if (code == CL_SUCCESS)
        code =
            clEnqueueNDRangeKernel(call->queue, kernel, 1, NULL, &own->workers, &one, 0, NULL, call->event);
    husk_status status = hk_cl_check(call->executable->device, code, command->name);
    if (status != HUSK_OK) hk_cl_disable_kernel(call->executable->device, joining);
    return status;
}

/* --- The program -------------------------------------------------------------------------------------- */

static size_t head_length(const hk_cl_command *command) {
    return (size_t)(strstr(command->source.text, own_part) - command->source.text);
}

/* The first step with the same source. */
static int body_of(const hk_cl_command *commands, int index) {
    int body = 0;
    while (strcmp(commands[body].source.text, commands[index].source.text) != 0) body++;
    return body;
}

/* Appends each parameter of a step, or only its name, with the step's number and a comma. */
static void append_parameters(hk_text *source, const char *parameters, int index, bool only_names) {
    for (const char *start = parameters; *start; start += *start == ',') {
        const char *end = start + strcspn(start, ","), *from = only_names ? end : start;
        while (from > start && !strchr(" *", from[-1])) from--;
        hk_text_printf(source, "%.*s_of_%d, ", (int)(end - from), from, index);
        start = end;
    }
}

/* One step writes what the next one reads, so the entry's pointers are not restrict. */
static void append_entry(hk_text *source, const hk_cl_command *commands, int count) {
    hk_text_printf(source,
                   "%s#define restrict\n__kernel __attribute__((reqd_work_group_size(1, 1, 1))) void "
                   "husk_joined(int first_step, int end_step, int patience, ",
                   kernel_codegen_join);
    for (int i = 0; i < count; i++) {
        append_parameters(source, commands[i].parameters, i, false);
        hk_text_printf(source, "int groups_%d, ", i);
    }
    hk_text_printf(source, "__global int *progress) {\n    bool stays = true;\n");
    for (int i = 0; i < count; i++) {
        hk_text_printf(source, "    STEP(%d, groups_%d, kernel_body_%d(", i, i, body_of(commands, i));
        append_parameters(source, commands[i].parameters, i, true);
        hk_text_printf(source, "group, 0, 0, groups_%d))\n", i);
    }
    hk_text_printf(source, "    LEAVE(%d);\n}\n", count);
}

/* Each step's own entry becomes a function that nothing calls. */
static husk_status write_source(hk_pool *pool, const hk_cl_command *commands, int count, hk_text *source) {
    size_t length = head_length(commands);
    char *head = hk_pool_alloc(pool, length + 1, 1);
    if (!head) return HUSK_ERR_MEMORY;
    memcpy(head, commands->source.text, length);
    hk_text_printf(source, "%s#undef KERNEL_OF_SIZE\n#define KERNEL_OF_SIZE(x, y, z) static\n", head);
    for (int i = 0; i < count; i++) {
        if (body_of(commands, i) == i)
            HK_TRY(hk_cl_append_in_scope(source, head, commands[i].source.text + length, "kernel_body", i));
    }
    append_entry(source, commands, count);
    return source->failed ? HUSK_ERR_MEMORY : HUSK_OK;
}

static hk_cl_argument int_argument(size_t value) {
    hk_cl_argument argument = {.kind = HK_CL_VALUE, .bytes = sizeof(cl_int)};
    memcpy(argument.value, &(cl_int){(cl_int)value}, sizeof(cl_int));
    return argument;
}

static size_t patience_for(const hk_cl_executable *self, const hk_cl_command *commands, int count) {
    double longest = 0;
    for (int i = 0; i < count; i++) longest = fmax(longest, commands[i].flops);
    return LEAST_PAUSES + (size_t)(longest / self->device->hardware.compute_units / FLOPS_A_PAUSE);
}

static husk_status join_arguments(hk_cl_executable *self, hk_cl_command *commands, int count) {
    int total = OWN_ARGUMENTS + count;
    for (int i = 0; i < count; i++) total += commands[i].argument_count;
    hk_cl_argument *all = hk_pool_alloc(&self->schedule.pool, (size_t)total, sizeof *all), *next = all;
    size_t lines = (size_t)count * ((size_t)self->device->hardware.compute_units + 1) + 1;
    hk_buffer *progress = hk_cl_own_buffer(self, lines * LINE_BYTES);
    if (!all || !progress) return hk_failure();
    *next++ = int_argument(0);
    *next++ = int_argument(0);
    *next++ = int_argument(patience_for(self, commands, count));
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < commands[i].argument_count; j++) *next++ = commands[i].arguments[j];
        *next++ = int_argument(commands[i].global[0]);
        commands[i].argument_count = 0;
    }
    *next = (hk_cl_argument){.kind = HK_CL_BUFFER, .buffer = progress};
    commands->arguments = all;
    commands->argument_count = total;
    return HUSK_OK;
}

static husk_status join(hk_cl_executable *self, hk_cl_command *commands, int count) {
    hk_pool *pool = &self->schedule.pool;
    hk_text source = {0};
    const char *text =
        write_source(pool, commands, count, &source) == HUSK_OK ? hk_pool_strdup(pool, source.chars) : NULL;
    hk_text_free(&source);
    step *steps = hk_pool_alloc(pool, (size_t)count, sizeof *steps);
    if (!text || !steps) return HUSK_ERR_MEMORY;
    HK_TRY(join_arguments(self, commands, count));
    for (int i = 0; i < count; i++) {
        steps[i] = (step){commands, i, count, (size_t)self->device->hardware.compute_units};
        commands[i].source = (hk_cl_source){0};
        commands[i].enqueue = enqueue_step;
        commands[i].context = &steps[i];
    }
    commands->source = (hk_cl_source){.text = text, .entry = "husk_joined"};
    commands->replaceable = joining;
    return HUSK_OK;
}

/* --- Finding runs ------------------------------------------------------------------------------------- */

/* By the nominal sizes, so that every smaller batch has the same programs. */
static double nominal_flops(const hk_cl_executable *self, const hk_cl_command *command) {
    const husk_tensor *guide = self->schedule.fusions[command->fusion].guide;
    return command->flops * (double)hk_nominal_count(guide) / (double)hk_max(hk_count(guide), 1);
}

static bool is_short(const hk_cl_executable *self, const hk_cl_command *command) {
    const husk_tensor *guide = self->schedule.fusions[command->fusion].guide;
    double cores = self->device->hardware.compute_units;
    return nominal_flops(self, command) <= MOST_FLOPS * cores &&
           (double)hk_nominal_count(guide) <= MOST_ELEMENTS * cores;
}

/* What a step adds to the arguments; too much for any if it has one that changes from run to run. */
static int argument_bytes(const hk_cl_executable *self, const hk_cl_command *command) {
    int bytes = sizeof(cl_long);
    for (int i = 0; i < command->argument_count; i++) {
        const hk_cl_argument *argument = &command->arguments[i];
        if (argument->kind == HK_CL_RUN) return self->device->max_argument_bytes;
        bytes += argument->kind == HK_CL_VALUE     ? (int)argument->bytes
                 : argument->kind == HK_CL_STORAGE ? 2 * (int)sizeof(cl_long)
                                                   : (int)sizeof(cl_long);
    }
    return bytes;
}

/* A network that is run on a sample or two. Training shares its programs with evaluation, and would lose
 * more by building joined ones than it gained. */
static bool is_bound_by_launches(const hk_cl_executable *self) {
    int count = self->command_count - self->cached_command_count;
    if (self->schedule.program->update_count > 0 || count < LEAST_LAUNCHES) return false;
    double flops = 0;
    for (int i = self->cached_command_count; i < self->command_count; i++)
        flops += nominal_flops(self, &self->commands[i]);
    return flops <= MOST_MEAN_FLOPS * count * self->device->hardware.compute_units;
}

static bool can_be_step(const hk_cl_executable *self, const hk_cl_command *command, bool all_join) {
    if (!command->parameters || command->fusion == self->schedule.fusion_count) return false;
    bool is_generated = !self->schedule.fusions[command->fusion].kernel;
    return (all_join || is_generated || command->joins) && is_short(self, command) && !command->aside &&
           command->global[1] * command->global[2] == 1;
}

/* The commands from `first` on that can be joined, if one of them asks for it; or 0. */
static int run_length(const hk_cl_executable *self, const hk_cl_command *first, bool all_join) {
    int count = 0, bytes = OWN_ARGUMENT_BYTES;
    bool is_wanted = all_join;
    for (const hk_cl_command *next = first; next < self->commands + self->command_count; next++, count++) {
        if (count == MOST_STEPS || !can_be_step(self, next, all_join)) break;
        bytes += argument_bytes(self, next);
        if (bytes > self->device->max_argument_bytes || head_length(next) != head_length(first) ||
            memcmp(next->source.text, first->source.text, head_length(first)) != 0)
            break;
        is_wanted |= next->joins;
    }
    return is_wanted ? count : 0;
}

husk_status hk_cl_join_launches(hk_cl_executable *self) {
    if (!self->schedule.program->fuse || hk_cl_is_disabled(self->device, &joining)) return HUSK_OK;
    bool all_join = is_bound_by_launches(self);
    for (int i = self->cached_command_count; i < self->command_count;) {
        int count = run_length(self, &self->commands[i], all_join);
        if (count > 1) HK_TRY(join(self, &self->commands[i], count));
        i += (int)hk_max(count, 1);
    }
    return HUSK_OK;
}
