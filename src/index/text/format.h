/* The bytes of a text segment's one file, which docs/text-files.md specifies. */
#ifndef LDX_INDEX_TEXT_FORMAT_H
#define LDX_INDEX_TEXT_FORMAT_H

#include "index/text/analyser.h"

#define LDX_TEXT_FILE_NAME "text.index"
#define LDX_TEXT_MAGIC "LDXT"

enum {
    LDX_TEXT_VERSION = 1,
    LDX_TEXT_PAGE_ROWS = 128,
    LDX_TEXT_OFFSET_BYTES = 6, /* in a term's directory */
    LDX_TEXT_DIRECTORY_BYTES = sizeof(uint32_t) + 2 * LDX_TEXT_OFFSET_BYTES,
    LDX_TEXT_DICTIONARY_BLOCK_BYTES = 4096, /* a block ends with the entry that reaches this */
};

/* Ids are below this. */
#define LDX_TEXT_MOST_ROWS UINT64_C(0xFFFFFFFF)

/* In the order of the file. */
typedef enum ldx_text_section {
    LDX_TEXT_PLACES,
    LDX_TEXT_POSTINGS,
    LDX_TEXT_DICTIONARY,
    LDX_TEXT_BLOCK_INDEX,
    LDX_TEXT_LENGTHS,
    LDX_TEXT_SECTIONS
} ldx_text_section;

typedef struct ldx_text_footer {
    uint64_t ends[LDX_TEXT_SECTIONS];
    uint64_t ids;  /* one more than the highest */
    uint64_t rows; /* that have a value */
    uint64_t terms;
    uint64_t fingerprint;
    char language[29];
    uint8_t stems, drops_stop_words, keeps_accents;
    uint32_t analyser_version;
    uint32_t length_bytes; /* 1, 2 or 4 */
    uint32_t version;
    char magic[4];
} ldx_text_footer;

_Static_assert(sizeof(ldx_text_footer) == 120, "the footer has no padding");

static inline uint64_t ldx_text_pages(uint64_t rows) {
    return ldx_divide_up(rows, LDX_TEXT_PAGE_ROWS);
}

/* A term of one page has none. */
static inline uint64_t ldx_text_directory_bytes(uint64_t rows) {
    return rows > LDX_TEXT_PAGE_ROWS ? ldx_text_pages(rows) * LDX_TEXT_DIRECTORY_BYTES : 0;
}

#endif
