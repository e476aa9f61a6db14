/* A segment is one IVF list, since a graph needs no partitions and stock Lance then searches it
 * whole at any `nprobes`. The builder's graph is level 0. Each level above links a sample of the
 * one below, which stock Lance descends to find where to start. */
#include "index/graph/hnsw.h"

#include "base/call.h"
#include "base/pool.h"
#include "base/random.h"
#include "simd/kernels.h"

#include <float.h>
#include <string.h>

enum { NODES, LINKS, DISTANCES, FIELD_COUNT };
enum { PIECE_BYTES = 1 << 20, MEASURED_AT_ONCE = 256, LEAST_LEVEL_NODES = 4 };

static const ldx_field link_item = {"item", -1, true, {.id = LDX_TYPE_UINT32}};
static const ldx_field distance_item = {"item", -1, true, {.id = LDX_TYPE_FLOAT}};
static const ldx_field fields[FIELD_COUNT] = {
    {LDX_HNSW_NODE_COLUMN, -1, true, {.id = LDX_TYPE_UINT32}},
    {LDX_HNSW_LINK_COLUMN,
     -1,
     true,
     {.id = LDX_TYPE_LIST, .child_count = 1, .children = &link_item}},
    {"_distance", -1, true, {.id = LDX_TYPE_LIST, .child_count = 1, .children = &distance_item}}};

typedef struct level {
    size_t count, link_words;
    const uint32_t *members; /* NULL on level 0, which has every node */
    const uint32_t *links;   /* as places among the members */
} level;

typedef struct writing {
    const ldx_graph *graph;
    ldx_graph_rounding rounding;
    ldx_hnsw_choices choices;
    level levels[LDX_HNSW_MOST_LEVELS];
    ldx_ivf_model model;
    void *sink;
    ldx_ivf_rows rows;
    ldx_buffer packed, description;
    ldx_array columns[FIELD_COUNT];
} writing;

static ldx_status append_vectors(ldx_context *ctx, writing *work, size_t first, size_t count) {
    const ldx_ivf_shape *shape = &work->model.shape;
    const float *values = work->graph->vectors + first * shape->dimension;
    LDX_TRY(ldx_ivf_rows_resize(ctx, &work->rows, count, ldx_ivf_record_bytes(shape)));
    memcpy(work->rows.ids.data, work->graph->ids + first, count * sizeof(uint64_t));
    if (shape->coding == LDX_IVF_SQ) {
        float low = work->model.lower[0], range = work->model.upper[0] - low;
        float density = range >= 255 * FLT_MIN ? 255 / range : 0;
        ldx_kernels()->to_bytes(values, count * shape->dimension, density, -low * density, 255,
                                work->rows.records.data);
    } else {
        memcpy(work->rows.records.data, values, count * shape->dimension * sizeof *values);
    }
    work->packed.size = 0;
    LDX_TRY(ldx_lance_ivf_codec.pack(ctx, shape, &work->rows, &work->packed));
    LDX_TRY(ldx_lance_ivf_codec.append(ctx, work->sink, 0, count, ldx_buffer_bytes(&work->packed)));
    return ldx_poll(ctx);
}

/* Every level has the entry as its first member, as a search starts there. */
static ldx_status link_upper_levels(ldx_context *ctx, writing *work, uint64_t seed) {
    const ldx_graph *graph = work->graph;
    ldx_graph_shape shape = graph->shape;
    shape.degree = work->choices.m;
    size_t count = graph->count / shape.degree;
    uint32_t *members = ldx_arena_alloc(ctx, &work->model.arena, count, sizeof *members);
    if (!members)
        return LDX_NO_MEMORY;
    uint64_t step = ldx_spreading_step(graph->count);
    for (size_t i = 0; i < count; i++)
        members[i] = (uint32_t)((graph->entry + i * step) % graph->count);
    for (size_t at = 1; at < work->choices.levels && count >= LEAST_LEVEL_NODES;
         at++, count /= shape.degree) {
        uint32_t entry, *links = ldx_arena_alloc(ctx, &work->model.arena,
                                                 count * ldx_link_words(&shape), sizeof *links);
        if (!links)
            return LDX_NO_MEMORY;
        ldx_link_input input = {graph->vectors, members, count, seed + at};
        LDX_TRY(ldx_graph_link(ctx, &shape, &input, links, &entry));
        work->levels[at] = (level){count, ldx_link_words(&shape), members, links};
    }
    return LDX_OK;
}

