#include "index/ivf/scan.h"

#include "base/memory.h"
#include "index/cluster/select.h"
#include "index/ivf/signs.h"
#include "simd/prefetch.h"

/* Below one match in this many rows, scoring the matches costs less than bounding the list. */
enum { SPARSE_FROM = 24 };

/* Of a lone query's rows in a short list, about one in so many is still wanted when its turn comes.
 */
enum { QUEUED_FOR_ONE_READ = 4 };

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
    ldx_row_queue_release(&scanner->queue);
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

static void fetch_rows(const ldx_probe_set *set, ldx_shortlist wanted) {
    const ldx_coder *coder = set->source->coder;
    const ldx_ivf_list *list = set->list;
    if (wanted.count > 0 && coder->quantiser->fetch && list->body)
        coder->quantiser->fetch(coder, list, wanted.rows, wanted.count);
    for (size_t at = 0; at < wanted.count; at++)
        ldx_prefetch_line(list->ids + wanted.rows[at]);
    for (size_t at = 0; list->members && at < wanted.count; at++)
        ldx_prefetch_line(list->members + wanted.rows[at]);
}

/* LDX_NO_ROW for a row that may not be returned. */
static uint64_t position_of(ldx_scanner *scanner, const ldx_probe_set *set, size_t row) {
    if (set->source != scanner->hinted)
        scanner->hint = (ldx_position_hint){0};
    scanner->hinted = set->source;
    uint64_t position = ldx_list_position(set->source, set->list, row, &scanner->hint);
    bool is_tested = position != LDX_NO_ROW && scanner->filter && !scanner->has_matches;
    return is_tested && !ldx_rowset_contains(scanner->filter, position) ? LDX_NO_ROW : position;
}

static float bound_of(const ldx_ivf_probe *probe, size_t row) {
    float bound = probe->bounds ? probe->base + probe->bounds[row] : -INFINITY;
    return isnan(bound) ? -INFINITY : bound;
}

static ldx_status score_stored_rows(ldx_scanner *scanner, const ldx_probe_set *set,
                                    const ldx_ivf_probe *probe, ldx_shortlist wanted) {
    for (const uint32_t *row = wanted.rows; row < wanted.rows + wanted.count; row++) {
        ldx_queued_row queued = {ldx_stored_row_of(set->source, set->list, *row),
                                 wanted.state,
                                 probe->gap,
                                 probe->base,
                                 bound_of(probe, *row),
                                 position_of(scanner, set, *row)};
        LDX_TRY(
            scanner->reader.holds_list
                ? ldx_queued_row_score(scanner->ctx, &queued, &scanner->reader, scanner->scratch)
                : ldx_row_queue_add(scanner->ctx, &scanner->queue, &queued, scanner->scratch));
    }
    /* A query needs a limit soon, and a list in much demand should be found out soon. */
    return scanner->is_shared || wanted.state->limit == INFINITY
               ? ldx_row_queue_flush(scanner->ctx, &scanner->queue, scanner->scratch)
               : LDX_OK;
}

static void score_rows(ldx_scanner *scanner, const ldx_probe_set *set, const ldx_ivf_probe *probe,
                       ldx_shortlist wanted) {
    const ldx_coder *coder = set->source->coder;
    const ldx_ivf_list *coded = set->list;
    if (wanted.count > 0 && !coded->body && scanner->status == LDX_OK)
        scanner->status = ldx_list_source_complete(
            scanner->ctx, set->source, &scanner->reader,
            wanted.count / (probe->bounds && !scanner->is_shared ? QUEUED_FOR_ONE_READ : 1),
            &coded);
    if (wanted.count == 0 || scanner->status != LDX_OK)
        return;
    scanner->rows_scored += wanted.count;
    if (!coded->body) {
        scanner->status = score_stored_rows(scanner, set, probe, wanted);
        return;
    }
    coder->quantiser->score(coder, coded, probe, wanted.rows, wanted.count, scanner->distances,
                            scanner->scratch);
    for (size_t at = 0; at < wanted.count; at++)
        if (!(scanner->distances[at] > wanted.state->limit))
            ldx_query_offer(wanted.state, position_of(scanner, set, wanted.rows[at]),
                            scanner->distances[at], bound_of(probe, wanted.rows[at]),
                            coded->number);
}

static void score_set(ldx_scanner *scanner, ldx_probe_set *set) {
    for (size_t at = 0; at < set->count; at++)
        score_rows(scanner, set, &set->probes[at], set->shortlists[at]);
    set->count = 0;
}

static size_t rows_to_set_limit(const ldx_query_state *state) {
    size_t for_best = state->best->has_radius ? 0 : state->best->k;
    return LDX_MAX(for_best, state->least[0] > -INFINITY ? LDX_LEAST_EVIDENCE : 0);
}

/* Without a limit yet, no bound rules a row out. So the most promising rows are scored first, and
 * the limit that they set then prunes the others. */
static void score_promising(ldx_scanner *scanner, const ldx_probe_set *set,
                            const ldx_ivf_probe *probe, const uint64_t *allowed,
                            ldx_shortlist *wanted) {
    const ldx_ivf_list *list = set->list;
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
    fetch_rows(set, *wanted);
    score_rows(scanner, set, probe, *wanted);

    float limit = wanted->state->limit - probe->base;
    size_t others = list_rows(probe->masks, allowed, list->rows, rows);
    wanted->count = 0;
    for (size_t at = 0; at < others; at++) {
        rows[wanted->count] = rows[at];
        wanted->count += !(probe->bounds[rows[at]] > limit);
    }
}

