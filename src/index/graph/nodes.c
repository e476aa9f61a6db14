#include "index/graph/nodes.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/pool.h"
#include "index/cluster/sample.h"

#include <string.h>

enum {
    /* In so many dimensions, the errors of 4-bit codes average out. */
    PAIRS_FROM_DIMENSION = 320,
    BLOCK_BYTES = 512 << 10,
    NODES_LOADED_PER_READ = 8, /* in the time that reading one alone takes */
    CACHES_PER_BUDGET = 8,
    SLOT_TAG_BYTES = 8
};

void ldx_nodes_init(const ldx_graph_codec *codec, const ldx_graph_file *file, const ldx_id_map *ids,
                    ldx_nodes *nodes) {
    const ldx_graph_shape *shape = &file->shape;
    ldx_code_rows layout =
        ldx_code_layout(shape->dimension, shape->dimension >= PAIRS_FROM_DIMENSION);
    *nodes = (ldx_nodes){codec,
                         file,
                         ids,
                         layout,
                         {sizeof(uint64_t), layout.stride, ldx_link_words(shape) * sizeof(uint32_t),
                          shape->dimension * sizeof(float)},
                         .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t at = 0; at < LDX_NODE_LOCKS; at++)
        nodes->cache_locks[at] = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

void ldx_nodes_release(ldx_nodes *nodes) {
    if (nodes->reserved > 0)
        ldx_cache_return(nodes->runtime, nodes->reserved);
    for (size_t column = 0; column < LDX_NODE_COLUMNS; column++)
        ldx_free(nodes->owned[column]);
    ldx_arena_release(&nodes->arena);
}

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
    bool needs_vectors = records && !wanted.vectors && nodes->codec;
    LDX_TRY(ldx_buffer_resize(ctx, &scratch->floats,
                              (room + (needs_vectors ? count * dimension : 0)) * sizeof(float)));
    float *floats = LDX_BUFFER_ITEMS(&scratch->floats, float);
    if (needs_vectors)
        wanted.vectors = floats + room;
    const float *vectors = wanted.vectors;
    if (nodes->codec)
        LDX_TRY(ldx_nodes_read(ctx, nodes, first, count, &wanted, &scratch->file));
    else
        vectors = (const float *)(const void *)nodes->whole[LDX_NODE_VECTORS] + first * dimension;
    for (size_t at = 0; wanted.ids && at < count; at++)
        wanted.ids[at] =
            nodes->codec ? ldx_id_map_position(nodes->ids, wanted.ids[at]) : first + at;
    for (size_t at = 0; records && at < count; at++)
        encode(nodes, vectors + at * dimension, floats, records + at * nodes->layout.stride);
    return LDX_OK;
}

static size_t slot_bytes(const ldx_nodes *nodes, ldx_node_column column) {
    return SLOT_TAG_BYTES + nodes->widths[column];
}

/* Copies a node's value into its slot, or out of it if it is there. */
static bool use_slot(ldx_nodes *nodes, ldx_node_column column, size_t node, bool stores,
                     void *value) {
    const ldx_node_cache *cache = &nodes->caches[column];
    size_t place = node % cache->count;
    uint8_t *slot = cache->slots + place * slot_bytes(nodes, column);
    uint64_t tag = node + 1;
    pthread_mutex_lock(&nodes->cache_locks[place % LDX_NODE_LOCKS]);
    bool is_there = memcmp(slot, &tag, sizeof tag) == 0;
    if (stores) {
        memcpy(slot, &tag, sizeof tag);
        memcpy(slot + SLOT_TAG_BYTES, value, nodes->widths[column]);
    } else if (is_there) {
        memcpy(value, slot + SLOT_TAG_BYTES, nodes->widths[column]);
    }
    pthread_mutex_unlock(&nodes->cache_locks[place % LDX_NODE_LOCKS]);
    return is_there;
}