static ldx_status measure_links(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)ctx;
    (void)worker;
    const writing *work = payload;
    const ldx_kernel_table *kernels = ldx_kernels();
    const ldx_array *columns = work->columns;
    const size_t dimension = work->graph->shape.dimension;
    const int64_t *offsets = ldx_array_offsets(&columns[LINKS]);
    const uint32_t *nodes = LDX_BUFFER_ITEMS(&columns[NODES].values, const uint32_t);
    const uint32_t *links = LDX_BUFFER_ITEMS(&columns[LINKS].children->values, const uint32_t);
    float *distances = LDX_BUFFER_ITEMS(&columns[DISTANCES].children->values, float);
    size_t end = LDX_MIN((item + 1) * MEASURED_AT_ONCE, columns[NODES].length);
    for (size_t row = item * MEASURED_AT_ONCE; row < end; row++) {
        const float *vector = work->graph->vectors + nodes[row] * dimension;
        for (int64_t link = offsets[row]; link < offsets[row + 1]; link++) {
            const float *other = work->graph->vectors + links[link] * dimension;
            distances[link] = work->graph->shape.metric == LDX_METRIC_L2
                                  ? kernels->squared_distance(vector, other, dimension)
                                  : 1 - kernels->dot(vector, other, dimension);
        }
    }
    return LDX_OK;
}

static uint32_t member_of(const level *layer, size_t place) {
    return layer->members ? layer->members[place] : (uint32_t)place;
}

/* Fills the columns for some nodes, but for the distances themselves. */
static ldx_status gather_nodes(ldx_context *ctx, const level *layer, size_t first, size_t count,
                               ldx_array *columns) {
    ldx_array *items = columns[LINKS].children;
    LDX_TRY(ldx_buffer_resize(ctx, &columns[NODES].values, count * sizeof(uint32_t)));
    LDX_TRY(ldx_buffer_resize(ctx, &columns[LINKS].offsets, (count + 1) * sizeof(int64_t)));
    LDX_TRY(ldx_buffer_resize(ctx, &items->values, count * layer->link_words * sizeof(uint32_t)));
    size_t total = 0;
    for (size_t row = 0; row < count; row++) {
        const uint32_t *links = layer->links + (first + row) * layer->link_words;
        for (size_t i = 1; i <= links[0]; i++)
            LDX_BUFFER_ITEMS(&items->values, uint32_t)[total++] = member_of(layer, links[i]);
        LDX_BUFFER_ITEMS(&columns[NODES].values, uint32_t)[row] = member_of(layer, first + row);
        LDX_BUFFER_ITEMS(&columns[LINKS].offsets, int64_t)[row + 1] = (int64_t)total;
    }
    items->values.size = total * sizeof(uint32_t);
    items->length = columns[DISTANCES].children->length = total;
    columns[NODES].length = columns[LINKS].length = columns[DISTANCES].length = count;
    columns[DISTANCES].offsets.size = 0;
    LDX_TRY(ldx_buffer_append(ctx, &columns[DISTANCES].offsets, columns[LINKS].offsets.data,
                              columns[LINKS].offsets.size));
    return ldx_buffer_resize(ctx, &columns[DISTANCES].children->values, total * sizeof(float));
}

