/* What all index types share. */
#include "index/kind.h"

ldx_status ldx_check_holds_vectors(ldx_context *ctx, const ldx_field *column) {
    char type[LDX_TYPE_TEXT_SIZE];
    if (ldx_type_holds_vectors(&column->type))
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID,
                    "column '%s' has the type %s, not a vector (a list of numbers, or packed bits)",
                    column->name, ldx_type_text(&column->type, type));
}

ldx_status ldx_check_metric(ldx_context *ctx, const ldx_field *column, ldx_metric metric) {
    char type[LDX_TYPE_TEXT_SIZE];
    LDX_TRY(ldx_check_holds_vectors(ctx, column));
    if (metric == LDX_METRIC_HAMMING && !ldx_type_holds_bits(&column->type))
        return ldx_fail(ctx, LDX_INVALID,
                        "hamming is for packed bits, in a binary or a list of int8 or uint8, but "
                        "column '%s' has the type %s; choose l2, cosine or dot",
                        column->name, ldx_type_text(&column->type, type));
    if (metric != LDX_METRIC_HAMMING && column->type.id == LDX_TYPE_BINARY)
        return ldx_fail(ctx, LDX_INVALID,
                        "column '%s' is a binary, which has no %s distance; if it holds packed "
                        "bits, set --metric to hamming",
                        column->name, ldx_metric_name(metric));
    return LDX_OK;
}

ldx_status ldx_check_vector_column(ldx_context *ctx, const ldx_index_spec *spec,
                                   size_t most_dimensions) {
    LDX_TRY(ldx_check_metric(ctx, spec->column, spec->metric));
    if (spec->metric == LDX_METRIC_HAMMING && !spec->kind->takes_bits)
        return ldx_fail(ctx, LDX_INVALID,
                        "%s does not take the metric hamming; use --type ivf-flat",
                        spec->kind->name);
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

/* The codes and the search tend to miss the same rows, the farthest of the k, unless k is 1.
 * Rescoring misses some more. A search for few rows has the least to go by, so it holds back the
 * most. */
double ldx_recall_to_search_for(double recall, const ldx_index *index, uint64_t k) {
    double codes = ldx_index_code_recall(index, k), misses = 1 - recall;
    double apart = 0.6 + 0.5 / ((double)k * (double)k);
    misses = ldx_codes_suffice(codes, recall) ? misses - apart * (1 - codes) : 0.85 * misses;
    return 1 - misses * (1 - 0.25 / sqrt((double)k));
}
