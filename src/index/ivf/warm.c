#include "index/ivf/warm.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/pool.h"

/* The stack of a waiting thread, and its connection. */
enum { REQUEST_BYTES = 128 << 10 };

typedef struct missing_list {
    const ldx_list_source *source;
    uint32_t number;
} missing_list;

typedef struct warming {
    bool fills_disk; /* every list is read, for the sake of a disk cache */
    ldx_rowset seen;
    ldx_buffer missing;       /* of missing_list */
    size_t bytes, requests;   /* of them all */
    size_t first;             /* of those that are being read */
    ldx_list_reader *readers; /* one for each worker of a local read */
} warming;

static size_t whole_bytes(const ldx_list_source *source, size_t number) {
    return ldx_list_layout_of(source->lists, source->coder, source->lists->sizes[number]).end;
}

/* Single lists that are read too far ahead would push each other out before their turn. */
static ldx_status choose_missing(ldx_context *ctx, warming *work, const ldx_list_source *sources,
                                 size_t parts, const uint32_t *numbers, size_t count) {
    size_t room =
        work->fills_disk ? SIZE_MAX : LDX_MAX(ldx_cache_room(ctx), ldx_cache_budget(ctx) / 16);
    for (size_t at = 0; at < count; at++) {
        uint32_t number = numbers ? numbers[at] : (uint32_t)at;
        if (ldx_rowset_contains(&work->seen, number))
            continue;
        size_t listed = work->missing.size;
        for (const ldx_list_source *source = sources; source < sources + parts; source++) {
            if (ldx_list_source_has(source, number))
                continue;
            size_t bytes = ldx_list_source_bytes(source, number);
            if (!source->all && bytes > room)
                return LDX_OK;
            room -= source->all ? 0 : bytes;
            LDX_TRY(ldx_buffer_append(ctx, &work->missing, &(missing_list){source, number},
                                      sizeof(missing_list)));
            work->bytes += whole_bytes(source, number);
            work->requests += source->lists->member_count;
        }
        if (listed == 0 && work->missing.size > 0)
            LDX_TRY(ldx_rowset_init(ctx, &work->seen, sources->coder->model->shape.lists));
        if (work->missing.size > listed)
            LDX_TRY(ldx_rowset_add(ctx, &work->seen, number));
    }
    return LDX_OK;
}

static ldx_status read_list(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    const warming *work = payload;
    missing_list wanted = LDX_BUFFER_ITEMS(&work->missing, missing_list)[work->first + item];
    const ldx_ivf_list *list;
    ldx_list_reader own = {0}; /* hundreds of waiting threads must not each keep one */
    ldx_status status = ldx_list_source_read(ctx, wanted.source, wanted.number,
                                             work->readers ? &work->readers[worker] : &own, &list);
    ldx_list_reader_release(&own);
    return status == LDX_OK ? ldx_poll(ctx) : status;
}

static ldx_status read_lists(ldx_context *ctx, warming *work, size_t count) {
    size_t workers = ldx_thread_count(ctx);
    work->readers = ldx_alloc_zeroed(ctx, workers, sizeof *work->readers);
    if (!work->readers)
        return LDX_NO_MEMORY;
    ldx_status status = ldx_parallel_for(ctx, count, read_list, work);
    for (size_t worker = 0; worker < workers; worker++)
        ldx_list_reader_release(&work->readers[worker]);
    ldx_free(work->readers);
    return status;
}

/* A list in flight is held as it was read and as rows, and takes a request for each segment. */
static size_t bytes_in_flight(size_t list_bytes, size_t requests) {
    return 2 * list_bytes + requests * REQUEST_BYTES;
}

/* As many at once as the transfer budget allows. */
static ldx_status fetch_lists(ldx_context *ctx, warming *work, size_t count) {
    const missing_list *missing = LDX_BUFFER_ITEMS(&work->missing, const missing_list);
    size_t room =
        ldx_transfer_reserve(ctx->runtime, bytes_in_flight(work->bytes, work->requests), 1, 0);
    ldx_status status = LDX_OK;
    for (size_t end = 1; status == LDX_OK && work->first < count; work->first = end++) {
        for (size_t bytes = 0; end < count; end++) {
            const ldx_list_source *source = missing[end].source;
            bytes += bytes_in_flight(whole_bytes(source, missing[end].number),
                                     source->lists->member_count);
            if (bytes > room)
                break;
        }
        status = ldx_parallel_waits(ctx, end - work->first, read_list, work);
    }
    ldx_transfer_return(ctx->runtime, room);
    return status;
}

bool ldx_ivf_is_cold(const ldx_ivf_group *group, const ldx_list_source *sources) {
    for (size_t part = 0; part < group->part_count; part++)
        if (!sources[part].all || sources[part].all->missing > 0)
            return true;
    return false;
}

static ldx_status read_missing(ldx_context *ctx, const ldx_ivf_group *group,
                               const ldx_list_source *sources, const uint32_t *numbers,
                               size_t count, bool fills_disk) {
    if (!ldx_ivf_is_cold(group, sources))
        return LDX_OK;
    warming work = {.fills_disk = fills_disk};
    ldx_status status = choose_missing(ctx, &work, sources, group->part_count, numbers, count);
    size_t missing = LDX_BUFFER_COUNT(&work.missing, missing_list);
    if (status == LDX_OK && missing > 0)
        status = ldx_store_reads_wait(ctx, group->store) ? fetch_lists(ctx, &work, missing)
                                                         : read_lists(ctx, &work, missing);
    ldx_rowset_release(&work.seen);
    ldx_buffer_release(&work.missing);
    return status;
}

ldx_status ldx_ivf_read_ahead(ldx_context *ctx, const ldx_ivf_group *group,
                              const ldx_list_source *sources, const uint32_t *numbers,
                              size_t count) {
    return read_missing(ctx, group, sources, numbers, count, false);
}

ldx_status ldx_ivf_warm(ldx_context *ctx, const ldx_mapped_index *segments, size_t count) {
    ldx_ivf_groups *groups;
    ldx_status status = ldx_ivf_groups_get(ctx, segments, count, NULL, &groups);
    for (size_t at = 0; status == LDX_OK && at < groups->count; at++) {
        const ldx_ivf_group *group = &groups->items[at];
        ldx_list_source sources[LDX_IVF_MOST_PARTS];
        ldx_ivf_group_open(ctx, group, sources);
        status = read_missing(ctx, group, sources, NULL, group->model->model.shape.lists,
                              ldx_store_has_disk_cache(ctx, group->store));
        ldx_ivf_group_close(group, sources);
    }
    ldx_cached_drop(groups);
    return status;
}
