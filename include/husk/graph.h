/* Graphs, the tensors that they start from, names and gradients.
 *
 * One thread at a time may use a graph, together with every graph that shares a variable with it.
 * Separate graphs work from separate threads, on one device too. */
#ifndef HUSK_GRAPH_H
#define HUSK_GRAPH_H

#include "device.h"
#include "tensor.h"

typedef struct husk_graph_opts {
    uint64_t seed; /* of initializers and random tensors */
    husk_precision precision;
    bool no_fusion; /* one launch for each op: slower, for finding faults */
} husk_graph_opts;

/* A new, empty graph, which keeps `device` alive. */
HUSK_API husk_graph *husk_graph_new_sized(husk_device *device, const husk_graph_opts *opts, size_t size);
static inline husk_graph *husk_graph_new(husk_device *device, const husk_graph_opts *opts) {
    return husk_graph_new_sized(device, opts, sizeof *opts);
}

/* Frees the graph and every tensor in it, once no trainer uses it. NULL is ignored. */
HUSK_API void husk_graph_free(husk_graph *graph);

/* HUSK_OK, or the first failure in building the graph, whose cause husk_last_error() then gives. Until it is
 * cleared, whatever runs the graph fails with that cause, so a program may check once, after building. */
HUSK_API husk_status husk_graph_status(const husk_graph *graph);
/* Forgets that failure. Tensors that were built without one stay usable. */
HUSK_API void husk_graph_clear_error(husk_graph *graph);

/* The graph's device; the caller gets no hold on it. */
HUSK_API husk_device *husk_graph_device(const husk_graph *graph);

/* Waits for all work on the graph. A fault that a kernel met (HUSK_ERR_FAULT) stops all updates of
 * variables until it has been reported, once, by a wait or a read. */
HUSK_API husk_status husk_graph_wait(husk_graph *graph);

/* Makes every random tensor of the graph draw new values. Each training step does this too; reads do not. */
HUSK_API void husk_graph_advance_random(husk_graph *graph);

/* For a program that records in a loop: a mark is the graph as it stands now, or 0 on failure. */
HUSK_API int64_t husk_graph_mark(husk_graph *graph);
/* Frees all that was recorded after the mark: tensors, with their variables, names, symbols and plans, and
 * later marks. The mark itself stays, and earlier variables keep their values. It fails, and changes nothing,
 * while a trainer or an average exists that was made after the mark. */
HUSK_API husk_status husk_graph_rewind(husk_graph *graph, int64_t mark);

/* The dimension called `name`, made on first use; "batch" is HUSK_ANY. HUSK_UNKNOWN on failure. */
HUSK_API int64_t husk_symbol(husk_graph *graph, const char *name);
/* Gives a symbol its size for tensors that depend on no input with it. Writing an input does the same. */
HUSK_API husk_status husk_set_symbol(husk_graph *graph, int64_t symbol, int64_t size);

/* --- Where graphs start ------------------------------------------------------------------------------ */

/* Data that the program writes before it reads. The name must be new to the graph. */
HUSK_API husk_tensor *husk_input(husk_graph *graph, const char *name, husk_dtype dtype, husk_shape shape);

/* A fixed value, copied from exactly `bytes` of row-major data. */
HUSK_API husk_tensor *husk_constant(husk_graph *graph, husk_dtype dtype, husk_shape shape, const void *data,
                                    size_t bytes);

/* `value` in every element; takes no memory. The shape may hold symbols. */
HUSK_API husk_tensor *husk_full(husk_graph *graph, husk_dtype dtype, husk_shape shape, double value);

/* A scalar to combine with `like`, on either side: husk_sub(husk_scalar(x, 1), x). It has the type of `like`,
 * or f32 if that is an integer type or bool which cannot hold the value. */
HUSK_API husk_tensor *husk_scalar(husk_tensor *like, double value);

typedef enum husk_init_kind {
    HUSK_INIT_DEFAULT = 0,        /* a layer's own, which is PyTorch's; elsewhere zeros */
    HUSK_INIT_CONSTANT = 1,       /* a */
    HUSK_INIT_UNIFORM = 2,        /* from a to b */
    HUSK_INIT_NORMAL = 3,         /* mean a, standard deviation b */
    HUSK_INIT_XAVIER_UNIFORM = 4, /* variance a^2 * 2 / (fan in + fan out); a gain a of 0 means 1 */
    HUSK_INIT_XAVIER_NORMAL = 5,
    HUSK_INIT_HE_UNIFORM = 6, /* variance 2 / ((1 + a^2) * fan in), for a leaky slope a */
    HUSK_INIT_HE_NORMAL = 7,
    /* For convolutions. Filter i of each of a groups (0 means 1) passes channel i on unchanged. Filters for
     * which no channel is left are uniform within 1 / sqrt(fan in). */
    HUSK_INIT_DIRAC = 8,
    /* For a convolution of images: filters that whiten the patches of its input, from the first batches of
     * the first husk_fit(), or from husk_whiten(). a * the mean variance is added to each eigenvalue; 0 means
     * 5e-4. Until then the filters are uniform within 1 / sqrt(fan in). */
    HUSK_INIT_WHITENING = 9
} husk_init_kind;

