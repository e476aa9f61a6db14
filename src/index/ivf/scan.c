#include "index/ivf/scan.h"

#include "base/memory.h"
#include "index/cluster/select.h"
#include "index/ivf/signs.h"
#include "simd/prefetch.h"

/* Below one match in this many rows, scoring the matches costs less than bounding the list. */
enum { SPARSE_FROM = 24 };

/* Two sets of probes are under way: one is bounded while the other's rows arrive from memory. */
enum { SLOTS = 2 * LDX_SIGN_QUERIES };

ldx_status ldx_scanner_init(ldx_context *ctx, ldx_scanner *scanner) {
    size_t largest = 0;
    scanner->ctx = ctx;
    for (size_t part = 0; part < scanner->group->part_count; part++)
        largest = LDX_MAX(largest, scanner->sources[part].lists->largest);
    size_t rows = scanner->padded_rows = ldx_round_up(largest + 1, 512);
    size_t scratch = ldx_coder_scratch_floats(scanner->sources->coder);
    scanner->bounds =
        ldx_alloc(ctx, (2 * SLOTS + 1) * rows + scratch + (SLOTS + 1) * rows / 32, sizeof(float));
    if (!scanner->bounds)
        return LDX_NO_MEMORY;
    scanner->distances = scanner->bounds + SLOTS * rows;
    scanner->rows = (void *)(scanner->distances + rows);
    scanner->scratch = (void *)(scanner->rows + SLOTS * rows);
    scanner->masks = (void *)(scanner->scratch + scratch);
    scanner->allowed = scanner->masks + SLOTS * rows / 64;
    return LDX_OK;
}

void ldx_scanner_release(ldx_scanner *scanner) {
    ldx_list_reader_release(&scanner->reader);
    ldx_free(scanner->bounds);
}

/* The rows that are in `mask` and in `allowed`; NULL stands for all. */
static size_t list_rows(const void *mask, const uint64_t *allowed, size_t count, uint32_t *rows) {
    size_t found = 0;
    for (uint32_t first = 0; first < count; first += 64) {
        uint64_t word = UINT64_MAX;
        if (mask)
            __builtin_memcpy(&word, (const char *)mask + first / 8, sizeof word);
        word &= allowed ? allowed[first / 64] : UINT64_MAX;
        word &= count - first < 64 ? ((uint64_t)1 << (count - first)) - 1 : UINT64_MAX;
        /* Most words have few rows, and a branch on how few would be guessed wrong. */
        for (size_t step = 0; step < 2; step++, word &= word - 1) {
            rows[found] = first + (uint32_t)__builtin_ctzll(word | (uint64_t)1 << 63);
            found += word != 0;
        }
        for (; word; word &= word - 1)
            rows[found++] = first + (uint32_t)__builtin_ctzll(word);
    }
    return found;
}

/* A query's rows of one list that are to be scored. */
typedef struct shortlist {
    ldx_query_state *state;
    uint32_t *rows;
    size_t count;
} shortlist;

static void fetch_rows(const ldx_scanner *scanner, const ldx_ivf_list *list, shortlist wanted) {
    const ldx_coder *coder = scanner->source->coder;
    if (wanted.count == 0)
        return;
    if (coder->quantiser->fetch && list->body)
        coder->quantiser->fetch(coder, list, wanted.rows, wanted.count);
    for (size_t at = 0; at < wanted.count; at++)
        ldx_prefetch_line(list->ids + wanted.rows[at]);
    for (size_t at = 0; list->members && at < wanted.count; at++)
        ldx_prefetch_line(list->members + wanted.rows[at]);
}

static void score_rows(ldx_scanner *scanner, const ldx_ivf_list *list, const ldx_ivf_probe *probe,
                       shortlist wanted) {
    const ldx_coder *coder = scanner->source->coder;
    ldx_query_state *state = wanted.state;
    const ldx_ivf_list *coded = list;
    const uint32_t *rows = wanted.rows;
    if (wanted.count > 0 && !list->body && scanner->status == LDX_OK)
        scanner->status = ldx_list_source_complete(scanner->ctx, scanner->source, &scanner->reader,
                                                   &coded, &rows, wanted.count);
    if (wanted.count == 0 || scanner->status != LDX_OK)
        return;
    coder->quantiser->score(coder, coded, probe, rows, wanted.count, scanner->distances,
                            scanner->scratch);
    scanner->rows_scored += wanted.count;
    float limit = state->limit;
    for (size_t at = 0; at < wanted.count; at++) {
        if (scanner->distances[at] > limit)
            continue;
        uint64_t position =
            ldx_list_position(scanner->source, list, wanted.rows[at], &scanner->hint);
        if (position == LDX_NO_ROW || (scanner->filter && !scanner->has_matches &&
                                       !ldx_rowset_contains(scanner->filter, position))) {
            state->rejected++;
            continue;
        }
        float bound = probe->bounds ? probe->base + probe->bounds[wanted.rows[at]] : -INFINITY;
        ldx_top_k_offer_bounded(state->best, position, scanner->distances[at], bound);
        ldx_query_note(state, bound > scanner->distances[at] ? bound : scanner->distances[at],
                       list->number);
        limit = state->limit;
    }
}

static size_t rows_to_set_limit(const ldx_query_state *state) {
    size_t for_best = state->best->has_radius ? 0 : state->best->k;
    return LDX_MAX(for_best, state->least[0] > -INFINITY ? LDX_LEAST_EVIDENCE : 0);
}

/* Without a limit yet, no bound rules a row out. So the most promising rows are scored first, and
 * the limit that they set then prunes the others. */
