/* The headers that kernels share, driven directly: sub-groups on each path that the device has, and Threefry.
 */
#include "core/base/threefry.h"
#include "device/opencl/runtime/programs.h"
#include "kernels/codegen/subgroup.cl.h"
#include "kernels/codegen/threefry.cl.h"
#include "test/support/support.h"

#define GROUP_SIZE 64
#define BLOCK_WORDS (8 * GROUP_SIZE)

/* What the probe writes: a value for each work-item, or a block's worth. */
typedef struct findings {
    uint32_t size[GROUP_SIZE], place[GROUP_SIZE], shuffled[GROUP_SIZE], broadcast[GROUP_SIZE];
    uint32_t sum[GROUP_SIZE], largest[GROUP_SIZE], group_sum[GROUP_SIZE];
    uint32_t read[2][4][GROUP_SIZE][8]; /* by type, block size, work-item and component */
    uint32_t words[BLOCK_WORDS], words_written[4][BLOCK_WORDS];
    uint16_t shorts[BLOCK_WORDS], shorts_written[4][BLOCK_WORDS];
    uint32_t emulated; /* the compiler lacks the extension that the driver lists */
} findings;

static const char probe[] =
    "typedef struct {\n"
    "    uint size[64], place[64], shuffled[64], broadcast[64], sum[64], largest[64], group_sum[64];\n"
    "    uint read[2][4][64][8], words[512], words_written[4][512];\n"
    "    ushort shorts[512], shorts_written[4][512];\n"
    "    uint emulated;\n"
    "} findings;\n"
    "#define BLOCK(type, kind, source, log2, count) { \\\n"
    "    int start = SUBGROUP_ID * SUBGROUP_SIZE * 8; type parts[count]; \\\n"
    "    type##count block = BLOCK_READ(type, count, out->source + start); vstore##count(block, 0, parts); "
    "\\\n"
    "    for (int i = 0; i < count; i++) out->read[kind][log2][me][i] = parts[i]; \\\n"
    "    BLOCK_WRITE(type, count, out->source##_written[log2] + start, block); }\n"
    "#define BLOCKS(log2, count) BLOCK(uint, 0, words, log2, count) BLOCK(ushort, 1, shorts, log2, count)\n"
    "__kernel void probe(__global findings *out) {\n"
    "    __local uint scratch[GROUP_SIZE];\n"
    "    int me = SUBGROUP_ID * SUBGROUP_SIZE + SUBGROUP_LANE;\n"
    "#if !defined(SUBGROUPS_BUILT_IN) && !defined(SUBGROUPS_PTX)\n"
    "    if (me == 0) out->emulated = 1;\n"
    "#endif\n"
    "    out->size[me] = SUBGROUP_SIZE;\n"
    "    out->place[me] = SUBGROUP_COUNT * 1000 + SUBGROUP_LANE;\n"
    "    out->shuffled[me] = subgroup_shuffle(scratch, me, SUBGROUP_SIZE - 1 - SUBGROUP_LANE);\n"
    "    out->broadcast[me] = subgroup_broadcast(scratch, me, SUBGROUP_SIZE / 2);\n"
    "    out->sum[me] = subgroup_reduce(scratch, SUBGROUP_SUM, me);\n"
    "    out->largest[me] = subgroup_reduce(scratch, SUBGROUP_MAX, me);\n"
    "    out->group_sum[me] = group_reduce(scratch, SUBGROUP_SUM, me);\n"
    "    BLOCKS(0, 1) BLOCKS(1, 2) BLOCKS(2, 4) BLOCKS(3, 8)\n"
    "}\n";

/* Runs kernel `probe` of `header` and `source` as one work-group over `data`. */
static void run_probe(husk_device *device, const char *header, const char *source, void *data, size_t bytes) {
    hk_cl_device *cl = hk_cl_device_of(device);
    hk_text text = {0};
    hk_cl_start_source(cl, false, &text);
    hk_text_printf(&text, "#define GROUP_SIZE %d\n#define RANDOM_WIDTH 1\n%s\n%s", GROUP_SIZE, header,
                   source);
    cl_kernel kernel = NULL;
    assert_ok(hk_cl_new_kernel(cl, hk_text_chars(&text), "probe", &kernel));
    hk_text_free(&text);

    hk_buffer *buffer = hk_buffer_new(device, bytes);
    const size_t items = GROUP_SIZE;
    assert_non_null(buffer);
    assert_ok(hk_cl_write(buffer, 0, data, bytes));
    assert_int_equal(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer->handle), CL_SUCCESS);
    assert_int_equal(clEnqueueNDRangeKernel(cl->queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL),
                     CL_SUCCESS);
    assert_ok(hk_cl_read(buffer, 0, data, bytes));
    hk_buffer_release(buffer);
    clReleaseKernel(kernel);
}

static void check_exchanges(const findings *found, int size) {
    for (int me = 0; me < GROUP_SIZE; me++) {
        int lane = me % size, first = me - lane;
        assert_int_equal(found->size[me], size);
        assert_int_equal(found->place[me], GROUP_SIZE / size * 1000 + lane);
        assert_int_equal(found->shuffled[me], first + size - 1 - lane);
        assert_int_equal(found->broadcast[me], first + size / 2);
        assert_int_equal(found->sum[me], first * size + size * (size - 1) / 2);
        assert_int_equal(found->largest[me], first + size - 1);
        assert_int_equal(found->group_sum[me], GROUP_SIZE * (GROUP_SIZE - 1) / 2);
    }
}

