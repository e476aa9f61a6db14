/* Sorted runs of (key, id) pairs, where keys are bytes in memcmp order, and their merging.
 *
 * A run is a list of blocks, each in memory while there is room and else in the spill file. A block
 * holds records: key size, the key's bytes, id count, first id, gaps. */
#ifndef LDX_INDEX_SORT_RUN_H
#define LDX_INDEX_SORT_RUN_H

#include "base/buffer.h"
#include "base/sanitizer.h"
#include "store/spill.h"

#include <pthread.h>
#include <string.h>

enum { LDX_RUN_BLOCK_BYTES = 48 << 10, LDX_PREFIX_BYTES = 7 };

/* The next LDX_PREFIX_BYTES of a key that lies in a block from ldx_alloc, then how many bytes are
 * left, up to one more than those. Prefixes are in the order of their keys. */
static inline uint64_t ldx_key_prefix(ldx_bytes key, size_t depth) {
    uint64_t word = ldx_load_word(key.data + depth);
    size_t left = key.size - depth;
    uint64_t dropped = UINT64_MAX >> (8 * LDX_MIN(left, LDX_PREFIX_BYTES));
    return (__builtin_bswap64(word) & ~dropped) | LDX_MIN(left, LDX_PREFIX_BYTES + 1);
}

/* If so, keys with this prefix are equal. */
static inline bool ldx_prefix_ends_key(uint64_t prefix) {
    return (prefix & 0xFF) <= LDX_PREFIX_BYTES;
}

/* How many bytes two such keys start with in common. */
size_t ldx_shared_size(ldx_bytes a, ldx_bytes b);

/* Where the blocks of a sort go. Safe for many threads. */
typedef struct ldx_run_store {
    pthread_mutex_t lock;
    size_t room;          /* bytes that blocks may still take in memory */
    size_t largest_block; /* a long key makes one larger than LDX_RUN_BLOCK_BYTES */
    ldx_spill *spill;
} ldx_run_store;

typedef struct ldx_run {
    ldx_buffer blocks;
    size_t shared_size; /* all its keys start with this many equal bytes */
} ldx_run;

void ldx_run_release(ldx_run *run);

/* Starts zeroed but for `store`. */
typedef struct ldx_run_writer {
    ldx_run_store *store;
    ldx_buffer block;
    ldx_run run;
} ldx_run_writer;

/* Pairs must come in order. */
LDX_MUST_USE ldx_status ldx_run_writer_put(ldx_context *ctx, ldx_run_writer *writer, ldx_bytes key,
                                           const uint64_t *ids, size_t count);
/* Moves the run, which is not empty, to the end of `runs` (of ldx_run), under the store's lock. */
LDX_MUST_USE ldx_status ldx_run_writer_finish(ldx_context *ctx, ldx_run_writer *writer,
                                              ldx_buffer *runs);
void ldx_run_writer_release(ldx_run_writer *writer);

/* Reads many runs as one, holding up to a block of each. Starts zeroed. */
typedef struct ldx_merger {
    ldx_run_store *store;
    size_t count;
    struct ldx_run_cursor *cursors;
    struct ldx_contender *tree; /* the winner, then the loser of each match */
    size_t shared_size;
    ldx_buffer key;
} ldx_merger;

/* The next pairs, all of one key. */
typedef struct ldx_merged {
    ldx_bytes key; /* until the next read; may be read 8 bytes at a time */
    size_t count;  /* 0 at the end */
    bool unfinished;
} ldx_merged;

LDX_MUST_USE ldx_status ldx_merger_init(ldx_context *ctx, ldx_merger *merger, ldx_run_store *store,
                                        const ldx_run *runs, size_t count);
void ldx_merger_release(ldx_merger *merger);
/* `room` is above 0. */
LDX_MUST_USE ldx_status ldx_merger_read(ldx_context *ctx, ldx_merger *merger, uint64_t *ids,
                                        size_t room, ldx_merged *merged);

#endif
