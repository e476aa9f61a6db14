/* Lance's BTREE: one file of all (value, id) pairs in order, nulls first, and one that describes
 * each page of them. These pages are so many rows, whatever the pages of the file itself. */
#include "index/scalar/lance.h"

#include "expr/value.h"

#include <stdlib.h>

#define PAGE_ROWS_KEY "batch_size"
#define PAGE_ROWS_TEXT "4096"

enum { PAGE_ROWS = 4096 };
enum { VALUES, IDS };
enum { MIN, MAX, NULL_COUNT, PAGE_NUMBER, LOOKUP_FIELDS };

static ldx_lance_layout data_layout(const ldx_type *type) {
    return (ldx_lance_layout){
        "page_data.lance", 2, {{"values", -1, true, *type}, {"ids", -1, false, {LDX_TYPE_UINT64}}}};
}

static ldx_lance_layout lookup_layout(const ldx_type *type) {
    return (ldx_lance_layout){"page_lookup.lance",
                              LOOKUP_FIELDS,
                              {{"min", -1, true, *type},
                               {"max", -1, true, *type},
                               {"null_count", -1, false, {LDX_TYPE_UINT32}},
                               {"page_idx", -1, false, {LDX_TYPE_UINT32}}}};
}

/* ---- Writing ---- */

typedef struct btree_writer {
    ldx_lance_output data, lookup;
    ldx_array values, last_value;
    uint64_t rows;
    uint32_t page_nulls;
} btree_writer;

static ldx_status end_page(ldx_context *ctx, btree_writer *writer) {
    ldx_lance_writer *lookup = writer->lookup.writer;
    uint32_t number = (uint32_t)((writer->rows - 1) / PAGE_ROWS);
    LDX_TRY(ldx_lance_writer_append(ctx, lookup, MAX, &writer->last_value, 0, 1));
    LDX_TRY(ldx_lance_writer_append_rows(ctx, lookup, NULL_COUNT, &writer->page_nulls, 1));
    writer->page_nulls = 0;
    return ldx_lance_writer_append_rows(ctx, lookup, PAGE_NUMBER, &number, 1);
}

static ldx_status describe_pages(ldx_context *ctx, btree_writer *writer, const ldx_array *values) {
    for (size_t first = 0, count; first < values->length; first += count) {
        count = LDX_MIN(values->length - first, PAGE_ROWS - writer->rows % PAGE_ROWS);
        if (writer->rows % PAGE_ROWS == 0)
            LDX_TRY(ldx_lance_writer_append(ctx, writer->lookup.writer, MIN, values, first, 1));
        ldx_array_clear(&writer->last_value);
        LDX_TRY(ldx_array_append_rows(ctx, &writer->last_value, values, first + count - 1, 1));
        writer->page_nulls += ldx_array_is_null(values, first) ? (uint32_t)count : 0;
        writer->rows += count;
        if (writer->rows % PAGE_ROWS == 0)
            LDX_TRY(end_page(ctx, writer));
    }
    return LDX_OK;
}

static ldx_status add_groups(ldx_context *ctx, void *payload, const ldx_key_groups *groups) {
    btree_writer *writer = payload;
    ldx_array *values = &writer->values;
    size_t rows = ldx_key_groups_start(groups, groups->keys->length);
    for (size_t first = 0; first < rows; first += values->length) {
        LDX_TRY(ldx_key_groups_expand(ctx, groups, first, values));
        LDX_TRY(
            ldx_lance_writer_append(ctx, writer->data.writer, VALUES, values, 0, values->length));
        LDX_TRY(describe_pages(ctx, writer, values));
    }
    return ldx_lance_writer_append_rows(ctx, writer->data.writer, IDS, groups->ids, rows);
}

static ldx_status write_files(ldx_context *ctx, btree_writer *writer, const ldx_type *type,
                              ldx_sorter *sorter, ldx_file_set *files) {
    LDX_TRY(ldx_array_init(ctx, &writer->values, type));
    LDX_TRY(ldx_array_init(ctx, &writer->last_value, type));
    LDX_TRY(ldx_lance_output_init(ctx, &writer->data, files));
    LDX_TRY(ldx_lance_output_init(ctx, &writer->lookup, files));
    LDX_TRY(ldx_sorter_visit(ctx, sorter, LDX_SORTED_NULLS, add_groups, writer));
    LDX_TRY(ldx_sorter_visit(ctx, sorter, LDX_SORTED_VALUES, add_groups, writer));
    if (writer->rows % PAGE_ROWS != 0)
        LDX_TRY(end_page(ctx, writer));
    LDX_TRY(ldx_lance_output_finish(ctx, &writer->data, PAGE_ROWS_KEY, PAGE_ROWS_TEXT, files));
    return ldx_lance_output_finish(ctx, &writer->lookup, PAGE_ROWS_KEY, PAGE_ROWS_TEXT, files);
}

