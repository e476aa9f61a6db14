/* Tells AddressSanitizer which bytes of a block nobody may touch. It costs other builds nothing. */
#ifndef LDX_BASE_SANITIZER_H
#define LDX_BASE_SANITIZER_H

#include <stdint.h>

#ifndef __has_feature
#define __has_feature(feature) 0 /* NOLINT: Clang's way to name a sanitizer */
#endif

#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define LDX_CHECKS_ADDRESSES 1
#define LDX_FORBID(bytes, size) __asan_poison_memory_region(bytes, size)
#define LDX_ALLOW(bytes, size) __asan_unpoison_memory_region(bytes, size)
#define LDX_UNCHECKED __attribute__((no_sanitize_address, noinline, unused))
#else
#define LDX_CHECKS_ADDRESSES 0
#define LDX_FORBID(bytes, size) ((void)(bytes), (void)(size))
#define LDX_ALLOW(bytes, size) ((void)(bytes), (void)(size))
#define LDX_UNCHECKED inline
#endif

/* The one load that may pass the end of a block from ldx_alloc, into its margin. */
static LDX_UNCHECKED uint64_t ldx_load_word(const uint8_t *bytes) {
    uint64_t word;
    __builtin_memcpy(&word, bytes, sizeof word);
    return word;
}

#endif
