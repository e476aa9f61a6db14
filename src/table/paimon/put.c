/* Adds a snapshot or schema file under the next number, where stock writers may race for it.
 *
 * lakedex puts the file only if it is absent. Stock writers instead write a temporary file beside
 * it, test that it is absent and rename onto it, so one that tested just before lakedex's put will
 * replace lakedex's file. Its temporary file is there from before the test until that is done.
 * Hence the file is safe once it reads back unchanged after a listing that shows no such file. */
#include "base/call.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "table/paimon/metadata.h"

#include <stdio.h>
#include <string.h>

static const double most_wait_seconds = 10, pause_seconds = 0.02;
/* A temporary file of this age is taken to be a dead writer's. */
static const int64_t abandoned_millis = INT64_C(10) * 60 * 1000;

typedef struct rival_search {
    const char *target; /* the name of the file */
    bool found;
} rival_search;

/* Java and pypaimon write .NAME.UUID.tmp, and paimon-rust NAME.tmp-UUID. */
static ldx_status note_rival(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    (void)ctx;
    rival_search *search = payload;
    const char *name = entry->name + (entry->name[0] == '.');
    search->found |= ldx_starts_with(name, search->target) && name[strlen(search->target)] == '.' &&
                     strstr(name, ".tmp") && !ldx_ends_with(name, ".crc") &&
                     ldx_clock_unix_millis() - entry->modified_nanos / 1000000 < abandoned_millis;
    return LDX_OK;
}

static ldx_status await_rivals(ldx_context *ctx, const ldx_snapshot *table, const char *kind,
                               const char *name) {
    char *folder = ldx_format(ctx, "%s/%s", table->path, kind);
    ldx_status status = folder ? LDX_OK : LDX_NO_MEMORY;
    for (double start = ldx_clock_seconds(); status == LDX_OK; ldx_clock_sleep(pause_seconds)) {
        rival_search search = {.target = ldx_last_name(name)};
        status = ldx_store_list(ctx, table->store, folder, note_rival, &search);
        if (status != LDX_OK || !search.found)
            break;
        if (ldx_clock_seconds() - start > most_wait_seconds)
            status = ldx_fail(ctx, LDX_CONFLICT, "one has a temporary file for it in %s", folder);
    }
    ldx_free(folder);
    return status;
}

/* LDX_CONFLICT if the file has other content. */
static ldx_status read_back(ldx_context *ctx, const ldx_snapshot *table, const char *path,
                            ldx_bytes content) {
    ldx_buffer found = {0};
    ldx_status status = ldx_store_get(ctx, table->store, path, &found);
    if (status == LDX_OK && !ldx_bytes_equal(ldx_buffer_bytes(&found), content))
        status = LDX_CONFLICT;
    ldx_buffer_release(&found);
    return status;
}

/* The file has been put, so nothing here may be cancelled, or fail for any other cause than that a
 * rival replaced it. */
static ldx_status confirm(ldx_context *ctx, const ldx_snapshot *table, const char *kind,
                          const char *name, const char *path, ldx_bytes content) {
    ldx_context aside = ldx_context_for_cleanup(ctx);
    ldx_status waited = await_rivals(&aside, table, kind, name);
    ldx_status found = read_back(&aside, table, path, content);
    if (found == LDX_CONFLICT)
        return ldx_fail(ctx, LDX_CONFLICT, "another writer replaced %s", path);
    if (waited != LDX_OK || found != LDX_OK)
        ldx_warn(ctx, "%s is written, but another writer may replace it (`lakedex info` tells): %s",
                 path, aside.error.message);
    return LDX_OK;
}

ldx_status ldx_paimon_put_numbered(ldx_context *ctx, const ldx_snapshot *table, const char *kind,
                                   const json_t *json, bool must_last, bool *may_be_seen) {
    char name[64];
    snprintf(name, sizeof name, "%s/%s-%" PRId64, kind, kind, ldx_paimon_integer(json, "id", -1));
    char *path = ldx_format(ctx, "%s/%s", table->path, name);
    ldx_buffer text = {0};
    ldx_status status = path ? ldx_json_write(ctx, json, &text) : LDX_NO_MEMORY;
    *may_be_seen = status == LDX_OK;
    if (status != LDX_OK)
        goto done;
    status = ldx_store_put_if_absent(ctx, table->store, path, ldx_buffer_bytes(&text));
    if (status != LDX_OK) {
        /* A put can fail after it took effect, and a repeated one then meets its own file. */
        ldx_context aside = ldx_context_for_cleanup(ctx);
        ldx_status found = read_back(&aside, table, path, ldx_buffer_bytes(&text));
        *may_be_seen = found != LDX_CONFLICT;
        if (found == LDX_OK && (status == LDX_CONFLICT || !must_last))
            status = LDX_OK;
        else if (found == LDX_CONFLICT)
            status = ldx_fail(ctx, LDX_CONFLICT, "another writer put %s first", path);
        else if (status == LDX_CONFLICT)
            status = ldx_fail(ctx, LDX_IO, "%s", aside.error.message);
    }
    if (status == LDX_OK)
        status = confirm(ctx, table, kind, name, path, ldx_buffer_bytes(&text));
done:
    ldx_buffer_release(&text);
    ldx_free(path);
    return status;
}
