/* One list of a Paimon IVF file.
 *
 *     flat  ids, vectors
 *     sq    codes, ids      codes in blocks of up to 32 rows, by dimension and then row
 *     pq    ids, codes      by subspace and then row
 *     rq    ids, codes, factors     in the same blocks: by bit plane (top first), byte and row;
 *                                   by factor and then row */
#include "index/ivf/paimon_codec.h"

#include "base/cursor.h"
#include "simd/transpose.h"

enum { BLOCK_ROWS = 32, STRIP_LEVELS = 64 };

static size_t factor_count(const ldx_ivf_shape *shape) {
    return shape->coding != LDX_IVF_RQ ? 0 : shape->bits == 1 ? 2 : 5;
}

static size_t code_bytes(const ldx_ivf_shape *shape) {
    if (shape->coding == LDX_IVF_RQ)
        return ldx_rq_level_bytes(shape) / 8 * shape->bits;
    return shape->coding == LDX_IVF_PQ ? ldx_pq_packed_bytes(shape) : ldx_ivf_record_bytes(shape);
}

static size_t payload_bytes(const ldx_ivf_shape *shape, size_t rows) {
    return rows * (code_bytes(shape) + factor_count(shape) * sizeof(float));
}

static uint64_t fixed_bytes(const ldx_ivf_shape *shape, uint64_t rows) {
    return ldx_list_ids_fixed_bytes(shape) + payload_bytes(shape, rows);
}

/* A constant size makes the usual copy two moves. */
static void copy_line(uint8_t *to, const uint8_t *from, size_t rows) {
    if (rows == BLOCK_ROWS)
        memcpy(to, from, BLOCK_ROWS);
    else
        memcpy(to, from, rows);
}

static size_t plane_line(const ldx_ivf_shape *shape, size_t bit, size_t byte, size_t rows) {
    return ((shape->bits - 1 - bit) * (ldx_rq_level_bytes(shape) / 8) + byte) * rows;
}

/* A line holds one level of each row. With their bits transposed, eight lines are eight planes. */
static void pack_planes(const ldx_ivf_shape *shape, const uint8_t *records, size_t rows,
                        uint8_t *block) {
    uint8_t lines[STRIP_LEVELS][BLOCK_ROWS] = {0};
    for (size_t first = 0; first < ldx_rq_level_bytes(shape); first += STRIP_LEVELS) {
        ldx_transpose_bytes(records + first, ldx_ivf_record_bytes(shape), rows, STRIP_LEVELS,
                            (uint8_t *)lines, BLOCK_ROWS);
        for (size_t level = 0; level < STRIP_LEVELS; level += 8) {
            ldx_transpose_bits((uint8_t *)lines + level * BLOCK_ROWS, BLOCK_ROWS);
            for (size_t bit = 0; bit < shape->bits; bit++)
                copy_line(block + plane_line(shape, bit, (first + level) / 8, rows),
                          lines[level + bit], rows);
        }
    }
}

static void unpack_planes(const ldx_ivf_shape *shape, const uint8_t *block, size_t rows,
                          uint8_t *records) {
    uint8_t lines[STRIP_LEVELS][BLOCK_ROWS];
    for (size_t first = 0; first < ldx_rq_level_bytes(shape); first += STRIP_LEVELS) {
        memset(lines, 0, sizeof lines);
        for (size_t level = 0; level < STRIP_LEVELS; level += 8) {
            for (size_t bit = 0; bit < shape->bits; bit++)
                copy_line(lines[level + bit],
                          block + plane_line(shape, bit, (first + level) / 8, rows), rows);
            ldx_transpose_bits((uint8_t *)lines + level * BLOCK_ROWS, BLOCK_ROWS);
        }
        ldx_transpose_bytes((uint8_t *)lines, BLOCK_ROWS, STRIP_LEVELS, rows, records + first,
                            ldx_ivf_record_bytes(shape));
    }
}

/* The file has the factors in the order of ldx_rq_factors, and its error is on the distance's
 * scale. */
enum { ERROR_FACTOR = 2 };

static void pack_factors(const ldx_ivf_shape *shape, const uint8_t *records, size_t rows,
                         uint8_t *block) {
    size_t record_bytes = ldx_ivf_record_bytes(shape), count = factor_count(shape);
    for (size_t row = 0; row < rows; row++) {
        float factors[5];
        memcpy(factors, records + (row + 1) * record_bytes - sizeof factors, sizeof factors);
        factors[ERROR_FACTOR] *= ldx_ivf_product_weight(shape);
        for (size_t i = 0; i < count; i++)
            memcpy(block + (i * rows + row) * sizeof(float), &factors[i], sizeof(float));
    }
}

