/* GGUF files, anyone's: their metadata and their tensors, read and written. husk_load() and husk_save() take
 * whole models in this format without any of this. docs/gguf.md has the details. */
#ifndef HUSK_GGUF_H
#define HUSK_GGUF_H

#include "graph.h"

/* The contents of a file. All that it hands out stays valid until it is freed. */
typedef struct husk_gguf husk_gguf;

/* The format's own numbers. Items are the C types of these names, but for the two with a comment. */
typedef enum husk_gguf_type {
    HUSK_GGUF_U8 = 0,
    HUSK_GGUF_I8 = 1,
    HUSK_GGUF_U16 = 2,
    HUSK_GGUF_I16 = 3,
    HUSK_GGUF_U32 = 4,
    HUSK_GGUF_I32 = 5,
    HUSK_GGUF_F32 = 6,
    HUSK_GGUF_BOOL = 7,
    HUSK_GGUF_STRING = 8, /* husk_gguf_string */
    HUSK_GGUF_ARRAY = 9,  /* husk_gguf_value, each an array: the items of an array of arrays */
    HUSK_GGUF_U64 = 10,
    HUSK_GGUF_I64 = 11,
    HUSK_GGUF_F64 = 12
} husk_gguf_type;

/* A string may hold NULs. Those that the library hands out have one more after their `length`. */
typedef struct husk_gguf_string {
    const char *chars;
    size_t length;
} husk_gguf_string;

typedef struct husk_gguf_value {
    husk_gguf_type type; /* of the items */
    bool is_array;
    size_t count; /* 1 unless it is an array */
    const void *items;
} husk_gguf_value;

/* Made by the library only, so later releases may append fields. */
typedef struct husk_gguf_tensor {
    const char *name;
    husk_shape shape;      /* outermost first, which is the reverse of the file's order */
    uint32_t ggml_type;    /* the file's number for the type */
    const char *type_name; /* "F32", "Q8_0", "Q4_K", ..., or "unknown" */
    bool supported;        /* the fields below are set only if it is */
    husk_dtype dtype;
    const void *data; /* with no promise of alignment */
    size_t bytes;
} husk_gguf_tensor;

/* Empty contents, or those of a file, which is checked and then mapped. NULL on failure. */
HUSK_API husk_gguf *husk_gguf_new(void);
HUSK_API husk_gguf *husk_gguf_open(const char *path);
HUSK_API void husk_gguf_free(husk_gguf *gguf);

/* Writes version 3 atomically. Fails if a tensor's type is not supported. */
HUSK_API husk_status husk_gguf_save(const husk_gguf *gguf, const char *path);

/* The keys in the file's order, and a key's value. NULL, with a cause, if there is no such key. */
HUSK_API int husk_gguf_key_count(const husk_gguf *gguf);
HUSK_API const char *husk_gguf_key(const husk_gguf *gguf, int index);
HUSK_API const husk_gguf_value *husk_gguf_get(const husk_gguf *gguf, const char *key);

/* Adds a copy of the value, or replaces the one that the key has. */
HUSK_API husk_status husk_gguf_set(husk_gguf *gguf, const char *key, husk_gguf_value value);
HUSK_API husk_status husk_gguf_set_string(husk_gguf *gguf, const char *key, const char *text);

/* The tensors in the file's order, and by name. NULL, with a cause, if there is no such tensor. */
HUSK_API int husk_gguf_tensor_count(const husk_gguf *gguf);
HUSK_API const husk_gguf_tensor *husk_gguf_tensor_at(const husk_gguf *gguf, int index);
HUSK_API const husk_gguf_tensor *husk_gguf_find_tensor(const husk_gguf *gguf, const char *name);

/* Copies a tensor into `graph` under its name: f32 as a parameter, and any other type as a variable. */
HUSK_API husk_tensor *husk_gguf_load_tensor(const husk_gguf *gguf, husk_graph *graph, const char *name);

/* Reads `tensor` and adds its value under a new name of less than 64 bytes. GGUF has at most 4 dimensions,
 * and neither u8 nor bool. */
HUSK_API husk_status husk_gguf_add_tensor(husk_gguf *gguf, const char *name, husk_tensor *tensor);

/* Adds all that husk_save() would write, so that a model can go with metadata of the program's own. A file
 * holds one model. After a failure the contents may hold a part of it. */
HUSK_API husk_status husk_gguf_add_model(husk_gguf *gguf, husk_graph *graph);

#endif
