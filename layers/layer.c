#include "layers/layer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* "layer.member", valid until the next call; NULL if memory ran out. */
static const char *member_name(hk_layer *self, const char *member) {
    self->name.length = self->length;
    hk_text_printf(&self->name, ".%s", member);
    if (!self->name.failed) return hk_text_chars(&self->name);
    hk_graph_failed(self->graph);
    return NULL;
}

static bool is_layer_name(const husk_graph *graph, const char *kind, int number) {
    static const char *const members[] = {"weight", "running_mean", "weight_ih_l0", "in_proj_weight"};
    for (int i = 0; i < HK_COUNT(members); i++) {
        char name[64];
        (void)snprintf(name, sizeof name, "_%s%d.%s", kind, number, members[i]);
        if (hk_lookup(graph, name)) return true;
    }
    return false;
}

/* A free number that follows a taken one, in logarithmic time: layers count up without gaps. */
static int free_number(const husk_graph *graph, const char *kind) {
    int taken = 0, vacant = 1;
    for (; is_layer_name(graph, kind, vacant); vacant *= 2) {
        taken = vacant;
        if (vacant > HK_MAX_NODES) break;
    }
    while (vacant - taken > 1) {
        int middle = taken + (vacant - taken) / 2;
        *(is_layer_name(graph, kind, middle) ? &taken : &vacant) = middle;
    }
    return vacant;
}

hk_layer hk_layer_enter(const husk_tensor *x, const char *name, const char *kind) {
    hk_layer self = {.graph = x->graph};
    if (name && *name)
        hk_text_printf(&self.name, "%s", name);
    else
        hk_text_printf(&self.name, "_%s%d", kind, free_number(x->graph, kind));
    self.length = self.name.length;
    self.outer = hk_enter_layer(x->graph, hk_text_chars(&self.name));
    return self;
}

husk_tensor *hk_layer_leave(hk_layer *self, husk_tensor *y) {
    if (self->name.failed) y = hk_graph_failed(self->graph);
    self->graph->layer = self->outer;
    hk_text_free(&self->name);
    return y;
}

husk_tensor *hk_layer_parameter(hk_layer *self, const char *member, husk_shape shape, husk_init given,
                                husk_init usual) {
    const char *name = member_name(self, member);
    return name ? husk_parameter(self->graph, name, shape, given.kind == HUSK_INIT_DEFAULT ? usual : given)
                : NULL;
}

husk_tensor *hk_layer_statistic(hk_layer *self, const char *member, husk_shape shape, husk_init init) {
    const char *name = member_name(self, member);
    return name ? husk_variable(self->graph, name, HUSK_F32, shape, init) : NULL;
}

husk_init hk_within_fan_in(husk_shape weight) {
    double fan_in = 1;
    for (int axis = 1; axis < weight.rank; axis++) fan_in *= (double)weight.dims[axis];
    float bound = fan_in > 0 ? (float)(1 / sqrt(fan_in)) : 0;
    return husk_init_of(HUSK_INIT_UNIFORM, -bound, bound);
}

husk_status hk_check_positive(const char *option, int64_t value) {
    if (value > 0) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "`%s` must be at least 1, not %" PRId64, option, value);
}

husk_status hk_known_dims(const husk_tensor *x, int first, int count, husk_shape *dims) {
    if (first < 0 || count < 1 || count > x->shape.rank - first)
        return hk_fail(HUSK_ERR_SHAPE, "the input %s has too few dimensions", hk_shape_text(x->shape).chars);
    *dims = husk_shape_of(count, x->shape.dims + first);
    if (husk_shape_count(*dims) >= 0) return HUSK_OK;
    return hk_fail(HUSK_ERR_SHAPE, "the input %s leaves the size of the parameters open",
                   hk_shape_text(x->shape).chars);
}
