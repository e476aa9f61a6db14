#include "index/ivf/scan.h"

#include "base/memory.h"
#include "index/cluster/select.h"

/* Below one match in this many rows, scoring the matches costs less than bounding the list. */
enum { SPARSE_FROM = 24 };

ldx_status ldx_scanner_init(ldx_context *ctx, ldx_scanner *scanner) {
    size_t rows = scanner->padded_rows = ldx_round_up(scanner->group->largest_list + 1, 512);
    size_t scratch = ldx_coder_scratch_floats(&scanner->group->coder);
    scanner->bounds = ldx_alloc(
        ctx, (LDX_SIGN_QUERIES + 2) * rows + scratch + LDX_SIGN_QUERIES * rows / 32, sizeof(float));
    if (!scanner->bounds)
        return LDX_NO_MEMORY;
    scanner->distances = scanner->bounds + LDX_SIGN_QUERIES * rows;
    scanner->rows = (void *)(scanner->distances + rows);
    scanner->scratch = (void *)(scanner->rows + rows);
    scanner->masks = (void *)(scanner->scratch + scratch);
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
        for (; word; word &= word - 1)
            rows[found++] = first + (uint32_t)__builtin_ctzll(word);
    }
    return found;
}

/* Takes the first `count` of the scanner's rows. */
static void score_rows(ldx_scanner *scanner, const ldx_ivf_list *list, const ldx_ivf_probe *probe,
                       size_t count, ldx_seeker *seeker) {
    const ldx_coder *coder = &scanner->group->coder;
    if (count == 0)
        return;
    coder->quantiser->score(coder, list, probe, scanner->rows, count, scanner->distances,
                            scanner->scratch);
    scanner->rows_scored += count;
    float limit = ldx_top_k_limit(seeker->best);
    for (size_t at = 0; at < count; at++) {
        if (scanner->distances[at] > limit)
            continue;
        uint64_t position = list->positions[scanner->rows[at]];
        if (scanner->filter && !scanner->matches &&
            !ldx_rowset_contains(scanner->filter, position)) {
            seeker->rejected++;
            continue;
        }
        ldx_top_k_offer(seeker->best, position, scanner->distances[at]);
        limit = ldx_top_k_limit(seeker->best);
        seeker->entered++;
    }
}

/* Without a limit yet, no bound rules a row out. So the most promising rows are scored first, and
 * the limit that they set then prunes the others. */
static size_t score_promising(ldx_scanner *scanner, const ldx_ivf_list *list,
                              const ldx_ivf_probe *probe, const uint64_t *allowed,
                              ldx_seeker *seeker) {
    size_t wanted = 2 * seeker->best->k + 12;
    for (size_t row = 0; allowed && row < list->rows; row++)
        probe->bounds[row] = allowed[row / 64] >> row % 64 & 1 ? probe->bounds[row] : INFINITY;
    ldx_select_least(probe->bounds, list->rows, wanted, scanner->rows);
    size_t count = 0;
    for (size_t at = 0; at < wanted; at++) {
        uint32_t row = scanner->rows[count] = scanner->rows[at];
        count += !allowed || (allowed[row / 64] >> row % 64 & 1);
        probe->masks[row / 16] &= (uint16_t) ~(1u << row % 16);
    }
    score_rows(scanner, list, probe, count, seeker);

    float limit = ldx_top_k_limit(seeker->best) - probe->base;
    size_t others = list_rows(probe->masks, allowed, list->rows, scanner->rows);
    count = 0;
    for (size_t at = 0; at < others; at++) {
        scanner->rows[count] = scanner->rows[at];
        count += !(probe->bounds[scanner->rows[at]] > limit);
    }
    return count;
}

static void scan_bounded(ldx_scanner *scanner, const ldx_ivf_list *list, const uint64_t *allowed,
                         ldx_seeker *seekers, const uint32_t *chosen, size_t count) {
    const ldx_coder *coder = &scanner->group->coder;
    ldx_ivf_probe probes[LDX_SIGN_QUERIES];
    for (size_t i = 0; i < count; i++) {
        probes[i] = ldx_ivf_probe_at(coder, &seekers[chosen[i]].query, list->number);
        probes[i].limit = ldx_top_k_limit(seekers[chosen[i]].best);
        probes[i].bounds = scanner->bounds + i * scanner->padded_rows;
        probes[i].masks = (uint16_t *)(scanner->masks + i * scanner->padded_rows / 64);
    }
    coder->quantiser->bound(coder, list, probes, count);
    for (size_t i = 0; i < count; i++) {
        ldx_seeker *seeker = &seekers[chosen[i]];
        size_t rows;
        if (!isfinite(probes[i].base))
            rows = list_rows(NULL, allowed, list->rows, scanner->rows);
        else if (probes[i].limit == INFINITY && list->rows > 4 * seeker->best->k + 24)
            rows = score_promising(scanner, list, &probes[i], allowed, seeker);
        else
            rows = list_rows(probes[i].masks, allowed, list->rows, scanner->rows);
        score_rows(scanner, list, &probes[i], rows, seeker);
    }
}

ldx_status ldx_scanner_visit(ldx_context *ctx, ldx_scanner *scanner, size_t number,
                             ldx_seeker *seekers, const uint32_t *chosen, size_t count) {
    ldx_ivf_group *group = scanner->group;
    if (group->sizes[number] == 0 ||
        (scanner->matches && ldx_ivf_matches_none(scanner->matches, number)))
        return LDX_OK;
    const ldx_ivf_list *list;
    LDX_TRY(ldx_ivf_group_list(ctx, group, number, &scanner->reader, &list));
    ldx_list_matches allowed = {list->rows, NULL};
    if (scanner->matches)
        allowed = ldx_ivf_matches_in(scanner->matches, group, scanner->filter, list);
    for (size_t i = 0; i < count; i++)
        seekers[chosen[i]].rows_seen += allowed.count;
    scanner->rows_scanned += count * allowed.count;

    if (group->coder.quantiser->bound && allowed.count * SPARSE_FROM > list->rows) {
        for (size_t first = 0; first < count; first += LDX_SIGN_QUERIES)
            scan_bounded(scanner, list, allowed.words, seekers, chosen + first,
                         LDX_MIN(count - first, LDX_SIGN_QUERIES));
        return LDX_OK;
    }
    size_t rows = list_rows(NULL, allowed.words, list->rows, scanner->rows);
    for (size_t i = 0; rows > 0 && i < count; i++) {
        ldx_ivf_probe probe = ldx_ivf_probe_at(&group->coder, &seekers[chosen[i]].query, number);
        score_rows(scanner, list, &probe, rows, &seekers[chosen[i]]);
    }
    return LDX_OK;
}