static ldx_status write_btree(ldx_context *ctx, const ldx_index_spec *spec, ldx_sorter *sorter,
                              ldx_new_index *output) {
    const ldx_type *type = &spec->column->type;
    btree_writer writer = {.data.layout = data_layout(type), .lookup.layout = lookup_layout(type)};
    ldx_status status = write_files(ctx, &writer, type, sorter, output->files);
    ldx_lance_output_release(&writer.data);
    ldx_lance_output_release(&writer.lookup);
    ldx_array_release(&writer.values);
    ldx_array_release(&writer.last_value);
    return status;
}

/* ---- Reading ---- */

typedef struct btree_file {
    ldx_key_file file;
    ldx_lance_file *data;
    ldx_buffer null_pages; /* of ldx_range */
} btree_file;

/* A key's place is its row's id. */
static ldx_status load_rows(ldx_context *ctx, const ldx_key_file *file, ldx_range rows,
                            ldx_key_page *page, ldx_id_sink nulls) {
    const ldx_lance_file *data = ((const btree_file *)file)->data;
    LDX_TRY(ldx_lance_file_read(ctx, data, VALUES, rows.first, rows.count, &page->keys));
    LDX_TRY(ldx_buffer_resize(ctx, &page->places, rows.count * sizeof(uint64_t)));
    LDX_TRY(ldx_lance_file_read_rows(ctx, data, IDS, rows.first, rows.count, sizeof(uint64_t),
                                     page->places.data));
    return ldx_key_page_arrange(ctx, page, nulls);
}

static int compare_firsts(const void *a, const void *b) {
    uint64_t left = ((const ldx_range *)a)->first, right = ((const ldx_range *)b)->first;
    return (left > right) - (left < right);
}

/* Lance 1 took deleted rows out of the pages and kept the lookup, so keys slid into earlier pages.
 */
static ldx_status load_page(ldx_context *ctx, const ldx_key_file *file, ldx_range where,
                            ldx_key_page *page) {
    LDX_TRY(load_rows(ctx, file, where, page, (ldx_id_sink){0}));
    const ldx_range *pages = LDX_BUFFER_ITEMS(&file->pages, const ldx_range);
    const ldx_range *found = bsearch(&where, pages, LDX_BUFFER_COUNT(&file->pages, ldx_range),
                                     sizeof where, compare_firsts);
    size_t number = found ? (size_t)(found - pages) : 0;
    if (number <= file->loose_pages || page->keys.length == 0 ||
        ldx_value_compare(file->type, ldx_array_value(&page->keys, 0),
                          ldx_array_value(&file->separators, number - file->loose_pages - 1)) == 0)
        return LDX_OK;
    return ldx_fail(ctx, LDX_BAD_DATA, "%s: page %zu does not start where its lookup says",
                    file->path, number);
}

static ldx_status read_ids(ldx_context *ctx, const ldx_key_file *file, const ldx_key_page *page,
                           size_t key, ldx_id_sink sink) {
    (void)file;
    return ldx_id_sink_put(ctx, sink, ldx_key_page_place(page, key));
}

static ldx_status read_nulls(ldx_context *ctx, const ldx_key_file *file, ldx_id_sink sink) {
    const ldx_buffer *pages = &((const btree_file *)file)->null_pages;
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < LDX_BUFFER_COUNT(pages, ldx_range); at++) {
        ldx_key_page page = {0};
        status = ldx_array_init(ctx, &page.keys, file->type);
        if (status == LDX_OK)
            status = load_rows(ctx, file, LDX_BUFFER_ITEMS(pages, ldx_range)[at], &page, sink);
        ldx_key_page_release(&page);
    }
    return status;
}

