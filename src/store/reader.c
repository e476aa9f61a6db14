/* Checks the ranges of reads, and serves from memory those that a remote reader has kept. */
#include "store/backend.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/permits.h"
#include "base/random.h"
#include "base/runtime.h"
#include "store/block_sums.h"
#include "store/disk_cache.h"
#include "store/lookahead.h"

#include <string.h>

enum { CHECKSUM_READ_BYTES = 16 * LDX_CHECKSUM_BLOCK_BYTES, WARM_STREAK_BYTES = 32 << 20 };

ldx_status ldx_reader_open(ldx_context *ctx, ldx_store *store, const char *path,
                           ldx_reader **reader) {
    *reader = NULL;
    ldx_permits *permits = ldx_permit_release(ctx);
    ldx_status status;
    if (!ldx_lookahead_open(ctx, store, path, reader, &status))
        status = store->backend->open_reader(ctx, store, path, reader);
    ldx_permit_acquire(ctx, permits);
    return status;
}

ldx_status ldx_reader_open_sized(ldx_context *ctx, ldx_store *store, const char *path,
                                 uint64_t size, ldx_reader **reader) {
    *reader = NULL;
    if (store->backend->open_sized_reader)
        return store->backend->open_sized_reader(ctx, store, path, size, reader);
    LDX_TRY(ldx_reader_open(ctx, store, path, reader));
    uint64_t found = (*reader)->size;
    if (found == size)
        return LDX_OK;
    ldx_reader_close(*reader);
    *reader = NULL;
    return ldx_fail_wrong_size(ctx, path, found, size);
}

ldx_status ldx_reader_reopen(ldx_context *ctx, ldx_store *store, const char *path, uint64_t size,
                             uint64_t tag, ldx_reader **reader) {
    LDX_TRY(ldx_reader_open_sized(ctx, store, path, size, reader));
    (*reader)->tag = tag;
    return LDX_OK;
}

static void forget_from(ldx_reader *reader, size_t first) {
    while (reader->kept_count > first) {
        ldx_buffer *bytes = &reader->kept[--reader->kept_count].bytes;
        ldx_transfer_return(reader->store->runtime, bytes->size);
        ldx_buffer_release(bytes);
    }
}

void ldx_reader_close(ldx_reader *reader) {
    if (!reader)
        return;
    forget_from(reader, 0);
    ldx_block_sums_free(reader->sums);
    reader->store->backend->close_reader(reader);
}

uint64_t ldx_reader_size(const ldx_reader *reader) { return reader->size; }
const char *ldx_reader_path(const ldx_reader *reader) { return reader->path; }
uint64_t ldx_reader_tag(const ldx_reader *reader) { return reader->tag; }
size_t ldx_reader_read_ahead(const ldx_reader *reader) { return reader->store->read_ahead_bytes; }

static ldx_status check_range(ldx_context *ctx, const ldx_reader *reader, uint64_t offset,
                              uint64_t size) {
    if (offset <= reader->size && size <= reader->size - offset)
        return LDX_OK;
    return ldx_fail(ctx, LDX_BAD_DATA,
                    "%s is cut short or damaged: it has %" PRIu64 " bytes, but refers to %" PRIu64
                    " at offset %" PRIu64,
                    reader->path, reader->size, size, offset);
}

ldx_status ldx_fail_wrong_size(ldx_context *ctx, const char *path, uint64_t size,
                               uint64_t written) {
    return ldx_fail(ctx, LDX_BAD_DATA, "%s has %" PRIu64 " bytes, but was written with %" PRIu64,
                    path, size, written);
}

/* NULL unless one kept range has all of these bytes. */
static const uint8_t *find_kept(const ldx_reader *reader, uint64_t offset, uint64_t size) {
    for (const ldx_kept_range *at = reader->kept; at < reader->kept + reader->kept_count; at++)
        if (offset >= at->offset && offset - at->offset + size <= at->bytes.size)
            return at->bytes.data + (offset - at->offset);
    return NULL;
}

bool ldx_store_has_disk_cache(const ldx_context *ctx, const ldx_store *store) {
    return ldx_store_is_remote(store) && store->runtime->disk_cache && ctx->call &&
           ctx->call->uses_disk_cache;
}

bool ldx_store_reads_wait(const ldx_context *ctx, const ldx_store *store) {
    return ldx_store_is_remote(store) &&
           !(ldx_store_has_disk_cache(ctx, store) && store->cached_streak >= WARM_STREAK_BYTES);
}

