/* husk run */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tool/husk/session.h"

/* --- Any model, from one file for each input ----------------------------------------------------------- */

static bool write_array(husk_tensor *input, const char *path) {
    husk_array *loaded = husk_array_load(path);
    if (!is_made(loaded)) return false;
    husk_array *array = husk_array_convert(loaded, husk_tensor_dtype(input));
    bool ok = (array && husk_write_shaped(input, array->shape, array->data, array->bytes) == HUSK_OK) ||
              fail("%s: %s", path, husk_last_error());
    husk_array_free(array);
    husk_array_free(loaded);
    return ok;
}

static json_t *values_json(const husk_array *array) {
    bool is_float = array->dtype == HUSK_F32 || array->dtype == HUSK_F16 || array->dtype == HUSK_BF16;
    husk_array *wide = husk_array_convert(array, is_float ? HUSK_F32 : HUSK_I64);
    if (!is_made(wide)) return NULL;
    json_t *values = json_array();
    for (int64_t i = 0, count = husk_shape_count(wide->shape); i < count; i++)
        json_array_append_new(values, is_float ? real_json(((float *)wide->data)[i])
                                               : json_integer(((int64_t *)wide->data)[i]));
    husk_array_free(wide);
    return values;
}

static bool save_output(const char *folder, int index, const husk_array *array, json_t *entry) {
    char path[4096];
    if (snprintf(path, sizeof path, "%s/%d.npy", folder, index) >= (int)sizeof path)
        return fail("--out: %s", strerror(ENAMETOOLONG));
    if (!is_ok(husk_array_save(array, path))) return false;
    show("wrote %s\n", path);
    json_object_set_new(entry, "file", text_json(path));
    return true;
}

static bool report_output(const session *s, int index, json_t *list) {
    husk_tensor *output = husk_graph_tensor(s->model, HUSK_OUTPUTS, index);
    if (!s->args.out && !s->args.json) return is_ok(husk_print(output, stdout));
    husk_array *array = husk_array_read(output);
    if (!is_made(array)) return false;
    json_t *entry =
        json_pack("{so ss so}", "name", text_json(husk_graph_tensor_name(s->model, HUSK_OUTPUTS, index)),
                  "dtype", husk_dtype_name(array->dtype), "shape", shape_json(array->shape));
    bool ok = s->args.out ? save_output(s->args.out, index, array, entry)
                          : json_object_set_new(entry, "values", values_json(array)) == 0;
    json_array_append_new(list, entry);
    husk_array_free(array);
    return ok;
}

static bool make_folders(const char *path) {
    char *copy = strdup(path);
    bool ok = copy != NULL;
    for (size_t i = 1, length = strlen(path); ok && i <= length; i++) {
        if (path[i] != '/' && path[i] != '\0') continue;
        copy[i] = '\0';
        ok = mkdir(copy, 0777) == 0 || errno == EEXIST;
        copy[i] = path[i];
    }
    if (!ok) report_failure(1, "cannot make %s: %s", path, strerror(errno));
    free(copy);
    return ok;
}

static bool compute_outputs(const session *s) {
    const arguments *args = &s->args;
    int inputs = husk_graph_count(s->model, HUSK_INPUTS);
    if (args->operand_count != inputs)
        return fail("%s needs one file for each of its inputs: %d, not %d", args->model, inputs,
                    args->operand_count);
    for (int i = 0; i < inputs; i++) {
        husk_tensor *input = husk_graph_tensor(s->model, HUSK_INPUTS, i);
        const char *path = args->operands[i];
        if (!write_array(input, path)) return false;
    }
    if (args->out && !make_folders(args->out)) return false;
    json_t *list = json_array();
    bool ok = true;
    for (int i = 0; ok && i < husk_graph_count(s->model, HUSK_OUTPUTS); i++) ok = report_output(s, i, list);
    put("outputs", list);
    return ok;
}

bool run_run(session *s) {
    if (!open_device(s) || !open_model(s) || !model_output(s)) return false;
    warn_if_untrained(s);
    return compute_outputs(s);
}
