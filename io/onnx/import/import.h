/* What importing works with. Each file calls only those that are listed before it. The builders in operators/
 * come after build.c, which reaches them through the entries that bodies.c has looked up.
 *
 * A failure sticks to the graph, so a builder may go on after one, as with the public ops, as long as it
 * looks into no tensor but its inputs. */
#ifndef HK_ONNX_IMPORT_H
#define HK_ONNX_IMPORT_H

#include "core/ops/dynamic.h"
#include "io/onnx/onnx.h"

#define HK_ONNX_NEWEST_OPSET 25
/* Constants up to this size are computed while importing, if they decide a shape. */
#define HK_ONNX_SMALL 4096

/* How nodes take a value where weights go. A later kind outranks an earlier one. */
typedef enum hk_onnx_use {
    HK_ONNX_NO_WEIGHT,
    HK_ONNX_APPLIED_TO_INPUT, /* added to, or multiplied with, what no layer has touched yet */
    HK_ONNX_APPLIED,          /* added to, or multiplied with, something else */
    HK_ONNX_WEIGHT            /* a layer's weight or bias */
} hk_onnx_use;

typedef struct hk_onnx_value {
    const char *name;
    husk_tensor *tensor;            /* NULL until its node is built, or its initializer first used */
    const hk_onnx_carried *carried; /* its type in the file, if Husk lacks that */
    hk_stored stored;               /* an initializer's; `data` is NULL for other values */
    bool is_output, is_used;

    /* What roles.c finds. */
    hk_onnx_use use;
    const Hk__Onnx__ValueInfo *info;         /* what the file notes about it, or NULL */
    const struct hk_onnx_operator *producer; /* or NULL */
    bool follows_layer;                      /* it is computed from the result of a layer */
    bool trains;

    /* What is known while the graph is built. */
    bool is_constant;   /* small, and the same in every run */
    bool is_costly;     /* large tensors go into it, so the host must not compute it */
    hk_scalar *scalars; /* a constant's elements, once they are known */
    hk_numbers *sizes;  /* for a list made of dimensions, some of them open */
} hk_onnx_value;

/* A node of the file, with its entry in the table of operators. */
typedef struct hk_onnx_step {
    const Hk__Onnx__Node *message;
    const struct hk_onnx_operator *entry;  /* NULL for one that Husk lacks */
    struct hk_onnx_body *body, *else_body; /* the graphs in its attributes */
} hk_onnx_step;

/* The model's graph, a branch of an If, or the body of a loop. It sees the values of those around it. */
typedef struct hk_onnx_body {
    const Hk__Onnx__Graph *message;
    struct hk_onnx_body *parent;
    struct hk_onnx_body *next; /* all bodies of a model form one list, which starts with its graph */
    hk_onnx_step *steps;       /* one for each node */
    hk_stored *initializers;
    hk_onnx_value *values; /* sorted by name; each import makes them anew */
    size_t value_count;
} hk_onnx_body;

typedef struct hk_onnx_importer {
    husk_graph *graph;
    hk_pool pool;
    int64_t opset;
    hk_onnx_source *source;
    hk_onnx_body *body;       /* whose nodes are being built */
    uint64_t variable_budget; /* bytes; untying must not turn a small file into any amount of memory */
    int64_t step_budget;      /* nor must unrolling make it take any amount of time */

    bool widens_halves; /* the weights are f16 or bf16, so the model computes in f32, where it can train */
    bool has_doubles;

    /* The batch size that the exporter baked in and that this import replaces by HUSK_ANY, or 0. */
    int64_t baked_batch;
    bool needs_baked_batch; /* some node works across samples, or hides where they lie */
    bool is_from_pytorch, is_from_husk;
    bool is_trial; /* only shapes matter, so weights get no values */
} hk_onnx_importer;

typedef struct hk_onnx_node {
    hk_onnx_importer *importer;
    husk_graph *graph;
    const Hk__Onnx__Node *message;
    const struct hk_onnx_operator *entry;
    const hk_onnx_step *step;
    int64_t opset;
    int input_count, output_count;
    hk_onnx_value **values; /* NULL for an input that is left out */
    husk_tensor **inputs;   /* the same; both have a place for every optional input */
    husk_tensor **outputs;  /* for a builder to set from 1 on; optional ones have a place too */
    /* The type of each output that has this type's carrier. It starts as that of the input `typed_by`. */
    const hk_onnx_carried **carried;
} hk_onnx_node;

