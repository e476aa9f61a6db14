/* All allocation. Blocks are aligned to 64 bytes, may be read (not written) up to 64 bytes past
 * their end by ldx_load_word, and may outlive their session. A failure
 * returns NULL with the error recorded, so the caller returns LDX_NO_MEMORY. */
#ifndef LDX_BASE_MEMORY_H
#define LDX_BASE_MEMORY_H

#include "base/context.h"

#include <stdatomic.h>

/* A session's count of its blocks. */
typedef struct ldx_memory_usage {
    atomic_size_t references; /* one for the session and one for each live block */
    atomic_size_t used;
    atomic_size_t peak;
} ldx_memory_usage;

ldx_memory_usage *ldx_memory_usage_new(void);
void ldx_memory_usage_release(ldx_memory_usage *usage);

void *ldx_alloc(ldx_context *ctx, size_t count, size_t size);
void *ldx_alloc_zeroed(ldx_context *ctx, size_t count, size_t size);
/* Keeps the content. On failure the old block is untouched. */
void *ldx_realloc(ldx_context *ctx, void *block, size_t count, size_t size);
void ldx_free(void *block);
/* Gives the system the memory of part of a block, whose content is lost. Both ends are multiples of
 * LDX_HUGE_PAGE_BYTES. */
enum { LDX_HUGE_PAGE_BYTES = 2 << 20 };
void ldx_discard(void *start, size_t size);
char *ldx_strdup(ldx_context *ctx, const char *text);
LDX_PRINTF(2) char *ldx_format(ldx_context *ctx, const char *format, ...);

#define LDX_NEW(ctx, type) ((type *)ldx_alloc_zeroed(ctx, 1, sizeof(type)))

#endif