/* Component i of a lane lies at i * size + lane, and a write touches nothing else. */
static void check_blocks(const findings *found, int size) {
    for (int log2 = 0; log2 < 4; log2++) {
        for (int me = 0; me < GROUP_SIZE; me++) {
            for (int i = 0; i < 8; i++) {
                int at = me / size * size * 8 + i * size + me % size;
                uint32_t word = i < 1 << log2 ? found->words[at] : 0,
                         half = i < 1 << log2 ? found->shorts[at] : 0;
                assert_int_equal(found->read[0][log2][me][i], word);
                assert_int_equal(found->read[1][log2][me][i], half);
                assert_int_equal(found->words_written[log2][at], word);
                assert_int_equal(found->shorts_written[log2][at], half);
            }
        }
    }
}

static void check_path(husk_device *device, hk_cl_subgroups path) {
    static const char *const names[] = {"local memory", "Khronos", "Intel", "PTX"};
    static findings found;
    found = (findings){0};
    for (int i = 0; i < BLOCK_WORDS; i++) {
        found.words[i] = 0x10000u + (uint32_t)i;
        found.shorts[i] = (uint16_t)(0x8000 + i);
    }
    hk_cl_device_of(device)->hardware.subgroups = path;
    run_probe(device, kernel_codegen_subgroup, probe, &found, sizeof found);
    int size = (int)found.size[0];
    print_message("%s: sub-groups of %d\n", names[found.emulated ? HK_CL_SUBGROUPS_LOCAL : path], size);
    assert_in_range(size, 1, GROUP_SIZE);
    check_exchanges(&found, (int)hk_max(size, 1));
    check_blocks(&found, (int)hk_max(size, 1));
}

static void subgroups_exchange_and_lay_out_blocks(void **state) {
    hk_cl_subgroups own = hk_cl_device_of(*state)->hardware.subgroups;
    check_path(*state, own);
    if (own == HK_CL_SUBGROUPS_INTEL) check_path(*state, HK_CL_SUBGROUPS_KHRONOS);
    if (own != HK_CL_SUBGROUPS_LOCAL) check_path(*state, HK_CL_SUBGROUPS_LOCAL);
}

static void threefry_gives_the_known_answers(void **state) {
    static const char source[] =
        "__kernel void probe(__global uint4 *rows) {\n"
        "    if (get_global_id(0) >= 3) return;\n"
        "    __global uint4 *row = rows + 2 * get_global_id(0);\n"
        "    uint4 counter = row[0], key = row[1];\n"
        "    long block = upsample((int)counter.y, counter.x);\n"
        "    random_block1 x = threefry1((uint8)(key.xy, counter.zw, (uint4)0), key.z, block, key.w);\n"
        "    row[0] = (uint4)(x.x0, x.x1, x.x2, x.x3);\n"
        "}\n";
    uint32_t rows[3][8] = {{0}, {~0u, ~0u, ~0u, ~0u, ~0u, ~0u, ~0u, ~0u}, {1, 2, 3, 4, 5, 6, 7, 8}};
    const uint32_t known[3][4] = {{0x9c6ca96a, 0xe17eae66, 0xfc10ecd4, 0x5256a7d8},
                                  {0x2a881696, 0x57012287, 0xf6c7446e, 0xa16a6732},
                                  {0x32af697f, 0x7fac35cb, 0xaa26adb1, 0x4c055ef9}};
    run_probe(*state, kernel_codegen_threefry, source, rows, sizeof rows);
    for (int i = 0; i < 3; i++) assert_memory_equal(rows[i], known[i], sizeof known[i]);
}

/* In these blocks of the stream of zeros, the radius is drawn from the least and the greatest uniform. */
static void box_muller_never_takes_the_logarithm_of_zero(void **state) {
    static const char source[] =
        "__kernel void probe(__global int *blocks) {\n"
        "    const int i = get_global_id(0);\n"
        "    if (i < 2) blocks[i] = as_int(random_normal1((uint8)0, 0, 4l * blocks[i]));\n"
        "}\n";
    union {
        int32_t blocks[2];
        float normals[2];
    } data = {.blocks = {12624070, 8915322}};
    float want[2];
    for (int i = 0; i < 2; i++) {
        hk_words words = hk_stream_block((hk_stream){0}, (uint64_t)data.blocks[i], 0);
        assert_int_equal(words.word[0] >> 8, i * 0xffffff);
        want[i] = (float)hk_block_normal(words, 0);
        assert_true(isfinite(want[i]));
    }
    run_probe(*state, kernel_codegen_threefry, source, &data, sizeof data);
    assert_close(data.normals, want, 2, 1e-6);
}

int main(void) {
    husk_device *device = open_test_device();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(subgroups_exchange_and_lay_out_blocks, device),
        cmocka_unit_test_prestate(threefry_gives_the_known_answers, device),
        cmocka_unit_test_prestate(box_muller_never_takes_the_logarithm_of_zero, device),
    };
    const int skipped = 77;
    int result =
        device->info.kind == HUSK_DEVICE_REFERENCE ? skipped : cmocka_run_group_tests(tests, NULL, NULL);
    husk_device_free(device);
    return result;
}
