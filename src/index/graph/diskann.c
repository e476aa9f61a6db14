#include "index/graph/diskann.h"

#include "index/graph/file_options.h"
#include "simd/kernels.h"

#include <math.h>

_Static_assert(sizeof(ldx_diskann_header) == 256, "the header is the file's bytes");

enum {
    REQUIRED_FLAGS = 1 << 0 | 1 << 2 | 1 << 3 | 1 << 4,
    CODEBOOK_MAGIC = 0x31515044,
    STOCK_BUILD_WIDTH = 100
};

static const char *const layout_names[] = {"compact", "interleaved", "auto", NULL};
static const char *const encoding_names[] = {"auto", "f32", "f16", NULL};

static ldx_diskann_section section_after(ldx_diskann_section before, uint64_t length) {
    return (ldx_diskann_section){before.offset + before.length, length};
}

void ldx_diskann_lay_out(ldx_diskann_header *header, size_t id_width, uint64_t page_count) {
    const uint64_t count = header->count;
    bool is_interleaved = header->flags & LDX_DISKANN_INTERLEAVED;
    header->magic = LDX_DISKANN_MAGIC;
    header->version = LDX_DISKANN_VERSION;
    header->header_bytes = sizeof *header;
    header->flags =
        REQUIRED_FLAGS | (is_interleaved ? LDX_DISKANN_INTERLEAVED : LDX_DISKANN_COMPACT);
    header->page_bytes = LDX_DISKANN_PAGE_BYTES;
    header->locator_bytes = 2 * sizeof(uint16_t);
    header->locator_encoding = 3;
    header->vector_bytes = header->dimension * (header->encoding == LDX_DISKANN_F16 ? 2 : 4);
    header->section_count = 7;
    header->codebooks = (ldx_diskann_section){
        LDX_DISKANN_PAGE_BYTES, sizeof(ldx_diskann_codebook_header) +
                                    (header->subspaces + 1) * sizeof(uint32_t) +
                                    (header->dimension * sizeof(float) << header->bits)};
    header->ids = section_after(header->codebooks,
                                sizeof(ldx_diskann_id_header) + ldx_divide_up(count * id_width, 8));
    header->codes = section_after(header->ids, count * ldx_diskann_code_bytes(header));
    header->id_order = section_after(header->codes, count * sizeof(uint32_t));
    header->locators = section_after(
        header->id_order, ldx_divide_up(count, LDX_DISKANN_BLOCK_NODES) * sizeof(uint64_t) +
                              count * header->locator_bytes);
    header->pages = section_after(header->locators, page_count * LDX_DISKANN_PAGE_BYTES);
    header->pages.offset = ldx_round_up(header->pages.offset, LDX_DISKANN_PAGE_BYTES);
    header->vectors =
        section_after(header->pages, is_interleaved ? 0 : count * header->vector_bytes);
    header->file_bytes = header->vectors.offset + header->vectors.length;
}

ldx_diskann_codebook_header ldx_diskann_codebook_header_of(const ldx_diskann_header *header) {
    return (ldx_diskann_codebook_header){CODEBOOK_MAGIC,       1,
                                         header->dimension,    header->subspaces,
                                         header->bits,         1u << header->bits,
                                         header->subspaces + 1};
}

static ldx_status choose_graph(ldx_context *ctx, const ldx_options *options, ldx_graph_shape *shape,
                               ldx_diskann_header *header) {
    static const char *const preset_names[] = {"balanced", "fast_build", "high_recall", NULL};
    static const struct {
        size_t degree;
        float alpha;
        uint32_t encoding;
    } presets[] = {
        {64, 1.2f, LDX_DISKANN_F16}, {48, 1.15f, LDX_DISKANN_F16}, {96, 1.2f, LDX_DISKANN_F32}};
    size_t preset = 0, encoding = 0, layout = 0;
    LDX_TRY(ldx_options_choice(ctx, options, "preset", preset_names, &preset));
    LDX_TRY(ldx_options_choice(ctx, options, "encoding", encoding_names, &encoding));
    LDX_TRY(ldx_options_choice(ctx, options, "layout", layout_names, &layout));
    shape->degree = presets[preset].degree;
    shape->alpha = presets[preset].alpha;
    LDX_TRY(ldx_graph_options_read(ctx, options, LDX_GRAPH_LEAST_DEGREE, LDX_DISKANN_MOST_DEGREE,
                                   shape));
    header->degree = (uint32_t)shape->degree;
    header->alpha = shape->alpha;
    header->build_width = LDX_MAX(header->degree, STOCK_BUILD_WIDTH);
    header->encoding = encoding ? (uint32_t)encoding : presets[preset].encoding;
    header->flags = layout == 1 ? LDX_DISKANN_INTERLEAVED : LDX_DISKANN_COMPACT;
    return LDX_OK;
}

