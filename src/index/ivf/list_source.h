/* Reads lists into the cache, and finds them there.
 *
 * Of an index on disk that the cache cannot hold, it keeps lists short: their ids and signs. The
 * few rows that are scored are then read one by one, until a list is in such demand that it costs
 * less to keep it whole. */
#ifndef LDX_INDEX_IVF_LIST_SOURCE_H
#define LDX_INDEX_IVF_LIST_SOURCE_H

#include "index/ivf/lists.h"

/* Where the cache has room for all the lists, they are one entry, which is filled as they are read.
 * That gets huge pages, which spare a scan most of its address translations. Otherwise each list is
 * an entry, and the cache keeps those that are used most. */
typedef struct ldx_ivf_all_lists {
    ldx_cached cached;
    const ldx_ivf_list *_Atomic *loaded;
    atomic_size_t missing; /* that are not empty */
    pthread_mutex_t *locks;
    uint8_t *space;
    atomic_size_t used;
} ldx_ivf_all_lists;

/* One search's access to the lists. It may be shared by that search's threads. */
typedef struct ldx_list_source {
    ldx_ivf_lists *lists;
    const ldx_mapped_index *members;
    const ldx_coder *coder;
    ldx_ivf_all_lists *all; /* set by ldx_list_source_open; or NULL */
    bool keeps_short;       /* set by it too */
} ldx_list_source;

void ldx_list_source_open(const ldx_context *ctx, ldx_list_source *source);
void ldx_list_source_close(ldx_list_source *source);
/* What a list takes in the cache. */
size_t ldx_list_source_bytes(const ldx_list_source *source, size_t number);
bool ldx_list_source_has(const ldx_list_source *source, size_t number);
/* Starts to bring the beginning of a cached list to the processor. */
void ldx_list_source_prefetch(const ldx_list_source *source, size_t number);

/* Tells the disk of a list that is about to be read, unless the cache has it. */
void ldx_list_source_expect(const ldx_context *ctx, const ldx_list_source *source, size_t number);

/* One thread's space for reading lists. Starts zeroed. */
typedef struct ldx_list_reader {
    ldx_ivf_rows rows;
    bool holds_list; /* `rows` are those of the list that was last read */
    ldx_buffer bytes;
    ldx_cached *pinned, *completed;
    ldx_buffer record, body; /* of a single row */
} ldx_list_reader;

void ldx_list_reader_release(ldx_list_reader *reader);
/* The list is valid until the reader's next use. */
LDX_MUST_USE ldx_status ldx_list_source_read(ldx_context *ctx, const ldx_list_source *source,
                                             size_t number, ldx_list_reader *reader,
                                             const ldx_ivf_list **list);
/* For a `list` without a body, which the reader has just read and of which about `count` rows are
 * to be scored: replaces it by the whole list if that costs less than reading them singly. */
LDX_MUST_USE ldx_status ldx_list_source_complete(ldx_context *ctx, const ldx_list_source *source,
                                                 ldx_list_reader *reader, size_t count,
                                                 const ldx_ivf_list **list);

/* Where a row of a short list lies. */
typedef struct ldx_stored_row {
    const ldx_list_source *source;
    const ldx_ivf_segment *segment;
    uint32_t list;
    uint32_t row;    /* in that segment's part of the list */
    uint32_t joined; /* in all of it */
} ldx_stored_row;

ldx_stored_row ldx_stored_row_of(const ldx_list_source *source, const ldx_ivf_list *list,
                                 size_t row);
void ldx_stored_row_expect(const ldx_context *ctx, const ldx_stored_row *row);
/* Gives a list of that row alone, to be scored before the reader's next use. If the reader
 * `holds_list`, it is the row's. */
LDX_MUST_USE ldx_status ldx_stored_row_read(ldx_context *ctx, const ldx_stored_row *row,
                                            ldx_list_reader *reader, ldx_ivf_list *single);

/* The row's position, or LDX_NO_ROW. `hint` starts zeroed, and is kept between the rows of a
 * source.
 */
typedef struct ldx_position_hint {
    size_t member;
    ldx_id_run run;
} ldx_position_hint;

static inline uint64_t ldx_list_position(const ldx_list_source *source, const ldx_ivf_list *list,
                                         size_t row, ldx_position_hint *hint) {
    size_t member = list->members ? list->members[row] : 0;
    if (member != hint->member)
        *hint = (ldx_position_hint){.member = member};
    return ldx_id_map_next_position(source->members[member].ids, list->ids[row], &hint->run);
}

#endif
