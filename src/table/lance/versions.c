/* The folder is always listed: latest_version_hint.json may be behind. */
#include "table/lance/versions.h"

#include "base/call.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "store/lookahead.h"

#include <stdlib.h>
#include <string.h>

enum { COUNTDOWN_DIGITS = 20 };
static const char DIGITS[] = "0123456789";

#define MANIFEST_PATH "%s/" LDX_LANCE_VERSIONS "/%" PRIu64 LDX_LANCE_MANIFEST_SUFFIX

static uint64_t number_in_name(const ldx_lance_home *home, uint64_t version) {
    return home->counts_down ? UINT64_MAX - version : version;
}

char *ldx_lance_manifest_path(ldx_context *ctx, const ldx_lance_home *home, int64_t version) {
    return ldx_format(ctx, MANIFEST_PATH, home->root, number_in_name(home, (uint64_t)version));
}

void ldx_lance_expect_manifests(ldx_context *ctx, ldx_store *store, const ldx_lance_home *home,
                                int64_t version) {
    for (uint64_t ahead = 0; ahead < 2; ahead++)
        ldx_store_expect(ctx, store, LDX_ASK_NEXT_FILE, MANIFEST_PATH, home->root,
                         number_in_name(home, (uint64_t)version + ahead));
}

static ldx_status note_manifest(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    ldx_lance_listing *listing = payload;
    size_t digits = strspn(entry->name, DIGITS);
    const char *suffix = entry->name + digits;
    uint64_t number = strtoull(entry->name, NULL, 10);
    uint64_t version = digits == COUNTDOWN_DIGITS ? UINT64_MAX - number : number;
    if (digits == 0 || version == 0 || version >= INT64_MAX)
        return LDX_OK;
    if (ldx_starts_with(suffix, LDX_LANCE_MANIFEST_SUFFIX "-") && entry->size > 0 &&
        (int64_t)version > listing->newest_staged) {
        listing->newest_staged = (int64_t)version;
        listing->staged_nanos = entry->modified_nanos;
    }
    if (strcmp(suffix, LDX_LANCE_MANIFEST_SUFFIX) != 0)
        return LDX_OK;
    if ((int64_t)version > listing->newest) {
        listing->newest = (int64_t)version;
        listing->counts_down = digits == COUNTDOWN_DIGITS;
    }
    return listing->all ? ldx_buffer_append(ctx, listing->all, &version, sizeof version) : LDX_OK;
}

static int compare_versions(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

ldx_status ldx_lance_list_versions(ldx_context *ctx, ldx_store *store, const char *root,
                                   ldx_lance_listing *listing) {
    ldx_buffer *all = listing->all;
    *listing = (ldx_lance_listing){.all = all};
    if (all)
        all->size = 0;
    char *folder = ldx_format(ctx, "%s/" LDX_LANCE_VERSIONS, root);
    ldx_status status =
        folder ? ldx_store_list(ctx, store, folder, note_manifest, listing) : LDX_NO_MEMORY;
    ldx_free(folder);
    if (all && all->size > 0)
        qsort(all->data, LDX_BUFFER_COUNT(all, int64_t), sizeof(int64_t), compare_versions);
    return status;
}

ldx_status ldx_lance_list_committed_versions(ldx_context *ctx, ldx_store *store, const char *root,
                                             ldx_lance_listing *listing) {
    enum { RETRIES = 7, COMMIT_MILLIS = 10000 };
    LDX_TRY(ldx_lance_list_versions(ctx, store, root, listing));
    /* Later ones may be staged meanwhile; they do not make this call's answer old. */
    int64_t staged = listing->newest_staged;
    bool is_recent = listing->staged_nanos / 1000000 > ldx_store_now_millis(store) - COMMIT_MILLIS;
    for (int retry = 0; staged > listing->newest && is_recent && retry < RETRIES; retry++) {
        LDX_TRY(ldx_poll(ctx));
        ldx_clock_sleep(0.02 * (1 << retry));
        LDX_TRY(ldx_lance_list_versions(ctx, store, root, listing));
        staged = LDX_MIN(staged, listing->newest_staged);
    }
    if (staged <= listing->newest)
        return LDX_OK;
    return ldx_fail(ctx, LDX_UNSUPPORTED,
                    "version %" PRId64
                    " of %s is only staged, and an external manifest store knows "
                    "whether it counts; open the table with Lance through that store, which "
                    "completes it, or delete the staged file in " LDX_LANCE_VERSIONS
                    " if its commit failed, or read with --at %" PRId64,
                    staged, root, listing->newest);
}

size_t ldx_lance_versions_below(const ldx_buffer *all, int64_t version) {
    size_t low = 0, high = LDX_BUFFER_COUNT(all, int64_t);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (LDX_BUFFER_ITEMS(all, const int64_t)[middle] < version)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static ldx_status read_tag(ldx_context *ctx, const json_t *tag, const char *path,
                           const ldx_lance_home *home, int64_t *version) {
    json_int_t number;
    LDX_TRY(ldx_json_unpack(ctx, tag, path, "{s:I}", "version", &number));
    const char *branch = json_string_value(json_object_get(tag, "branch"));
    if (branch)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "%s names a version of branch '%s'; open %s/tree/%s at version %lld", path,
                        branch, home->root, branch, (long long)number);
    *version = number;
    return LDX_OK;
}

ldx_status ldx_lance_resolve_version(ldx_context *ctx, const ldx_lance_home *home, const char *at,
                                     bool by_number, int64_t *version) {
    bool is_number = *at && at[strspn(at, DIGITS)] == '\0';
    *version = strtoll(at, NULL, 10);
    if (is_number && by_number)
        return LDX_OK;
    char *path = ldx_format(ctx, "%s/_refs/tags/%s.json", home->root, at);
    if (!path)
        return LDX_NO_MEMORY;
    ldx_buffer text = {0};
    json_t *tag = NULL;
    ldx_status status =
        strchr(at, '/') ? LDX_NOT_FOUND : ldx_store_get(ctx, home->store, path, &text);
    bool has_tag = status != LDX_NOT_FOUND;
    if (!has_tag)
        ldx_fail(ctx, status, "the table %s has no tag '%s'", home->root, at);
    if (status == LDX_OK)
        status = ldx_json_parse(ctx, ldx_buffer_bytes(&text), path, &tag);
    if (status == LDX_OK)
        status = read_tag(ctx, tag, path, home, version);
    json_decref(tag);
    ldx_buffer_release(&text);
    ldx_free(path);
    return is_number && !has_tag ? LDX_OK : status;
}
