/* The open rows get a hash table, and each lost row is looked up in it. */
#include "engine/write/row_matching.h"

#include "base/memory.h"
#include "engine/scan.h"

#include <stdio.h>

#define NONE UINT32_MAX

/* The open rows, numbered in order of position. */
typedef struct candidates {
    ldx_id_map numbers;
    ldx_rowset left; /* the positions that no segment has taken */
    size_t count, slot_count;
    uint64_t *keys;
    uint8_t *is_free; /* it has a key, and is not taken */
    uint32_t *slots;  /* for each key, one of its rows, before which none is free; or NONE */
    uint32_t *next;   /* the next row of the same key, or NONE */
} candidates;

/* One segment in the version that had its rows. */
typedef struct origin {
    ldx_moved_rows *moved;
    ldx_view *view; /* NULL if there is none */
    ldx_placed_segment placed;
    ldx_rowset sought; /* positions there */
} origin;

typedef struct matcher {
    ldx_view *view;
    size_t column;
    candidates open;
    origin *origins;
    size_t count;
    ldx_buffer versions;
} matcher;

/* ---- The hash table ---- */

static uint32_t *find_slot(const candidates *open, uint64_t key) {
    for (size_t at = key >> 20;; at++) {
        uint32_t *slot = &open->slots[at & (open->slot_count - 1)];
        if (*slot == NONE || open->keys[*slot] == key)
            return slot;
    }
}

static void fill_slots(candidates *open) {
    enum { AHEAD = 16 };
    memset(open->slots, 0xFF, open->slot_count * sizeof *open->slots);
    for (size_t row = open->count; row-- > 0;) {
        if (row >= AHEAD)
            __builtin_prefetch(
                &open->slots[open->keys[row - AHEAD] >> 20 & (open->slot_count - 1)]);
        if (!open->is_free[row])
            continue;
        uint32_t *slot = find_slot(open, open->keys[row]);
        open->next[row] = *slot;
        *slot = (uint32_t)row;
    }
}

/* Rows mostly move in runs, so `likely` is tried first. */
static uint32_t find_free(const candidates *open, uint64_t key, size_t likely) {
    if (likely < open->count && open->is_free[likely] && open->keys[likely] == key)
        return (uint32_t)likely;
    uint32_t *slot = find_slot(open, key);
    while (*slot != NONE && !open->is_free[*slot] && open->next[*slot] != NONE)
        *slot = open->next[*slot];
    return *slot != NONE && open->is_free[*slot] ? *slot : NONE;
}

static ldx_status init_candidates(ldx_context *ctx, const ldx_rowset *rows, candidates *open) {
    LDX_TRY(ldx_rowset_copy(ctx, &open->left, rows));
    for (ldx_range run = {0}; ldx_rowset_next_run(rows, rows->size, &run); open->count += run.count)
        LDX_TRY(ldx_id_map_add(
            ctx, &open->numbers,
            (ldx_id_run){.id = open->count, .position = run.first, .count = run.count}));
    for (open->slot_count = 16; open->slot_count < 2 * open->count;)
        open->slot_count *= 2;
    open->keys = ldx_alloc_zeroed(ctx, open->count, sizeof *open->keys);
    open->is_free = ldx_alloc_zeroed(ctx, open->count, 1);
    open->slots = ldx_alloc(ctx, open->slot_count, sizeof *open->slots);
    open->next = ldx_alloc(ctx, open->count, sizeof *open->next);
    return open->keys && open->is_free && open->slots && open->next
               ? ldx_id_map_finish(ctx, &open->numbers)
               : LDX_NO_MEMORY;
}

static void release_candidates(candidates *open) {
    ldx_id_map_release(&open->numbers);
    ldx_rowset_release(&open->left);
    ldx_free(open->keys);
    ldx_free(open->is_free);
    ldx_free(open->slots);
    ldx_free(open->next);
}

/* ---- Keys ---- */

/* Rows of one version whose keys are wanted. A key goes to the place that its row's id gives. */
typedef struct key_request {
    ldx_view *view;
    size_t column;
    const ldx_id_map *ids;
    const ldx_rowset *rows;
    uint64_t *keys;
    uint8_t *has_key;
} key_request;

