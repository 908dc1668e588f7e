/* How to train on a dataset, where the caller does not say. */
#include <string.h>

#include "io/data/reader.h"
#include "train/tasks/type.h"

#define MOST_EPOCHS 300

hk_recipe hk_recipe_for(const husk_dataset *data) {
    const hk_task_type *type = hk_task_type_of(data->info.task);
    return type && type->recipe ? type->recipe(data) : (hk_recipe){0};
}

int hk_recipe_epochs(const hk_recipe *recipe, const husk_dataset *data) {
    int64_t epochs = hk_ceil_div(recipe->updates, hk_ceil_div(data->info.count, recipe->batch));
    return (int)hk_max(hk_min(epochs, recipe->most_epochs ? recipe->most_epochs : MOST_EPOCHS),
                       recipe->least_epochs);
}

bool hk_names_forbid_mirrors(const husk_dataset *data) {
    static const char *const words[] = {"left", "right", "clockwise", "digit", "letter", "zero", "seven"};
    for (int c = 0; c < data->info.class_count; c++) {
        const char *name = data->class_names[c];
        if (!*name || hk_is_digit(*name) || hk_utf8_length(name, strlen(name)) == strlen(name)) return true;
        for (int i = 0; i < HK_COUNT(words); i++) {
            if (hk_name_has_word(name, words[i])) return true;
        }
    }
    return false;
}
