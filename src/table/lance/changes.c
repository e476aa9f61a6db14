/* Which of a segment's fragments have changed since it was built.
 *
 * Stock Lance takes a fragment out of a segment only if the commit that rewrites the column says
 * so, which not every commit does. So the column's files are compared with those that the segment
 * was built from: by the hashes in its notes, or else in an earlier manifest. That needs no
 * transaction file and no knowledge of the operations in between. */
#include "base/memory.h"
#include "table/lance/catalog.h"

#include <stdio.h>

#define SOURCES_NOTE "sources"

enum {
    /* The manifests that are read to find what a compaction was given. */
    MOST_PROBES = 16,
    DELETED_ROWS = 4 /* a field of DeletionFile */
};

typedef struct comparison {
    ldx_lance_catalog *catalog;
    const ldx_segment_record *record;
    const ldx_field *field;
    bool is_listed;
    const ldx_lance_manifest *then; /* NULL if it has been cleaned up */
    ldx_buffer source;
    ldx_rowset deleted[2];
    ldx_rowset covered;
    unsigned probes;
} comparison;

static ldx_status hash_source(ldx_context *ctx, const ldx_lance_fragment *fragment,
                              const ldx_field *field, ldx_buffer *text, uint64_t *hash) {
    text->size = 0;
    ldx_lance_put_source(ctx, fragment, field, text);
    LDX_TRY(ldx_buffer_status(ctx, text));
    *hash = ldx_hash(text->data, text->size, fragment->rows.count);
    return LDX_OK;
}

/* ---- The hashes in a segment's notes ---- */

static const char *key_of(const ldx_lance_fragment *fragment, char key[12]) {
    snprintf(key, 12, "%" PRIu32, fragment->id);
    return key;
}

ldx_status ldx_lance_note_sources(ldx_context *ctx, const ldx_lance_manifest *manifest,
                                  const ldx_segment_record *record, json_t **notes) {
    const ldx_field *field = ldx_lance_find_field(manifest, record->column_id);
    const json_t *ids = json_object_get(record->coverage, "fragments");
    *notes = json_object();
    if (json_is_object(record->notes) && json_object_update(*notes, record->notes) != 0)
        return ldx_fail_no_memory(ctx);
    json_t *sources = json_object();
    ldx_status status = ldx_json_set(ctx, *notes, SOURCES_NOTE, sources);
    ldx_buffer text = {0};
    for (size_t at = 0; status == LDX_OK && at < json_array_size(ids); at++) {
        const ldx_lance_fragment *fragment = ldx_lance_fragment_at(manifest, ids, at);
        uint64_t hash;
        char key[12];
        if (fragment)
            status = hash_source(ctx, fragment, field, &text, &hash);
        if (fragment && status == LDX_OK)
            status = ldx_json_set(ctx, sources, key_of(fragment, key), ldx_json_from_hash(hash));
    }
    ldx_buffer_release(&text);
    return status;
}

static bool find_noted_source(const comparison *state, const ldx_lance_fragment *fragment,
                              uint64_t *hash) {
    char key[12];
    const json_t *sources = json_object_get(state->record->notes, SOURCES_NOTE);
    return state->is_listed &&
           ldx_json_to_hash(json_object_get(sources, key_of(fragment, key)), hash);
}

/* ---- One fragment in two versions ---- */

static ldx_status has_other_source(ldx_context *ctx, comparison *state,
                                   const ldx_lance_fragment *then, const ldx_lance_fragment *now,
                                   bool *differs) {
    uint64_t old, new;
    LDX_TRY(hash_source(ctx, then, state->field, &state->source, &old));
    LDX_TRY(hash_source(ctx, now, state->field, &state->source, &new));
    *differs = old != new;
    return LDX_OK;
}

/* A restore can bring back rows that a segment was built without. */
static ldx_status find_undeleted(ldx_context *ctx, comparison *state,
                                 const ldx_lance_fragment *then, const ldx_lance_fragment *now,
                                 bool *found) {
    *found = false;
    if (!then->deletions.data || ldx_bytes_equal(then->deletions, now->deletions))
        return LDX_OK;
    ldx_proto_message old, new;
    LDX_TRY(ldx_proto_parse(ctx, then->deletions, &old));
    LDX_TRY(ldx_proto_parse(ctx, now->deletions, &new));
    /* Ordinary deletes must not make every later command read two files for each fragment. */
    if (state->is_listed && new.integers[DELETED_ROWS] > old.integers[DELETED_ROWS])
        return LDX_OK;
    for (size_t side = 0; side < 2; side++) {
        ldx_rowset_release(&state->deleted[side]);
        LDX_TRY(ldx_rowset_init(ctx, &state->deleted[side], now->rows.count));
        LDX_TRY(ldx_lance_mark_deletions(ctx, side ? state->catalog->manifest : state->then,
                                         side ? now : then, 0, &state->deleted[side]));
    }
    LDX_TRY(ldx_rowset_subtract(ctx, &state->deleted[0], &state->deleted[1]));
    *found = ldx_rowset_count(&state->deleted[0]) > 0;
    return LDX_OK;
}

