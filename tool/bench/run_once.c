/* The least that a product does: open a device, load a model, run one sample of zeros and end. tool/sizes
 * weighs it. Usage: run_once MODEL */
#include <husk/husk.h>
#include <stdio.h>
#include <stdlib.h>

static husk_status run(husk_graph *model) {
    husk_tensor *input = husk_graph_tensor(model, HUSK_INPUTS, 0),
                *output = husk_graph_tensor(model, HUSK_OUTPUTS, 0);
    if (!input || !output) return husk_last_status();
    husk_shape in = husk_tensor_shape(input), out = husk_tensor_shape(output);
    in.dims[0] = out.dims[0] = 1;
    size_t in_bytes = (size_t)husk_shape_count(in) * husk_dtype_size(husk_tensor_dtype(input));
    size_t out_bytes = (size_t)husk_shape_count(out) * sizeof(float);
    float *values = calloc(1, in_bytes + out_bytes);
    husk_status status = values ? husk_write(input, values, in_bytes) : HUSK_ERR_MEMORY;
    if (status == HUSK_OK) status = husk_read(output, values, out_bytes);
    if (status == HUSK_OK) printf("%g on %s\n", values[0], husk_device_name(husk_graph_device(model)));
    free(values);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 2) return fputs("usage: run_once MODEL\n", stderr), 2;
    husk_device *device = husk_device_open(NULL);
    husk_graph *model = husk_load(device, argv[1], NULL);
    bool ok = model && run(model) == HUSK_OK;
    if (!ok) fprintf(stderr, "run_once: %s\n", husk_last_error());
    husk_graph_free(model);
    husk_device_free(device);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
