/* What the readers of boxes share. */
#include "io/data/annotated/annotated.h"

#include <math.h>

husk_status hk_annotated_class(hk_annotated *data, const char *name, int *index) {
    if (!*name) return hk_fail(HUSK_ERR_FORMAT, "the class has no name");
    hk_text key = {0};
    husk_status status = hk_class_key(name, &key);
    if (status == HUSK_OK) status = hk_names_add(&data->classes, name, hk_text_chars(&key), index);
    hk_text_free(&key);
    return status;
}

husk_status hk_annotated_add_box(hk_annotated *data, hk_labelled_box box) {
    double *sides = box.sides;
    const char *label = data->examples[box.example].label;
    if (sides[HK_RIGHT] < sides[HK_LEFT] || sides[HK_BOTTOM] < sides[HK_TOP]) {
        hk_set_error(HUSK_ERR_FORMAT, "the box has a negative width or height");
        if (box.line > 0) hk_add_context("%s:%d", label, box.line);
        return HUSK_ERR_FORMAT;
    }
    for (int i = 0; i < HK_BOX_SIDES; i++) sides[i] = fmin(fmax(sides[i], 0), 1);
    if (sides[HK_RIGHT] == sides[HK_LEFT] || sides[HK_BOTTOM] == sides[HK_TOP]) {
        if (data->empty_boxes++ == 0) data->first_empty = label;
        return HUSK_OK;
    }
    if (!hk_reserve(&data->boxes, &data->box_capacity, data->box_count + 1LL, sizeof box))
        return HUSK_ERR_MEMORY;
    data->boxes[data->box_count++] = box;
    return HUSK_OK;
}

husk_status hk_annotated_add_pixel_box(hk_annotated *data, hk_labelled_box box) {
    hk_example *example = &data->examples[box.example];
    if (example->width == 0 || example->height == 0) {
        husk_image *image = husk_image_load(example->picture);
        if (!image) return hk_failure();
        example->width = image->width;
        example->height = image->height;
        husk_image_free(image);
    }
    for (int i = 0; i < HK_BOX_SIDES; i++) box.sides[i] /= i % 2 ? example->height : example->width;
    return hk_annotated_add_box(data, box);
}
