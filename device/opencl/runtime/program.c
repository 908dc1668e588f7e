#include "device/opencl/runtime/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/runtime/kernel_stats.h"
#include "device/opencl/runtime/binary_cache.h"
#include "device/opencl/runtime/build_log.h"
#include "device/opencl/runtime/pocl.h"
#include "device/opencl/runtime/prepared.h"
#include "device/opencl/runtime/report.h"

#define MAX_DISK_BYTES ((uint64_t)1 << 30)
#define STORES_BETWEEN_PRUNINGS 256

/* PoCL's code for groups of any size is as fast as any for the cpu family, whose groups have one work-item.
 * The gpu family is there for tests, and is left to be compiled at its first launch. */
static bool hides_bitcode(const hk_cl_device *device) {
    return hk_pocl_is_known(&device->base.info) && device->hardware.family == HK_CL_CPU;
}

bool hk_cl_wants_binaries(const hk_cl_device *device) {
    return device->caches_on_disk || hides_bitcode(device) || !hk_pocl_is_known(&device->base.info);
}

/* All that a binary depends on; NULL without a cache on disk. */
static const char *disk_key(const hk_cl_device *device, const char *source, hk_text *key) {
    const husk_device_info *info = &device->base.info;
    if (!device->caches_on_disk) return NULL;
    hk_text_printf(key, "%s\n%s\n%s\n%s\n%s", info->platform, info->name, info->driver, device->build_options,
                   source);
    return key->failed ? NULL : key->chars;
}

/* Sets `built`. PoCL aborts when it is asked for the binary of a program without bitcode, so that one is
 * kept. */
static void load(const hk_cl_device *device, hk_cl_program *program, const unsigned char *binary,
                 size_t bytes) {
    if (!binary || bytes == 0) return;
    program->built = hk_cl_load_binary(device->context, device->id, binary, bytes, device->build_options);
    if (program->built && hides_bitcode(device))
        hk_text_append(&program->binary, (const char *)binary, bytes);
}

unsigned char *hk_cl_program_binary(const hk_cl_device *device, const hk_cl_program *program, size_t *bytes) {
    if (program->binary.failed) return NULL;
    if (program->binary.length == 0) return hk_cl_binary_of(program->built, device->id, bytes);
    unsigned char *copy = hk_alloc((*bytes = program->binary.length) + 1, 1);
    return copy ? memcpy(copy, program->binary.chars, *bytes) : NULL;
}

bool hk_cl_program_load(hk_cl_device *device, hk_cl_program *program) {
    hk_cl_bytes prepared = hk_cl_prepared_binary(device->prepared, program->source);
    load(device, program, prepared.data, prepared.size);
    hk_text key = {0};
    if (!program->built && disk_key(device, program->source, &key)) {
        size_t bytes = 0;
        unsigned char *stored = hk_binary_cache_load(key.chars, &bytes);
        load(device, program, stored, bytes);
        free(stored);
    }
    hk_text_free(&key);
    return program->built != NULL;
}

static void store(hk_cl_device *device, const char *source, const hk_cl_compiled *compiled) {
    hk_text key = {0};
    if (compiled->data && disk_key(device, source, &key)) {
        hk_binary_cache_store(key.chars, compiled->data, compiled->bytes);
        if (atomic_fetch_add(&device->stored_programs, 1) % STORES_BETWEEN_PRUNINGS == 0)
            hk_binary_cache_prune(MAX_DISK_BYTES, HK_CL_TUNING_KEYS);
    }
    hk_text_free(&key);
}

/* Like the two functions after it, false if the helper has died. */
static bool compile(const hk_cl_device *device, const hk_child *helper, const char *source,
                    const char *usual_options, hk_cl_compiled *result) {
    char options[2 * sizeof device->build_options];
    snprintf(options, sizeof options, "%s%s", usual_options, hk_cl_language_for(device, source));
    if (helper) return hk_cl_helper_compile(helper, source, options, result);
    *result = hk_cl_compile_source(device->context, device->id, source, options,
                                   device->caches_on_disk || hides_bitcode(device));
    return true;
}

