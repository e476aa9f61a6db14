/* The graph types' checks and sizes, and a segment's build: read, link, write, calibrate. */
#include "index/graph/kinds.h"

#include "base/call.h"
#include "index/cluster/sample.h"
#include "index/graph/calibrate.h"
#include "index/graph/diskann.h"
#include "index/graph/segment.h"

#include <string.h>

/* A small sample's neighbours lie farther apart than the table's, and are easier to tell apart. */
static const double LEAST_SAMPLE_RECALL = 0.98;

static const ldx_graph_codec *codec_of(const ldx_kind *kind) {
    return kind == &ldx_hnsw_kind ? &ldx_hnsw_codec : &ldx_diskann_codec;
}

static ldx_status read_shape(ldx_context *ctx, const ldx_index_spec *spec, ldx_graph_shape *shape,
                             ldx_options *complete) {
    *shape = (ldx_graph_shape){spec->metric, spec->dimension};
    return codec_of(spec->kind)->complete_shape(ctx, spec, shape, complete);
}

static ldx_status configure(ldx_context *ctx, const ldx_index_spec *spec, ldx_options *complete) {
    if (spec->kind->only_dialect && strcmp(spec->dialect, spec->kind->only_dialect) != 0)
        return ldx_fail(
            ctx, LDX_UNSUPPORTED,
            "hnsw is stored only in a Lance dataset's own manifest; use --type diskann, "
            "which is the same graph in another file format");
    LDX_TRY(ldx_check_vector_column(ctx, spec, LDX_GRAPH_MOST_DIMENSIONS));
    ldx_graph_shape shape;
    return read_shape(ctx, spec, &shape, complete);
}

static ldx_status estimate(ldx_context *ctx, const ldx_index_spec *spec, uint64_t rows,
                           ldx_estimate *made) {
    ldx_graph_shape shape;
    ldx_graph_cost cost;
    LDX_TRY(read_shape(ctx, spec, &shape, NULL));
    LDX_TRY(codec_of(spec->kind)->estimate(ctx, spec, &shape, rows, &cost));
    *made = (ldx_estimate){cost.file_bytes,
                           ldx_graph_bytes(&shape, rows) + LDX_SCAN_THREAD_BYTES +
                               LDX_MAX(ldx_graph_link_bytes(&shape, rows), cost.memory)};
    return LDX_OK;
}

typedef struct sampler {
    const ldx_index_spec *spec;
    ldx_buffer vectors;
} sampler;

static ldx_status keep_sample(ldx_context *ctx, void *payload, const ldx_batch *batch,
                              size_t worker) {
    (void)worker;
    sampler *self = payload;
    ldx_ready_vectors(self->spec->metric, self->spec->dimension, batch);
    return ldx_buffer_append(ctx, &self->vectors, batch->vectors,
                             batch->count * self->spec->dimension * sizeof(float));
}

static ldx_status fit_codes(ldx_context *ctx, const ldx_index_spec *spec, ldx_source *sample,
                            ldx_options *given) {
    const char *named = ldx_options_get(given, "encoding");
    if ((named && strcmp(named, "auto") != 0) || ldx_options_get(given, "preset"))
        return LDX_OK;
    const ldx_graph_codec *codec = codec_of(spec->kind);
    sampler self = {.spec = spec};
    ldx_graph_rounding rounding = {0};
    ldx_code_recall recall;
    ldx_status status = sample->scan(ctx, sample, LDX_SCAN_IN_ORDER, keep_sample, &self);
    ldx_graph rows = {.shape = {spec->metric, spec->dimension},
                      .count = LDX_BUFFER_COUNT(&self.vectors, float) / spec->dimension,
                      .vectors = LDX_BUFFER_ITEMS(&self.vectors, float)};
    if (status == LDX_OK)
        status = codec->choose_rounding(ctx, spec, &rows, &rounding);
    if (status == LDX_OK)
        status = ldx_graph_calibrate(ctx, &rows, rounding, spec->seed, &recall);
    if (status == LDX_OK && ldx_code_recall_at(&recall, 10) < LEAST_SAMPLE_RECALL)
        status = ldx_options_set(ctx, given, "encoding", "%s", codec->exact_encoding);
    ldx_buffer_release(&self.vectors);
    return status;
}

typedef struct builder {
    const ldx_index_spec *spec;
    const ldx_graph_codec *codec;
    ldx_graph graph;
    const ldx_id_map *map;
    size_t *run_slots; /* of the first row of each of the map's runs */
    uint64_t *ids;
    float *vectors;
    ldx_arena arena;
} builder;

/* A row's rank in the table's order, so that it does not matter which batch comes first. */
static size_t slot_of(const builder *self, uint64_t id) {
    size_t low = 0, high;
    const ldx_id_run *runs = ldx_id_map_runs(self->map, &high);
    uint64_t position = ldx_id_map_position(self->map, id);
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(runs[middle].position <= position ? &low : &high) = middle;
    }
    return self->run_slots[low] + (position - runs[low].position);
}

