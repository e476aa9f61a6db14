/* The kernels that find the least among floats, for any width of vector. */
#ifndef LDX_SIMD_SELECTION_KERNELS_H
#define LDX_SIMD_SELECTION_KERNELS_H

#include "simd/lanes.h"

#include <float.h>

/* A bit for each of the first 64 values, or of fewer. */
INLINE uint64_t word_at_most(const float *values, size_t left, vector limit) {
    uint64_t word = 0;
    UNROLLED
    for (size_t i = 0; i < 64; i += LANES)
        if (i < left)
            word |= (uint64_t)at_most_up_to(values + i, left - i, limit) << i;
    return word;
}

KERNEL size_t least(const float *values, size_t count) {
    if (count < LANES)
        return ldx_scalar_kernels.least(values, count);
    vector best = load(values + count - LANES);
    for (size_t i = 0; i + LANES < count; i += LANES)
        best = lesser(load(values + i), best);
    best = splat(least_of(best));
    for (size_t first = 0; first < count; first += 64) {
        uint64_t word = word_at_most(values + first, count - first, best);
        if (word)
            return first + (size_t)__builtin_ctzll(word);
    }
    return 0;
}

/* Without a branch on the scores, so that many rows are under way at once. */
KERNEL void least_of_rows(const float *scores, size_t count, size_t columns, uint32_t *places) {
    static const float numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    for (size_t row = 0; row < count; row++, scores += columns) {
        vector best = load(scores), place = load(numbers), best_place = place;
        for (size_t i = LANES; i < columns; i += LANES) {
            place += splat(LANES);
            best_place = where_less(load(scores + i), best, place, best_place);
            best = lesser(load(scores + i), best);
        }
        places[row] = (uint32_t)least_of(
            where_less(splat(least_of(best)), best, splat(INFINITY), best_place));
    }
}

/* With the rows side by side, each lane keeps its own least scores in order. */
KERNEL void mark_least(const float *scores, size_t columns, size_t wanted, uint16_t *marks) {
    vector by_column[LDX_MOST_MARKED_COLUMNS], kept[LDX_MOST_MARKS];
    memset(marks, 0, columns * sizeof *marks);
    for (size_t first = 0; first < LDX_MARKED_ROWS; first += LANES) {
        for (size_t i = 0; i < columns; i += LANES) {
            UNROLLED
            for (size_t j = 0; j < LANES; j++)
                by_column[i + j] = load(scores + (first + j) * columns + i);
            transpose(by_column + i);
        }
        for (size_t at = 0; at < LDX_MOST_MARKS; at++)
            kept[at] = splat(INFINITY);
        for (size_t i = 0; i < columns; i++) {
            vector moving = by_column[i];
            UNROLLED
            for (size_t at = 0; at < LDX_MOST_MARKS; at++) {
                if (at == wanted)
                    break;
                vector held = kept[at];
                kept[at] = lesser(moving, held);
                moving = greater(moving, held);
            }
        }
        for (size_t i = 0; i < columns; i++)
            marks[i] |= (uint16_t)(at_most(by_column[i], kept[wanted - 1]) << first);
    }
}

KERNEL size_t count_at_most(const float *values, size_t count, float limit) {
    size_t found = 0;
    for (size_t i = 0; i < count; i += LANES)
        found += (size_t)__builtin_popcount(at_most_up_to(values + i, count - i, splat(limit)));
    return found;
}

KERNEL size_t find_at_most(const float *values, size_t count, float limit, uint32_t *places) {
    size_t found = 0;
    for (size_t first = 0; first < count; first += 64) {
        uint64_t word = word_at_most(values + first, count - first, splat(limit));
        for (; word; word &= word - 1)
            places[found++] = (uint32_t)(first + (size_t)__builtin_ctzll(word));
    }
    return found;
}

/* Made for finding none. */
KERNEL size_t find_within(const float *values, const float *limits, size_t count, float room,
                          uint32_t *places) {
    size_t whole = count - count % LANES, found = 0;
    vector lowest = splat(INFINITY);
    for (size_t i = 0; i < whole; i += LANES)
        lowest = lesser(load(values + i) - load(limits + i), lowest);
    for (size_t i = at_most(lowest, splat(room)) ? 0 : whole; i < count; i += LANES) {
        vector gaps = load_up_to(values + i, count - i) - load_up_to(limits + i, count - i);
        unsigned lanes = at_most(gaps, splat(room)) & (i < whole ? ~0u : (1u << (count - i)) - 1);
        for (; lanes; lanes &= lanes - 1)
            places[found++] = (uint32_t)(i + (size_t)__builtin_ctz(lanes));
    }
    return found;
}

