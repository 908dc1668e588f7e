/* The list of augmentations as people type it. */
#include "io/file.h"
#include "train/augment.h"

#include <string.h>

#define AT(field) offsetof(hk_augment, field)

static const struct kind {
    const char *name, *other_name;
    size_t offset;
    double usual, most;
} kinds[] = {{"flip", "hflip", AT(flip), 0.5, 1},        {"vflip", "flip-vertical", AT(vflip), 0.5, 1},
             {"crop", "resized-crop", AT(crop), 0.5, 1}, {"rotate", "rotation", AT(rotate), 15, 180},
             {"zoom", "scale", AT(zoom), 0.2, 4},        {"shift", "translate", AT(shift), 0.1, 1},
             {"colour", "color", AT(colour), 0.3, 1},    {"erase", "mask", AT(erase), 0.5, 1},
             {"mixup", "mix", AT(mixup), 0.5, 1},        {"mosaic", "mosaics", AT(mosaic), 0.5, 1}};

static husk_status parse_item(const char *item, size_t length, hk_augment *augment) {
    char name[32];
    size_t name_length = strcspn(item, "=,; \t");
    snprintf(name, sizeof name, "%.*s", (int)name_length, item);
    if (hk_equal_ignoring_case(name, "none")) return HUSK_OK;
    for (const struct kind *kind = kinds; kind < kinds + HK_COUNT(kinds); kind++) {
        if (!hk_equal_ignoring_case(name, kind->name) && !hk_equal_ignoring_case(name, kind->other_name))
            continue;
        double *amount = (double *)((char *)augment + kind->offset);
        *amount = kind->usual;
        bool is_number = name_length == length ||
                         hk_parse_double(item + name_length + 1, length - name_length - 1, '.', amount);
        if (is_number && *amount >= 0 && *amount <= kind->most) return HUSK_OK;
        return hk_fail(HUSK_ERR_ARGUMENT, "the augmentation %s takes a number from 0 to %d", kind->name,
                       (int)kind->most);
    }
    return hk_fail(HUSK_ERR_ARGUMENT,
                   "there is no augmentation \"%s\"; there are flip, vflip, crop, rotate, zoom, shift, "
                   "colour, erase, mixup, mosaic and none",
                   name);
}

husk_status hk_augment_parse(const char *list, hk_augment *augment) {
    const char *separators = ",; \t";
    *augment = (hk_augment){0};
    for (size_t length; list && *(list += strspn(list, separators)); list += length)
        HK_TRY(parse_item(list, length = strcspn(list, separators), augment));
    return HUSK_OK;
}

bool hk_augments(const hk_augment *augment) {
    for (int i = 0; i < HK_COUNT(kinds); i++) {
        if (*(const double *)((const char *)augment + kinds[i].offset) != 0) return true;
    }
    return false;
}
