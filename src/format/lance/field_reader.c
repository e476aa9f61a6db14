/* Each leaf of a field is read in turn, and fills the arrays above it that no earlier leaf has.
 * From 2.1 on a leaf's own levels describe them; in 2.0 each list has a column of offsets. */
#include "format/lance/field_reader.h"

#include "base/memory.h"

enum { PAGES_AT_ONCE = 32 };

typedef struct leaf_reader {
    size_t length; /* of its path */
    size_t shared;
    struct step {
        size_t child;                    /* of the field before, which leads here */
        const ldx_lance_column *offsets; /* of a list in 2.0 */
    } steps[LDX_LANCE_MAX_DEPTH];
    const ldx_lance_column *column;
    const ldx_lance_page *page; /* that `decoder` reads */
    ldx_lance_decoder *decoder;
} leaf_reader;

typedef struct field_reader {
    ldx_column_reader base;
    const ldx_field *field;
    ldx_buffer leaves; /* of leaf_reader */
} field_reader;

static ldx_status check_rows(ldx_context *ctx, const ldx_lance_column *column, ldx_range rows) {
    if (rows.first <= column->rows && rows.count <= column->rows - rows.first)
        return LDX_OK;
    return ldx_fail(ctx, LDX_BAD_DATA,
                    "%" PRIu64 " rows from row %" PRIu64
                    " are wanted of a column that has %" PRIu64,
                    rows.count, rows.first, column->rows);
}

/* Takes from `rows` those that lie in the page of its first, and gives them counted from there. */
static const ldx_lance_page *take_page(const ldx_lance_column *column, ldx_range *rows,
                                       ldx_range *in_page) {
    size_t low = 0, high = column->page_count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(column->pages[middle].rows.first <= rows->first ? &low : &high) = middle;
    }
    const ldx_lance_page *page = &column->pages[low];
    *in_page = (ldx_range){rows->first - page->rows.first,
                           LDX_MIN(rows->count, ldx_range_end(page->rows) - rows->first)};
    *rows = (ldx_range){rows->first + in_page->count, rows->count - in_page->count};
    return page;
}

static void leave_page(leaf_reader *leaf) {
    if (leaf->decoder)
        leaf->decoder->close(leaf->decoder);
    leaf->decoder = NULL;
    leaf->page = NULL;
}

static ldx_status enter_page(ldx_context *ctx, leaf_reader *leaf, const ldx_lance_page *page) {
    static ldx_lance_decoder_open_fn *const layouts[] = {NULL, ldx_lance_open_mini_block_page,
                                                         ldx_lance_open_constant_page,
                                                         ldx_lance_open_full_zip_page};
    if (page == leaf->page)
        return LDX_OK;
    leave_page(leaf);
    ldx_lance_decoder_open_fn *open = ldx_lance_open_array_page;
    ldx_proto_message layout;
    LDX_TRY(ldx_proto_parse(ctx, page->encoding, &layout));
    if (leaf->column->has_levels) {
        uint32_t number = layout.last_number;
        if (number == 0 || number >= LDX_COUNT_OF(layouts))
            return ldx_fail(ctx, LDX_UNSUPPORTED,
                            "lakedex cannot read the Lance page layout '%s' (number %" PRIu32 ")",
                            number == 4 ? "blob" : "unknown", number);
        open = layouts[number];
        LDX_TRY(ldx_proto_parse(ctx, layout.last_bytes, &layout));
    }
    LDX_TRY(open(ctx, leaf->column, page, &layout, &leaf->decoder));
    leaf->page = page;
    return LDX_OK;
}

static ldx_read locate_plain(const leaf_reader *leaf, ldx_range rows, void *into) {
    uint64_t row_size = leaf->decoder->plain_row_size;
    return (ldx_read){leaf->decoder->plain_offset + rows.first * row_size, rows.count * row_size,
                      into};
}

static ldx_status read_plain(ldx_context *ctx, const leaf_reader *leaf, ldx_range rows,
                             void *into) {
    ldx_read read = locate_plain(leaf, rows, into);
    return ldx_reader_read(ctx, leaf->column->reader, read.offset, read.size, into);
}

static ldx_status read_values(ldx_context *ctx, leaf_reader *leaf, ldx_range rows,
                              const ldx_lance_path *path) {
    LDX_TRY(check_rows(ctx, leaf->column, rows));
    ldx_array *values = ldx_lance_path_leaf(path);
    size_t row_size = path->length == 1 ? ldx_lance_plain_row_size(values->type) : 0;
    for (ldx_range part; rows.count > 0;) {
        LDX_TRY(enter_page(ctx, leaf, take_page(leaf->column, &rows, &part)));
        if (row_size > 0 && row_size == leaf->decoder->plain_row_size) {
            void *bytes = ldx_lance_extend_plain(ctx, values, part.count);
            LDX_TRY(bytes ? read_plain(ctx, leaf, part, bytes) : LDX_NO_MEMORY);
        } else {
            LDX_TRY(leaf->decoder->read(ctx, leaf->decoder, part.first, part.count, path));
        }
    }
    return LDX_OK;
}

