/* The reference device: host memory, and the interpreter as its one launch. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/clock.h"
#include "core/compiler/interpreter.h"
#include "core/runtime/executor.h"
#include "device/reference/reference.h"

typedef struct reference_executable {
    hk_executable base;
    hk_program *program;
    hk_interpreter *interpreter;
    /* The graph's arena holds the outputs, then the scratch memory, and then the interpreter's values. So all
     * plans of a graph share that memory, and the device counts it. */
    size_t scratch_offset, values_offset;
    hk_scalar *scratch;
    hk_bindings bindings;
    hk_pool pool;
} reference_executable;

static char *address(const hk_buffer *buffer, size_t offset) {
    return (char *)buffer->handle + offset;
}

static void close_device(husk_device *device) {
    free(device);
}

static husk_status allocate(husk_device *device, size_t bytes, void **handle) {
    *handle = hk_alloc(bytes, 1);
    return *handle ? HUSK_OK : hk_out_of_device_memory(device, bytes);
}

static void release(husk_device *device, void *handle) {
    (void)device;
    free(handle);
}

static husk_status write_bytes(hk_buffer *to, size_t offset, const void *data, size_t bytes) {
    memcpy(address(to, offset), data, bytes);
    return HUSK_OK;
}

static husk_status read_bytes(hk_buffer *from, size_t offset, void *data, size_t bytes) {
    memcpy(data, address(from, offset), bytes);
    return HUSK_OK;
}

static husk_status copy_bytes(hk_buffer *to, size_t to_offset, hk_buffer *from, size_t from_offset,
                              size_t bytes) {
    return write_bytes(to, to_offset, address(from, from_offset), bytes);
}

static husk_status fill_bytes(hk_buffer *to, size_t offset, size_t bytes, const void *pattern,
                              size_t pattern_bytes) {
    for (size_t done = 0; done < bytes; done += pattern_bytes)
        memcpy(address(to, offset + done), pattern,
               bytes - done < pattern_bytes ? bytes - done : pattern_bytes);
    return HUSK_OK;
}

static husk_status finish(husk_device *device) {
    (void)device;
    return HUSK_OK;
}

husk_status hk_reference_evaluate(const hk_evaluation *evaluation) {
    const hk_op *op = evaluation->node->op->custom ? &hk_op_custom : evaluation->node->op;
    for (int i = 0; hk_reference_groups[i]; i++) {
        for (const hk_reference_kernel *kernel = hk_reference_groups[i]; kernel->op; kernel++) {
            if (kernel->op == op) return kernel->evaluate(evaluation);
        }
    }
    return hk_fail(HUSK_ERR_UNSUPPORTED, "the reference device cannot compute %s", op->name);
}

static void destroy(hk_executable *executable) {
    reference_executable *self = (reference_executable *)executable;
    hk_interpreter_free(self->interpreter);
    hk_pool_free(&self->pool);
    free(self);
}

static husk_status prepare(reference_executable *self) {
    hk_program *program = self->program;
    HK_TRY(hk_program_decompose(program));
    int root_count = hk_program_root_count(program);
    husk_tensor **roots = hk_pool_alloc(&self->pool, (size_t)root_count, sizeof *roots);
    self->base.outputs = hk_pool_alloc(&self->pool, (size_t)program->output_count, sizeof(hk_location));
    if (!roots || !self->base.outputs) return HUSK_ERR_MEMORY;

    int64_t scratch_scalars = 0;
    for (int i = 0; i < root_count; i++) {
        roots[i] = *hk_program_root(program, i);
        if (i >= program->output_count || program->outputs[i].destination) {
            scratch_scalars = hk_max(scratch_scalars, (i < program->output_count ? 1 : HK_UPDATE_SCRATCH) *
                                                          hk_units(roots[i]));
        } else {
            self->base.outputs[i].offset = self->base.arenas.bytes[0];
            self->base.arenas.bytes[0] += hk_tensor_bytes(roots[i]);
        }
    }
    size_t value_bytes = 0;
    self->interpreter = hk_interpreter_plan(program->graph, roots, root_count, &value_bytes);
    self->scratch_offset = (size_t)hk_round_up((int64_t)self->base.arenas.bytes[0], HK_ALIGNMENT);
    self->values_offset = self->scratch_offset + (size_t)scratch_scalars * sizeof(hk_scalar);
    self->base.arenas.bytes[0] = self->values_offset + value_bytes;
    return self->interpreter ? HUSK_OK : hk_failure();
}

