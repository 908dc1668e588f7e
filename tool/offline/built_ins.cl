/* What the vendors' drivers have and libclc lacks. Kernels that are built with this are measured, never run.
 */
#ifdef __NVPTX__
#define get_global_offset(axis) ((size_t)0)
#endif
