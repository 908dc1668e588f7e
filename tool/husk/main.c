/* The husk command. docs/command.md is its manual. */
#include <string.h>

#include "tool/husk/internals.h"
#include "tool/husk/progress.h"
#include "tool/husk/session.h"

const command commands[] = {
    {DEVICES, "devices", "", "List the devices, or check one", 0, 0, run_devices},
    {TRAIN, "train", "MODEL --data PATH", "Train a model, and test it", 1, 1, run_train},
    {EVAL, "eval", "MODEL --data PATH", "Measure a model on test data", 1, 1, run_eval},
    {RUN, "run", "MODEL INPUT...", "Predict from pictures, folders, a CSV file or .npy files", 1, ANY_COUNT,
     run_run},
    {CONVERT, "convert", "MODEL OUT", "Write a model as .husk, .onnx, .gguf or .safetensors", 2, 2,
     run_convert},
    {INSPECT, "inspect", "MODEL", "List layers, tensors, FLOPs and preprocessing", 1, 1, run_inspect},
    {BENCH, "bench", "MODEL", "Time a training step or inference", 1, 1, run_bench},
    {PREPARE, "prepare", "MODEL --out FILE.kernels", "Build a model's kernels ahead, to ship them with it", 1,
     1, run_prepare},
    {TUNE, "tune", "MODEL", "Find and store the fastest kernels for a model", 1, 1, run_tune},
    {0}};

/* The splits of one file are each read by themselves, and would all say the same. */
static void print_notice(const char *message, void *user) {
    (void)user;
    static uint64_t recent[256];
    static int count;
    uint64_t hash = hk_hash(HK_HASH_START, message, strlen(message));
    for (int i = 0; i < COUNT_OF(recent); i++) {
        if (recent[i] == hash) return;
    }
    recent[count++ % COUNT_OF(recent)] = hash;
    say("note: %s", message);
}

static const command *find_command(const char *name) {
    for (const command *cmd = commands; cmd->name; cmd++)
        if (strcmp(cmd->name, name) == 0) return cmd;
    report_failure(2, "unknown command '%s'; see 'husk --help'", name);
    return NULL;
}

/* Known before parsing, so that wrong usage is reported as JSON too. */
static bool wants_json(int count, char **words) {
    bool json = false;
    for (int i = 0; i < count && strcmp(words[i], "--") != 0; i++) {
        if (strcmp(words[i], "--help") == 0 || strcmp(words[i], "-h") == 0) return false;
        json |= strcmp(words[i], "--json") == 0;
    }
    return json;
}

static bool join_job(session *s) {
#ifdef HUSK_HAVE_MPI
    s->job = husk_mpi_open(NULL);
    if (!s->job) return fail("MPI cannot start");
    if (husk_mpi_rank(s->job) > 0) output_silence();
#else
    (void)s;
#endif
    return true;
}

static void put_kernel_stats(const husk_device *device) {
    husk_kernel_stats stats;
    if (!device || husk_get_kernel_stats(device, &stats) != HUSK_OK) return;
    put("programs_built", json_integer(stats.programs_built));
    put("build_seconds", real_json(stats.build_seconds));
    put("fallbacks", json_integer(stats.fallbacks));
}

static bool run_command(session *s, int count, char **words) {
    output_start(wants_json(count, words));
    const command *cmd = find_command(words[0]);
    if (!cmd || ((cmd->id & (TRAIN | EVAL)) && !join_job(s))) return false;
    if (!parse_arguments(cmd, count - 1, words + 1, &s->args)) return false;
    if (s->args.help) {
        print_help(cmd);
        return true;
    }
    husk_set_notice_handler(print_notice, NULL);
    bool ok = is_ok(husk_set_build_opts(&(husk_build_opts){.progress = display_builds})) &&
              (!s->args.kernels || is_ok(husk_use_kernels(s->args.kernels))) && cmd->run(s);
    if (!(cmd->id & (CONVERT | INSPECT))) put_kernel_stats(s->device);
    return ok;
}

int main(int argc, char **argv) {
    hk_console_start(&argc, &argv);
    if (argc < 2) {
        print_overview(stderr);
        return 2;
    }
    session s = {0};
    bool ok = true;
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0)
        print_overview(stdout);
    else if (strcmp(argv[1], "--version") == 0)
        printf("husk %s\n", husk_version_string());
    else if (strcmp(argv[1], "--man") == 0)
        print_manual();
    else
        ok = run_command(&s, argc - 1, argv + 1);
    int status = output_finish(ok || husk_mpi_fail(s.job));

    husk_evaluation_free(s.evaluation);
    for (int i = 0; i < COUNT_OF(s.data); i++) husk_dataset_free(s.data[i]);
    husk_graph_free(s.model);
    husk_graph_free(s.weights);
    husk_graph_free(s.resumed);
    husk_device_free(s.device);
    husk_mpi_close(s.job);
    return status;
}
