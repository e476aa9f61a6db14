/* The IVF types' options and sizes, and their entry points. */
#include "index/ivf/ivf.h"

#include "index/bits.h"
#include "index/cluster/codebooks.h"
#include "index/ivf/build.h"
#include "index/ivf/crowding.h"
#include "index/ivf/reuse.h"
#include "index/ivf/search.h"
#include "index/ivf/segment.h"
#include "index/ivf/warm.h"

#include <string.h>

enum {
    DEFAULT_RQ_BITS = 7, /* the fewest that reach a recall of 0.98 without refinement */
    SAMPLE_ROWS_PER_LIST = 64,
    LEAST_SAMPLE_ROWS_PER_LIST = 24,
    LEAST_SAMPLE_ROWS = 4096,
    AMPLE_SAMPLE_ROWS = LDX_CODEBOOK_TRAINING_ROWS,
    /* Keeps training inside --memory 256M. A table that is too large for that takes more. */
    SAMPLE_BYTES = 104 << 20,
    TABLE_ROWS_A_SAMPLED_ROW = 64
};

static ldx_ivf_coding coding_of(const ldx_kind *kind) {
    return kind == &ldx_ivf_flat_kind ? LDX_IVF_FLAT
           : kind == &ldx_ivf_sq_kind ? LDX_IVF_SQ
           : kind == &ldx_ivf_pq_kind ? LDX_IVF_PQ
                                      : LDX_IVF_RQ;
}

static uint64_t most_sample_rows(size_t dimension) {
    return SAMPLE_BYTES / (dimension + LDX_SAMPLE_BYTES_BESIDE_ROW);
}

/* What training holds for each list: its least sample, and its centroid as floats in a few forms.
 */
static size_t training_bytes_a_list(size_t dimension) {
    return LEAST_SAMPLE_ROWS_PER_LIST * (dimension + LDX_SAMPLE_BYTES_BESIDE_ROW) +
           10 * dimension * sizeof(float);
}

/* The power of two nearest twice the root of the rows, unless training could not hold so many. */
static uint64_t choose_lists(const ldx_context *ctx, const ldx_ivf_codec *codec,
                             const ldx_ivf_shape *shape, uint64_t rows) {
    uint64_t always = most_sample_rows(shape->dimension) / LEAST_SAMPLE_ROWS_PER_LIST;
    uint64_t if_large =
        LDX_MIN(rows / TABLE_ROWS_A_SAMPLED_ROW / LEAST_SAMPLE_ROWS_PER_LIST,
                ldx_working_budget(ctx) / 4 * 3 / training_bytes_a_list(shape->dimension));
    uint64_t most = LDX_MIN(LDX_MAX(always, if_large), LDX_IVF_MOST_LISTS), lists = 1;
    while (lists * lists < 2 * rows && 2 * lists <= most)
        lists *= 2;
    return LDX_MIN(lists, rows / codec->least_list_rows[shape->coding]);
}

static uint64_t sample_rows(const ldx_ivf_shape *shape) {
    uint64_t lists = shape->lists;
    /* Few lists cost little to train, so they get more rows each. */
    uint64_t least =
        shape->coding == LDX_IVF_PQ
            ? AMPLE_SAMPLE_ROWS
            : LDX_MIN(LEAST_SAMPLE_ROWS + 2 * lists * SAMPLE_ROWS_PER_LIST, AMPLE_SAMPLE_ROWS);
    uint64_t wanted =
        LDX_MIN(LDX_MAX(lists * SAMPLE_ROWS_PER_LIST, least), most_sample_rows(shape->dimension));
    return LDX_MAX(wanted, lists * LEAST_SAMPLE_ROWS_PER_LIST);
}

static ldx_status read_pq_options(ldx_context *ctx, const ldx_index_spec *spec,
                                  ldx_ivf_shape *shape) {
    uint64_t bits = 8, width = 4;
    while (spec->dimension % width != 0)
        width--;
    uint64_t subspaces = spec->dimension / width;
    LDX_TRY(ldx_options_integer(ctx, spec->options, "m", 1, spec->dimension, &subspaces));
    LDX_TRY(ldx_options_integer(ctx, spec->options, "bits", 4, 8, &bits));
    if (spec->dimension % subspaces != 0)
        return ldx_fail(ctx, LDX_INVALID,
                        "m must divide the dimension, %zu, which %" PRIu64 " does not",
                        spec->dimension, subspaces);
    if (bits != 8 && (bits != 4 || subspaces % 2 != 0))
        return ldx_fail(ctx, LDX_INVALID, "ivf-pq takes 8 bits, or 4 with an even m");
    shape->bits = (uint32_t)bits;
    shape->subspaces = (uint32_t)subspaces;
    return LDX_OK;
}

