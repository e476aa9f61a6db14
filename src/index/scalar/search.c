/* Answering a predicate exactly, from the keys between its bounds. */
#include "index/scalar/segment.h"

#include "base/call.h"
#include "expr/value.h"
#include "index/scalar/page_rows.h"

enum { MOST_PENDING = 128 };

/* Single rows fall all over a set, and their cache misses overlap only in a tight loop. */
typedef struct marker {
    const ldx_id_map *ids;
    ldx_rowset *rows;
    size_t pending_count;
    uint64_t pending[MOST_PENDING];
} marker;

static ldx_status mark_pending(ldx_context *ctx, marker *target) {
    for (size_t at = 0; at < target->pending_count; at++)
        LDX_TRY(ldx_rowset_add(ctx, target->rows, target->pending[at]));
    target->pending_count = 0;
    return LDX_OK;
}

static ldx_status mark_ids(ldx_context *ctx, void *payload, const ldx_range *runs, size_t count) {
    marker *target = payload;
    for (size_t at = 0; at < count; at++) {
        ldx_range found;
        for (ldx_range ids = runs[at]; ldx_id_map_take(target->ids, &ids, &found);) {
            if (found.count > 1)
                LDX_TRY(ldx_rowset_add_range(ctx, target->rows, found));
            else
                target->pending[target->pending_count++] = found.first;
            if (target->pending_count == MOST_PENDING)
                LDX_TRY(mark_pending(ctx, target));
        }
    }
    return LDX_OK;
}

