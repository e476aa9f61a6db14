/* Decoded values of one column, as a view of the bytes that hold them. Every kind of page is
 * brought to this form, and only the rows that are asked for are copied out of it. */
#ifndef LDX_FORMAT_LANCE_BLOCK_H
#define LDX_FORMAT_LANCE_BLOCK_H

#include "format/array.h"
#include "format/lance/schema.h"

/* Least significant bit first; 1 is valid. */
typedef struct ldx_lance_bitmap {
    const uint8_t *bits; /* NULL if all are valid */
    size_t first_bit;
} ldx_lance_bitmap;

/* The fixed-size lists around a column's items, outermost first. */
typedef struct ldx_lance_shape {
    size_t depth;
    uint64_t lengths[LDX_LANCE_MAX_FIXED_LISTS];
    uint64_t items; /* in each value: the product of the lengths, below 2^32 */
} ldx_lance_shape;

LDX_MUST_USE ldx_status ldx_lance_shape_add(ldx_context *ctx, ldx_lance_shape *shape,
                                            uint64_t length);

/* Whoever fills a block checks that its buffers hold `count` values. */
typedef struct ldx_lance_block {
    size_t count;
    ldx_lance_shape shape;
    /* Of the values, then of the items of each list. */
    ldx_lance_bitmap validity[LDX_LANCE_MAX_FIXED_LISTS + 1];
    size_t width;            /* bytes for each item; 0 with offsets, or if all items are null */
    const uint64_t *offsets; /* count + 1, ascending, into `data`; NULL for a fixed width */
    const uint8_t *data;
    ldx_bytes symbols; /* the table of values that are FSST codes; else empty */

    /* If set, the items are numbers of this block's values, counted from `first_key`. A number
     * below that is null. With a width of 0 they are all `first_key`: a constant. */
    const struct ldx_lance_block *dictionary;
    uint64_t first_key;
} ldx_lance_block;

/* LDX_BAD_DATA if the rows pass the block's end or do not suit the array's type. */
LDX_MUST_USE ldx_status ldx_lance_block_append(ldx_context *ctx, const ldx_lance_block *block,
                                               size_t first, size_t count, ldx_array *into);

/* Bytes of one row in a file if the array holds that type's rows as they are stored; else 0. */
size_t ldx_lance_plain_row_size(const ldx_type *type);
/* Appends `count` rows of such a type, and returns the place for their bytes, or NULL. */
void *ldx_lance_extend_plain(ldx_context *ctx, ldx_array *array, size_t count);

/* Writes a byte, 0 or 1, for each bit. */
void ldx_lance_expand_bits(ldx_lance_bitmap bitmap, size_t count, uint8_t *bytes);
/* For encodings whose sizes or counts contradict each other. */
ldx_status ldx_lance_fail_page(ldx_context *ctx, const char *part);
/* For a case of an encoding's message that lakedex lacks. `names` go by the case's number. */
ldx_status ldx_lance_refuse_encoding(ldx_context *ctx, const char *const *names, size_t count,
                                     uint32_t number);

#endif
