#include "index/ivf/search.h"

#include "base/pool.h"
#include "index/ivf/walk.h"
#include "index/ivf/warm.h"

enum { MOST_BLOCK_BYTES = 16 << 20, LEAST_BLOCK_QUERIES = 4 };

/* From this share of matching rows up, testing the few rows that are near enough costs less than
 * marking every row of a list. */
#define TESTED_FROM 0.5

typedef struct search {
    const ldx_vector_request *request;
    ldx_top_k *best;
    const ldx_ivf_groups *groups;
    double passing; /* the share of their entries that may be returned */
    ldx_vector_report *report;
    pthread_mutex_t report_lock;
    ldx_walk_plan plan; /* for the group being searched */
    size_t block_queries;
} search;

static size_t choose_effort(search *work, const ldx_ivf_group *group) {
    size_t lists = group->model->model.shape.lists;
    double share = (double)group->entries / (double)work->groups->entries,
           k = (double)work->best->k;
    /* Without a calibration, what stock Paimon readers take. */
    double effort =
        work->request->effort ? (double)work->request->effort : (double)LDX_MAX(lists / 16, 8);
    if (!work->request->effort && group->is_calibrated) {
        effort = ceil(ldx_curve_effort(&group->curve, k * share, work->request->recall));
        work->report->recall_limit += share * ldx_curve_limit(&group->curve, k);
    } else {
        work->report->calibrated = false;
    }
    size_t chosen = (size_t)fmax(fmin(effort, (double)lists), 1);
    work->report->effort = LDX_MAX(work->report->effort, chosen);
    return chosen;
}

/* A filter that passes one row in n needs n times the lists to meet as many rows. The caller closes
 * the plan's sources, also after a failure. */
static ldx_status plan_walk(ldx_context *ctx, search *work, ldx_ivf_group *group) {
    size_t lists = group->model->model.shape.lists, effort = choose_effort(work, group);
    ldx_walk_plan *plan = &work->plan;
    *plan = (ldx_walk_plan){.group = group, .lists = effort};
    ldx_ivf_group_open(ctx, group, plan->sources);
    work->report->strategy = "probe the nearest lists";
    if (!work->groups->is_filtered)
        return LDX_OK;
    plan->filter = work->request->filter;
    plan->lists = (size_t)fmin(round((double)effort / work->passing), (double)lists);
    if (work->passing >= TESTED_FROM) {
        work->report->strategy = "test the filter during the scan";
        return LDX_OK;
    }
    plan->has_matches = true;
    plan->takes_all = plan->lists == lists;
    plan->rows_wanted = group->entries * effort / lists / 2;
    work->report->strategy = plan->takes_all ? "score only the matching rows" : "widen the probe";
    for (size_t part = 0; part < group->part_count; part++)
        LDX_TRY(ldx_ivf_matches_make(ctx, &group->parts[part], &plan->sources[part], plan->filter,
                                     plan->lists));
    return LDX_OK;
}

static ldx_status search_block(ldx_context *ctx, void *payload, size_t block, size_t worker) {
    (void)worker;
    search *work = payload;
    size_t first = block * work->block_queries;
    ldx_vector_report counts = {0};
    LDX_TRY(ldx_walk(
        ctx, &work->plan,
        work->request->queries + first * work->plan.group->model->model.shape.dimension,
        LDX_MIN(work->request->count - first, work->block_queries), work->best + first, &counts));
    pthread_mutex_lock(&work->report_lock);
    work->report->rows_scanned += counts.rows_scanned;
    work->report->rows_rescored += counts.rows_rescored;
    pthread_mutex_unlock(&work->report_lock);
    return LDX_OK;
}

static ldx_status search_blocks(ldx_context *ctx, search *work) {
    /* The larger a block, the more queries share each list that is read. */
    size_t queries = work->request->count, threads = ldx_thread_count(ctx);
    size_t block_bytes = LDX_MIN(ldx_working_budget(ctx) / 8 / threads, MOST_BLOCK_BYTES);
    size_t most = LDX_MAX(block_bytes / ldx_walk_query_bytes(&work->plan), 1);
    size_t blocks = ldx_round_up(ldx_divide_up(LDX_MAX(queries, 1), most), threads);
    work->block_queries = LDX_MAX(ldx_divide_up(queries, blocks), LEAST_BLOCK_QUERIES);
    return ldx_parallel_for(ctx, ldx_divide_up(queries, work->block_queries), search_block, work);
}

/* Groups are searched one by one, but on a remote store they should not wait one by one. */
static ldx_status warm_group(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const search *all = payload;
    ldx_ivf_group *group = &all->groups->items[item];
    ldx_vector_report unused = {0};
    search work = {.request = all->request,
                   .best = all->best,
                   .groups = all->groups,
                   .passing = all->passing,
                   .report = &unused};
    ldx_status status = plan_walk(ctx, &work, group);
    work.plan.only_warms = true;
    if (status == LDX_OK && ldx_ivf_is_cold(group, work.plan.sources))
        status = ldx_walk(ctx, &work.plan, work.request->queries, 1, work.best, &unused);
    ldx_ivf_group_close(group, work.plan.sources);
    return status;
}

static ldx_status search_groups(ldx_context *ctx, search *work) {
    const ldx_ivf_groups *groups = work->groups;
    work->report->calibrated = groups->count > 0;
    work->passing = fmin((double)LDX_MAX(groups->rows, 1) / (double)LDX_MAX(groups->entries, 1), 1);
    if (groups->count > 1 && ldx_store_is_remote(groups->items->store))
        LDX_TRY(ldx_parallel_waits(ctx, groups->count, warm_group, work));
    for (ldx_ivf_group *group = groups->items; group < groups->items + groups->count; group++) {
        ldx_status status = plan_walk(ctx, work, group);
        if (status == LDX_OK)
            status = search_blocks(ctx, work);
        ldx_ivf_group_close(group, work->plan.sources);
        LDX_TRY(status);
    }
    return LDX_OK;
}

ldx_status ldx_ivf_search(ldx_context *ctx, const ldx_mapped_index *segments, size_t count,
                          const ldx_vector_request *request, ldx_top_k *best,
                          ldx_vector_report *report) {
    ldx_ivf_groups *groups;
    ldx_status status = ldx_ivf_groups_get(ctx, segments, count, request->scope, &groups);
    search work = {.request = request,
                   .best = best,
                   .groups = groups,
                   .report = report,
                   .report_lock = PTHREAD_MUTEX_INITIALIZER};
    if (status == LDX_OK)
        status = search_groups(ctx, &work);
    ldx_cached_drop(groups);
    return status;
}
