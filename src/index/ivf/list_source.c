#include "index/ivf/list_source.h"

#include "base/call.h"
#include "base/memory.h"
#include "index/ivf/signs.h"
#include "simd/prefetch.h"

#include <string.h>

static const uint32_t ALL_LISTS_KEY = UINT32_MAX;

enum {
    SHORT_KEY = 2 * LDX_IVF_MOST_LISTS, /* added to a list's number */
    ROWS_FOR_ONE_READ = 24,   /* of a whole list, which take as long to read as one alone */
    PERIOD_BITS = 8,          /* of a list's demand, which say in what period it was counted */
    VISITS_FOR_EACH_WHOLE = 4 /* in a period, for each whole list that the cache could hold */
};

static const ldx_ivf_segment *segment_of(const ldx_list_source *source, size_t member) {
    return (const ldx_ivf_segment *)source->members[member].index;
}

static ldx_list_layout layout_of(const ldx_list_source *source, size_t number) {
    return ldx_list_layout_of(source->lists, source->coder, source->lists->sizes[number]);
}

static void release_all_lists(ldx_cached *cached) {
    ldx_free(((ldx_ivf_all_lists *)cached)->space);
}

/* NULL when out of memory. */
static ldx_ivf_all_lists *new_all_lists(ldx_context *ctx, const ldx_ivf_lists *lists,
                                        size_t count) {
    ldx_ivf_all_lists *all =
        ldx_cached_new(ctx, sizeof *all + count * (sizeof(void *) + sizeof(pthread_mutex_t)),
                       LDX_CACHE_KEY(ALL_LISTS_KEY), release_all_lists);
    if (all)
        all->space = ldx_alloc(ctx, lists->bytes, 1);
    if (!all || !all->space) {
        ldx_cached_drop(all);
        return NULL;
    }
    all->cached.bytes += lists->bytes;
    all->locks = (pthread_mutex_t *)(void *)(all + 1);
    all->loaded = (void *)(all->locks + count);
    size_t filled = 0;
    for (size_t list = 0; list < count; list++) {
        pthread_mutex_init(&all->locks[list], NULL);
        filled += lists->sizes[list] > 0;
    }
    atomic_init(&all->missing, filled);
    return all;
}

/* Codes that are hardly longer than their signs would spare too little. */
static bool should_keep_short(const ldx_context *ctx, const ldx_list_source *source) {
    const ldx_ivf_shape *shape = &source->coder->model->shape;
    const ldx_store *store = segment_of(source, 0)->file->store;
    return source->lists->bytes > ldx_cache_budget(ctx) && shape->coding != LDX_IVF_PQ &&
           shape->metric != LDX_METRIC_HAMMING &&
           (!ldx_store_is_remote(store) || ldx_store_has_disk_cache(ctx, store));
}

void ldx_list_source_open(const ldx_context *ctx, ldx_list_source *source) {
    ldx_ivf_lists *lists = source->lists;
    source->all = ldx_cache_find(&lists->cache, LDX_CACHE_KEY(ALL_LISTS_KEY));
    source->keeps_short = !source->all && should_keep_short(ctx, source);
    if (source->all || lists->bytes > ldx_cache_room(ctx) / 8 * 7)
        return;
    ldx_context optional = ldx_context_for_cleanup(ctx);
    source->all = new_all_lists(&optional, lists, source->coder->model->shape.lists);
    if (source->all)
        source->all = ldx_cache_add(&lists->cache, source->all);
}

void ldx_list_source_close(ldx_list_source *source) {
    ldx_cached_drop(source->all);
    source->all = NULL;
}

size_t ldx_list_source_bytes(const ldx_list_source *source, size_t number) {
    ldx_list_layout layout = layout_of(source, number);
    return source->keeps_short ? layout.body : layout.end;
}

bool ldx_list_source_has(const ldx_list_source *source, size_t number) {
    uint32_t key = (uint32_t)number, short_key = key + SHORT_KEY;
    if (source->lists->sizes[number] == 0)
        return true;
    if (source->all)
        return atomic_load(&source->all->loaded[number]) != NULL;
    return (source->keeps_short &&
            ldx_cache_contains(&source->lists->cache, LDX_CACHE_KEY(short_key))) ||
           ldx_cache_contains(&source->lists->cache, LDX_CACHE_KEY(key));
}

