#include "index/graph/nodes.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/pool.h"
#include "index/cluster/outliers.h"
#include "index/cluster/sample.h"

#include <string.h>

enum {
    /* In so many dimensions, the errors of 4-bit codes average out. */
    PAIRS_FROM_DIMENSION = 320,
    BLOCK_BYTES = 512 << 10,
    NODES_LOADED_PER_READ = 8, /* in the time that reading one alone takes */
    /* A column that would push others out waits until reading it singly has cost this many loads.
     */
    LOADS_BEFORE_EVICTING = 16,
    SLOTS_PER_BUDGET = 8,
    SLOT_TAG_BYTES = 8
};

void ldx_nodes_init(const ldx_graph_codec *codec, const ldx_graph_file *file, const ldx_id_map *ids,
                    ldx_nodes *nodes) {
    const ldx_graph_shape *shape = &file->shape;
    ldx_code_rows layout =
        ldx_code_layout(shape->dimension, shape->dimension >= PAIRS_FROM_DIMENSION);
    *nodes = (ldx_nodes){.codec = codec,
                         .file = file,
                         .ids = ids,
                         .layout = layout,
                         .widths = {sizeof(uint64_t), layout.stride,
                                    ldx_link_words(shape) * sizeof(uint32_t),
                                    shape->dimension * sizeof(float)}};
}

void ldx_nodes_release(ldx_nodes *nodes) {
    for (size_t column = 0; column < LDX_NODE_COLUMNS; column++)
        ldx_cached_drop(nodes->entries[column]);
    *nodes = (ldx_nodes){0};
}

void ldx_node_usage_release(ldx_node_usage *usage) { ldx_free(usage->centre); }

void ldx_node_scratch_release(ldx_node_scratch *scratch) {
    ldx_buffer_release(&scratch->file);
    ldx_buffer_release(&scratch->floats);
}

size_t ldx_nodes_per_block(const ldx_nodes *nodes) {
    return ldx_divide_up(BLOCK_BYTES,
                         nodes->widths[LDX_NODE_LINKS] + nodes->widths[LDX_NODE_VECTORS]);
}

ldx_status ldx_nodes_read(ldx_context *ctx, const ldx_nodes *nodes, size_t first, size_t count,
                          const ldx_graph_nodes *into, ldx_buffer *scratch) {
    const ldx_graph_file *file = nodes->file;
    LDX_TRY(nodes->codec->read(ctx, file, first, count, into, scratch));
    if (into->vectors && !ldx_kernels()->all_finite(into->vectors, count * file->shape.dimension))
        return ldx_fail(ctx, LDX_BAD_DATA, "%s is damaged: it holds a vector that is not finite",
                        file->path);
    return LDX_OK;
}

/* A zero vector is at cosine distance 1 from a query, where unit vectors' geometry says 0.5. */
static void encode(const ldx_nodes *nodes, const float *vector, float *scratch, uint8_t *record) {
    const ldx_graph_shape *shape = &nodes->file->shape;
    bool is_cosine = shape->metric == LDX_METRIC_COSINE;
    bool is_zero = is_cosine && !ldx_normalise(vector, shape->dimension, scratch);
    ldx_code_encode(&nodes->layout, is_cosine ? scratch : vector, nodes->centre, shape->dimension,
                    scratch, record);
    ((ldx_code_factors *)(void *)(record + nodes->layout.length))->square += is_zero;
}

/* Fills each column that has a place in `into`, for consecutive nodes. */
static ldx_status produce(ldx_context *ctx, const ldx_nodes *nodes, size_t first, size_t count,
                          void *const into[LDX_NODE_COLUMNS], ldx_node_scratch *scratch) {
    size_t dimension = nodes->file->shape.dimension, room = 3 * ldx_code_count(&nodes->layout);
    ldx_graph_nodes wanted = {into[LDX_NODE_POSITIONS], into[LDX_NODE_LINKS],
                              into[LDX_NODE_VECTORS]};
    uint8_t *records = into[LDX_NODE_CODES];
    bool needs_vectors = records && !wanted.vectors;
    LDX_TRY(ldx_buffer_resize(ctx, &scratch->floats,
                              (room + (needs_vectors ? count * dimension : 0)) * sizeof(float)));
    float *floats = LDX_BUFFER_ITEMS(&scratch->floats, float);
    if (needs_vectors)
        wanted.vectors = floats + room;
    LDX_TRY(ldx_nodes_read(ctx, nodes, first, count, &wanted, &scratch->file));
    for (size_t at = 0; wanted.ids && at < count; at++)
        wanted.ids[at] = ldx_id_map_position(nodes->ids, wanted.ids[at]);
    for (size_t at = 0; records && at < count; at++)
        encode(nodes, wanted.vectors + at * dimension, floats, records + at * nodes->layout.stride);
    return LDX_OK;
}

