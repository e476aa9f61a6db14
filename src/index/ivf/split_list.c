/* One RQ list in the sidecar. Paimon's blocks mix signs with the other bits, so a search of an
 * index that is not in memory would read them all. Here a list is its ids, its rows' sign adds,
 * sign scales and signs, and then each row's levels and other factors together. docs/formats.md has
 * the bytes. */
#include "index/ivf/paimon_codec.h"

#define EACH_BYTE UINT64_C(0x0101010101010101)
#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum { VERSION = 0x4C440001, BLOCK_LEVELS = 64, ROW_FACTOR_BYTES = 3 * sizeof(float) };

static size_t sign_bytes(const ldx_ivf_shape *shape) { return ldx_rq_level_bytes(shape) / 8; }
static size_t row_bytes(const ldx_ivf_shape *shape) {
    return sign_bytes(shape) * shape->bits + ROW_FACTOR_BYTES;
}

static uint64_t head_bytes(const ldx_ivf_shape *shape, uint64_t rows) {
    return ldx_list_ids_fixed_bytes(shape) + rows * (2 * sizeof(float) + sign_bytes(shape));
}

static uint64_t fixed_bytes(const ldx_ivf_shape *shape, uint64_t rows) {
    return head_bytes(shape, rows) + rows * row_bytes(shape);
}

uint64_t ldx_split_list_head_bytes(const ldx_ivf_shape *shape, const ldx_list_entry *list) {
    return head_bytes(shape, list->rows) + list->delta_bytes;
}

/* A level is cut into fields of 8, 4, 2 and 1 bits, as many as its width has. A field of a block's
 * 64 levels takes `width` words, each with the fields of 8 / `width` words of levels. */
ALWAYS_INLINE void pack_field(const uint64_t levels[8], unsigned bits, unsigned width,
                              uint8_t **packed) {
    unsigned shift = bits & (width - 1), sharing = 8 / width;
    if (!(bits & width))
        return;
#pragma GCC unroll 8
    for (unsigned at = 0; at < width; at++, *packed += sizeof(uint64_t)) {
        uint64_t word = 0;
#pragma GCC unroll 8
        for (unsigned i = 0; i < sharing; i++)
            word |= (levels[at + i * width] >> shift & EACH_BYTE * ((1u << width) - 1))
                    << i * width;
        memcpy(*packed, &word, sizeof word);
    }
}

ALWAYS_INLINE void unpack_field(const uint8_t **packed, unsigned bits, unsigned width,
                                uint64_t levels[8]) {
    unsigned shift = bits & (width - 1);
    if (!(bits & width))
        return;
#pragma GCC unroll 8
    for (unsigned at = 0; at < 8; at++) {
        uint64_t word;
        memcpy(&word, *packed + at % width * sizeof word, sizeof word);
        levels[at] |= (word >> at / width * width & EACH_BYTE * ((1u << width) - 1)) << shift;
    }
    *packed += width * sizeof(uint64_t);
}

static void pack_row(const ldx_ivf_shape *shape, const uint8_t *record, uint8_t *signs,
                     uint8_t *packed) {
    size_t length = ldx_rq_level_bytes(shape);
    unsigned bits = shape->bits;
    for (size_t first = 0; first < length; first += BLOCK_LEVELS) {
        uint64_t levels[8];
        memcpy(levels, record + first, sizeof levels);
#pragma GCC unroll 8
        for (size_t at = 0; at < 8; at++)
            *signs++ =
                (uint8_t)((levels[at] >> (bits - 1) & EACH_BYTE) * 0x0102040810204080u >> 56);
        pack_field(levels, bits, 8, &packed);
        pack_field(levels, bits, 4, &packed);
        pack_field(levels, bits, 2, &packed);
        pack_field(levels, bits, 1, &packed);
    }
    memcpy(packed, record + length + offsetof(ldx_rq_factors, sign_error), ROW_FACTOR_BYTES);
}

