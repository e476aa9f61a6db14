/* A set of segment ids, in ascending order. It starts zeroed, and owns its strings. */
#ifndef LDX_ENGINE_WRITE_ID_SET_H
#define LDX_ENGINE_WRITE_ID_SET_H

#include "base/buffer.h"

typedef struct ldx_id_set {
    ldx_buffer ids; /* of char * */
} ldx_id_set;

static inline size_t ldx_id_set_count(const ldx_id_set *set) {
    return LDX_BUFFER_COUNT(&set->ids, char *);
}

static inline const char *ldx_id_set_at(const ldx_id_set *set, size_t at) {
    return LDX_BUFFER_ITEMS(&set->ids, char *)[at];
}

bool ldx_id_set_has(const ldx_id_set *set, const char *id);
LDX_MUST_USE ldx_status ldx_id_set_add(ldx_context *ctx, ldx_id_set *set, const char *id);
LDX_MUST_USE ldx_status ldx_id_set_unite(ldx_context *ctx, ldx_id_set *set, const ldx_id_set *more);
void ldx_id_set_remove(ldx_id_set *set, const char *id);
/* Leaves it empty, and fit for use. */
void ldx_id_set_release(ldx_id_set *set);

#endif