#define HK_ONNX_VARIADIC (-1)

typedef struct hk_onnx_operator {
    const char *name;
    int min_inputs, max_inputs;
    unsigned weights;       /* a bit for each input whose initializer is a parameter; the top one repeats */
    const char *attributes; /* all that it knows, between blanks; any other is unsupported */

    /* Returns the first output. For simple operators it is NULL, and one of the next two is set. */
    husk_tensor *(*build)(hk_onnx_node *node);
    husk_tensor *(*unary)(husk_tensor *x);
    husk_tensor *(*binary)(husk_tensor *a, husk_tensor *b); /* applied from the left over all inputs */

    /* What about the attributes is unsupported, or NULL. Optional. */
    const char *(*refuses)(const Hk__Onnx__Node *message);
    unsigned state_inputs; /* a bit for each input whose initializer becomes a variable of the node's own */
    bool follows_mode;     /* or is random, so that its result is never a constant */
    int typed_by;          /* the input whose type the first output has, or HK_ONNX_OWN_TYPE */
} hk_onnx_operator;

#define HK_ONNX_OWN_TYPE (-1)

#define HK_ONNX_ALL_WEIGHTS (~0u)

/* --- values.c ----------------------------------------------------------------------------------------- */

/* Makes the body's table of names. */
husk_status hk_onnx_values_init(hk_onnx_importer *importer, hk_onnx_body *body);
/* The value of that name in the body or the nearest one around it, or NULL. */
hk_onnx_value *hk_onnx_value_find(const hk_onnx_body *body, const char *name);
/* The value's tensor, made from its initializer on first use. */
husk_tensor *hk_onnx_value_tensor(hk_onnx_importer *importer, hk_onnx_value *value);
/* A variable of its own with an initializer's values, even if other nodes use the initializer too. */
husk_tensor *hk_onnx_value_as_state(hk_onnx_importer *importer, const hk_onnx_value *value);
/* `name`, or if the graph has that already, one like it that neither the graph nor the file has. */
const char *hk_onnx_free_name(hk_onnx_importer *importer, const char *name);
/* A tensor of one element costs no memory. */
husk_tensor *hk_onnx_constant(husk_graph *graph, const hk_stored *stored);

/* Whether it is an initializer that stands where weights do, and so keeps its name, whether it trains or not.
 */
bool hk_onnx_is_variable(const hk_onnx_value *value);
double hk_onnx_stored_element(const hk_stored *stored, int64_t index);
/* `x`, or f32 in place of a half type if the model computes in that. */
husk_tensor *hk_onnx_widened(const hk_onnx_importer *importer, husk_tensor *x);

/* --- roles.c ------------------------------------------------------------------------------------------ */

/* Decides which initializers of all bodies train. */
void hk_onnx_find_roles(hk_onnx_importer *importer);

/* --- constants.c -------------------------------------------------------------------------------------------
 */

/* The elements of a constant. NULL for any other value, and on failure, which sticks to the graph. */
const hk_scalar *hk_onnx_scalars(hk_onnx_importer *importer, hk_onnx_value *value);
/* As much as is known of a short list. False on failure. */
bool hk_onnx_numbers(hk_onnx_importer *importer, hk_onnx_value *value, hk_numbers *numbers);
/* A constant with the type and shape of `like`, which has at most HK_ONNX_SMALL elements. */
husk_tensor *hk_onnx_constant_like(const husk_tensor *like, const hk_scalar *scalars);

/* --- carried.c ---------------------------------------------------------------------------------------- */

/* The value that `x` has in a carried type, or `x` for NULL. Integers wrap. A float that is too large becomes
 * the largest if `saturates`, and otherwise an infinity or NaN. */
husk_tensor *hk_onnx_narrowed(husk_tensor *x, const hk_onnx_carried *carried, bool saturates);

/* --- node.c ------------------------------------------------------------------------------------------- */

#define hk_onnx_fail(node, ...) hk_graph_fail((node)->graph, HUSK_ERR_FORMAT, __VA_ARGS__)
#define hk_onnx_unsupported(node, what)                                                                      \
    hk_graph_fail((node)->graph, HUSK_ERR_UNSUPPORTED, "unsupported: %s", (what))

