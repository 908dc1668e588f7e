/* Binding a compiled program to memory. */
#include "device/opencl/runtime/executable.h"

hk_cl_memory hk_cl_memory_of(const hk_cl_executable *executable, int storage) {
    const hk_storage *memory = &executable->schedule.storages[storage];
    if (memory->variable) return (hk_cl_memory){memory->variable->buffer, memory->variable->offset};
    hk_location at = memory->block.location;
    hk_buffer *arena =
        memory->kept ? executable->kept_arenas[at.arena] : executable->bindings.arenas[at.arena];
    return (hk_cl_memory){arena ? arena : executable->bindings.arenas[0],
                          at.offset}; /* none for empty values */
}

hk_cl_memory hk_cl_tensor_memory(const hk_cl_executable *executable, const husk_tensor *tensor) {
    const hk_value *value = hk_value_of(&executable->schedule, tensor);
    hk_cl_memory memory = hk_cl_memory_of(executable, value->storage);
    memory.offset += (size_t)value->layout.offset * husk_dtype_size(tensor->dtype);
    return memory;
}

static cl_int set_argument(hk_cl_executable *self, hk_cl_command *command, const hk_cl_argument *argument,
                           cl_uint *next) {
    cl_uint index = (*next)++;
    switch (argument->kind) {
    case HK_CL_STORAGE: {
        hk_cl_memory memory = hk_cl_memory_of(self, argument->storage);
        cl_long offset = (cl_long)(memory.offset / argument->bytes) + argument->offset;
        bool follows = argument->leader > 0 &&
                       hk_cl_memory_of(self, argument[-argument->leader].storage).buffer == memory.buffer;
        cl_int code = hk_cl_set_buffer(command->kernel, index, follows ? NULL : memory.buffer);
        return code != CL_SUCCESS ? code : clSetKernelArg(command->kernel, (*next)++, sizeof offset, &offset);
    }
    case HK_CL_BUFFER: return hk_cl_set_buffer(command->kernel, index, argument->buffer);
    case HK_CL_FAULT: return hk_cl_set_buffer(command->kernel, index, self->bindings.fault);
    case HK_CL_VALUE: return clSetKernelArg(command->kernel, index, argument->bytes, argument->value);
    default: command->run_argument = (int)index; return CL_SUCCESS;
    }
}

husk_status hk_cl_bind(hk_executable *executable, const hk_bindings *bindings) {
    hk_cl_executable *self = (hk_cl_executable *)executable;
    self->bindings = *bindings;
    for (hk_cl_command *command = self->commands; command < self->commands + self->command_count; command++) {
        cl_uint next = 0;
        command->run_argument = -1;
        for (int i = 0; i < command->argument_count; i++)
            HK_TRY(hk_cl_check(self->device, set_argument(self, command, &command->arguments[i], &next),
                               command->name));
        if (command->bind) HK_TRY(command->bind(self, command));
    }
    return HUSK_OK;
}