static ldx_status choose_codes(ldx_context *ctx, const ldx_options *options,
                               ldx_diskann_header *header) {
    uint64_t bits = 8;
    double ratio = 0.0625;
    LDX_TRY(ldx_options_integer(ctx, options, "bits", 4, 8, &bits));
    if (bits != 4 && bits != 8)
        return ldx_fail(ctx, LDX_INVALID, "diskann takes 4 or 8 bits, not %" PRIu64, bits);
    LDX_TRY(ldx_options_number(ctx, options, "code_ratio", 0, (double)bits / 32, &ratio));
    uint64_t subspaces = (uint64_t)fmax(round(ratio * 32 * header->dimension / (double)bits), 1);
    LDX_TRY(ldx_options_integer(ctx, options, "m", 1, header->dimension, &subspaces));
    header->bits = (uint32_t)bits;
    header->subspaces = (uint32_t)subspaces;
    return LDX_OK;
}

ldx_status ldx_diskann_choose(ldx_context *ctx, const ldx_index_spec *spec, ldx_graph_shape *shape,
                              ldx_diskann_header *header) {
    static const uint32_t metrics[] = {[LDX_METRIC_L2] = LDX_DISKANN_L2,
                                       [LDX_METRIC_COSINE] = LDX_DISKANN_COSINE,
                                       [LDX_METRIC_DOT] = LDX_DISKANN_DOT};
    *header = (ldx_diskann_header){.dimension = (uint32_t)spec->dimension,
                                   .metric = metrics[spec->metric],
                                   .seed = spec->seed};
    LDX_TRY(choose_graph(ctx, spec->options, shape, header));
    LDX_TRY(choose_codes(ctx, spec->options, header));
    ldx_diskann_lay_out(header, 0, 0);
    size_t record_bytes = ldx_diskann_prefix_bytes(header) + header->degree * sizeof(uint32_t);
    if (record_bytes > LDX_DISKANN_PAGE_BYTES)
        return ldx_fail(ctx, LDX_INVALID,
                        "the interleaved layout keeps a vector and its links in a page of 4096 "
                        "bytes, but they take %zu; use -o layout=compact",
                        record_bytes);
    return LDX_OK;
}

ldx_status ldx_diskann_describe(ldx_context *ctx, const ldx_diskann_header *header,
                                ldx_options *options) {
    LDX_TRY(ldx_graph_options_write(ctx, header->degree, header->alpha, options));
    LDX_TRY(ldx_options_set(ctx, options, "encoding", "%s", encoding_names[header->encoding]));
    LDX_TRY(ldx_options_set(ctx, options, "layout", "%s",
                            layout_names[ldx_diskann_prefix_bytes(header) > 0]));
    LDX_TRY(ldx_options_set(ctx, options, "bits", "%" PRIu32, header->bits));
    return ldx_options_set(ctx, options, "m", "%" PRIu32, header->subspaces);
}

static ldx_status complete_shape(ldx_context *ctx, const ldx_index_spec *spec,
                                 ldx_graph_shape *shape, ldx_options *complete) {
    /* The last three tune the stock builder's searches, and this builder makes none. */
    static const char *const known[] = {"preset",
                                        "degree",
                                        "alpha",
                                        "encoding",
                                        "layout",
                                        "bits",
                                        "m",
                                        "code_ratio",
                                        "build-search-list-size",
                                        "build-distance",
                                        "memory-budget-bytes",
                                        NULL};
    ldx_diskann_header header;
    LDX_TRY(ldx_options_check(ctx, spec->options, known));
    LDX_TRY(ldx_diskann_choose(ctx, spec, shape, &header));
    return complete ? ldx_diskann_describe(ctx, &header, complete) : LDX_OK;
}

static ldx_status estimate(ldx_context *ctx, const ldx_index_spec *spec,
                           const ldx_graph_shape *shape, uint64_t rows, ldx_graph_cost *cost) {
    enum { BYTES_FOR_A_LINK = 3, ID_WIDTH = 32, NUMBERINGS = 4, BUFFER_BYTES = 12 << 20 };
    ldx_diskann_header header;
    ldx_graph_shape chosen = *shape;
    LDX_TRY(ldx_diskann_choose(ctx, spec, &chosen, &header));
    header.count = rows;
    size_t record_bytes = ldx_diskann_prefix_bytes(&header) + shape->degree * BYTES_FOR_A_LINK;
    ldx_diskann_lay_out(&header, ID_WIDTH,
                        ldx_divide_up(rows, LDX_DISKANN_PAGE_BYTES / record_bytes));
    cost->file_bytes = header.file_bytes;
    cost->memory = header.pages.offset + 3 * header.codebooks.length +
                   rows * NUMBERINGS * sizeof(uint32_t) + BUFFER_BYTES;
    return LDX_OK;
}

static ldx_status choose_rounding(ldx_context *ctx, const ldx_index_spec *spec,
                                  const ldx_graph *graph, ldx_graph_rounding *rounding) {
    (void)graph;
    ldx_diskann_header header;
    LDX_TRY(ldx_diskann_choose(ctx, spec, &(ldx_graph_shape){0}, &header));
    rounding->to_half = header.encoding == LDX_DISKANN_F16;
    return LDX_OK;
}

const ldx_graph_codec ldx_diskann_codec = {
    .dialect = "paimon",
    .exact_encoding = "f32",
    .complete_shape = complete_shape,
    .estimate = estimate,
    .choose_rounding = choose_rounding,
    .write = ldx_diskann_write,
    .open = ldx_diskann_open,
    .read = ldx_diskann_read,
    .verify = ldx_diskann_verify,
    .close = ldx_diskann_close,
};
