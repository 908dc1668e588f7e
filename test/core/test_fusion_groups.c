/* What any schedule must satisfy, on thousands of random graphs. It needs no OpenCL. */
#include "test/support/support.h"

#include <stdlib.h>

#include "core/compiler/schedule.h"
#include "husk/husk.h"
#include "test/support/random_graph.h"

/* A pretend device whose products differ in what they need. */
static husk_status choose_kernel(void *context, const husk_tensor *node, hk_traits *traits) {
    (void)context;
    hk_layout_rule rule = node->id % 2 ? HK_STRIDED : HK_ROW_MAJOR;
    *traits = (hk_traits){.inputs = {rule, rule}, .epilogue = node->id % 3 != 0};
    return HUSK_OK;
}

static bool lists(const hk_node_list *list, const husk_tensor *node) {
    for (int i = 0; i < list->count; i++) {
        if (list->nodes[i] == node) return true;
    }
    return false;
}

static void assert_alive(const hk_schedule *schedule, const husk_tensor *node, int fusion) {
    const hk_value *value = hk_value_of(schedule, node), *base = hk_value_of(schedule, value->base);
    assert_in_range(value->storage, 0, schedule->storage_count - 1);
    if (value->base->variable) return;
    assert_true(base->stored && base->fusion >= 0 && base->fusion < fusion);
    const hk_block *block = &schedule->storages[value->storage].block;
    assert_true(block->first <= base->fusion && block->last >= fusion);
}

/* Each input is in a register of the same loop, or in memory that an earlier fusion has finished. */
static void assert_computable(const hk_schedule *schedule, int index, const husk_tensor *node,
                              bool finishes) {
    const hk_fusion_group *fusion = &schedule->fusions[index];
    for (int i = 0; i < node->input_count; i++) {
        const husk_tensor *input = node->inputs[i];
        bool in_register = finishes ? lists(&fusion->reductions, input) || lists(&fusion->finish, input)
                                    : input == fusion->kernel || lists(&fusion->maps, input);
        if (node != fusion->kernel && (in_register || input->op->op_class == HK_SOURCE)) continue;
        assert_true(lists(&fusion->operands, input));
        assert_alive(schedule, input, index);
        assert_true(!fusion->cached || hk_value_of(schedule, input)->invariant);
    }
    if (hk_value_of(schedule, node)->stored && node->op->op_class == HK_MAP)
        assert_true(
            hk_shape_equal(node->shape, finishes ? fusion->reductions.nodes[0]->shape : fusion->domain));
}

static void assert_no_overlap(hk_block *const *blocks, int count) {
    for (int i = 0; i < count; i++) {
        const hk_block *a = blocks[i];
        assert_int_equal(a->location.offset % HK_ALIGNMENT, 0);
        for (int j = 0; j < i; j++) {
            const hk_block *b = blocks[j];
            bool together =
                a->first <= b->last && b->first <= a->last && a->location.arena == b->location.arena;
            assert_false(together && a->location.offset < b->location.offset + b->bytes &&
                         b->location.offset < a->location.offset + a->bytes);
        }
    }
}

static void assert_sound(hk_schedule *schedule, int max_operands) {
    for (int index = 0; index < schedule->fusion_count; index++) {
        const hk_fusion_group *fusion = &schedule->fusions[index];
        if (fusion->kernel) assert_computable(schedule, index, fusion->kernel, false);
        for (int i = 0; i < fusion->maps.count; i++)
            assert_computable(schedule, index, fusion->maps.nodes[i], false);
        for (int i = 0; i < fusion->reductions.count; i++)
            assert_computable(schedule, index, fusion->reductions.nodes[i], false);
        for (int i = 0; i < fusion->finish.count; i++)
            assert_computable(schedule, index, fusion->finish.nodes[i], true);
        assert_true(fusion->operands.count <= max_operands);
    }
    for (int i = 0; i < schedule->program->output_count; i++) {
        const husk_tensor *output = schedule->program->outputs[i].tensor;
        assert_alive(schedule, output, schedule->fusion_count);
        assert_true(
            hk_layout_is_dense(&hk_value_of(schedule, output)->layout, output->shape, hk_order_row_major()));
        assert_false(schedule->storages[hk_value_of(schedule, output)->storage].kept);
    }
    hk_block **blocks = calloc((size_t)schedule->storage_count + 1, sizeof *blocks);
    for (int kept = 0; kept < 2; kept++) {
        int count = 0;
        for (int i = 0; i < schedule->storage_count; i++) {
            hk_storage *storage = &schedule->storages[i];
            if (!storage->variable && storage->kept == kept) blocks[count++] = &storage->block;
        }
        assert_no_overlap(blocks, count);
    }
    free(blocks);
}