/* A variable's first value, drawn once. Fans are PyTorch's: dimension 1 is in, dimension 0 is out, and both
 * are multiplied by the further dimensions. This struct will not grow. */
typedef struct husk_init {
    husk_init_kind kind;
    float a, b;
} husk_init;

static inline husk_init husk_init_of(husk_init_kind kind, float a, float b) {
    husk_init init = {kind, a, b};
    return init;
}
#define HUSK_ZEROS husk_init_of(HUSK_INIT_CONSTANT, 0, 0)
#define HUSK_ONES husk_init_of(HUSK_INIT_CONSTANT, 1, 0)

/* An f32 variable that trainers update. A name that is a parameter already, of this shape, gives that one. */
HUSK_API husk_tensor *husk_parameter(husk_graph *graph, const char *name, husk_shape shape, husk_init init);

/* State that is saved with the model but has no optimizer, such as a running mean. Reused by name too. */
HUSK_API husk_tensor *husk_variable(husk_graph *graph, const char *name, husk_dtype dtype, husk_shape shape,
                                    husk_init init);

/* Shares a parameter or variable of another graph on the same device: both see every change, and either
 * may be freed first. A NULL `name` keeps its name. */
HUSK_API husk_tensor *husk_borrow(husk_graph *graph, const char *name, husk_tensor *variable);

/* --- Names ------------------------------------------------------------------------------------------- */

/* Makes `tensor` findable under a name that is new to its graph. Returns `tensor`. */
HUSK_API husk_tensor *husk_name(husk_tensor *tensor, const char *name);
/* Names `tensor` and makes it the graph's next output: what training, saving and running work from. */
HUSK_API husk_tensor *husk_output(husk_tensor *tensor, const char *name);
/* The tensor of that name. A miss returns NULL and sets husk_last_error(), but leaves the graph usable. */
HUSK_API husk_tensor *husk_find(const husk_graph *graph, const char *name);

/* The ops that are recorded from now on belong to the layer `name`, in messages, profiles and drawings. NULL
 * ends that. The layers of layers.h label their own ops. */
HUSK_API void husk_label_ops(husk_graph *graph, const char *name);

typedef enum husk_role {
    HUSK_INPUTS = 0,
    HUSK_OUTPUTS = 1,
    HUSK_PARAMETERS = 2,
    HUSK_VARIABLES = 3, /* those that are not parameters */
    HUSK_NAMED = 4      /* every name, the above included */
} husk_role;

/* The tensors with a role, in the order in which they got it, and the name that came with it.
 * An index out of range gives NULL. */
HUSK_API int husk_graph_count(const husk_graph *graph, husk_role role);
HUSK_API husk_tensor *husk_graph_tensor(const husk_graph *graph, husk_role role, int index);
HUSK_API const char *husk_graph_tensor_name(const husk_graph *graph, husk_role role, int index);

/* --- Copying ----------------------------------------------------------------------------------------- */

typedef struct husk_copy_opts {
    /* Where the copy stops: replace[i], of the source graph, becomes with[i], of the target graph. */
    int replace_count;
    husk_tensor *const *replace;
    husk_tensor *const *with;
    bool own_variables; /* copy their values instead of sharing them; always so between devices */
    const char *prefix; /* with "teacher", the twin of "fc.weight" is called "teacher.fc.weight" */
} husk_copy_opts;

/* Records in `into` all that `tensor` is computed from, and returns its twin there. Inputs keep their names,
 * and those that `into` has already are reused. Variables keep theirs, after the prefix. It is an error if
 * such a name means another variable in `into`, unless an earlier copy made that one from the same original.
 *
 * `into` may be the tensor's own graph: to apply the same layers to another input, or, with `own_variables`
 * and a prefix, to make a second network like the first. */
HUSK_API husk_tensor *husk_copy_subgraph_sized(husk_graph *into, husk_tensor *tensor,
                                               const husk_copy_opts *opts, size_t size);
static inline husk_tensor *husk_copy_subgraph(husk_graph *into, husk_tensor *tensor,
                                              const husk_copy_opts *opts) {
    return husk_copy_subgraph_sized(into, tensor, opts, sizeof *opts);
}

/* --- Gradients --------------------------------------------------------------------------------------- */

/* Whether dropout drops and batch norm uses the batch's statistics. Reads evaluate and steps train. */
typedef enum husk_mode { HUSK_MODE_EVAL = 0, HUSK_MODE_TRAIN = 1 } husk_mode;

/* The gradient of the sum of `y` with respect to any floating-point tensor `x`, with `y` computed in `mode`.
 * It is zero where `y` does not depend on `x`. Gradients of one `y` that are read together share one
 * backward pass, and a gradient can be differentiated again. */
HUSK_API husk_tensor *husk_grad(husk_tensor *y, husk_tensor *x, husk_mode mode);

/* The value of `x`, through which no gradient flows. */
HUSK_API husk_tensor *husk_stop_gradient(husk_tensor *x);

/* The value of `x` with all that it depends on computed in `mode`, whatever the run's mode. */
HUSK_API husk_tensor *husk_in_mode(husk_tensor *x, husk_mode mode);

#endif
