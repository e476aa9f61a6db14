/* A checksum for each 4 KiB of a segment's file, so that a read can test just what it touches. The
 * sums lie in a file of their own, which docs/formats.md describes. A file of at most
 * LDX_CHECKSUM_BLOCK_BYTES needs none: it is tested whole at its first read. */
#ifndef LDX_STORE_BLOCK_SUMS_H
#define LDX_STORE_BLOCK_SUMS_H

#include "store/file_set.h"

typedef struct ldx_block_sums ldx_block_sums;

/* Puts the sums of a piece of a file at their place in `sums`. `offset` starts a block. */
LDX_MUST_USE ldx_status ldx_block_sums_add(ldx_context *ctx, ldx_buffer *sums, uint64_t offset,
                                           ldx_bytes piece);
/* Makes a new writer work out its file's sums, which are complete once it is finished. */
void ldx_writer_keep_sums(ldx_writer *writer);
ldx_bytes ldx_writer_sums(const ldx_writer *writer);

bool ldx_file_can_be_tested(const ldx_file *file);
/* From now on every read of `reader`, which is of such a file, is tested. A mismatch sets
 * `*is_damaged`. */
LDX_MUST_USE ldx_status ldx_block_sums_attach(ldx_context *ctx, ldx_reader *reader,
                                              const ldx_file *file, atomic_bool *is_damaged);
void ldx_block_sums_free(ldx_block_sums *sums);

/* The rest is for reader.c, with a reader that has sums and ranges that lie in its file. */
LDX_MUST_USE ldx_status ldx_block_sums_read(ldx_context *ctx, ldx_reader *reader, ldx_read read);
/* All the bytes that it takes to test those of `range`. */
ldx_range ldx_block_sums_widen(const ldx_reader *reader, ldx_range range);
/* Loads the sums of the block at `offset` and of many round it. */
LDX_MUST_USE ldx_status ldx_block_sums_prefetch(ldx_context *ctx, ldx_reader *reader,
                                                uint64_t offset);
/* Warns if a read has found the file of sums missing, and so went untested. */
void ldx_block_sums_warn_if_missing(ldx_context *ctx, const ldx_reader *reader);

#endif