ldx_status ldx_nodes_fetch(ldx_context *ctx, ldx_nodes *nodes, ldx_node_column column, size_t first,
                           size_t count, void *into, ldx_node_scratch *scratch) {
    const uint8_t *whole = nodes->whole[column];
    if (whole) {
        memcpy(into, whole + first * nodes->widths[column], count * nodes->widths[column]);
        return LDX_OK;
    }
    bool is_cached = count == 1 && nodes->is_settled && nodes->caches[column].count > 0;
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
static ldx_status find_centre(ldx_context *ctx, ldx_nodes *nodes, ldx_node_scratch *scratch) {
    const ldx_graph_shape *shape = &nodes->file->shape;
    const ldx_graph_part all = {0, (uint32_t)nodes->file->count};
    float *centre = ldx_arena_alloc(ctx, &nodes->arena, 2 * shape->dimension, sizeof *centre);
    if (!centre)
        return LDX_NO_MEMORY;
    float *vector = centre + shape->dimension;
    for (size_t at = 0; at < LDX_NODE_SEEDS; at++) {
        LDX_TRY(ldx_nodes_fetch(ctx, nodes, LDX_NODE_VECTORS, ldx_seed_node(&all, at), 1, vector,
                                scratch));
        if (shape->metric == LDX_METRIC_COSINE)
            ldx_normalise(vector, shape->dimension, vector);
        for (size_t i = 0; i < shape->dimension; i++)
            centre[i] += vector[i] / LDX_NODE_SEEDS;
    }
    nodes->centre = centre;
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

/* Loads the columns below `end`. After a failure, nothing has changed. */
static ldx_status load(ldx_context *ctx, ldx_nodes *nodes, size_t end) {
    loading work = {nodes};
    size_t count = nodes->file->count;
    ldx_status status = LDX_OK;
    for (size_t column = 0; status == LDX_OK && column < end; column++)
        if (!(work.columns[column] = ldx_alloc(ctx, count, nodes->widths[column])))
            status = LDX_NO_MEMORY;
    if (status == LDX_OK && end > 0)
        status = ldx_parallel_within(ctx, ldx_scan_workers(ctx, ldx_cache_budget(ctx), 0),
                                     ldx_divide_up(count, ldx_nodes_per_block(nodes)), load_block,
                                     &work);
    for (size_t column = 0; column < end; column++) {
        if (status == LDX_OK)
            nodes->whole[column] = nodes->owned[column] = work.columns[column];
        else
            ldx_free(work.columns[column]);
    }
    return status;
}

/* As large a part of the budget as is left, up to its share. */
static ldx_status add_cache(ldx_context *ctx, ldx_nodes *nodes, ldx_node_column column) {
    size_t width = slot_bytes(nodes, column);
    size_t count = LDX_MIN(ldx_cache_budget(ctx) / CACHES_PER_BUDGET / width, nodes->file->count);
    while (count > 0 && !ldx_cache_reserve(nodes->runtime, count * width))
        count /= 2;
    nodes->reserved += count * width;
    uint8_t *slots = ldx_arena_alloc_aligned(ctx, &nodes->arena, count, width);
    nodes->caches[column] = (ldx_node_cache){slots, slots ? count : 0};
    return slots ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status settle(ldx_context *ctx, ldx_nodes *nodes) {
    size_t end = 0, taken = 0;
    nodes->runtime = ctx->runtime;
    while (end < LDX_NODE_COLUMNS && ctx->runtime &&
           ldx_cache_reserve(ctx->runtime, nodes->file->count * nodes->widths[end]))
        taken += nodes->file->count * nodes->widths[end++];
    ldx_status status = load(ctx, nodes, end);
    if (status != LDX_OK) {
        ldx_cache_return(ctx->runtime, taken);
        return status;
    }
    nodes->reserved = taken;
    const uint64_t *positions = (const void *)nodes->owned[LDX_NODE_POSITIONS];
    size_t placed = 0;
    while (positions && placed < nodes->file->count && positions[placed] != LDX_NO_ROW)
        placed++;
    nodes->places_all = placed == nodes->file->count;
    for (size_t column = end; status == LDX_OK && ctx->runtime && column < LDX_NODE_COLUMNS;
         column++)
        status = add_cache(ctx, nodes, column);
    nodes->is_settled = true;
    return status;
}

ldx_status ldx_nodes_prepare(ldx_context *ctx, ldx_nodes *nodes, uint64_t reads) {
    if (nodes->is_settled)
        return LDX_OK;
    ldx_node_scratch scratch = {0};
    pthread_mutex_lock(&nodes->lock);
    ldx_status status = nodes->centre ? LDX_OK : find_centre(ctx, nodes, &scratch);
    nodes->demand += reads;
    if (status == LDX_OK && !nodes->is_settled &&
        nodes->demand >= nodes->file->count / NODES_LOADED_PER_READ)
        status = settle(ctx, nodes);
    pthread_mutex_unlock(&nodes->lock);
    ldx_node_scratch_release(&scratch);
    return status;
}

ldx_status ldx_nodes_init_built(ldx_context *ctx, const ldx_graph *graph,
                                const ldx_graph_file *file, ldx_nodes *nodes) {
    ldx_nodes_init(NULL, file, NULL, nodes);
    nodes->whole[LDX_NODE_LINKS] = (const uint8_t *)graph->links;
    nodes->whole[LDX_NODE_VECTORS] = (const uint8_t *)graph->vectors;
    LDX_TRY(find_centre(ctx, nodes, NULL));
    return load(ctx, nodes, LDX_NODE_LINKS);
}