/* Each place gets the middle one of its key, the key before and the new one. Few keys all take
 * part, since a branch on where to stop would be guessed wrong. */
KERNEL size_t insert_key(uint64_t *keys, size_t count, uint64_t key) {
    typedef uint64_t words __attribute__((vector_size(sizeof(vector)), aligned(8), may_alias));
    enum { WORDS = LANES / 2, FEW = 128 };
    static const uint64_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    const words added = (words){0} + key, none = {0};
    words moved = none, is_past = (words)(*(const words *)numbers >= count % WORDS);
    words is_unused = (words)(*(const words *)numbers > count % WORDS);
    for (uint64_t *at = keys + count - count % WORDS;; at -= WORDS) {
        words before = *(words *)(at - 1) & ~is_unused, own = *(words *)at | is_past;
        words moves = (words)(before > added), stays = (words)(own < added);
        bool is_last = at == keys || (count > FEW && at[-1] < key);
        *(words *)at = (before & moves) | (~moves & ((own & stays) | (~stays & added)));
        moved -= moves;
        if (is_last)
            break;
        is_past = is_unused = none;
    }
    UNROLLED
    for (size_t lane = 0; lane < WORDS; lane++)
        count -= moved[lane];
    return count;
}

/* A point's distances with each other point's number in the lowest bits, so that the least key says
 * whose it is. Returns a vector that holds the least. */
INLINE vector make_keys(const ldx_score_square *square, size_t own, float *keys) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const float *scores = square->scores + own * square->columns;
    const vector none = splat(FLT_MAX);
    integers points = load_integers(numbers);
    vector lowest = none;
    for (size_t i = 0; i < square->columns; i += LANES) {
        vector distance = greater(load(scores + i) + splat(square->squares[own]), splat(FLT_MIN));
        vector key = (vector)(((integers)distance & splat_integer(-LDX_MOST_PICKED_FROM)) | points);
        key = where_less(to_floats(points), splat((float)square->count),
                         where_less(key, none, key, none), none);
        key = where_less(splat(0), magnitude(to_floats(points) - splat((float)own)), key, none);
        store(keys + i, key);
        lowest = lesser(key, lowest);
        points = add_integers(points, splat_integer(LANES));
    }
    return lowest;
}

/* Each pick waits for the one before, so several points take turns. */
KERNEL void pick_apart(const ldx_score_square *square, size_t first, float alpha, size_t wanted,
                       uint16_t *picks) {
    _Alignas(64) float keys[LDX_PICKERS][LDX_MOST_PICKED_FROM];
    const vector none = splat(FLT_MAX);
    const size_t columns = square->columns;
    vector lowest[LDX_PICKERS], offsets[LDX_PICKERS], picked[LDX_PICKERS];
    const float *rows[LDX_PICKERS];
    UNROLLED
    for (size_t j = 0; j < LDX_PICKERS; j++)
        lowest[j] =
            make_keys(square, first + j < square->count ? first + j : square->count - 1, keys[j]);
    for (size_t taken = 0; taken < wanted; taken++) {
        UNROLLED
        for (size_t j = 0; j < LDX_PICKERS; j++) {
            float key = least_of(lowest[j]);
            uint32_t bits;
            memcpy(&bits, &key, sizeof bits);
            size_t nearest = key < FLT_MAX ? bits % LDX_MOST_PICKED_FROM : 0;
            picks[j * wanted + taken] = key < FLT_MAX ? (uint16_t)nearest : LDX_NO_PICK;
            rows[j] = square->scores + nearest * columns;
            offsets[j] = splat(alpha * square->squares[nearest]);
            picked[j] = splat(key);
            lowest[j] = none;
        }
        for (size_t i = 0; taken + 1 < wanted && i < columns; i += LANES) {
            UNROLLED
            for (size_t j = 0; j < LDX_PICKERS; j++) {
                vector key = load(keys[j] + i),
                       limit = multiply_add(load(rows[j] + i), splat(alpha), offsets[j]);
                key = where_less(picked[j], key, where_less(key, limit, key, none), none);
                store(keys[j] + i, key);
                lowest[j] = lesser(key, lowest[j]);
            }
        }
    }
}

#endif