static void unpin(ldx_list_reader *reader) {
    ldx_cached_drop(reader->pinned);
    ldx_cached_drop(reader->completed);
    reader->pinned = reader->completed = NULL;
    reader->holds_list = false;
}

void ldx_list_reader_release(ldx_list_reader *reader) {
    ldx_ivf_rows_release(&reader->rows);
    ldx_buffer_release(&reader->bytes);
    ldx_buffer_release(&reader->record);
    ldx_buffer_release(&reader->body);
    unpin(reader);
}

static ldx_status make_scratch(ldx_context *ctx, const ldx_coder *coder, ldx_list_reader *reader) {
    size_t floats = LDX_MAX(ldx_coder_scratch_floats(coder), ldx_signs_scratch_floats(coder));
    return ldx_buffer_resize(ctx, &reader->bytes, floats * sizeof(float));
}

static ldx_status read_rows(ldx_context *ctx, const ldx_list_source *source, size_t number,
                            ldx_list_reader *reader) {
    LDX_TRY(ldx_ivf_read_list(ctx, source->members, source->lists->member_count, number,
                              &reader->rows, &reader->bytes));
    reader->holds_list = true;
    return make_scratch(ctx, source->coder, reader);
}

/* Writes all of a list's head and members. */
static ldx_ivf_list *start_list(const ldx_list_source *source, size_t number, uint8_t *space) {
    ldx_list_layout layout = layout_of(source, number);
    uint16_t *members = source->lists->member_count > 1 ? (void *)(space + layout.members) : NULL;
    for (size_t member = 0, row = 0; members && member < source->lists->member_count; member++)
        for (size_t left = ldx_ivf_list_size(source->members + member, 1, number); left > 0; left--)
            members[row++] = (uint16_t)member;
    ldx_ivf_list *list = (void *)space;
    *list = (ldx_ivf_list){.number = number,
                           .rows = source->lists->sizes[number],
                           .ids = (void *)(space + layout.ids),
                           .members = members,
                           .signs = space + layout.signs};
    return list;
}

/* Lays out the rows that the reader holds. */
static const ldx_ivf_list *arrange(const ldx_list_source *source, size_t number, bool is_short,
                                   ldx_list_reader *reader, uint8_t *space) {
    const uint8_t *records = reader->rows.records.data;
    float *scratch = LDX_BUFFER_ITEMS(&reader->bytes, float);
    ldx_list_layout layout = layout_of(source, number);
    ldx_ivf_list *list = start_list(source, number, space);
    memcpy(space + layout.ids, reader->rows.ids.data, list->rows * sizeof(uint64_t));
    ldx_signs_arrange(source->coder, number, records, list->rows, space + layout.signs, scratch);
    if (!is_short) {
        list->body = space + layout.body;
        source->coder->quantiser->arrange(source->coder, number, records, list->rows,
                                          space + layout.body, scratch);
    }
    return list;
}

/* Then a list is fetched whole, which takes one request and leaves it all in the disk cache. */
static bool reads_wait(const ldx_context *ctx, const ldx_list_source *source) {
    return ldx_store_reads_wait(ctx, segment_of(source, 0)->file->store);
}

static bool have_signs_apart(const ldx_list_source *source) {
    bool all = true;
    for (size_t member = 0; member < source->lists->member_count; member++)
        all &= segment_of(source, member)->file->has_signs_apart;
    return all;
}

/* A short list, from only its part of the files. */
static ldx_status read_signs(ldx_context *ctx, const ldx_list_source *source, size_t number,
                             ldx_list_reader *reader, uint8_t *space) {
    ldx_list_layout layout = layout_of(source, number);
    size_t rows = start_list(source, number, space)->rows;
    ldx_signs_clear(source->coder, rows, space + layout.signs);
    for (size_t member = 0, first = 0; first < rows; member++) {
        const ldx_ivf_segment *segment = segment_of(source, member);
        size_t count = segment->file->sizes[number];
        if (count == 0)
            continue;
        ldx_stored_signs stored;
        LDX_TRY(segment->codec->read_signs(ctx, segment->file, number,
                                           (uint64_t *)(void *)(space + layout.ids) + first,
                                           &stored, &reader->bytes));
        ldx_signs_copy(source->coder, &stored, first, count, rows, space + layout.signs);
        first += count;
    }
    return LDX_OK;
}

