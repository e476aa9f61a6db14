#include "index/ivf/lance_codec.h"

#include "base/half.h"

enum { SIGNS, SIGN_ADD, SIGN_SCALE, SIGN_ERROR, EXTRA_BITS, ADD, SCALE };
enum { BLOCK_LEVELS = 64, MOST_MOVES = 20, PACKED_ROWS = 32 };

#define EACH_BYTE UINT64_C(0x0101010101010101)

const char *ldx_lance_coding_name(ldx_ivf_coding coding) {
    static const char *const names[] = {
        [LDX_IVF_FLAT] = "FLAT", [LDX_IVF_SQ] = "SQ", [LDX_IVF_PQ] = "PQ", [LDX_IVF_RQ] = "RQ"};
    return names[coding];
}

ldx_type_id ldx_lance_element_type(size_t element_bytes) {
    return element_bytes == 1   ? LDX_TYPE_UINT8
           : element_bytes == 2 ? LDX_TYPE_HALF
           : element_bytes == 8 ? LDX_TYPE_DOUBLE
                                : LDX_TYPE_FLOAT;
}

void ldx_lance_floats_store(const void *floats, size_t count, size_t element_bytes,
                            uint8_t *stored) {
    if (element_bytes == sizeof(float))
        memcpy(stored, floats, count * sizeof(float));
    for (size_t i = 0; element_bytes != sizeof(float) && i < count; i++) {
        float value = ((const float *)floats)[i];
        if (element_bytes == sizeof(double))
            memcpy(stored + i * sizeof(double), &(double){value}, sizeof(double));
        else
            memcpy(stored + i * sizeof(uint16_t), &(uint16_t){ldx_half_from_float(value)},
                   sizeof(uint16_t));
    }
}

void ldx_lance_floats_load(const uint8_t *stored, size_t count, size_t element_bytes,
                           void *floats) {
    if (element_bytes == sizeof(float))
        memcpy(floats, stored, count * sizeof(float));
    for (size_t i = 0; element_bytes != sizeof(float) && i < count; i++) {
        double wide;
        uint16_t half;
        if (element_bytes == sizeof wide) {
            memcpy(&wide, stored + i * sizeof wide, sizeof wide);
            ((float *)floats)[i] = (float)wide;
        } else {
            memcpy(&half, stored + i * sizeof half, sizeof half);
            ((float *)floats)[i] = ldx_half_to_float(half);
        }
    }
}

static ldx_lance_column column_of(const char *name, ldx_type_id element, size_t length) {
    size_t width = ldx_type_width(&(ldx_type){.id = element});
    return (ldx_lance_column){name, element, length, LDX_MAX(length, 1) * width};
}

size_t ldx_lance_columns(const ldx_ivf_shape *shape, ldx_lance_layout layout,
                         ldx_lance_column columns[LDX_LANCE_MOST_COLUMNS]) {
    if (shape->coding != LDX_IVF_RQ) {
        columns[0] = shape->coding == LDX_IVF_SQ
                         ? column_of("__sq_code", LDX_TYPE_UINT8, shape->dimension)
                     : shape->coding == LDX_IVF_PQ
                         ? column_of("__pq_code", LDX_TYPE_UINT8, ldx_pq_packed_bytes(shape))
                         : column_of("flat", ldx_lance_element_type(shape->element_bytes),
                                     ldx_ivf_vector_length(shape));
        return 1;
    }
    size_t extra_bytes = ldx_rq_level_bytes(shape) / 8 * (shape->bits - 1 + layout.has_ninth_bit);
    columns[SIGNS] = column_of("_rabit_codes", LDX_TYPE_UINT8, shape->dimension / 8);
    columns[SIGN_ADD] = column_of("__add_factors", LDX_TYPE_FLOAT, 0);
    columns[SIGN_SCALE] = column_of("__scale_factors", LDX_TYPE_FLOAT, 0);
    columns[SIGN_ERROR] = column_of("__error_factors", LDX_TYPE_FLOAT, 0);
    columns[EXTRA_BITS] = column_of("__blocked_ex_codes", LDX_TYPE_UINT8, extra_bytes);
    columns[ADD] = column_of("__add_factors_ex", LDX_TYPE_FLOAT, 0);
    columns[SCALE] = column_of("__scale_factors_ex", LDX_TYPE_FLOAT, 0);
    return extra_bytes > 0 ? LDX_LANCE_MOST_COLUMNS : EXTRA_BITS;
}

