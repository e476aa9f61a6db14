#include "base/memory.h"

#include "base/cache.h"
#include "base/runtime.h"
#include "base/sanitizer.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 64, READABLE_TAIL = 64, NOTICEABLE_BYTES = 32 << 10 };

/* Blocks from this size up are mapped: they get huge pages, which fault in several times faster,
 * and go back to the system when freed. Sanitizers only see the heap. */
#if LDX_CHECKS_ADDRESSES || defined(__SANITIZE_THREAD__)
#define MAPPED_FROM SIZE_MAX
#else
#define MAPPED_FROM ((size_t)4 << 20)
#endif

/* Lies just before its block. */
typedef struct header {
    void *start;
    size_t size;
    ldx_memory_usage *usage;
} header;

static header *header_of(void *block) {
    LDX_ALLOW((header *)block - 1, sizeof(header));
    return (header *)block - 1;
}

static size_t with_margins(size_t size) {
    return size + ALIGNMENT + sizeof(header) + READABLE_TAIL;
}

ldx_memory_usage *ldx_memory_usage_new(void) {
    ldx_memory_usage *usage = calloc(1, sizeof *usage);
    if (usage)
        atomic_init(&usage->references, 1);
    return usage;
}

void ldx_memory_usage_release(ldx_memory_usage *usage) {
    if (usage && atomic_fetch_sub(&usage->references, 1) == 1)
        free(usage);
}

/* `change` wraps round to subtract. */
static void account(ldx_memory_usage *usage, size_t change) {
    if (!usage)
        return;
    size_t used = atomic_fetch_add_explicit(&usage->used, change, memory_order_relaxed) + change;
    size_t peak = atomic_load_explicit(&usage->peak, memory_order_relaxed);
    while (used > peak && !atomic_compare_exchange_weak(&usage->peak, &peak, used)) {
    }
}

static void *place(void *start, size_t size, ldx_memory_usage *usage) {
    char *block = (char *)start + sizeof(header);
    block += (ALIGNMENT - (uintptr_t)block % ALIGNMENT) % ALIGNMENT;
    *header_of(block) = (header){start, size, usage};
    LDX_FORBID(start, (size_t)(block - (char *)start));
    LDX_FORBID(block + size, (size_t)((char *)start + with_margins(size) - (block + size)));
    return block;
}

static bool total_size(size_t count, size_t size, size_t *total) {
    return !__builtin_mul_overflow(count, size, total) && *total < SIZE_MAX / 2;
}

static void *refuse(ldx_context *ctx) {
    ldx_fail_no_memory(ctx);
    return NULL;
}

static void *map(size_t size) {
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    madvise(start, size, MADV_HUGEPAGE);
    return start;
}

/* So the cache holds only what builds, scans and metadata leave of the budget. */
static void make_room(const ldx_context *ctx, size_t size) {
    if (size >= NOTICEABLE_BYTES && ctx->runtime)
        ldx_cache_make_room(ctx->runtime->cache, size);
}

void *ldx_alloc(ldx_context *ctx, size_t count, size_t size) {
    size_t total;
    if (!total_size(count, size, &total))
        return refuse(ctx);
    make_room(ctx, total);
    void *start = total >= MAPPED_FROM ? map(with_margins(total)) : malloc(with_margins(total));
    if (!start)
        return refuse(ctx);
    ldx_memory_usage *usage = ctx->runtime ? ctx->runtime->usage : NULL;
    if (usage)
        atomic_fetch_add_explicit(&usage->references, 1, memory_order_relaxed);
    account(usage, total);
    return place(start, total, usage);
}

void *ldx_alloc_zeroed(ldx_context *ctx, size_t count, size_t size) {
    void *block = ldx_alloc(ctx, count, size);
    if (block && count * size < MAPPED_FROM)
        memset(block, 0, count * size);
    return block;
}

void *ldx_realloc(ldx_context *ctx, void *block, size_t count, size_t size) {
    size_t total;
    if (!total_size(count, size, &total))
        return refuse(ctx);
    header old = block ? *header_of(block) : (header){0};
    if (old.size >= MAPPED_FROM && total >= MAPPED_FROM) {
        make_room(ctx, total - LDX_MIN(old.size, total));
        void *start =
            mremap(old.start, with_margins(old.size), with_margins(total), MREMAP_MAYMOVE);
        if (start == MAP_FAILED)
            return refuse(ctx);
        account(old.usage, total - old.size);
        return place(start, total, old.usage);
    }
    void *moved = ldx_alloc(ctx, count, size);
    if (moved && block) {
        LDX_ALLOW(block, old.size);
        memcpy(moved, block, LDX_MIN(old.size, total));
        ldx_free(block);
    }
    return moved;
}

void ldx_free(void *block) {
    if (!block)
        return;
    header old = *header_of(block);
    account(old.usage, 0 - old.size);
    ldx_memory_usage_release(old.usage);
    if (old.size >= MAPPED_FROM)
        munmap(old.start, with_margins(old.size));
    else
        free(old.start);
}

void ldx_discard(void *start, size_t size) { madvise(start, size, MADV_DONTNEED); }

char *ldx_strdup(ldx_context *ctx, const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = ldx_alloc(ctx, size, 1);
    return copy ? memcpy(copy, text, size) : NULL;
}

char *ldx_format(ldx_context *ctx, const char *format, ...) {
    ldx_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    ldx_buffer_put_text_list(ctx, &text, format, arguments);
    va_end(arguments);
    return (char *)text.data;
}
