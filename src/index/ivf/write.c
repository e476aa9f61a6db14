#include "index/ivf/write.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/pool.h"

#include <string.h>

/* Lists are taken a few at a time, so that threads seldom wait for their turn. */
enum { TURN_BYTES = 1 << 20, MOST_WAITING_WRITERS = 64 };

typedef struct writing {
    const ldx_ivf_codec *codec;
    const ldx_ivf_shape *shape;
    const ldx_list_supply *supply;
    size_t record_bytes;
    void *sink;
    pthread_mutex_t lock;
    pthread_cond_t turn_ended;
    size_t next_to_take, next_to_append;
    bool has_failed;
} writing;

typedef struct packed_list {
    size_t list, rows, end;
} packed_list;

typedef struct packer {
    ldx_ivf_rows gathered, sorted;
    ldx_buffer scratch, bytes;
    ldx_buffer lists; /* of packed_list */
} packer;

size_t ldx_ivf_write_thread_bytes(const ldx_ivf_shape *shape, const uint64_t *sizes) {
    uint64_t largest = 0;
    for (size_t list = 0; list < shape->lists; list++)
        largest = LDX_MAX(largest, sizes[list]);
    /* Gathered, sorted, read and packed, in buffers that grow by half. */
    return 5 * largest * (ldx_ivf_record_bytes(shape) + 16) + 2 * (size_t)TURN_BYTES;
}

static size_t end_of_rise(const uint64_t *ids, const uint32_t *order, size_t at, size_t count) {
    while (at < count && ++at < count && ids[order[at - 1]] <= ids[order[at]]) {
    }
    return at;
}

/* A natural merge sort, since the ids come as a few rising stretches. Returns `from` or `to`. */
static uint32_t *order_by_id(const uint64_t *ids, size_t count, uint32_t *from, uint32_t *to) {
    while (end_of_rise(ids, from, 0, count) < count) {
        for (size_t at = 0; at < count;) {
            size_t left = at, middle = end_of_rise(ids, from, at, count), right = middle;
            for (size_t end = end_of_rise(ids, from, middle, count); at < end; at++) {
                bool takes_left =
                    right == end || (left < middle && ids[from[left]] <= ids[from[right]]);
                to[at] = from[takes_left ? left++ : right++];
            }
        }
        uint32_t *merged = to;
        to = from;
        from = merged;
    }
    return from;
}

static ldx_status sort_rows(ldx_context *ctx, size_t record_bytes, packer *own,
                            const ldx_ivf_rows **sorted) {
    size_t count = own->gathered.count;
    const uint64_t *ids = ldx_ivf_ids(&own->gathered);
    LDX_TRY(ldx_buffer_resize(ctx, &own->scratch, 2 * count * sizeof(uint32_t)));
    uint32_t *order = LDX_BUFFER_ITEMS(&own->scratch, uint32_t);
    for (uint32_t row = 0; row < count; row++)
        order[row] = row;
    *sorted = &own->gathered;
    if (end_of_rise(ids, order, 0, count) == count)
        return LDX_OK;
    order = order_by_id(ids, count, order, order + count);
    LDX_TRY(ldx_ivf_rows_resize(ctx, &own->sorted, count, record_bytes));
    for (size_t row = 0; row < count; row++) {
        ldx_ivf_ids(&own->sorted)[row] = ids[order[row]];
        memcpy(own->sorted.records.data + row * record_bytes,
               own->gathered.records.data + order[row] * record_bytes, record_bytes);
    }
    *sorted = &own->sorted;
    return LDX_OK;
}

static ldx_status pack_lists(ldx_context *ctx, const writing *work, size_t first, size_t end,
                             packer *own) {
    const ldx_list_supply *supply = work->supply;
    own->bytes.size = own->lists.size = 0;
    for (size_t list = first; list < end; list++) {
        if (supply->sizes[list] == 0)
            continue;
        const ldx_ivf_rows *rows;
        LDX_TRY(ldx_ivf_rows_resize(ctx, &own->gathered, supply->sizes[list], work->record_bytes));
        LDX_TRY(supply->gather(ctx, supply->payload, list, &own->gathered, &own->scratch));
        LDX_TRY(ldx_poll(ctx));
        if (own->gathered.count == 0)
            continue;
        LDX_TRY(sort_rows(ctx, work->record_bytes, own, &rows));
        LDX_TRY(work->codec->pack(ctx, work->shape, rows, &own->bytes));
        packed_list packed = {list, rows->count, own->bytes.size};
        LDX_TRY(ldx_buffer_append(ctx, &own->lists, &packed, sizeof packed));
    }
    return LDX_OK;
}

