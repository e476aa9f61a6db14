/* Deletes that name their rows by value. Delete files of one partition and key make a group. Its
 * keys go in a hash table, each with the newest sequence that deleted it, and the key columns of
 * each older data file are read once against that. What a data file loses is cached under the
 * deletes that applied, so a later version reads only where there are new ones. */
#include "base/call.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/runtime.h"
#include "expr/value.h"
#include "table/iceberg/table.h"

#include <stdlib.h>

enum { STEP_ROWS = 4096, FIRST_SLOTS = 1024, BUDGET_ONE_IN = 4 };

typedef struct slot {
    uint64_t hash;
    size_t key_at, key_size; /* a key is never empty */
    int64_t sequence;
} slot;

typedef struct key_table {
    ldx_buffer keys;
    slot *slots;
    size_t slot_count, used;
} key_table;

typedef struct lost_rows {
    ldx_cached cached;
    uint64_t bits[];
} lost_rows;

/* A data file that must be read. */
typedef struct probe {
    size_t part;
    lost_rows *lost;
} probe;

typedef struct group {
    const ldx_iceberg_table *table;
    const ldx_iceberg_delete_file *const *files; /* the newest first */
    size_t count;
    ldx_arena arena;
    size_t key_count;
    ldx_field *fields;
    ldx_field_mapping *mappings;
    key_table deleted;
    ldx_buffer probes;
} group;

/* ---- The hash table ---- */

static slot *find_slot(const key_table *table, uint64_t hash, ldx_bytes key) {
    for (size_t at = hash;; at++) {
        slot *found = &table->slots[at & (table->slot_count - 1)];
        if (found->key_size == 0 ||
            (found->hash == hash &&
             ldx_bytes_equal(key, (ldx_bytes){table->keys.data + found->key_at, found->key_size})))
            return found;
    }
}

static ldx_status grow(ldx_context *ctx, key_table *table) {
    key_table old = *table;
    size_t count = LDX_MAX(2 * old.slot_count, FIRST_SLOTS);
    slot *slots = ldx_alloc_zeroed(ctx, count, sizeof *slots);
    if (!slots)
        return LDX_NO_MEMORY;
    table->slots = slots;
    table->slot_count = count;
    for (size_t at = 0; at < old.slot_count; at++)
        if (old.slots[at].key_size > 0)
            *find_slot(table, old.slots[at].hash, (ldx_bytes){0}) = old.slots[at];
    ldx_free(old.slots);
    return LDX_OK;
}

static ldx_status add_key(ldx_context *ctx, key_table *table, ldx_bytes key, int64_t sequence) {
    if (2 * table->used >= table->slot_count)
        LDX_TRY(grow(ctx, table));
    uint64_t hash = ldx_hash(key.data, key.size, 0);
    slot *found = find_slot(table, hash, key);
    if (found->key_size > 0)
        return LDX_OK;
    size_t at = table->keys.size;
    LDX_TRY(ldx_buffer_append(ctx, &table->keys, key.data, key.size));
    *found = (slot){.hash = hash, .key_at = at, .key_size = key.size, .sequence = sequence};
    table->used++;
    return LDX_OK;
}

static void release_keys(key_table *table) {
    ldx_buffer_release(&table->keys);
    ldx_free(table->slots);
    *table = (key_table){0};
}

/* ---- The keys of a file ---- */

typedef ldx_status (*key_fn)(ldx_context *ctx, group *self, const ldx_iceberg_file *file,
                             void *payload, uint64_t row, ldx_bytes key);

/* Each value is its size plus one, or 0 for null, and its bytes. */
static ldx_status make_key(ldx_context *ctx, const ldx_array *columns, size_t count, size_t row,
                           ldx_buffer *key) {
    key->size = 0;
    for (const ldx_array *column = columns; column < columns + count; column++) {
        const ldx_array *leaf = column;
        while (leaf->children && !ldx_array_is_null(leaf, row))
            leaf = leaf->children;
        bool is_null = ldx_array_is_null(leaf, row);
        ldx_bytes value = is_null ? (ldx_bytes){0} : ldx_array_value(leaf, row);
        ldx_buffer_put_varint(ctx, key, is_null ? 0 : value.size + 1);
        ldx_buffer_put(ctx, key, value.data, value.size);
    }
    return ldx_buffer_status(ctx, key);
}

