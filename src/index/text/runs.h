/* What a build has gathered and put in order: for each term, where it occurs.
 *
 * A run is a list of terms in the order of their bytes. Each is its size in a byte, its text, its
 * occurrences and a zero. An occurrence in the row of the one before is a varint of twice the
 * distance from that. Any other is a varint of twice its place plus one, and a varint of the step
 * from the last row's id, modulo 2^32 and from -1 at first. */
#ifndef LDX_INDEX_TEXT_RUNS_H
#define LDX_INDEX_TEXT_RUNS_H

#include "base/rowset.h"
#include "index/text/spool.h"

/* A row's id in the high half, and in the low one the word's place in the row. */
typedef uint64_t ldx_occurrence;

#define LDX_BEFORE_OCCURRENCES UINT64_MAX
enum { LDX_MOST_OCCURRENCE_BYTES = 10 };

static inline ldx_occurrence ldx_occurrence_of(uint32_t id, uint32_t place) {
    return (uint64_t)id << 32 | place;
}

static inline uint32_t ldx_occurrence_id(ldx_occurrence of) { return (uint32_t)(of >> 32); }

static inline uint8_t *ldx_write_occurrence(uint8_t *to, ldx_occurrence last, ldx_occurrence next) {
    uint32_t step = ldx_occurrence_id(next) - ldx_occurrence_id(last);
    if (step == 0)
        return ldx_write_varint(to, 2 * (next - last));
    return ldx_write_varint(ldx_write_varint(to, 2 * (uint64_t)(uint32_t)next + 1), step);
}

/* Takes terms in order, each with its occurrences in order. An implementation starts with this. */
typedef struct ldx_term_sink ldx_term_sink;
struct ldx_term_sink {
    ldx_status (*begin)(ldx_context *ctx, ldx_term_sink *sink, ldx_bytes term);
    ldx_status (*add)(ldx_context *ctx, ldx_term_sink *sink, const ldx_occurrence *occurrences,
                      size_t count);
    ldx_status (*end)(ldx_context *ctx, ldx_term_sink *sink);
};

typedef struct ldx_run_writer {
    ldx_term_sink sink;
    ldx_spool *spool;
    ldx_occurrence last;
} ldx_run_writer;

ldx_run_writer ldx_run_writer_of(ldx_spool *spool);

/* Gives the sink one term's occurrences, which are encoded as in a run and end in a zero, but have
 * their rows in any order. */
LDX_MUST_USE ldx_status ldx_sort_occurrences(ldx_context *ctx, ldx_bytes encoded,
                                             ldx_term_sink *sink);
/* What that takes for each time that a row's id is lower than the last. */
enum { LDX_BYTES_A_DESCENT = 64 };

typedef struct ldx_text_run {
    const ldx_spool *spool;
    ldx_range bytes;
} ldx_text_run;

enum { LDX_RUN_READ_BYTES = 64 << 10 };

/* Takes LDX_RUN_READ_BYTES for each run. Reports progress in bytes. */
LDX_MUST_USE ldx_status ldx_merge_runs(ldx_context *ctx, const ldx_text_run *runs, size_t count,
                                       ldx_term_sink *sink);

/* As memcmp, with a shorter term before the longer one that it starts. */
static inline int ldx_compare_terms(ldx_bytes a, ldx_bytes b) {
    int order = memcmp(a.data, b.data, LDX_MIN(a.size, b.size));
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

#endif