static ldx_status load_among_all(ldx_context *ctx, const ldx_list_source *source, size_t number,
                                 ldx_list_reader *reader, const ldx_ivf_list **list) {
    ldx_ivf_all_lists *all = source->all;
    bool was_caller = ldx_lock_without_callbacks(ctx, &all->locks[number]);
    *list = atomic_load(&all->loaded[number]);
    ldx_status status = *list ? LDX_OK : read_rows(ctx, source, number, reader);
    if (status == LDX_OK && !*list) {
        size_t offset = atomic_fetch_add(&all->used, ldx_list_source_bytes(source, number));
        *list = arrange(source, number, false, reader, all->space + offset);
        atomic_store(&all->loaded[number], *list);
        all->missing--;
    }
    ldx_unlock_with_callbacks(ctx, &all->locks[number], was_caller);
    return status;
}

typedef struct single_list {
    ldx_cached cached;
    uint8_t *space;
} single_list;

static void release_single(ldx_cached *cached) { ldx_free(((single_list *)cached)->space); }

static const ldx_ivf_list *list_in(const ldx_cached *entry) {
    return (const void *)((const single_list *)entry)->space;
}

/* `key` is the list's number, with SHORT_KEY for its short form. */
static ldx_status load_single(ldx_context *ctx, const ldx_list_source *source, uint32_t key,
                              ldx_list_reader *reader, ldx_cached **pinned) {
    size_t number = key % SHORT_KEY;
    bool needs_rows = key < SHORT_KEY || !have_signs_apart(source) || reads_wait(ctx, source);
    if (needs_rows && !reader->holds_list)
        LDX_TRY(read_rows(ctx, source, number, reader));
    single_list *made = ldx_cached_new(ctx, sizeof *made, LDX_CACHE_KEY(key), release_single);
    if (!made)
        return LDX_NO_MEMORY;
    *pinned = &made->cached;
    ldx_list_layout layout = layout_of(source, number);
    size_t bytes = key >= SHORT_KEY ? layout.body : layout.end;
    made->space = ldx_alloc(ctx, bytes, 1);
    if (!made->space)
        return LDX_NO_MEMORY;
    made->cached.bytes += bytes;
    if (needs_rows)
        arrange(source, number, key >= SHORT_KEY, reader, made->space);
    else
        LDX_TRY(read_signs(ctx, source, number, reader, made->space));
    *pinned = ldx_cache_add(&source->lists->cache, made);
    return LDX_OK;
}

ldx_status ldx_list_source_read(ldx_context *ctx, const ldx_list_source *source, size_t number,
                                ldx_list_reader *reader, const ldx_ivf_list **list) {
    if (source->all) {
        *list = atomic_load(&source->all->loaded[number]);
        return *list ? LDX_OK : load_among_all(ctx, source, number, reader, list);
    }
    ldx_cache_owner *cache = &source->lists->cache;
    uint32_t key = (uint32_t)number;
    unpin(reader);
    if (source->keeps_short) {
        atomic_fetch_add(&source->lists->visits, 1);
        key += ldx_cache_contains(cache, LDX_CACHE_KEY(key)) ? 0 : SHORT_KEY;
    }
    reader->pinned = ldx_cache_find(cache, LDX_CACHE_KEY(key));
    if (!reader->pinned)
        LDX_TRY(load_single(ctx, source, key, reader, &reader->pinned));
    *list = list_in(reader->pinned);
    return LDX_OK;
}

/* Adds to the rows of a list that were read singly in this period, and gives their number. Threads
 * may lose each other's counts, which changes no answer. */
static size_t add_demand(const ldx_context *ctx, const ldx_list_source *source, size_t number,
                         size_t count) {
    ldx_ivf_lists *lists = source->lists;
    size_t wholes =
        ldx_cache_budget(ctx) / (lists->bytes / source->coder->model->shape.lists + 1) + 1;
    uint8_t period = (uint8_t)(lists->visits / (VISITS_FOR_EACH_WHOLE * wholes));
    uint32_t before = atomic_load_explicit(&lists->demand[number], memory_order_relaxed);
    size_t rows = ((uint8_t)before == period ? before >> PERIOD_BITS : 0) + count;
    atomic_store_explicit(&lists->demand[number], (uint32_t)rows << PERIOD_BITS | period,
                          memory_order_relaxed);
    return rows;
}

