/* What a file format supplies to the scalar indexes. Every one of them is seen the same way: pages
 * of ascending keys, where each key leads to some row ids, and the ids of the null rows. */
#ifndef LDX_INDEX_SCALAR_CODEC_H
#define LDX_INDEX_SCALAR_CODEC_H

#include "format/roaring.h"
#include "index/kind.h"
#include "index/sort/sorter.h"

/* The type of an index's keys. Those of a list are its elements; its null rows are the null lists.
 */
static inline const ldx_type *ldx_key_type(const ldx_field *column) {
    return column->type.id == LDX_TYPE_LIST ? &column->type.children->type : &column->type;
}

/* Receives runs of ids, in any order. */
typedef struct ldx_id_sink {
    ldx_runs_fn visit;
    void *payload;
} ldx_id_sink;

static inline ldx_status ldx_id_sink_put(ldx_context *ctx, ldx_id_sink sink, uint64_t id) {
    return sink.visit(ctx, sink.payload, &(ldx_range){id, 1}, 1);
}

typedef struct ldx_key_page {
    ldx_array keys;    /* not null, and ascending in a sound file; they may repeat */
    ldx_buffer places; /* a uint64_t for each key, by which the codec finds its ids */
    ldx_buffer bytes;  /* the codec's own */
} ldx_key_page;

void ldx_key_page_release(ldx_key_page *page);
/* Replaces the content of `copy`. */
LDX_MUST_USE ldx_status ldx_key_page_copy_key(ldx_context *ctx, const ldx_key_page *page,
                                              size_t key, ldx_buffer *copy);
/* False too if one is null. */
bool ldx_keys_ascend(const ldx_array *keys);

static inline uint64_t ldx_key_page_place(const ldx_key_page *page, size_t key) {
    return LDX_BUFFER_ITEMS(&page->places, const uint64_t)[key];
}

/* Makes a page of keys that may be null or out of order, and their places. Gives the places of the
 * nulls to `nulls`, if it has a visitor. */
LDX_MUST_USE ldx_status ldx_key_page_arrange(ldx_context *ctx, ldx_key_page *page,
                                             ldx_id_sink nulls);

/* An open file, safe for many threads. A codec's own struct starts with this one. */
typedef struct ldx_key_file {
    const ldx_type *type;
    bool of_lists; /* so a row may have any number of keys */
    const char *path;
    uint64_t rows;
    ldx_buffer pages; /* an ldx_range for each, by which the codec finds it */
    /* The first pages may hold any key. Between each two of the others lies a separator, which is
     * at least the keys before it and at most those after it. */
    size_t loose_pages;
    ldx_array separators;
    bool needs_survey; /* the codec left those two unset, as only the pages themselves can tell */
} ldx_key_file;

/* What a walk over all of a file found. */
typedef struct ldx_key_census {
    ldx_buffer first_key, last_key;
    uint64_t keyed_rows, null_rows;
} ldx_key_census;

typedef struct ldx_scalar_codec {
    bool files_are_apart; /* each file of a segment is an index of its own */
    bool pages_hold_ids;  /* `read_ids` needs nothing but the page, which so bounds their number */
    size_t file_struct_size;

    /* As that of ldx_kind, for a column whose keys are ordered. */
    ldx_status (*configure)(ldx_context *ctx, const ldx_index_spec *spec, ldx_options *complete);
    ldx_status (*write)(ldx_context *ctx, const ldx_index_spec *spec, ldx_sorter *sorter,
                        ldx_new_index *output);

    /* `file` starts zeroed but for `type`, `of_lists` and `separators`, and is released even on
     * failure. */
    ldx_status (*open)(ldx_context *ctx, const ldx_stored_index *stored, size_t number,
                       ldx_key_file *file);
    void (*release)(ldx_key_file *file);
    ldx_status (*load_page)(ldx_context *ctx, const ldx_key_file *file, ldx_range where,
                            ldx_key_page *page);
    ldx_status (*read_ids)(ldx_context *ctx, const ldx_key_file *file, const ldx_key_page *page,
                           size_t key, ldx_id_sink sink);
    ldx_status (*read_nulls)(ldx_context *ctx, const ldx_key_file *file, ldx_id_sink sink);
    /* Checks what only other readers rely on. Optional. */
    ldx_status (*verify)(ldx_context *ctx, const ldx_key_file *file, const ldx_key_census *census);
} ldx_scalar_codec;

extern const ldx_scalar_codec ldx_paimon_btree_codec, ldx_paimon_bitmap_codec;
extern const ldx_scalar_codec ldx_lance_btree_codec, ldx_lance_bitmap_codec;

#endif
