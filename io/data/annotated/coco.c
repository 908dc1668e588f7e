/* COCO: a JSON file for each split, which lists its pictures, categories and boxes. */
#include "io/data/annotated/annotated.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct named_example {
    const char *name; /* the last part of the picture's path */
    int example;
} named_example;

typedef struct reader {
    hk_annotated *data;
    named_example *by_name;
    const char *path;
    int split;
    json_t *examples, *classes; /* objects from the text of an id to an index */
} reader;

static const char *last_part(const char *path) {
    const char *name = path + strlen(path);
    while (name > path && name[-1] != '/' && name[-1] != '\\') name--;
    return name;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const named_example *)a)->name, ((const named_example *)b)->name);
}

/* Ids are numbers, or in some tools' files strings. The result lives to the end of the full expression. */
static hk_number_chars number_id(const json_t *id) {
    return json_is_number(id) ? hk_fixed_text(json_number_value(id), 0) : (hk_number_chars){"(none)"};
}
#define id_text(id) (json_is_string(id) ? json_string_value(id) : number_id(id).chars)

static husk_status remember(json_t *indices, const json_t *item, int index) {
    const json_t *id = json_object_get(item, "id");
    if (json_object_get(indices, id_text(id)))
        return hk_fail(HUSK_ERR_FORMAT, "the id %.60s is taken", id_text(id));
    if (json_object_set_new(indices, id_text(id), json_integer(index)) == 0) return HUSK_OK;
    return hk_fail(HUSK_ERR_MEMORY, "out of host memory for the ids");
}

static husk_status recall(const json_t *indices, const json_t *item, const char *key, int *index) {
    const json_t *id = json_object_get(item, key), *found = json_object_get(indices, id_text(id));
    *index = (int)json_integer_value(found);
    return found ? HUSK_OK : hk_fail(HUSK_ERR_FORMAT, "its %s, %.60s, is not listed", key, id_text(id));
}

/* Of pictures with one name, the one is meant whose path ends as the file says, and that lies in its split.
 */
static husk_status find_picture(const reader *self, const char *file_name, int *example) {
    const hk_annotated *data = self->data;
    named_example key = {last_part(file_name), 0}, *end = self->by_name + data->count;
    const named_example *at = bsearch(&key, self->by_name, (size_t)data->count, sizeof key, compare_names);
    if (!at) return hk_fail(HUSK_ERR_FORMAT, "there is no picture called %.200s", file_name);
    while (at > self->by_name && compare_names(at - 1, &key) == 0) at--;
    int best = -1, ties = 0;
    for (; at < end && compare_names(at, &key) == 0; at++) {
        const hk_example *candidate = &data->examples[at->example];
        int merit =
            2 * hk_ends_with_ignoring_case(candidate->picture, file_name) + (candidate->split == self->split);
        ties = merit > best ? 0 : ties + (merit == best);
        if (merit > best) *example = at->example;
        best = (int)hk_max(best, merit);
    }
    return ties == 0 ? HUSK_OK : hk_fail(HUSK_ERR_FORMAT, "several pictures are called %.200s", file_name);
}

/* Some tools write numbers as strings. */
static bool read_number(const json_t *number, double *value) {
    *value = json_number_value(number);
    if (!json_is_string(number)) return json_is_number(number);
    return hk_parse_double(json_string_value(number), json_string_length(number), '.', value) &&
           isfinite(*value);
}

static int side_of(const json_t *item, const char *key) {
    double side;
    return read_number(json_object_get(item, key), &side) && side >= 1 && side <= HK_MAX_IMAGE_SIDE
               ? (int)side
               : 0;
}

static husk_status read_picture(reader *self, const json_t *item) {
    const char *file_name = json_string_value(json_object_get(item, "file_name"));
    if (!file_name) return hk_fail(HUSK_ERR_FORMAT, "has no file_name");
    int index = 0;
    HK_TRY(find_picture(self, file_name, &index));
    hk_example *example = &self->data->examples[index];
    if (example->label)
        return hk_fail(HUSK_ERR_FORMAT, "%s is listed in %s already", example->picture, example->label);
    *example =
        (hk_example){example->picture, self->path, self->split == HK_NO_SPLIT ? example->split : self->split,
                     side_of(item, "width"), side_of(item, "height")};
    return remember(self->examples, item, index);
}