/* Turns the rows of a 2.0 list into those of its items. */
static ldx_status read_offsets(ldx_context *ctx, const ldx_lance_column *column, ldx_array *list,
                               ldx_range *rows) {
    if (!column || column->has_levels)
        return ldx_fail(ctx, LDX_BAD_DATA, "a list has items but no column of offsets");
    ldx_range left = *rows, part, items;
    LDX_TRY(check_rows(ctx, column, left));
    *rows = (ldx_range){0};
    while (left.count > 0) {
        const ldx_lance_page *page = take_page(column, &left, &part);
        LDX_TRY(ldx_lance_read_list_page(ctx, column, page, part.first, part.count, list, &items));
        if (rows->count > 0 && items.first != ldx_range_end(*rows))
            return ldx_lance_fail_page(ctx, "count of items");
        *rows = (ldx_range){items.first - rows->count, rows->count + items.count};
    }
    return LDX_OK;
}

static ldx_status read_leaf(ldx_context *ctx, leaf_reader *leaf, ldx_range rows, ldx_array *into) {
    ldx_lance_path path;
    path.length = leaf->length;
    path.shared = leaf->shared;
    path.arrays[0] = into;
    for (size_t depth = 1; depth < leaf->length; depth++)
        path.arrays[depth] = &path.arrays[depth - 1]->children[leaf->steps[depth].child];
    if (leaf->column->has_levels)
        return read_values(ctx, leaf, rows, &path);
    for (size_t depth = 0; depth + 1 < leaf->length; depth++) {
        ldx_array *array = path.arrays[depth];
        bool is_own = depth >= leaf->shared;
        if (array->type->id != LDX_TYPE_STRUCT)
            LDX_TRY(read_offsets(ctx, leaf->steps[depth].offsets, is_own ? array : NULL, &rows));
        else if (is_own)
            array->length += rows.count;
    }
    path.arrays[0] = ldx_lance_path_leaf(&path);
    path.length = 1;
    return read_values(ctx, leaf, rows, &path);
}

static bool has_leaf_under(const field_reader *reader, const size_t *children, size_t depth) {
    const leaf_reader *leaves = LDX_BUFFER_ITEMS(&reader->leaves, leaf_reader);
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&reader->leaves, leaf_reader); i++) {
        size_t same = 1;
        while (same <= depth && same < leaves[i].length &&
               leaves[i].steps[same].child == children[same])
            same++;
        if (same > depth)
            return true;
    }
    return false;
}

/* Fills in nulls where there is no column, and checks that the columns agree. `children` is the way
 * down to `array`. */
static ldx_status complete(ldx_context *ctx, const field_reader *reader, size_t *children,
                           size_t depth, size_t length, ldx_array *array) {
    if (array->length < length && !has_leaf_under(reader, children, depth))
        return ldx_array_append_nulls(ctx, array, length - array->length);
    if (array->length != length)
        return ldx_fail(ctx, LDX_BAD_DATA, "its columns disagree on the number of values");
    if (!ldx_lance_is_nested(array->type))
        return LDX_OK;
    if (array->type->id != LDX_TYPE_STRUCT)
        length = (size_t)ldx_array_offsets(array)[length];
    for (size_t i = 0; i < array->type->child_count; i++) {
        children[depth + 1] = i;
        LDX_TRY(complete(ctx, reader, children, depth + 1, length, &array->children[i]));
    }
    return LDX_OK;
}

static ldx_status name_failure(ldx_context *ctx, ldx_status status, const field_reader *reader,
                               leaf_reader *leaf) {
    if (status == LDX_OK || !leaf)
        return status;
    leave_page(leaf);
    return ldx_failed_in(ctx, status, "column '%s' of %s", reader->field->name,
                         ldx_reader_path(leaf->column->reader));
}

static ldx_status read_field(ldx_context *ctx, ldx_column_reader *base, uint64_t first,
                             size_t count, ldx_array *into) {
    field_reader *reader = (field_reader *)base;
    leaf_reader *leaves = LDX_BUFFER_ITEMS(&reader->leaves, leaf_reader);
    size_t length = into->length + count, children[LDX_LANCE_MAX_DEPTH + 1];
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&reader->leaves, leaf_reader); i++)
        LDX_TRY(name_failure(ctx, read_leaf(ctx, &leaves[i], (ldx_range){first, count}, into),
                             reader, &leaves[i]));
    return name_failure(ctx, complete(ctx, reader, children, 0, length, into), reader, leaves);
}

