/* In each rewrite, the surviving rows of the old fragments, in the order that those are listed,
 * fill the new fragments. Rewrites are undone from the newest, so that each finds the positions of
 * its new addresses among those already known. */
#include "table/lance/reuse.h"

#include "base/memory.h"
#include "format/roaring.h"

#include <stdlib.h>

enum { DETAILS_INLINE = 1, DETAILS_EXTERNAL };
enum { CONTENT_VERSIONS = 1, VERSION_GROUPS = 3 };
enum { GROUP_SURVIVORS = 1, GROUP_OLD_FRAGMENTS, GROUP_NEW_FRAGMENTS };
enum { DIGEST_ID = 1, DIGEST_ROWS };

/* A fragment of a rewrite, as addresses. False at the end, and on a malformed one. */
static bool next_fragment(ldx_cursor *group, uint32_t side, ldx_range *addresses) {
    ldx_proto_field digest, field;
    if (!ldx_proto_next_of(group, side, &digest))
        return false;
    uint64_t id = 0, rows = 0;
    ldx_cursor fields = ldx_cursor_over(digest.bytes.data, digest.bytes.size);
    while (ldx_proto_next(&fields, &field)) {
        id = field.number == DIGEST_ID ? field.integer : id;
        rows = field.number == DIGEST_ROWS ? field.integer : rows;
    }
    *addresses = (ldx_range){id << 32, rows};
    group->failed |= fields.failed || id > INT32_MAX || rows > UINT32_MAX;
    return !group->failed;
}

static ldx_status fail_rewrite(ldx_context *ctx) {
    return ldx_fail(ctx, LDX_BAD_DATA, "a rewrite is malformed, or its rows do not add up");
}

typedef struct undoing {
    const ldx_lance_manifest *manifest;
    ldx_buffer *known;    /* of ldx_id_run, sorted by id */
    ldx_buffer found;     /* the same, of this compaction */
    ldx_buffer survivors; /* of ldx_range, ascending */
} undoing;

/* Notes that the rows at `moved` had the addresses from `old`, as far as `run` places them. */
static ldx_status note_overlap(ldx_context *ctx, undoing *state, uint64_t old, ldx_range moved,
                               ldx_id_run run) {
    uint64_t first = LDX_MAX(moved.first, run.id);
    uint64_t end = LDX_MIN(ldx_range_end(moved), run.id + run.count);
    ldx_id_run found = {old + first - moved.first, run.position + first - run.id, end - first};
    return first < end ? ldx_buffer_append(ctx, &state->found, &found, sizeof found) : LDX_OK;
}

static ldx_status note_move(ldx_context *ctx, undoing *state, uint64_t old, ldx_range moved) {
    const ldx_lance_fragment *present = ldx_lance_find_fragment(state->manifest, moved.first >> 32);
    if (present)
        return note_overlap(ctx, state, old, moved, ldx_lance_addresses(present));
    const ldx_id_run *known = LDX_BUFFER_ITEMS(state->known, ldx_id_run);
    size_t count = LDX_BUFFER_COUNT(state->known, ldx_id_run), low = 0;
    for (size_t left = count, half; (half = left / 2) > 0; left -= half)
        low += known[low + half].id <= moved.first ? half : 0;
    for (; low < count && known[low].id < ldx_range_end(moved); low++)
        LDX_TRY(note_overlap(ctx, state, old, moved, known[low]));
    return LDX_OK;
}

static ldx_status collect_runs(ldx_context *ctx, void *payload, const ldx_range *runs,
                               size_t count) {
    return ldx_buffer_append(ctx, payload, runs, count * sizeof *runs);
}

static int compare_ids(const void *a, const void *b) {
    const ldx_id_run *left = a, *right = b;
    return (left->id > right->id) - (left->id < right->id);
}

/* Moves one run of survivors into the new fragments. `room` is what is left of the present one. */
static ldx_status move_run(ldx_context *ctx, undoing *state, ldx_range run, ldx_cursor *targets,
                           ldx_range *room) {
    while (run.count > 0) {
        if (room->count == 0 && !next_fragment(targets, GROUP_NEW_FRAGMENTS, room))
            return fail_rewrite(ctx);
        uint64_t count = LDX_MIN(run.count, room->count);
        LDX_TRY(note_move(ctx, state, run.first, (ldx_range){room->first, count}));
        run = (ldx_range){run.first + count, run.count - count};
        *room = (ldx_range){room->first + count, room->count - count};
    }
    return LDX_OK;
}

static ldx_status undo_rewrite(ldx_context *ctx, undoing *state, ldx_bytes bytes) {
    ldx_proto_message group;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &group));
    state->survivors.size = 0;
    ldx_cursor bitmap =
        ldx_cursor_over(group.bytes[GROUP_SURVIVORS].data, group.bytes[GROUP_SURVIVORS].size);
    LDX_TRY(ldx_roaring_read(ctx, &bitmap, LDX_ROARING_64, collect_runs, &state->survivors));
    const ldx_range *runs = LDX_BUFFER_ITEMS(&state->survivors, ldx_range);
    size_t count = LDX_BUFFER_COUNT(&state->survivors, ldx_range);
    ldx_cursor sources = ldx_proto_fields(&group), targets = sources;
    ldx_range source, room = {0};
    while (next_fragment(&sources, GROUP_OLD_FRAGMENTS, &source)) {
        size_t at = 0;
        for (size_t left = count, half; (half = left / 2) > 0; left -= half)
            at += runs[at + half].first <= source.first ? half : 0;
        for (; at < count && runs[at].first >> 32 <= source.first >> 32; at++)
            if (runs[at].first >= source.first)
                LDX_TRY(move_run(ctx, state, runs[at], &targets, &room));
    }
    while (room.count == 0 && next_fragment(&targets, GROUP_NEW_FRAGMENTS, &room))
        continue;
    return sources.failed || targets.failed || room.count > 0 ? fail_rewrite(ctx) : LDX_OK;
}