/* Leaves the record's first two factors as they are. */
static void unpack_row(const ldx_ivf_shape *shape, const uint8_t *packed, uint8_t *record) {
    size_t length = ldx_rq_level_bytes(shape);
    unsigned bits = shape->bits;
    for (size_t first = 0; first < length; first += BLOCK_LEVELS) {
        uint64_t levels[8] = {0};
        unpack_field(&packed, bits, 8, levels);
        unpack_field(&packed, bits, 4, levels);
        unpack_field(&packed, bits, 2, levels);
        unpack_field(&packed, bits, 1, levels);
        memcpy(record + first, levels, sizeof levels);
    }
    memcpy(record + length + offsetof(ldx_rq_factors, sign_error), packed, ROW_FACTOR_BYTES);
}

ldx_status ldx_split_list_pack(ldx_context *ctx, const ldx_ivf_shape *shape,
                               const ldx_ivf_rows *rows, ldx_buffer *bytes) {
    size_t count = rows->count, record_bytes = ldx_ivf_record_bytes(shape),
           length = ldx_rq_level_bytes(shape);
    ldx_list_ids_put(ctx, shape, rows, bytes);
    uint8_t *adds =
        ldx_buffer_extend(ctx, bytes, fixed_bytes(shape, count) - ldx_list_ids_fixed_bytes(shape));
    if (!adds)
        return LDX_NO_MEMORY;
    uint8_t *scales = adds + count * sizeof(float), *signs = scales + count * sizeof(float);
    uint8_t *packed = signs + count * sign_bytes(shape);
    for (size_t row = 0; row < count; row++) {
        const uint8_t *record = rows->records.data + row * record_bytes;
        memcpy(adds + row * sizeof(float), record + length, sizeof(float));
        memcpy(scales + row * sizeof(float), record + length + sizeof(float), sizeof(float));
        pack_row(shape, record, signs + row * sign_bytes(shape), packed + row * row_bytes(shape));
    }
    return ldx_buffer_status(ctx, bytes);
}

bool ldx_split_list_read_head(const ldx_ivf_shape *shape, ldx_cursor *cursor, size_t rows,
                              uint64_t *ids, ldx_stored_signs *signs) {
    if (!ldx_list_ids_read(shape, cursor, rows, ids))
        return false;
    signs->row_bytes = sign_bytes(shape);
    signs->adds = ldx_cursor_take(cursor, rows * sizeof(float));
    signs->scales = ldx_cursor_take(cursor, rows * sizeof(float));
    signs->bits = ldx_cursor_take(cursor, rows * signs->row_bytes);
    return !cursor->failed;
}

static bool unpack(const ldx_ivf_shape *shape, ldx_bytes bytes, size_t rows, uint64_t *ids,
                   uint8_t *records) {
    ldx_cursor cursor = ldx_cursor_over(bytes.data, bytes.size);
    ldx_stored_signs signs;
    if (!ldx_split_list_read_head(shape, &cursor, rows, ids, &signs) ||
        cursor.left != rows * row_bytes(shape))
        return false;
    size_t record_bytes = ldx_ivf_record_bytes(shape), length = ldx_rq_level_bytes(shape);
    for (size_t row = 0; row < rows; row++, records += record_bytes) {
        unpack_row(shape, cursor.at + row * row_bytes(shape), records);
        memcpy(records + length, signs.adds + row * sizeof(float), sizeof(float));
        memcpy(records + length + sizeof(float), signs.scales + row * sizeof(float), sizeof(float));
    }
    return true;
}

static ldx_record_place locate_record(const ldx_ivf_shape *shape, const ldx_list_entry *list,
                                      size_t row) {
    uint64_t rows_offset = list->offset + ldx_split_list_head_bytes(shape, list);
    return (ldx_record_place){{rows_offset + row * row_bytes(shape), row_bytes(shape)}};
}

static ldx_status read_record(ldx_context *ctx, const ldx_ivf_shape *shape, ldx_reader *reader,
                              const ldx_list_entry *list, size_t row, uint8_t *record,
                              ldx_buffer *scratch) {
    ldx_range codes = locate_record(shape, list, row).codes;
    LDX_TRY(ldx_reader_load(ctx, reader, codes.first, codes.count, scratch));
    unpack_row(shape, scratch->data, record);
    return LDX_OK;
}

const ldx_list_form ldx_split_list_form = {VERSION, fixed_bytes, unpack, read_record,
                                           locate_record};
