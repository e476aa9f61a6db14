#include "simd/variants.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

const ldx_kernel_table *ldx_kernels_at(size_t at) {
    const ldx_kernel_table *tables[3] = {&ldx_scalar_kernels};
#ifdef __x86_64__
    /* Every processor with these two has F16C and POPCNT too. */
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        tables[1] = &ldx_avx2_kernels;
    if (tables[1] && __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512vbmi"))
        tables[2] = &ldx_avx512_kernels;
#elif defined(__aarch64__)
    tables[1] = &ldx_neon_kernels;
#endif
    return at < 3 ? tables[at] : NULL;
}

static const ldx_kernel_table *choose(void) {
    const char *wanted = getenv("LAKEDEX_SIMD");
    size_t at = 0;
    while (ldx_kernels_at(at + 1) && !(wanted && strcmp(wanted, ldx_kernels_at(at)->name) == 0))
        at++;
    return ldx_kernels_at(at);
}

const ldx_kernel_table *ldx_kernels(void) {
    static const ldx_kernel_table *_Atomic chosen;
    const ldx_kernel_table *table = atomic_load_explicit(&chosen, memory_order_relaxed);
    if (!table)
        atomic_store_explicit(&chosen, table = choose(), memory_order_relaxed);
    return table;
}