static ldx_status read_part_lineage(ldx_context *ctx, void *payload, size_t part, size_t worker) {
    (void)worker;
    const key_request *asked = payload;
    ldx_snapshot *snapshot = asked->view->snapshot;
    ldx_range rows = snapshot->parts[part].rows;
    if (ldx_rowset_count_in(asked->rows, rows) == 0)
        return LDX_OK;
    uint64_t *hashes = ldx_alloc(ctx, rows.count, sizeof *hashes);
    ldx_status status =
        hashes ? snapshot->format->read_lineage(ctx, snapshot, part, hashes) : LDX_NO_MEMORY;
    ldx_id_run known = {0};
    for (ldx_range run = {rows.first, 0};
         status == LDX_OK && ldx_rowset_next_run(asked->rows, ldx_range_end(rows), &run);)
        for (uint64_t row = run.first; row < ldx_range_end(run); row++) {
            uint64_t id = ldx_id_map_next_id(asked->ids, row, &known);
            asked->keys[id] = hashes[row - rows.first];
            asked->has_key[id] = true;
        }
    ldx_free(hashes);
    return status == LDX_UNSUPPORTED ? LDX_OK : status;
}

static ldx_status read_lineage(ldx_context *ctx, key_request asked) {
    return ldx_parallel_for(ctx, asked.view->snapshot->part_count, read_part_lineage, &asked);
}

/* `sum` gains the rows' hash, as a segment's notes have it. */
static ldx_status read_values(ldx_context *ctx, key_request asked, ldx_value_hash *sum) {
    ldx_id_map ids = {0};
    ldx_scan scan = {.view = asked.view,
                     .column = asked.column,
                     .ids = &ids,
                     .wants_hash = true,
                     .row_hashes = asked.keys};
    ldx_status status = ldx_id_map_select(ctx, asked.ids, asked.rows, &ids);
    if (status == LDX_OK && ids.rows > 0)
        status = ldx_scan_through(ctx, &scan);
    size_t count;
    const ldx_id_run *runs = ldx_id_map_runs(&ids, &count);
    for (size_t at = 0; status == LDX_OK && at < count; at++)
        memset(asked.has_key + runs[at].id, true, runs[at].count);
    ldx_value_hash_add(sum, scan.hash, 0);
    ldx_id_map_release(&ids);
    return status;
}

/* Takes each old file to have been copied whole, from where its first row is found. */
static ldx_status guess_part(ldx_context *ctx, const matcher *self, key_request asked,
                             ldx_range rows, ldx_rowset *unread, ldx_value_hash *sum) {
    const candidates *open = &self->open;
    const ldx_snapshot *now = self->view->snapshot;
    ldx_id_run known = {0};
    uint64_t first = ldx_rowset_next(asked.rows, rows.first);
    size_t at = first < ldx_range_end(rows)
                    ? find_free(open, asked.keys[ldx_id_map_id(asked.ids, first)], SIZE_MAX)
                    : NONE;
    if (at == NONE)
        return LDX_OK;
    uint64_t position = ldx_id_map_position(&open->numbers, at);
    size_t end =
        LDX_MIN(at + ldx_range_end(now->parts[ldx_snapshot_part_at(now, position)].rows) - position,
                open->count);
    for (ldx_range run = {first, 0};
         at < end && ldx_rowset_next_run(asked.rows, ldx_range_end(rows), &run);) {
        run.count = LDX_MIN(run.count, end - at);
        for (uint64_t row = run.first; row < ldx_range_end(run); row++, at++) {
            uint64_t id = ldx_id_map_next_id(asked.ids, row, &known);
            asked.keys[id] = open->keys[at];
            asked.has_key[id] = true;
            ldx_value_hash_add(sum, (ldx_value_hash){.rows = 1, .sum = open->keys[at]}, id);
        }
        LDX_TRY(ldx_rowset_remove_range(ctx, unread, run));
    }
    return LDX_OK;
}

/* Where nearly all of a segment has moved, reading its old values would double the cost. So they
 * are guessed, and the hash of all that it was built from tells whether the guess is right. */
