/* The list of augmentations as people type it. */
#include "io/file.h"
#include "train/augment.h"

#include <math.h>
#include <string.h>

#define AT(field) offsetof(hk_augment_list, field)

static const struct kind {
    const char *name, *other_name;
    size_t offset;
    double usual, most;
    bool is_whole;
} kinds[] = {{"flip", "hflip", AT(ops.flip), 0.5, 1, false},
             {"vflip", "flip-vertical", AT(ops.vflip), 0.5, 1, false},
             {"crop", "resized-crop", AT(ops.crop), 0.5, 1, false},
             {"rotate", "rotation", AT(ops.rotate), 15, 180, false},
             {"zoom", "scale", AT(ops.zoom), 0.2, 4, false},
             {"shift", "translate", AT(ops.shift), 0.1, 1, false},
             {"colour", "color", AT(ops.colour), 0.3, 1, false},
             {"erase", "mask", AT(ops.erase), 0.5, 1, false},
             {"mixup", "mix", AT(ops.mixup), 0.5, 1, false},
             {"mosaic", "mosaics", AT(ops.mosaic), 0.5, 1, false},
             {"alternating-flip", "altflip", AT(alternating_flip), 1, 1, true},
             {"reflect", "reflected-shift", AT(reflect), 2, 4096, true}};

static husk_status parse_item(const char *item, size_t length, hk_augment_list *augment) {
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
        if (is_number && *amount >= 0 && *amount <= kind->most &&
            (!kind->is_whole || *amount == floor(*amount)))
            return HUSK_OK;
        return hk_fail(HUSK_ERR_ARGUMENT, "the augmentation %s takes a %snumber from 0 to %d", kind->name,
                       kind->is_whole ? "whole " : "", (int)kind->most);
    }
    return hk_fail(HUSK_ERR_ARGUMENT,
                   "there is no augmentation \"%s\"; there are flip, vflip, crop, rotate, zoom, shift, "
                   "colour, erase, mixup, mosaic, alternating-flip, reflect and none",
                   name);
}

husk_status hk_augment_parse(const char *list, hk_augment_list *augment) {
    const char *separators = ",; \t";
    *augment = (hk_augment_list){0};
    for (size_t length; list && *(list += strspn(list, separators)); list += length)
        HK_TRY(parse_item(list, length = strcspn(list, separators), augment));
    return HUSK_OK;
}

bool hk_augments(const hk_augment *augment) {
    const hk_augment_list list = {.ops = *augment};
    for (int i = 0; i < HK_COUNT(kinds); i++) {
        if (*(const double *)((const char *)&list + kinds[i].offset) != 0) return true;
    }
    return false;
}