static ldx_status keep_batch(ldx_context *ctx, void *payload, const ldx_batch *batch,
                             size_t worker) {
    (void)ctx, (void)worker;
    const builder *self = payload;
    size_t dimension = self->spec->dimension;
    ldx_ready_vectors(self->spec->metric, dimension, batch);
    for (size_t row = 0; row < batch->count; row++) {
        size_t slot = slot_of(self, batch->ids[row]);
        self->ids[slot] = batch->ids[row];
        memcpy(self->vectors + slot * dimension, batch->vectors + row * dimension,
               dimension * sizeof(float));
    }
    return LDX_OK;
}

static ldx_status read_rows(ldx_context *ctx, builder *self, ldx_source *source) {
    size_t slots = self->map->rows, dimension = self->spec->dimension, run_count;
    if (slots > INT32_MAX)
        return ldx_fail(ctx, LDX_INVALID, "%zu rows are too many for one graph; lower --shard-rows",
                        slots);
    const ldx_id_run *runs = ldx_id_map_runs(self->map, &run_count);
    self->run_slots = ldx_arena_alloc(ctx, &self->arena, run_count + 1, sizeof *self->run_slots);
    self->ids = ldx_arena_alloc(ctx, &self->arena, slots, sizeof *self->ids);
    self->vectors = ldx_arena_alloc_aligned(ctx, &self->arena, slots, dimension * sizeof(float));
    if (!self->run_slots || !self->ids || !self->vectors)
        return LDX_NO_MEMORY;
    for (size_t run = 0; run < run_count; run++)
        self->run_slots[run + 1] = self->run_slots[run] + runs[run].count;
    memset(self->ids, 0xFF, slots * sizeof *self->ids);
    size_t workers = ldx_scan_workers(ctx, ldx_graph_bytes(&self->graph.shape, slots), 0);
    LDX_TRY(source->scan(ctx, source, workers, keep_batch, self));
    for (size_t slot = 0, *count = &self->graph.count; slot < slots; slot++) {
        if (self->ids[slot] == LDX_NO_ROW)
            continue;
        if (*count < slot)
            memcpy(self->vectors + *count * dimension, self->vectors + slot * dimension,
                   dimension * sizeof(float));
        self->ids[(*count)++] = self->ids[slot];
    }
    self->graph.ids = self->ids;
    self->graph.vectors = self->vectors;
    return LDX_OK;
}

static ldx_status run(ldx_context *ctx, builder *self, ldx_source *source, ldx_new_index *output) {
    ldx_graph *graph = &self->graph;
    LDX_TRY(read_shape(ctx, self->spec, &graph->shape, NULL));
    source->defers_progress = true;
    LDX_TRY(read_rows(ctx, self, source));
    if (graph->count == 0 && !self->codec->writes_empty_segments)
        return ldx_progress_advance(ctx, source->rows);
    uint64_t linking_share = source->rows * 3 / 4;
    uint32_t *links = ldx_arena_alloc(ctx, &self->arena, graph->count,
                                      ldx_link_words(&graph->shape) * sizeof *links);
    if (!(graph->links = links))
        return LDX_NO_MEMORY;
    ldx_link_input input = {graph->vectors, NULL, graph->count, self->spec->seed, linking_share};
    LDX_TRY(ldx_graph_link(ctx, &graph->shape, &input, links, &graph->entry));
    ldx_graph_rounding rounding = {0};
    ldx_code_recall recall;
    LDX_TRY(self->codec->choose_rounding(ctx, self->spec, graph, &rounding));
    LDX_TRY(self->codec->write(ctx, self->spec, graph, rounding, output));
    LDX_TRY(ldx_graph_calibrate(ctx, graph, rounding, self->spec->seed, &recall));
    LDX_TRY(ldx_progress_advance(ctx, source->rows - linking_share));
    return ldx_code_recall_write(ctx, &recall, &output->notes);
}

static ldx_status build(ldx_context *ctx, const ldx_index_spec *spec, ldx_bytes model,
                        ldx_source *source, ldx_new_index *output) {
    (void)model;
    builder self = {spec, codec_of(spec->kind), .map = output->ids};
    ldx_status status = run(ctx, &self, source, output);
    ldx_arena_release(&self.arena);
    return status;
}

static ldx_status open_segment(ldx_context *ctx, const ldx_kind *kind,
                               const ldx_stored_index *stored, ldx_index **index) {
    return ldx_graph_segment_open(ctx, kind, codec_of(kind), stored, index);
}

static const ldx_vector_search graph_search = {
    .effort_option = "l_search", .stops_itself = true, .search = ldx_graph_search};

#define GRAPH_KIND(type_name, dialect, widest)                                                     \
    {                                                                                              \
        .name = (type_name), .only_dialect = (dialect), .vector = &graph_search,                   \
        .stock_dimensions = (widest), .configure = configure, .fit_codes = fit_codes,              \
        .estimate = estimate, .build = build, .open = open_segment,                                \
        .close = ldx_graph_segment_close, .verify = ldx_graph_verify, .warm = ldx_graph_warm       \
    }

const ldx_kind ldx_diskann_kind = GRAPH_KIND("diskann", NULL, LDX_DISKANN_STOCK_DIMENSIONS);
const ldx_kind ldx_hnsw_kind = GRAPH_KIND("hnsw", "lance", 0);
