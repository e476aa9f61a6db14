/* Asking for memory ahead of its use. */
#ifndef LDX_SIMD_PREFETCH_H
#define LDX_SIMD_PREFETCH_H

#include <stddef.h>

/* Into the second-level cache, which keeps several times more misses under way than the first. */
static inline void ldx_prefetch_line(const void *at) {
    __builtin_prefetch(at, 0, 2);
    __asm__ volatile(""); /* or GCC drops the calls to a function that only prefetches */
}

/* `size` is above 0. */
static inline void ldx_prefetch(const void *bytes, size_t size) {
    for (size_t at = 0; at < size; at += 64)
        ldx_prefetch_line((const char *)bytes + at);
    ldx_prefetch_line((const char *)bytes + size - 1);
}

#endif
