/* Which of a segment's fragments have changed since it was built.
 *
 * Stock Lance takes a fragment out of a segment only if the commit that rewrites the column says
 * so, which not every commit does. So the column's files are compared with those that the segment
 * was built from: by the hashes in its notes, or else in an earlier manifest. That needs no
 * transaction file and no knowledge of the operations in between. */
#include "base/memory.h"
#include "base/text.h"
#include "table/lance/catalog.h"

#include <stdio.h>
#include <stdlib.h>

#define SOURCES_NOTE "sources"

enum {
    /* The manifests that are read to find the commits that rewrote a column. */
    MOST_PROBES = 16,
    DELETED_ROWS = 4 /* a field of DeletionFile */
};

typedef struct comparison {
    ldx_lance_catalog *catalog;
    const ldx_segment_record *record;
    const ldx_field *field;
    bool is_listed;
    const ldx_lance_manifest *then;                       /* NULL if it has been cleaned up */
    bool keeps_old_values, hides_merges, has_predecessor; /* see check_writer */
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
    const ldx_field *field = ldx_lance_find_root(manifest, record->column_id);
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
        LDX_TRY(ldx_lance_mark_deletions(ctx, side ? state->catalog->manifest : state->then, NULL,
                                         side ? now : then, 0, &state->deleted[side]));
    }
    LDX_TRY(ldx_rowset_subtract(ctx, &state->deleted[0], &state->deleted[1]));
    *found = ldx_rowset_count(&state->deleted[0]) > 0;
    return LDX_OK;
}

/* ---- The versions since a listed segment was built ----
 *
 * A merge or a compaction gives a segment a new id and new fragments, but may leave it the version
 * that it was first built from. So a difference from that version proves nothing yet. What does is
 * a commit that gave a fragment other files and left it covered. */

/* The fragments that the segment, or one that was merged into it, covered in some version. */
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
            entry.integers[LDX_INDEX_DATASET_VERSION] >= (uint64_t)state->record->built_from)
            LDX_TRY(ldx_lance_mark_bitmap(ctx, &entry, &state->covered));
    }
    return LDX_OK;
}

/* Takes all that happened between two versions for one commit. */
static ldx_status note_wrong_fragments(ldx_context *ctx, comparison *state,
                                       const ldx_lance_manifest *before,
                                       const ldx_lance_manifest *after) {
    ldx_lance_findings *findings = &state->catalog->findings;
    LDX_TRY(read_former_coverage(ctx, state, after));
    for (size_t at = 0; at < before->fragment_count; at++) {
        const ldx_lance_fragment *old = &before->fragments[at];
        const ldx_lance_fragment *new = ldx_lance_find_fragment(after, old->id);
        bool is_wrong = false;
        if (new &&ldx_rowset_contains(&state->covered, old->id))
            LDX_TRY(has_other_source(ctx, state, old, new, &is_wrong));
        if (is_wrong && ldx_lance_find_fragment(state->catalog->manifest, old->id))
            LDX_TRY(ldx_rowset_add(ctx, &findings->wrong, old->id));
        else
            findings->has_moved_wrong_rows |= is_wrong;
    }
    return LDX_OK;
}

/* A fragment that is gone may have been rewritten before it went. */
static ldx_status may_hold_rewrite(ldx_context *ctx, comparison *state,
                                   const ldx_lance_manifest *low, const ldx_lance_manifest *high,
                                   bool *may) {
    *may = false;
    for (size_t at = 0; !*may && at < low->fragment_count; at++) {
        const ldx_lance_fragment *old = &low->fragments[at];
        const ldx_lance_fragment *new = ldx_lance_find_fragment(high, old->id);
        if (new)
            LDX_TRY(has_other_source(ctx, state, old, new, may));
        else
            *may = ldx_lance_find_fragment(state->then, old->id) != NULL;
    }
    return LDX_OK;
}

static ldx_status bisect(ldx_context *ctx, comparison *state, const ldx_lance_manifest *low,
                         const ldx_lance_manifest *high) {
    bool is_of_interest;
    LDX_TRY(may_hold_rewrite(ctx, state, low, high, &is_of_interest));
    if (!is_of_interest)
        return LDX_OK;
    const ldx_buffer *versions = state->catalog->versions;
    size_t first = ldx_lance_versions_below(versions, low->version + 1);
    size_t end = ldx_lance_versions_below(versions, high->version);
    if (first >= end || state->probes++ >= MOST_PROBES)
        return note_wrong_fragments(ctx, state, low, high);
    ldx_lance_manifest *middle = LDX_NEW(ctx, ldx_lance_manifest);
    if (!middle)
        return LDX_NO_MEMORY;
    int64_t version = LDX_BUFFER_ITEMS(versions, const int64_t)[(first + end) / 2];
    ldx_status status = ldx_lance_manifest_load(ctx, &low->home, version, middle);
    if (status == LDX_NOT_FOUND || status == LDX_UNSUPPORTED) {
        status = note_wrong_fragments(ctx, state, low, high);
    } else if (status == LDX_OK) {
        status = bisect(ctx, state, middle, high);
        if (status == LDX_OK)
            status = bisect(ctx, state, low, middle);
    }
    ldx_lance_manifest_release(middle);
    ldx_free(middle);
    return status;
}

