/* The file is a row of sets. A set is a directory and WAYS extents, and an extent holds the blocks
 * of 256 KiB of one remote file. That stretch has one set, in which it takes the place that has
 * gone unused for longest. */
#include "store/disk_cache.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "store/backend.h"
#include "store/posix.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

#define FILE_NAME "lakedex-blocks-1"
#define MOST_DEFAULT_BYTES (UINT64_C(32) << 30)

enum {
    WAYS = 32,
    EXTENT_BLOCKS = 64,
    STRETCH_BYTES = EXTENT_BLOCKS * LDX_DISK_BLOCK_BYTES,
    SLOT_BYTES = sizeof(uint64_t) + LDX_DISK_BLOCK_BYTES, /* a hash, then the block */
    EXTENT_BYTES = EXTENT_BLOCKS * SLOT_BYTES,
    DIRECTORY_BYTES = 4096,
    SET_BYTES = DIRECTORY_BYTES + WAYS * EXTENT_BYTES,
    HINTS = 1 << 15,
    STALE_MILLIS = 10000 /* a hit writes its time only if the last is older */
};

typedef struct way {
    uint64_t tag; /* of the file and the stretch */
    int64_t used_millis;
} way;

struct ldx_disk_cache {
    char *folder, *path;
    int descriptor; /* keeps its number when the file is replaced */
    uint64_t wanted_sets;
    atomic_uint_fast64_t sets;
    pthread_mutex_t lock; /* for taking a way, and for replacing the file */
    /* Spare most hits a read of the directory. A wrong one is a miss, as blocks have hashes. */
    atomic_uint_fast64_t hints[HINTS];
};

/* Only its owner reads the file, unless the folder is shared by its setgid bit. Gives -1 on
 * failure. */
