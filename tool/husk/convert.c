/* husk convert */
#include <sys/stat.h>

#include "tool/husk/session.h"

bool run_convert(session *s) {
    static const husk_dtype stored_types[] = {HUSK_F32, HUSK_F32, HUSK_F16, HUSK_BF16};
    const char *out = s->args.operands[0];
    if (!open_any_device(s) || !open_model(s)) return false;
    if (!is_ok(husk_save(s->model, out, &(husk_save_opts){.weights = stored_types[s->args.store]})))
        return false;
    warn_if_untrained(s);

    struct stat file = {0};
    stat(out, &file);
    show("wrote %s, %s\n", out, bytes_label((double)file.st_size).text);
    put("out", text_json(out));
    put("bytes", json_integer(file.st_size));
    return true;
}
