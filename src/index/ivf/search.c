#include "index/ivf/search.h"

#include "base/pool.h"
#include "index/ivf/walk.h"
#include "index/ivf/warm.h"

enum {
    MOST_BLOCK_BYTES = 16 << 20,
    /* So large a batch comes with near queries together, which share lists even in a small block.
     */
    ORDERED_FROM_QUERIES = 8192,
    ORDERED_BLOCK_BYTES = 3 << 20,
    LEAST_BLOCK_QUERIES = 4,
    FEW_MATCHES = 400 /* scoring them all costs less than finding the near ones */
};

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
    uint64_t lists_probed; /* in that group, by all queries */
} search;

/* A filter that passes one row in n needs n times the lists to meet as many rows. */
static void plan_fixed_width(const search *work, ldx_walk_plan *plan) {
    size_t lists = plan->group->model->model.shape.lists;
    size_t effort = plan->lists = LDX_MIN(work->request->effort, lists);
    if (plan->filter)
        plan->lists = (size_t)fmin(round((double)effort / work->passing), (double)lists);
    plan->takes_all = plan->has_matches && plan->lists == lists;
    plan->rows_wanted = plan->has_matches ? plan->group->entries * effort / lists / 2 : 0;
}

/* The caller closes the plan's sources, also after a failure. */
static ldx_status plan_walk(ldx_context *ctx, search *work, ldx_ivf_group *group) {
    const ldx_vector_request *request = work->request;
    ldx_walk_plan *plan = &work->plan;
    bool is_filtered = work->groups->is_filtered;
    *plan = (ldx_walk_plan){.group = group,
                            .filter = is_filtered ? request->filter : NULL,
                            .has_matches = is_filtered && work->passing < TESTED_FROM,
                            .recall = ldx_recall_to_search_for(
                                request->recall, group->parts->members->index, work->best->k)};
    ldx_ivf_group_open(ctx, group, plan->sources);
    if (request->effort > 0)
        plan_fixed_width(work, plan);
    else
        plan->takes_all = request->recall >= 1 || (plan->has_matches && group->rows <= FEW_MATCHES);
    work->report->strategy = !is_filtered         ? "probe the nearest lists"
                             : !plan->has_matches ? "test the filter during the scan"
                             : plan->takes_all    ? "score only the matching rows"
                                                  : "widen the probe";
    size_t lists = group->model->model.shape.lists;
    size_t likely = plan->takes_all ? lists
                    : plan->lists
                        ? plan->lists
                        : (size_t)fmin(2 * sqrt((double)lists / work->passing), (double)lists);
    for (size_t part = 0; plan->has_matches && part < group->part_count; part++) {
        if (ldx_ivf_matches_want_all_lists(&group->parts[part], &plan->sources[part], likely))
            LDX_TRY(ldx_ivf_read_ahead(ctx, group, plan->sources, NULL, lists));
        LDX_TRY(ldx_ivf_matches_make(ctx, &group->parts[part], &plan->sources[part], plan->filter,
                                     likely));
    }
    return LDX_OK;
}

static ldx_status search_block(ldx_context *ctx, void *payload, size_t block, size_t worker) {
    (void)worker;
    search *work = payload;
    size_t first = block * work->block_queries;
    ldx_vector_report counts = {0};
    LDX_TRY(ldx_walk(ctx, &work->plan,
                     work->request->queries +
                         first * ldx_ivf_vector_length(&work->plan.group->model->model.shape),
                     LDX_MIN(work->request->count - first, work->block_queries), work->best + first,
                     &counts));
    pthread_mutex_lock(&work->report_lock);
    work->lists_probed += counts.effort;
    work->report->rows_scanned += counts.rows_scanned;
    work->report->rows_rescored += counts.rows_rescored;
    pthread_mutex_unlock(&work->report_lock);
    return LDX_OK;
}

static ldx_status search_blocks(ldx_context *ctx, search *work) {
    /* The larger a block, the more queries share each list that is read. */
    size_t queries = work->request->count, threads = ldx_thread_count(ctx);
    size_t room = ldx_working_budget(ctx) / 8 / threads, k = work->best->k;
    bool stays_cached = true;
    for (size_t part = 0; part < work->plan.group->part_count; part++)
        stays_cached &= work->plan.sources[part].all != NULL;
    size_t block_bytes =
        queries >= ORDERED_FROM_QUERIES && stays_cached ? ORDERED_BLOCK_BYTES : MOST_BLOCK_BYTES;
    size_t most = LDX_MAX(LDX_MIN(block_bytes / ldx_walk_query_bytes(&work->plan, k),
                                  room / ldx_walk_most_query_bytes(&work->plan, k)),
                          1);
    size_t blocks = ldx_round_up(ldx_divide_up(LDX_MAX(queries, 1), most), threads);
    work->block_queries = LDX_MAX(ldx_divide_up(queries, blocks), LEAST_BLOCK_QUERIES);
    work->lists_probed = 0;
    LDX_TRY(ldx_parallel_for(ctx, ldx_divide_up(queries, work->block_queries), search_block, work));
    uint64_t lists = work->plan.group->model->model.shape.lists;
    uint64_t effort = work->request->effort
                          ? LDX_MIN(work->request->effort, lists)
                          : ldx_divide_up(work->lists_probed, LDX_MAX(queries, 1));
    work->report->effort = LDX_MAX(work->report->effort, effort);
    return LDX_OK;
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
    work->passing = fmin((double)LDX_MAX(groups->rows, 1) / (double)LDX_MAX(groups->entries, 1), 1);
    if (groups->count > 1 && ldx_store_reads_wait(ctx, groups->items->store))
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
