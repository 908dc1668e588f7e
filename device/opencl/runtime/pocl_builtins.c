/* OpenCL C's built-in functions, for the types that Husk's kernels use: no half, double or vectors of three.
 * A function is declared with all its forms for those types, so calls resolve as with the driver's header. */
#include <string.h>

#include "core/base/memory.h"
#include "device/opencl/runtime/pocl.h"

/* Each signed type comes just before its unsigned twin. */
static const char *const types[] = {"char", "uchar", "short", "ushort", "int",
                                    "uint", "long",  "ulong", "float"};
enum { ONCE = 1, SIGNED = 0x55, INTEGERS = 0xff, INTS = 0x30, FLOAT = 0x100, NUMBERS = INTEGERS | FLOAT };
enum { INT_INDEX = 4, FLOAT_INDEX = 8 };

static const char *const widths[] = {"", "2", "4", "8", "16"};
enum { SCALAR = 1, VECTORS = 0x1e, ALL_WIDTHS = SCALAR | VECTORS };

/* In a form, # is the name, @ the type, % the width, and $ both of those. < and > are the signed and the
 * unsigned integer of the type's size. A form with ? stands once for each type, and one with ^ for each
 * address space. */
typedef struct builtin_family {
    const char *names, *form;
    int types, widths;
} builtin_family;

#define CONST "__attribute__((overloadable,const)) "
#define PURE "__attribute__((overloadable,pure)) "
#define CONVERGENT "__attribute__((overloadable,convergent)) "
#define PLAIN "__attribute__((overloadable)) "

static const builtin_family families[] = {
    {"get_global_id get_global_offset get_global_size get_group_id get_local_id get_local_size "
     "get_num_groups",
     CONST "size_t #(uint)", ONCE, SCALAR},
    {"barrier", CONVERGENT "void #(cl_mem_fence_flags)", ONCE, SCALAR},
    {"mem_fence", PLAIN "void #(cl_mem_fence_flags)", ONCE, SCALAR},
    {"convert_", CONST "?% #?%($)", NUMBERS, ALL_WIDTHS},
    {"_sat", CONST "?% convert_?%_sat($)", FLOAT, ALL_WIDTHS},
    {"vload", PURE "$ #%(size_t,const ^ @*)", NUMBERS, VECTORS},
    {"vstore", PLAIN "void #%($,size_t,^ @*)", NUMBERS, VECTORS},
    {"vload_half", PURE "$ #%(size_t,const ^ half*)", FLOAT, ALL_WIDTHS},
    {"vstore_half", PLAIN "void #%($,size_t,^ half*);" PLAIN "void #%_rte($,size_t,^ half*)", FLOAT,
     ALL_WIDTHS},
    {"prefetch", PLAIN "void #(const __global $*,size_t)", NUMBERS, SCALAR},
    {"acos acosh asin asinh atan atanh cbrt ceil cos cosh cospi erf erfc exp exp2 exp10 expm1 fabs floor log "
     "log2 "
     "log10 log1p rint round rsqrt sign sin sinh sinpi sqrt tan tanh trunc native_exp native_log "
     "native_recip",
     CONST "$ #($)", FLOAT, ALL_WIDTHS},
    {"atan2 copysign fdim fmax fmin fmod hypot nextafter pow powr remainder", CONST "$ #($,$)", FLOAT,
     ALL_WIDTHS},
    {"fmax fmin", CONST "$ #($,@)", FLOAT, VECTORS},
    {"fma mad mix", CONST "$ #($,$,$)", FLOAT, ALL_WIDTHS},
    {"mix", CONST "$ #($,$,@)", FLOAT, VECTORS},
    {"isfinite isinf isnan signbit", CONST "int% #($)", FLOAT, ALL_WIDTHS},
    {"max min", CONST "$ #($,$)", NUMBERS, ALL_WIDTHS},
    {"max min", CONST "$ #($,@)", NUMBERS, VECTORS},
    {"clamp bitselect", CONST "$ #($,$,$)", NUMBERS, ALL_WIDTHS},
    {"clamp", CONST "$ #($,@,@)", NUMBERS, VECTORS},
    {"select", CONST "$ #($,$,<%);" CONST "$ #($,$,>%)", NUMBERS, ALL_WIDTHS},
    {"abs", CONST ">% #($)", INTEGERS, ALL_WIDTHS},
    {"clz popcount", CONST "$ #($)", INTEGERS, ALL_WIDTHS},
    {"add_sat sub_sat mul_hi rotate", CONST "$ #($,$)", INTEGERS, ALL_WIDTHS},
    {"upsample",
     CONST "short% #(char%,uchar%);" CONST "ushort% #(uchar%,uchar%);" CONST "int% #(short%,ushort%);" CONST
           "uint% #(ushort%,ushort%);" CONST "long% #(int%,uint%);" CONST "ulong% #(uint%,uint%)",
     ONCE, ALL_WIDTHS},
    {"all any", CONST "int #($)", SIGNED, ALL_WIDTHS},
    {"atomic_inc atomic_dec", PLAIN "$ #(volatile ^ $*)", INTS, SCALAR},
    {"atomic_add atomic_and atomic_max atomic_min atomic_or atomic_sub", PLAIN "$ #(volatile ^ $*,$)", INTS,
     SCALAR},
    {"atomic_xchg", PLAIN "$ #(volatile ^ $*,$)", INTS | FLOAT, SCALAR},
    {"atomic_cmpxchg", PLAIN "$ #(volatile ^ $*,$,$)", INTS, SCALAR},
};