static size_t slot_bytes(const ldx_nodes *nodes, ldx_node_column column) {
    return SLOT_TAG_BYTES + nodes->widths[column];
}

/* Copies a node's value into its slot, or out of it if it is there. */
static bool use_slot(ldx_nodes *nodes, ldx_node_column column, size_t node, bool stores,
                     void *value) {
    ldx_node_slots *slots = &nodes->entries[column]->slots;
    size_t place = node % slots->count;
    uint8_t *slot = slots->bytes + place * slot_bytes(nodes, column);
    uint64_t tag = node + 1;
    pthread_mutex_lock(&slots->locks[place % LDX_NODE_LOCKS]);
    bool is_there = memcmp(slot, &tag, sizeof tag) == 0;
    if (stores) {
        memcpy(slot, &tag, sizeof tag);
        memcpy(slot + SLOT_TAG_BYTES, value, nodes->widths[column]);
    } else if (is_there) {
        memcpy(value, slot + SLOT_TAG_BYTES, nodes->widths[column]);
    }
    pthread_mutex_unlock(&slots->locks[place % LDX_NODE_LOCKS]);
    return is_there;
}

ldx_status ldx_nodes_fetch(ldx_context *ctx, ldx_nodes *nodes, ldx_node_column column, size_t first,
                           size_t count, void *into, ldx_node_scratch *scratch) {
    const uint8_t *whole = nodes->whole[column];
    if (whole) {
        memcpy(into, whole + first * nodes->widths[column], count * nodes->widths[column]);
        return LDX_OK;
    }
    bool is_cached = count == 1 && nodes->entries[column];
    if (is_cached && use_slot(nodes, column, first, false, into))
        return LDX_OK;
    void *columns[LDX_NODE_COLUMNS] = {0};
    columns[column] = into;
    LDX_TRY(produce(ctx, nodes, first, count, columns, scratch));
    if (is_cached)
        use_slot(nodes, column, first, true, into);
    return LDX_OK;
}

/* From the seeds alone, so that a search from disk need not read everything first. */
static ldx_status average_seeds(ldx_context *ctx, ldx_nodes *nodes, float *centre) {
    const ldx_graph_shape *shape = &nodes->file->shape;
    const ldx_graph_part all = {0, (uint32_t)nodes->file->count};
    float *vectors = ldx_alloc(ctx, LDX_NODE_SEEDS, shape->dimension * sizeof *vectors);
    ldx_node_scratch scratch = {0};
    ldx_status status = vectors ? LDX_OK : LDX_NO_MEMORY;
    for (size_t at = 0; status == LDX_OK && at < LDX_NODE_SEEDS; at++)
        status = ldx_nodes_fetch(ctx, nodes, LDX_NODE_VECTORS, ldx_seed_node(&all, at), 1,
                                 vectors + at * shape->dimension, &scratch);
    if (status == LDX_OK) {
        ldx_ready_vectors(shape->metric, shape->dimension,
                          &(ldx_batch){.count = LDX_NODE_SEEDS, .vectors = vectors});
        ldx_find_centre(vectors, LDX_NODE_SEEDS, shape->dimension, centre);
    }
    ldx_node_scratch_release(&scratch);
    ldx_free(vectors);
    return status;
}

static ldx_status find_centre(ldx_context *ctx, ldx_node_usage *usage, ldx_nodes *nodes) {
    if (!atomic_load(&usage->centre)) {
        float *centre = ldx_alloc_zeroed(ctx, nodes->file->shape.dimension, sizeof *centre),
              *none = NULL;
        ldx_status status = centre ? average_seeds(ctx, nodes, centre) : LDX_NO_MEMORY;
        if (status != LDX_OK || !atomic_compare_exchange_strong(&usage->centre, &none, centre))
            ldx_free(centre);
        LDX_TRY(status);
    }
    nodes->centre = atomic_load(&usage->centre);
    return LDX_OK;
}

