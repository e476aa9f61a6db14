/* Paimon's bitmap file: a Roaring bitmap for each key, found through dictionary blocks under one
 * index block of their first keys.
 *
 * Java orders the keys by value, as this writer does, and pypaimon by their bytes. Nothing in a
 * file says which, so the reader trusts the order only for strings, where the two agree. */
#include "index/scalar/paimon_backlog.h"

enum { FOOTER_SIZE = 48 };

static const ldx_paimon_footer FOOTER = {"bitmap", FOOTER_SIZE, true, 0x42474958, 1};

/* ---- Writing ---- */

/* Entries of a key and a handle. */
typedef struct directory {
    ldx_backlog earlier;
    ldx_buffer entries;
    size_t count;
} directory;

typedef struct bitmap_writer {
    ldx_paimon_output output;
    directory dictionary, index;
    uint64_t keys;
    ldx_rowset non_nulls;
    ldx_buffer scratch;
} bitmap_writer;

static ldx_status end_entry(ldx_context *ctx, directory *list, ldx_range where) {
    ldx_buffer_put_varint(ctx, &list->entries, where.first);
    ldx_buffer_put_varint(ctx, &list->entries, where.count);
    list->count++;
    return ldx_buffer_status(ctx, &list->entries);
}

static ldx_status write_directory(ldx_context *ctx, bitmap_writer *writer, directory *list,
                                  ldx_range *where) {
    ldx_buffer *block = &writer->scratch;
    block->size = 0;
    ldx_buffer_put_varint(ctx, block, list->count);
    LDX_TRY(ldx_buffer_status(ctx, block));
    LDX_TRY(ldx_backlog_write_block(ctx, &list->earlier, &writer->output, block,
                                    ldx_buffer_bytes(&list->entries), where));
    list->entries.size = 0;
    list->count = 0;
    return LDX_OK;
}

static ldx_status write_dictionary(ldx_context *ctx, bitmap_writer *writer) {
    ldx_range where;
    LDX_TRY(write_directory(ctx, writer, &writer->dictionary, &where));
    LDX_TRY(end_entry(ctx, &writer->index, where));
    return ldx_backlog_take(ctx, &writer->index.earlier, &writer->index.entries);
}

static ldx_status end_key(ldx_context *ctx, bitmap_writer *writer, const ldx_array *keys,
                          size_t key) {
    ldx_range where;
    LDX_TRY(ldx_paimon_write_bitmap(ctx, &writer->output, false, &where));
    if (writer->dictionary.count == 0)
        LDX_TRY(ldx_paimon_key_put(ctx, &writer->index.entries, keys, key));
    size_t start = writer->dictionary.entries.size;
    LDX_TRY(ldx_paimon_key_put(ctx, &writer->dictionary.entries, keys, key));
    size_t key_size = writer->dictionary.entries.size - start;
    LDX_TRY(end_entry(ctx, &writer->dictionary, where));
    writer->keys++;
    bool is_full =
        writer->dictionary.entries.size >= ldx_paimon_full_block(&writer->output, key_size);
    return is_full ? write_dictionary(ctx, writer) : LDX_OK;
}

static ldx_status add_groups(ldx_context *ctx, void *payload, const ldx_key_groups *groups) {
    bitmap_writer *writer = payload;
    const ldx_array *keys = groups->keys;
    for (size_t key = 0, first = 0; key < keys->length; first = groups->ends[key++]) {
        LDX_TRY(ldx_roaring_writer_add(ctx, &writer->output.bitmap, groups->ids + first,
                                       groups->ends[key] - first));
        for (size_t row = first; row < groups->ends[key]; row++)
            LDX_TRY(ldx_rowset_add(ctx, &writer->non_nulls, groups->ids[row]));
        if (key + 1 < keys->length || !groups->unfinished)
            LDX_TRY(end_key(ctx, writer, keys, key));
    }
    return ldx_paimon_output_note(ctx, &writer->output, groups);
}

