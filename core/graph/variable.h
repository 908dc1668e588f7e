/* Values that outlive a run: inputs, parameters, constants, optimizer state. */
#ifndef HK_VARIABLE_H
#define HK_VARIABLE_H

#include "core/base/threefry.h"
#include "core/graph/device.h"
#include "husk/graph.h"

typedef struct hk_variable {
    atomic_int references;
    husk_device *device;
    husk_dtype dtype;
    husk_shape shape; /* concrete; rank -1 for an input that was never written */

    /* The one layout in device memory. Parameters of rank 4, and state that mirrors them, are channels-last,
     * which is how convolutions read weights and write their gradients. All else is row-major. */
    bool channels_last;

    /* Placed on first use, together with the variables used with it, and then never moved unless resized. */
    hk_buffer *buffer;
    size_t offset, capacity;

    /* The value before it is placed: `host` (row-major) if set, or else the initializer's draw. */
    void *host;
    husk_init init;
    hk_stream stream;

    uint64_t version;    /* rises with every change of the value */
    uint64_t placements; /* rises whenever it gets memory */

    uint64_t serial;      /* no other variable of the process has it; never 0 */
    uint64_t copied_from; /* the serial of the variable that husk_copy_subgraph() took its value from, or 0 */
    int trainers;         /* for a batch norm's running mean: how many trainers train that layer */
} hk_variable;

/* A row-major variable of zeros, with one reference. */
hk_variable *hk_variable_new(husk_device *device, husk_dtype dtype, husk_shape shape);
/* Zeros of the same type, shape and layout. */
hk_variable *hk_variable_new_like(const hk_variable *other);
hk_variable *hk_variable_retain(hk_variable *variable);
void hk_variable_release(hk_variable *variable);

size_t hk_variable_bytes(const hk_variable *variable);
hk_order hk_variable_order(const hk_variable *variable);
/* Where row-major element `index` lies in its memory. */
size_t hk_variable_stored_index(const hk_variable *variable, int64_t index);

/* Gives those not yet placed their memory, side by side in as few buffers as the device allows, in this
 * order. The list may hold NULLs and repeats. */
husk_status hk_variables_place(hk_variable *const *variables, int count);

/* Changes the shape; the value is undefined until it is written. Memory only ever grows. */
husk_status hk_variable_resize(hk_variable *variable, husk_shape shape);

/* The whole value, row-major. A read waits for the device but does not look for faults. */
husk_status hk_variable_write(hk_variable *variable, const void *data);
husk_status hk_variable_read(hk_variable *variable, void *data);

/* The same through scalars. `scratch` holds hk_variable_bytes(), so these allocate nothing. */
husk_status hk_variable_write_scalars(hk_variable *variable, const hk_scalar *scalars, void *scratch);
husk_status hk_variable_read_scalars(hk_variable *variable, hk_scalar *scalars, void *scratch);

/* Through the host, so between any devices and layouts. Type and shape must be equal. */
husk_status hk_variable_copy_value(hk_variable *to, hk_variable *from);
/* The bytes as they lie, without a wait, between variables of one device and size. */
husk_status hk_variable_copy_on_device(hk_variable *to, hk_variable *from);

/* To be called by whoever changes the value in device memory. */
void hk_variable_changed(hk_variable *variable);

/* Checks an initializer, and writes its row-major draw. */
husk_status hk_init_check(husk_init init, husk_dtype dtype, husk_shape shape);
void hk_init_draw(husk_init init, hk_stream stream, husk_dtype dtype, husk_shape shape, void *data);

/* Gives an input a concrete shape, checked against the declared one, for a run to write into. */
husk_status hk_input_resize(husk_tensor *input, husk_shape shape);

#endif
