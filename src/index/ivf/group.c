/* Joined lists stay warm only while their segments are the same. So a group's large segments, which
 * seldom change, are one part, and the small ones that upkeep adds and merges are another.
 *
 * A filter that picks a few segments of many, such as one partition's, has each as a part of its
 * own. However many filters there are, a segment's rows are then cached at most twice. */
#include "index/ivf/group.h"

#include "base/memory.h"
#include "base/pool.h"
#include "index/ivf/matches.h"

enum { SMALL_BELOW_ONE_IN = 8, FEW_BELOW_ONE_IN = 4 };

static void release_groups(ldx_cached *cached) {
    ldx_ivf_groups *groups = (ldx_ivf_groups *)cached;
    for (ldx_ivf_group *group = groups->items; group < groups->items + groups->count; group++) {
        ldx_ivf_search_model_release(group->model);
        for (size_t at = 0; at < group->part_count; at++) {
            ldx_ivf_lists_release(group->parts[at].lists);
            ldx_free(group->parts[at].matches);
        }
    }
    ldx_free(groups->items);
}

typedef bool (*member_test)(const ldx_mapped_index *member, const ldx_mapped_index *sample);

static bool has_model_of(const ldx_mapped_index *member, const ldx_mapped_index *sample) {
    return ldx_ivf_share_model(sample->index, member->index);
}

static bool is_large_beside(const ldx_mapped_index *member, const ldx_mapped_index *sample) {
    return member->index->entries * SMALL_BELOW_ONE_IN >= sample->index->entries;
}

static bool has_rows(const ldx_mapped_index *member, const ldx_mapped_index *sample) {
    (void)sample;
    return member->rows > 0;
}

/* Moves up to `most` members that pass to the front, in order, and counts them. */
static size_t take(ldx_mapped_index *members, size_t count, size_t most, member_test passes,
                   ldx_mapped_index sample) {
    size_t taken = 0;
    for (size_t at = 0; at < count && taken < most; at++) {
        ldx_mapped_index member = members[at];
        if (!passes(&member, &sample))
            continue;
        memmove(members + taken + 1, members + taken, (at - taken) * sizeof member);
        members[taken++] = member;
    }
    return taken;
}

/* What is settled before any file is read. */
typedef struct outline {
    ldx_mapped_index *members;
    size_t count;
    size_t part_count;
    ldx_range parts[LDX_IVF_MOST_PARTS]; /* of `members` */
} outline;

static void add_part(outline *group, size_t first, size_t count) {
    uint64_t rows = 0;
    for (size_t at = first; at < first + count; at++)
        rows += group->members[at].rows;
    if (rows > 0)
        group->parts[group->part_count++] = (ldx_range){first, count};
}

static void choose_parts(outline *group) {
    ldx_mapped_index *members = group->members, largest = members[0];
    uint64_t entries = 0, wanted_entries = 0;
    size_t wanted = 0;
    for (size_t at = 0; at < group->count; at++) {
        largest = members[at].index->entries > largest.index->entries ? members[at] : largest;
        entries += members[at].index->entries;
        wanted += members[at].rows > 0;
        wanted_entries += members[at].rows > 0 ? members[at].index->entries : 0;
    }
    if (wanted <= LDX_IVF_MOST_PARTS && wanted_entries * FEW_BELOW_ONE_IN <= entries) {
        group->count = take(members, group->count, wanted, has_rows, largest);
        for (size_t at = 0; at < wanted; at++)
            add_part(group, at, 1);
        return;
    }
    size_t large = take(members, group->count, group->count, is_large_beside, largest);
    add_part(group, 0, large);
    add_part(group, large, group->count - large);
}

typedef struct grouping {
    ldx_ivf_groups *groups;
    ldx_buffer outlines;
} grouping;

