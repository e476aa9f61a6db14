#include "index/ivf/matches.h"

#include "base/memory.h"

#include <string.h>

typedef struct list_state {
    size_t first_word;
    atomic_int_fast64_t count; /* -1 until it is worked out */
} list_state;

struct ldx_ivf_matches {
    atomic_size_t references;
    uint64_t serial;
    uint64_t *words;
    list_state lists[];
};

/* Where each position is among a filter's bits. With it, a filter costs a step for each match
 * instead of one for each row. It can be made once every list has been read. */
typedef struct ldx_ivf_directory {
    ldx_range positions;
    uint32_t *list_of_word;
    uint32_t
        bits[]; /* 0 for a position that the group lacks, else one more than the bit's number */
} directory;

static size_t word_count(const ldx_ivf_group *group) {
    return group->entries / 64 + group->model.shape.lists;
}

static ldx_range position_span(const ldx_ivf_group *group) {
    uint64_t first = UINT64_MAX, end = 0;
    for (size_t i = 0; i < group->member_count; i++) {
        size_t count;
        const ldx_id_run *runs =
            ldx_id_map_runs(((ldx_ivf_segment *)group->members[i])->ids, &count);
        first = count ? LDX_MIN(first, runs[0].position) : first;
        end = count ? LDX_MAX(end, runs[count - 1].position + runs[count - 1].count) : end;
    }
    return (ldx_range){first, end > first ? end - first : 0};
}

/* Leaves the group without one if the cache has no room. */
static void make_directory(const ldx_context *ctx, ldx_ivf_group *group,
                           const ldx_ivf_matches *layout) {
    ldx_range span = position_span(group);
    size_t size = sizeof(directory) + (span.count + word_count(group)) * sizeof(uint32_t);
    if (word_count(group) >= UINT32_MAX / 64 || !ldx_cache_reserve(group->runtime, size))
        return;
    ldx_context optional = ldx_context_for_cleanup(ctx);
    directory *made = group->directory = ldx_arena_alloc(&optional, &group->model.arena, 1, size);
    if (!made) {
        ldx_cache_return(group->runtime, size);
        return;
    }
    group->reserved_bytes += size;
    *made = (directory){span, made->bits + span.count};
    for (uint32_t number = 0; number < group->model.shape.lists; number++) {
        const ldx_ivf_list *list = group->cached[number];
        for (size_t row = 0; list && row < list->rows; row++) {
            size_t bit = 64 * layout->lists[number].first_word + row;
            made->bits[list->positions[row] - span.first] = (uint32_t)bit + 1;
            made->list_of_word[bit / 64] = number;
        }
    }
}

static void mark_all(const ldx_ivf_group *group, const ldx_rowset *rows, ldx_ivf_matches *matches) {
    const directory *places = group->directory;
    memset(matches->words, 0, word_count(group) * sizeof *matches->words);
    for (size_t list = 0; list < group->model.shape.lists; list++)
        atomic_init(&matches->lists[list].count, 0);
    uint64_t found[256], next = places->positions.first, end = ldx_range_end(places->positions);
    for (size_t count;
         (count = ldx_rowset_take(rows, &next, end, found, LDX_COUNT_OF(found))) > 0;) {
        for (size_t at = 0; at < count; at++) {
            uint32_t bit = places->bits[found[at] - places->positions.first];
            if (bit-- == 0)
                continue;
            matches->words[bit / 64] |= (uint64_t)1 << bit % 64;
            atomic_int_fast64_t *total = &matches->lists[places->list_of_word[bit / 64]].count;
            atomic_init(total, atomic_load_explicit(total, memory_order_relaxed) + 1);
        }
    }
}

static ldx_ivf_matches *new_matches(ldx_context *ctx, ldx_ivf_group *group,
                                    const ldx_row_filter *filter, size_t lists_probed) {
    size_t lists = group->model.shape.lists, words = word_count(group);
    ldx_ivf_matches *matches =
        ldx_alloc(ctx, 1, sizeof *matches + lists * sizeof(list_state) + words * sizeof(uint64_t));
    if (!matches)
        return NULL;
    *matches = (ldx_ivf_matches){1, filter->serial, (uint64_t *)(matches->lists + lists)};
    for (size_t list = 0, word = 0; list < lists; word += ldx_divide_up(group->sizes[list++], 64))
        matches->lists[list] = (list_state){word, -1};
    if (!group->directory && group->uncached_lists == 0 && group->filters[0])
        make_directory(ctx, group, matches);
    if (group->directory && filter->count < group->entries / lists * lists_probed)
        mark_all(group, filter->rows, matches);
    return matches;
}

ldx_status ldx_ivf_matches_acquire(ldx_context *ctx, ldx_ivf_group *group,
                                   const ldx_row_filter *filter, size_t lists_probed,
                                   ldx_ivf_matches **matches) {
    ldx_ivf_matches **kept = group->filters;
    pthread_mutex_lock(&group->lock);
    size_t at = 0;
    while (at + 1 < LDX_IVF_KEPT_FILTERS && kept[at] && kept[at]->serial != filter->serial)
        at++;
    *matches = kept[at] && kept[at]->serial == filter->serial
                   ? kept[at]
                   : new_matches(ctx, group, filter, lists_probed);
    if (*matches) {
        if (*matches != kept[at])
            ldx_ivf_matches_release(kept[at]);
        memmove(kept + 1, kept, at * sizeof(ldx_ivf_matches *));
        kept[0] = *matches;
        atomic_fetch_add(&(*matches)->references, 1);
    }
    pthread_mutex_unlock(&group->lock);
    return *matches ? LDX_OK : LDX_NO_MEMORY;
}

void ldx_ivf_matches_release(ldx_ivf_matches *matches) {
    if (matches && atomic_fetch_sub(&matches->references, 1) == 1)
        ldx_free(matches);
}

bool ldx_ivf_matches_none(const ldx_ivf_matches *matches, size_t list) {
    return atomic_load(&matches->lists[list].count) == 0;
}

static int64_t test_rows(const ldx_rowset *rows, const ldx_ivf_list *list, uint64_t *words) {
    int64_t count = 0;
    for (size_t first = 0; first < list->rows; first += 64) {
        uint64_t word = 0;
        for (size_t row = LDX_MIN(first + 64, list->rows); row-- > first;) {
            bool passes = ldx_rowset_contains(rows, list->positions[row]);
            word = word << 1 | passes;
            count += passes;
        }
        *words++ = word;
    }
    return count;
}

ldx_list_matches ldx_ivf_matches_in(ldx_ivf_matches *matches, ldx_ivf_group *group,
                                    const ldx_rowset *rows, const ldx_ivf_list *list) {
    list_state *state = &matches->lists[list->number];
    if (atomic_load(&state->count) < 0) {
        pthread_mutex_t *lock = &group->list_locks[list->number];
        pthread_mutex_lock(lock);
        if (atomic_load(&state->count) < 0)
            atomic_store(&state->count, test_rows(rows, list, matches->words + state->first_word));
        pthread_mutex_unlock(lock);
    }
    return (ldx_list_matches){(size_t)atomic_load(&state->count),
                              matches->words + state->first_word};
}
