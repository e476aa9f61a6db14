/* Sums are loaded a page at a time, together with the first bytes that need them, and stay with the
 * reader. They take a thousandth of the file's size at most. */
#include "store/block_sums.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/permits.h"
#include "base/random.h"
#include "store/backend.h"
#include "store/disk_cache.h"

enum {
    BLOCK_BYTES = LDX_DISK_BLOCK_BYTES,
    PAGE_BLOCKS = 32768,
    /* A read that starts or ends inside a block goes through a copy, up to these sizes. A longer
     * one takes the blocks at its ends in two more reads. */
    MOST_LOCAL_COPY = 64 << 10,
    MOST_REMOTE_COPY = 4 << 20,
    MOST_SPANS = 3,
};

typedef uint32_t block_sum;

typedef struct sums_page {
    pthread_mutex_t lock; /* held while it loads, so that it is fetched once */
    atomic_bool is_loaded;
    block_sum *sums; /* NULL if their file is missing */
} sums_page;

struct ldx_block_sums {
    char *path; /* NULL for a small file, whose sums come from its own bytes */
    uint64_t checksum;
    atomic_bool *is_damaged;
    atomic_bool is_missing;
    size_t page_count;
    sums_page pages[];
};

static block_sum sum_of_block(uint64_t offset, ldx_bytes piece, size_t at) {
    return (block_sum)ldx_hash(piece.data + at, LDX_MIN(piece.size - at, BLOCK_BYTES), offset + at);
}

ldx_status ldx_block_sums_add(ldx_context *ctx, ldx_buffer *sums, uint64_t offset,
                              ldx_bytes piece) {
    size_t size = ldx_divide_up(offset + piece.size, BLOCK_BYTES) * sizeof(block_sum);
    if (size > sums->size)
        LDX_TRY(ldx_buffer_resize(ctx, sums, size));
    for (size_t at = 0; at < piece.size; at += BLOCK_BYTES)
        LDX_BUFFER_ITEMS(sums, block_sum)
    [(offset + at) / BLOCK_BYTES] = sum_of_block(offset, piece, at);
    return LDX_OK;
}

bool ldx_file_can_be_tested(const ldx_file *file) {
    return file->size > 0 &&
           (file->sums_path || (file->has_checksum && file->size <= LDX_CHECKSUM_BLOCK_BYTES));
}

static size_t page_at(uint64_t offset) { return offset / BLOCK_BYTES / PAGE_BLOCKS; }

ldx_status ldx_block_sums_attach(ldx_context *ctx, ldx_reader *reader, const ldx_file *file,
                                 atomic_bool *is_damaged) {
    size_t page_count = page_at(file->size - 1) + 1;
    ldx_block_sums *self = ldx_alloc_zeroed(ctx, 1, sizeof *self + page_count * sizeof(sums_page));
    if (!self)
        return LDX_NO_MEMORY;
    reader->sums = self;
    self->checksum = file->checksum;
    self->is_damaged = is_damaged;
    for (; self->page_count < page_count; self->page_count++)
        pthread_mutex_init(&self->pages[self->page_count].lock, NULL);
    if (file->sums_path && !(self->path = ldx_strdup(ctx, file->sums_path)))
        return LDX_NO_MEMORY;
    return LDX_OK;
}

void ldx_block_sums_free(ldx_block_sums *sums) {
    if (!sums)
        return;
    for (size_t at = 0; at < sums->page_count; at++) {
        pthread_mutex_destroy(&sums->pages[at].lock);
        ldx_free(sums->pages[at].sums);
    }
    ldx_free(sums->path);
    ldx_free(sums);
}

static ldx_status fail_damaged(ldx_context *ctx, const ldx_reader *reader, uint64_t offset,
                               uint64_t size) {
    atomic_store(reader->sums->is_damaged, true);
    return ldx_fail(ctx, LDX_BAD_DATA,
                    "%s is damaged: it differs from its checksum in the %" PRIu64
                    " bytes at offset %" PRIu64,
                    reader->path, size, offset);
}

