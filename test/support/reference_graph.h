/* Tests whose `*state` is a new graph on the reference device, where nothing has to be built. */
#ifndef TEST_REFERENCE_GRAPH_H
#define TEST_REFERENCE_GRAPH_H

#include "test/support/support.h"

static inline int open_reference_graph(void **state) {
    husk_device *device = open_reference_device();
    *state = husk_graph_new(device, NULL);
    husk_device_free(device);
    return *state ? 0 : -1;
}

#define reference_test(test) cmocka_unit_test_setup_teardown(test, open_reference_graph, free_test_graph)

#endif
