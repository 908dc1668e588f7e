/* protobuf-c on a pool, with bounded memory. No schema here is recursive, which bounds the nesting. */
#ifndef HK_PROTOBUF_H
#define HK_PROTOBUF_H

#include "core/base/memory.h"

#include <protobuf-c/protobuf-c.h>

/* The message in `data`, living in `pool`. Bytes that would unpack to far more than their own size are
 * refused. `what` names them in the cause. */
void *hk_protobuf_unpack(hk_pool *pool, const ProtobufCMessageDescriptor *type, const uint8_t *data,
                         size_t size, const char *what);

/* An empty message in `pool`. */
void *hk_protobuf_new(hk_pool *pool, const ProtobufCMessageDescriptor *type);
/* The array for a repeated field: `count` pointers to empty messages. */
void *hk_protobuf_new_list(hk_pool *pool, const ProtobufCMessageDescriptor *type, size_t count);

#endif