static ldx_status derive_sums(ldx_context *ctx, ldx_reader *reader, ldx_buffer *sums) {
    uint8_t *bytes = ldx_alloc(ctx, reader->size, 1);
    ldx_bytes whole = {.data = bytes, .size = reader->size};
    ldx_status status =
        bytes ? ldx_reader_fetch(ctx, reader, (ldx_read){.size = whole.size, .into = bytes})
              : LDX_NO_MEMORY;
    if (status == LDX_OK)
        status = ldx_checksum_piece(0, whole) == reader->sums->checksum
                     ? ldx_block_sums_add(ctx, sums, 0, whole)
                     : fail_damaged(ctx, reader, 0, whole.size);
    ldx_free(bytes);
    return status;
}

/* Like all notes, sums are advice: a copy of a table that left them behind can still be read. */
static ldx_status fetch_sums(ldx_context *ctx, ldx_reader *reader, size_t page, ldx_buffer *sums) {
    ldx_block_sums *self = reader->sums;
    uint64_t size = ldx_divide_up(reader->size, BLOCK_BYTES) * sizeof(block_sum);
    uint64_t page_bytes = PAGE_BLOCKS * sizeof(block_sum), offset = page * page_bytes;
    ldx_reader *stored;
    ldx_status status = ldx_reader_open_sized(ctx, reader->store, self->path, size, &stored);
    if (status == LDX_OK) {
        stored->never_changes = true;
        status = ldx_reader_load(ctx, stored, offset, LDX_MIN(size - offset, page_bytes), sums);
    }
    ldx_reader_close(stored);
    if (status == LDX_BAD_DATA)
        atomic_store(self->is_damaged, true);
    if (status != LDX_NOT_FOUND)
        return status;
    atomic_store(&self->is_missing, true);
    ldx_buffer_release(sums);
    return LDX_OK;
}

static ldx_status load_page(ldx_context *ctx, ldx_reader *reader, size_t number) {
    sums_page *page = &reader->sums->pages[number];
    if (atomic_load(&page->is_loaded))
        return LDX_OK;
    ldx_permits *permits = ldx_permit_release(ctx);
    bool was_caller = ldx_lock_without_callbacks(ctx, &page->lock);
    ldx_status status = LDX_OK;
    if (!atomic_load(&page->is_loaded)) {
        ldx_buffer sums = {0};
        status = reader->sums->path ? fetch_sums(ctx, reader, number, &sums)
                                    : derive_sums(ctx, reader, &sums);
        if (status != LDX_OK)
            ldx_buffer_release(&sums);
        page->sums = LDX_BUFFER_ITEMS(&sums, block_sum);
        atomic_store(&page->is_loaded, status == LDX_OK);
    }
    ldx_unlock_with_callbacks(ctx, &page->lock, was_caller);
    ldx_permit_acquire(ctx, permits);
    return status;
}

ldx_status ldx_block_sums_prefetch(ldx_context *ctx, ldx_reader *reader, uint64_t offset) {
    return reader->sums->path ? load_page(ctx, reader, page_at(offset)) : LDX_OK;
}

static ldx_range whole_blocks(const ldx_reader *reader, ldx_range range) {
    uint64_t first = range.first - range.first % BLOCK_BYTES;
    uint64_t end = LDX_MIN(ldx_round_up(ldx_range_end(range), BLOCK_BYTES), reader->size);
    return (ldx_range){.first = first, .count = end - first};
}

ldx_range ldx_block_sums_widen(const ldx_reader *reader, ldx_range range) {
    return reader->sums->path ? whole_blocks(reader, range) : (ldx_range){.count = reader->size};
}

/* The blocks of one read, in spans that are each fetched in one go. */
typedef struct block_read {
    ldx_reader *reader;
    size_t span_count;
    ldx_read spans[MOST_SPANS];
    size_t first_page, page_count; /* of sums: all that the spans need and that are not loaded */
} block_read;

static void add_span(block_read *work, uint64_t first, uint64_t end, void *into) {
    if (first < end)
        work->spans[work->span_count++] =
            (ldx_read){.offset = first, .size = end - first, .into = into};
}

static ldx_status fetch_part(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const block_read *work = payload;
    return item < work->span_count
               ? ldx_reader_fetch(ctx, work->reader, work->spans[item])
               : load_page(ctx, work->reader, work->first_page + item - work->span_count);
}

