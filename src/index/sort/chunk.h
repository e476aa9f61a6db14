/* One thread's share of a sort: it gathers pairs in a slab, and turns each slabful into a run. */
#ifndef LDX_INDEX_SORT_CHUNK_H
#define LDX_INDEX_SORT_CHUNK_H

#include "index/sort/run.h"

/* Starts zeroed but for the first four members. Its keys are all words, which become 8 big-endian
 * bytes in its runs, or all bytes. */
typedef struct ldx_chunk {
    ldx_run_writer writer;
    ldx_buffer *runs; /* where finished ones go */
    bool has_words;
    size_t slab_size;

    /* Entries fill the slab from the front, leaving as much again to sort them in, and the ids and
     * bytes of keys fill it from the back. */
    uint8_t *slab;
    size_t count;
    size_t back_size;
} ldx_chunk;

/* What a pair takes of the slab, beside the bytes of its key. */
enum { LDX_CHUNK_WORD_BYTES = 32, LDX_CHUNK_KEY_BYTES = 48 };

LDX_MUST_USE ldx_status ldx_chunk_add_words(ldx_context *ctx, ldx_chunk *chunk,
                                            const uint64_t *words, const uint64_t *ids,
                                            size_t count);
LDX_MUST_USE ldx_status ldx_chunk_add_key(ldx_context *ctx, ldx_chunk *chunk, ldx_bytes key,
                                          uint64_t id);
LDX_MUST_USE ldx_status ldx_chunk_flush(ldx_context *ctx, ldx_chunk *chunk);
void ldx_chunk_release(ldx_chunk *chunk);

#endif
