#include "device/opencl/fork.h"

#include "core/base/process.h"

static hk_backend *guarded_backend;
static hk_executor *guarded_executor;
static bool is_child;

static husk_status refuse(void) {
    return hk_fail(HUSK_ERR_DEVICE,
                   "OpenCL does not work after fork(), once the parent has used it: fork first, "
                   "start a new program with exec(), or use the reference device");
}

static void close_nothing(husk_device *device) {
    (void)device;
}

static void release_nothing(husk_device *device, void *handle) {
    (void)device, (void)handle;
}

static void destroy_nothing(hk_executable *executable) {
    (void)executable;
}

static husk_status refuse_allocate(husk_device *device, size_t bytes, void **handle) {
    (void)device, (void)bytes, (void)handle;
    return refuse();
}

static husk_status refuse_write(hk_buffer *to, size_t offset, const void *data, size_t bytes) {
    (void)to, (void)offset, (void)data, (void)bytes;
    return refuse();
}

static husk_status refuse_read(hk_buffer *from, size_t offset, void *data, size_t bytes) {
    return refuse_write(from, offset, data, bytes);
}

static husk_status refuse_copy(hk_buffer *to, size_t to_offset, hk_buffer *from, size_t from_offset,
                               size_t bytes) {
    (void)from_offset;
    return refuse_write(to, to_offset, from, bytes);
}

static husk_status refuse_fill(hk_buffer *to, size_t offset, size_t bytes, const void *pattern,
                               size_t pattern_bytes) {
    (void)pattern_bytes;
    return refuse_write(to, offset, pattern, bytes);
}

static husk_status refuse_finish(husk_device *device) {
    (void)device;
    return refuse();
}

static husk_status refuse_compile(husk_device *device, hk_program *program, hk_executable **executable) {
    (void)device, (void)program, (void)executable;
    return refuse();
}

static husk_status refuse_bind(hk_executable *executable, const hk_bindings *bindings) {
    (void)executable, (void)bindings;
    return refuse();
}

static husk_status refuse_run(hk_executable *executable, const hk_run_args *args,
                              hk_launch_profile *profile) {
    (void)executable, (void)args, (void)profile;
    return refuse();
}

/* The child has one thread when this runs, so nothing reads the tables meanwhile. */
static void on_fork_in_child(void) {
    is_child = true;
    *guarded_backend = (hk_backend){.close = close_nothing,
                                    .allocate = refuse_allocate,
                                    .release = release_nothing,
                                    .write = refuse_write,
                                    .read = refuse_read,
                                    .copy = refuse_copy,
                                    .fill = refuse_fill,
                                    .finish = refuse_finish};
    *guarded_executor = (hk_executor){
        .compile = refuse_compile, .bind = refuse_bind, .run = refuse_run, .destroy = destroy_nothing};
}

husk_status hk_cl_guard_against_fork(hk_backend *backend, hk_executor *executor) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (is_child) return refuse();
    pthread_mutex_lock(&lock);
    if (!guarded_backend) {
        guarded_backend = backend;
        guarded_executor = executor;
        hk_on_fork_in_child(on_fork_in_child);
    }
    pthread_mutex_unlock(&lock);
    return HUSK_OK;
}
