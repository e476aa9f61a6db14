/* ngram: a trigram index that answers LIKE '%text%'. It is also the template for new plugins.
 *
 * Rows are packed, with their text, into small blocks. Each trigram is hashed to a bucket, which
 * lists the blocks that hold it. A search intersects the shortest lists of its pattern and matches
 * the rows of the blocks that remain, so it never reads the table.
 *
 * The one file, little-endian, with varints in LEB128:
 *
 *     blocks      for each row: varint id, varint size + 1 (0 for a null), its text
 *     lists       for each bucket: varint gaps between its blocks' numbers, which count from 1
 *     block ends  u64 for each block
 *     list ends   u64 for each bucket; the last bucket lists the blocks that hold a null
 *     footer      ngram_footer */
#ifndef NGRAM_H
#define NGRAM_H

#include <lakedex/plugin.h>

#include <stdbool.h>
#include <string.h>

#define NGRAM_FILE LDX_ABI_LITERAL("index")
enum { NGRAM_FORMAT_VERSION = 1, NGRAM_MAX_BUCKET_BITS = 18 };

typedef struct ngram_footer {
    uint64_t rows;
    uint64_t blocks;
    uint64_t bucket_bits;
} ngram_footer;

static inline uint32_t ngram_bucket(const uint8_t *trigram, uint64_t bucket_bits) {
    uint32_t packed = trigram[0] | (uint32_t)trigram[1] << 8 | (uint32_t)trigram[2] << 16;
    return (packed * 0x9E3779B1u) >> (32 - bucket_bits);
}

/* Growable bytes in the host's memory. Starts zeroed but for `host`. */
typedef struct ngram_buffer {
    const ldx_abi_host *host;
    uint8_t *data;
    uint64_t size, capacity;
} ngram_buffer;

ldx_abi_status ngram_reserve(ngram_buffer *buffer, uint64_t extra);
ldx_abi_status ngram_append(ngram_buffer *buffer, const void *bytes, uint64_t size);
void ngram_release(ngram_buffer *buffer);
/* Passes the memory on, and leaves the buffer empty. */
ldx_abi_bytes ngram_hand_over(ngram_buffer *buffer);

/* The methods of the plugin, whose `self` is the host. */
ldx_abi_status ngram_train_index(void *self, const ldx_abi_build *build, ldx_abi_built *built,
                                 ldx_abi_error *error);
ldx_abi_status ngram_load_index(void *self, const ldx_abi_load *load, ldx_abi_scalar_index *index,
                                ldx_abi_error *error);

/* A query is the pattern's runs of literal text, each a uint32 size and the bytes. The first must
 * start a row and the last must end it; either may be empty. */

#endif
