/* Lance's BITMAP: one file with a row for each key, null included. A row's set of ids is a u32
 * count, then for each high word of an id: the word, a u32 size, and a 32-bit Roaring bitmap of the
 * low words. A size of 0 means all of them.
 *
 * LABEL_LIST is the same over the elements of lists. Its null key stands for null elements, and the
 * set of the null lists is a global buffer. */
#include "index/scalar/lance.h"

#include <stdio.h>
#include <stdlib.h>

#define NULL_LISTS_KEY "lance:label_list_nulls" /* its value is the number of the buffer */

enum { KEYS, BITMAPS };
enum { PAGE_KEYS = 4096, PAGE_BYTES = 2 << 20, FIRST_READ_KEYS = 16, WORD_SIZE = sizeof(uint32_t) };

static const ldx_type BINARY = {LDX_TYPE_BINARY};

static ldx_lance_layout layout_of(const ldx_type *type) {
    return (ldx_lance_layout){
        "bitmap_page_lookup.lance", 2, {{"keys", -1, true, *type}, {"bitmaps", -1, true, BINARY}}};
}

/* ---- Writing ---- */

typedef struct bitmap_writer {
    ldx_lance_output output;
    ldx_roaring_writer low_words;
    uint64_t high_word;
    uint32_t high_words; /* so far in `set`, with the open one */
    ldx_buffer set;
    ldx_array row;
    uint64_t keys;
    bool of_lists;
} bitmap_writer;

static ldx_status end_high_word(ldx_context *ctx, bitmap_writer *writer) {
    ldx_buffer *set = &writer->set;
    ldx_buffer_put_le(ctx, set, writer->high_word, WORD_SIZE);
    ldx_buffer_put_zeros(ctx, set, WORD_SIZE);
    LDX_TRY(ldx_buffer_status(ctx, set));
    size_t start = set->size;
    LDX_TRY(ldx_roaring_writer_finish(ctx, &writer->low_words, LDX_ROARING_32, set));
    uint32_t size = (uint32_t)(set->size - start);
    memcpy(set->data + start - WORD_SIZE, &size, WORD_SIZE);
    return LDX_OK;
}

static ldx_status add_ids(ldx_context *ctx, bitmap_writer *writer, const uint64_t *ids,
                          size_t count) {
    enum { STEP = 512 };
    for (size_t done = 0, taken; done < count; done += taken) {
        uint64_t high_word = ids[done] >> 32;
        if (writer->high_words == 0 || high_word != writer->high_word) {
            LDX_TRY(writer->high_words == 0 ? ldx_buffer_resize(ctx, &writer->set, WORD_SIZE)
                                            : end_high_word(ctx, writer));
            writer->high_word = high_word;
            writer->high_words++;
        }
        uint64_t low_words[STEP];
        size_t most = LDX_MIN(count - done, STEP);
        for (taken = 0; taken < most && ids[done + taken] >> 32 == high_word; taken++)
            low_words[taken] = (uint32_t)ids[done + taken];
        LDX_TRY(ldx_roaring_writer_add(ctx, &writer->low_words, low_words, taken));
    }
    return LDX_OK;
}

static ldx_status end_set(ldx_context *ctx, bitmap_writer *writer) {
    LDX_TRY(writer->high_words == 0 ? ldx_buffer_resize(ctx, &writer->set, WORD_SIZE)
                                    : end_high_word(ctx, writer));
    memcpy(writer->set.data, &writer->high_words, WORD_SIZE);
    writer->high_words = 0;
    return LDX_OK;
}

static ldx_status end_key(ldx_context *ctx, bitmap_writer *writer, const ldx_array *keys,
                          size_t key) {
    LDX_TRY(end_set(ctx, writer));
    writer->keys++;
    ldx_array_clear(&writer->row);
    LDX_TRY(ldx_array_append_value(ctx, &writer->row, ldx_buffer_bytes(&writer->set)));
    LDX_TRY(ldx_lance_writer_append(ctx, writer->output.writer, KEYS, keys, key, 1));
    return ldx_lance_writer_append(ctx, writer->output.writer, BITMAPS, &writer->row, 0, 1);
}

static ldx_status add_groups(ldx_context *ctx, void *payload, const ldx_key_groups *groups) {
    const ldx_array *keys = groups->keys;
    for (size_t key = 0, first = 0; key < keys->length; first = groups->ends[key++]) {
        LDX_TRY(add_ids(ctx, payload, groups->ids + first, groups->ends[key] - first));
        if (key + 1 < keys->length || !groups->unfinished)
            LDX_TRY(end_key(ctx, payload, keys, key));
    }
    return LDX_OK;
}

static ldx_status add_null_lists(ldx_context *ctx, void *payload, const ldx_key_groups *groups) {
    return add_ids(ctx, payload, groups->ids, groups->ends[0]);
}

