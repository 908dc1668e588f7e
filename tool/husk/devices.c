/* husk devices */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tool/husk/device_check.h"
#include "tool/husk/session.h"

/* Why the device cannot be opened, or NULL. Opening it runs its self-test, unless that is cached. */
static const char *refusal_of(int index) {
    char selector[16];
    snprintf(selector, sizeof selector, "%d", index);
    husk_device *device = husk_device_open(selector);
    if (!device) return husk_last_error();
    husk_device_free(device);
    return NULL;
}

static void show_device(int index, const husk_device_info *info, bool selected, json_t *list) {
    static const char *const kinds[] = {"reference", "cpu", "gpu", "accelerator"};
    show("%c %d  %s\n", selected ? '*' : ' ', index, info->name);
    if (info->kind == HUSK_DEVICE_REFERENCE)
        show("     plain C loops: exact and slow\n");
    else
        show("     %s, %d compute units, %s%s; %s kernels\n     %s, driver %s\n", kinds[info->kind],
             info->compute_units, bytes_label((double)info->memory_bytes).text,
             info->tensor_cores ? ", tensor cores" : "", info->kernels, info->platform, info->driver);
    const char *refusal = selected ? NULL : refusal_of(index);
    if (refusal) show("     cannot be used: %s\n", refusal);
    json_array_append_new(list,
                          json_pack("{si so ss so so ss si sI sI sb sb so}", "index", index, "name",
                                    text_json(info->name), "kind", kinds[info->kind], "platform",
                                    text_json(info->platform), "driver", text_json(info->driver), "kernels",
                                    info->kernels, "compute_units", info->compute_units, "memory_bytes",
                                    (json_int_t)info->memory_bytes, "max_buffer_bytes",
                                    (json_int_t)info->max_buffer_bytes, "tensor_cores", info->tensor_cores,
                                    "selected", selected, "refusal", text_json(refusal)));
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

bool run_devices(session *s) {
    if (!s->args.check && (s->args.out || !isnan(s->args.seconds)))
        return wrong_usage("--out and --seconds go with --check");
    return s->args.check ? check_device(s, list_devices) : open_device(s) && list_devices(s);
}
