/* Libraries that are loaded only when they are needed, so that a program starts without them. */
#ifndef HK_LIBRARY_H
#define HK_LIBRARY_H

#include <stdbool.h>

typedef enum hk_library_name {
    HK_OPENCL_LIBRARY,
    HK_CLBLAST_LIBRARY,
    HK_CUDA_LIBRARY,
    HK_NVIDIA_OPENCL_LIBRARY
} hk_library_name;

typedef void (*hk_function)(void);

/* NULL if it is not installed. */
void *hk_library_open(hk_library_name name);
/* NULL if the library is NULL, or lacks the function. */
hk_function hk_library_function(void *library, const char *name);
void hk_library_close(void *library);

/* A function of a library that the process has linked or preloaded, such as Oclgrind's; or NULL. */
hk_function hk_global_function(const char *name);

/* On ELF systems the program itself may hold such a function, without exporting it. After
 * HK_MAY_BE_LINKED(name), HK_LINKED(name) is that function, or NULL. */
#ifdef __ELF__
#define HK_MAY_BE_LINKED(name) extern __typeof__(name)(name) __attribute__((weak));
#define HK_LINKED(name) (name)
#else
#define HK_MAY_BE_LINKED(name)
#define HK_LINKED(name) ((__typeof__(name) *)0)
#endif

#endif
