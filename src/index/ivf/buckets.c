#include "index/ivf/buckets.h"

#include "base/memory.h"
#include "index/ivf/band_pages.h"
#include "simd/prefetch.h"
#include "store/spill.h"

#include <string.h>

enum { WRITE_BYTES = 256 << 10 };

/* In the file, a list's ids are followed by its records. */
typedef struct spilled_run {
    struct spilled_run *next;
    uint64_t offset;
    uint32_t starts[]; /* the first row of each list, and the end */
} spilled_run;

typedef struct run {
    size_t count;
    uint64_t *ids; /* these four are one block */
    const uint8_t **records;
    uint32_t *lists;
    uint32_t *order; /* the rows by list, once sorted */
    ldx_band_pages pages;
    uint32_t *starts; /* into `order` */
    ldx_spill *file;  /* one for each worker, since writes to one file wait for each other */
    spilled_run *spilled;
} run;

struct ldx_buckets {
    size_t lists, record_bytes, run_rows, workers, bands;
    uint64_t *sizes;
    atomic_uint_fast64_t ungathered[LDX_MOST_BANDS]; /* rows */
    run runs[];
};

ldx_status ldx_buckets_open(ldx_context *ctx, size_t lists, size_t record_bytes, size_t workers,
                            size_t run_rows, uint64_t rows, ldx_buckets **opened) {
    ldx_buckets *buckets = *opened =
        ldx_alloc_zeroed(ctx, 1, sizeof *buckets + workers * sizeof(run));
    if (!buckets)
        return LDX_NO_MEMORY;
    run_rows = LDX_MIN(run_rows, INT32_MAX);
    *buckets = (ldx_buckets){lists,
                             record_bytes,
                             run_rows,
                             workers,
                             ldx_band_count(LDX_MIN(run_rows, rows / workers) * record_bytes),
                             ldx_alloc_zeroed(ctx, lists, sizeof(uint64_t))};
    return buckets->sizes ? LDX_OK : LDX_NO_MEMORY;
}

void ldx_buckets_close(ldx_buckets *buckets) {
    if (!buckets)
        return;
    for (run *own = buckets->runs; own < buckets->runs + buckets->workers; own++) {
        for (spilled_run *next; own->spilled; own->spilled = next) {
            next = own->spilled->next;
            ldx_free(own->spilled);
        }
        ldx_free(own->ids);
        ldx_band_pages_release(&own->pages);
        ldx_free(own->starts);
        ldx_spill_close(own->file);
    }
    ldx_free(buckets->sizes);
    ldx_free(buckets);
}

static ldx_status allocate(ldx_context *ctx, const ldx_buckets *buckets, run *own) {
    own->ids = ldx_alloc(ctx, buckets->run_rows, ldx_bucket_row_bytes(0));
    own->starts = own->ids ? ldx_alloc(ctx, buckets->lists + 2, sizeof *own->starts) : NULL;
    if (!own->starts)
        return LDX_NO_MEMORY;
    own->records = (const uint8_t **)(own->ids + buckets->run_rows);
    own->lists = (uint32_t *)(own->records + buckets->run_rows);
    own->order = own->lists + buckets->run_rows;
    return ldx_band_pages_init(ctx, &own->pages, buckets->run_rows * buckets->record_bytes,
                               buckets->bands);
}

static size_t band_of(const ldx_buckets *buckets, size_t list) {
    return list * buckets->bands / buckets->lists;
}

static void sort_by_list(const ldx_buckets *buckets, run *own) {
    memset(own->starts, 0, (buckets->lists + 2) * sizeof *own->starts);
    for (size_t row = 0; row < own->count; row++)
        own->starts[own->lists[row] + 2]++;
    for (size_t list = 0; list < buckets->lists; list++)
        own->starts[list + 2] += own->starts[list + 1];
    for (uint32_t row = 0; row < own->count; row++)
        own->order[own->starts[own->lists[row] + 1]++] = row;
}

/* Rows in list order lie all over the run, so the ones to come are fetched early. */
static const uint8_t *record_in_order(const ldx_buckets *buckets, const run *own, size_t at) {
    ldx_prefetch_line(&own->records[own->order[LDX_MIN(at + 16, own->count - 1)]]);
    ldx_prefetch_line(&own->ids[own->order[LDX_MIN(at + 16, own->count - 1)]]);
    ldx_prefetch(own->records[own->order[LDX_MIN(at + 8, own->count - 1)]],
                 LDX_MIN(buckets->record_bytes, 1024));
    return own->records[own->order[at]];
}

static ldx_status write_pending(ldx_context *ctx, run *own, ldx_buffer *pending) {
    size_t size = pending->size;
    pending->size = 0;
    LDX_TRY(ldx_buffer_status(ctx, pending));
    return ldx_spill_write(ctx, own->file, ldx_spill_extend(own->file, size), pending->data, size);
}