static int tasks_for(husk_graph *graph, husk_tensor *const *results, int count) {
    hk_output outputs[RANDOM_GRAPH_RESULTS];
    for (int i = 0; i < count; i++) outputs[i] = (hk_output){.tensor = results[i]};
    hk_program program;
    hk_schedule schedule;
    hk_scheduler scheduler = {.choose_kernel = choose_kernel, .max_operands = 16};
    assert_ok(hk_program_lower(graph, &(hk_request){.outputs = outputs, .output_count = count}, &program));
    assert_ok(hk_schedule_build(&program, &scheduler, &schedule));
    assert_ok(hk_schedule_place(&schedule, (size_t)4 << 20, 0));
    assert_sound(&schedule, scheduler.max_operands);
    int fusions = schedule.fusion_count;
    hk_schedule_free(&schedule);
    hk_program_free(&program);
    return fusions;
}

static void random_graphs_get_sound_schedules(void **state) {
    (void)state;
    husk_device *device = open_reference_device();
    int64_t fusions[2] = {0, 0};
    for (uint64_t seed = 0; seed < 1500; seed++) {
        for (int unfused = 0; unfused < 2; unfused++) {
            husk_graph *graph = husk_graph_new(device, &(husk_graph_opts){.no_fusion = unfused});
            husk_tensor *results[RANDOM_GRAPH_RESULTS];
            build_random_graph(graph, seed, 5 + (int)(seed % 60), results);
            fusions[unfused] += tasks_for(graph, results, RANDOM_GRAPH_RESULTS);
            husk_graph_free(graph);
        }
    }
    assert_true(3 * fusions[0] < 2 * fusions[1]);
    husk_device_free(device);
}

static void ten_thousand_ops_plan_without_recursion(void **state) {
    (void)state;
    husk_device *device = open_reference_device();
    husk_graph *graph = husk_graph_new(device, NULL);
    husk_tensor *x = input_of(graph, HUSK_F32, HUSK_SHAPE(2), 0.5, -0.25), *y = x;
    for (int i = 0; i < 5000; i++) y = husk_neg(husk_add(y, x));
    husk_tensor *results[] = {y, husk_grad(husk_mul(y, y), x, HUSK_MODE_EVAL)};
    assert_true(tasks_for(graph, results, 2) < 5000);
    assert_reads(y, 0, 0.5, -0.25);
    assert_reads(results[1], 0, 1, -0.5);
    husk_graph_free(graph);
    husk_device_free(device);
}

static void blocks_share_memory_and_split_into_arenas(void **state) {
    (void)state;
    hk_block chain[100], *list[100];
    for (int i = 0; i < 100; i++) {
        chain[i] = (hk_block){.bytes = 1000, .first = i, .last = i + 1};
        list[i] = &chain[i];
    }
    hk_arena_sizes sizes;
    assert_ok(hk_place_blocks(list, 100, 1 << 20, &sizes));
    assert_no_overlap(list, 100);
    assert_int_equal(sizes.bytes[0], 2048);
    assert_ok(hk_place_blocks(list, 100, 1024, &sizes));
    assert_no_overlap(list, 100);
    assert_true(sizes.bytes[0] == 1024 && sizes.bytes[1] == 1024 && sizes.bytes[2] == 0);
    for (int i = 0; i < 100; i++) chain[i].last = 100;
    assert_fails(hk_place_blocks(list, 100, 1024, &sizes), HUSK_ERR_MEMORY, "smaller batch");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_get_sound_schedules),
        cmocka_unit_test(ten_thousand_ops_plan_without_recursion),
        cmocka_unit_test(blocks_share_memory_and_split_into_arenas),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