static void choose_rows(ldx_scanner *scanner, ldx_probe_set *set, size_t at,
                        const uint64_t *allowed) {
    const ldx_ivf_probe *probe = &set->probes[at];
    ldx_shortlist *wanted = &set->shortlists[at];
    size_t rows = set->list->rows;
    if (!isfinite(probe->base + probe->gap))
        wanted->count = list_rows(NULL, allowed, rows, wanted->rows);
    else if (probe->limit == INFINITY && rows > 4 * rows_to_set_limit(wanted->state) + 24)
        score_promising(scanner, set, probe, allowed, wanted);
    else
        wanted->count = list_rows(probe->masks, allowed, rows, wanted->rows);
    fetch_rows(set, *wanted);
}

/* Leaves the last set to be scored after the next list's first. */
static void scan_bounded(ldx_scanner *scanner, const ldx_list_source *source,
                         const ldx_ivf_list *list, const uint64_t *allowed, ldx_query_state *states,
                         const uint32_t *chosen, size_t count) {
    for (size_t first = 0; first < count; first += LDX_SIGN_QUERIES) {
        ldx_probe_set *older = &scanner->sets[scanner->newest_set];
        ldx_probe_set *set = &scanner->sets[scanner->newest_set ^= 1];
        set->source = source;
        set->list = list;
        set->count = LDX_MIN(count - first, LDX_SIGN_QUERIES);
        for (size_t at = 0; at < set->count; at++) {
            ldx_query_state *state = &states[chosen[first + at]];
            size_t start = (scanner->newest_set * LDX_SIGN_QUERIES + at) * scanner->padded_rows;
            ldx_ivf_probe *probe = &set->probes[at];
            set->shortlists[at] = (ldx_shortlist){state, scanner->rows + start};
            *probe = ldx_ivf_probe_at(source->coder, &state->query, list->number);
            probe->limit = state->limit;
            probe->bounds = scanner->bounds + start;
            probe->masks = (uint16_t *)(scanner->masks + start / 64);
        }
        ldx_signs_bound(source->coder, list, set->probes, set->count);
        for (size_t at = 0; at < set->count; at++)
            choose_rows(scanner, set, at, allowed);
        score_set(scanner, older);
    }
}

static void scan_unbounded(ldx_scanner *scanner, const ldx_list_source *source,
                           const ldx_ivf_list *list, const uint64_t *allowed,
                           ldx_query_state *states, const uint32_t *chosen, size_t count) {
    score_set(scanner, &scanner->sets[scanner->newest_set]);
    ldx_probe_set set = {source, list};
    ldx_shortlist wanted = {NULL, scanner->rows,
                            list_rows(NULL, allowed, list->rows, scanner->rows)};
    fetch_rows(&set, wanted);
    for (size_t at = 0; wanted.count > 0 && at < count; at++) {
        wanted.state = &states[chosen[at]];
        ldx_ivf_probe probe = ldx_ivf_probe_at(source->coder, &wanted.state->query, list->number);
        score_rows(scanner, &set, &probe, wanted);
    }
}

static ldx_status scan_list(ldx_context *ctx, ldx_scanner *scanner, const ldx_list_source *source,
                            ldx_ivf_matches *matches, size_t number, ldx_query_state *states,
                            const uint32_t *chosen, size_t count) {
    const ldx_ivf_list *list;
    LDX_TRY(ldx_list_source_read(ctx, source, number, &scanner->reader, &list));
    ldx_list_matches allowed = {list->rows, NULL};
    if (matches)
        allowed = ldx_ivf_matches_in(matches, source, scanner->filter, list, scanner->allowed);
    for (size_t i = 0; i < count; i++)
        states[chosen[i]].rows_seen += allowed.count;
    scanner->rows_scanned += count * allowed.count;
    if (!scanner->scores_all && allowed.count * SPARSE_FROM > list->rows)
        scan_bounded(scanner, source, list, allowed.words, states, chosen, count);
    else
        scan_unbounded(scanner, source, list, allowed.words, states, chosen, count);
    /* A single list is pinned only until the next is read. */
    if (!source->all)
        score_set(scanner, &scanner->sets[scanner->newest_set]);
    return scanner->status;
}

ldx_status ldx_scanner_visit(ldx_context *ctx, ldx_scanner *scanner, size_t number,
                             ldx_query_state *states, const uint32_t *chosen, size_t count) {
    scanner->is_shared = count > 1;
    for (size_t part = 0; part < scanner->group->part_count; part++) {
        const ldx_list_source *source = &scanner->sources[part];
        ldx_ivf_matches *matches =
            scanner->has_matches ? scanner->group->parts[part].matches : NULL;
        if (source->lists->sizes[number] == 0 || (matches && ldx_ivf_matches_none(matches, number)))
            continue;
        LDX_TRY(scan_list(ctx, scanner, source, matches, number, states, chosen, count));
    }
    return LDX_OK;
}

ldx_status ldx_scanner_finish(ldx_scanner *scanner) {
    score_set(scanner, &scanner->sets[scanner->newest_set]);
    LDX_TRY(scanner->status);
    return ldx_row_queue_flush(scanner->ctx, &scanner->queue, scanner->scratch);
}
