/* Seeded numbers (SplitMix64), hashes and unique names. */
#ifndef LDX_BASE_RANDOM_H
#define LDX_BASE_RANDOM_H

#include "base/context.h"

static inline uint64_t ldx_mix(uint64_t value) {
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9u;
    value = (value ^ (value >> 27)) * 0x94D049BB133111EBu;
    return value ^ (value >> 31);
}

static inline uint64_t ldx_random_next(uint64_t *state) {
    return ldx_mix(*state += 0x9E3779B97F4A7C15u);
}

/* In [0, 1). */
static inline double ldx_random_unit(uint64_t *state) {
    return (double)(ldx_random_next(state) >> 11) * 0x1p-53;
}

/* A step whose multiples, modulo `count`, visit every place once and are at all times evenly
 * spread.
 */
uint64_t ldx_spreading_step(uint64_t count);

/* XXH3, whose values are stable, so they may be stored. */
uint64_t ldx_hash(const void *bytes, size_t size, uint64_t seed);

typedef struct ldx_uuid {
    uint8_t bytes[16];
} ldx_uuid;

enum { LDX_UUID_TEXT_SIZE = 37 };

/* Version 4, from the system's entropy. */
LDX_MUST_USE ldx_status ldx_uuid_random(ldx_context *ctx, ldx_uuid *uuid);
void ldx_uuid_format(const ldx_uuid *uuid, char text[LDX_UUID_TEXT_SIZE]);
/* Reads the first 36 characters of `text`. */
bool ldx_uuid_parse(const char *text, ldx_uuid *uuid);

#endif
