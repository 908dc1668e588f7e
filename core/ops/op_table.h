/* Finding an op by its name. */
#ifndef HK_OP_TABLE_H
#define HK_OP_TABLE_H

#include "core/graph/op.h"

/* Every hk_op_list in core/ops/, and then NULL. The build writes this table. */
extern const hk_op *const *const hk_op_lists[];

/* The built-in or registered op with that name, or NULL. */
const hk_op *hk_op_find(const char *name);

/* Adds an op that lives as long as the process. Fails if its name is taken. */
husk_status hk_op_register(const hk_op *op);

#endif
