#include "engine/read/text_scope.h"

#include "engine/indexes.h"
#include "engine/read/index_use.h"
#include "engine/read/vector_column.h"
#include "index/text/text.h"

static void release_scope(ldx_cached *cached) {
    ldx_text_scope *self = (ldx_text_scope *)cached;
    ldx_corpus_release(&self->corpus);
    for (size_t at = 0; at < LDX_MOST_TEXT_COLUMNS; at++) {
        ldx_buffer_release(&self->columns[at].segments);
        ldx_text_tail_release(&self->columns[at].tail);
    }
    ldx_buffer_release(&self->warnings);
}

/* ---- The analyser ---- */

static bool is_text_index(const ldx_view *view, const ldx_catalog *catalog, const char *type) {
    return catalog == ldx_view_sidecar(view) && strcmp(type, ldx_text_kind.name) == 0;
}

static ldx_status read_analysis(ldx_context *ctx, ldx_view *view, size_t column,
                                ldx_analysis *analysis, bool *has_index) {
    ldx_buffer indexes = {0};
    ldx_options options = {0};
    ldx_status status = ldx_view_indexes(ctx, view, column, &indexes);
    for (size_t at = 0;
         status == LDX_OK && !*has_index && at < LDX_BUFFER_COUNT(&indexes, ldx_table_index);
         at++) {
        const ldx_table_index *index = LDX_BUFFER_ITEMS(&indexes, ldx_table_index) + at;
        *has_index = is_text_index(view, index->key.catalog, index->key.type);
        if (*has_index)
            status = ldx_table_index_options(ctx, view, index, &options);
    }
    if (status == LDX_OK)
        status = ldx_analysis_read(ctx, &options, analysis);
    ldx_options_release(&options);
    ldx_buffer_release(&indexes);
    return status;
}

/* A version from before the index was built has the analyser of today's. */
static ldx_status find_analysis(ldx_context *ctx, ldx_view *view, size_t column,
                                ldx_analysis *analysis, bool *has_index) {
    LDX_TRY(read_analysis(ctx, view, column, analysis, has_index));
    if (*has_index || !view->is_pinned)
        return LDX_OK;
    ldx_view *latest;
    size_t today;
    bool has_later_index = false;
    LDX_TRY(ldx_view_open_today(ctx, view, column, &latest, &today));
    ldx_status status = today == LDX_NO_COLUMN
                            ? LDX_OK
                            : read_analysis(ctx, latest, today, analysis, &has_later_index);
    ldx_view_release(latest);
    return status;
}

static ldx_status choose_analysis(ldx_context *ctx, ldx_view *view, const ldx_text_scope_key *key,
                                  ldx_text_column *own) {
    bool has_index = false;
    LDX_TRY(find_analysis(ctx, view, own->column, &own->analysis, &has_index));
    if (!key->has_analysis)
        return LDX_OK;
    if (has_index && !key->is_exact && !ldx_analysis_equal(&own->analysis, &key->analysis))
        return ldx_fail(ctx, LDX_INVALID,
                        "the text index on '%s' has another analyser than the options name; leave "
                        "them out, add --exact, or build the index again with them and --replace",
                        view->snapshot->columns[own->column].name);
    own->analysis = key->analysis;
    return LDX_OK;
}

/* ---- The segments ---- */

static ldx_status adopt_segment(ldx_context *ctx, ldx_view *view, ldx_text_column *own,
                                ldx_placed_segment *placed, ldx_rowset *covered, uint64_t *end) {
    if (!is_text_index(view, placed->catalog, placed->record->type) || placed->ids.rows == 0 ||
        ldx_id_map_count_in(&placed->ids, covered) > 0)
        return LDX_OK;
    ldx_mapped_index mapped;
    LDX_TRY(ldx_use_index(ctx, view, placed, &mapped));
    if (!mapped.index)
        return LDX_OK;
    if (!ldx_analysis_equal(ldx_text_analysis_of(mapped.index), &own->analysis)) {
        ldx_warn(ctx,
                 "a part of the text index on '%s' has another analyser, and its rows are read",
                 view->snapshot->columns[own->column].name);
        return LDX_OK;
    }
    ldx_warn_if_confirmed_by_content(ctx, view, placed);
    own->first = own->first ? own->first : placed;
    own->indexed_segments++;
    size_t count;
    const ldx_id_run *runs = ldx_id_map_runs(&placed->ids, &count);
    *end = LDX_MAX(*end, runs[count - 1].position + runs[count - 1].count);
    LDX_TRY(ldx_buffer_append(ctx, &own->segments, &mapped, sizeof mapped));
    return ldx_id_map_mark(ctx, &placed->ids, covered);
}