static husk_status compile(husk_device *device, hk_program *program, hk_executable **executable) {
    (void)device;
    reference_executable *self = hk_alloc(1, sizeof *self);
    if (!self) return HUSK_ERR_MEMORY;
    self->base = (hk_executable){.launch_count = 1, .can_fault = true};
    self->program = program;
    husk_status status = prepare(self);
    if (status == HUSK_OK)
        *executable = &self->base;
    else
        destroy(&self->base);
    return status;
}

static husk_status bind(hk_executable *executable, const hk_bindings *bindings) {
    reference_executable *self = (reference_executable *)executable;
    self->bindings = *bindings;
    self->scratch = (void *)address(bindings->arenas[0], self->scratch_offset);
    hk_interpreter_bind(self->interpreter, address(bindings->arenas[0], self->values_offset));
    return HUSK_OK;
}

static husk_status store_outputs(reference_executable *self) {
    for (int i = 0; i < self->program->output_count; i++) {
        const hk_output *output = &self->program->outputs[i];
        const hk_scalar *scalars = hk_interpreter_scalars(self->interpreter, output->tensor);
        if (output->destination)
            HK_TRY(hk_variable_write_scalars(output->destination, scalars, self->scratch));
        else
            hk_scalars_store(address(self->bindings.arenas[0], self->base.outputs[i].offset), scalars,
                             output->tensor->dtype, hk_units(output->tensor));
    }
    return HUSK_OK;
}

static husk_status run(hk_executable *executable, const hk_run_args *args, hk_launch_profile *profile) {
    reference_executable *self = (reference_executable *)executable;
    hk_fault *fault = self->bindings.fault->handle;
    double start = hk_seconds();
    HK_TRY(hk_interpreter_load(self->interpreter));
    HK_TRY(hk_interpreter_run(self->interpreter, args, fault));
    HK_TRY(store_outputs(self));
    for (int i = 0; args->output_ready && i < self->program->output_count; i++) {
        if (self->program->outputs[i].destination) HK_TRY(args->output_ready(args->context, i));
    }
    if (fault->kind == HK_FAULT_NONE)
        HK_TRY(hk_reference_update(self->program, self->interpreter, args, self->scratch, fault));
    if (profile) *profile = (hk_launch_profile){.kernel = "reference", .seconds = hk_seconds() - start};
    return HUSK_OK;
}

static husk_status update_norm(hk_executable *executable, int index, double *norm) {
    reference_executable *self = (reference_executable *)executable;
    const husk_tensor *value = self->program->updates[index].value;
    const hk_scalar *scalars = hk_interpreter_scalars(self->interpreter, value);
    double squares = 0;
    for (int64_t i = 0, count = hk_count(value); i < count; i++) squares += scalars[i].f * scalars[i].f;
    *norm = sqrt(squares);
    return HUSK_OK;
}

static const hk_backend reference_backend = {
    .close = close_device,
    .allocate = allocate,
    .release = release,
    .write = write_bytes,
    .read = read_bytes,
    .copy = copy_bytes,
    .fill = fill_bytes,
    .finish = finish,
};

static const hk_executor reference_executor = {
    .compile = compile,
    .bind = bind,
    .run = run,
    .destroy = destroy,
    .update_norm = update_norm,
};

void hk_reference_describe(husk_device_info *info) {
    *info = (husk_device_info){
        .name = "reference",
        .platform = "Husk",
        .driver = "plain C",
        .kernels = "reference",
        .kind = HUSK_DEVICE_REFERENCE,
        .compute_units = 1,
        .memory_bytes = hk_host_memory_bytes(),
        .max_buffer_bytes = hk_host_memory_bytes(),
    };
}

husk_device *hk_reference_open(void) {
    husk_device *device = hk_alloc(1, sizeof *device);
    if (!device) return NULL;
    atomic_init(&device->references, 1);
    device->backend = &reference_backend;
    device->executor = &reference_executor;
    device->evaluate = hk_reference_evaluate;
    hk_reference_describe(&device->info);
    return device;
}
