/* Marks a filter's rows list by list, or all at once through a directory of their places. */
#include "index/ivf/matches.h"

#include "base/memory.h"
#include "simd/prefetch.h"

#include <string.h>

enum { UNKNOWN = -1, CLAIMED = -2 };

typedef struct list_state {
    size_t first_word;
    atomic_int_fast64_t count;
} list_state;

struct ldx_ivf_matches {
    uint64_t *words;
    ldx_runtime *runtime; /* set if lists' positions are worth keeping */
    list_state lists[];
};

/* A list's rows have their ids in no order, so finding each one's position costs many times the
 * test of a filter. */
typedef struct list_positions {
    ldx_cached cached;
    bool has_gaps;     /* some row has no position */
    uint32_t of_row[]; /* UINT32_MAX for such a row */
} list_positions;

/* Where each position is among a filter's bits. With it, a filter costs a step for each match
 * instead of one for each row. It can be made once every list has been read. */
typedef struct directory {
    ldx_cached cached;
    ldx_range positions;
    uint32_t *list_of_word;
    uint32_t bits[]; /* 0 for a position that the lists lack, else one more than the bit's number */
} directory;

static size_t list_count_of(const ldx_list_source *source) {
    return source->coder->model->shape.lists;
}

static size_t word_count(const ldx_ivf_lists *lists, size_t list_count) {
    return lists->entries / 64 + list_count;
}

size_t ldx_ivf_matches_bytes(const ldx_ivf_lists *lists, size_t list_count) {
    return sizeof(ldx_ivf_matches) + list_count * sizeof(list_state) +
           word_count(lists, list_count) * sizeof(uint64_t);
}

static ldx_range position_span(const ldx_list_source *source) {
    uint64_t first = UINT64_MAX, end = 0;
    for (size_t i = 0; i < source->lists->member_count; i++) {
        size_t count;
        const ldx_id_run *runs = ldx_id_map_runs(source->members[i].ids, &count);
        first = count ? LDX_MIN(first, runs[0].position) : first;
        end = count ? LDX_MAX(end, runs[count - 1].position + runs[count - 1].count) : end;
    }
    return (ldx_range){first, end > first ? end - first : 0};
}

/* NULL if the cache has no room. */
static directory *make_directory(ldx_context *ctx, const ldx_list_source *source, ldx_bytes key,
                                 const ldx_ivf_matches *layout) {
    ldx_range span = position_span(source);
    size_t words = word_count(source->lists, list_count_of(source));
    size_t size = sizeof(directory) + (span.count + words) * sizeof(uint32_t);
    directory *made = words < UINT32_MAX / 64 && size <= ldx_cache_room(ctx)
                          ? ldx_cached_new(ctx, size, key, NULL)
                          : NULL;
    if (!made)
        return NULL;
    made->positions = span;
    made->list_of_word = made->bits + span.count;
    ldx_position_hint hint = {0};
    for (uint32_t number = 0; number < list_count_of(source); number++) {
        const ldx_ivf_list *list = source->all->loaded[number];
        for (size_t row = 0; list && row < list->rows; row++) {
            size_t bit = 64 * layout->lists[number].first_word + row;
            uint64_t position = ldx_list_position(source, list, row, &hint);
            if (position != LDX_NO_ROW)
                made->bits[position - span.first] = (uint32_t)bit + 1;
            made->list_of_word[bit / 64] = number;
        }
    }
    return ldx_cache_add(source->members->cache, made);
}

/* What holds positions is known by the lists and by every member's id map. */
static void put_key(ldx_context *ctx, const ldx_list_source *source, ldx_buffer *key) {
    ldx_buffer_put_le(ctx, key, source->lists->cache.serial, sizeof(uint64_t));
    for (size_t at = 0; at < source->lists->member_count; at++)
        ldx_buffer_put_le(ctx, key, source->members[at].cache->serial, sizeof(uint64_t));
}

