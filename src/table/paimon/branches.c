/* Tables that stock readers put together from two branches. With scan.fallback-branch they take the
 * partitions that the main branch lacks from the other one, and with scan.primary-branch every
 * partition that the other one has. Each branch hands out row ids of its own, so such a table is
 * read only while the other branch adds nothing. */
#include "base/memory.h"
#include "table/paimon/table.h"

#include <stdlib.h>

static int compare_hashes(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* Whether one of `files` lies in a partition that the table has no file in. */
static ldx_status find_new_partition(ldx_context *ctx, const ldx_paimon_table *table,
                                     const ldx_buffer *files, bool *found) {
    size_t count = LDX_BUFFER_COUNT(&table->files.items, ldx_paimon_file);
    uint64_t *hashes = ldx_alloc_zeroed(ctx, count + 1, sizeof *hashes);
    if (!hashes)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < count; i++)
        hashes[i] = LDX_BUFFER_ITEMS(&table->files.items, ldx_paimon_file)[i].partition_hash;
    qsort(hashes, count, sizeof *hashes, compare_hashes);
    *found = false;
    for (size_t i = 0; !*found && i < LDX_BUFFER_COUNT(files, ldx_paimon_file); i++)
        *found = !bsearch(&LDX_BUFFER_ITEMS(files, ldx_paimon_file)[i].partition_hash, hashes,
                          count, sizeof *hashes, compare_hashes);
    ldx_free(hashes);
    return LDX_OK;
}

/* A branch has its own snapshots and schemas, and shares the table's manifests. */
static ldx_status check_branch(ldx_context *ctx, const ldx_paimon_table *table, const char *option,
                               bool takes_precedence) {
    const char *name = ldx_paimon_option(&table->schemas.items[table->schemas.count - 1], option);
    if (!name || !*name)
        return LDX_OK;
    char *path = ldx_format(ctx, "%s/branch/branch-%s", table->base.path, name);
    ldx_snapshot branch = {.store = table->base.store, .path = path};
    ldx_paimon_commit commit = {0};
    ldx_paimon_schemas schemas = {0};
    ldx_paimon_files files = {0};
    int64_t newest = 0;
    ldx_status status = path ? ldx_paimon_newest_id(ctx, &branch, &newest) : LDX_NO_MEMORY;
    if (status != LDX_OK || newest == 0)
        goto done;
    status = ldx_paimon_commit_by_id(ctx, &branch, newest, &commit);
    if (status == LDX_OK)
        status = ldx_paimon_schemas_read(ctx, &branch, commit.schema_id, &schemas);
    if (status == LDX_OK)
        status = ldx_paimon_files_read_live(ctx, &table->base, &schemas, &commit, NULL, &files);
    bool adds_rows = files.items.size > 0;
    if (status == LDX_OK && !takes_precedence)
        status = find_new_partition(ctx, table, &files.items, &adds_rows);
    if (status == LDX_OK && adds_rows)
        status = ldx_fail(ctx, LDX_UNSUPPORTED,
                          "%s sets %s, so some of its partitions are those of the branch '%s', "
                          "and lakedex reads only the main branch; move them to the main branch, "
                          "or remove the option",
                          table->base.path, option, name);
done:
    ldx_paimon_files_release(&files);
    ldx_paimon_schemas_release(&schemas);
    ldx_paimon_commit_release(&commit);
    ldx_free(path);
    return status;
}

ldx_status ldx_paimon_check_branches(ldx_context *ctx, const ldx_paimon_table *table) {
    LDX_TRY(check_branch(ctx, table, "scan.fallback-branch", false));
    return check_branch(ctx, table, "scan.primary-branch", true);
}
