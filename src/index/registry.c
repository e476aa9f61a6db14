/* The built-in index types, and after them those of plugins. */
#include "index/registry.h"

#include "base/text.h"
#include "index/graph/kinds.h"
#include "index/ivf/ivf.h"
#include "index/scalar/scalar.h"
#include "index/text/text.h"

#include <string.h>

static const ldx_kind *const built_in[] = {
    &ldx_ivf_flat_kind, &ldx_ivf_sq_kind, &ldx_ivf_pq_kind, &ldx_ivf_rq_kind, &ldx_diskann_kind,
    &ldx_hnsw_kind,     &ldx_btree_kind,  &ldx_bitmap_kind, &ldx_text_kind,   NULL,
};

ldx_status ldx_registry_add(ldx_context *ctx, ldx_registry *registry, const ldx_kind *kind) {
    if (ldx_registry_find(registry, kind->name))
        return ldx_fail(ctx, LDX_INVALID, "the index type name '%s' is taken", kind->name);
    return ldx_buffer_append(ctx, &registry->added, &kind, sizeof(const ldx_kind *));
}

void ldx_registry_release(ldx_registry *registry) { ldx_buffer_release(&registry->added); }

const ldx_kind *ldx_registry_at(const ldx_registry *registry, size_t at) {
    for (const ldx_kind *const *kind = built_in; *kind; kind++, at--)
        if (at == 0)
            return *kind;
    return at < LDX_BUFFER_COUNT(&registry->added, const ldx_kind *)
               ? LDX_BUFFER_ITEMS(&registry->added, const ldx_kind *)[at]
               : NULL;
}

const ldx_kind *ldx_registry_find(const ldx_registry *registry, const char *name) {
    const ldx_kind *kind;
    for (size_t at = 0; (kind = ldx_registry_at(registry, at)); at++)
        if (strcmp(kind->name, name) == 0)
            break;
    return kind;
}

ldx_status ldx_registry_require(ldx_context *ctx, const ldx_registry *registry, const char *name,
                                const ldx_kind **kind) {
    *kind = ldx_registry_find(registry, name);
    if (*kind)
        return LDX_OK;
    ldx_suggestion suggestion = {.wanted = name};
    ldx_buffer names = {0};
    const ldx_kind *known;
    for (size_t at = 0; (known = ldx_registry_at(registry, at)); at++) {
        ldx_suggestion_offer(&suggestion, known->name);
        ldx_buffer_put_text(ctx, &names, "%s, ", known->name);
    }
    ldx_fail(ctx, LDX_INVALID,
             "unknown index type '%s' (there are %sand those of the plugins given)%s", name,
             names.failed ? "" : (const char *)names.data, suggestion.hint);
    ldx_buffer_release(&names);
    return LDX_INVALID;
}

const char *const *ldx_default_kind_names(const ldx_type *column, const ldx_metric *metric) {
    static const char *const bits[] = {"ivf-flat", NULL};
    static const char *const vectors[] = {"ivf-rq", "ivf-sq", NULL};
    static const char *const few_keys[] = {"bitmap", NULL};
    static const char *const others[] = {"btree", NULL};
    if (metric ? ldx_type_holds_vectors(column) : ldx_type_is_vector(column))
        return metric && *metric == LDX_METRIC_HAMMING ? bits : vectors;
    return column->id == LDX_TYPE_BOOL || column->id == LDX_TYPE_LIST ? few_keys : others;
}