static ldx_status read_from_store(ldx_context *ctx, ldx_reader *reader, ldx_read read) {
    ldx_permits *permits = ldx_permit_release(ctx);
    ldx_status status =
        reader->store->backend->read(ctx, reader, read.offset, read.size, read.into);
    ldx_permit_acquire(ctx, permits);
    return status;
}

static ldx_status fill_disk_cache(ldx_context *ctx, ldx_reader *reader, ldx_cached_file file,
                                  ldx_read read) {
    ldx_read blocks = {read.offset - read.offset % LDX_DISK_BLOCK_BYTES};
    blocks.size = LDX_MIN(ldx_round_up(read.offset + read.size, LDX_DISK_BLOCK_BYTES), file.size) -
                  blocks.offset;
    uint8_t *wider = blocks.size > read.size ? ldx_alloc(ctx, blocks.size, 1) : NULL;
    blocks.into = blocks.size > read.size ? wider : read.into;
    ldx_status status = blocks.into ? read_from_store(ctx, reader, blocks) : LDX_NO_MEMORY;
    if (status == LDX_OK)
        ldx_disk_cache_put(ctx, reader->store->runtime->disk_cache, file, blocks);
    if (status == LDX_OK && wider)
        memcpy(read.into, wider + (read.offset - blocks.offset), read.size);
    ldx_free(wider);
    return status;
}

/* False if the disk cache is not for this file. The store's settings are part of a file's identity,
 * so other keys never get these bytes. */
static bool identify(const ldx_context *ctx, const ldx_reader *reader, ldx_cached_file *file) {
    if (!ldx_store_has_disk_cache(ctx, reader->store) ||
        (reader->tag == 0 && !reader->never_changes))
        return false;
    uint64_t facts[] = {reader->store->settings_hash, reader->size, reader->tag};
    *file = (ldx_cached_file){
        ldx_hash(reader->path, strlen(reader->path), ldx_hash(facts, sizeof facts, 0)),
        reader->size};
    return true;
}

static bool get_cached(ldx_store *store, ldx_cached_file file, ldx_read read,
                       const uint32_t *sums) {
    bool is_found = ldx_disk_cache_get(store->runtime->disk_cache, file, read, sums);
    if (is_found && store->cached_streak < WARM_STREAK_BYTES)
        store->cached_streak += read.size;
    return is_found;
}

bool ldx_reader_get_tested(const ldx_context *ctx, ldx_reader *reader, ldx_read read,
                           const uint32_t *sums) {
    ldx_cached_file file;
    return identify(ctx, reader, &file) && get_cached(reader->store, file, read, sums);
}

static ldx_status read_through_disk_cache(ldx_context *ctx, ldx_reader *reader, ldx_read read) {
    ldx_cached_file file;
    if (!identify(ctx, reader, &file))
        return read_from_store(ctx, reader, read);
    if (get_cached(reader->store, file, read, NULL))
        return LDX_OK;
    reader->store->cached_streak = 0;
    return fill_disk_cache(ctx, reader, file, read);
}

ldx_status ldx_reader_fetch(ldx_context *ctx, ldx_reader *reader, ldx_read read) {
    const uint8_t *kept = find_kept(reader, read.offset, read.size);
    if (kept) {
        memcpy(read.into, kept, read.size);
        return LDX_OK;
    }
    return read_through_disk_cache(ctx, reader, read);
}

ldx_status ldx_reader_read(ldx_context *ctx, ldx_reader *reader, uint64_t offset, size_t size,
                           void *into) {
    LDX_TRY(check_range(ctx, reader, offset, size));
    if (size == 0)
        return LDX_OK;
    ldx_read read = {.offset = offset, .size = size, .into = into};
    return reader->sums ? ldx_block_sums_read(ctx, reader, read)
                        : ldx_reader_fetch(ctx, reader, read);
}

typedef struct read_list {
    ldx_reader *reader;
    const ldx_read *reads;
} read_list;

static ldx_status read_one(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const read_list *list = payload;
    const ldx_read *read = &list->reads[item];
    return ldx_reader_read(ctx, list->reader, read->offset, read->size, read->into);
}

ldx_status ldx_reader_read_all(ldx_context *ctx, ldx_reader *reader, const ldx_read *reads,
                               size_t count) {
    return ldx_store_loop(reader->store, ldx_serial_for)(ctx, count, read_one,
                                                         &(read_list){reader, reads});
}