void ldx_lance_findings_release(ldx_lance_findings *findings) {
    ldx_free(findings->name);
    ldx_rowset_release(&findings->wrong);
    *findings = (ldx_lance_findings){0};
}

static ldx_status search_history(ldx_context *ctx, comparison *state) {
    const ldx_segment_record *record = state->record;
    const ldx_lance_manifest *manifest = state->catalog->manifest;
    ldx_lance_findings *findings = &state->catalog->findings;
    if (ldx_same_text(findings->name, record->name) && findings->built_from == record->built_from)
        return LDX_OK;
    ldx_lance_findings_release(findings);
    LDX_TRY(ldx_rowset_init(ctx, &findings->wrong, ldx_lance_fragment_bound(manifest)));
    LDX_TRY(bisect(ctx, state, state->then, manifest));
    findings->built_from = record->built_from;
    findings->name = ldx_format(ctx, "%s", record->name);
    return findings->name ? LDX_OK : LDX_NO_MEMORY;
}

/* ---- Segments that older releases extended ---- */

/* Under stable row ids, optimize_indices kept an updated row's old entry beside the new one: in
 * scalar indexes before Lance 10, and in vector indexes before 11. */
static ldx_status check_writer(ldx_context *ctx, comparison *state) {
    enum { LIBRARY = 1, VERSION };
    const ldx_segment_record *record = state->record;
    const ldx_lance_index_type *type = ldx_lance_index_type_named(record->type);
    if (!type || record->notes || ldx_lance_holds_addresses(state->then, record))
        return LDX_OK;
    ldx_proto_message writer, entry;
    LDX_TRY(ldx_proto_parse(ctx, state->then->message.bytes[LDX_MANIFEST_WRITER_VERSION], &writer));
    ldx_bytes version = writer.bytes[VERSION];
    char text[8] = "";
    if (version.size > 0)
        memcpy(text, version.data, LDX_MIN(version.size, sizeof text - 1));
    long release = strtol(text, NULL, 10);
    state->keeps_old_values =
        ldx_bytes_are(writer.bytes[LIBRARY], "lance") && release < (type->is_vector ? 11 : 10);
    /* Up to 8, a merged segment names a version that has its input. Later ones may name the input's
     * own. */
    state->hides_merges = release > 8;
    ldx_bytes section = state->then->index_section;
    ldx_cursor entries = ldx_cursor_over(section.data, section.size);
    for (ldx_proto_field field; ldx_proto_next_of(&entries, 1, &field);) {
        LDX_TRY(ldx_proto_parse(ctx, field.bytes, &entry));
        state->has_predecessor |=
            ldx_bytes_are(entry.bytes[LDX_INDEX_NAME], record->name) &&
            entry.integers[LDX_INDEX_DATASET_VERSION] < (uint64_t)record->built_from;
    }
    return LDX_OK;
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
    if (state->is_listed && !state->then) {
        LDX_TRY(load_witness(ctx, state));
        LDX_TRY(check_writer(ctx, state));
    }
    const ldx_lance_fragment *then =
        state->then ? ldx_lance_find_fragment(state->then, now->id) : NULL;
    *has_changed = true;
    if (now->has_updated_rows && state->keeps_old_values &&
        (state->has_predecessor || (!then && state->hides_merges)))
        return LDX_OK;
    if (then)
        LDX_TRY(has_other_source(ctx, state, then, now, has_changed));
    if (!*has_changed)
        return find_undeleted(ctx, state, then, now, has_changed);
    if (!state->is_listed)
        return LDX_OK;
    LDX_TRY(search_history(ctx, state));
    /* Which new fragment got which rows is not worked out. */
    const ldx_lance_findings *findings = &state->catalog->findings;
    *has_changed =
        ldx_rowset_contains(&findings->wrong, now->id) || (!then && findings->has_moved_wrong_rows);
    return LDX_OK;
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
                        .field = ldx_lance_find_root(manifest, record->column_id),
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
