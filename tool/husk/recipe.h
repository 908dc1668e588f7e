/* How `husk train` trains: its options as those of husk_fit, with defaults that follow the data. */
#ifndef HUSK_TOOL_RECIPE_H
#define HUSK_TOOL_RECIPE_H

#include "tool/husk/internals.h"
#include "tool/husk/session.h"

/* What the options point to lies in `pool`. */
bool make_recipe(const session *s, hk_pool *pool, husk_fit_opts *opts);

/* Whether that is the recipe of the network speedrun, and not the usual one. */
bool follows_speedrun(const session *s);

/* What --tta is by default, or NULL: speedrun is tested on the kinds of view that it was trained on. */
const char *views_of_recipe(const session *s, const husk_fit_opts *opts);

#endif