static ldx_status write_null_lists(ldx_context *ctx, bitmap_writer *writer, ldx_sorter *sorter) {
    LDX_TRY(ldx_sorter_visit(ctx, sorter, LDX_SORTED_NULLS, add_null_lists, writer));
    LDX_TRY(end_set(ctx, writer));
    LDX_TRY(
        ldx_lance_writer_add_buffer(ctx, writer->output.writer, ldx_buffer_bytes(&writer->set)));
    return ldx_lance_writer_set_metadata(ctx, writer->output.writer, NULL_LISTS_KEY, "1");
}

static ldx_status write_file(ldx_context *ctx, bitmap_writer *writer, ldx_sorter *sorter,
                             ldx_file_set *files) {
    LDX_TRY(ldx_array_init(ctx, &writer->row, &BINARY));
    LDX_TRY(ldx_lance_output_init(ctx, &writer->output, files));
    LDX_TRY(writer->of_lists ? write_null_lists(ctx, writer, sorter)
                             : ldx_sorter_visit(ctx, sorter, LDX_SORTED_NULLS, add_groups, writer));
    LDX_TRY(ldx_sorter_visit(ctx, sorter, LDX_SORTED_VALUES, add_groups, writer));
    char statistics[48];
    snprintf(statistics, sizeof statistics, "{\"num_bitmaps\":%" PRIu64 "}", writer->keys);
    return ldx_lance_output_finish(ctx, &writer->output, "lance:index_stats", statistics, files);
}

static ldx_status write_bitmaps(ldx_context *ctx, const ldx_index_spec *spec, ldx_sorter *sorter,
                                ldx_new_index *output) {
    bitmap_writer writer = {.output.layout = layout_of(ldx_key_type(spec->column)),
                            .of_lists = spec->column->type.id == LDX_TYPE_LIST};
    ldx_status status = write_file(ctx, &writer, sorter, output->files);
    ldx_lance_output_release(&writer.output);
    ldx_roaring_writer_release(&writer.low_words);
    ldx_buffer_release(&writer.set);
    ldx_array_release(&writer.row);
    return status;
}

/* ---- Reading ---- */

typedef struct bitmap_file {
    ldx_key_file file;
    ldx_lance_file *table;
    uint64_t null_row; /* or LDX_NO_ROW */
    uint64_t null_lists_buffer;
} bitmap_file;

/* A key's place is its row in the file. */
static ldx_status place_keys(ldx_context *ctx, ldx_range rows, ldx_key_page *page,
                             ldx_id_sink nulls) {
    LDX_TRY(ldx_buffer_resize(ctx, &page->places, rows.count * sizeof(uint64_t)));
    for (size_t at = 0; at < rows.count; at++)
        LDX_BUFFER_ITEMS(&page->places, uint64_t)[at] = rows.first + at;
    return ldx_key_page_arrange(ctx, page, nulls);
}

static ldx_status load_page(ldx_context *ctx, const ldx_key_file *file, ldx_range where,
                            ldx_key_page *page) {
    const ldx_lance_file *table = ((const bitmap_file *)file)->table;
    LDX_TRY(ldx_lance_file_read(ctx, table, KEYS, where.first, where.count, &page->keys));
    return place_keys(ctx, where, page, (ldx_id_sink){0});
}

typedef struct raised_sink {
    ldx_id_sink sink;
    uint64_t base;
} raised_sink;

static ldx_status raise_ids(ldx_context *ctx, void *payload, const ldx_range *runs, size_t count) {
    const raised_sink *raised = payload;
    for (size_t at = 0; at < count; at++) {
        ldx_range ids = {raised->base + runs[at].first, runs[at].count};
        LDX_TRY(raised->sink.visit(ctx, raised->sink.payload, &ids, 1));
    }
    return LDX_OK;
}

static ldx_status decode_set(ldx_context *ctx, ldx_bytes set, ldx_id_sink sink) {
    static const ldx_range all = {0, (uint64_t)1 << 32};
    ldx_cursor cursor = ldx_cursor_over(set.data, set.size);
    for (uint64_t left = ldx_cursor_le(&cursor, WORD_SIZE); left > 0; left--) {
        raised_sink raised = {sink, ldx_cursor_le(&cursor, WORD_SIZE) << 32};
        ldx_cursor bitmap = ldx_cursor_slice(&cursor, ldx_cursor_le(&cursor, WORD_SIZE));
        if (cursor.failed)
            break;
        LDX_TRY(bitmap.left == 0
                    ? raise_ids(ctx, &raised, &all, 1)
                    : ldx_roaring_read(ctx, &bitmap, LDX_ROARING_32, raise_ids, &raised));
    }
    return cursor.failed ? ldx_fail(ctx, LDX_BAD_DATA, "a set of rows is cut short") : LDX_OK;
}

static ldx_status read_set(ldx_context *ctx, const ldx_key_file *file, uint64_t row,
                           ldx_id_sink sink) {
    ldx_array set = {0};
    ldx_status status = ldx_array_init(ctx, &set, &BINARY);
    if (status == LDX_OK)
        status =
            ldx_lance_file_read(ctx, ((const bitmap_file *)file)->table, BITMAPS, row, 1, &set);
    if (status == LDX_OK)
        status =
            ldx_failed_in(ctx, decode_set(ctx, ldx_array_value(&set, 0), sink), "%s", file->path);
    ldx_array_release(&set);
    return status;
}

