/* husk run */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tool/husk/internals.h"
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

static bool write_picture(husk_tensor *input, const char *path) {
    husk_preprocess p;
    if (!is_ok(husk_get_preprocess(husk_tensor_graph(input), &p))) return false;
    husk_image *image = husk_image_load(path);
    if (!is_made(image)) return false;
    if (!p.height) p.height = image->height;
    if (!p.width) p.width = image->width;
    size_t bytes = sizeof(float) * (size_t)p.channels * (size_t)p.height * (size_t)p.width;
    float *values = malloc(bytes + 1);
    bool ok = values || fail("out of memory");
    ok =
        ok &&
        ((husk_image_preprocess(image, &p, values, bytes) == HUSK_OK &&
          husk_write_shaped(input, HUSK_SHAPE(1, p.channels, p.height, p.width), values, bytes) == HUSK_OK) ||
         fail("%s: %s", path, husk_last_error()));
    free(values);
    husk_image_free(image);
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

static bool compute_outputs(const session *s) {
    const arguments *args = &s->args;
    int inputs = husk_graph_count(s->model, HUSK_INPUTS);
    if (args->operand_count != inputs)
        return fail("%s needs one file for each of its inputs: %d, not %d", args->model, inputs,
                    args->operand_count);
    for (int i = 0; i < inputs; i++) {
        husk_tensor *input = husk_graph_tensor(s->model, HUSK_INPUTS, i);
        const char *path = args->operands[i];
        if (!(has_extension(path, ".npy") ? write_array(input, path) : write_picture(input, path)))
            return false;
    }
    if (args->out && !is_ok(hk_make_folders(args->out))) return false;
    json_t *list = json_array();
    bool ok = true;
    for (int i = 0; ok && i < husk_graph_count(s->model, HUSK_OUTPUTS); i++) ok = report_output(s, i, list);
    put("outputs", list);
    return ok;
}

/* --- A classifier, on any number of pictures ----------------------------------------------------------- */

static bool classify(const session *s, husk_classifier *classifier, const char *path, json_t *list) {
    husk_image *image = husk_image_load(path);
    if (!is_made(image)) return false;
    const husk_classification *result = husk_classify(classifier, image);
    husk_image_free(image);
    if (!result) return fail("%s: %s", path, husk_last_error());

    show("%s\n", path);
    json_t *classes = json_array();
    for (int i = 0; i < (s->args.top ? s->args.top : 5) && i < result->class_count; i++) {
        int index = result->ranking[i];
        show("  %6.2f%%  %s\n", 100 * result->probabilities[index], result->names[index]);
        json_array_append_new(classes,
                              json_pack("{si so so}", "index", index, "name", text_json(result->names[index]),
                                        "probability", real_json(result->probabilities[index])));
    }
    json_array_append_new(list, json_pack("{so so}", "file", text_json(path), "classes", classes));
    return true;
}

/* A broken picture fails the command, but not the pictures after it. */
static bool classify_pictures(const session *s) {
    husk_classifier *classifier = husk_classifier_new(s->model, NULL);
    if (!classifier) return fail("%s; --out DIR writes the outputs of any model", husk_last_error());
    json_t *list = json_array();
    bool ok = true;
    for (int i = 0; i < s->args.operand_count; i++) ok &= classify(s, classifier, s->args.operands[i], list);
    put("pictures", list);
    husk_classifier_free(classifier);
    return ok;
}

bool run_run(session *s) {
    if (!open_device(s) || !open_model(s) || !model_output(s)) return false;
    warn_if_untrained(s);
    bool only_pictures = s->args.operand_count > 0;
    for (int i = 0; i < s->args.operand_count; i++)
        only_pictures &= !has_extension(s->args.operands[i], ".npy");
    return only_pictures && !s->args.out ? classify_pictures(s) : compute_outputs(s);
}