/* The rewrites of one compaction do not depend on each other, so they are sorted in together. */
static ldx_status undo_compaction(ldx_context *ctx, undoing *state, ldx_bytes version) {
    state->found.size = 0;
    ldx_cursor groups = ldx_cursor_over(version.data, version.size);
    for (ldx_proto_field group; ldx_proto_next_of(&groups, VERSION_GROUPS, &group);)
        LDX_TRY(undo_rewrite(ctx, state, group.bytes));
    LDX_TRY(ldx_buffer_append(ctx, state->known, state->found.data, state->found.size));
    qsort(state->known->data, LDX_BUFFER_COUNT(state->known, ldx_id_run), sizeof(ldx_id_run),
          compare_ids);
    return groups.failed ? fail_rewrite(ctx) : LDX_OK;
}

static ldx_status load_content(ldx_context *ctx, ldx_store *store, const char *folder,
                               const ldx_proto_message *place, ldx_buffer *bytes) {
    enum { PATH = 1, OFFSET, SIZE };
    ldx_bytes name = place->bytes[PATH];
    char *path = ldx_format(ctx, "%s/%.*s", folder, (int)LDX_MIN(name.size, INT32_MAX),
                            name.data ? (const char *)name.data : "");
    ldx_reader *reader = NULL;
    ldx_status status = path ? ldx_reader_open(ctx, store, path, &reader) : LDX_NO_MEMORY;
    if (status == LDX_OK)
        status =
            ldx_reader_load(ctx, reader, place->integers[OFFSET], place->integers[SIZE], bytes);
    ldx_reader_close(reader);
    ldx_free(path);
    return status;
}

ldx_status ldx_lance_reuse_read(ldx_context *ctx, const ldx_lance_manifest *manifest,
                                ldx_bytes details, const char *folder, ldx_lance_reuse *reuse) {
    uint32_t place;
    ldx_proto_message content;
    LDX_TRY(ldx_proto_parse_case(ctx, details, &place, &content));
    if (place == DETAILS_EXTERNAL) {
        LDX_TRY(load_content(ctx, manifest->home.store, folder, &content, &reuse->external));
        LDX_TRY(ldx_proto_parse(ctx, ldx_buffer_bytes(&reuse->external), &content));
    }
    ldx_cursor fields = ldx_proto_fields(&content);
    for (ldx_proto_field field; ldx_proto_next_of(&fields, CONTENT_VERSIONS, &field);)
        LDX_TRY(ldx_buffer_append(ctx, &reuse->compactions, &field.bytes, sizeof field.bytes));

    undoing state = {manifest, &reuse->old_addresses};
    ldx_status status = LDX_OK;
    for (size_t i = LDX_BUFFER_COUNT(&reuse->compactions, ldx_bytes); status == LDX_OK && i-- > 0;)
        status = undo_compaction(ctx, &state, LDX_BUFFER_ITEMS(&reuse->compactions, ldx_bytes)[i]);
    ldx_buffer_release(&state.found);
    ldx_buffer_release(&state.survivors);
    return status;
}

void ldx_lance_reuse_release(ldx_lance_reuse *reuse) {
    ldx_buffer_release(&reuse->external);
    ldx_buffer_release(&reuse->compactions);
    ldx_buffer_release(&reuse->old_addresses);
}

static ldx_status follow_rewrite(ldx_context *ctx, ldx_bytes group, ldx_rowset *fragments) {
    ldx_cursor sources = ldx_cursor_over(group.data, group.size), targets = sources;
    size_t held = 0, count = 0;
    for (ldx_range source; next_fragment(&sources, GROUP_OLD_FRAGMENTS, &source); count++) {
        ldx_range id = {source.first >> 32, 1};
        held += ldx_rowset_contains(fragments, id.first);
        LDX_TRY(ldx_rowset_remove_range(ctx, fragments, id));
    }
    for (ldx_range target;
         held > 0 && held == count && next_fragment(&targets, GROUP_NEW_FRAGMENTS, &target);)
        LDX_TRY(ldx_rowset_add(ctx, fragments, target.first >> 32));
    return LDX_OK;
}

ldx_status ldx_lance_reuse_follow(ldx_context *ctx, const ldx_lance_reuse *reuse,
                                  ldx_rowset *fragments) {
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&reuse->compactions, ldx_bytes); i++) {
        ldx_bytes version = LDX_BUFFER_ITEMS(&reuse->compactions, ldx_bytes)[i];
        ldx_cursor groups = ldx_cursor_over(version.data, version.size);
        for (ldx_proto_field group; ldx_proto_next_of(&groups, VERSION_GROUPS, &group);)
            LDX_TRY(follow_rewrite(ctx, group.bytes, fragments));
    }
    return LDX_OK;
}