static bool chooses_lists(const ldx_options *options) {
    const char *lists = ldx_options_get(options, "nlist");
    return !lists || strcmp(lists, "auto") == 0;
}

/* The shape of a model for `rows` rows, in the conventions of the spec's dialect. */
static ldx_status read_shape(ldx_context *ctx, const ldx_index_spec *spec, uint64_t rows,
                             const ldx_ivf_codec **codec, ldx_ivf_shape *shape) {
    *shape = (ldx_ivf_shape){.coding = coding_of(spec->kind),
                             .metric = spec->metric,
                             .dimension = (uint32_t)spec->dimension *
                                          (spec->metric == LDX_METRIC_HAMMING ? 8 : 1)};
    LDX_TRY(ldx_ivf_codec_find(ctx, spec->dialect, codec));
    uint64_t lists = choose_lists(ctx, *codec, shape, rows), bits = DEFAULT_RQ_BITS;
    if (!chooses_lists(spec->options))
        LDX_TRY(ldx_options_integer(ctx, spec->options, "nlist", 1, LDX_IVF_MOST_LISTS, &lists));
    shape->lists = (uint32_t)LDX_MAX(LDX_MIN(lists, rows), 1);
    if (shape->coding == LDX_IVF_PQ) {
        LDX_TRY(read_pq_options(ctx, spec, shape));
    } else if (shape->coding != LDX_IVF_FLAT) {
        bool is_sq = shape->coding == LDX_IVF_SQ;
        LDX_TRY(ldx_options_integer(ctx, spec->options, "bits", is_sq ? 8 : 1, 8, &bits));
        shape->bits = is_sq ? 8 : (uint32_t)bits;
        shape->bound_sets = is_sq;
    }
    return (*codec)->complete_shape(ctx, &spec->column->type, shape);
}

static ldx_status configure(ldx_context *ctx, const ldx_index_spec *spec, ldx_options *complete) {
    static const char *const known[][4] = {[LDX_IVF_FLAT] = {"nlist"},
                                           [LDX_IVF_SQ] = {"nlist", "bits"},
                                           [LDX_IVF_PQ] = {"nlist", "bits", "m"},
                                           [LDX_IVF_RQ] = {"nlist", "bits"}};
    LDX_TRY(ldx_check_vector_column(
        ctx, spec, LDX_IVF_MOST_DIMENSIONS / (spec->metric == LDX_METRIC_HAMMING ? 8 : 1)));
    const ldx_ivf_codec *codec;
    ldx_ivf_shape shape;
    LDX_TRY(ldx_options_check(ctx, spec->options, known[coding_of(spec->kind)]));
    LDX_TRY(read_shape(ctx, spec, LDX_IVF_MOST_LISTS, &codec, &shape));
    if (chooses_lists(spec->options))
        LDX_TRY(ldx_options_set(ctx, complete, "nlist", "auto"));
    else
        LDX_TRY(ldx_options_set(ctx, complete, "nlist", "%" PRIu32, shape.lists));
    return ldx_ivf_describe_codes(ctx, &shape, complete);
}

static ldx_status estimate(ldx_context *ctx, const ldx_index_spec *spec, uint64_t rows,
                           ldx_estimate *made) {
    const ldx_ivf_codec *codec;
    ldx_ivf_shape shape;
    LDX_TRY(read_shape(ctx, spec, rows, &codec, &shape));
    size_t record_bytes = ldx_ivf_record_bytes(&shape);
    size_t stored = shape.bits                           ? record_bytes * shape.bits / 8
                    : spec->metric == LDX_METRIC_HAMMING ? record_bytes
                                                         : record_bytes * shape.element_bytes / 4;
    /* The id, and what of RQ's factors the line above scaled down. */
    made->file_bytes = 3 * ldx_ivf_model_bytes(&shape) +
                       rows * (stored + 8 + (shape.coding == LDX_IVF_RQ ? 20 : 0));
    made->sample_rows = LDX_MAX(LDX_MIN(sample_rows(&shape), rows), 1);
    size_t training =
        made->sample_rows * (shape.dimension + LDX_SAMPLE_BYTES_BESIDE_ROW) * 33 / 32 +
        3 * ldx_ivf_model_bytes(&shape) + 3 * sizeof(float) * LDX_SAMPLE_QUERIES * shape.dimension +
        LDX_SCAN_THREAD_BYTES;
    made->least_memory = LDX_MAX(training, ldx_ivf_build_least_bytes(&shape, rows));
    made->shard_rows = 0;
    return LDX_OK;
}

