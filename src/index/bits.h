/* Vectors of packed bits. The engine holds each byte as a float, from -128 to 255. An index that
 * needs coordinates takes each bit as 0 or 1, on which squared L2 is the Hamming distance. */
#ifndef LDX_INDEX_BITS_H
#define LDX_INDEX_BITS_H

#include "index/source.h"

static inline size_t ldx_bit_words(size_t bytes) { return ldx_divide_up(bytes, sizeof(uint64_t)); }

/* Fills whole words, the last with zeros. */
void ldx_bits_from_bytes(const float *values, size_t bytes, uint64_t *words);
/* Between bytes and eight coordinates each, the lowest bit first. A half or more is a 1. */
void ldx_bits_to_coordinates(const uint8_t *packed, size_t bytes, float *coordinates);
void ldx_bits_from_coordinates(const float *coordinates, size_t bytes, uint8_t *packed);

/* The rows of another source, as coordinates. */
typedef struct ldx_bit_source {
    ldx_source source;
    ldx_source *packed;
    size_t bytes; /* of a row */
} ldx_bit_source;

ldx_bit_source ldx_bit_source_over(ldx_source *packed, size_t bytes);

#endif
