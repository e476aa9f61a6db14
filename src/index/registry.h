/* The index types of one session: the built-in ones, then its plugins'. */
#ifndef LDX_INDEX_REGISTRY_H
#define LDX_INDEX_REGISTRY_H

#include "index/kind.h"

/* Starts zeroed, holding the built-in types. Filled while the session opens, then only read. */
typedef struct ldx_registry {
    ldx_buffer added; /* of const ldx_kind * */
} ldx_registry;

/* Fails if the name is taken. */
LDX_MUST_USE ldx_status ldx_registry_add(ldx_context *ctx, ldx_registry *registry,
                                         const ldx_kind *kind);
void ldx_registry_release(ldx_registry *registry);

/* NULL past the last. */
const ldx_kind *ldx_registry_at(const ldx_registry *registry, size_t at);
/* NULL if there is none. */
const ldx_kind *ldx_registry_find(const ldx_registry *registry, const char *name);
/* An unknown name is an error that lists the types. */
LDX_MUST_USE ldx_status ldx_registry_require(ldx_context *ctx, const ldx_registry *registry,
                                             const char *name, const ldx_kind **kind);
/* For a build that names no type: the first of these that the format supports. Ends in NULL.
 * `metric` is NULL where none was asked for. */
const char *const *ldx_default_kind_names(const ldx_type *column, const ldx_metric *metric);

#endif
