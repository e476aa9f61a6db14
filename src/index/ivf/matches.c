/* Marks a filter's rows list by list, or all at once through a directory of their places. */
#include "index/ivf/matches.h"

#include "base/memory.h"

#include <string.h>

enum { UNKNOWN = -1, CLAIMED = -2 };

typedef struct list_state {
    size_t first_word;
    atomic_int_fast64_t count;
} list_state;

struct ldx_ivf_matches {
    uint64_t *words;
    list_state lists[];
};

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

/* It is known by the lists and by every member's id map. NULL if it cannot be had. */
static directory *find_directory(const ldx_context *ctx, const ldx_list_source *source,
                                 const ldx_ivf_matches *layout) {
    ldx_context optional = ldx_context_for_cleanup(ctx);
    ldx_buffer key = {0};
    ldx_buffer_put_le(&optional, &key, source->lists->cache.serial, sizeof(uint64_t));
    for (size_t at = 0; at < source->lists->member_count; at++)
        ldx_buffer_put_le(&optional, &key, source->members[at].cache->serial, sizeof(uint64_t));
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
    uint64_t passing = 0;
    for (size_t at = 0; at < part->lists->member_count; at++)
        passing += part->members[at].rows;
    return passing < part->lists->entries / list_count * lists_probed;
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
    /* One filter alone would not pay for a directory. */
    bool is_cheaper = atomic_fetch_add(&lists->filters_met, 1) > 0 &&
                      is_directory_cheaper(part, list_count, lists_probed);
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

static int64_t test_rows(const ldx_list_source *source, const ldx_rowset *rows,
                         const ldx_ivf_list *list, uint64_t *words) {
    int64_t count = 0;
    ldx_position_hint hint = {0};
    for (size_t first = 0; first < list->rows; first += 64) {
        uint64_t word = 0;
        for (size_t row = LDX_MIN(first + 64, list->rows); row-- > first;) {
            bool passes = ldx_rowset_contains(rows, ldx_list_position(source, list, row, &hint));
            word = word << 1 | passes;
            count += passes;
        }
        *words++ = word;
    }
    return count;
}

ldx_list_matches ldx_ivf_matches_in(ldx_ivf_matches *matches, const ldx_list_source *source,
                                    const ldx_rowset *filter, const ldx_ivf_list *list,
                                    uint64_t *spare) {
    list_state *state = &matches->lists[list->number];
    uint64_t *words = matches->words + state->first_word;
    int_fast64_t count = atomic_load(&state->count);
    if (count == UNKNOWN && atomic_compare_exchange_strong(&state->count, &count, CLAIMED))
        atomic_store(&state->count, count = test_rows(source, filter, list, words));
    else if (count < 0)
        count = test_rows(source, filter, list, words = spare);
    return (ldx_list_matches){(size_t)count, words};
}
