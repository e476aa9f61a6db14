#include "index/graph/hnsw.h"

#include "base/memory.h"
#include "index/cluster/outliers.h"
#include "index/graph/file_options.h"

/* Stock Lance's. */
enum { DEFAULT_M = 20, LEAST_M = 4, DEFAULT_LEVELS = 7, DEFAULT_BUILD_WIDTH = 150 };

static const char *const encoding_names[] = {
    [LDX_IVF_FLAT] = "flat", [LDX_IVF_SQ] = "sq", [LDX_IVF_PQ] = "pq", NULL};

static ldx_status choose_storage(ldx_context *ctx, const ldx_index_spec *spec,
                                 ldx_ivf_shape *storage) {
    size_t coding = LDX_IVF_SQ;
    LDX_TRY(ldx_options_choice(ctx, spec->options, "encoding", encoding_names, &coding));
    if (coding == LDX_IVF_PQ)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "lakedex searches IVF_HNSW_PQ but does not write it; build with -o "
                        "encoding=sq, and --replace if such an index exists");
    bool is_sq = coding == LDX_IVF_SQ;
    *storage = (ldx_ivf_shape){.coding = (uint32_t)coding,
                               .metric = spec->metric,
                               .dimension = (uint32_t)spec->dimension,
                               .lists = 1,
                               .bits = is_sq ? 8 : 0,
                               .bound_sets = is_sq};
    LDX_TRY(ldx_lance_ivf_codec.complete_shape(ctx, &spec->column->type, storage));
    return ldx_ivf_shape_check(ctx, storage);
}

ldx_status ldx_hnsw_choose(ldx_context *ctx, const ldx_index_spec *spec, ldx_graph_shape *shape,
                           ldx_hnsw_choices *choices) {
    const ldx_options *options = spec->options;
    *choices = (ldx_hnsw_choices){.m = DEFAULT_M, .levels = DEFAULT_LEVELS};
    LDX_TRY(ldx_options_integer(ctx, options, "m", LEAST_M, LDX_HNSW_MOST_M, &choices->m));
    shape->degree = 2 * choices->m;
    shape->alpha = 1.2f;
    /* Lance's own name wins: `degree` may have come from the index that is there. */
    LDX_TRY(ldx_graph_options_read(ctx, options, 2 * LEAST_M, 2 * LDX_HNSW_MOST_M, shape));
    if (ldx_options_get(options, "m"))
        shape->degree = 2 * choices->m;
    if (shape->degree % 2 != 0)
        return ldx_fail(ctx, LDX_INVALID, "hnsw's degree is twice Lance's m, so it cannot be %zu",
                        shape->degree);
    choices->m = shape->degree / 2;
    choices->build_width = LDX_MAX(DEFAULT_BUILD_WIDTH, choices->m);
    LDX_TRY(ldx_options_integer(ctx, options, "ef_construction", choices->m, INT32_MAX,
                                &choices->build_width));
    LDX_TRY(
        ldx_options_integer(ctx, options, "max_level", 1, LDX_HNSW_MOST_LEVELS, &choices->levels));
    return choose_storage(ctx, spec, &choices->storage);
}

ldx_status ldx_hnsw_describe(ldx_context *ctx, const ldx_hnsw_choices *choices, float alpha,
                             ldx_options *options) {
    LDX_TRY(ldx_graph_options_write(ctx, 2 * choices->m, alpha, options));
    LDX_TRY(
        ldx_options_set(ctx, options, "encoding", "%s", encoding_names[choices->storage.coding]));
    LDX_TRY(ldx_options_set(ctx, options, "ef_construction", "%" PRIu64, choices->build_width));
    return ldx_options_set(ctx, options, "max_level", "%" PRIu64, choices->levels);
}

