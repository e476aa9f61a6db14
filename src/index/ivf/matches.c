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

static ldx_ivf_matches *new_matches(ldx_context *ctx, const ldx_ivf_group *group, uint64_t serial) {
    size_t lists = group->model.shape.lists, words = group->entries / 64 + lists;
    ldx_ivf_matches *matches =
        ldx_alloc(ctx, 1, sizeof *matches + lists * sizeof(list_state) + words * sizeof(uint64_t));
    if (!matches)
        return NULL;
    *matches = (ldx_ivf_matches){1, serial, (uint64_t *)(matches->lists + lists)};
    for (size_t list = 0, word = 0; list < lists; word += ldx_divide_up(group->sizes[list++], 64))
        matches->lists[list] = (list_state){word, -1};
    return matches;
}

ldx_status ldx_ivf_matches_acquire(ldx_context *ctx, ldx_ivf_group *group,
                                   const ldx_row_filter *filter, ldx_ivf_matches **matches) {
    ldx_ivf_matches **kept = group->filters;
    pthread_mutex_lock(&group->lock);
    size_t at = 0;
    while (at + 1 < LDX_IVF_KEPT_FILTERS && kept[at] && kept[at]->serial != filter->serial)
        at++;
    *matches = kept[at] && kept[at]->serial == filter->serial
                   ? kept[at]
                   : new_matches(ctx, group, filter->serial);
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
        pthread_mutex_t *lock = &group->list_locks[list->number % LDX_IVF_LIST_LOCKS];
        pthread_mutex_lock(lock);
        if (atomic_load(&state->count) < 0)
            atomic_store(&state->count, test_rows(rows, list, matches->words + state->first_word));
        pthread_mutex_unlock(lock);
    }
    return (ldx_list_matches){(size_t)atomic_load(&state->count),
                              matches->words + state->first_word};
}
