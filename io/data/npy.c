/* The .npy format: a magic string, a version, the header's length, a Python dictionary, the values. */
#include "husk/npy.h"

#include "core/base/dtype.h"
#include "core/base/shape.h"
#include "io/data/array_file.h"
#include "io/zip.h"

#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
#define MAGIC_BYTES 6
#define MAX_HEADER_BYTES 4096
#define HEADER_ALIGNMENT 64
#define MAX_STRING_CHARS 4096
#define WORD_BYTES 32
#define UNPACKED_MEMORY ((uint64_t)256 << 20)

enum { HAS_DESCR = 1, HAS_ORDER = 2, HAS_SHAPE = 4, HAS_ALL = 7 };

/* Skips blanks, and `token` if it comes next. */
static bool accept(const char **at, const char *token) {
    *at += strspn(*at, " \t\r\n");
    if (strncmp(*at, token, strlen(token)) != 0) return false;
    *at += strlen(token);
    return true;
}

static bool parse_string(const char **at, char word[WORD_BYTES]) {
    if (!accept(at, "'") && !accept(at, "\"")) return false;
    const char *end = strchr(*at, (*at)[-1]);
    if (!end || end - *at >= WORD_BYTES) return false;
    snprintf(word, WORD_BYTES, "%.*s", (int)(end - *at), *at);
    *at = end + 1;
    return true;
}

static husk_status damaged_header(void) {
    return hk_fail(HUSK_ERR_FORMAT, "the .npy header is damaged");
}

static husk_status parse_descr(const char **at, hk_element *element) {
    static const char *const types[] = {"f2", "f4", "f8", "i1", "i2", "i4",
                                        "i8", "u1", "u2", "u4", "u8", "b1"};
    char descr[WORD_BYTES];
    if (accept(at, "["))
        return hk_fail(HUSK_ERR_UNSUPPORTED, "holds records; save an array of plain numbers");
    if (!parse_string(at, descr)) return damaged_header();
    const char *type = descr + strspn(descr, "<>|=");
    bool big_endian = descr[0] == '>' || (descr[0] != '<' && hk_element_of(HUSK_F32).big_endian);
    for (int i = 0; i < HK_COUNT(types); i++) {
        if (strcmp(type, types[i]) != 0) continue;
        *element = (hk_element){type[0], type[1] - '0', big_endian};
        return HUSK_OK;
    }
    long length = *type == 'U' || *type == 'S' ? strtol(type + 1, NULL, 10) : 0;
    if (length > 0 && length <= MAX_STRING_CHARS) {
        *element = (hk_element){*type, (int)length * (*type == 'U' ? 4 : 1), big_endian};
        return HUSK_OK;
    }
    const char *kind = *type == 'O'                   ? "pickled objects"
                       : *type == 'U' || *type == 'S' ? "strings"
                       : *type == 'c'                 ? "complex numbers"
                                                      : "values";
    return hk_fail(HUSK_ERR_UNSUPPORTED, "holds %s of type '%s'; save floats, integers or bools", kind,
                   descr);
}

static husk_status parse_shape(const char **at, husk_shape *shape) {
    if (!accept(at, "(")) return damaged_header();
    for (*shape = HUSK_SCALAR; !accept(at, ")");) {
        if (!hk_is_digit(**at)) return damaged_header();
        if (shape->rank == HUSK_MAX_RANK)
            return hk_fail(HUSK_ERR_UNSUPPORTED, "has more than %d dimensions", HUSK_MAX_RANK);
        int64_t size = 0;
        for (; hk_is_digit(**at); ++*at) size = hk_min(size * 10 + (**at - '0'), HK_MAX_ELEMENTS + 1);
        shape->dims[shape->rank++] = size;
        accept(at, "L"); /* as Python 2 wrote it */
        if (!accept(at, ",") && **at != ')') return damaged_header();
    }
    return HUSK_OK;
}