/* Lance packs the bits under each level's top one in blocks of 64 levels, differently for each
 * width. Seen as words of 8 levels, every form is a few moves of a bit field within each byte. */
typedef struct move {
    uint8_t level_word, level_shift, packed_word, packed_shift;
    uint64_t mask;
} move;

typedef struct rq_form {
    const ldx_ivf_shape *shape;
    size_t rows, extra_bits, move_count;
    move moves[MOST_MOVES];
    uint8_t *columns[LDX_LANCE_MOST_COLUMNS];
    float stretch, lift, error_scale; /* from the factors of a record to Lance's */
} rq_form;

static void add_move(rq_form *form, size_t level_word, size_t level_shift, size_t width,
                     size_t packed_word, size_t packed_shift) {
    form->moves[form->move_count++] =
        (move){(uint8_t)level_word, (uint8_t)level_shift, (uint8_t)packed_word,
               (uint8_t)packed_shift, EACH_BYTE * ((1u << width) - 1)};
}

static void list_moves(rq_form *form) {
    size_t bits = form->extra_bits;
    for (size_t word = 0; bits > 1 && word < 8; word++) {
        if (bits < 4)
            add_move(form, word, 0, 2, word % 2, word / 2 * 2);
        else if (bits == 4)
            add_move(form, word, 0, 4, word / 2, word % 2 * 4);
        else if (bits == 5)
            add_move(form, word, 0, 4, word / 4 * 2 + word % 2, word / 2 % 2 * 4);
        else if (bits == 8 || word < 6)
            add_move(form, word, 0, bits & ~(size_t)1, word, 0);
        else
            for (size_t pair = 0; pair < 3; pair++)
                add_move(form, word, 2 * pair, 2, 2 * pair + word % 2, 6);
        if (bits % 2 == 1)
            add_move(form, word, bits - 1, 1, bits - 1, word);
    }
}

/* Lance takes cosine as L2 between unit vectors, and folds dot's 1 into the factors. */
static rq_form rq_form_of(const ldx_ivf_shape *shape, ldx_lance_layout layout,
                          const uint8_t *columns, size_t rows) {
    bool is_dot = shape->metric == LDX_METRIC_DOT;
    rq_form form = {shape,
                    rows,
                    shape->bits - 1 + layout.has_ninth_bit,
                    .stretch = shape->metric == LDX_METRIC_COSINE ? 2 : 1,
                    .lift = is_dot ? 1 : 0,
                    .error_scale = (is_dot ? 1.9f : 3.8f) / sqrtf((float)shape->dimension - 1)};
    list_moves(&form);
    ldx_lance_column described[LDX_LANCE_MOST_COLUMNS];
    for (size_t i = 0, count = ldx_lance_columns(shape, layout, described); i < count; i++) {
        form.columns[i] = (uint8_t *)columns;
        columns += rows * described[i].row_bytes;
    }
    return form;
}

/* Between the lowest bit of each of 8 bytes and the 8 bits of one. */
static uint8_t gather_bits(uint64_t word) {
    return (uint8_t)((word & EACH_BYTE) * 0x0102040810204080u >> 56);
}

static uint64_t spread_bits(uint8_t bits) {
    return (((bits * EACH_BYTE) & 0x8040201008040201u) + 0x7F * EACH_BYTE) >> 7 & EACH_BYTE;
}

static void put_factor(const rq_form *form, size_t column, size_t row, float value) {
    if (form->columns[column])
        memcpy(form->columns[column] + row * sizeof value, &value, sizeof value);
}

static float factor_at(const rq_form *form, size_t column, size_t row) {
    float value;
    memcpy(&value, form->columns[column] + row * sizeof value, sizeof value);
    return value;
}