static ldx_status open_key_column(ldx_context *ctx, const group *self, const ldx_iceberg_file *file,
                                  size_t at, ldx_column_reader **reader) {
    ldx_file_column column = {.table = &self->table->base,
                              .file = &file->base,
                              .field = &self->fields[at],
                              .mapping = &self->mappings[at]};
    if (file->content == LDX_ICEBERG_DATA)
        return ldx_file_table_open_field(ctx, &column, reader);
    column.mapping = &self->mappings[self->key_count + at];
    return ldx_file_table_open_stored(ctx, &column, reader);
}

static ldx_status visit_keys(ldx_context *ctx, group *self, const ldx_iceberg_file *file,
                             key_fn visit, void *payload) {
    size_t count = self->key_count;
    ldx_column_reader **readers = ldx_alloc_zeroed(ctx, count, sizeof(void *));
    ldx_array *columns = ldx_alloc_zeroed(ctx, count, sizeof *columns);
    ldx_buffer key = {0};
    ldx_status status = readers && columns ? LDX_OK : LDX_NO_MEMORY;
    for (size_t i = 0; status == LDX_OK && i < count; i++) {
        status = ldx_array_init(ctx, &columns[i], &self->fields[i].type);
        if (status == LDX_OK)
            status = open_key_column(ctx, self, file, i, &readers[i]);
    }
    for (uint64_t first = 0; status == LDX_OK && first < file->base.rows; first += STEP_ROWS) {
        size_t rows = LDX_MIN(file->base.rows - first, STEP_ROWS);
        status = ldx_poll(ctx);
        for (size_t i = 0; status == LDX_OK && i < count; i++) {
            ldx_array_clear(&columns[i]);
            status = readers[i]->read(ctx, readers[i], first, rows, &columns[i]);
        }
        for (size_t row = 0; status == LDX_OK && row < rows; row++) {
            status = make_key(ctx, columns, count, row, &key);
            if (status == LDX_OK)
                status = visit(ctx, self, file, payload, first + row, ldx_buffer_bytes(&key));
        }
    }
    for (size_t i = 0; readers && columns && i < count; i++) {
        if (readers[i])
            readers[i]->close(readers[i]);
        ldx_array_release(&columns[i]);
    }
    ldx_buffer_release(&key);
    ldx_free(readers);
    ldx_free(columns);
    return status;
}

static ldx_status test_key(ldx_context *ctx, group *self, const ldx_iceberg_file *file, void *lost,
                           uint64_t row, ldx_bytes key) {
    (void)ctx;
    const slot *found = find_slot(&self->deleted, ldx_hash(key.data, key.size, 0), key);
    if (found->key_size > 0 && found->sequence > file->sequence)
        ((lost_rows *)lost)->bits[row / 64] |= UINT64_C(1) << row % 64;
    return LDX_OK;
}

static ldx_status run_probe(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    group *self = payload;
    probe each = LDX_BUFFER_ITEMS(&self->probes, probe)[item];
    return visit_keys(ctx, self, ldx_iceberg_data_file(self->table, each.part), test_key,
                      each.lost);
}

/* Tests the data files against the keys that are held, and forgets those. */
static ldx_status run_probes(ldx_context *ctx, group *self) {
    size_t count = self->deleted.used > 0 ? LDX_BUFFER_COUNT(&self->probes, probe) : 0;
    ldx_status status = ldx_file_table_for_each(ctx, &self->table->base, count, run_probe, self);
    release_keys(&self->deleted);
    return status;
}

static ldx_status keep_key(ldx_context *ctx, group *self, const ldx_iceberg_file *file,
                           void *payload, uint64_t row, ldx_bytes key) {
    (void)payload, (void)row;
    const key_table *held = &self->deleted;
    if (held->used % STEP_ROWS == 0 && held->keys.capacity + held->slot_count * sizeof(slot) >
                                           ldx_working_budget(ctx) / BUDGET_ONE_IN / 3)
        LDX_TRY(run_probes(ctx, self));
    return add_key(ctx, &self->deleted, key, file->sequence);
}

/* ---- Groups ---- */

