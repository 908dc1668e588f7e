/* NumPy's .npy files, and tensors as text. */
#ifndef HUSK_NPY_H
#define HUSK_NPY_H

#include "graph.h"

#include <stdio.h>

/* Row-major values in host memory. This struct will not grow. */
typedef struct husk_array {
    husk_dtype dtype;
    husk_shape shape;
    void *data;
    size_t bytes;
} husk_array;

/* Reads a .npy file of either order and byte order. float64 becomes f32, int16 and uint16 become i32, uint32
 * and uint64 become i64; a value that does not fit is an error. NULL on failure. */
HUSK_API husk_array *husk_array_load(const char *path);
/* A copy of `array` in another type. Floats are rounded; a value that an integer type cannot hold exactly is
 * an error. NULL on failure. */
HUSK_API husk_array *husk_array_convert(const husk_array *array, husk_dtype dtype);
/* Computes a tensor, as husk_read() does, into a new array. NULL on failure. */
HUSK_API husk_array *husk_array_read(husk_tensor *tensor);
/* Frees an array that one of the three calls above returned. NULL is ignored. */
HUSK_API void husk_array_free(husk_array *array);

/* Writes a .npy file atomically. bf16, which NumPy lacks, is written as float32. */
HUSK_API husk_status husk_array_save(const husk_array *array, const char *path);

/* A constant with the content of a .npy file. */
HUSK_API husk_tensor *husk_load_npy(husk_graph *graph, const char *path);
/* Computes a tensor and writes it as a .npy file. */
HUSK_API husk_status husk_save_npy(husk_tensor *tensor, const char *path);

/* Computes a tensor and prints its name, type, shape and values, the same in every locale. Of more than
 * 1000 values it shows the first and last three along each axis. */
HUSK_API husk_status husk_print(husk_tensor *tensor, FILE *stream);

#endif