/* The rows in the model's coordinates. `bits` is room for a source that gives them. */
static ldx_source *in_coordinates(const ldx_index_spec *spec, ldx_source *rows,
                                  ldx_bit_source *bits) {
    *bits = ldx_bit_source_over(rows, spec->dimension);
    return spec->metric == LDX_METRIC_HAMMING ? &bits->source : rows;
}

static ldx_status train(ldx_context *ctx, const ldx_index_spec *spec, uint64_t rows,
                        ldx_source *sample, ldx_buffer *model) {
    const ldx_ivf_codec *codec;
    ldx_ivf_shape shape;
    LDX_TRY(read_shape(ctx, spec, rows, &codec, &shape));
    ldx_shared_model shared = {0};
    ldx_bit_source bits;
    ldx_status status = ldx_shared_model_train(ctx, shape, in_coordinates(spec, sample, &bits),
                                               sample_rows(&shape), spec->seed, &shared);
    if (status == LDX_OK && shared.model.centroids)
        status = ldx_shared_model_write(ctx, &shared, model);
    ldx_ivf_model_release(&shared.model);
    return status;
}

static ldx_status reuse_model(ldx_context *ctx, const ldx_index_spec *spec, ldx_index *present,
                              ldx_source *present_sample, ldx_source *new_sample,
                              ldx_buffer *model) {
    const ldx_ivf_codec *codec;
    ldx_ivf_shape shape;
    LDX_TRY(read_shape(ctx, spec, LDX_IVF_MOST_LISTS, &codec, &shape));
    ldx_bit_source bits[2];
    return ldx_ivf_reuse_model(ctx, shape, (const ldx_ivf_segment *)present,
                               in_coordinates(spec, present_sample, bits),
                               in_coordinates(spec, new_sample, bits + 1), model);
}

static ldx_status find_model(ldx_context *ctx, const ldx_index_spec *spec, ldx_ivf_shape shape,
                             ldx_bytes model, ldx_source *source, ldx_shared_model *shared) {
    if (model.size > 0) {
        LDX_TRY(ldx_shared_model_read(ctx, model, shared));
        shape.lists = shared->model.shape.lists;
        if (memcmp(&shape, &shared->model.shape, sizeof shape) != 0)
            return ldx_fail(ctx, LDX_INVALID,
                            "the plan's model does not fit its options; plan the build again");
        return LDX_OK;
    }
    LDX_TRY(ldx_shared_model_train(ctx, shape, source, sample_rows(&shape), spec->seed, shared));
    /* A format may want files even for rows that have no vector. */
    shape.lists = 1;
    return shared->model.centroids ? LDX_OK : ldx_shared_model_init(ctx, &shape, 0, shared);
}

static ldx_status build(ldx_context *ctx, const ldx_index_spec *spec, ldx_bytes model,
                        ldx_source *source, ldx_new_index *output) {
    const ldx_ivf_codec *codec;
    ldx_ivf_shape shape;
    LDX_TRY(read_shape(ctx, spec, source->rows, &codec, &shape));
    ldx_shared_model shared = {0};
    ldx_bit_source bits;
    source = in_coordinates(spec, source, &bits);
    ldx_status status = find_model(ctx, spec, shape, model, source, &shared);
    if (shape.coding == LDX_IVF_FLAT) /* there are no codes to try */
        shared.query_count = 0;
    if (status == LDX_OK)
        status = ldx_ivf_build(ctx, codec, &shared, source, output);
    ldx_ivf_model_release(&shared.model);
    return status;
}

static ldx_status open_segment(ldx_context *ctx, const ldx_kind *kind,
                               const ldx_stored_index *stored, ldx_index **index) {
    return ldx_ivf_segment_open(ctx, kind, coding_of(kind), stored, index);
}

static const ldx_vector_search ivf_search = {
    .effort_option = "nprobe", .stops_itself = true, .search = ldx_ivf_search};

#define IVF_KIND(type_name, bits)                                                                  \
    {                                                                                              \
        .name = (type_name), .vector = &ivf_search, .takes_bits = (bits), .configure = configure,  \
        .estimate = estimate, .train = train, .reuse_model = reuse_model,                          \
        .is_crowded = ldx_ivf_is_crowded, .build = build, .merge = ldx_ivf_merge,                  \
        .open = open_segment, .close = ldx_ivf_segment_close, .verify = ldx_ivf_verify,            \
        .warm = ldx_ivf_warm                                                                       \
    }

const ldx_kind ldx_ivf_flat_kind = IVF_KIND("ivf-flat", true);
const ldx_kind ldx_ivf_sq_kind = IVF_KIND("ivf-sq", false);
const ldx_kind ldx_ivf_pq_kind = IVF_KIND("ivf-pq", false);
const ldx_kind ldx_ivf_rq_kind = IVF_KIND("ivf-rq", false);
