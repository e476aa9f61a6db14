/* A segment's notes: advice that rides with its record. Everything works, more slowly, without
 * them.
 *
 *     {"version": 1, "values": hash of the indexed values,
 *      "model_rows": the rows that its model was trained for,
 *      "live_rows": those that were not deleted when it was written,
 *      "invalid": see invalid.h, "kind": the index type's own}
 *
 * A catalog that has no other place for them adds the file checksums, options and metric. */
#ifndef LDX_ENGINE_NOTES_H
#define LDX_ENGINE_NOTES_H

#include "engine/invalid.h"

/* Sums over rows, so they come out the same in any order and those of disjoint segments add up. */
typedef struct ldx_value_hash {
    uint64_t rows;
    uint64_t sum;      /* of each value's hash */
    uint64_t weighted; /* of each value's hash times its id */
} ldx_value_hash;

/* Adds `other`, whose ids have all moved by `shift` (modulo 2^64). */
static inline void ldx_value_hash_add(ldx_value_hash *hash, ldx_value_hash other, uint64_t shift) {
    hash->rows += other.rows;
    hash->sum += other.sum;
    hash->weighted += other.weighted + other.sum * shift;
}

static inline bool ldx_value_hash_equal(ldx_value_hash a, ldx_value_hash b) {
    return a.rows == b.rows && a.sum == b.sum && a.weighted == b.weighted;
}

/* The hash of one value of any type. */
uint64_t ldx_value_hash_of(const ldx_array *array, size_t row);

/* What a segment was made from. A count of rows is 0 where that is not known. */
typedef struct ldx_provenance {
    ldx_value_hash values;
    uint64_t model_rows;
    uint64_t live_rows;
    ldx_invalid_rows invalid;
} ldx_provenance;

/* `kind_notes`, which stays the caller's, may be NULL. NULL when out of memory. */
json_t *ldx_notes_new(const ldx_provenance *provenance, const ldx_id_map *ids, json_t *kind_notes);
/* These accept NULL, and treat notes of a newer version as absent. */
bool ldx_notes_value_hash(const json_t *notes, ldx_value_hash *hash);
uint64_t ldx_notes_model_rows(const json_t *notes);
uint64_t ldx_notes_live_rows(const json_t *notes);
const json_t *ldx_notes_invalid_rows(const json_t *notes);
const json_t *ldx_notes_of_kind(const json_t *notes);

#endif