static void unpack_factors(const ldx_ivf_shape *shape, const uint8_t *block, size_t rows,
                           uint8_t *records) {
    size_t record_bytes = ldx_ivf_record_bytes(shape), count = factor_count(shape);
    for (size_t row = 0; row < rows; row++) {
        float factors[5] = {0};
        for (size_t i = 0; i < count; i++)
            memcpy(&factors[i], block + (i * rows + row) * sizeof(float), sizeof(float));
        factors[ERROR_FACTOR] /= ldx_ivf_product_weight(shape);
        if (shape->bits == 1)
            memcpy(factors + 3, factors, 2 * sizeof(float));
        memcpy(records + (row + 1) * record_bytes - sizeof factors, factors, sizeof factors);
    }
}

static void pack_payload(const ldx_ivf_shape *shape, const uint8_t *records, size_t rows,
                         uint8_t *payload) {
    size_t width = code_bytes(shape), record_bytes = ldx_ivf_record_bytes(shape);
    if (shape->coding == LDX_IVF_FLAT)
        memcpy(payload, records, rows * width);
    if (shape->coding == LDX_IVF_PQ)
        ldx_pq_pack_columns(shape, records, rows, payload);
    for (size_t first = 0; first < rows; first += BLOCK_ROWS) {
        size_t height = LDX_MIN(rows - first, BLOCK_ROWS);
        const uint8_t *from = records + first * record_bytes;
        if (shape->coding == LDX_IVF_SQ)
            ldx_transpose_bytes(from, width, height, width, payload + first * width, height);
        if (shape->coding == LDX_IVF_RQ) {
            pack_planes(shape, from, height, payload + first * width);
            pack_factors(shape, from, height,
                         payload + rows * width + first * factor_count(shape) * sizeof(float));
        }
    }
}

static void unpack_payload(const ldx_ivf_shape *shape, const uint8_t *payload, size_t rows,
                           uint8_t *records) {
    size_t width = code_bytes(shape), record_bytes = ldx_ivf_record_bytes(shape);
    if (shape->coding == LDX_IVF_FLAT)
        memcpy(records, payload, rows * width);
    if (shape->coding == LDX_IVF_PQ)
        ldx_pq_unpack(shape, payload, rows, true, records);
    for (size_t first = 0; first < rows; first += BLOCK_ROWS) {
        size_t height = LDX_MIN(rows - first, BLOCK_ROWS);
        uint8_t *to = records + first * record_bytes;
        if (shape->coding == LDX_IVF_SQ)
            ldx_transpose_bytes(payload + first * width, height, width, height, to, width);
        if (shape->coding == LDX_IVF_RQ) {
            unpack_planes(shape, payload + first * width, height, to);
            unpack_factors(shape,
                           payload + rows * width + first * factor_count(shape) * sizeof(float),
                           height, to);
        }
    }
}

void ldx_list_ids_put(ldx_context *ctx, const ldx_ivf_shape *shape, const ldx_ivf_rows *rows,
                      ldx_buffer *bytes) {
    const uint64_t *ids = ldx_ivf_ids(rows);
    size_t delta_bytes = 1;
    for (size_t row = 1; row < rows->count; row++)
        delta_bytes += (size_t)(70 - __builtin_clzll((ids[row] - ids[row - 1]) | 1)) / 7;
    ldx_buffer_put_le(ctx, bytes, ids[0], 8);
    ldx_buffer_put_le(ctx, bytes, delta_bytes, 4);
    if (shape->coding == LDX_IVF_RQ)
        ldx_buffer_put_le(ctx, bytes, rows->count * code_bytes(shape), 4);
    for (size_t row = 0; row < rows->count; row++)
        ldx_buffer_put_varint(ctx, bytes, row ? ids[row] - ids[row - 1] : 0);
}

bool ldx_list_ids_read(const ldx_ivf_shape *shape, ldx_cursor *cursor, size_t rows, uint64_t *ids) {
    uint64_t id = ldx_cursor_le(cursor, 8), delta_bytes = ldx_cursor_le(cursor, 4);
    if (shape->coding == LDX_IVF_RQ && ldx_cursor_le(cursor, 4) != rows * code_bytes(shape))
        return false;
    ldx_cursor deltas = ldx_cursor_slice(cursor, delta_bytes);
    /* Deltas of one to three bytes come in any order, so no branch goes by their length. */
    size_t row = 0, at = 0;
    for (; row < rows && at + 4 <= deltas.left; row++) {
        uint32_t word;
        memcpy(&word, deltas.at + at, sizeof word);
        uint32_t ends = ~word & 0x80808080u;
        if (ends == 0)
            break;
        word &= ends ^ (ends - 1);
        ids[row] = id +=
            (word & 0x7F) | (word >> 1 & 0x3F80) | (word >> 2 & 0x1FC000) | (word >> 3 & 0xFE00000);
        at += (size_t)__builtin_ctz(ends) / 8 + 1;
    }
    ldx_cursor_take(&deltas, at);
    for (; row < rows; row++)
        ids[row] = id += ldx_cursor_varint(&deltas);
    return !deltas.failed && deltas.left == 0;
}

