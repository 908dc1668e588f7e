/* husk devices */
#include <stdlib.h>
#include <string.h>

#include "tool/cases/cases.h"
#include "tool/husk/session.h"

static void show_device(int index, const husk_device_info *info, bool selected, json_t *list) {
    static const char *const kinds[] = {"reference", "cpu", "gpu", "accelerator"};
    show("%c %d  %s\n", selected ? '*' : ' ', index, info->name);
    if (info->kind == HUSK_DEVICE_REFERENCE)
        show("     plain C loops: exact and slow\n");
    else
        show("     %s, %d compute units, %s%s; %s kernels\n     %s, driver %s\n", kinds[info->kind],
             info->compute_units, bytes_label((double)info->memory_bytes).text,
             info->tensor_cores ? ", tensor cores" : "", info->kernels, info->platform, info->driver);
    json_array_append_new(list, json_pack("{si so ss so so ss si sI sI sb sb}", "index", index, "name",
                                          text_json(info->name), "kind", kinds[info->kind], "platform",
                                          text_json(info->platform), "driver", text_json(info->driver),
                                          "kernels", info->kernels, "compute_units", info->compute_units,
                                          "memory_bytes", (json_int_t)info->memory_bytes, "max_buffer_bytes",
                                          (json_int_t)info->max_buffer_bytes, "tensor_cores",
                                          info->tensor_cores, "selected", selected));
}

static bool list_devices(session *s) {
    husk_device_info chosen, info;
    if (!is_ok(husk_device_get_info(s->device, &chosen))) return false;
    /* Among identical cards, only an index tells which one was opened. */
    const char *selector = s->args.device ? s->args.device : getenv("HUSK_DEVICE");
    char *end = NULL;
    long first = selector ? strtol(selector, &end, 10) : 0;
    if ((end && *end) || first >= husk_device_count()) first = 0;

    json_t *list = json_array();
    bool ok = true, found = false;
    for (int i = 0; ok && i < husk_device_count(); i++) {
        ok = is_ok(husk_device_describe(i, &info));
        bool selected = ok && !found && i >= first && strcmp(info.name, chosen.name) == 0 &&
                        strcmp(info.platform, chosen.platform) == 0;
        found |= selected;
        if (ok) show_device(i, &info, selected, list);
    }
    put("devices", list);
    put("advice", text_json(husk_device_advice()));
    return ok;
}

static bool check_device(const session *s) {
    say("comparing %s with the reference device", husk_device_name(s->device));
    bool passed =
        cases_check_device(s->device, given_or(s->args.seconds, 45), s->args.json ? stderr : stdout);
    put("passed", json_boolean(passed));
    return passed || fail("%s failed the check", husk_device_name(s->device));
}

bool run_devices(session *s) {
    /* Nothing else uses the check's programs, and storing them would take some drivers as long again. */
    if (s->args.check) setenv("HUSK_DISK_CACHE", "0", 1);
    return open_device(s) && list_devices(s) && (!s->args.check || check_device(s));
}
