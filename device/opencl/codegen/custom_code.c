#include "device/opencl/codegen/custom_code.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Every program has the map at this width too, so that source which suits only scalars fails at any shape. */
#define CHECKED_WIDTH 4

void hk_cl_start_custom_source(hk_text *source, const hk_custom *custom) {
    hk_text_printf(source, "#line %d \"", custom->line > 0 ? custom->line : 1);
    for (const char *c = custom->file ? custom->file : custom->name; *c; c++)
        hk_text_append(source, *c == '"' || *c == '\\' || (unsigned char)*c < ' ' ? "_" : c, 1);
    hk_text_printf(source, "\"\n");
}

static hk_cl_word define_map(hk_cl_builder *builder, const hk_custom *custom, int width) {
    hk_cl_word name;
    (void)snprintf(name.chars, sizeof name.chars, "map_%016" PRIx64 "_%02d",
                   hk_hash(HK_HASH_START, custom->name, strlen(custom->name)), width % 100);
    hk_text *out = &builder->includes;
    if (strstr(hk_text_chars(out), name.chars)) return name;
    hk_text_printf(out, "#define T float%d\n#define compute %s\nINLINE\n", width, name.chars);
    hk_cl_start_custom_source(out, custom);
    hk_text_printf(out, "%s\n#undef compute\n#undef T\n#line 1 \"generated\"\n", custom->opencl);
    return name;
}

hk_cl_word hk_cl_custom_map(hk_cl_builder *builder, const hk_custom *custom, int width) {
    builder->custom_op = custom->name;
    if (custom->opencl) {
        define_map(builder, custom, CHECKED_WIDTH);
        return define_map(builder, custom, width);
    }
    hk_cl_builder_fail(builder,
                       hk_fail(HUSK_ERR_UNSUPPORTED,
                               "op \"%s\" has no OpenCL source, so it runs only on the reference device",
                               custom->name));
    return (hk_cl_word){""};
}