ldx_status ldx_paimon_list_pack(ldx_context *ctx, const ldx_ivf_shape *shape,
                                const ldx_ivf_rows *rows, ldx_buffer *bytes) {
    if (shape->coding != LDX_IVF_SQ)
        ldx_list_ids_put(ctx, shape, rows, bytes);
    uint8_t *payload = ldx_buffer_extend(ctx, bytes, payload_bytes(shape, rows->count));
    if (payload)
        pack_payload(shape, rows->records.data, rows->count, payload);
    if (shape->coding == LDX_IVF_SQ)
        ldx_list_ids_put(ctx, shape, rows, bytes);
    return ldx_buffer_status(ctx, bytes);
}

static bool unpack(const ldx_ivf_shape *shape, ldx_bytes bytes, size_t rows, uint64_t *ids,
                   uint8_t *records) {
    ldx_cursor cursor = ldx_cursor_over(bytes.data, bytes.size);
    bool ids_first = shape->coding != LDX_IVF_SQ;
    if (ids_first && !ldx_list_ids_read(shape, &cursor, rows, ids))
        return false;
    const uint8_t *payload = ldx_cursor_take(&cursor, payload_bytes(shape, rows));
    if (!payload || (!ids_first && !ldx_list_ids_read(shape, &cursor, rows, ids)) ||
        cursor.left > 0)
        return false;
    unpack_payload(shape, payload, rows, records);
    return true;
}

/* Each plane has a byte of the row for eight levels. */
static void pick_levels(const ldx_ivf_shape *shape, const uint8_t *first, size_t height,
                        uint8_t *levels) {
    const uint64_t each_byte = 0x0101010101010101u;
    size_t bytes = ldx_rq_level_bytes(shape) / 8;
    for (size_t byte = 0; byte < bytes; byte++) {
        uint64_t eight = 0;
        for (size_t plane = 0; plane < shape->bits; plane++) {
            uint64_t alone =
                first[(plane * bytes + byte) * height] * each_byte & 0x8040201008040201u;
            eight = eight << 1 | ((alone + 0x7F * each_byte) >> 7 & each_byte);
        }
        memcpy(levels + 8 * byte, &eight, sizeof eight);
    }
}

static size_t block_height(const ldx_list_entry *list, size_t row) {
    return LDX_MIN(list->rows - (row - row % BLOCK_ROWS), BLOCK_ROWS);
}

static ldx_record_place locate_record(const ldx_ivf_shape *shape, const ldx_list_entry *list,
                                      size_t row) {
    uint64_t offset = list->offset;
    size_t width = code_bytes(shape), lane = row % BLOCK_ROWS, first = row - lane;
    size_t height = block_height(list, row), factors = factor_count(shape);
    if (shape->coding != LDX_IVF_SQ)
        offset += ldx_list_ids_fixed_bytes(shape) + list->delta_bytes;
    if (shape->coding == LDX_IVF_FLAT)
        return (ldx_record_place){{offset + row * width, width}};
    ldx_range codes = {offset + first * width + lane, (width - 1) * height + 1};
    if (shape->coding == LDX_IVF_SQ)
        return (ldx_record_place){codes};
    /* The last two factors are the levels' add and scale, also where there are only two. */
    offset += (uint64_t)list->rows * width +
              (first * factors + (factors - 2) * height + lane) * sizeof(float);
    return (ldx_record_place){codes, {offset, (height + 1) * sizeof(float)}};
}

static ldx_status read_record(ldx_context *ctx, const ldx_ivf_shape *shape, ldx_reader *reader,
                              const ldx_list_entry *list, size_t row, uint8_t *record,
                              ldx_buffer *scratch) {
    ldx_record_place place = locate_record(shape, list, row);
    size_t height = block_height(list, row);
    if (shape->coding == LDX_IVF_FLAT)
        return ldx_reader_read(ctx, reader, place.codes.first, place.codes.count, record);
    LDX_TRY(ldx_reader_load(ctx, reader, place.codes.first, place.codes.count, scratch));
    if (shape->coding == LDX_IVF_SQ) {
        for (size_t i = 0; i < code_bytes(shape); i++)
            record[i] = scratch->data[i * height];
        return LDX_OK;
    }
    pick_levels(shape, scratch->data, height, record);
    LDX_TRY(ldx_reader_load(ctx, reader, place.factors.first, place.factors.count, scratch));
    ldx_rq_factors own = {0};
    memcpy(&own.add, scratch->data, sizeof(float));
    memcpy(&own.scale, scratch->data + height * sizeof(float), sizeof(float));
    memcpy(record + ldx_rq_level_bytes(shape), &own, sizeof own);
    return LDX_OK;
}

const ldx_list_form ldx_paimon_list_form = {1, fixed_bytes, unpack, read_record, locate_record};