/* NULL if it cannot be had. */
static directory *find_directory(const ldx_context *ctx, const ldx_list_source *source,
                                 const ldx_ivf_matches *layout) {
    ldx_context optional = ldx_context_for_cleanup(ctx);
    ldx_buffer key = {0};
    put_key(&optional, source, &key);
    directory *found =
        key.failed ? NULL : ldx_cache_find(source->members->cache, ldx_buffer_bytes(&key));
    if (!found && !key.failed && source->all && source->all->missing == 0)
        found = make_directory(&optional, source, ldx_buffer_bytes(&key), layout);
    ldx_buffer_release(&key);
    return found;
}

static void mark_all(const ldx_list_source *source, const directory *places, const ldx_rowset *rows,
                     ldx_ivf_matches *matches) {
    memset(matches->words, 0,
           word_count(source->lists, list_count_of(source)) * sizeof *matches->words);
    for (size_t list = 0; list < list_count_of(source); list++)
        atomic_init(&matches->lists[list].count, 0);
    uint64_t found[256], next = places->positions.first, end = ldx_range_end(places->positions);
    for (size_t count;
         (count = ldx_rowset_take(rows, &next, end, found, LDX_COUNT_OF(found))) > 0;) {
        /* In a loop of their own, these cache misses overlap. */
        for (size_t at = 0; at < count; at++)
            found[at] = places->bits[found[at] - places->positions.first];
        for (size_t at = 0; at < count; at++) {
            uint64_t bit = found[at];
            if (bit-- == 0)
                continue;
            matches->words[bit / 64] |= (uint64_t)1 << bit % 64;
            atomic_int_fast64_t *total = &matches->lists[places->list_of_word[bit / 64]].count;
            atomic_init(total, atomic_load_explicit(total, memory_order_relaxed) + 1);
        }
    }
}

static bool is_directory_cheaper(const ldx_ivf_part *part, size_t list_count, size_t lists_probed) {
    enum { TESTS_FOR_A_MATCH = 4 };
    uint64_t passing = 0;
    for (size_t at = 0; at < part->lists->member_count; at++)
        passing += part->members[at].rows;
    return passing * TESTS_FOR_A_MATCH < part->lists->entries / list_count * lists_probed;
}

bool ldx_ivf_matches_want_all_lists(const ldx_ivf_part *part, const ldx_list_source *source,
                                    size_t lists_probed) {
    enum { MARKINGS_FOR_ONE_READ = 32 }; /* of a list; `lists_probed` is often too high */
    return source->all && source->all->missing > 0 &&
           part->lists->filters_met * lists_probed > MARKINGS_FOR_ONE_READ * source->all->missing &&
           is_directory_cheaper(part, list_count_of(source), lists_probed);
}

ldx_status ldx_ivf_matches_make(ldx_context *ctx, ldx_ivf_part *part, const ldx_list_source *source,
                                const ldx_rowset *filter, size_t lists_probed) {
    if (atomic_load(&part->matches))
        return LDX_OK;
    ldx_ivf_lists *lists = part->lists;
    size_t list_count = list_count_of(source);
    ldx_ivf_matches *matches = ldx_alloc(ctx, 1, ldx_ivf_matches_bytes(lists, list_count)),
                    *none = NULL;
    if (!matches)
        return LDX_NO_MEMORY;
    matches->words = (uint64_t *)(matches->lists + list_count);
    for (size_t list = 0, word = 0; list < list_count;
         word += ldx_divide_up(lists->sizes[list++], 64))
        matches->lists[list] = (list_state){word, UNKNOWN};
    /* One filter alone would not pay for a directory, or for lists' positions. */
    bool has_met_others = atomic_fetch_add(&lists->filters_met, 1) > 0;
    bool is_cheaper = has_met_others && is_directory_cheaper(part, list_count, lists_probed);
    matches->runtime = has_met_others && filter->size <= UINT32_MAX ? ctx->runtime : NULL;
    directory *places = is_cheaper ? find_directory(ctx, source, matches) : NULL;
    if (places)
        mark_all(source, places, filter, matches);
    ldx_cached_drop(places);
    if (!atomic_compare_exchange_strong(&part->matches, &none, matches))
        ldx_free(matches);
    return LDX_OK;
}

