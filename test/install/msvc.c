/* Uses husk.dll as a program from MSVC does: in that dialect and calling convention, and with no C runtime in
 * common. Its exit status is 0, or the number of the check that failed. */
#include <husk/husk.h>

__declspec(dllimport) void ExitProcess(unsigned status);
int _fltused; /* NOLINT(bugprone-reserved-identifier): MSVC's linker wants it for floats */

static unsigned run(void) {
    static const float values[] = {1, -2, 3, -4, 5, -6};
    float result[2];
    void *file = NULL;
    size_t file_bytes = 0;
    husk_device *device = husk_device_open("reference");
    husk_graph *graph = husk_graph_new(device, &(husk_graph_opts){.seed = 1});
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(2, 3));
    husk_output(husk_sum(husk_relu(x), HUSK_AXES(1)), "y");
    if (husk_save_memory(graph, ".husk", &file, &file_bytes, NULL) != HUSK_OK) return 1;

    husk_graph *loaded = husk_load_memory(device, file, file_bytes, NULL);
    husk_memory_free(file);
    husk_shape shape = husk_tensor_shape(husk_find(loaded, "x"));
    if (shape.rank != 2 || shape.dims[1] != 3) return 2;
    if (husk_write(husk_find(loaded, "x"), values, sizeof values) != HUSK_OK) return 3;
    if (husk_read(husk_find(loaded, "y"), result, sizeof result) != HUSK_OK) return 4;
    return result[0] == 4 && result[1] == 5 ? 0 : 5;
}

void start(void) {
    ExitProcess(run());
}
