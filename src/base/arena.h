/* Many small blocks that are released together. Starts zeroed; not for two threads at once. All
 * results are zero-filled and aligned to 16 bytes, or NULL as from ldx_alloc. */
#ifndef LDX_BASE_ARENA_H
#define LDX_BASE_ARENA_H

#include "base/context.h"

typedef struct ldx_arena {
    struct ldx_arena_block *blocks;
    char *next;
    size_t left;
} ldx_arena;

void *ldx_arena_alloc(ldx_context *ctx, ldx_arena *arena, size_t count, size_t size);
/* Aligned to 64 bytes, in a block of its own. */
void *ldx_arena_alloc_aligned(ldx_context *ctx, ldx_arena *arena, size_t count, size_t size);
/* The copy ends in an added NUL, so it serves for text too. */
void *ldx_arena_copy(ldx_context *ctx, ldx_arena *arena, const void *bytes, size_t size);
char *ldx_arena_strdup(ldx_context *ctx, ldx_arena *arena, const char *text);
LDX_PRINTF(3) char *ldx_arena_format(ldx_context *ctx, ldx_arena *arena, const char *format, ...);
void ldx_arena_release(ldx_arena *arena);

#endif