bool ldx_ivf_matches_none(const ldx_ivf_matches *matches, size_t list) {
    return atomic_load(&matches->lists[list].count) == 0;
}

/* NULL if they cannot be had. */
static list_positions *find_positions(ldx_runtime *runtime, const ldx_list_source *source,
                                      const ldx_ivf_list *list) {
    ldx_context optional = {.runtime = runtime};
    ldx_buffer key = {0};
    put_key(&optional, source, &key);
    ldx_buffer_put_le(&optional, &key, list->number, sizeof(uint32_t));
    list_positions *found =
        key.failed ? NULL : ldx_cache_find(source->members->cache, ldx_buffer_bytes(&key));
    size_t size = sizeof *found + list->rows * sizeof(uint32_t);
    if (!found && !key.failed && size <= ldx_cache_room(&optional) &&
        (found = ldx_cached_new(&optional, size, ldx_buffer_bytes(&key), NULL))) {
        ldx_position_hint hint = {0};
        for (size_t row = 0; row < list->rows; row++) {
            found->of_row[row] = (uint32_t)ldx_list_position(source, list, row, &hint);
            found->has_gaps |= found->of_row[row] == UINT32_MAX;
        }
        found = ldx_cache_add(source->members->cache, found);
    }
    ldx_buffer_release(&key);
    return found;
}

/* A bit for each of up to 64 rows from `first`. */
static uint64_t test_positions(const ldx_rowset *rows, const list_positions *kept, size_t first,
                               size_t count) {
    const uint32_t *positions = kept->of_row + first;
    const uint64_t *const *chunks = rows->chunks;
    uint64_t word = 0;
    if (kept->has_gaps || count < 64) {
        while (count-- > 0)
            word = 2 * word + ldx_rowset_contains(rows, positions[count]);
        return word;
    }
#pragma GCC unroll 16
    for (size_t at = 0; at < 64; at++) {
        uint32_t row = positions[at];
        word = word >> 1 | chunks[row / LDX_ROWSET_CHUNK_ROWS][(uint16_t)row / 64] >> row % 64
                                                                                          << 63;
    }
    return word;
}

/* The same without kept positions. */
static uint64_t test_ids(const ldx_rowset *rows, const ldx_list_source *source,
                         const ldx_ivf_list *list, size_t first, size_t count,
                         ldx_position_hint *hint) {
    uint64_t word = 0;
    for (size_t row = first + count; row-- > first;)
        word = word << 1 | ldx_rowset_contains(rows, ldx_list_position(source, list, row, hint));
    return word;
}

static int64_t test_rows(const ldx_ivf_matches *matches, const ldx_list_source *source,
                         const ldx_rowset *rows, const ldx_ivf_list *list, uint64_t *words) {
    list_positions *kept = matches->runtime ? find_positions(matches->runtime, source, list) : NULL;
    if (kept && list->rows > 0)
        ldx_prefetch(kept->of_row, list->rows * sizeof(uint32_t));
    int64_t count = 0;
    ldx_position_hint hint = {0};
    for (size_t first = 0; first < list->rows; first += 64, words++) {
        size_t taken = LDX_MIN(list->rows - first, 64);
        *words = kept ? test_positions(rows, kept, first, taken)
                      : test_ids(rows, source, list, first, taken, &hint);
        count += __builtin_popcountll(*words);
    }
    ldx_cached_drop(kept);
    return count;
}

ldx_list_matches ldx_ivf_matches_in(ldx_ivf_matches *matches, const ldx_list_source *source,
                                    const ldx_rowset *filter, const ldx_ivf_list *list,
                                    uint64_t *spare) {
    list_state *state = &matches->lists[list->number];
    uint64_t *words = matches->words + state->first_word;
    int_fast64_t count = atomic_load(&state->count);
    if (count == UNKNOWN && atomic_compare_exchange_strong(&state->count, &count, CLAIMED))
        atomic_store(&state->count, count = test_rows(matches, source, filter, list, words));
    else if (count < 0)
        count = test_rows(matches, source, filter, list, words = spare);
    return (ldx_list_matches){(size_t)count, words};
}