/* The second half of the mappings is for delete files, which must have every key. */
static ldx_status find_key_fields(ldx_context *ctx, group *self) {
    ldx_bytes ids = self->files[0]->key_ids;
    size_t count = self->key_count = ids.size / sizeof(int32_t);
    self->fields = ldx_arena_alloc(ctx, &self->arena, count, sizeof *self->fields);
    self->mappings = ldx_arena_alloc(ctx, &self->arena, 2 * count, sizeof *self->mappings);
    if (!self->fields || !self->mappings)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
        LDX_TRY(ldx_iceberg_find_field(ctx, self->table,
                                       ((const int32_t *)(const void *)ids.data)[i], &self->arena,
                                       &self->fields[i], &self->mappings[i]));
        self->mappings[count + i] = self->mappings[i];
        self->mappings[count + i].is_required = true;
        const ldx_type *leaf = &self->fields[i].type;
        while (leaf->id == LDX_TYPE_STRUCT)
            leaf = &leaf->children->type;
        if (!ldx_type_is_ordered(leaf))
            return ldx_fail(ctx, LDX_UNSUPPORTED,
                            "it compares the column '%s', which is not of a primitive type",
                            self->fields[i].name);
    }
    return LDX_OK;
}

static ldx_status mark_lost(ldx_context *ctx, const group *self, probe each, ldx_rowset *deleted) {
    return ldx_rowset_add_bits(ctx, deleted, self->table->base.base.parts[each.part].rows,
                               each.lost->bits);
}

/* Marks what the cache knows of a data file, or else lists the file. `digests[n]` stands for the
 * first n + 1 delete files. */
static ldx_status look_up(ldx_context *ctx, group *self, const uint64_t *digests, size_t part,
                          ldx_buffer *key, ldx_rowset *deleted) {
    const ldx_iceberg_file *file = ldx_iceberg_data_file(self->table, part);
    size_t applied = 0;
    for (size_t end = self->count; applied < end;) {
        size_t middle = applied + (end - applied) / 2;
        if (self->files[middle]->base.sequence > file->sequence)
            applied = middle + 1;
        else
            end = middle;
    }
    if (applied == 0)
        return LDX_OK;
    key->size = 0;
    ldx_buffer_put_text(ctx, key, "equality %" PRIx64 " %" PRIu64 " %s", digests[applied - 1],
                        file->base.rows, file->base.name);
    ldx_buffer_put_zeros(ctx, key, 2);
    LDX_TRY(ldx_buffer_status(ctx, key));
    LDX_TRY(ldx_buffer_reserve(ctx, &self->probes, sizeof(probe)));
    probe each = {.part = part,
                  .lost = ldx_cache_find(ldx_data_files_owner(self->table->base.data_files),
                                         ldx_buffer_bytes(key))};
    if (each.lost) {
        ldx_status status = mark_lost(ctx, self, each, deleted);
        ldx_cached_drop(each.lost);
        return status;
    }
    each.lost = ldx_cached_new(ctx, sizeof *each.lost + ldx_round_up(file->base.rows, 64) / 8,
                               ldx_buffer_bytes(key), NULL);
    return each.lost ? ldx_buffer_append(ctx, &self->probes, &each, sizeof each) : LDX_NO_MEMORY;
}

static ldx_status read_group(ldx_context *ctx, group *self, ldx_rowset *deleted) {
    probe *probes = LDX_BUFFER_ITEMS(&self->probes, probe);
    size_t count = LDX_BUFFER_COUNT(&self->probes, probe);
    int64_t oldest = INT64_MAX;
    for (size_t i = 0; i < count; i++)
        oldest = LDX_MIN(oldest, ldx_iceberg_data_file(self->table, probes[i].part)->sequence);
    LDX_TRY(ldx_failed_in(ctx, find_key_fields(ctx, self), "%s", self->files[0]->base.base.name));
    for (size_t i = 0; i < self->count && self->files[i]->base.sequence > oldest; i++)
        LDX_TRY(visit_keys(ctx, self, &self->files[i]->base, keep_key, NULL));
    LDX_TRY(run_probes(ctx, self));
    for (size_t i = 0; i < count; i++) {
        probes[i].lost =
            ldx_cache_add(ldx_data_files_owner(self->table->base.data_files), probes[i].lost);
        LDX_TRY(mark_lost(ctx, self, probes[i], deleted));
    }
    return LDX_OK;
}

typedef struct placed_file {
    const ldx_iceberg_file *file;
    size_t part;
} placed_file;