typedef struct instance {
    const char *name;
    int type, width;
    const char *choice; /* for ? or ^ */
} instance;

static void append(hk_text *out, const char *text) {
    hk_text_append(out, text, strlen(text));
}

static void append_form(hk_text *out, const char *form, instance of) {
    int integer = of.type == FLOAT_INDEX ? INT_INDEX : of.type & ~1;
    for (; *form; form++) {
        size_t plain = strcspn(form, "#@%$<>?^");
        hk_text_append(out, form, plain);
        form += plain;
        if (!*form) break;
        if (*form == '#') append(out, of.name);
        if (*form == '@' || *form == '$') append(out, types[of.type]);
        if (*form == '%' || *form == '$') append(out, widths[of.width]);
        if (*form == '<' || *form == '>') append(out, types[integer + (*form == '>')]);
        if (*form == '?' || *form == '^') append(out, of.choice);
    }
    append(out, ";\n");
}

static void append_choices(hk_text *out, const char *form, instance of) {
    static const char *const spaces[] = {"__global", "__local", "__private", "__constant"};
    bool by_type = strchr(form, '?') != NULL;
    int count = by_type ? HK_COUNT(types) : strchr(form, '^') ? HK_COUNT(spaces) : 1;
    for (int i = 0; i < count; i++) {
        of.choice = by_type ? types[i] : spaces[i];
        append_form(out, form, of);
    }
}

static void append_function(hk_text *out, const builtin_family *family, const char *name) {
    for (int type = 0; type < HK_COUNT(types); type++) {
        for (int width = 0; width < HK_COUNT(widths); width++) {
            if ((family->types >> type & 1) && (family->widths >> width & 1))
                append_choices(out, family->form, (instance){name, type, width, ""});
        }
    }
}

void hk_pocl_declare_builtins(const char *source, hk_text *declarations) {
    for (const builtin_family *family = families; family < families + HK_COUNT(families); family++) {
        for (const char *next = family->names; *next; next += strspn(next, " ")) {
            char name[32] = "";
            size_t length = strcspn(next, " ");
            memcpy(name, next, length);
            next += length;
            if (strstr(source, name)) append_function(declarations, family, name);
        }
    }
}