static ldx_status test_span(ldx_context *ctx, const ldx_reader *reader, ldx_read span) {
    ldx_bytes bytes = {.data = span.into, .size = span.size};
    for (size_t at = 0; at < span.size; at += BLOCK_BYTES) {
        uint64_t offset = span.offset + at;
        const block_sum *sums = reader->sums->pages[page_at(offset)].sums;
        if (sums &&
            sums[offset / BLOCK_BYTES % PAGE_BLOCKS] != sum_of_block(span.offset, bytes, at))
            return fail_damaged(ctx, reader, offset, LDX_MIN(span.size - at, BLOCK_BYTES));
    }
    return LDX_OK;
}

/* Copies the wanted bytes of a span, unless they were read in place. */
static void deliver_span(ldx_read span, ldx_read wanted) {
    uint64_t first = LDX_MAX(span.offset, wanted.offset);
    uint64_t end = LDX_MIN(span.offset + span.size, wanted.offset + wanted.size);
    uint8_t *to = (uint8_t *)wanted.into + (first - wanted.offset);
    const uint8_t *from = (const uint8_t *)span.into + (first - span.offset);
    if (to != from)
        memcpy(to, from, end - first);
}

static bool get_from_disk_cache(const ldx_context *ctx, ldx_reader *reader, ldx_read read) {
    const sums_page *page = &reader->sums->pages[page_at(read.offset)];
    return page_at(read.offset) == page_at(read.offset + read.size - 1) &&
           atomic_load(&page->is_loaded) && page->sums &&
           ldx_reader_get_tested(ctx, reader, read,
                                 page->sums + read.offset / BLOCK_BYTES % PAGE_BLOCKS);
}

ldx_status ldx_block_sums_read(ldx_context *ctx, ldx_reader *reader, ldx_read read) {
    if (get_from_disk_cache(ctx, reader, read))
        return LDX_OK;
    ldx_range blocks = whole_blocks(reader, (ldx_range){.first = read.offset, .count = read.size});
    uint64_t end = ldx_range_end(blocks), read_end = read.offset + read.size;
    size_t most_copied = ldx_store_is_remote(reader->store) ? MOST_REMOTE_COPY : MOST_LOCAL_COPY;
    uint8_t two_blocks[2 * BLOCK_BYTES], *copy = NULL;
    block_read work = {.reader = reader};
    if (blocks.count == read.size) {
        add_span(&work, blocks.first, end, read.into);
    } else if (blocks.count <= sizeof two_blocks) {
        add_span(&work, blocks.first, end, two_blocks);
    } else if (blocks.count <= most_copied) {
        if (!(copy = ldx_alloc(ctx, blocks.count, 1)))
            return LDX_NO_MEMORY;
        add_span(&work, blocks.first, end, copy);
    } else {
        uint64_t inner = ldx_round_up(read.offset, BLOCK_BYTES);
        uint64_t inner_end = read_end == end ? end : read_end - read_end % BLOCK_BYTES;
        add_span(&work, blocks.first, inner, two_blocks);
        add_span(&work, inner, inner_end, (uint8_t *)read.into + (inner - read.offset));
        add_span(&work, inner_end, end, two_blocks + BLOCK_BYTES);
    }
    size_t end_page = page_at(end - 1) + 1;
    for (work.first_page = page_at(blocks.first);
         work.first_page < end_page &&
         atomic_load(&reader->sums->pages[work.first_page].is_loaded);)
        work.first_page++;
    work.page_count = end_page - work.first_page;

    ldx_status status = LDX_OK;
    size_t parts = work.span_count + work.page_count;
    if (ldx_store_is_remote(reader->store) && parts > 1) {
        ldx_permits *permits = ldx_permit_release(ctx);
        status = ldx_parallel_waits(ctx, parts, fetch_part, &work);
        ldx_permit_acquire(ctx, permits);
    } else {
        for (size_t part = 0; status == LDX_OK && part < parts; part++)
            status = fetch_part(ctx, &work, part, 0);
    }
    for (size_t at = 0; status == LDX_OK && at < work.span_count; at++) {
        status = test_span(ctx, reader, work.spans[at]);
        deliver_span(work.spans[at], read);
    }
    ldx_free(copy);
    return status;
}

void ldx_block_sums_warn_if_missing(ldx_context *ctx, const ldx_reader *reader) {
    if (atomic_load(&reader->sums->is_missing))
        ldx_warn(ctx,
                 "%s is missing, so searches would not notice damage to %s; `lakedex build "
                 "--replace` writes both anew",
                 reader->sums->path, reader->path);
}