static ldx_status append_lists(ldx_context *ctx, const writing *work, const packer *own) {
    const packed_list *lists = LDX_BUFFER_ITEMS(&own->lists, const packed_list);
    for (size_t i = 0, start = 0; i < LDX_BUFFER_COUNT(&own->lists, packed_list);
         start = lists[i++].end)
        LDX_TRY(work->codec->append(ctx, work->sink, lists[i].list, lists[i].rows,
                                    (ldx_bytes){own->bytes.data + start, lists[i].end - start}));
    return LDX_OK;
}

static bool take_lists(writing *work, size_t *first, size_t *end) {
    pthread_mutex_lock(&work->lock);
    *first = *end = work->next_to_take;
    for (size_t bytes = 0; !work->has_failed && *end < work->shape->lists && bytes < TURN_BYTES;)
        bytes += work->supply->sizes[(*end)++] * work->record_bytes;
    work->next_to_take = *end;
    pthread_mutex_unlock(&work->lock);
    return *end > *first;
}

/* False if another thread has failed. */
static bool wait_for_turn(writing *work, size_t first) {
    pthread_mutex_lock(&work->lock);
    while (!work->has_failed && work->next_to_append != first)
        pthread_cond_wait(&work->turn_ended, &work->lock);
    bool has_turn = !work->has_failed;
    pthread_mutex_unlock(&work->lock);
    return has_turn;
}

static void end_turn(writing *work, size_t end, ldx_status status) {
    pthread_mutex_lock(&work->lock);
    work->next_to_append = end;
    work->has_failed |= status != LDX_OK;
    pthread_cond_broadcast(&work->turn_ended);
    pthread_mutex_unlock(&work->lock);
}

static ldx_status write_lists(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)item;
    (void)worker;
    writing *work = payload;
    packer own = {0};
    ldx_status status = LDX_OK;
    for (size_t first, end; take_lists(work, &first, &end); end_turn(work, end, status)) {
        status = pack_lists(ctx, work, first, end, &own);
        if (status == LDX_OK && wait_for_turn(work, first))
            status = append_lists(ctx, work, &own);
    }
    ldx_ivf_rows_release(&own.gathered);
    ldx_ivf_rows_release(&own.sorted);
    ldx_buffer_release(&own.scratch);
    ldx_buffer_release(&own.bytes);
    ldx_buffer_release(&own.lists);
    return status;
}

ldx_status ldx_ivf_write(ldx_context *ctx, const ldx_ivf_codec *codec, const ldx_ivf_model *model,
                         const ldx_list_supply *supply, size_t held, ldx_new_index *output) {
    const ldx_ivf_shape *shape = &model->shape;
    size_t each = ldx_ivf_write_thread_bytes(shape, supply->sizes),
           budget = ldx_working_budget(ctx);
    if (held + each > budget)
        return ldx_fail(ctx, LDX_INVALID,
                        "so many vectors are alike that one list needs --memory %zuM; raise it, or "
                        "make smaller segments with --shard-rows",
                        (ldx_budget_for_working(ctx, held + each) >> 20) + 1);
    uint64_t rows = 0;
    for (size_t list = 0; list < shape->lists; list++)
        rows += supply->sizes[list];
    if (rows == 0 && !codec->writes_empty_segments)
        return LDX_OK;
    if (output->is_private && shape->coding == LDX_IVF_RQ && codec->private_rq)
        codec = codec->private_rq;
    writing work = {codec,
                    shape,
                    supply,
                    ldx_ivf_record_bytes(shape),
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .turn_ended = PTHREAD_COND_INITIALIZER};
    ldx_status status = codec->begin(ctx, model, output, &work.sink);
    ldx_loop_fn loop = supply->mostly_waits ? ldx_parallel_waits : ldx_parallel_for;
    size_t threads = supply->mostly_waits ? MOST_WAITING_WRITERS : ldx_thread_count(ctx);
    if (status == LDX_OK)
        status = loop(ctx, LDX_MIN((budget - held) / each, threads), write_lists, &work);
    if (status == LDX_OK)
        status = codec->finish(ctx, work.sink);
    codec->close_sink(work.sink);
    return status;
}