static ldx_status write_non_nulls(ldx_context *ctx, bitmap_writer *writer, ldx_range *where) {
    enum { STEP = 512 };
    const ldx_rowset *rows = &writer->non_nulls;
    for (ldx_range run = {0}; ldx_rowset_next_run(rows, rows->size, &run);) {
        for (uint64_t done = 0; done < run.count; done += STEP) {
            uint64_t ids[STEP];
            size_t count = LDX_MIN(run.count - done, STEP);
            for (size_t at = 0; at < count; at++)
                ids[at] = run.first + done + at;
            LDX_TRY(ldx_roaring_writer_add(ctx, &writer->output.bitmap, ids, count));
        }
    }
    return ldx_paimon_write_bitmap(ctx, &writer->output, false, where);
}

static ldx_status write_file(ldx_context *ctx, bitmap_writer *writer, ldx_sorter *sorter,
                             ldx_new_index *segment) {
    ldx_paimon_output *output = &writer->output;
    ldx_range handles[3]; /* the null rows, the other rows, and the index block */
    LDX_TRY(ldx_rowset_init(ctx, &writer->non_nulls, ldx_id_map_limit(segment->ids)));
    LDX_TRY(ldx_sorter_visit(ctx, sorter, LDX_SORTED_VALUES, add_groups, writer));
    if (writer->dictionary.count > 0)
        LDX_TRY(write_dictionary(ctx, writer));
    LDX_TRY(ldx_paimon_gather_nulls(ctx, output, sorter));
    LDX_TRY(ldx_paimon_write_bitmap(ctx, output, false, &handles[0]));
    LDX_TRY(write_non_nulls(ctx, writer, &handles[1]));
    LDX_TRY(write_directory(ctx, writer, &writer->index, &handles[2]));

    ldx_buffer *footer = &writer->index.entries;
    for (size_t at = 0; at < LDX_COUNT_OF(handles); at++) {
        ldx_buffer_put_be(ctx, footer, handles[at].first, sizeof(int64_t));
        ldx_buffer_put_be(ctx, footer, handles[at].count, sizeof(int32_t));
    }
    ldx_buffer_put_be(ctx, footer, writer->keys, sizeof(int32_t));
    ldx_buffer_put_be(ctx, footer, FOOTER.newest_version, sizeof(int32_t));
    ldx_buffer_put_be(ctx, footer, FOOTER.magic, sizeof(int32_t));
    return ldx_paimon_output_finish(ctx, output, footer, segment->files);
}

static ldx_status write_bitmaps(ldx_context *ctx, const ldx_index_spec *spec, ldx_sorter *sorter,
                                ldx_new_index *output) {
    bitmap_writer writer = {0};
    ldx_status status = ldx_paimon_output_init(ctx, &writer.output, spec->options, output->files);
    if (status == LDX_OK)
        status = write_file(ctx, &writer, sorter, output);
    ldx_paimon_output_release(&writer.output);
    ldx_buffer_release(&writer.dictionary.entries);
    ldx_buffer_release(&writer.index.entries);
    ldx_spill_close(writer.index.earlier.spill);
    ldx_buffer_release(&writer.scratch);
    ldx_rowset_release(&writer.non_nulls);
    return status;
}

static ldx_status configure(ldx_context *ctx, const ldx_index_spec *spec, ldx_options *complete) {
    return ldx_paimon_configure(ctx, spec->options, 16 << 10, complete);
}

/* ---- Reading ---- */

/* A key's place is the offset of its handle. */
static ldx_status load_directory(ldx_context *ctx, const ldx_key_file *file, ldx_range where,
                                 ldx_key_page *page) {
    LDX_TRY(ldx_paimon_load_block(ctx, (const ldx_paimon_key_file *)file, where, &page->bytes));
    ldx_cursor entries = ldx_cursor_over(page->bytes.data, page->bytes.size);
    for (uint64_t left = ldx_cursor_varint(&entries); left > 0 && !entries.failed; left--) {
        LDX_TRY(ldx_paimon_key_take(ctx, &entries, &page->keys));
        ldx_buffer_put_le(ctx, &page->places, page->bytes.size - entries.left, sizeof(uint64_t));
        ldx_paimon_take_handle(&entries);
    }
    return entries.failed ? ldx_paimon_key_file_damaged(ctx, file, "a dictionary block")
                          : ldx_buffer_status(ctx, &page->places);
}

static ldx_status load_page(ldx_context *ctx, const ldx_key_file *file, ldx_range where,
                            ldx_key_page *page) {
    LDX_TRY(load_directory(ctx, file, where, page));
    return file->needs_survey ? ldx_key_page_arrange(ctx, page, (ldx_id_sink){0}) : LDX_OK;
}

