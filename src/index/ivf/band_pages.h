/* Where a run keeps its records. Each page takes those of one band of lists, so that its memory
 * can go back to the system when the band has been written, and serve for the file's next pages. */
#ifndef LDX_INDEX_IVF_BAND_PAGES_H
#define LDX_INDEX_IVF_BAND_PAGES_H

#include "base/context.h"

enum { LDX_MOST_BANDS = 16 };

/* Starts zeroed. */
typedef struct ldx_band_pages {
    uint8_t *block, *first;
    size_t page_bytes, count, used;
    uint8_t *bands; /* of the used pages */
    struct {
        uint8_t *next;
        size_t room;
    } open[LDX_MOST_BANDS];
} ldx_band_pages;

/* How many bands so many bytes may have. Their open pages then waste less than a quarter. */
size_t ldx_band_count(size_t bytes);

LDX_MUST_USE ldx_status ldx_band_pages_init(ldx_context *ctx, ldx_band_pages *pages, size_t bytes,
                                            size_t band_count);
void ldx_band_pages_release(ldx_band_pages *pages);

/* A place for a record, or NULL if the pages are full. */
uint8_t *ldx_band_pages_take(ldx_band_pages *pages, size_t band, size_t size);
void ldx_band_pages_clear(ldx_band_pages *pages);
/* For a band whose records will not be read again. */
void ldx_band_pages_discard(const ldx_band_pages *pages, size_t band);

#endif