static int open_file(ldx_disk_cache *self) {
    struct stat info;
    if ((mkdir(self->folder, 0700) != 0 && errno != EEXIST) || stat(self->folder, &info) != 0)
        return -1;
    bool is_shared = (info.st_mode & S_ISGID) != 0;
    int descriptor = open(self->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (descriptor < 0)
        return -1;
    bool is_usable = fstat(descriptor, &info) == 0;
    if (is_usable && (!S_ISREG(info.st_mode) || (!is_shared && info.st_uid != geteuid()))) {
        errno = EPERM;
        is_usable = false;
    }
    if (is_usable && info.st_size < SET_BYTES) {
        info.st_size = (off_t)(self->wanted_sets * SET_BYTES);
        is_usable = fchmod(descriptor, is_shared ? 0660 : 0600) == 0 &&
                    ftruncate(descriptor, info.st_size) == 0;
    }
    if (!is_usable) {
        int cause = errno;
        close(descriptor);
        errno = cause;
        return -1;
    }
    /* Neighbouring extents are of other files. */
    posix_fadvise(descriptor, 0, 0, POSIX_FADV_RANDOM);
    self->sets = (uint64_t)info.st_size / SET_BYTES;
    return descriptor;
}

/* With the lock. A deleted file would hold its space for as long as it is open. */
static void replace_if_deleted(ldx_disk_cache *self) {
    struct stat info;
    if (fstat(self->descriptor, &info) != 0 || info.st_nlink > 0)
        return;
    int descriptor = open_file(self);
    if (descriptor < 0)
        return;
    dup3(descriptor, self->descriptor, O_CLOEXEC);
    close(descriptor);
}

static ldx_status choose_size(ldx_context *ctx, const ldx_options *options, ldx_disk_cache *self) {
    uint64_t bytes = MOST_DEFAULT_BYTES;
    struct statvfs disk;
    if ((mkdir(self->folder, 0700) != 0 && errno != EEXIST) || statvfs(self->folder, &disk) != 0)
        return ldx_fail_errno(ctx, "cannot use --cache-dir '%s'", self->folder);
    bytes = LDX_MAX(LDX_MIN(bytes, disk.f_bavail * disk.f_frsize / 2), SET_BYTES);
    LDX_TRY(ldx_options_size(ctx, options, "cache_dir_bytes", &bytes));
    if (bytes < SET_BYTES)
        return ldx_fail(ctx, LDX_INVALID, "--cache-dir-bytes must be at least 9M");
    self->wanted_sets = bytes / SET_BYTES;
    struct stat info;
    if (ldx_options_get(options, "cache_dir_bytes") && lstat(self->path, &info) == 0 &&
        info.st_size > 0 && (uint64_t)info.st_size / SET_BYTES != self->wanted_sets &&
        unlink(self->path) != 0 && errno != ENOENT)
        return ldx_fail_errno(ctx, "cannot resize the cache %s", self->path);
    return LDX_OK;
}

ldx_status ldx_disk_cache_open(ldx_context *ctx, const ldx_options *options,
                               ldx_disk_cache **cache) {
    const char *folder = ldx_options_get(options, "cache_dir");
    *cache = NULL;
    if (!folder)
        return ldx_options_get(options, "cache_dir_bytes")
                   ? ldx_fail(ctx, LDX_INVALID, "--cache-dir-bytes needs --cache-dir")
                   : LDX_OK;
    if (!*folder)
        return ldx_fail(ctx, LDX_INVALID, "--cache-dir is empty; name a folder");
    ldx_disk_cache *self = *cache = LDX_NEW(ctx, ldx_disk_cache);
    if (!self)
        return LDX_NO_MEMORY;
    self->descriptor = -1;
    pthread_mutex_init(&self->lock, NULL);
    if (!(self->folder = ldx_local_resolve(ctx, folder)) ||
        !(self->path = ldx_format(ctx, "%s/" FILE_NAME, self->folder)))
        return LDX_NO_MEMORY;
    LDX_TRY(choose_size(ctx, options, self));
    self->descriptor = open_file(self);
    return self->descriptor >= 0 ? LDX_OK
                                 : ldx_fail_errno(ctx, "cannot use the cache %s", self->path);
}

void ldx_disk_cache_close(ldx_disk_cache *cache) {
    if (!cache)
        return;
    if (cache->descriptor >= 0)
        close(cache->descriptor);
    ldx_free(cache->folder);
    ldx_free(cache->path);
    ldx_free(cache);
}

/* WAYS if the stretch has no extent. */
static size_t read_way(ldx_disk_cache *self, uint64_t set, way used, bool adds) {
    way ways[WAYS];
    if (!ldx_read_fully(self->descriptor, set, sizeof ways, ways))
        return WAYS;
    size_t at = 0, oldest = 0;
    for (; at < WAYS && ways[at].tag != used.tag; at++)
        oldest = ways[at].used_millis < ways[oldest].used_millis ? at : oldest;
    bool is_new = at == WAYS;
    if (is_new && !adds)
        return WAYS;
    at = is_new ? oldest : at;
    if (is_new || ways[at].used_millis < used.used_millis - STALE_MILLIS)
        ldx_write_fully(self->descriptor, set + at * sizeof used, &used, sizeof used);
    return at;
}

/* Where the slot of the block at `offset` lies, or 0 if its stretch has no extent. */
static uint64_t find_slot(ldx_disk_cache *self, ldx_cached_file file, uint64_t offset, bool adds) {
    way used = {ldx_mix(file.id + offset / STRETCH_BYTES), ldx_clock_unix_millis()};
    uint64_t set = used.tag % self->sets * SET_BYTES;
    /* A hint is a key plus the way. The key changes with time, so that use is still recorded. */
    uint64_t key = (used.tag + (uint64_t)used.used_millis / STALE_MILLIS) * WAYS;
    atomic_uint_fast64_t *hint = &self->hints[used.tag % HINTS];
    uint64_t at = atomic_load_explicit(hint, memory_order_relaxed) - key;
    if (adds || at >= WAYS) {
        if ((at = read_way(self, set, used, adds)) == WAYS)
            return 0;
        atomic_store_explicit(hint, key + at, memory_order_relaxed);
    }
    return set + DIRECTORY_BYTES + at * EXTENT_BYTES +
           offset % STRETCH_BYTES / LDX_DISK_BLOCK_BYTES * SLOT_BYTES;
}

static size_t block_size(ldx_cached_file file, uint64_t offset) {
    return LDX_MIN(file.size - offset, LDX_DISK_BLOCK_BYTES);
}

/* A slot holds this plus the file's id. Its low half is the block's sum: see block_sums.h. */
static uint64_t hash_block(ldx_cached_file file, uint64_t offset, const uint8_t *block) {
    return ldx_hash(block, block_size(file, offset), offset);
}

/* The blocks from `offset` that lie before `end` and in its stretch. */
static size_t blocks_from(uint64_t offset, uint64_t end) {
    return ldx_divide_up(LDX_MIN(end - offset, STRETCH_BYTES - offset % STRETCH_BYTES),
                         LDX_DISK_BLOCK_BYTES);
}

/* Whole blocks are read into their places, and the two that may be cut by way of a copy. */
static bool get_blocks(ldx_disk_cache *self, ldx_cached_file file, ldx_read read, uint64_t start,
                       size_t count, const uint32_t *sums) {
    uint64_t hashes[EXTENT_BLOCKS], end = read.offset + read.size;
    uint8_t cut[2][LDX_DISK_BLOCK_BYTES], *into = read.into;
    struct iovec pieces[2 * EXTENT_BLOCKS];
    for (size_t at = 0; at < count; at++) {
        uint64_t offset = start + at * LDX_DISK_BLOCK_BYTES;
        bool is_whole = offset >= read.offset && offset + LDX_DISK_BLOCK_BYTES <= end;
        pieces[2 * at] = (struct iovec){&hashes[at], sizeof *hashes};
        pieces[2 * at + 1] = (struct iovec){is_whole ? into + (offset - read.offset) : cut[at > 0],
                                            LDX_DISK_BLOCK_BYTES};
    }
    uint64_t place = find_slot(self, file, start, false);
    if (place == 0 || preadv(self->descriptor, pieces, 2 * (int)count, (off_t)place) !=
                          (ssize_t)(count * SLOT_BYTES))
        return false;
    for (size_t at = 0; at < count; at++) {
        const uint8_t *block = pieces[2 * at + 1].iov_base;
        uint64_t offset = start + at * LDX_DISK_BLOCK_BYTES, first = LDX_MAX(offset, read.offset);
        uint64_t hash = hash_block(file, offset, block);
        if (hash + file.id != hashes[at] || (sums && sums[at] != (uint32_t)hash))
            return false;
        if (block == cut[at > 0])
            memcpy(into + (first - read.offset), block + (first - offset),
                   LDX_MIN(end, offset + LDX_DISK_BLOCK_BYTES) - first);
    }
    return true;
}

bool ldx_disk_cache_get(ldx_disk_cache *cache, ldx_cached_file file, ldx_read read,
                        const uint32_t *sums) {
    uint64_t first = read.offset - read.offset % LDX_DISK_BLOCK_BYTES,
             end = read.offset + read.size;
    for (size_t done = 0, count; first + done * LDX_DISK_BLOCK_BYTES < end; done += count) {
        uint64_t start = first + done * LDX_DISK_BLOCK_BYTES;
        count = blocks_from(start, end);
        if (!get_blocks(cache, file, read, start, count, sums ? sums + done : NULL))
            return false;
    }
    return true;
}

void ldx_disk_cache_expect(ldx_disk_cache *cache, ldx_cached_file file, ldx_range range) {
    uint64_t start = range.first - range.first % LDX_DISK_BLOCK_BYTES, end = ldx_range_end(range);
    for (size_t count; start < end; start += count * LDX_DISK_BLOCK_BYTES) {
        count = blocks_from(start, end);
        uint64_t place = find_slot(cache, file, start, false);
        if (place > 0)
            posix_fadvise(cache->descriptor, (off_t)place, (off_t)(count * SLOT_BYTES),
                          POSIX_FADV_WILLNEED);
    }
}

void ldx_disk_cache_put(const ldx_context *ctx, ldx_disk_cache *cache, ldx_cached_file file,
                        ldx_read read) {
    ldx_context optional = ldx_context_for_cleanup(ctx);
    uint8_t *slots = ldx_alloc(
        &optional, LDX_MIN(read.size / LDX_DISK_BLOCK_BYTES + 1, EXTENT_BLOCKS), SLOT_BYTES);
    for (uint64_t offset = read.offset, end = offset + read.size; slots && offset < end;) {
        pthread_mutex_lock(&cache->lock);
        replace_if_deleted(cache);
        uint64_t place = find_slot(cache, file, offset, true);
        pthread_mutex_unlock(&cache->lock);
        size_t count = blocks_from(offset, end);
        for (uint8_t *slot = slots; slot < slots + count * SLOT_BYTES;
             slot += SLOT_BYTES, offset += LDX_DISK_BLOCK_BYTES) {
            const uint8_t *block = (const uint8_t *)read.into + (offset - read.offset);
            uint64_t hash = hash_block(file, offset, block) + file.id;
            size_t size = block_size(file, offset);
            memcpy(slot, &hash, sizeof hash);
            memcpy(slot + sizeof hash, block, size);
            memset(slot + sizeof hash + size, 0, LDX_DISK_BLOCK_BYTES - size);
        }
        if (place == 0 || !ldx_write_fully(cache->descriptor, place, slots, count * SLOT_BYTES))
            break;
    }
    ldx_free(slots);
}