static ldx_range handle_of(const ldx_key_page *page, size_t key) {
    ldx_cursor cursor = ldx_cursor_over(page->bytes.data, page->bytes.size);
    ldx_cursor_take(&cursor, ldx_key_page_place(page, key));
    return ldx_paimon_take_handle(&cursor);
}

static ldx_status read_ids(ldx_context *ctx, const ldx_key_file *file, const ldx_key_page *page,
                           size_t key, ldx_id_sink sink) {
    return ldx_paimon_read_bitmap(ctx, (const ldx_paimon_key_file *)file, handle_of(page, key),
                                  false, sink);
}

static ldx_status read_nulls(ldx_context *ctx, const ldx_key_file *file, ldx_id_sink sink) {
    const ldx_paimon_key_file *bitmaps = (const ldx_paimon_key_file *)file;
    return ldx_paimon_read_bitmap(ctx, bitmaps, bitmaps->nulls, false, sink);
}

static ldx_range take_footer_handle(ldx_cursor *footer) {
    uint64_t offset = ldx_cursor_be(footer, sizeof(int64_t));
    return (ldx_range){offset, ldx_cursor_be(footer, sizeof(int32_t))};
}

static ldx_status list_pages(ldx_context *ctx, ldx_key_file *file, ldx_range where,
                             ldx_key_page *index) {
    LDX_TRY(ldx_array_init(ctx, &index->keys, file->type));
    LDX_TRY(load_directory(ctx, file, where, index));
    size_t count = index->keys.length;
    for (size_t at = 0; at < count; at++) {
        ldx_range page = handle_of(index, at);
        LDX_TRY(ldx_buffer_append(ctx, &file->pages, &page, sizeof page));
    }
    file->needs_survey = !ldx_type_has_offsets(file->type);
    if (file->needs_survey || count < 2)
        return LDX_OK;
    return ldx_array_append_rows(ctx, &file->separators, &index->keys, 1, count - 1);
}

static ldx_status open_bitmaps(ldx_context *ctx, const ldx_stored_index *stored, size_t number,
                               ldx_key_file *file) {
    ldx_paimon_key_file *bitmaps = (ldx_paimon_key_file *)file;
    uint8_t bytes[FOOTER_SIZE];
    LDX_TRY(ldx_paimon_key_file_open(ctx, stored, number, &FOOTER, bitmaps, bytes));
    ldx_cursor footer = ldx_cursor_over(bytes, sizeof bytes);
    bitmaps->nulls = take_footer_handle(&footer);
    bitmaps->non_nulls = take_footer_handle(&footer);
    ldx_key_page index = {0};
    ldx_status status = list_pages(ctx, file, take_footer_handle(&footer), &index);
    ldx_key_page_release(&index);
    return status;
}

static ldx_status count_ids(ldx_context *ctx, void *payload, const ldx_range *runs, size_t count) {
    (void)ctx;
    for (size_t at = 0; at < count; at++)
        *(uint64_t *)payload += runs[at].count;
    return LDX_OK;
}

static ldx_status verify(ldx_context *ctx, const ldx_key_file *file, const ldx_key_census *census) {
    const ldx_paimon_key_file *bitmaps = (const ldx_paimon_key_file *)file;
    uint64_t rows = 0;
    LDX_TRY(ldx_paimon_read_bitmap(ctx, bitmaps, bitmaps->non_nulls, false,
                                   (ldx_id_sink){count_ids, &rows}));
    if (file->of_lists ? rows > census->keyed_rows : rows != census->keyed_rows)
        return ldx_paimon_key_file_damaged(ctx, file, "the bitmap of rows that are not null");
    return ldx_paimon_summary_check(ctx, file, bitmaps->summary, census);
}

const ldx_scalar_codec ldx_paimon_bitmap_codec = {
    .files_are_apart = true,
    .file_struct_size = sizeof(ldx_paimon_key_file),
    .configure = configure,
    .write = write_bitmaps,
    .open = open_bitmaps,
    .release = ldx_paimon_key_file_release,
    .load_page = load_page,
    .read_ids = read_ids,
    .read_nulls = read_nulls,
    .verify = verify,
};
