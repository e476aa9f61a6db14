#include "index/ivf/band_pages.h"

#include "base/memory.h"

#include <string.h>

enum { LEAST_PAGES_FOR_A_BAND = 8 };

size_t ldx_band_count(size_t bytes) {
    size_t bands = bytes / LDX_HUGE_PAGE_BYTES / LEAST_PAGES_FOR_A_BAND;
    return LDX_MIN(LDX_MAX(bands, 1), LDX_MOST_BANDS);
}

/* A single band has a single page. */
ldx_status ldx_band_pages_init(ldx_context *ctx, ldx_band_pages *pages, size_t bytes,
                               size_t band_count) {
    const size_t page = LDX_HUGE_PAGE_BYTES;
    uint8_t *block = ldx_alloc(ctx, bytes + bytes / page + 1, 1);
    if (!block)
        return LDX_NO_MEMORY;
    size_t skipped = band_count > 1 ? page - (uintptr_t)block % page : 0;
    size_t page_bytes = band_count > 1 ? page : bytes;
    *pages = (ldx_band_pages){block, block + skipped, page_bytes, (bytes - skipped) / page_bytes,
                              .bands = block + bytes};
    return LDX_OK;
}

void ldx_band_pages_release(ldx_band_pages *pages) {
    ldx_free(pages->block);
    *pages = (ldx_band_pages){0};
}

uint8_t *ldx_band_pages_take(ldx_band_pages *pages, size_t band, size_t size) {
    if (pages->open[band].room < size) {
        if (pages->used == pages->count)
            return NULL;
        pages->open[band].next = pages->first + pages->used * pages->page_bytes;
        pages->open[band].room = pages->page_bytes;
        pages->bands[pages->used++] = (uint8_t)band;
    }
    pages->open[band].room -= size;
    pages->open[band].next += size;
    return pages->open[band].next - size;
}

void ldx_band_pages_clear(ldx_band_pages *pages) {
    pages->used = 0;
    memset(pages->open, 0, sizeof pages->open);
}

void ldx_band_pages_discard(const ldx_band_pages *pages, size_t band) {
    for (size_t at = 0; pages->count > 1 && at < pages->used; at++)
        if (pages->bands[at] == band)
            ldx_discard(pages->first + at * pages->page_bytes, pages->page_bytes);
}