static ldx_status complete_shape(ldx_context *ctx, const ldx_index_spec *spec,
                                 ldx_graph_shape *shape, ldx_options *complete) {
    static const char *const known[] = {"degree",          "m",         "alpha", "encoding",
                                        "ef_construction", "max_level", NULL};
    ldx_hnsw_choices choices;
    LDX_TRY(ldx_options_check(ctx, spec->options, known));
    LDX_TRY(ldx_hnsw_choose(ctx, spec, shape, &choices));
    return complete ? ldx_hnsw_describe(ctx, &choices, shape->alpha, complete) : LDX_OK;
}

static ldx_status estimate(ldx_context *ctx, const ldx_index_spec *spec,
                           const ldx_graph_shape *shape, uint64_t rows, ldx_graph_cost *cost) {
    enum { BYTES_BESIDE_ROW = 32, BYTES_FOR_A_LINK = 8, BUFFER_BYTES = 10 * LDX_LANCE_PAGE_BYTES };
    ldx_hnsw_choices choices;
    LDX_TRY(ldx_hnsw_choose(ctx, spec, &(ldx_graph_shape){0}, &choices));
    ldx_lance_column columns[LDX_LANCE_MOST_COLUMNS];
    ldx_lance_columns(&choices.storage, (ldx_lance_layout){0}, columns);
    cost->file_bytes =
        rows * (columns[0].row_bytes + shape->degree * BYTES_FOR_A_LINK + BYTES_BESIDE_ROW);
    /* The upper levels' links: a share of 1/m of the nodes has m each. Linking so few nodes takes
     * less than linking level 0 has just given back. */
    cost->memory = rows * 3 * sizeof(uint32_t) + BUFFER_BYTES;
    return LDX_OK;
}

/* All values share one range. An outlier's codes stop at its ends, since widening it would blur
 * every other row. */
static ldx_status fit_range(ldx_context *ctx, const ldx_graph *graph,
                            ldx_graph_rounding *rounding) {
    size_t dimension = graph->shape.dimension;
    float *centre = ldx_alloc(ctx, 2 * dimension + graph->count, sizeof *centre);
    if (!centre)
        return LDX_NO_MEMORY;
    float *centred = centre + dimension, *sizes = centred + dimension;
    ldx_find_centre(graph->vectors, graph->count, dimension, centre);
    for (size_t row = 0; row < graph->count; row++)
        sizes[row] = ldx_kernels()->scale_subtract(graph->vectors + row * dimension, 1, centre,
                                                   dimension, centred);
    float fence = ldx_outlier_fence(sizes, graph->count), low = INFINITY, high = -INFINITY;
    for (size_t row = 0; row < graph->count; row++) {
        const float *vector = graph->vectors + row * dimension;
        for (size_t i = 0; sizes[row] <= fence && i < dimension; i++) {
            if (vector[i] < low || vector[i] > high) {
                low = fminf(low, vector[i]);
                high = fmaxf(high, vector[i]);
            }
        }
    }
    ldx_free(centre);
    *rounding = (ldx_graph_rounding){.low = low, .high = high, .step = (high - low) / 255};
    rounding->place = ldx_sq_place_in_range(low, high);
    return LDX_OK;
}

static ldx_status choose_rounding(ldx_context *ctx, const ldx_index_spec *spec,
                                  const ldx_graph *graph, ldx_graph_rounding *rounding) {
    ldx_ivf_shape storage;
    LDX_TRY(choose_storage(ctx, spec, &storage));
    if (storage.coding == LDX_IVF_SQ)
        return graph->count > 0 ? fit_range(ctx, graph, rounding) : LDX_OK;
    rounding->to_half = storage.element_bytes == 2;
    return LDX_OK;
}

const ldx_graph_codec ldx_hnsw_codec = {
    .dialect = "lance",
    .writes_empty_segments = true,
    .exact_encoding = "flat",
    .complete_shape = complete_shape,
    .estimate = estimate,
    .choose_rounding = choose_rounding,
    .write = ldx_hnsw_write,
    .open = ldx_hnsw_open,
    .read = ldx_hnsw_read,
    .verify = ldx_hnsw_verify,
    .close = ldx_hnsw_close,
};