static ldx_status copy_plain_rows(ldx_context *ctx, const ldx_array *rows, size_t size,
                                  void *into) {
    while (rows->type->id == LDX_TYPE_LIST)
        rows = rows->children;
    bool has_nulls = rows->nulls.size > 0 && memchr(rows->nulls.data, 1, rows->nulls.size);
    if (has_nulls || rows->values.size != size)
        return ldx_fail(ctx, LDX_BAD_DATA, "it holds a null where none may be");
    memcpy(into, rows->values.data, size);
    return LDX_OK;
}

static ldx_status read_plain_rows(ldx_context *ctx, leaf_reader *leaf, ldx_range rows,
                                  size_t row_size, ldx_array *decoded, uint8_t *into) {
    LDX_TRY(check_rows(ctx, leaf->column, rows));
    ldx_lance_path path = {.length = 1, .arrays = {decoded}};
    ldx_read reads[PAGES_AT_ONCE];
    size_t count = 0;
    for (ldx_range part; rows.count > 0; into += part.count * row_size) {
        LDX_TRY(enter_page(ctx, leaf, take_page(leaf->column, &rows, &part)));
        if (leaf->decoder->plain_row_size == row_size) {
            reads[count++] = locate_plain(leaf, part, into);
            if (count == PAGES_AT_ONCE)
                LDX_TRY(ldx_reader_read_all(ctx, leaf->column->reader, reads, count));
            count %= PAGES_AT_ONCE;
            continue;
        }
        ldx_array_clear(decoded);
        LDX_TRY(leaf->decoder->read(ctx, leaf->decoder, part.first, part.count, &path));
        LDX_TRY(copy_plain_rows(ctx, decoded, part.count * row_size, into));
    }
    return ldx_reader_read_all(ctx, leaf->column->reader, reads, count);
}

ldx_status ldx_lance_field_read_rows(ldx_context *ctx, ldx_column_reader *base, uint64_t first,
                                     size_t count, size_t row_size, void *into) {
    field_reader *reader = (field_reader *)base;
    const ldx_type *type = &reader->field->type;
    leaf_reader *leaf = LDX_BUFFER_ITEMS(&reader->leaves, leaf_reader);
    ldx_array decoded = {0};
    ldx_status status;
    if (!leaf || row_size == 0 || ldx_lance_plain_row_size(type) != row_size)
        status = ldx_fail(ctx, LDX_BAD_DATA, "its rows are not of %zu bytes", row_size);
    else if ((status = ldx_array_init(ctx, &decoded, type)) == LDX_OK)
        status = read_plain_rows(ctx, leaf, (ldx_range){first, count}, row_size, &decoded, into);
    ldx_array_release(&decoded);
    return name_failure(ctx, status, reader, leaf);
}

static void close_reader(ldx_column_reader *base) {
    field_reader *reader = (field_reader *)base;
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&reader->leaves, leaf_reader); i++)
        leave_page(LDX_BUFFER_ITEMS(&reader->leaves, leaf_reader) + i);
    ldx_buffer_release(&reader->leaves);
    ldx_free(reader);
}

typedef struct leaf_search {
    ldx_lance_locate_fn locate;
    void *payload;
    leaf_reader next; /* the way down so far; `shared` is how much of it the last leaf took too */
    ldx_buffer *leaves;
} leaf_search;

static ldx_status find_leaves(ldx_context *ctx, leaf_search *search, const ldx_field *field,
                              size_t depth) {
    const ldx_type *type = &field->type;
    if (type->id == LDX_TYPE_UNSUPPORTED)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "lakedex cannot read '%s', of the Lance type %s",
                        field->name, type->native_name);
    leaf_reader *next = &search->next;
    next->shared = LDX_MIN(next->shared, depth);
    const ldx_lance_column *column = NULL;
    if (type->id != LDX_TYPE_STRUCT)
        LDX_TRY(search->locate(ctx, search->payload, field, &column));
    if (ldx_lance_is_nested(type)) {
        next->steps[depth].offsets = column;
        for (size_t i = 0; i < type->child_count; i++) {
            next->steps[depth + 1].child = i;
            LDX_TRY(find_leaves(ctx, search, &type->children[i], depth + 1));
        }
    } else if (column) {
        next->length = depth + 1;
        next->column = column;
        LDX_TRY(ldx_buffer_append(ctx, search->leaves, next, sizeof *next));
        next->shared = depth;
    }
    return LDX_OK;
}

ldx_status ldx_lance_field_reader_open(ldx_context *ctx, const ldx_field *field,
                                       ldx_lance_locate_fn locate, void *payload,
                                       ldx_column_reader **opened) {
    *opened = NULL;
    field_reader *reader = LDX_NEW(ctx, field_reader);
    if (!reader)
        return LDX_NO_MEMORY;
    *reader = (field_reader){{read_field, close_reader}, field};
    leaf_search search = {locate, payload, .leaves = &reader->leaves};
    ldx_status status = find_leaves(ctx, &search, field, 0);
    if (status == LDX_OK)
        *opened = &reader->base;
    else
        close_reader(&reader->base);
    return status;
}