/* Lance puts NaNs that have their sign set before all numbers. */
static bool is_out_of_order(const ldx_array *values, size_t row) {
    if (ldx_array_is_null(values, row))
        return true;
    ldx_bytes value = ldx_array_value(values, row);
    return ldx_type_is_floating(values->type) && (value.data[value.size - 1] & 0x80) &&
           ldx_value_rank(values->type, value.data) > ldx_infinity_bits(value.size);
}

static ldx_status add_page(ldx_context *ctx, btree_file *btree, const ldx_array *lookup, size_t row,
                           uint64_t page_rows) {
    ldx_key_file *file = &btree->file;
    uint32_t nulls = LDX_BUFFER_ITEMS(&lookup[NULL_COUNT].values, uint32_t)[row];
    ldx_range rows = {page_rows * LDX_BUFFER_ITEMS(&lookup[PAGE_NUMBER].values, uint32_t)[row]};
    if (rows.first >= file->rows)
        return ldx_fail(ctx, LDX_BAD_DATA, "%s: it lacks a page that its lookup names", file->path);
    rows.count = LDX_MIN(page_rows, file->rows - rows.first);
    if (nulls > 0)
        LDX_TRY(ldx_buffer_append(ctx, &btree->null_pages, &rows, sizeof rows));
    if (nulls >= rows.count)
        return LDX_OK;
    size_t number = LDX_BUFFER_COUNT(&file->pages, ldx_range);
    if (is_out_of_order(&lookup[MIN], row)) {
        file->loose_pages = number + 1;
        ldx_array_clear(&file->separators);
    } else if (number > file->loose_pages) {
        LDX_TRY(ldx_array_append_rows(ctx, &file->separators, &lookup[MIN], row, 1));
    }
    return ldx_buffer_append(ctx, &file->pages, &rows, sizeof rows);
}

static ldx_status list_pages(ldx_context *ctx, btree_file *btree, const ldx_lance_file *lookup,
                             ldx_array *columns) {
    uint64_t page_rows = PAGE_ROWS;
    if (ldx_options_integer(ctx, &lookup->metadata, PAGE_ROWS_KEY, 1, UINT32_MAX, &page_rows) !=
            LDX_OK ||
        lookup->rows != ldx_divide_up(btree->file.rows, page_rows))
        return ldx_fail(ctx, LDX_BAD_DATA, "%s: its lookup has the wrong number of pages",
                        btree->file.path);
    for (size_t field = 0; field < LOOKUP_FIELDS; field++) {
        LDX_TRY(ldx_array_init(ctx, &columns[field], &lookup->fields[field].type));
        LDX_TRY(ldx_lance_file_read(ctx, lookup, field, 0, lookup->rows, &columns[field]));
    }
    for (size_t row = 0; row < lookup->rows; row++)
        LDX_TRY(add_page(ctx, btree, columns, row, page_rows));
    return LDX_OK;
}

static ldx_status open_btree(ldx_context *ctx, const ldx_stored_index *stored, size_t number,
                             ldx_key_file *file) {
    (void)number;
    btree_file *btree = (btree_file *)file;
    ldx_lance_layout layout = data_layout(file->type);
    LDX_TRY(ldx_lance_layout_open(ctx, stored->files, &layout, &btree->data));
    file->path = ldx_reader_path(btree->data->reader);
    file->rows = btree->data->rows;

    ldx_lance_file *lookup = NULL;
    ldx_array columns[LOOKUP_FIELDS] = {0};
    layout = lookup_layout(file->type);
    ldx_status status = ldx_lance_layout_open(ctx, stored->files, &layout, &lookup);
    if (status == LDX_OK)
        status = list_pages(ctx, btree, lookup, columns);
    for (size_t field = 0; field < LOOKUP_FIELDS; field++)
        ldx_array_release(&columns[field]);
    ldx_lance_file_close(lookup);
    return status;
}

static void release(ldx_key_file *file) {
    btree_file *btree = (btree_file *)file;
    ldx_lance_file_close(btree->data);
    ldx_buffer_release(&btree->null_pages);
}

const ldx_scalar_codec ldx_lance_btree_codec = {
    .pages_hold_ids = true,
    .file_struct_size = sizeof(btree_file),
    .configure = ldx_lance_scalar_configure,
    .write = write_btree,
    .open = open_btree,
    .release = release,
    .load_page = load_page,
    .read_ids = read_ids,
    .read_nulls = read_nulls,
};