static husk_status parse_dictionary(const char *at, hk_array_file *stored) {
    int found = 0;
    if (!accept(&at, "{")) return damaged_header();
    while (!accept(&at, "}")) {
        char key[WORD_BYTES];
        if (!parse_string(&at, key) || !accept(&at, ":")) return damaged_header();
        if (strcmp(key, "descr") == 0) {
            HK_TRY(parse_descr(&at, &stored->element));
            found |= HAS_DESCR;
        } else if (strcmp(key, "shape") == 0) {
            HK_TRY(parse_shape(&at, &stored->shape));
            found |= HAS_SHAPE;
        } else if (strcmp(key, "fortran_order") == 0) {
            stored->column_major = accept(&at, "True");
            if (!stored->column_major && !accept(&at, "False")) return damaged_header();
            found |= HAS_ORDER;
        } else {
            return damaged_header();
        }
        if (!accept(&at, ",") && *at != '}') return damaged_header();
    }
    return found == HAS_ALL ? HUSK_OK : damaged_header();
}

/* `head` has room for a terminator after its `size` bytes. */
static husk_status parse_header(uint8_t *head, size_t size, hk_array_file *stored) {
    if (size >= 2 && memcmp(head, "PK", 2) == 0)
        return hk_fail(HUSK_ERR_FORMAT,
                       "is a zip archive; if it holds arrays, give it a name that ends in .npz");
    if (memcmp(head, MAGIC, size < MAGIC_BYTES ? size : MAGIC_BYTES) != 0)
        return hk_fail(HUSK_ERR_FORMAT, "does not start like a .npy file");
    if (size < MAGIC_BYTES + 6) return hk_fail(HUSK_ERR_FORMAT, "is cut off within its header");
    int version = head[MAGIC_BYTES], length_bytes = version == 1 ? 2 : 4;
    if (version < 1 || version > 3) return hk_fail(HUSK_ERR_UNSUPPORTED, "has .npy version %d", version);

    int start = MAGIC_BYTES + 2 + length_bytes;
    stored->offset = (uint64_t)start + hk_load_little(head + MAGIC_BYTES + 2, length_bytes);
    if (stored->offset > size && size < MAX_HEADER_BYTES)
        return hk_fail(HUSK_ERR_FORMAT, "is cut off within its header");
    head[stored->offset < size ? stored->offset : size] = '\0';
    return parse_dictionary((const char *)head + start, stored);
}

husk_status hk_npy_open(hk_array_file *stored, const char *path, uint64_t memory_limit) {
    *stored = (hk_array_file){0};
    uint8_t head[MAX_HEADER_BYTES + 1];
    size_t length = MAX_HEADER_BYTES;
    HK_TRY(hk_input_peek(path, head, &length));
    if (parse_header(head, length, stored) != HUSK_OK) {
        hk_add_context("%s", path);
        return hk_failure();
    }
    if (stored->shape.rank < 2) stored->column_major = false;
    uint64_t size;
    HK_TRY(hk_array_file_size(stored, path, &size));
    HK_TRY(hk_input_open(&stored->input, path, size, memory_limit));
    return hk_array_file_check(stored);
}

/* --- Arrays ------------------------------------------------------------------------------------------ */

/* Takes `data`, which may be the NULL of a failure. */
static husk_array *wrap_array(husk_dtype dtype, husk_shape shape, void *data) {
    husk_array *array = data ? hk_alloc(1, sizeof *array) : NULL;
    if (array)
        *array = (husk_array){dtype, shape, data, (size_t)husk_shape_count(shape) * husk_dtype_size(dtype)};
    else
        free(data);
    return array;
}

static husk_array *new_array(husk_dtype dtype, husk_shape shape) {
    return wrap_array(dtype, shape, hk_alloc((size_t)husk_shape_count(shape), husk_dtype_size(dtype)));
}

void husk_array_free(husk_array *array) {
    if (array) free(array->data);
    free(array);
}

static husk_status check_dtype(husk_dtype dtype) {
    if (hk_is_quantized(dtype))
        return hk_fail(HUSK_ERR_ARGUMENT, "an array cannot hold %s; dequantize it first",
                       husk_dtype_name(dtype));
    return husk_dtype_size(dtype) ? HUSK_OK : hk_fail(HUSK_ERR_ARGUMENT, "%d is not a type", (int)dtype);
}