static ldx_status write_lists(ldx_context *ctx, const ldx_buckets *buckets, run *own,
                              ldx_buffer *pending) {
    for (size_t list = 0; list < buckets->lists; list++) {
        size_t first = own->starts[list], count = own->starts[list + 1] - first;
        for (size_t i = 0; i < 2 * count; i++) {
            if (i < count)
                ldx_buffer_put(ctx, pending, &own->ids[own->order[first + i]], sizeof(uint64_t));
            else
                ldx_buffer_put(ctx, pending, record_in_order(buckets, own, first + i - count),
                               buckets->record_bytes);
            if (pending->size >= WRITE_BYTES)
                LDX_TRY(write_pending(ctx, own, pending));
        }
    }
    return write_pending(ctx, own, pending);
}

/* Takes a sorted run. */
static ldx_status spill(ldx_context *ctx, const ldx_buckets *buckets, run *own) {
    if (!own->file)
        LDX_TRY(ldx_spill_open(ctx, &own->file));
    size_t index_bytes = (buckets->lists + 1) * sizeof *own->starts;
    spilled_run *spilled = ldx_alloc(ctx, 1, sizeof *spilled + index_bytes);
    if (!spilled)
        return LDX_NO_MEMORY;
    *spilled = (spilled_run){own->spilled, ldx_spill_extend(own->file, 0)};
    memcpy(spilled->starts, own->starts, index_bytes);
    own->spilled = spilled;
    ldx_buffer pending = {0};
    ldx_status status = write_lists(ctx, buckets, own, &pending);
    ldx_buffer_release(&pending);
    own->count = 0;
    ldx_band_pages_clear(&own->pages);
    return status;
}

ldx_status ldx_buckets_add(ldx_context *ctx, ldx_buckets *buckets, size_t worker,
                           const uint64_t *ids, const uint32_t *lists, size_t count,
                           const uint8_t *records) {
    run *own = &buckets->runs[worker];
    if (!own->ids)
        LDX_TRY(allocate(ctx, buckets, own));
    size_t size = buckets->record_bytes;
    for (size_t row = 0; row < count; row++) {
        size_t band = band_of(buckets, lists[row]);
        uint8_t *place;
        while (!(place = ldx_band_pages_take(&own->pages, band, size))) {
            sort_by_list(buckets, own);
            LDX_TRY(spill(ctx, buckets, own));
        }
        own->ids[own->count] = ids[row];
        own->lists[own->count] = lists[row];
        own->records[own->count++] = memcpy(place, records + row * size, size);
    }
    return LDX_OK;
}

const uint64_t *ldx_buckets_seal(ldx_buckets *buckets) {
    for (run *own = buckets->runs; own < buckets->runs + buckets->workers; own++) {
        if (own->count > 0)
            sort_by_list(buckets, own);
        for (size_t list = 0; own->count > 0 && list < buckets->lists; list++)
            buckets->sizes[list] += own->starts[list + 1] - own->starts[list];
        for (const spilled_run *spilled = own->spilled; spilled; spilled = spilled->next)
            for (size_t list = 0; list < buckets->lists; list++)
                buckets->sizes[list] += spilled->starts[list + 1] - spilled->starts[list];
    }
    for (size_t list = 0; list < buckets->lists; list++)
        buckets->ungathered[band_of(buckets, list)] += buckets->sizes[list];
    return buckets->sizes;
}

ldx_status ldx_buckets_free_memory(ldx_context *ctx, ldx_buckets *buckets) {
    for (run *own = buckets->runs; own < buckets->runs + buckets->workers; own++) {
        if (own->count > 0)
            LDX_TRY(spill(ctx, buckets, own));
        ldx_free(own->ids);
        own->ids = NULL;
        ldx_band_pages_release(&own->pages);
    }
    return LDX_OK;
}

/* Fills from the end, as the newest run comes first: a worker's ids then mostly rise. */
ldx_status ldx_buckets_gather(ldx_context *ctx, ldx_buckets *buckets, size_t list,
                              ldx_ivf_rows *rows) {
    size_t size = buckets->record_bytes, at = rows->count;
    uint64_t *ids = ldx_ivf_ids(rows);
    for (const run *own = buckets->runs; own < buckets->runs + buckets->workers; own++) {
        size_t count = own->count > 0 ? own->starts[list + 1] - own->starts[list] : 0;
        at -= count;
        for (size_t i = 0; i < count; i++) {
            ids[at + i] = own->ids[own->order[own->starts[list] + i]];
            memcpy(rows->records.data + (at + i) * size,
                   record_in_order(buckets, own, own->starts[list] + i), size);
        }
        for (const spilled_run *spilled = own->spilled; spilled; spilled = spilled->next) {
            uint64_t offset = spilled->offset + spilled->starts[list] * (sizeof *ids + size);
            count = spilled->starts[list + 1] - spilled->starts[list];
            at -= count;
            LDX_TRY(ldx_spill_read(ctx, own->file, offset, count * sizeof *ids, ids + at));
            LDX_TRY(ldx_spill_read(ctx, own->file, offset + count * sizeof *ids, count * size,
                                   rows->records.data + at * size));
        }
    }
    size_t band = band_of(buckets, list);
    if (atomic_fetch_sub(&buckets->ungathered[band], rows->count) == rows->count)
        for (const run *own = buckets->runs; own < buckets->runs + buckets->workers; own++)
            ldx_band_pages_discard(&own->pages, band);
    return LDX_OK;
}