/* ---- Fragments that a compaction has replaced ---- */

static bool is_replaced(const comparison *state, const ldx_lance_fragment *fragment,
                        const ldx_lance_manifest *later) {
    return !ldx_lance_find_fragment(later, fragment->id) &&
           ldx_lance_find_fragment(state->then, fragment->id);
}

/* The fragments that the segment covered in an earlier version. A compaction may give it a new id,
 * but leaves its name and the version that it was built from. */
static ldx_status read_former_coverage(ldx_context *ctx, comparison *state,
                                       const ldx_lance_manifest *manifest) {
    ldx_rowset_release(&state->covered);
    LDX_TRY(ldx_rowset_init(ctx, &state->covered, ldx_lance_fragment_bound(manifest)));
    ldx_bytes section = manifest->index_section;
    ldx_cursor entries = ldx_cursor_over(section.data, section.size);
    for (ldx_proto_field field; ldx_proto_next_of(&entries, 1, &field);) {
        ldx_proto_message entry;
        LDX_TRY(ldx_proto_parse(ctx, field.bytes, &entry));
        if (ldx_bytes_are(entry.bytes[LDX_INDEX_NAME], state->record->name) &&
            entry.integers[LDX_INDEX_DATASET_VERSION] == (uint64_t)state->record->built_from)
            LDX_TRY(ldx_lance_mark_bitmap(ctx, &entry, &state->covered));
    }
    return LDX_OK;
}

/* Of the fragments that are in `before` and gone in `after`. */
static ldx_status check_replaced(ldx_context *ctx, comparison *state,
                                 const ldx_lance_manifest *before, const ldx_lance_manifest *after,
                                 bool *was_wrong) {
    LDX_TRY(read_former_coverage(ctx, state, before));
    for (size_t at = 0; !*was_wrong && at < before->fragment_count; at++) {
        const ldx_lance_fragment *fragment = &before->fragments[at];
        if (is_replaced(state, fragment, after) &&
            ldx_rowset_contains(&state->covered, fragment->id))
            LDX_TRY(has_other_source(ctx, state, ldx_lance_find_fragment(state->then, fragment->id),
                                     fragment, was_wrong));
    }
    return LDX_OK;
}

/* Bisects the versions between two for those in which fragments were last seen. */
static ldx_status find_wrong_input(ldx_context *ctx, comparison *state,
                                   const ldx_lance_manifest *low, const ldx_lance_manifest *high,
                                   bool *found) {
    bool loses_fragment = false;
    for (size_t at = 0; !loses_fragment && at < low->fragment_count; at++)
        loses_fragment = is_replaced(state, &low->fragments[at], high);
    if (!loses_fragment || *found)
        return LDX_OK;
    const ldx_buffer *versions = state->catalog->versions;
    size_t first = ldx_lance_versions_below(versions, low->version + 1);
    size_t end = ldx_lance_versions_below(versions, high->version);
    if (first >= end || state->probes++ >= MOST_PROBES)
        return check_replaced(ctx, state, low, high, found);
    ldx_lance_manifest *middle = LDX_NEW(ctx, ldx_lance_manifest);
    if (!middle)
        return LDX_NO_MEMORY;
    int64_t version = LDX_BUFFER_ITEMS(versions, const int64_t)[(first + end) / 2];
    ldx_status status = ldx_lance_manifest_load(ctx, &low->home, version, middle);
    if (status == LDX_OK)
        status = find_wrong_input(ctx, state, middle, high, found);
    if (status == LDX_OK)
        status = find_wrong_input(ctx, state, low, middle, found);
    ldx_lance_manifest_release(middle);
    ldx_free(middle);
    return status == LDX_NOT_FOUND || status == LDX_UNSUPPORTED ? LDX_OK : status;
}