static husk_status check_array(const husk_array *array) {
    if (!array) return hk_null_handle("array");
    HK_TRY(check_dtype(array->dtype));
    HK_TRY(hk_shape_check(array->shape));
    int64_t count = husk_shape_count(array->shape);
    if (count < 0 || (uint64_t)count * husk_dtype_size(array->dtype) != array->bytes)
        return hk_fail(HUSK_ERR_SHAPE, "an array of %s %s cannot have %zu bytes",
                       husk_dtype_name(array->dtype), hk_shape_text(array->shape).chars, array->bytes);
    return array->data || count == 0 ? HUSK_OK : hk_fail(HUSK_ERR_ARGUMENT, "the array's data is NULL");
}

static husk_array *load_file(const char *path) {
    hk_array_file stored;
    husk_array *array = NULL;
    if (hk_npy_open(&stored, path, UNPACKED_MEMORY) == HUSK_OK) {
        husk_dtype dtype = hk_element_dtype(stored.element);
        array = wrap_array(dtype, stored.shape, hk_array_file_load(&stored, dtype));
    }
    hk_input_close(&stored.input);
    return array;
}

static husk_array *load_only_member(const char *path) {
    hk_pool pool = {0};
    const char **members;
    int count;
    husk_status status = hk_archive_list(path, &pool, &members, &count);
    if (status == HUSK_OK && count == 0) status = hk_fail(HUSK_ERR_FORMAT, "%s: holds no array", path);
    if (status == HUSK_OK && count > 1)
        status = hk_fail(HUSK_ERR_FORMAT, "%s: holds %d arrays; name one, as in %s", path, count, members[0]);
    husk_array *array = status == HUSK_OK ? load_file(members[0]) : NULL;
    hk_pool_free(&pool);
    return array;
}

husk_array *husk_array_load(const char *path) {
    return path && hk_is_archive(path) ? load_only_member(path) : load_file(path);
}

husk_array *husk_array_convert(const husk_array *array, husk_dtype dtype) {
    if (check_array(array) != HUSK_OK || check_dtype(dtype) != HUSK_OK) return NULL;
    husk_array *copy = new_array(dtype, array->shape);
    if (copy && hk_elements_convert(array->data, hk_element_of(array->dtype), husk_shape_count(array->shape),
                                    copy->data, dtype) == HUSK_OK)
        return copy;
    husk_array_free(copy);
    return NULL;
}

husk_array *husk_array_read(husk_tensor *tensor) {
    husk_shape shape;
    if (husk_resolve_shape(tensor, &shape) != HUSK_OK || check_dtype(husk_tensor_dtype(tensor)) != HUSK_OK)
        return NULL;
    husk_array *array = new_array(husk_tensor_dtype(tensor), shape);
    if (array && husk_read(tensor, array->data, array->bytes) == HUSK_OK) return array;
    husk_array_free(array);
    return NULL;
}

static void put_header(hk_writer *writer, const husk_array *array) {
    hk_element element = hk_element_of(array->dtype);
    char order = element.bytes == 1 ? '|' : element.big_endian ? '>' : '<';
    char text[512];
    int length = snprintf(text, sizeof text, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (", order,
                          element.kind, element.bytes);
    for (int i = 0; i < array->shape.rank; i++)
        length += snprintf(text + length, sizeof text - (size_t)length, "%s%lld", i ? ", " : "",
                           (long long)array->shape.dims[i]);
    length +=
        snprintf(text + length, sizeof text - (size_t)length, array->shape.rank == 1 ? ",), }" : "), }");
    while ((MAGIC_BYTES + 4 + length + 1) % HEADER_ALIGNMENT != 0) text[length++] = ' ';
    text[length++] = '\n';

    hk_writer_put(writer, MAGIC, MAGIC_BYTES);
    hk_writer_put(writer, (uint8_t[]){1, 0, (uint8_t)length, (uint8_t)(length >> 8)}, 4);
    hk_writer_put(writer, text, (size_t)length);
}

static husk_status write_array(const husk_array *array, const char *path) {
    hk_writer writer;
    HK_TRY(hk_writer_open(&writer, path));
    put_header(&writer, array);
    hk_writer_put(&writer, array->data, array->bytes);
    return hk_writer_commit(&writer);
}

husk_status husk_array_save(const husk_array *array, const char *path) {
    HK_TRY(check_array(array));
    if (array->dtype != HUSK_BF16) return write_array(array, path);
    husk_array *widened = husk_array_convert(array, HUSK_F32);
    husk_status status = widened ? write_array(widened, path) : hk_failure();
    husk_array_free(widened);
    return status;
}