ldx_status ldx_list_source_complete(ldx_context *ctx, const ldx_list_source *source,
                                    ldx_list_reader *reader, size_t count,
                                    const ldx_ivf_list **list) {
    size_t number = (*list)->number;
    if (!reader->completed &&
        (add_demand(ctx, source, number, 0) + count) * ROWS_FOR_ONE_READ >= (*list)->rows) {
        source->lists->demand[number] = 0;
        LDX_TRY(load_single(ctx, source, (uint32_t)number, reader, &reader->completed));
    }
    if (reader->completed)
        *list = list_in(reader->completed);
    else if (!reader->holds_list && reads_wait(ctx, source))
        return read_rows(ctx, source, number, reader);
    return LDX_OK;
}

ldx_stored_row ldx_stored_row_of(const ldx_list_source *source, const ldx_ivf_list *list,
                                 size_t row) {
    size_t member = list->members ? list->members[row] : 0;
    size_t own = row - ldx_ivf_list_size(source->members, member, list->number);
    return (ldx_stored_row){source, segment_of(source, member), (uint32_t)list->number,
                            (uint32_t)own, (uint32_t)row};
}

void ldx_stored_row_expect(const ldx_context *ctx, const ldx_stored_row *row) {
    if (row->segment->codec->expect_record)
        row->segment->codec->expect_record(ctx, row->segment->file, row->list, row->row);
}

ldx_status ldx_stored_row_read(ldx_context *ctx, const ldx_stored_row *row, ldx_list_reader *reader,
                               ldx_ivf_list *single) {
    const ldx_coder *coder = row->source->coder;
    LDX_TRY(ldx_buffer_resize(ctx, &reader->record, coder->record_bytes));
    LDX_TRY(ldx_buffer_resize(ctx, &reader->body, coder->quantiser->body_bytes(coder, 1)));
    const uint8_t *record = reader->record.data;
    if (reader->holds_list)
        record = reader->rows.records.data + row->joined * coder->record_bytes;
    else
        LDX_TRY(row->segment->codec->read_record(ctx, row->segment->file, row->list, row->row,
                                                 reader->record.data, &reader->bytes));
    add_demand(ctx, row->source, row->list, 1);
    LDX_TRY(make_scratch(ctx, coder, reader));
    coder->quantiser->arrange(coder, row->list, record, 1, reader->body.data,
                              LDX_BUFFER_ITEMS(&reader->bytes, float));
    *single = (ldx_ivf_list){.number = row->list, .rows = 1, .body = reader->body.data};
    return LDX_OK;
}

void ldx_list_source_expect(const ldx_context *ctx, const ldx_list_source *source, size_t number) {
    if (ldx_list_source_has(source, number))
        return;
    bool only_signs = source->keeps_short && have_signs_apart(source);
    for (size_t member = 0; member < source->lists->member_count; member++) {
        const ldx_ivf_segment *segment = segment_of(source, member);
        if (segment->codec->expect_list && segment->file->sizes[number] > 0)
            segment->codec->expect_list(ctx, segment->file, number, only_signs);
    }
}

void ldx_list_source_prefetch(const ldx_list_source *source, size_t number) {
    const uint8_t *list =
        source->all ? (const uint8_t *)atomic_load(&source->all->loaded[number]) : NULL;
    if (!list)
        return;
    size_t rows = source->lists->sizes[number];
    const ldx_ivf_model *model = source->coder->model;
    if (model->shape.metric != LDX_METRIC_HAMMING)
        ldx_prefetch(ldx_ivf_centroid(model, number), model->shape.dimension * sizeof(float));
    ldx_prefetch_line(list);
    /* Signs start with two factors for each row. Reading the head to find it would wait. */
    ldx_prefetch(list + layout_of(source, number).signs,
                 LDX_MIN(2 * rows * sizeof(float), LDX_SIGNS_AHEAD) + LDX_SIGNS_AHEAD);
}