static ldx_status open_group(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const grouping *work = payload;
    const outline *planned = LDX_BUFFER_ITEMS(&work->outlines, outline) + item;
    ldx_ivf_group *group = &work->groups->items[item];
    LDX_TRY(ldx_ivf_search_model_get(ctx, planned->members, planned->count, &group->model));
    group->store = ((const ldx_ivf_segment *)planned->members->index)->file->store;
    for (; group->part_count < planned->part_count; group->part_count++) {
        ldx_ivf_part *part = &group->parts[group->part_count];
        ldx_range members = planned->parts[group->part_count];
        part->members = planned->members + members.first;
        LDX_TRY(ldx_ivf_lists_get(ctx, &group->model->coder, part->members, members.count,
                                  &part->lists));
        group->entries += part->lists->entries;
        for (size_t at = 0; at < members.count; at++)
            group->rows += part->members[at].rows;
    }
    return LDX_OK;
}

static ldx_status outline_groups(ldx_context *ctx, ldx_mapped_index *members, size_t count,
                                 ldx_buffer *outlines) {
    for (size_t first = 0, taken; first < count; first += taken) {
        taken =
            take(members + first, count - first, LDX_IVF_MOST_JOINED, has_model_of, members[first]);
        outline group = {.members = members + first, .count = taken};
        choose_parts(&group);
        if (group.part_count > 0)
            LDX_TRY(ldx_buffer_append(ctx, outlines, &group, sizeof group));
    }
    return LDX_OK;
}

static void sum_up(ldx_ivf_groups *groups) {
    size_t matches_bytes = 0;
    for (const ldx_ivf_group *group = groups->items; group < groups->items + groups->count;
         group++) {
        groups->entries += group->entries;
        groups->rows += group->rows;
        for (const ldx_ivf_part *part = group->parts; part < group->parts + group->part_count;
             part++) {
            matches_bytes += ldx_ivf_matches_bytes(part->lists, group->model->model.shape.lists);
            for (size_t at = 0; at < part->lists->member_count; at++)
                groups->is_filtered |= part->members[at].rows < part->members[at].ids->rows;
        }
    }
    groups->cached.bytes +=
        groups->count * sizeof *groups->items + (groups->is_filtered ? matches_bytes : 0);
}

ldx_status ldx_ivf_groups_get(ldx_context *ctx, const ldx_mapped_index *segments, size_t count,
                              ldx_cache_owner *scope, ldx_ivf_groups **found) {
    uint64_t key = segments->index->cache.serial;
    *found = ldx_cache_find(scope, LDX_CACHE_KEY(key));
    if (*found)
        return LDX_OK;
    ldx_ivf_groups *groups = *found = ldx_cached_new(ctx, sizeof *groups + count * sizeof *segments,
                                                     LDX_CACHE_KEY(key), release_groups);
    if (!groups)
        return LDX_NO_MEMORY;
    groups->members = (ldx_mapped_index *)(void *)(groups + 1);
    size_t filled = 0;
    for (size_t at = 0; at < count; at++)
        if (segments[at].index->entries > 0)
            groups->members[filled++] = segments[at];
    grouping work = {.groups = groups};
    ldx_status status = outline_groups(ctx, groups->members, filled, &work.outlines);
    size_t group_count = LDX_BUFFER_COUNT(&work.outlines, outline);
    if (status == LDX_OK &&
        !(groups->items = ldx_alloc_zeroed(ctx, group_count, sizeof *groups->items)))
        status = LDX_NO_MEMORY;
    if (status == LDX_OK) {
        const ldx_store *store = ((const ldx_ivf_segment *)segments->index)->file->store;
        groups->count = group_count;
        status = ldx_store_loop(store, ldx_serial_for)(ctx, group_count, open_group, &work);
    }
    ldx_buffer_release(&work.outlines);
    LDX_TRY(status);
    sum_up(groups);
    *found = ldx_cache_add(scope, groups);
    return LDX_OK;
}

void ldx_ivf_group_open(const ldx_context *ctx, const ldx_ivf_group *group,
                        ldx_list_source *sources) {
    for (size_t part = 0; part < group->part_count; part++) {
        sources[part] = (ldx_list_source){.lists = group->parts[part].lists,
                                          .members = group->parts[part].members,
                                          .coder = &group->model->coder};
        ldx_list_source_open(ctx, &sources[part]);
    }
}

void ldx_ivf_group_close(const ldx_ivf_group *group, ldx_list_source *sources) {
    for (size_t part = 0; part < group->part_count; part++)
        ldx_list_source_close(&sources[part]);
}