static void pack_rq_row(const rq_form *form, const uint8_t *record, size_t row) {
    size_t sign_bytes = form->shape->dimension / 8, length = ldx_rq_level_bytes(form->shape),
           bits = form->extra_bits;
    for (size_t first = 0; first < length; first += BLOCK_LEVELS) {
        uint64_t levels[8], packed[8] = {0};
        memcpy(levels, record + first, sizeof levels);
        for (size_t word = 0; word < 8 && first / 8 + word < sign_bytes; word++)
            form->columns[SIGNS][row * sign_bytes + first / 8 + word] =
                gather_bits(levels[word] >> bits);
        for (size_t word = 0; bits == 1 && word < 8; word++)
            packed[0] |= (uint64_t)gather_bits(levels[word]) << 8 * word;
        for (const move *step = form->moves; step < form->moves + form->move_count; step++)
            packed[step->packed_word] |=
                (levels[step->level_word] >> step->level_shift & step->mask) << step->packed_shift;
        for (size_t word = 0; word < bits; word++)
            memcpy(form->columns[EXTRA_BITS] + (row * length + first) / 8 * bits + 8 * word,
                   &packed[word], 8);
    }
    ldx_rq_factors factors;
    memcpy(&factors, record + length, sizeof factors);
    put_factor(form, SIGN_ADD, row, factors.sign_add * form->stretch + form->lift);
    put_factor(form, SIGN_SCALE, row, factors.sign_scale * form->stretch);
    put_factor(form, SIGN_ERROR, row, factors.sign_error * form->error_scale);
    put_factor(form, ADD, row, factors.add * form->stretch + form->lift);
    put_factor(form, SCALE, row, factors.scale * form->stretch);
}

/* A packed block has 32 bytes for each byte of signs: the rows' low halves and then their high
 * ones, two rows to a byte. The rows after the last whole block are kept by column. */
static uint8_t packed_signs(const rq_form *form, size_t row, size_t byte) {
    size_t width = form->shape->dimension / 8, first = row / PACKED_ROWS * PACKED_ROWS;
    const uint8_t *block = form->columns[SIGNS] + first * width;
    if (form->rows - first < PACKED_ROWS)
        return block[byte * (form->rows - first) + row - first];
    const uint8_t *pair = block + byte * PACKED_ROWS + row % 8 * 2 + row / 8 % 2;
    size_t shift = row / 16 % 2 * 4;
    return (uint8_t)((pair[0] >> shift & 15) | (pair[16] >> shift & 15) << 4);
}

static void unpack_rq_row(const rq_form *form, ldx_lance_layout layout, size_t row,
                          uint8_t *record) {
    size_t sign_bytes = form->shape->dimension / 8, length = ldx_rq_level_bytes(form->shape),
           bits = form->extra_bits;
    for (size_t first = 0; first < length; first += BLOCK_LEVELS) {
        uint64_t levels[8] = {0}, packed[8];
        for (size_t word = 0; word < bits; word++)
            memcpy(&packed[word],
                   form->columns[EXTRA_BITS] + (row * length + first) / 8 * bits + 8 * word, 8);
        for (const move *step = form->moves; step < form->moves + form->move_count; step++)
            levels[step->level_word] |=
                (packed[step->packed_word] >> step->packed_shift & step->mask) << step->level_shift;
        for (size_t word = 0, byte = first / 8; word < 8 && byte < sign_bytes; word++, byte++) {
            if (bits == 1)
                levels[word] = spread_bits((uint8_t)(packed[0] >> 8 * word));
            if (layout.has_ninth_bit)
                levels[word] = levels[word] >> 1 & 0x7F * EACH_BYTE;
            uint8_t signs = layout.has_packed_signs ? packed_signs(form, row, byte)
                                                    : form->columns[SIGNS][row * sign_bytes + byte];
            levels[word] |= spread_bits(signs) << (form->shape->bits - 1);
        }
        memcpy(record + first, levels, sizeof levels);
    }
    ldx_rq_factors factors = {(factor_at(form, SIGN_ADD, row) - form->lift) / form->stretch,
                              factor_at(form, SIGN_SCALE, row) / form->stretch,
                              factor_at(form, SIGN_ERROR, row) / form->error_scale,
                              (factor_at(form, bits ? ADD : SIGN_ADD, row) - form->lift) /
                                  form->stretch,
                              factor_at(form, bits ? SCALE : SIGN_SCALE, row) / form->stretch *
                                  (layout.has_ninth_bit ? 2 : 1)};
    memcpy(record + length, &factors, sizeof factors);
}

