/* Vectors of few distinct values arrive as dictionary indices, so the look-up is compiled for each
 * common width, where a value costs a shift, a mask and a copy. */
#include "format/parquet/rle.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum { GROUP = 8, BITS_PER_LOAD = 56 };

ldx_rle ldx_rle_over(ldx_cursor input, unsigned width) {
    ldx_rle rle = {.input = input, .width = width, .per_load = width ? BITS_PER_LOAD / width : 0};
    for (size_t i = 0; i < rle.per_load; i++)
        rle.ones |= UINT64_C(1) << (i * width);
    return rle;
}

ldx_rle ldx_rle_over_packed(ldx_cursor input, unsigned width) {
    ldx_rle rle = ldx_rle_over((ldx_cursor){0}, width);
    rle.packed = input.at;
    rle.packed_left = input.left * 8 / width;
    return rle;
}

/* Reads headers until there are values, repeated or packed. */
ALWAYS_INLINE bool refill(ldx_rle *rle) {
    while (rle->repeats == 0 && rle->packed_left == 0) {
        uint64_t header = ldx_cursor_varint(&rle->input);
        if (rle->input.failed || header > UINT32_MAX)
            return false;
        size_t count = header >> 1;
        if (rle->width == 0) {
            rle->repeats = header & 1 ? count * GROUP : count;
        } else if (header & 1) {
            /* Some writers leave out the padding of the last group. */
            size_t size = count * rle->width;
            rle->packed_left =
                size <= rle->input.left ? count * GROUP : rle->input.left * 8 / rle->width;
            rle->packed = ldx_cursor_take(&rle->input, LDX_MIN(size, rle->input.left));
            rle->packed_at = 0;
        } else {
            const uint8_t *value = ldx_cursor_take(&rle->input, (rle->width + 7) / 8);
            if (!value)
                return false;
            rle->value = (uint32_t)(ldx_load_bits(value, 0) & ((UINT64_C(1) << rle->width) - 1));
            rle->repeats = count;
        }
    }
    return true;
}

ALWAYS_INLINE uint32_t packed_value(const uint8_t *packed, size_t at, unsigned width) {
    return (uint32_t)(ldx_load_bits(packed, at) & ((UINT64_C(1) << width) - 1));
}

ALWAYS_INLINE void pass_packed(ldx_rle *rle, size_t count) {
    rle->packed_left -= count;
    rle->packed_at += count * rle->width;
}

bool ldx_rle_next_run(ldx_rle *rle) {
    if (!refill(rle))
        return false;
    if (rle->repeats > 0)
        return true;
    rle->value = packed_value(rle->packed, rle->packed_at, rle->width);
    uint64_t differences = ldx_load_bits(rle->packed, rle->packed_at) ^ (rle->value * rle->ones);
    unsigned equal_bits = (unsigned)__builtin_ctzll(differences | UINT64_C(1) << BITS_PER_LOAD);
    size_t equal = rle->width == 1 ? equal_bits : equal_bits / rle->width;
    rle->repeats = LDX_MIN(equal, rle->packed_left);
    pass_packed(rle, rle->repeats);
    return true;
}

bool ldx_rle_skip(ldx_rle *rle, size_t count) {
    while (count > 0 && refill(rle)) {
        size_t repeated = LDX_MIN(count, rle->repeats);
        size_t packed = LDX_MIN(count - repeated, rle->packed_left);
        rle->repeats -= repeated;
        pass_packed(rle, packed);
        count -= repeated + packed;
    }
    return count == 0;
}

bool ldx_rle_read(ldx_rle *rle, size_t count, uint32_t *values) {
    while (count > 0 && refill(rle)) {
        size_t repeated = LDX_MIN(count, rle->repeats);
        size_t packed = LDX_MIN(count - repeated, rle->packed_left);
        ldx_rle run = *rle;
        for (size_t i = 0; i < repeated; i++)
            *values++ = run.value;
        for (size_t i = 0; i < packed; i++)
            *values++ = packed_value(run.packed, run.packed_at + i * run.width, run.width);
        rle->repeats -= repeated;
        pass_packed(rle, packed);
        count -= repeated + packed;
    }
    return count == 0;
}

typedef struct table {
    const uint8_t *entries;
    size_t count;
} table;

/* A group of eight values starts on a byte, so with a constant width its shifts are constants. */
ALWAYS_INLINE bool look_up_groups(const uint8_t *packed, size_t groups, unsigned width, table from,
                                  size_t size, uint8_t *into) {
    for (; groups > 0; groups--, packed += width, into += GROUP * size) {
#pragma GCC unroll 8
        for (size_t i = 0; i < GROUP; i++) {
            uint32_t index = packed_value(packed, i * width, width);
            if (index >= from.count)
                return false;
            memcpy(into + i * size, from.entries + index * size, size);
        }
    }
    return true;
}

static bool look_up_float_groups(const uint8_t *packed, size_t groups, unsigned width, table from,
                                 uint8_t *into) {
#define WIDTH(bits)                                                                                \
    case bits:                                                                                     \
        return look_up_groups(packed, groups, bits, from, sizeof(float), into)
    switch (width) {
        WIDTH(1);
        WIDTH(2);
        WIDTH(3);
        WIDTH(4);
        WIDTH(5);
        WIDTH(6);
        WIDTH(7);
        WIDTH(8);
        WIDTH(9);
        WIDTH(10);
        WIDTH(11);
        WIDTH(12);
        WIDTH(13);
        WIDTH(14);
        WIDTH(15);
        WIDTH(16);
    default:
        return look_up_groups(packed, groups, width, from, sizeof(float), into);
    }
#undef WIDTH
}

/* Takes some of `count` values and returns how many, or 0 on damage. */
ALWAYS_INLINE size_t look_up_some(ldx_rle *rle, size_t count, table from, size_t size,
                                  uint8_t *into) {
    if (!refill(rle))
        return 0;
    size_t groups = LDX_MIN(count, rle->packed_left) / GROUP;
    if (rle->repeats == 0 && groups > 0 && rle->packed_at % 8 == 0) {
        const uint8_t *packed = rle->packed + rle->packed_at / 8;
        bool found = size == sizeof(float)
                         ? look_up_float_groups(packed, groups, rle->width, from, into)
                         : look_up_groups(packed, groups, rle->width, from, size, into);
        pass_packed(rle, groups * GROUP);
        return found ? groups * GROUP : 0;
    }
    if (!ldx_rle_next_run(rle) || rle->value >= from.count)
        return 0;
    count = LDX_MIN(count, rle->repeats);
    const uint8_t *entry = from.entries + rle->value * size;
    for (size_t i = 0; i < count; i++)
        memcpy(into + i * size, entry, size);
    rle->repeats -= count;
    return count;
}

ALWAYS_INLINE bool look_up(ldx_rle *rle, size_t count, table from, size_t size, uint8_t *into) {
    for (size_t taken; count > 0; count -= taken, into += taken * size)
        if ((taken = look_up_some(rle, count, from, size, into)) == 0)
            return false;
    return true;
}

bool ldx_rle_look_up(ldx_rle *rle, size_t count, const uint8_t *entries, size_t entry_count,
                     size_t entry_size, uint8_t *into) {
    table from = {entries, entry_count};
    if (entry_size == 1)
        return look_up(rle, count, from, 1, into);
    if (entry_size == 4)
        return look_up(rle, count, from, 4, into);
    if (entry_size == 8)
        return look_up(rle, count, from, 8, into);
    return look_up(rle, count, from, entry_size, into);
}