typedef struct loading {
    const ldx_nodes *nodes;
    uint8_t *columns[LDX_NODE_COLUMNS];
} loading;

static ldx_status load_block(ldx_context *ctx, void *payload, size_t block, size_t worker) {
    (void)worker;
    const loading *self = payload;
    const ldx_nodes *nodes = self->nodes;
    size_t step = ldx_nodes_per_block(nodes), first = block * step;
    void *into[LDX_NODE_COLUMNS];
    for (size_t column = 0; column < LDX_NODE_COLUMNS; column++)
        into[column] =
            self->columns[column] ? self->columns[column] + first * nodes->widths[column] : NULL;
    ldx_node_scratch scratch = {0};
    ldx_status status =
        produce(ctx, nodes, first, LDX_MIN(nodes->file->count - first, step), into, &scratch);
    ldx_node_scratch_release(&scratch);
    return status == LDX_OK ? ldx_poll(ctx) : status;
}

/* ---- The cache ---- */

static void release_entry(ldx_cached *cached) {
    ldx_free(((ldx_node_entry *)cached)->whole);
    ldx_free(((ldx_node_entry *)cached)->slots.bytes);
}

/* A column's number, or for its slots that plus LDX_NODE_COLUMNS. */
typedef uint8_t entry_key;

static ldx_node_entry *new_entry(ldx_context *ctx, entry_key key, size_t bytes) {
    ldx_node_entry *entry = ldx_cached_new(ctx, sizeof *entry, LDX_CACHE_KEY(key), release_entry);
    if (entry)
        entry->cached.bytes += bytes;
    return entry;
}

/* Only positions depend on the table's version. */
static ldx_cache_owner *owner_of(const ldx_mapped_index *segment, size_t column) {
    return column == LDX_NODE_POSITIONS ? segment->cache : &segment->index->cache;
}

static void use_entry(ldx_nodes *nodes, size_t column, ldx_node_entry *entry) {
    ldx_cached_drop(nodes->entries[column]);
    nodes->entries[column] = entry;
    nodes->whole[column] = entry ? entry->whole : NULL;
    if (entry && column == LDX_NODE_POSITIONS)
        nodes->places_all = entry->places_all;
}

static size_t column_bytes(const ldx_nodes *nodes, size_t column) {
    return nodes->file->count * nodes->widths[column];
}

static bool has_all_positions(const uint64_t *positions, size_t count) {
    while (count > 0 && positions[count - 1] != LDX_NO_ROW)
        count--;
    return count == 0;
}

/* Loads those of the columns below `end` that are not whole. */
static ldx_status load(ldx_context *ctx, const ldx_mapped_index *segment, size_t end,
                       ldx_nodes *nodes) {
    loading work = {nodes};
    ldx_node_entry *made[LDX_NODE_COLUMNS] = {0};
    size_t count = nodes->file->count, missing = 0;
    ldx_status status = LDX_OK;
    for (entry_key column = 0; status == LDX_OK && column < end; column++) {
        if (nodes->whole[column])
            continue;
        made[column] = new_entry(ctx, column, column_bytes(nodes, column));
        if (made[column])
            work.columns[column] = made[column]->whole =
                ldx_alloc(ctx, count, nodes->widths[column]);
        status = work.columns[column] ? LDX_OK : LDX_NO_MEMORY;
        missing++;
    }
    if (status == LDX_OK && missing > 0)
        status = ldx_parallel_within(ctx, ldx_scan_workers(ctx, ldx_cache_budget(ctx), 0),
                                     ldx_divide_up(count, ldx_nodes_per_block(nodes)), load_block,
                                     &work);
    if (status == LDX_OK && made[LDX_NODE_POSITIONS])
        made[LDX_NODE_POSITIONS]->places_all =
            has_all_positions((const void *)work.columns[LDX_NODE_POSITIONS], count);
    for (size_t column = 0; column < end; column++) {
        if (status == LDX_OK && made[column])
            use_entry(nodes, column, ldx_cache_add(owner_of(segment, column), made[column]));
        else
            ldx_cached_drop(made[column]);
    }
    return status;
}

