/* Parquet's hybrid of run-length encoding and bit packing, which holds levels, dictionary indices
 * and booleans. Its input lies in a block from ldx_alloc, so words may be loaded past its end. */
#ifndef LDX_FORMAT_PARQUET_RLE_H
#define LDX_FORMAT_PARQUET_RLE_H

#include "base/cursor.h"
#include "base/sanitizer.h"

typedef struct ldx_rle {
    ldx_cursor input;
    unsigned width; /* in bits, at most 32 */
    uint64_t ones;  /* the lowest bit of each value that one load brings */
    size_t per_load;

    size_t repeats; /* how many more times `value` comes */
    uint32_t value;
    size_t packed_left; /* values that follow those, from bit `packed_at` of `packed` */
    const uint8_t *packed;
    size_t packed_at;
} ldx_rle;

ldx_rle ldx_rle_over(ldx_cursor input, unsigned width);
/* Values that are all packed, with no headers. */
ldx_rle ldx_rle_over_packed(ldx_cursor input, unsigned width);
/* Zeros without end, for levels that a column does not store. */
static inline ldx_rle ldx_rle_of_zeros(void) { return (ldx_rle){.repeats = SIZE_MAX}; }

/* At least 57 bits, from bit `at` on. */
static inline uint64_t ldx_load_bits(const uint8_t *bytes, size_t at) {
    return ldx_load_word(bytes + at / 8) >> (at % 8);
}

/* Each of these returns false if the input ends first. */

/* Makes `repeats` above 0 by finding the next run of equal values, packed or not. The caller takes
 * values by lowering `repeats`. */
bool ldx_rle_next_run(ldx_rle *rle);
bool ldx_rle_skip(ldx_rle *rle, size_t count);
bool ldx_rle_read(ldx_rle *rle, size_t count, uint32_t *values);
/* Writes the entry that each value numbers. False also for a value not below `entry_count`. */
bool ldx_rle_look_up(ldx_rle *rle, size_t count, const uint8_t *entries, size_t entry_count,
                     size_t entry_size, uint8_t *into);

#endif