static husk_status read_category(reader *self, const json_t *item) {
    const char *name = json_string_value(json_object_get(item, "name"));
    int index;
    HK_TRY(hk_annotated_class(self->data, name ? name : "", &index));
    return remember(self->classes, item, index);
}

static husk_status read_box(reader *self, const json_t *item) {
    const json_t *numbers = json_object_get(item, "bbox"), *crowd = json_object_get(item, "iscrowd");
    double is_crowd;
    hk_labelled_box box = {.is_crowd =
                               json_is_true(crowd) || (read_number(crowd, &is_crowd) && is_crowd != 0)};
    HK_TRY(recall(self->examples, item, "image_id", &box.example));
    HK_TRY(recall(self->classes, item, "category_id", &box.class_index));
    for (size_t i = 0; i < HK_BOX_SIDES; i++) {
        if (json_array_size(numbers) != HK_BOX_SIDES ||
            !read_number(json_array_get(numbers, i), &box.sides[i]))
            return hk_fail(HUSK_ERR_FORMAT, "its bbox is not four numbers: x, y, width and height");
        if (i >= HK_RIGHT) box.sides[i] += box.sides[i - HK_RIGHT];
    }
    return hk_annotated_add_pixel_box(self->data, box);
}

static husk_status read_each(reader *self, const json_t *root, const char *key,
                             husk_status (*read)(reader *, const json_t *)) {
    const json_t *items = json_object_get(root, key);
    for (size_t i = 0; i < json_array_size(items); i++) {
        if (read(self, json_array_get(items, i)) == HUSK_OK) continue;
        hk_add_context("%s: %s[%zu]", self->path, key, i);
        return hk_failure();
    }
    return HUSK_OK;
}

/* Other JSON files, and lists of pictures without labels, are passed over. */
static husk_status read_root(reader *self, const json_t *root) {
    if (!json_is_array(json_object_get(root, "images")) ||
        !json_is_array(json_object_get(root, "annotations")))
        return HUSK_OK;
    if (!self->examples || !self->classes) return hk_fail(HUSK_ERR_MEMORY, "out of host memory for the ids");
    HK_TRY(read_each(self, root, "images", read_picture));
    HK_TRY(read_each(self, root, "categories", read_category));
    return read_each(self, root, "annotations", read_box);
}

static husk_status read_file(hk_annotated *data, named_example *by_name, const char *path) {
    hk_bytes file;
    HK_TRY(hk_file_map(path, &file));
    size_t mark = file.size >= 3 && memcmp(file.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_error_t error;
    json_t *root = json_loadb((const char *)file.data + mark, file.size - mark, 0, &error);
    hk_bytes_free(&file);
    if (!root) return hk_fail(HUSK_ERR_FORMAT, "%s:%d: is not valid JSON: %s", path, error.line, error.text);
    reader self = {data,          by_name,      path, hk_split_in_path(path + strlen(data->root)),
                   json_object(), json_object()};
    husk_status status = read_root(&self, root);
    json_decref(self.examples);
    json_decref(self.classes);
    json_decref(root);
    return status;
}

husk_status hk_read_coco(hk_annotated *data) {
    named_example *by_name = hk_pool_alloc(&data->pool, (size_t)data->count, sizeof *by_name);
    if (!by_name) return HUSK_ERR_MEMORY;
    for (int i = 0; i < data->count; i++)
        by_name[i] = (named_example){last_part(data->examples[i].picture), i};
    qsort(by_name, (size_t)data->count, sizeof *by_name, compare_names);
    for (int i = 0; i < data->coco_files.count; i++)
        HK_TRY(read_file(data, by_name, data->coco_files.paths[i]));
    for (int i = 0; i < data->count; i++) {
        if (!data->examples[i].label) data->examples[i].split = HK_NO_SPLIT;
    }
    return HUSK_OK;
}
