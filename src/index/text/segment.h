/* An open text segment: its footer and the index of its dictionary, and windows on the rest. */
#ifndef LDX_INDEX_TEXT_SEGMENT_H
#define LDX_INDEX_TEXT_SEGMENT_H

#include "index/kind.h"
#include "index/text/format.h"
#include "index/text/spool.h"

typedef struct ldx_dictionary_block {
    ldx_bytes first_term;
    uint64_t start; /* in the file */
} ldx_dictionary_block;

typedef struct ldx_text_segment {
    ldx_index index;
    ldx_analysis analysis;
    ldx_text_footer footer;
    ldx_reader *reader; /* NULL if its bytes are in `spool` */
    ldx_spool spool;
    ldx_buffer block_index;
    ldx_buffer blocks; /* of ldx_dictionary_block */
} ldx_text_segment;

/* The kind's `open` and `close`. */
LDX_MUST_USE ldx_status ldx_text_segment_open(ldx_context *ctx, const ldx_kind *kind,
                                              const ldx_stored_index *stored, ldx_index **index);
void ldx_text_segment_close(ldx_index *index);
/* Takes over the spool, also after a failure. The caller closes it with ldx_index_close. */
LDX_MUST_USE ldx_status ldx_text_segment_open_spool(ldx_context *ctx, const ldx_kind *kind,
                                                    ldx_spool *spool, ldx_index **index);

ldx_range ldx_text_section_of(const ldx_text_segment *segment, ldx_text_section section);
/* Returns LDX_BAD_DATA. */
ldx_status ldx_text_fail_damaged(ldx_context *ctx, const ldx_text_segment *segment,
                                 const char *what);
/* Of ids that it has: one more than each row's number of terms, or 0 for no value. */
LDX_MUST_USE ldx_status ldx_text_read_lengths(ldx_context *ctx, const ldx_text_segment *segment,
                                              ldx_range ids, uint32_t *lengths);

/* More than the largest page or dictionary entry, and 8 bytes. */
enum { LDX_WINDOW_REACH = 1088 };

/* Reads a range of the file a chunk at a time. Starts zeroed but for the inputs. */
typedef struct ldx_text_window {
    ldx_text_segment *segment;
    ldx_range range;
    bool is_cached; /* its chunks are kept for later windows on the same range */

    struct ldx_text_chunk *chunk;
    ldx_range held;
    const uint8_t *bytes;
} ldx_text_window;

LDX_MUST_USE ldx_status ldx_text_window_move(ldx_context *ctx, ldx_text_window *window,
                                             uint64_t offset);
void ldx_text_window_release(ldx_text_window *window);

/* Gives LDX_WINDOW_REACH bytes from `offset` on, with zeros past the range, which last until the
 * next call. An offset outside the range is damage. */
static inline LDX_MUST_USE ldx_status ldx_text_window_at(ldx_context *ctx, ldx_text_window *window,
                                                         uint64_t offset, const uint8_t **bytes) {
    if (offset - window->held.first >= window->held.count)
        LDX_TRY(ldx_text_window_move(ctx, window, offset));
    *bytes = window->bytes + (offset - window->held.first);
    return LDX_OK;
}

#endif
