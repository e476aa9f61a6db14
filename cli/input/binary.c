/* Query vectors in NumPy's .npy and in .fvecs. */
#include "arrow.h"
#include "input/vectors.h"

#include <string.h>

typedef struct npy_layout {
    char format; /* Arrow's letter for the type */
    size_t item_size;
    bool is_big_endian, is_column_major;
    size_t rows, columns;
} npy_layout;

/* What follows the key in the header, which is a Python dict. */
static const char *header_value(const vectors *queries, const char *header, const char *key) {
    const char *found = strstr(header, key);
    if (!found)
        vectors_fail(queries, "the .npy header has no '%s'; save the array again", key);
    found += strlen(key);
    return found + strspn(found, "'\": (");
}

static void parse_type(const vectors *queries, const char *type, npy_layout *layout) {
    static const char *const NAMES[] = {"f2", "f4", "f8", "i1", "i2", "i4",
                                        "i8", "u1", "u2", "u4", "u8"};
    static const char FORMATS[] = "efgcsilCSIL";
    for (size_t i = 0; i < COUNT_OF(NAMES) && *type; i++) {
        if (!strncmp(type + 1, NAMES[i], 2)) {
            layout->format = FORMATS[i];
            layout->item_size = NAMES[i][1] - '0';
            layout->is_big_endian = *type == '>';
            return;
        }
    }
    vectors_fail(queries,
                 "the array's type is '%.*s', not a plain number; save "
                 "numpy.stack(vectors).astype('float32')",
                 (int)strcspn(type, "'\""), type);
}

static npy_layout parse_header(const vectors *queries, const char *header) {
    npy_layout layout = {.rows = 1};
    parse_type(queries, header_value(queries, header, "descr"), &layout);
    layout.is_column_major = *header_value(queries, header, "fortran_order") == 'T';
    size_t axes = 0;
    for (const char *shape = header_value(queries, header, "shape"); *shape >= '0' && *shape <= '9';
         axes++) {
        char *end;
        layout.rows = axes ? layout.columns : 1;
        layout.columns = strtoull(shape, &end, 10);
        shape = end + strspn(end, "L, ");
    }
    if (axes != 1 && axes != 2)
        vectors_fail(queries, "the array has %zu axes; reshape it to (queries, dimension)", axes);
    return layout;
}

static double npy_item(const npy_layout *layout, const char *items, size_t at) {
    size_t size = layout->item_size;
    _Alignas(double) char item[sizeof(double)];
    for (size_t i = 0; i < size; i++)
        item[i] = items[at * size + (layout->is_big_endian ? size - 1 - i : i)];
    return number_at(layout->format, item, 0);
}

void read_npy(vectors *queries, const input_file *file) {
    enum { VERSION_AT = 6, LENGTH_AT = 8 };
    size_t start = file->size > VERSION_AT && file->bytes[VERSION_AT] == 1 ? 10 : 12;
    uint32_t length = 0;
    if (file->size >= start)
        memcpy(&length, file->bytes + LENGTH_AT, start - LENGTH_AT);
    if (start + length > file->size)
        vectors_fail(queries, "the .npy header is cut short; save or copy the file again");
    char *header = allocated(strndup(file->bytes + start, length));
    npy_layout layout = parse_header(queries, header);
    free(header);

    size_t items = (file->size - start - length) / layout.item_size, wanted;
    if (__builtin_mul_overflow(layout.rows, layout.columns, &wanted) || wanted != items)
        vectors_fail(queries, "it holds %zu values, not the %zu x %zu of its header; save it again",
                     items, layout.rows, layout.columns);
    for (size_t row = 0; row < layout.rows; row++) {
        for (size_t i = 0; i < layout.columns; i++) {
            size_t at = layout.is_column_major ? i * layout.rows + row : row * layout.columns + i;
            vectors_add(queries, npy_item(&layout, file->bytes + start + length, at));
        }
        vectors_end(queries);
    }
}

/* Each vector is a 32-bit length and that many floats. */
void read_fvecs(vectors *queries, const input_file *file) {
    for (size_t at = 0; at < file->size; vectors_end(queries)) {
        uint32_t length = UINT32_MAX;
        if (file->size - at >= sizeof length)
            memcpy(&length, file->bytes + at, sizeof length);
        if (length >= (file->size - at) / sizeof(float))
            vectors_fail(queries,
                         "query %zu runs past the end; the file is cut short or not .fvecs",
                         queries->count);
        at += sizeof length;
        for (size_t i = 0; i < length; i++, at += sizeof(float))
            vectors_add(queries, number_at('f', file->bytes + at, 0));
    }
}