/* Thousands of readers may be open, so they leave half of the budget to scans and uploads. */
void ldx_reader_offer(ldx_reader *reader, uint64_t offset, ldx_buffer *bytes) {
    ldx_runtime *runtime = reader->store->runtime;
    if (bytes->size == 0 || reader->kept_count == LDX_MOST_KEPT_RANGES ||
        !ldx_transfer_reserve(runtime, 1, bytes->size, ldx_transfer_budget(runtime) / 2))
        return;
    reader->kept[reader->kept_count++] = (ldx_kept_range){offset, *bytes};
    *bytes = (ldx_buffer){0};
}

static ldx_status make_room(ldx_context *ctx, ldx_reader *reader, ldx_range range) {
    if (range.count == 0 || range.first > reader->size || range.count > reader->size - range.first)
        return LDX_OK;
    if (reader->sums)
        range = ldx_block_sums_widen(reader, range);
    if (range.count > ldx_transfer_budget(reader->store->runtime) / 2 ||
        find_kept(reader, range.first, range.count))
        return LDX_OK;
    ldx_buffer bytes = {0};
    LDX_TRY(ldx_buffer_resize(ctx, &bytes, range.count));
    ldx_reader_offer(reader, range.first, &bytes);
    ldx_buffer_release(&bytes);
    return LDX_OK;
}

typedef struct filling {
    ldx_reader *reader;
    size_t first;
} filling;

/* Each new range is one item, and its sums, if the file has any, are another. */
static ldx_status fill_kept(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const filling *work = payload;
    size_t count = work->reader->kept_count - work->first;
    const ldx_kept_range *kept = &work->reader->kept[work->first + item % count];
    if (item >= count)
        return ldx_block_sums_prefetch(ctx, work->reader, kept->offset);
    return read_through_disk_cache(ctx, work->reader,
                                   (ldx_read){kept->offset, kept->bytes.size, kept->bytes.data});
}

ldx_status ldx_reader_keep(ldx_context *ctx, ldx_reader *reader, const ldx_range *ranges,
                           size_t count) {
    if (!ldx_store_is_remote(reader->store))
        return LDX_OK;
    filling work = {reader, reader->kept_count};
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < count; at++)
        status = make_room(ctx, reader, ranges[at]);
    size_t items = (reader->kept_count - work.first) * (reader->sums ? 2 : 1);
    if (status == LDX_OK)
        status = ldx_parallel_waits(ctx, items, fill_kept, &work);
    if (status != LDX_OK)
        forget_from(reader, work.first);
    return status;
}

void ldx_reader_expect(const ldx_context *ctx, const ldx_reader *reader, ldx_range range) {
    ldx_cached_file file;
    if (identify(ctx, reader, &file))
        ldx_disk_cache_expect(reader->store->runtime->disk_cache, file, range);
    else if (reader->store->backend->expect)
        reader->store->backend->expect(reader, range);
}

ldx_status ldx_reader_load(ldx_context *ctx, ldx_reader *reader, uint64_t offset, uint64_t size,
                           ldx_buffer *bytes) {
    LDX_TRY(check_range(ctx, reader, offset, size));
    bytes->size = 0;
    LDX_TRY(ldx_buffer_resize(ctx, bytes, size));
    return ldx_reader_read(ctx, reader, offset, size, bytes->data);
}

uint64_t ldx_checksum_piece(uint64_t offset, ldx_bytes piece) {
    uint64_t sum = 0;
    for (size_t at = 0; at < piece.size; at += LDX_CHECKSUM_BLOCK_BYTES)
        sum += ldx_hash(piece.data + at, LDX_MIN(piece.size - at, LDX_CHECKSUM_BLOCK_BYTES),
                        offset + at);
    return sum;
}

ldx_status ldx_reader_checksum(ldx_context *ctx, ldx_reader *reader, uint64_t *checksum) {
    ldx_buffer piece = {0};
    ldx_status status = LDX_OK;
    size_t step = LDX_MAX(ldx_reader_read_ahead(reader), CHECKSUM_READ_BYTES);
    *checksum = 0;
    for (uint64_t at = 0; status == LDX_OK && at < reader->size; at += step) {
        status = ldx_reader_load(ctx, reader, at, LDX_MIN(reader->size - at, step), &piece);
        if (status == LDX_OK) {
            *checksum += ldx_checksum_piece(at, ldx_buffer_bytes(&piece));
            status = ldx_poll(ctx);
        }
    }
    ldx_buffer_release(&piece);
    if (status == LDX_OK && reader->sums)
        ldx_block_sums_warn_if_missing(ctx, reader);
    return status;
}
