/* ivf-flat under hamming: the packed bits themselves.
 *
 * A list in memory has them twice: in blocks, which a table of each four bits' distance from the
 * query scans 16 rows at a time, and row by row, for a filter that leaves few. */
#include "index/bits.h"
#include "index/ivf/quantiser.h"

#include <string.h>

enum { STRIP_ROWS = 512 };

static size_t record_bytes(const ldx_ivf_shape *shape) { return shape->dimension / 8; }
static size_t words_of(const ldx_coder *coder) { return ldx_bit_words(coder->record_bytes); }
static size_t stride_of(const ldx_coder *coder) { return words_of(coder) * sizeof(uint64_t); }

static ldx_status encode(ldx_context *ctx, const ldx_coder *coder, const float *vectors,
                         const uint32_t *lists, size_t count, uint8_t *records, float *scratch) {
    (void)ctx, (void)lists, (void)scratch;
    ldx_bits_from_coordinates(vectors, count * coder->record_bytes, records);
    return LDX_OK;
}

static size_t block_bytes(const ldx_coder *coder, size_t rows) {
    return ldx_round_up(rows, LDX_SIGN_BLOCK_ROWS) * stride_of(coder);
}

static size_t body_bytes(const ldx_coder *coder, size_t rows) {
    return block_bytes(coder, rows) + rows * stride_of(coder);
}

static void arrange(const ldx_coder *coder, size_t list, const uint8_t *records, size_t rows,
                    uint8_t *body, float *scratch) {
    (void)list;
    size_t stride = stride_of(coder);
    uint8_t *plain = body + block_bytes(coder, rows), *levels = (uint8_t *)scratch;
    memset(body, 0, body_bytes(coder, rows));
    for (size_t row = 0; row < rows; row++, plain += stride) {
        memcpy(plain, records + row * coder->record_bytes, coder->record_bytes);
        for (size_t at = 0; at < stride; at++) {
            /* Bit i of the byte alone in byte i, which the sum then carries to its top. */
            uint64_t spread =
                (plain[at] * 0x0101010101010101u & 0x8040201008040201u) + 0x7F7F7F7F7F7F7F7Fu;
            memcpy(levels + 8 * at, &spread, sizeof spread);
        }
        size_t lane = row % LDX_SIGN_BLOCK_ROWS;
        ldx_kernels()->pack_signs(levels, 8 * stride, 7, lane, body + (row - lane) * stride);
    }
}

/* The sign table, then the query's words. */
static size_t sign_table_bytes(const ldx_coder *coder) { return 4 * (8 * stride_of(coder)); }
static size_t table_bytes(const ldx_coder *coder) {
    return sign_table_bytes(coder) + stride_of(coder);
}

static void prepare_query(const ldx_coder *coder, const float *vector, void *tables,
                          float *scratch) {
    size_t length = 8 * stride_of(coder), dimension = coder->model->shape.dimension;
    for (size_t i = 0; i < length; i++)
        scratch[i] = i < dimension ? 1 - 2 * vector[i] : 1;
    ldx_kernels()->sign_table(scratch, length, 1, tables);
    uint8_t *packed = memset((uint8_t *)tables + sign_table_bytes(coder), 0, stride_of(coder));
    ldx_bits_from_coordinates(vector, coder->record_bytes, packed);
}

/* These bounds are the distances. */
static void bound(const ldx_coder *coder, const ldx_ivf_list *list, const ldx_ivf_probe *probes,
                  size_t count) {
    __extension__ static const float ones[STRIP_ROWS] = {[0 ... STRIP_ROWS - 1] = 1};
    ldx_sign_query queries[LDX_SIGN_QUERIES];
    for (size_t first = 0; first < list->rows; first += STRIP_ROWS) {
        size_t blocks = ldx_divide_up(LDX_MIN(list->rows - first, STRIP_ROWS), LDX_SIGN_BLOCK_ROWS);
        for (size_t i = 0; i < count; i++)
            queries[i] = (ldx_sign_query){.table = probes[i].query->tables,
                                          .step = 1,
                                          .offset = -1 - probes[i].base,
                                          .limit = probes[i].limit - probes[i].base,
                                          .bounds = probes[i].bounds + first,
                                          .masks = probes[i].masks + first / LDX_SIGN_BLOCK_ROWS};
        ldx_kernels()->scan_signs(&(ldx_sign_blocks){list->body + first * stride_of(coder), blocks,
                                                     8 * stride_of(coder), ones, ones},
                                  queries, count);
    }
}

static void score(const ldx_coder *coder, const ldx_ivf_list *list, const ldx_ivf_probe *probe,
                  const uint32_t *rows, size_t count, float *distances, float *scratch) {
    (void)scratch;
    if (!probe->bounds)
        ldx_kernels()->bit_distances(
            (const void *)(list->body + block_bytes(coder, list->rows)), words_of(coder), rows,
            count, (const void *)((const char *)probe->query->tables + sign_table_bytes(coder)),
            distances);
    for (size_t at = 0; probe->bounds && at < count; at++)
        distances[at] = probe->base + probe->bounds[rows[at]];
}

const ldx_quantiser ldx_bit_quantiser = {
    .record_bytes = record_bytes,
    .encode = encode,
    .body_bytes = body_bytes,
    .arrange = arrange,
    .table_bytes = table_bytes,
    .prepare_query = prepare_query,
    .bound = bound,
    .score = score,
};