static bool compile_with_few_builtins(const hk_cl_device *device, const hk_child *helper, const char *source,
                                      hk_cl_compiled *result) {
    char options[sizeof device->build_options + sizeof HK_POCL_NO_BUILTINS_OPTION];
    snprintf(options, sizeof options, "%s " HK_POCL_NO_BUILTINS_OPTION, device->build_options);
    hk_text whole = {0};
    hk_pocl_declare_builtins(source, &whole);
    hk_text_printf(&whole, "%s", source);
    *result = (hk_cl_compiled){.code = CL_OUT_OF_HOST_MEMORY};
    bool is_alive = whole.failed || compile(device, helper, whole.chars, options, result);
    hk_text_free(&whole);
    return is_alive;
}

static void explain(const hk_cl_device *device, const char *source, const hk_cl_compiled *failed) {
    if (failed->code != CL_BUILD_PROGRAM_FAILURE) {
        hk_cl_check(device, failed->code, "building");
    } else if (failed->data) {
        hk_text line = {0};
        hk_build_log_in_one_line((const char *)failed->data, source, &line);
        hk_set_error(HUSK_ERR_DEVICE, "it does not build on %s: %s", device->base.info.name,
                     hk_text_chars(&line));
        hk_text_free(&line);
    }
}

void hk_cl_program_fail(hk_cl_program *program) {
    free(program->complaint);
    program->complaint = hk_strdup(husk_last_error());
    program->status = hk_failure();
}

static bool compile_program(const hk_cl_device *device, const hk_child *helper, hk_cl_program *program,
                            hk_cl_compiled *result) {
    /* A program's own op may call any built-in function, and sub-groups need many more declarations. */
    if (hk_pocl_is_known(&device->base.info) && !program->is_custom &&
        (device->hardware.subgroups == HK_CL_SUBGROUPS_LOCAL || !strstr(program->source, "sub_group"))) {
        if (!compile_with_few_builtins(device, helper, program->source, result)) return false;
        if (result->code != CL_BUILD_PROGRAM_FAILURE || hk_is_strict()) return true;
        explain(device, program->source, result);
        hk_cl_program_fail(program);
        hk_cl_compiled_free(result);
    }
    return compile(device, helper, program->source, device->build_options, result);
}

/* Sets `built`, if this process can. */
static void adopt(const hk_cl_device *device, hk_cl_program *program, hk_cl_compiled *compiled) {
    if (compiled->data && hides_bitcode(device)) hk_pocl_hide_bitcode(compiled->data, compiled->bytes);
    if (!compiled->program || hides_bitcode(device)) load(device, program, compiled->data, compiled->bytes);
    if (program->built) return;
    program->built = compiled->program;
    compiled->program = NULL;
}

hk_cl_build_end hk_cl_program_build(hk_cl_device *device, const hk_child *helper, hk_cl_program *program) {
    hk_cl_compiled compiled;
    if (!compile_program(device, helper, program, &compiled)) return HK_CL_HELPER_DIED;
    bool compiles = compiled.code == CL_SUCCESS;
    if (compiles) {
        program->status = HUSK_OK;
        adopt(device, program, &compiled);
    } else {
        explain(device, program->source, &compiled);
        hk_cl_program_fail(program);
    }
    if (program->built) {
        store(device, program->source, &compiled);
        atomic_fetch_add(&device->base.programs_built, 1);
    }
    hk_cl_compiled_free(&compiled);
    return compiles && !program->built ? HK_CL_HELPER_UNFIT : HK_CL_BUILD_ENDED;
}

void hk_cl_program_free(hk_cl_program *program) {
    if (program->built) clReleaseProgram(program->built);
    hk_text_free(&program->binary);
    free(program->source);
    free(program->complaint);
    free(program);
}
