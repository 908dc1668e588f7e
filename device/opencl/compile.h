/* From a program to launches. */
#ifndef HK_CL_COMPILE_H
#define HK_CL_COMPILE_H

#include "core/runtime/executor.h"

/* The first part of compiling, which needs no driver: launches with their sources. They cannot run. */
husk_status hk_cl_emit(husk_device *device, hk_program *program, hk_executable **executable);

/* The executor's functions of the same names. */
husk_status hk_cl_compile(husk_device *device, hk_program *program, hk_executable **executable);
husk_status hk_cl_compile_ahead(husk_device *device, hk_program *program);
void hk_cl_destroy(hk_executable *executable);
husk_status hk_cl_tune(hk_executable *executable, const hk_tuning_opts *opts);

#endif
