/* safetensors: the length of a JSON header, the header, and the tensors back to back. */
#ifndef HK_SAFETENSORS_H
#define HK_SAFETENSORS_H

#include "core/graph/graph.h"
#include "io/file.h"

bool hk_is_safetensors(const uint8_t *data, size_t size);

/* Adds the file's tensors to `graph`, in the order of their data: f32 as parameters, others as variables. */
husk_status hk_safetensors_load(husk_graph *graph, const char *path, hk_bytes file);

/* Writes the graph's parameters and variables, with f32 ones converted to `float_type`. */
husk_status hk_safetensors_save(husk_graph *graph, hk_destination to, husk_dtype float_type);

#endif