void ldx_lance_columns_pack(const ldx_ivf_shape *shape, const uint8_t *records, size_t rows,
                            uint8_t *columns) {
    size_t record_bytes = ldx_ivf_record_bytes(shape);
    if (shape->coding == LDX_IVF_SQ || shape->metric == LDX_METRIC_HAMMING) {
        memcpy(columns, records, rows * record_bytes);
    } else if (shape->coding == LDX_IVF_FLAT) {
        ldx_lance_floats_store(records, rows * shape->dimension, shape->element_bytes, columns);
    } else if (shape->coding == LDX_IVF_PQ) {
        ldx_pq_pack_columns(shape, records, rows, columns);
    } else {
        rq_form form = rq_form_of(shape, (ldx_lance_layout){0}, columns, rows);
        for (size_t row = 0; row < rows; row++)
            pack_rq_row(&form, records + row * record_bytes, row);
    }
}

void ldx_lance_columns_unpack(const ldx_ivf_shape *shape, ldx_lance_layout layout,
                              const uint8_t *columns, size_t rows, uint8_t *records) {
    size_t record_bytes = ldx_ivf_record_bytes(shape);
    if (shape->coding == LDX_IVF_SQ || shape->metric == LDX_METRIC_HAMMING) {
        memcpy(records, columns, rows * record_bytes);
    } else if (shape->coding == LDX_IVF_FLAT) {
        ldx_lance_floats_load(columns, rows * shape->dimension, shape->element_bytes, records);
    } else if (shape->coding == LDX_IVF_PQ) {
        ldx_pq_unpack(shape, columns, rows, !layout.is_row_major, records);
    } else {
        rq_form form = rq_form_of(shape, layout, columns, rows);
        for (size_t row = 0; row < rows; row++)
            unpack_rq_row(&form, layout, row, records + row * record_bytes);
    }
}

ldx_range ldx_lance_columns_block(const ldx_ivf_shape *shape, ldx_lance_layout layout, size_t rows,
                                  size_t row) {
    if (shape->coding != LDX_IVF_RQ || !layout.has_packed_signs)
        return (ldx_range){row, 1};
    size_t first = row - row % PACKED_ROWS;
    return (ldx_range){first, LDX_MIN(rows - first, PACKED_ROWS)};
}

bool ldx_lance_column_is_scored(const ldx_ivf_shape *shape, size_t column) {
    return column == SIGNS || column >= EXTRA_BITS || shape->bits == 1;
}

void ldx_lance_columns_unpack_one(const ldx_ivf_shape *shape, ldx_lance_layout layout,
                                  const uint8_t *columns, size_t rows, size_t row,
                                  uint8_t *record) {
    if (shape->coding != LDX_IVF_RQ) {
        ldx_lance_columns_unpack(shape, layout, columns, 1, record);
        return;
    }
    rq_form form = rq_form_of(shape, layout, columns, rows);
    unpack_rq_row(&form, layout, row, record);
}

ldx_stored_signs ldx_lance_columns_signs(const ldx_ivf_shape *shape, uint8_t *columns,
                                         size_t rows) {
    rq_form form = rq_form_of(shape, (ldx_lance_layout){0}, columns, rows);
    for (size_t row = 0; shape->metric != LDX_METRIC_L2 && row < rows; row++) {
        put_factor(&form, SIGN_ADD, row,
                   (factor_at(&form, SIGN_ADD, row) - form.lift) / form.stretch);
        put_factor(&form, SIGN_SCALE, row, factor_at(&form, SIGN_SCALE, row) / form.stretch);
    }
    return (ldx_stored_signs){form.columns[SIGN_ADD], form.columns[SIGN_SCALE], form.columns[SIGNS],
                              shape->dimension / 8};
}
