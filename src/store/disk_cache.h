/* Keeps blocks of remote files on a local disk, for later processes too.
 *
 * It is one sparse file of a fixed size, so it cannot outgrow its limit. Every block carries a hash
 * of its bytes and of where they are from, so nothing is locked: a block that another process has
 * replaced, or that a crash has torn, is just a miss. Safe for many threads. */
#ifndef LDX_STORE_DISK_CACHE_H
#define LDX_STORE_DISK_CACHE_H

#include "store/store.h"

/* Files have sums for blocks of this size, so it is part of their format. */
enum { LDX_DISK_BLOCK_BYTES = 4096 };

typedef struct ldx_disk_cache ldx_disk_cache;

/* Reads the keys cache_dir and cache_dir_bytes. `*cache` is NULL without the first. */
LDX_MUST_USE ldx_status ldx_disk_cache_open(ldx_context *ctx, const ldx_options *options,
                                            ldx_disk_cache **cache);
/* Accepts NULL. */
void ldx_disk_cache_close(ldx_disk_cache *cache);

/* A remote file's content. `id` differs for any other content. */
typedef struct ldx_cached_file {
    uint64_t id, size;
} ldx_cached_file;

/* False unless all the bytes are there. Given `sums`, one for each block that the read touches, the
 * blocks must also match those. */
bool ldx_disk_cache_get(ldx_disk_cache *cache, ldx_cached_file file, ldx_read read,
                        const uint32_t *sums);
/* Advice that these bytes will be asked for soon. */
void ldx_disk_cache_expect(ldx_disk_cache *cache, ldx_cached_file file, ldx_range range);
/* Takes whole blocks, of which the file's last may be short. A failure only loses them. */
void ldx_disk_cache_put(const ldx_context *ctx, ldx_disk_cache *cache, ldx_cached_file file,
                        ldx_read read);

#endif