static ldx_status append_levels(ldx_context *ctx, void *payload, ldx_lance_writer *file) {
    writing *work = payload;
    for (size_t field = 0; field < FIELD_COUNT; field++)
        LDX_TRY(ldx_array_init(ctx, &work->columns[field], &fields[field].type));
    const size_t most = PIECE_BYTES / sizeof(uint32_t) / work->levels[0].link_words;
    for (const level *layer = work->levels; layer < work->levels + work->choices.levels; layer++) {
        for (size_t first = 0; first < layer->count; first += most) {
            size_t count = LDX_MIN(layer->count - first, most);
            LDX_TRY(gather_nodes(ctx, layer, first, count, work->columns));
            LDX_TRY(
                ldx_parallel_for(ctx, ldx_divide_up(count, MEASURED_AT_ONCE), measure_links, work));
            for (size_t field = 0; field < FIELD_COUNT; field++)
                LDX_TRY(ldx_lance_writer_append(ctx, file, field, &work->columns[field], 0, count));
        }
    }
    return LDX_OK;
}

/* Returns the rows of all levels. */
static uint64_t describe_levels(ldx_context *ctx, writing *work) {
    const ldx_hnsw_choices *choices = &work->choices;
    ldx_buffer_put_text(ctx, &work->description,
                        "{\"entry_point\":%" PRIu32 ",\"params\":{\"max_level\":%" PRIu64
                        ",\"m\":%" PRIu64 ",\"ef_construction\":%" PRIu64
                        ",\"prefetch_distance\":2},\"level_offsets\":[0",
                        work->graph->entry, choices->levels, choices->m, choices->build_width);
    uint64_t rows = 0;
    for (size_t at = 0; at < choices->levels; at++)
        ldx_buffer_put_text(ctx, &work->description, ",%" PRIu64, rows += work->levels[at].count);
    ldx_buffer_put_text(ctx, &work->description, "]}");
    return rows;
}

static ldx_status write_files(ldx_context *ctx, const ldx_index_spec *spec, writing *work,
                              ldx_new_index *output) {
    const ldx_graph *graph = work->graph;
    LDX_TRY(ldx_hnsw_choose(ctx, spec, &(ldx_graph_shape){0}, &work->choices));
    LDX_TRY(ldx_ivf_model_init(ctx, &work->choices.storage, &work->model));
    /* The centroid stays at zero. Nothing is routed by it, and stock Lance merges only segments
     * whose centroids are equal. */
    if (work->model.shape.coding == LDX_IVF_SQ) {
        work->model.lower[0] = work->rounding.low;
        work->model.upper[0] = work->rounding.high;
    }
    work->levels[0] = (level){graph->count, ldx_link_words(&graph->shape), NULL, graph->links};
    LDX_TRY(link_upper_levels(ctx, work, spec->seed));

    LDX_TRY(ldx_lance_ivf_codec.begin(ctx, &work->model, output, &work->sink));
    const size_t most = PIECE_BYTES / sizeof(float) / graph->shape.dimension;
    for (size_t first = 0; first < graph->count; first += most)
        LDX_TRY(append_vectors(ctx, work, first, LDX_MIN(graph->count - first, most)));
    uint64_t rows = describe_levels(ctx, work);
    LDX_TRY(ldx_buffer_status(ctx, &work->description));
    ldx_lance_sub_index levels = {LDX_HNSW_FAMILY,
                                  fields,
                                  FIELD_COUNT,
                                  LDX_HNSW_METADATA_KEY,
                                  (const char *)work->description.data,
                                  &rows,
                                  append_levels,
                                  work};
    return ldx_lance_ivf_finish(ctx, work->sink, &levels);
}

ldx_status ldx_hnsw_write(ldx_context *ctx, const ldx_index_spec *spec, const ldx_graph *graph,
                          ldx_graph_rounding rounding, ldx_new_index *output) {
    writing work = {.graph = graph, .rounding = rounding};
    ldx_status status = write_files(ctx, spec, &work, output);
    ldx_lance_ivf_codec.close_sink(work.sink);
    for (size_t field = 0; field < FIELD_COUNT; field++)
        ldx_array_release(&work.columns[field]);
    ldx_buffer_release(&work.packed);
    ldx_buffer_release(&work.description);
    ldx_ivf_rows_release(&work.rows);
    ldx_ivf_model_release(&work.model);
    return status;
}
