/* Goes through a segment's terms in order. */
#ifndef LDX_INDEX_TEXT_DICTIONARY_H
#define LDX_INDEX_TEXT_DICTIONARY_H

#include "index/text/segment.h"

/* Its ranges lie in their sections of the file. */
typedef struct ldx_term_entry {
    uint64_t rows;
    ldx_range postings, places;
} ldx_term_entry;

typedef struct ldx_dictionary_reader {
    ldx_word term;
    ldx_term_entry entry;

    ldx_bytes wanted;
    bool is_prefix;
    ldx_text_window window;
    size_t next_block, end_block;
    uint64_t offset, block_end;
} ldx_dictionary_reader;

/* For one term, or with `is_prefix` for all that start with `wanted`, which it borrows. */
void ldx_dictionary_reader_init(ldx_dictionary_reader *reader, ldx_text_segment *segment,
                                ldx_bytes wanted, bool is_prefix);
/* Sets `term` and `entry`, or leaves `*found` false after the last. */
LDX_MUST_USE ldx_status ldx_dictionary_next(ldx_context *ctx, ldx_dictionary_reader *reader,
                                            bool *found);
void ldx_dictionary_reader_release(ldx_dictionary_reader *reader);

#endif
