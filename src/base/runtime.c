#include "base/runtime.h"

#include "base/cache.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/spelling.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    MAX_THREADS = 1024,
    /* Code, stacks, table metadata and the allocator's slack. */
    PROCESS_BYTES = 24 << 20,
    /* libcurl and its libraries, its buffers, the waiting threads, and two parts of an upload. */
    NETWORK_BYTES = 36 << 20,
    /* Transfers get a quarter of the rest, up to this. */
    MOST_TRANSFER_BYTES = 384 << 20
};

static ldx_status choose_temp_dir(ldx_context *ctx, const ldx_options *options, char **temp_dir) {
    const char *folder = ldx_options_get(options, "temp_dir");
    struct stat info = {0};
    if (folder && stat(folder, &info) != 0 && errno != ENOENT && errno != ENOTDIR)
        return ldx_fail_errno(ctx, "cannot use temp_dir '%s'", folder);
    if (folder && !S_ISDIR(info.st_mode))
        return ldx_fail(ctx, LDX_INVALID, "temp_dir '%s' is not a folder", folder);
    if (!folder)
        folder = getenv("TMPDIR");
    *temp_dir = ldx_strdup(ctx, folder && *folder ? folder : "/tmp");
    return *temp_dir ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status start(ldx_context *ctx, const ldx_options *options, ldx_runtime *runtime) {
    uint64_t threads = ldx_usable_cores(""), memory = ldx_usable_memory("") / 2;
    LDX_TRY(ldx_options_integer(ctx, options, "threads", 1, MAX_THREADS, &threads));
    LDX_TRY(ldx_options_size(ctx, options, "memory", &memory));
    if (memory == 0)
        return ldx_fail(ctx, LDX_INVALID, "memory is 0; give a size such as 512M or 2G");
    LDX_TRY(choose_temp_dir(ctx, options, &runtime->temp_dir));
    LDX_TRY(ldx_options_copy(ctx, &runtime->storage, options, LDX_STORAGE_PREFIX));
    LDX_TRY(ldx_options_flag(ctx, options, LDX_FLAGS_OPTION, &runtime->spells_flags));
    runtime->threads = threads;
    runtime->memory_budget = memory;
    if (options)
        runtime->callbacks = options->callbacks;
    runtime->usage = ldx_memory_usage_new();
    runtime->cache = ldx_cache_new(ctx, runtime);
    runtime->pool = ldx_pool_new(ctx, threads);
    runtime->waiting_pool = ldx_pool_new(ctx, LDX_WAITING_THREADS);
    return runtime->usage && runtime->cache && runtime->pool && runtime->waiting_pool
               ? LDX_OK
               : ldx_fail_no_memory(ctx);
}

ldx_status ldx_runtime_open(ldx_context *ctx, const ldx_options *options, ldx_runtime **runtime) {
    *runtime = LDX_NEW(ctx, ldx_runtime);
    ldx_status status = *runtime ? start(ctx, options, *runtime) : LDX_NO_MEMORY;
    if (status != LDX_OK) {
        ldx_runtime_close(*runtime);
        *runtime = NULL;
    }
    return status;
}

void ldx_runtime_close(ldx_runtime *runtime) {
    if (!runtime)
        return;
    ldx_pool_free(runtime->pool);
    ldx_pool_free(runtime->waiting_pool);
    ldx_network *network = runtime->network;
    if (network)
        network->close(network);
    ldx_cache_free(runtime->cache);
    ldx_options_release(&runtime->storage);
    ldx_memory_usage_release(runtime->usage);
    ldx_free(runtime->temp_dir);
    ldx_free(runtime);
}

size_t ldx_thread_count(const ldx_context *ctx) { return ctx->runtime ? ctx->runtime->threads : 1; }

static size_t less(size_t bytes, size_t taken) { return bytes > taken ? bytes - taken : 0; }

static bool uses_network(const ldx_context *ctx) { return ctx->runtime && ctx->runtime->network; }

size_t ldx_working_budget(const ldx_context *ctx) {
    size_t budget = less(ctx->runtime ? ctx->runtime->memory_budget : SIZE_MAX / 2, PROCESS_BYTES);
    return uses_network(ctx) ? less(budget, NETWORK_BYTES + ldx_transfer_budget(ctx->runtime))
                             : budget;
}

size_t ldx_budget_for_working(const ldx_context *ctx, size_t working) {
    size_t network = NETWORK_BYTES + LDX_MIN(ldx_divide_up(working, 3), MOST_TRANSFER_BYTES);
    return working + PROCESS_BYTES + (uses_network(ctx) ? network : 0);
}

size_t ldx_cache_budget(const ldx_context *ctx) { return ldx_working_budget(ctx) / 4 * 3; }

size_t ldx_transfer_budget(const ldx_runtime *runtime) {
    size_t quarter = less(runtime->memory_budget, PROCESS_BYTES + NETWORK_BYTES) / 4;
    return LDX_MIN(quarter, MOST_TRANSFER_BYTES);
}

size_t ldx_transfer_reserve(ldx_runtime *runtime, size_t most, size_t size, size_t spared) {
    size_t taken = atomic_load(&runtime->transfer_bytes), count;
    do
        count = LDX_MIN(less(ldx_transfer_budget(runtime), taken + spared) / size, most);
    while (!atomic_compare_exchange_weak(&runtime->transfer_bytes, &taken, taken + count * size));
    return count;
}

void ldx_transfer_return(ldx_runtime *runtime, size_t size) {
    atomic_fetch_sub(&runtime->transfer_bytes, size);
}