static ldx_status mark_group(ldx_context *ctx, group *self, const placed_file *data, size_t count,
                             ldx_rowset *deleted) {
    uint64_t *digests = ldx_arena_alloc(ctx, &self->arena, self->count, sizeof *digests);
    ldx_status status = digests ? LDX_OK : LDX_NO_MEMORY;
    for (size_t i = 0; digests && i < self->count; i++) {
        const char *name = self->files[i]->base.base.name;
        digests[i] = ldx_hash(name, strlen(name), i > 0 ? digests[i - 1] : 0);
    }
    ldx_buffer key = {0};
    for (size_t i = 0; status == LDX_OK && i < count; i++)
        status = look_up(ctx, self, digests, data[i].part, &key, deleted);
    if (status == LDX_OK && self->probes.size > 0)
        status = read_group(ctx, self, deleted);
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&self->probes, probe); i++)
        ldx_cached_drop(LDX_BUFFER_ITEMS(&self->probes, probe)[i].lost);
    ldx_buffer_release(&key);
    ldx_buffer_release(&self->probes);
    release_keys(&self->deleted);
    ldx_arena_release(&self->arena);
    return status;
}

static int compare_partitions(const ldx_iceberg_file *a, const ldx_iceberg_file *b) {
    return a->spec_id != b->spec_id ? (a->spec_id > b->spec_id) - (a->spec_id < b->spec_id)
                                    : ldx_bytes_compare(a->base.partition, b->base.partition);
}

static int compare_groups(const ldx_iceberg_delete_file *a, const ldx_iceberg_delete_file *b) {
    int order = compare_partitions(&a->base, &b->base);
    return order != 0 ? order : ldx_bytes_compare(a->key_ids, b->key_ids);
}

static int compare_deletes(const void *left, const void *right) {
    const ldx_iceberg_delete_file *a = *(const ldx_iceberg_delete_file *const *)left;
    const ldx_iceberg_delete_file *b = *(const ldx_iceberg_delete_file *const *)right;
    int order = compare_groups(a, b);
    if (order == 0)
        order = (a->base.sequence < b->base.sequence) - (a->base.sequence > b->base.sequence);
    return order != 0 ? order : strcmp(a->base.base.name, b->base.base.name);
}

static int compare_data(const void *a, const void *b) {
    return compare_partitions(((const placed_file *)a)->file, ((const placed_file *)b)->file);
}

/* Both lists are in the order of their partitions. */
static ldx_status mark_groups(ldx_context *ctx, const ldx_iceberg_table *table,
                              const ldx_iceberg_delete_file **files, size_t count,
                              const placed_file *data, ldx_rowset *deleted) {
    size_t parts = table->base.base.part_count, first = 0;
    for (size_t at = 0, end = 0; at < count; at = end) {
        while (end < count && compare_groups(files[at], files[end]) == 0)
            end++;
        const ldx_iceberg_file *head = &files[at]->base;
        while (first < parts && compare_partitions(data[first].file, head) < 0)
            first++;
        size_t last = first;
        while (last < parts && compare_partitions(data[last].file, head) == 0)
            last++;
        group self = {.table = table, .files = files + at, .count = end - at};
        LDX_TRY(ldx_iceberg_find_spec(table, head->spec_id)->is_partitioned
                    ? mark_group(ctx, &self, data + first, last - first, deleted)
                    : mark_group(ctx, &self, data, parts, deleted));
    }
    return LDX_OK;
}

ldx_status ldx_iceberg_mark_equal_rows(ldx_context *ctx, const ldx_iceberg_table *table,
                                       ldx_rowset *deleted) {
    size_t listed = LDX_BUFFER_COUNT(&table->deletes, void *), count = 0;
    size_t parts = table->base.base.part_count;
    const ldx_iceberg_delete_file **files = ldx_alloc(ctx, listed, sizeof(void *));
    placed_file *data = ldx_alloc(ctx, parts, sizeof *data);
    ldx_status status = files && data ? LDX_OK : LDX_NO_MEMORY;
    for (size_t i = 0; status == LDX_OK && i < listed; i++) {
        files[count] = LDX_BUFFER_ITEMS(&table->deletes, const ldx_iceberg_delete_file *)[i];
        count += files[count]->base.content == LDX_ICEBERG_EQUALITY_DELETES;
    }
    if (count > 0) {
        for (size_t part = 0; part < parts; part++)
            data[part] = (placed_file){.file = ldx_iceberg_data_file(table, part), .part = part};
        qsort(files, count, sizeof(void *), compare_deletes);
        qsort(data, parts, sizeof *data, compare_data);
        status = mark_groups(ctx, table, files, count, data, deleted);
    }
    ldx_free(files);
    ldx_free(data);
    return status;
}