/* How many of the ascending keys are below `value`, or with `or_equal` not above it. */
static size_t count_below(const ldx_array *keys, ldx_bytes value, bool or_equal) {
    size_t low = 0;
    for (size_t high = keys->length; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (ldx_value_compare(keys->type, ldx_array_value(keys, middle), value) < or_equal)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The keys within the bounds. Of separators, those are also the pages, with one more at the end. */
static ldx_range find_between(const ldx_array *keys, ldx_bound lower, ldx_bound upper) {
    size_t first = lower.present ? count_below(keys, lower.value, !lower.inclusive) : 0;
    size_t end = upper.present ? count_below(keys, upper.value, upper.inclusive) : keys->length;
    return (ldx_range){first, LDX_MAX(first, end) - first};
}

static ldx_bound exactly(ldx_bytes value) { return (ldx_bound){true, true, value}; }

typedef struct lookup {
    const ldx_mapped_index *mapped;
    ldx_scalar_segment *segment;
    ldx_key_file *file;
    const ldx_predicate *predicate;
    marker *matches;
    ldx_range values; /* of an IN: those that the page may hold */
    size_t page;
    bool was_cached;
} lookup;

static ldx_status read_key(ldx_context *ctx, const lookup *search, const ldx_key_page *page,
                           size_t key) {
    const ldx_scalar_codec *codec = search->segment->codec;
    ldx_page_rows *rows = NULL;
    if (search->was_cached && !codec->pages_hold_ids && search->predicate->test == LDX_TEST_IN)
        LDX_TRY(ldx_page_rows_get(ctx, search->mapped, search->file, search->page, page,
                                  (ldx_range){key, 1}, &rows));
    ldx_status status =
        rows ? ldx_page_rows_mark(ctx, rows, (ldx_range){0, 1}, search->matches->rows)
             : codec->read_ids(ctx, search->file, page, key,
                               (ldx_id_sink){mark_ids, search->matches});
    ldx_cached_drop(rows);
    return status;
}

/* `rows` are the page's, or NULL. */
static ldx_status mark_keys(ldx_context *ctx, const lookup *search, const ldx_key_page *page,
                            const ldx_page_rows *rows, ldx_range keys) {
    if (rows)
        return ldx_page_rows_mark(ctx, rows, keys, search->matches->rows);
    for (size_t key = keys.first; key < ldx_range_end(keys); key++)
        LDX_TRY(read_key(ctx, search, page, key));
    return LDX_OK;
}

static ldx_status mark_matches(ldx_context *ctx, const lookup *search, const ldx_key_page *page,
                               const ldx_page_rows *rows) {
    const ldx_predicate *predicate = search->predicate;
    if (predicate->test == LDX_TEST_IN) {
        for (size_t at = search->values.first; at < ldx_range_end(search->values); at++) {
            ldx_bound bound = exactly(predicate->values[at]);
            LDX_TRY(mark_keys(ctx, search, page, rows, find_between(&page->keys, bound, bound)));
        }
        return LDX_OK;
    }
    ldx_range keys = find_between(&page->keys, predicate->lower, predicate->upper);
    if (predicate->test == LDX_TEST_RANGE)
        return mark_keys(ctx, search, page, rows, keys);
    for (size_t key = keys.first; key < ldx_range_end(keys); key++)
        if (ldx_predicate_accepts(predicate, ldx_array_value(&page->keys, key)))
            LDX_TRY(mark_keys(ctx, search, page, rows, (ldx_range){key, 1}));
    return LDX_OK;
}

/* Placing all of a page's rows pays only for one that is asked for again. */
static ldx_status search_page(ldx_context *ctx, void *payload, const ldx_key_page *page) {
    const lookup *search = payload;
    ldx_page_rows *rows = NULL;
    if (search->was_cached && search->segment->codec->pages_hold_ids)
        LDX_TRY(ldx_page_rows_get(ctx, search->mapped, search->file, search->page, page,
                                  (ldx_range){0, page->keys.length}, &rows));
    ldx_status status = mark_matches(ctx, search, page, rows);
    ldx_cached_drop(rows);
    return status;
}

static ldx_status visit_page(ldx_context *ctx, lookup *search, size_t number) {
    search->page = number;
    return ldx_scalar_segment_visit_page(ctx, search->segment, search->file, number,
                                         &search->was_cached, search_page, search);
}

static ldx_status search_range(ldx_context *ctx, lookup *search) {
    const ldx_key_file *file = search->file;
    ldx_range pages =
        find_between(&file->separators, search->predicate->lower, search->predicate->upper);
    for (size_t page = pages.first; page <= ldx_range_end(pages); page++) {
        LDX_TRY(visit_page(ctx, search, file->loose_pages + page));
        LDX_TRY(ldx_poll(ctx));
    }
    return LDX_OK;
}

/* Sets a value against the separator after a page. The last page has no end. */
static int compare_to_end(const ldx_array *separators, size_t page, ldx_bytes value) {
    return page < separators->length
               ? ldx_value_compare(separators->type, value, ldx_array_value(separators, page))
               : -1;
}

/* Visits each page once, however many of the values it holds. A value that equals a separator may
 * be on both sides of it. */
static ldx_status search_list(ldx_context *ctx, lookup *search) {
    const ldx_predicate *predicate = search->predicate;
    const ldx_array *separators = &search->file->separators;
    for (size_t first = 0, page = 0; first < predicate->value_count; page++) {
        size_t earliest = count_below(separators, predicate->values[first], false);
        page = LDX_MAX(page, earliest);
        size_t end = first;
        while (end < predicate->value_count &&
               compare_to_end(separators, page, predicate->values[end]) <= 0)
            end++;
        search->values = (ldx_range){first, end - first};
        LDX_TRY(visit_page(ctx, search, search->file->loose_pages + page));
        bool goes_on = compare_to_end(separators, page, predicate->values[end - 1]) == 0;
        first = end - goes_on;
    }
    return LDX_OK;
}

static ldx_status search_file(ldx_context *ctx, lookup *search) {
    const ldx_key_file *file = search->file;
    search->values = (ldx_range){0, search->predicate->value_count};
    for (size_t page = 0; page < file->loose_pages; page++)
        LDX_TRY(visit_page(ctx, search, page));
    if (ldx_key_file_page_count(file) == file->loose_pages)
        return LDX_OK;
    return search->predicate->test == LDX_TEST_IN ? search_list(ctx, search)
                                                  : search_range(ctx, search);
}

/* A row that is not cached costs some 16 times as much through the index as in a scan, so a range
 * that takes in much of a large segment is better scanned. A few pages say too little of how many
 * rows they hold.
 */
static bool is_better_scanned(const ldx_scalar_segment *segment, const ldx_predicate *predicate) {
    enum { COST_RATIO = 16, MANY_ROWS = 250000, MANY_PAGES = 32 };
    if (predicate->test != LDX_TEST_RANGE && predicate->test != LDX_TEST_LIKE)
        return false;
    uint64_t rows = 0;
    for (size_t at = 0; at < segment->file_count; at++) {
        const ldx_key_file *file = segment->files[at];
        uint64_t pages = find_between(&file->separators, predicate->lower, predicate->upper).count;
        if (pages >= MANY_PAGES)
            rows += file->rows / ldx_key_file_page_count(file) * pages;
    }
    return rows > MANY_ROWS && rows > segment->index.entries / COST_RATIO;
}

ldx_status ldx_scalar_look_up(ldx_context *ctx, const ldx_mapped_index *mapped,
                              const ldx_predicate *predicate, ldx_answer *answer, bool *answered) {
    ldx_scalar_segment *segment = (ldx_scalar_segment *)mapped->index;
    /* The keys of lists tell neither of null elements nor of lists that are empty. */
    bool needs_lists = predicate->of == LDX_OF_EVERY_ELEMENT ||
                       (predicate->of == LDX_OF_ANY_ELEMENT && predicate->test != LDX_TEST_IN);
    if (needs_lists || is_better_scanned(segment, predicate))
        return LDX_OK;
    bool is_null_test = predicate->test == LDX_TEST_IS_NULL;
    marker matches = {mapped->ids, &answer->sure};
    marker nulls = {mapped->ids, is_null_test ? &answer->sure : &answer->nulls};
    for (size_t at = 0; at < segment->file_count; at++) {
        lookup search = {.mapped = mapped,
                         .segment = segment,
                         .file = segment->files[at],
                         .predicate = predicate,
                         .matches = &matches};
        if (!is_null_test)
            LDX_TRY(search_file(ctx, &search));
        if (is_null_test || answer->wants_nulls)
            LDX_TRY(segment->codec->read_nulls(ctx, search.file, (ldx_id_sink){mark_ids, &nulls}));
    }
    *answered = true;
    LDX_TRY(mark_pending(ctx, &matches));
    return mark_pending(ctx, &nulls);
}