static void score_promising(ldx_scanner *scanner, const ldx_ivf_list *list,
                            const ldx_ivf_probe *probe, const uint64_t *allowed,
                            shortlist *wanted) {
    size_t promising = rows_to_set_limit(wanted->state) * 3 / 2 + 5;
    uint32_t *rows = wanted->rows;
    for (size_t row = 0; allowed && row < list->rows; row++)
        probe->bounds[row] = allowed[row / 64] >> row % 64 & 1 ? probe->bounds[row] : INFINITY;
    ldx_select_least(probe->bounds, list->rows, promising, rows);
    for (size_t at = 0; at < promising; at++) {
        uint32_t row = rows[wanted->count] = rows[at];
        wanted->count += !allowed || (allowed[row / 64] >> row % 64 & 1);
        probe->masks[row / 16] &= (uint16_t) ~(1u << row % 16);
    }
    fetch_rows(scanner, list, *wanted);
    score_rows(scanner, list, probe, *wanted);

    float limit = wanted->state->limit - probe->base;
    size_t others = list_rows(probe->masks, allowed, list->rows, rows);
    wanted->count = 0;
    for (size_t at = 0; at < others; at++) {
        rows[wanted->count] = rows[at];
        wanted->count += !(probe->bounds[rows[at]] > limit);
    }
}

static void choose_rows(ldx_scanner *scanner, const ldx_ivf_list *list, const ldx_ivf_probe *probe,
                        const uint64_t *allowed, shortlist *wanted) {
    if (!isfinite(probe->base + probe->gap))
        wanted->count = list_rows(NULL, allowed, list->rows, wanted->rows);
    else if (probe->limit == INFINITY && list->rows > 4 * rows_to_set_limit(wanted->state) + 24)
        score_promising(scanner, list, probe, allowed, wanted);
    else
        wanted->count = list_rows(probe->masks, allowed, list->rows, wanted->rows);
    fetch_rows(scanner, list, *wanted);
}

static void scan_bounded(ldx_scanner *scanner, const ldx_ivf_list *list, const uint64_t *allowed,
                         ldx_query_state *states, const uint32_t *chosen, size_t count) {
    const ldx_coder *coder = scanner->source->coder;
    ldx_ivf_probe probes[SLOTS];
    shortlist shortlists[SLOTS];
    for (size_t first = 0, end, scored = 0; first < count; first = end) {
        end = LDX_MIN(first + LDX_SIGN_QUERIES, count);
        for (size_t at = first; at < end; at++) {
            size_t slot = at % SLOTS, start = slot * scanner->padded_rows;
            shortlists[slot] = (shortlist){&states[chosen[at]], scanner->rows + start};
            probes[slot] = ldx_ivf_probe_at(coder, &states[chosen[at]].query, list->number);
            probes[slot].limit = states[chosen[at]].limit;
            probes[slot].bounds = scanner->bounds + start;
            probes[slot].masks = (uint16_t *)(scanner->masks + start / 64);
        }
        ldx_signs_bound(coder, list, probes + first % SLOTS, end - first);
        for (size_t at = first; at < end; at++)
            choose_rows(scanner, list, &probes[at % SLOTS], allowed, &shortlists[at % SLOTS]);
        for (; scored < (end < count ? first : count); scored++)
            score_rows(scanner, list, &probes[scored % SLOTS], shortlists[scored % SLOTS]);
    }
}

static ldx_status scan_list(ldx_context *ctx, ldx_scanner *scanner, ldx_ivf_matches *matches,
                            size_t number, ldx_query_state *states, const uint32_t *chosen,
                            size_t count) {
    const ldx_coder *coder = scanner->source->coder;
    const ldx_ivf_list *list;
    LDX_TRY(ldx_list_source_read(ctx, scanner->source, number, &scanner->reader, &list));
    ldx_list_matches allowed = {list->rows, NULL};
    if (matches)
        allowed =
            ldx_ivf_matches_in(matches, scanner->source, scanner->filter, list, scanner->allowed);
    for (size_t i = 0; i < count; i++)
        states[chosen[i]].rows_seen += allowed.count;
    scanner->rows_scanned += count * allowed.count;

    if (!scanner->scores_all && allowed.count * SPARSE_FROM > list->rows) {
        scan_bounded(scanner, list, allowed.words, states, chosen, count);
        return scanner->status;
    }
    size_t rows = list_rows(NULL, allowed.words, list->rows, scanner->rows);
    if (coder->quantiser->fetch && list->body)
        coder->quantiser->fetch(coder, list, scanner->rows, rows);
    for (size_t i = 0; rows > 0 && i < count; i++) {
        ldx_ivf_probe probe = ldx_ivf_probe_at(coder, &states[chosen[i]].query, number);
        score_rows(scanner, list, &probe, (shortlist){&states[chosen[i]], scanner->rows, rows});
    }
    return scanner->status;
}

ldx_status ldx_scanner_visit(ldx_context *ctx, ldx_scanner *scanner, size_t number,
                             ldx_query_state *states, const uint32_t *chosen, size_t count) {
    for (size_t part = 0; part < scanner->group->part_count; part++) {
        const ldx_list_source *source = &scanner->sources[part];
        ldx_ivf_matches *matches =
            scanner->has_matches ? scanner->group->parts[part].matches : NULL;
        if (source->lists->sizes[number] == 0 || (matches && ldx_ivf_matches_none(matches, number)))
            continue;
        if (source != scanner->source)
            scanner->hint = (ldx_position_hint){0};
        scanner->source = source;
        LDX_TRY(scan_list(ctx, scanner, matches, number, states, chosen, count));
    }
    return LDX_OK;
}
