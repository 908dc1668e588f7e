/* HUSK_DUMP_KERNELS=FOLDER: each plan's sources, as FOLDER/plan-N/LAUNCH-KERNEL-LAYER.cl. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/process.h"
#include "device/opencl/runtime/executable.h"

enum { LONGEST_NAME_PART = 80 };

/* A layer's name comes from a model file, so it must not be able to name another folder. */
static void append_name_part(hk_text *path, const char *name) {
    for (int i = 0; name && name[i] && i < LONGEST_NAME_PART; i++) {
        bool is_plain = isascii(name[i]) && (isalnum(name[i]) || name[i] == '.');
        hk_text_printf(path, "%s%c", i == 0 ? "-" : "", is_plain ? name[i] : '_');
    }
}

static husk_status cannot_write(const char *path) {
    return hk_fail(HUSK_ERR_IO, "HUSK_DUMP_KERNELS: cannot write %s: %s", path, strerror(errno));
}

/* The first number that is free, so that neither processes nor runs overwrite each other's plans. */
static husk_status make_plan_folder(const char *parent, hk_text *folder) {
    if (!hk_make_folder(parent, false) && errno != EEXIST) return cannot_write(parent);
    for (int number = 1;; number++) {
        folder->length = 0;
        hk_text_printf(folder, "%s/plan-%d", parent, number);
        if (folder->failed) return HUSK_ERR_MEMORY;
        if (hk_make_folder(folder->chars, false)) return HUSK_OK;
        if (errno != EEXIST) return cannot_write(folder->chars);
    }
}

static husk_status write_text(const char *path, const char *text) {
    FILE *file = hk_open_to_write(path);
    if (!file) return cannot_write(path);
    bool written = fputs(text, file) >= 0;
    return fclose(file) == 0 && written ? HUSK_OK : cannot_write(path);
}

husk_status hk_cl_dump_sources(const hk_cl_executable *executable) {
    char parent[HK_PATH_BYTES];
    if (!hk_path_variable("HUSK_DUMP_KERNELS", parent)) return HUSK_OK;
    hk_text folder = {0};
    husk_status status = make_plan_folder(parent, &folder);
    for (int i = 0; i < executable->command_count && status == HUSK_OK; i++) {
        const hk_cl_command *command = &executable->commands[i];
        if (!command->source.text) continue;
        hk_text path = {0};
        hk_text_printf(&path, "%s/%03d", folder.chars, i);
        append_name_part(&path, command->name);
        append_name_part(&path, command->layer);
        hk_text_printf(&path, ".cl");
        status = path.failed ? HUSK_ERR_MEMORY : write_text(path.chars, command->source.text);
        hk_text_free(&path);
    }
    hk_text_free(&folder);
    return status;
}