static ldx_status guess_values(ldx_context *ctx, const matcher *self, const origin *from,
                               key_request asked, bool *is_right) {
    const ldx_snapshot *old = from->view->snapshot;
    const ldx_rowset *sought = asked.rows;
    ldx_value_hash noted, sum = {0};
    *is_right = false;
    if (!ldx_segment_value_hash(&from->placed, &noted) || noted.rows != asked.ids->rows ||
        ldx_rowset_count(sought) <= noted.rows / 2)
        return LDX_OK;
    ldx_rowset firsts = {0}, unread = {0};
    ldx_status status = ldx_rowset_init(ctx, &firsts, old->rows);
    for (size_t part = 0; status == LDX_OK && part < old->part_count; part++)
        if (ldx_rowset_count_in(sought, old->parts[part].rows) > 0)
            status =
                ldx_rowset_add(ctx, &firsts, ldx_rowset_next(sought, old->parts[part].rows.first));
    key_request some = asked;
    some.rows = &firsts;
    if (status == LDX_OK)
        status = read_values(ctx, some, &(ldx_value_hash){0});
    if (status == LDX_OK)
        status = ldx_rowset_init(ctx, &unread, old->rows);
    if (status == LDX_OK)
        status = ldx_id_map_mark(ctx, asked.ids, &unread);
    for (size_t part = 0; status == LDX_OK && part < old->part_count; part++)
        if (ldx_rowset_count_in(&firsts, old->parts[part].rows) > 0)
            status = guess_part(ctx, self, asked, old->parts[part].rows, &unread, &sum);
    some.rows = &unread;
    if (status == LDX_OK && sum.rows > noted.rows / 2)
        status = read_values(ctx, some, &sum);
    *is_right = status == LDX_OK && ldx_value_hash_equal(sum, noted);
    ldx_rowset_release(&firsts);
    ldx_rowset_release(&unread);
    return status;
}

/* ---- Segments ---- */

/* The version that it was built from, or else the first that is left of those after it. */
static ldx_status open_origin(ldx_context *ctx, const matcher *self, origin *from) {
    const ldx_segment_record *record = from->moved->segment->record;
    const ldx_snapshot *now = self->view->snapshot;
    int64_t sequence = INT64_MAX;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&self->versions, int64_t); at++) {
        int64_t each = LDX_BUFFER_ITEMS(&self->versions, int64_t)[at];
        if (each >= record->built_from && each != now->sequence)
            sequence = LDX_MIN(sequence, each);
    }
    if (sequence == INT64_MAX)
        return LDX_OK;
    for (const origin *other = self->origins; !from->view && other < from; other++)
        if (other->view && other->view->snapshot->sequence == sequence)
            from->view = ldx_view_retain(other->view);
    char number[sizeof "-9223372036854775808"];
    snprintf(number, sizeof number, "%" PRId64, sequence);
    if (!from->view)
        LDX_TRY(ldx_view_open_other(ctx, self->view, number, &from->view));
    LDX_TRY(ldx_view_place(ctx, from->view, from->view->catalogs[from->view->catalog_count - 1],
                           record, &from->placed));
    LDX_TRY(ldx_view_live_rows_of(ctx, from->view, &from->placed.ids, &from->sought));
    size_t count;
    const ldx_id_run *kept = ldx_id_map_runs(&from->moved->segment->existing, &count);
    for (size_t at = 0; at < count; at++)
        for (ldx_range ids = {kept[at].id, kept[at].count}, rows;
             ldx_id_map_take(&from->placed.ids, &ids, &rows);)
            LDX_TRY(ldx_rowset_remove_range(ctx, &from->sought, rows));
    return LDX_OK;
}

static ldx_status take_rows(ldx_context *ctx, matcher *self, origin *from, key_request asked) {
    candidates *open = &self->open;
    ldx_id_map *found = &from->moved->found;
    ldx_id_run old = {0}, new = {0};
    uint32_t at = NONE;
    for (ldx_range run = {0}; ldx_rowset_next_run(&from->sought, from->sought.size, &run);)
        for (uint64_t row = run.first; row < ldx_range_end(run); row++) {
            uint64_t id = ldx_id_map_next_id(asked.ids, row, &old);
            at = asked.has_key[id] ? find_free(open, asked.keys[id], (size_t)at + 1) : NONE;
            if (at == NONE)
                continue;
            open->is_free[at] = false;
            uint64_t position = ldx_id_map_next_position(&open->numbers, at, &new);
            LDX_TRY(ldx_id_map_add(ctx, found,
                                   (ldx_id_run){.id = id, .position = position, .count = 1}));
        }
    LDX_TRY(ldx_id_map_finish(ctx, found));
    size_t count;
    const ldx_id_run *runs = ldx_id_map_runs(found, &count);
    for (size_t i = 0; i < count; i++) {
        LDX_TRY(ldx_rowset_remove_range(ctx, &open->left,
                                        (ldx_range){runs[i].position, runs[i].count}));
        for (ldx_range ids = {runs[i].id, runs[i].count}, rows;
             ldx_id_map_take(asked.ids, &ids, &rows);)
            LDX_TRY(ldx_rowset_remove_range(ctx, &from->sought, rows));
    }
    return LDX_OK;
}

