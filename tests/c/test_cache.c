/* The session's cache, and the machine's limits from which its budget comes. */
#include "base/cache.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/runtime.h"
#include "store/store.h"
#include "support/testing.h"

#include <stdio.h>
#include <string.h>

enum { ENTRIES_THAT_FIT = 100 };

/* Whether it was a hit. A miss adds the entry. */
static bool use(ldx_context *ctx, ldx_cache_owner *owner, uint64_t key) {
    ldx_cached *entry = ldx_cache_find(owner, LDX_CACHE_KEY(key));
    bool is_hit = entry != NULL;
    if (!is_hit) {
        entry = ldx_cached_new(ctx, sizeof *entry, LDX_CACHE_KEY(key), NULL);
        entry->bytes = ldx_cache_budget(ctx) / ENTRIES_THAT_FIT;
        entry = ldx_cache_add(owner, entry);
    }
    ldx_cached_drop(entry);
    return is_hit;
}

static size_t use_all(ldx_context *ctx, ldx_cache_owner *owner, uint64_t first, size_t count) {
    size_t hits = 0;
    for (size_t at = 0; at < count; at++)
        hits += use(ctx, owner, first + at);
    return hits;
}

static void a_scan_does_not_flush_what_is_hot_and_a_new_hot_set_replaces_it(void **state) {
    ldx_context *ctx = testing_context(state);
    ldx_cache_owner owner;
    ldx_cache_owner_init(ctx, &owner);
    for (int round = 0; round < 3; round++)
        use_all(ctx, &owner, 0, 60);
    assert_int_equal(use_all(ctx, &owner, 1000, 5000), 0);
    assert_int_equal(use_all(ctx, &owner, 0, 60), 60);
    for (int round = 0; round < 6; round++)
        use_all(ctx, &owner, 100, 80);
    assert_int_equal(use_all(ctx, &owner, 100, 80), 80);
    ldx_cache_stats stats = ldx_cache_read_stats(ctx->runtime->cache);
    assert_true(stats.bytes <= ldx_cache_budget(ctx) && stats.evictions >= 5000 - ENTRIES_THAT_FIT);
    ldx_cache_owner_release(&owner);
    assert_int_equal(ldx_cache_read_stats(ctx->runtime->cache).bytes, 0);
}

static void an_entry_in_use_stays_and_owners_share_nothing(void **state) {
    ldx_context *ctx = testing_context(state);
    ldx_cache_owner owner, other;
    ldx_cache_owner_init(ctx, &owner);
    ldx_cache_owner_init(ctx, &other);
    uint64_t key = 7;
    use(ctx, &owner, key);
    assert_false(ldx_cache_contains(&other, LDX_CACHE_KEY(key)));
    ldx_cached *pinned = ldx_cache_find(&owner, LDX_CACHE_KEY(key));
    ldx_cache_make_room(ctx->runtime->cache, SIZE_MAX / 4);
    assert_true(ldx_cache_contains(&owner, LDX_CACHE_KEY(key)));
    ldx_cached_drop(pinned);
    ldx_cache_make_room(ctx->runtime->cache, SIZE_MAX / 4);
    assert_false(ldx_cache_contains(&owner, LDX_CACHE_KEY(key)));
    ldx_cache_owner_release(&owner);
    ldx_cache_owner_release(&other);
}

static void put(void **state, const char *name, const char *text) {
    ldx_context *ctx = testing_context(state);
    ldx_store *store;
    char *path, *uri = ldx_format(ctx, "%s/%s", testing_folder(state), name);
    assert_ok(ldx_store_open(ctx, uri, &store, &path));
    assert_ok(ldx_store_put(ctx, store, path, (ldx_bytes){(const uint8_t *)text, strlen(text)}));
    ldx_store_close(store);
    ldx_free(path);
    ldx_free(uri);
}

static void limits_of_cgroups_version_2_count_also_on_a_parent(void **state) {
    put(state, "proc/self/cgroup", "0::/pod/app\n");
    put(state, "sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
    put(state, "sys/fs/cgroup/pod/app/memory.max", "max\n");
    assert_true(ldx_usable_memory(testing_folder(state)) > 1 << 27);
    put(state, "sys/fs/cgroup/pod/cpu.max", "50000 100000\n");
    put(state, "sys/fs/cgroup/pod/memory.max", "134217728\n");
    assert_int_equal(ldx_usable_cores(testing_folder(state)), 1);
    assert_int_equal(ldx_usable_memory(testing_folder(state)), 1 << 27);
}

static void limits_of_cgroups_version_1_count(void **state) {
    put(state, "proc/self/cgroup", "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a\n");
    put(state, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
    put(state, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put(state, "sys/fs/cgroup/memory/memory.limit_in_bytes", "134217728\n");
    assert_int_equal(ldx_usable_cores(testing_folder(state)), 1);
    assert_int_equal(ldx_usable_memory(testing_folder(state)), 1 << 27);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TESTING_CASE(a_scan_does_not_flush_what_is_hot_and_a_new_hot_set_replaces_it),
        TESTING_CASE(an_entry_in_use_stays_and_owners_share_nothing),
        TESTING_CASE(limits_of_cgroups_version_2_count_also_on_a_parent),
        TESTING_CASE(limits_of_cgroups_version_1_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