/* Of the room that is left, up to a share of the cache; and a little if there is none. */
static ldx_status add_slots(ldx_context *ctx, const ldx_mapped_index *segment, size_t column,
                            ldx_nodes *nodes) {
    size_t width = slot_bytes(nodes, column), share = ldx_cache_budget(ctx) / SLOTS_PER_BUDGET;
    size_t bytes = LDX_MIN(share, LDX_MAX(ldx_cache_room(ctx), share / SLOTS_PER_BUDGET));
    size_t count = LDX_MIN(bytes / width, nodes->file->count);
    if (count == 0)
        return LDX_OK;
    ldx_node_entry *entry = new_entry(ctx, (entry_key)(LDX_NODE_COLUMNS + column), count * width);
    if (entry)
        entry->slots =
            (ldx_node_slots){.bytes = ldx_alloc_zeroed(ctx, count, width), .count = count};
    if (!entry || !entry->slots.bytes) {
        ldx_cached_drop(entry);
        return LDX_NO_MEMORY;
    }
    for (size_t at = 0; at < LDX_NODE_LOCKS; at++)
        pthread_mutex_init(&entry->slots.locks[at], NULL);
    use_entry(nodes, column, ldx_cache_add(owner_of(segment, column), entry));
    return LDX_OK;
}

/* How many columns, from the first, could be whole if `room` were given to those that are not. */
static size_t fitting_columns(const ldx_context *ctx, const ldx_nodes *nodes, size_t room) {
    size_t end = 0;
    for (size_t all = 0, added = 0; end < LDX_NODE_COLUMNS; end++) {
        all += column_bytes(nodes, end);
        added += nodes->whole[end] ? 0 : column_bytes(nodes, end);
        if (added > room || all > ldx_cache_budget(ctx))
            break;
    }
    return end;
}

static ldx_status load_what_fits(ldx_context *ctx, const ldx_mapped_index *segment,
                                 ldx_node_usage *usage, uint64_t loads, ldx_nodes *nodes) {
    bool evicts = loads >= LOADS_BEFORE_EVICTING;
    size_t room = ldx_cache_room(ctx);
    size_t end =
        fitting_columns(ctx, nodes, evicts ? LDX_MAX(room, ldx_cache_budget(ctx) / 2) : room);
    LDX_TRY(load(ctx, segment, end, nodes));
    for (size_t column = end; column < LDX_NODE_COLUMNS; column++)
        if (!nodes->entries[column])
            LDX_TRY(add_slots(ctx, segment, column, nodes));
    if (evicts || end == LDX_NODE_COLUMNS)
        atomic_store(&usage->demand, 0);
    return LDX_OK;
}

ldx_status ldx_nodes_prepare(ldx_context *ctx, const ldx_mapped_index *segment,
                             ldx_node_usage *usage, uint64_t reads, ldx_nodes *nodes) {
    bool is_all_whole = true;
    for (entry_key column = 0; column < (entry_key)LDX_NODE_COLUMNS; column++) {
        entry_key slots = LDX_NODE_COLUMNS + column;
        use_entry(nodes, column, ldx_cache_find(owner_of(segment, column), LDX_CACHE_KEY(column)));
        if (!nodes->whole[column])
            use_entry(nodes, column,
                      ldx_cache_find(owner_of(segment, column), LDX_CACHE_KEY(slots)));
        is_all_whole &= nodes->whole[column] != NULL;
    }
    LDX_TRY(find_centre(ctx, usage, nodes));
    if (is_all_whole)
        return LDX_OK;
    uint64_t loads = (atomic_fetch_add(&usage->demand, reads) + reads) /
                     (nodes->file->count / NODES_LOADED_PER_READ + 1);
    /* A new version's positions are cheap beside the columns that are there already. */
    bool is_due = loads > 0 || (nodes->whole[LDX_NODE_CODES] && !nodes->whole[LDX_NODE_POSITIONS]);
    if (!is_due || atomic_exchange(&usage->is_loading, true))
        return LDX_OK;
    ldx_status status = load_what_fits(ctx, segment, usage, loads, nodes);
    atomic_store(&usage->is_loading, false);
    return status;
}