/* `rows` is scratch space. */
static ldx_status fill_column(ldx_context *ctx, ldx_view *view, const ldx_text_scope_key *key,
                              ldx_text_column *own, ldx_corpus_column *searched, ldx_rowset *rows) {
    const ldx_rowset *live;
    ldx_placed_segment *segments;
    size_t count;
    LDX_TRY(ldx_check_text_column(ctx, &view->snapshot->columns[own->column]));
    if (!key->is_exact)
        LDX_TRY(ldx_open_indexes(ctx, view, own->column, LDX_TEXT_SEARCH));
    LDX_TRY(choose_analysis(ctx, view, key, own));
    LDX_TRY(ldx_view_live_rows(ctx, view, &live));
    LDX_TRY(ldx_view_segments(ctx, view, own->column, &segments, &count));
    LDX_TRY(ldx_rowset_init(ctx, rows, live->size));
    for (size_t at = 0; at < count && !key->is_exact; at++)
        LDX_TRY(adopt_segment(ctx, view, own, &segments[at], rows, &searched->cut));
    ldx_rowset_invert(rows);
    LDX_TRY(ldx_rowset_intersect(ctx, rows, live));
    own->uncovered_count = ldx_rowset_count(rows);
    LDX_TRY(ldx_text_tail_cover(ctx, view, own->column, &own->analysis, rows, &own->tail,
                                &own->segments));
    searched->segments = LDX_BUFFER_ITEMS(&own->segments, ldx_mapped_index);
    searched->segment_count = LDX_BUFFER_COUNT(&own->segments, ldx_mapped_index);
    return LDX_OK;
}

static ldx_status fill_scope(ldx_context *ctx, ldx_view *view, const ldx_text_scope_key *key,
                             ldx_text_scope *self) {
    size_t warned = ctx->call->warnings.size;
    ldx_corpus *corpus = &self->corpus;
    corpus->column_count = key->column_count;
    for (size_t at = 0; at < key->column_count; at++) {
        ldx_text_column *own = &self->columns[at];
        ldx_rowset rows = {0};
        own->column = key->columns[at];
        ldx_status status = fill_column(ctx, view, key, own, &corpus->columns[at], &rows);
        ldx_rowset_release(&rows);
        LDX_TRY(status);
        self->cached.bytes += own->segments.capacity + own->tail.bytes;
    }
    self->ids_ascend = ldx_id_map_ascends(&view->snapshot->row_ids);
    corpus->is_remote = ldx_store_is_remote(view->own_store);
    LDX_TRY(ldx_view_live_rows(ctx, view, &corpus->live));
    LDX_TRY(ldx_failed_in_text_scope(ctx, ldx_corpus_init(ctx, corpus), view, self));
    return ldx_keep_warnings(ctx, warned, &self->warnings);
}

ldx_status ldx_text_scope_get(ldx_context *ctx, ldx_view *view, const ldx_text_scope_key *key,
                              ldx_text_scope **scope) {
    struct {
        uint64_t what, damaged;
        ldx_text_scope_key key;
    } whole = {.what = LDX_TEXT_SCOPE_KEY, .damaged = view->damaged, .key = *key};
    ldx_bytes bytes = LDX_CACHE_KEY(whole);
    bytes.size -= (LDX_MOST_TEXT_COLUMNS - key->column_count) * sizeof *key->columns;
    *scope = ldx_cache_find(&view->cache, bytes);
    if (!*scope) {
        *scope = ldx_cached_new(ctx, sizeof **scope, bytes, release_scope);
        if (!*scope)
            return LDX_NO_MEMORY;
        LDX_TRY(fill_scope(ctx, view, key, *scope));
        *scope = ldx_cache_add(&view->cache, *scope);
        for (size_t at = 0; at < key->column_count && !key->is_exact && !key->has_analysis; at++)
            view->facts[key->columns[at]].is_searched = true;
    }
    ldx_repeat_warnings(ctx, &(*scope)->warnings);
    return LDX_OK;
}

ldx_status ldx_failed_in_text_scope(ldx_context *ctx, ldx_status status, const ldx_view *view,
                                    const ldx_text_scope *scope) {
    const ldx_placed_segment *first = scope->columns[scope->corpus.failed_column].first;
    return first ? ldx_failed_in_index(ctx, status, view, first) : status;
}

ldx_status ldx_prepare_text_column(ldx_context *ctx, ldx_view *view, size_t column) {
    ldx_text_scope *scope;
    ldx_status status = ldx_text_scope_get(
        ctx, view, &(ldx_text_scope_key){.column_count = 1, .columns = {column}}, &scope);
    ldx_cached_drop(scope);
    return status;
}