/* Which new fragment got which rows is not worked out: one wrong input condemns them all. */
static ldx_status judge_new_fragments(ldx_context *ctx, comparison *state, bool *are_wrong) {
    const ldx_segment_record *record = state->record;
    ldx_lance_catalog *catalog = state->catalog;
    if (!catalog->judged.name || catalog->judged.built_from != record->built_from ||
        strcmp(catalog->judged.name, record->name) != 0) {
        bool found = false;
        LDX_TRY(find_wrong_input(ctx, state, state->then, catalog->manifest, &found));
        ldx_free(catalog->judged.name);
        catalog->judged.name = ldx_format(ctx, "%s", record->name);
        catalog->judged.built_from = record->built_from;
        catalog->judged.had_wrong_input = found;
    }
    *are_wrong = catalog->judged.had_wrong_input;
    return catalog->judged.name ? LDX_OK : LDX_NO_MEMORY;
}

/* ---- A segment ---- */

ldx_status ldx_lance_load_earlier(ldx_context *ctx, ldx_lance_catalog *catalog, int64_t version,
                                  const ldx_lance_manifest **earlier) {
    ldx_status status = LDX_OK;
    if (!catalog->earlier.path || catalog->earlier.version != version) {
        ldx_lance_manifest_release(&catalog->earlier);
        status = ldx_lance_manifest_load(ctx, &catalog->manifest->home, version, &catalog->earlier);
    }
    if (status != LDX_OK)
        ldx_lance_manifest_release(&catalog->earlier);
    *earlier = status == LDX_OK ? &catalog->earlier : NULL;
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}

/* A listed segment is trusted unless something speaks against it. If the version that it was built
 * from is gone, the oldest one since then serves. */
static ldx_status load_witness(ldx_context *ctx, comparison *state) {
    ldx_lance_catalog *catalog = state->catalog;
    const int64_t *versions = LDX_BUFFER_ITEMS(catalog->versions, const int64_t);
    size_t at = ldx_lance_versions_below(catalog->versions, state->record->built_from);
    state->then = catalog->manifest;
    if (at >= ldx_lance_versions_below(catalog->versions, catalog->manifest->version))
        return LDX_OK;
    const ldx_lance_manifest *earlier;
    ldx_status status = ldx_lance_load_earlier(ctx, catalog, versions[at], &earlier);
    state->then = earlier ? earlier : state->then;
    return status == LDX_UNSUPPORTED ? LDX_OK : status;
}

static ldx_status find_change(ldx_context *ctx, comparison *state, const ldx_lance_fragment *now,
                              bool *has_changed) {
    uint64_t noted, hash;
    if (find_noted_source(state, now, &noted)) {
        LDX_TRY(hash_source(ctx, now, state->field, &state->source, &hash));
        *has_changed = hash != noted;
        return LDX_OK;
    }
    if (state->is_listed && !state->then)
        LDX_TRY(load_witness(ctx, state));
    const ldx_lance_fragment *then =
        state->then ? ldx_lance_find_fragment(state->then, now->id) : NULL;
    *has_changed = true;
    if (!then)
        return state->is_listed ? judge_new_fragments(ctx, state, has_changed) : LDX_OK;
    LDX_TRY(has_other_source(ctx, state, then, now, has_changed));
    return *has_changed ? LDX_OK : find_undeleted(ctx, state, then, now, has_changed);
}

ldx_status ldx_lance_find_stale(ldx_context *ctx, ldx_lance_catalog *catalog,
                                const ldx_segment_record *record, ldx_buffer *stale) {
    const ldx_lance_manifest *manifest = catalog->manifest;
    const json_t *ids = json_object_get(record->coverage, "fragments");
    const json_t *listed_in = json_object_get(record->coverage, "listed_in");
    int64_t version = listed_in ? json_integer_value(listed_in) : record->built_from;
    if (!listed_in && version == manifest->version)
        return LDX_OK;
    comparison state = {.catalog = catalog,
                        .record = record,
                        .field = ldx_lance_find_field(manifest, record->column_id),
                        .is_listed = version == manifest->version && record->name};
    pthread_mutex_lock(&catalog->earlier_lock);
    ldx_status status =
        state.is_listed ? LDX_OK : ldx_lance_load_earlier(ctx, catalog, version, &state.then);
    for (size_t at = 0; status == LDX_OK && at < json_array_size(ids); at++) {
        const ldx_lance_fragment *fragment = ldx_lance_fragment_at(manifest, ids, at);
        bool has_changed = false;
        if (fragment)
            status = find_change(ctx, &state, fragment, &has_changed);
        if (status == LDX_OK && has_changed)
            status = ldx_buffer_append(ctx, stale, &fragment->rows, sizeof fragment->rows);
    }
    pthread_mutex_unlock(&catalog->earlier_lock);
    ldx_buffer_release(&state.source);
    ldx_rowset_release(&state.deleted[0]);
    ldx_rowset_release(&state.deleted[1]);
    ldx_rowset_release(&state.covered);
    return status;
}
