// husk.hpp, as C++11.
#include <cstdio>
#include <cstdlib>

#include "husk/husk.hpp"

#define EXPECT(condition)                                                                                    \
    ((condition) ? (void)0 : (std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), std::exit(1)))

template <typename Action> static bool throws(husk_status status, const char *text, Action action) {
    try {
        action();
    } catch (const husk::error &error) {
        return error.status() == status && std::string(error.what()).find(text) != std::string::npos;
    }
    return false;
}

static bool reads(husk::tensor tensor, const std::vector<float> &want) {
    return husk::tensor(husk_cast(tensor, HUSK_F32)).read<float>() == want;
}

static void operators_record_ops(husk::tensor x) {
    EXPECT(reads(x + 1, {2, 3}) && reads(1L + x, {2, 3}) && reads(x - 0, {1, 2}) &&
           reads(x - size_t{1}, {0, 1}));
    EXPECT(reads(8 / x - x * x, {7, 0}) && reads(-x * 0.5, {-0.5, -1}));
    EXPECT(reads(x - husk_neg(x), {2, 4}) && reads(husk_neg(x) - x, {-2, -4}));
    EXPECT(reads(x > 1, {0, 1}) && reads(1 >= x, {1, 0}) && reads(x == 0, {0, 0}) &&
           reads(x != x * x, {0, 1}));
    static_assert(!std::is_constructible<bool, husk::tensor>::value, "`if (x > 0)` would always be true");
}

static void failures_are_exceptions(const husk::graph &graph, husk::tensor x) {
    EXPECT(throws(HUSK_ERR_ARGUMENT, "f32", [&] { x.read<int32_t>(); }));
    EXPECT(throws(HUSK_ERR_ARGUMENT, "f32", [&] { x.write(std::vector<double>{1}); }));
    EXPECT(throws(HUSK_ERR_DEVICE, "no such", [] { husk::device_open("no such device"); }));
    EXPECT(throws(HUSK_ERR_ARGUMENT, ".husk", [&] { husk::save(graph, "model.txt", {}); }));
    EXPECT(throws(HUSK_ERR_SHAPE, "add", [&] { x + husk_full(graph, HUSK_F32, HUSK_SHAPE(3), 1); }));
    husk_graph_clear_error(graph);
}

static void handles_own_and_move(husk::graph graph) {
    husk::tensor weight = husk_parameter(graph, "w", HUSK_SCALAR, HUSK_ONES);
    husk_trainer_opts options = {};
    options.optimizer = husk_sgd(0.25, 0);
    husk::trainer first = husk::trainer_new(weight * weight, options), second;
    second = std::move(first);
    graph.reset();
    husk::check(husk_trainer_step(second));
    EXPECT(!first && reads(weight, {0.5}));
}

int main() {
    husk::graph graph = husk::graph_new(husk::device_open("reference"), {});
    husk::tensor x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(2));
    x.write<float>({1, 2});
    operators_record_ops(x);
    failures_are_exceptions(graph, x);
    handles_own_and_move(std::move(graph));
}
