/* The file is a row of sets. A set is a directory and WAYS extents, and an extent holds the blocks
 * of 256 KiB of one remote file. That stretch has one set, in which it takes the place that has
 * gone unused for longest. */
#include "store/disk_cache.h"

#include "base/memory.h"
#include "base/random.h"
#include "store/backend.h"
#include "store/posix.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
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
    SLOTS_ON_STACK = 3,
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
};

static int64_t now_millis(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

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
    *self = (ldx_disk_cache){.descriptor = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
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

/* Where the slot of the block at `offset` lies, or 0 if its stretch has no extent. */
static uint64_t find_slot(ldx_disk_cache *self, ldx_cached_file file, uint64_t offset, bool adds) {
    uint64_t tag = ldx_mix(file.id + offset / STRETCH_BYTES), set = tag % self->sets * SET_BYTES;
    way ways[WAYS], used = {tag, now_millis()};
    if (!ldx_read_fully(self->descriptor, set, sizeof ways, ways))
        return 0;
    size_t at = 0, oldest = 0;
    for (; at < WAYS && ways[at].tag != tag; at++)
        oldest = ways[at].used_millis < ways[oldest].used_millis ? at : oldest;
    bool is_new = at == WAYS;
    if (is_new && !adds)
        return 0;
    at = is_new ? oldest : at;
    if (is_new || ways[at].used_millis < used.used_millis - STALE_MILLIS)
        ldx_write_fully(self->descriptor, set + at * sizeof used, &used, sizeof used);
    return set + DIRECTORY_BYTES + at * EXTENT_BYTES +
           offset % STRETCH_BYTES / LDX_DISK_BLOCK_BYTES * SLOT_BYTES;
}

static size_t block_size(ldx_cached_file file, uint64_t offset) {
    return LDX_MIN(file.size - offset, LDX_DISK_BLOCK_BYTES);
}

static uint64_t hash_block(ldx_cached_file file, uint64_t offset, const uint8_t *block) {
    return ldx_hash(block, block_size(file, offset), file.id + offset);
}

/* The blocks from `offset` that lie before `end` and in its stretch. */
static size_t blocks_from(uint64_t offset, uint64_t end) {
    return ldx_divide_up(LDX_MIN(end - offset, STRETCH_BYTES - offset % STRETCH_BYTES),
                         LDX_DISK_BLOCK_BYTES);
}

static bool get_blocks(ldx_disk_cache *self, ldx_cached_file file, ldx_read read, uint8_t *slots) {
    uint64_t end = read.offset + read.size;
    for (uint64_t offset = read.offset - read.offset % LDX_DISK_BLOCK_BYTES; offset < end;) {
        size_t count = blocks_from(offset, end);
        uint64_t place = find_slot(self, file, offset, false);
        if (place == 0 || !ldx_read_fully(self->descriptor, place, count * SLOT_BYTES, slots))
            return false;
        for (const uint8_t *slot = slots; count > 0;
             count--, slot += SLOT_BYTES, offset += LDX_DISK_BLOCK_BYTES) {
            const uint8_t *block = slot + sizeof(uint64_t);
            uint64_t hash = hash_block(file, offset, block), first = LDX_MAX(offset, read.offset);
            if (memcmp(slot, &hash, sizeof hash) != 0)
                return false;
            memcpy((uint8_t *)read.into + (first - read.offset), block + (first - offset),
                   LDX_MIN(end, offset + LDX_DISK_BLOCK_BYTES) - first);
        }
    }
    return true;
}

static uint8_t *new_slots(const ldx_context *ctx, size_t bytes) {
    ldx_context optional = ldx_context_for_cleanup(ctx);
    return ldx_alloc(&optional, LDX_MIN(bytes / LDX_DISK_BLOCK_BYTES + 2, EXTENT_BLOCKS),
                     SLOT_BYTES);
}

bool ldx_disk_cache_get(const ldx_context *ctx, ldx_disk_cache *cache, ldx_cached_file file,
                        ldx_read read) {
    uint8_t few[SLOTS_ON_STACK * SLOT_BYTES];
    if (read.size / LDX_DISK_BLOCK_BYTES + 2 <= SLOTS_ON_STACK)
        return get_blocks(cache, file, read, few);
    uint8_t *slots = new_slots(ctx, read.size);
    bool is_found = slots && get_blocks(cache, file, read, slots);
    ldx_free(slots);
    return is_found;
}

void ldx_disk_cache_put(const ldx_context *ctx, ldx_disk_cache *cache, ldx_cached_file file,
                        ldx_read read) {
    uint8_t *slots = new_slots(ctx, read.size);
    for (uint64_t offset = read.offset, end = offset + read.size; slots && offset < end;) {
        pthread_mutex_lock(&cache->lock);
        replace_if_deleted(cache);
        uint64_t place = find_slot(cache, file, offset, true);
        pthread_mutex_unlock(&cache->lock);
        size_t count = blocks_from(offset, end);
        for (uint8_t *slot = slots; slot < slots + count * SLOT_BYTES;
             slot += SLOT_BYTES, offset += LDX_DISK_BLOCK_BYTES) {
            const uint8_t *block = (const uint8_t *)read.into + (offset - read.offset);
            uint64_t hash = hash_block(file, offset, block);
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