static ldx_status match_segment(ldx_context *ctx, matcher *self, origin *from, bool by_lineage) {
    size_t limit = ldx_id_map_limit(&from->placed.ids);
    key_request asked = {.view = from->view,
                         .column = from->placed.column,
                         .ids = &from->placed.ids,
                         .rows = &from->sought,
                         .keys = ldx_alloc(ctx, limit, sizeof(uint64_t)),
                         .has_key = ldx_alloc_zeroed(ctx, limit, 1)};
    bool has_keys = by_lineage;
    ldx_status status = !asked.keys || !asked.has_key ? LDX_NO_MEMORY
                        : by_lineage                  ? read_lineage(ctx, asked)
                                     : guess_values(ctx, self, from, asked, &has_keys);
    if (status == LDX_OK && !has_keys)
        status = read_values(ctx, asked, &(ldx_value_hash){0});
    if (status == LDX_OK)
        status = take_rows(ctx, self, from, asked);
    else if (ldx_status_is_verdict(status))
        status = LDX_OK;
    if (by_lineage)
        from->moved->by_lineage = from->moved->found.rows;
    ldx_free(asked.keys);
    ldx_free(asked.has_key);
    return status;
}

static bool seeks_rows(const origin *from) {
    return from->sought.chunks && ldx_rowset_count(&from->sought) > 0;
}

static ldx_status match_all(ldx_context *ctx, matcher *self, bool by_lineage) {
    candidates *open = &self->open;
    size_t first = 0;
    while (first < self->count && !seeks_rows(&self->origins[first]))
        first++;
    if (first == self->count || ldx_rowset_count(&open->left) == 0)
        return LDX_OK;
    key_request asked = {.view = self->view,
                         .column = self->column,
                         .ids = &open->numbers,
                         .rows = &open->left,
                         .keys = open->keys,
                         .has_key = memset(open->is_free, 0, open->count)};
    LDX_TRY(by_lineage ? read_lineage(ctx, asked) : read_values(ctx, asked, &(ldx_value_hash){0}));
    if (!memchr(open->is_free, true, open->count))
        return LDX_OK;
    fill_slots(open);
    for (size_t at = first; at < self->count; at++)
        if (seeks_rows(&self->origins[at]))
            LDX_TRY(match_segment(ctx, self, &self->origins[at], by_lineage));
    return LDX_OK;
}

ldx_status ldx_match_rows(ldx_context *ctx, ldx_view *view, size_t column, const ldx_rowset *open,
                          ldx_moved_rows *segments, size_t count) {
    const ldx_table_format *format = view->snapshot->format;
    matcher self = {.view = view,
                    .column = column,
                    .origins = ldx_alloc_zeroed(ctx, count, sizeof(origin)),
                    .count = count};
    if (!self.origins)
        return LDX_NO_MEMORY;
    ldx_status status = format->list_versions(ctx, view->snapshot, &self.versions);
    for (size_t at = 0; status == LDX_OK && at < count; at++) {
        self.origins[at].moved = &segments[at];
        status = open_origin(ctx, &self, &self.origins[at]);
        if (ldx_status_is_verdict(status)) {
            ldx_rowset_release(&self.origins[at].sought);
            status = LDX_OK;
        }
    }
    if (status == LDX_OK)
        status = init_candidates(ctx, open, &self.open);
    if (status == LDX_OK && format->read_lineage)
        status = match_all(ctx, &self, true);
    if (status == LDX_OK)
        status = match_all(ctx, &self, false);
    for (size_t at = 0; at < count; at++) {
        ldx_rowset_release(&self.origins[at].sought);
        ldx_placed_segment_release(&self.origins[at].placed);
        ldx_view_release(self.origins[at].view);
    }
    release_candidates(&self.open);
    ldx_buffer_release(&self.versions);
    ldx_free(self.origins);
    return status;
}
