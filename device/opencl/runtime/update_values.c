/* Reading what a run's updates were given. That lies in the arena until the graph runs again. */
#include <math.h>
#include <stdlib.h>

#include "device/opencl/runtime/executable.h"

husk_status hk_cl_update_norm(hk_executable *executable, int index, double *norm) {
    const hk_cl_executable *self = (hk_cl_executable *)executable;
    const hk_update *update = &self->schedule.program->updates[index];
    int64_t count = husk_shape_count(update->target->shape), parts = self->schedule.update_parts[index];
    *norm = 0;
    if (count == 0) return HUSK_OK;
    float *values = hk_resize(NULL, (size_t)(count * parts), sizeof *values);
    if (!values) return HUSK_ERR_MEMORY;
    hk_cl_memory memory = hk_cl_tensor_memory(self, update->value);
    husk_status status =
        hk_cl_read(memory.buffer, memory.offset, values, (size_t)(count * parts) * sizeof *values);
    double squares = 0;
    for (int64_t i = 0; i < count && status == HUSK_OK; i++) {
        double sum = 0;
        for (int64_t part = 0; part < parts; part++) sum += values[part * count + i];
        squares += sum * sum;
    }
    free(values);
    *norm = sqrt(squares);
    return status;
}