const Hk__Onnx__Attribute *hk_onnx_attribute(const Hk__Onnx__Node *message, const char *name);
/* These give NULL, or the fallback, for an attribute that is absent; one of another type is a failure. */
const Hk__Onnx__Attribute *hk_onnx_typed(hk_onnx_node *node, const char *name, hk_onnx_attribute_type type);
int64_t hk_onnx_int(hk_onnx_node *node, const char *name, int64_t fallback);
float hk_onnx_float(hk_onnx_node *node, const char *name, float fallback);
/* The place of a string attribute in `choices`, which end with NULL. */
int hk_onnx_choice(hk_onnx_node *node, const char *name, const char *const *choices, int fallback);
/* Exactly `count` numbers. `values` stay as they are if the attribute is absent. */
void hk_onnx_ints(hk_onnx_node *node, const char *name, int count, int64_t *values);

/* The attribute "axis", counted from 0, for an operator that works along it; -1 on failure. */
int hk_onnx_axis(hk_onnx_node *node, const husk_tensor *x, int64_t fallback);
/* Notes that the node combines or picks elements along an axis, in case that is the batch. */
void hk_onnx_works_along(hk_onnx_node *node, const husk_tensor *x, int64_t axis);
/* The axes from `first` on, for an operator that works along them. */
husk_axes hk_onnx_axes_from(hk_onnx_node *node, const husk_tensor *x, int first);

/* Whether some node, or the model, takes that output of the node. */
bool hk_onnx_is_wanted(const hk_onnx_node *node, int output);

/* Whether the input is a constant with one element, and that. */
bool hk_onnx_scalar(hk_onnx_node *node, int input, double *value);

/* A tensor that decides a shape, with what is known of it. Its tensor is NULL if absent, or on failure. */
typedef struct hk_onnx_argument {
    husk_tensor *tensor;
    hk_numbers known;
} hk_onnx_argument;

/* The input, or else the list in the attribute that older opsets have in its place (which may be NULL). */
hk_onnx_argument hk_onnx_argument_of(hk_onnx_node *node, int input, const char *attribute);
hk_onnx_argument hk_onnx_argument_from(husk_tensor *tensor);
/* The tensor of an input that decides a shape: behind a cut in the plan, if it is costly. */
husk_tensor *hk_onnx_deciding(const hk_onnx_value *value);
/* The constant first, first + step, ... */
hk_onnx_argument hk_onnx_counting(hk_onnx_node *node, int count, int64_t first, int64_t step);
/* hk_onnx_works_along() for the first input and each of `axes`. */
void hk_onnx_works_along_all(hk_onnx_node *node, const hk_onnx_argument *axes);
/* hk_dynamic() on `x` and its arguments, or on the arguments alone for a NULL `x` and hk_op_range_by. */
husk_tensor *hk_onnx_dynamic(const hk_op *op, const hk_dynamic_attrs *attrs, husk_tensor *x,
                             const hk_onnx_argument *arguments);

/* --- fold.c ------------------------------------------------------------------------------------------- */

/* Works out what is known of the node's first output from its inputs. */
void hk_onnx_fold(hk_onnx_node *node, hk_onnx_value *output);

/* --- build.c ------------------------------------------------------------------------------------------ */

/* Builds the nodes of a body whose inputs have their tensors. Each call builds them anew. */
husk_status hk_onnx_build(hk_onnx_importer *importer, hk_onnx_body *body);
/* The value of a built body's output, with its tensor. NULL on failure. */
hk_onnx_value *hk_onnx_result(hk_onnx_importer *importer, hk_onnx_body *body, size_t output);

/* --- support.c ---------------------------------------------------------------------------------------- */

/* ONNX's own operators have one of two domains. */
bool hk_onnx_is_default_domain(const char *domain);
const hk_onnx_operator *hk_onnx_find_operator(const Hk__Onnx__Node *message);
/* Lists, in one cause, every operator, attribute and type of the bodies that cannot be imported. */
husk_status hk_onnx_check_support(const hk_onnx_body *bodies, int64_t opset);

/* --- bodies.c ----------------------------------------------------------------------------------------- */

/* Unpacks all graphs within `graph`, looks their operators up, checks those, and reads the initializers. */
husk_status hk_onnx_read_bodies(hk_onnx_source *source, const Hk__Onnx__Graph *graph, int64_t opset,
                                hk_onnx_body **bodies);

#endif
