/* What all index types share. */
#include "index/kind.h"

ldx_status ldx_check_vector_column(ldx_context *ctx, const ldx_index_spec *spec,
                                   size_t most_dimensions) {
    char type[LDX_TYPE_TEXT_SIZE];
    if (!ldx_type_is_vector(&spec->column->type))
        return ldx_fail(ctx, LDX_INVALID, "%s needs a list of floats, but '%s' is %s",
                        spec->kind->name, spec->column->name,
                        ldx_type_text(&spec->column->type, type));
    if (spec->dimension == 0 || spec->dimension > most_dimensions)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "%s takes 1 to %zu dimensions, but '%s' has %zu",
                        spec->kind->name, most_dimensions, spec->column->name, spec->dimension);
    return LDX_OK;
}

ldx_status ldx_index_open(ldx_context *ctx, const ldx_kind *kind, const ldx_stored_index *stored,
                          ldx_index **index) {
    ldx_index *opened = NULL;
    *index = NULL;
    LDX_TRY(kind->open(ctx, kind, stored, &opened));
    ldx_cache_owner_init(ctx, &opened->cache);
    ldx_code_recall_read(stored->notes, &opened->code_recall);
    *index = opened;
    return LDX_OK;
}

void ldx_index_close(ldx_index *index) {
    if (!index)
        return;
    ldx_cache_owner_release(&index->cache);
    index->kind->close(index);
}

double ldx_index_code_recall(const ldx_index *index, uint64_t k) {
    return index->exact_distances ? 1 : ldx_code_recall_at(&index->code_recall, k);
}

/* Some misses are left to the search, or it could never stop. */
bool ldx_codes_suffice(double code_recall, double recall) {
    return 1 - code_recall <= 0.65 * (1 - recall);
}

/* The codes and the search tend to miss the same rows, the farthest of the k, and rescoring misses
 * some more. A search for few rows has the least to go by, so it holds back the most. */
double ldx_recall_to_search_for(double recall, const ldx_index *index, uint64_t k) {
    double codes = ldx_index_code_recall(index, k), misses = 1 - recall;
    misses = ldx_codes_suffice(codes, recall) ? misses - 0.6 * (1 - codes) : 0.85 * misses;
    return 1 - misses * (1 - 0.25 / sqrt((double)k));
}
