// Husk from C++: fits a curve, saves it, and runs the saved model. Designated initializers need C++20.
#include <cmath>
#include <cstdio>

#include <husk/husk.hpp>

static husk::tensor network(husk::tensor x) {
    husk::tensor hidden = husk_tanh(husk::dense(x, {.name = "hidden", .units = 32}));
    return husk::dense(hidden, {.name = "out", .units = 1});
}

static void train(const husk::device &device, const char *path) {
    husk::graph graph = husk::graph_new(device, {.seed = 1});
    husk_output(network(husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1))), "y");

    // Each step draws new points. The layers have the same names, and so the same weights.
    husk::tensor points = husk_normal(graph, HUSK_SHAPE(64, 1), 0, 1);
    husk::tensor error = network(points) - (2 * husk::tensor(husk_sin(points)) + 1);
    husk::trainer trainer = husk::trainer_new(
        husk_mean(error * error, HUSK_ALL_AXES),
        {.optimizer = husk_adam(0.02), .schedule = {.kind = HUSK_SCHEDULE_COSINE, .updates = 1000}});
    for (int step = 0; step < 1000; step++) husk::check(husk_trainer_step(trainer));
    husk::save(graph, path, {});
}

int main(int argc, char **argv) {
    const char *path = argc > 1 ? argv[1] : "curve.husk";
    try {
        husk::device device = husk::device_open(nullptr);
        train(device, path);

        husk::graph model = husk::load(device, path, {});
        std::vector<float> x = {-1, 0, 1};
        husk::tensor(husk_find(model, "x")).write(x);
        std::vector<float> y = husk::tensor(husk_find(model, "y")).read<float>();
        for (size_t i = 0; i < x.size(); i++)
            std::printf("f(%2.0f) = %5.2f, where 2 sin(x) + 1 is %5.2f\n", x[i], y[i],
                        2 * std::sin(x[i]) + 1);
    } catch (const husk::error &error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
