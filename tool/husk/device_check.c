/* Comparing a device's kernels with the reference, and writing the findings to a file for bug reports. */
#include "tool/husk/device_check.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/clock.h"
#include "core/base/console.h"
#include "core/base/process.h"
#include "tool/cases/cases.h"

/* After the essential rows come every eighth and so on, so that a check cut short has met all kinds of op. */
#define STRIDE 8

typedef struct findings {
    FILE *file; /* NULL if it cannot be written */
    int cases, compared, failed;
} findings;

static void note(const findings *found, const char *format, ...) HK_PRINTF(2, 3);

/* Each note reaches the file at once, so that the file names the case in which a driver crashed. */
static void note(const findings *found, const char *format, ...) {
    if (!found->file) return;
    va_list values;
    va_start(values, format);
    vfprintf(found->file, format, values);
    va_end(values);
    fflush(found->file);
}

static void note_machine(const findings *found) {
    static const char *const settings[] = {"HUSK_", "OCL_ICD_", "POCL_", "RUSTICL_"};
    char system[512];
    hk_describe_system(system, sizeof system);
    note(found, "husk %s\n", husk_version_string());
    note(found, "%s\n", system);
    for (char *const *variable = hk_variables(); *variable; variable++) {
        for (int i = 0; i < COUNT_OF(settings); i++)
            if (strncmp(*variable, settings[i], strlen(settings[i])) == 0) note(found, "%s\n", *variable);
    }
    husk_device_info info;
    for (int i = 0; i < husk_device_count() - 1 && husk_device_describe(i, &info) == HUSK_OK; i++)
        note(found, "device %d: %s; %s, driver %s; %d compute units, %s; %s kernels%s\n", i, info.name,
             info.platform, info.driver, info.compute_units, bytes_label((double)info.memory_bytes).text,
             info.kernels, info.tensor_cores ? ", tensor cores" : "");
}

static int round_of(int index) {
    unsigned flags = case_at(index)->flags;
    return flags & CASE_WIDE_ONLY ? -1 : flags & CASE_ESSENTIAL ? 0 : 1 + index % STRIDE;
}

static void compare_case(findings *found, const op_case *row, husk_device *device, husk_device *reference) {
    char line[128];
    snprintf(line, sizeof line, "case %d of %d: %s", ++found->compared, found->cases, row->name);
    if (hk_is_terminal()) say_for_now(line);
    note(found, "%s: ", line);
    if (case_compare(row, device, reference, CASE_USUAL, 1) == HUSK_OK) {
        note(found, "agrees\n");
        return;
    }
    found->failed++;
    note(found, "FAILED %s\n", husk_last_error());
    say("FAILED %s", husk_last_error());
}

static bool compare_cases(findings *found, const session *s) {
    husk_device *reference = husk_device_open("reference");
    if (!is_made(reference)) return false;
    const char *name = husk_device_name(s->device);
    say("comparing %s with the reference device in %d cases, which takes minutes the first time", name,
        found->cases);
    note(found, "checking %s\n", name);
    double deadline = hk_seconds() + given_or(s->args.seconds, INFINITY);
    for (int round = 0; round <= STRIDE; round++) {
        for (int index = 0, count = case_count(); index < count; index++) {
            if (round_of(index) == round && (found->compared == 0 || hk_seconds() < deadline))
                compare_case(found, case_at(index), s->device, reference);
        }
    }
    husk_device_free(reference);
    return true;
}

static bool conclude(const findings *found, const husk_device *device) {
    husk_kernel_stats stats = {0};
    husk_get_kernel_stats(device, &stats);
    const char *name = husk_device_name(device);
    int untried = found->cases - found->compared;
    char summary[256];
    snprintf(summary, sizeof summary, "%s: %d of %d cases agree with the reference, %d failed, %d not tried",
             found->failed || stats.fallbacks ? "FAILED"
             : untried                        ? "incomplete"
                                              : "passed",
             found->compared - found->failed, found->cases, found->failed, untried);
    note(found, "%s\n", summary);
    show("%s\n", summary);
    if (found->failed) return fail("%s failed the check", name);
    if (stats.fallbacks) return fail("%s failed the check, since it needed a fallback", name);
    if (untried) return fail("the check ran out of time, so there is no verdict on %s", name);
    return true;
}

bool check_device(session *s, bool (*opened)(session *s)) {
    /* A stand-in would hide the kernel that is to be checked. */
    hk_set_variable("HUSK_STRICT", "1", false);
    /* The self-test runs afresh too, and nothing else would use the check's programs. */
    hk_set_variable("HUSK_DISK_CACHE", "0", true);
    const char *path = s->args.out ? s->args.out : "husk-check.txt";
    findings found = {.file = hk_open_to_write(path)};
    if (!found.file && s->args.out) return fail("%s: %s", path, strerror(errno));
    if (!found.file) say("note: %s: %s; --out names another file for the findings", path, strerror(errno));
    for (int index = 0, count = case_count(); index < count; index++) found.cases += round_of(index) >= 0;

    note_machine(&found);
    bool is_open = open_device(s);
    if (!is_open) note(&found, "FAILED: %s\n", husk_last_error());
    bool passed = is_open && opened(s) && compare_cases(&found, s) && conclude(&found, s->device);
    put("passed", json_boolean(passed));
    put("cases", json_integer(found.cases));
    put("compared", json_integer(found.compared));
    put("failed", json_integer(found.failed));
    if (!found.file) return passed;
    bool is_whole = !ferror(found.file);
    if (fclose(found.file) != 0 || !is_whole) return fail("%s could not be written in full", path);
    put("out", text_json(path));
    say("wrote %s%s", path, passed ? "" : ", which you can attach to a bug report");
    return passed;
}
