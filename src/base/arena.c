/* Small requests share blocks that double in size; a large one gets a block of its own. */
#include "base/arena.h"

#include "base/buffer.h"
#include "base/memory.h"
#include "base/sanitizer.h"

#include <string.h>

enum { LINK_BYTES = 64, OWN_BLOCK_FROM = 4096, FIRST_BLOCK = 512, LARGEST_BLOCK = 32768 };

struct ldx_arena_block {
    struct ldx_arena_block *next;
    size_t shared_size; /* of the newest shared block, from which the next one doubles */
};

static char *add_block(ldx_context *ctx, ldx_arena *arena, size_t size) {
    struct ldx_arena_block *block = ldx_alloc_zeroed(ctx, 1, LINK_BYTES + size);
    if (!block)
        return NULL;
    block->next = arena->blocks;
    block->shared_size = block->next ? block->next->shared_size : FIRST_BLOCK / 2;
    arena->blocks = block;
    return (char *)block + LINK_BYTES;
}

void *ldx_arena_alloc_aligned(ldx_context *ctx, ldx_arena *arena, size_t count, size_t size) {
    size_t total;
    if (!__builtin_mul_overflow(count, size, &total) && total < SIZE_MAX / 4)
        return add_block(ctx, arena, total);
    ldx_fail_no_memory(ctx);
    return NULL;
}

void *ldx_arena_alloc(ldx_context *ctx, ldx_arena *arena, size_t count, size_t size) {
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total >= OWN_BLOCK_FROM)
        return ldx_arena_alloc_aligned(ctx, arena, count, size);
    /* Under the sanitizer, at least one forbidden byte follows each piece. */
    total = ldx_round_up(LDX_MAX(total + LDX_CHECKS_ADDRESSES, 1), 16);
    if (total > arena->left) {
        size_t doubled = arena->blocks ? 2 * arena->blocks->shared_size : FIRST_BLOCK;
        size_t block_size = LDX_MAX(total, LDX_MIN(doubled, LARGEST_BLOCK));
        char *start = add_block(ctx, arena, block_size);
        if (!start)
            return NULL;
        LDX_FORBID(start, block_size);
        arena->next = start;
        arena->left = arena->blocks->shared_size = block_size;
    }
    LDX_ALLOW(arena->next, count * size);
    arena->next += total;
    arena->left -= total;
    return arena->next - total;
}

void *ldx_arena_copy(ldx_context *ctx, ldx_arena *arena, const void *bytes, size_t size) {
    void *copy = ldx_arena_alloc(ctx, arena, size + 1, 1);
    return copy && size > 0 ? memcpy(copy, bytes, size) : copy;
}

char *ldx_arena_strdup(ldx_context *ctx, ldx_arena *arena, const char *text) {
    return ldx_arena_copy(ctx, arena, text, strlen(text));
}

char *ldx_arena_format(ldx_context *ctx, ldx_arena *arena, const char *format, ...) {
    ldx_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    ldx_buffer_put_text_list(ctx, &text, format, arguments);
    va_end(arguments);
    char *copy = text.failed ? NULL : ldx_arena_copy(ctx, arena, text.data, text.size);
    ldx_buffer_release(&text);
    return copy;
}

void ldx_arena_release(ldx_arena *arena) {
    /* The arena may lie inside one of its own blocks. */
    struct ldx_arena_block *block = arena->blocks;
    *arena = (ldx_arena){0};
    while (block) {
        struct ldx_arena_block *next = block->next;
        ldx_free(block);
        block = next;
    }
}