static ldx_status read_ids(ldx_context *ctx, const ldx_key_file *file, const ldx_key_page *page,
                           size_t key, ldx_id_sink sink) {
    return read_set(ctx, file, ldx_key_page_place(page, key), sink);
}

static ldx_status read_null_lists(ldx_context *ctx, const bitmap_file *bitmaps, ldx_id_sink sink) {
    ldx_buffer set = {0};
    ldx_status status =
        ldx_lance_file_load_buffer(ctx, bitmaps->table, bitmaps->null_lists_buffer, &set);
    if (status == LDX_OK)
        status = ldx_failed_in(ctx, decode_set(ctx, ldx_buffer_bytes(&set), sink), "%s",
                               bitmaps->file.path);
    ldx_buffer_release(&set);
    return status;
}

static ldx_status read_nulls(ldx_context *ctx, const ldx_key_file *file, ldx_id_sink sink) {
    if (file->of_lists)
        return read_null_lists(ctx, (const bitmap_file *)file, sink);
    uint64_t row = ((const bitmap_file *)file)->null_row;
    return row == LDX_NO_ROW ? LDX_OK : read_set(ctx, file, row, sink);
}

static ldx_status note_null(ldx_context *ctx, void *payload, const ldx_range *rows, size_t count) {
    (void)count;
    bitmap_file *bitmaps = payload;
    if (bitmaps->null_row != LDX_NO_ROW)
        return ldx_fail(ctx, LDX_BAD_DATA, "%s: it has two null keys", bitmaps->file.path);
    bitmaps->null_row = rows->first;
    return LDX_OK;
}

/* Reads a page's worth of keys. `*step` is how many to read at once, by the size of those so far.
 */
static ldx_status read_keys(ldx_context *ctx, const ldx_lance_file *table, uint64_t first,
                            size_t *step, ldx_array *keys) {
    size_t most = LDX_MIN(table->rows - first, PAGE_KEYS);
    while (keys->length < most && keys->values.size < PAGE_BYTES) {
        LDX_TRY(ldx_lance_file_read(ctx, table, KEYS, first + keys->length,
                                    LDX_MIN(*step, most - keys->length), keys));
        *step = PAGE_BYTES / 2 * keys->length / (keys->values.size + 1) + 1;
    }
    return LDX_OK;
}

/* Adds the page that starts at `*next`, and moves that past it. */
static ldx_status add_page(ldx_context *ctx, bitmap_file *bitmaps, uint64_t *next, size_t *step) {
    ldx_key_file *file = &bitmaps->file;
    ldx_key_page page = {0};
    ldx_status status = ldx_array_init(ctx, &page.keys, file->type);
    if (status == LDX_OK)
        status = read_keys(ctx, bitmaps->table, *next, step, &page.keys);
    ldx_range rows = {.first = *next, .count = page.keys.length};
    *next = ldx_range_end(rows);
    if (status == LDX_OK)
        status = place_keys(ctx, rows, &page, (ldx_id_sink){note_null, bitmaps});
    ldx_key_page_release(&page);
    return status == LDX_OK ? ldx_buffer_append(ctx, &file->pages, &rows, sizeof rows) : status;
}

static ldx_status open_bitmaps(ldx_context *ctx, const ldx_stored_index *stored, size_t number,
                               ldx_key_file *file) {
    (void)number;
    bitmap_file *bitmaps = (bitmap_file *)file;
    ldx_lance_layout layout = layout_of(file->type);
    LDX_TRY(ldx_lance_layout_open(ctx, stored->files, &layout, &bitmaps->table));
    file->path = ldx_reader_path(bitmaps->table->reader);
    file->rows = stored->rows;
    bitmaps->null_row = LDX_NO_ROW;
    const char *null_lists = ldx_options_get(&bitmaps->table->metadata, NULL_LISTS_KEY);
    if (file->of_lists && !null_lists)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "%s is from an early release of Lance, and does not tell which lists are "
                        "null; build the index again with --replace",
                        file->path);
    bitmaps->null_lists_buffer = null_lists ? strtoull(null_lists, NULL, 10) : 0;
    file->needs_survey = true; /* Lance need not write keys in order */
    size_t step = ldx_type_width(file->type) > 0 ? PAGE_KEYS : FIRST_READ_KEYS;
    for (uint64_t next = 0; next < bitmaps->table->rows;)
        LDX_TRY(add_page(ctx, bitmaps, &next, &step));
    return LDX_OK;
}

static void release(ldx_key_file *file) { ldx_lance_file_close(((bitmap_file *)file)->table); }

const ldx_scalar_codec ldx_lance_bitmap_codec = {
    .file_struct_size = sizeof(bitmap_file),
    .configure = ldx_lance_scalar_configure,
    .write = write_bitmaps,
    .open = open_bitmaps,
    .release = release,
    .load_page = load_page,
    .read_ids = read_ids,
    .read_nulls = read_nulls,
};
