/* Decoded pages of keys. */
#include "index/scalar/codec.h"

#include "base/memory.h"
#include "expr/value.h"

#include <stdlib.h>

void ldx_key_page_release(ldx_key_page *page) {
    ldx_array_release(&page->keys);
    ldx_buffer_release(&page->places);
    ldx_buffer_release(&page->bytes);
}

ldx_status ldx_key_page_copy_key(ldx_context *ctx, const ldx_key_page *page, size_t key,
                                 ldx_buffer *copy) {
    ldx_bytes value = ldx_array_value(&page->keys, key);
    copy->size = 0;
    return ldx_buffer_append(ctx, copy, value.data, value.size);
}

static int compare_rows(const void *a, const void *b, void *keys) {
    const ldx_array *array = keys;
    return ldx_value_compare(array->type, ldx_array_value(array, *(const size_t *)a),
                             ldx_array_value(array, *(const size_t *)b));
}

bool ldx_keys_ascend(const ldx_array *keys) {
    for (size_t row = 0, before = 0; row < keys->length; before = row++)
        if (ldx_array_is_null(keys, row) || compare_rows(&before, &row, (void *)keys) > 0)
            return false;
    return true;
}

static ldx_status copy_in_order(ldx_context *ctx, ldx_key_page *from, size_t *order,
                                ldx_id_sink nulls, ldx_key_page *page) {
    size_t count = 0;
    for (size_t row = 0; row < from->keys.length; row++) {
        if (!ldx_array_is_null(&from->keys, row))
            order[count++] = row;
        else if (nulls.visit)
            LDX_TRY(ldx_id_sink_put(ctx, nulls, ldx_key_page_place(from, row)));
    }
    qsort_r(order, count, sizeof *order, compare_rows, &from->keys);
    LDX_TRY(ldx_array_init(ctx, &page->keys, from->keys.type));
    for (size_t at = 0; at < count; at++) {
        LDX_TRY(ldx_array_append_rows(ctx, &page->keys, &from->keys, order[at], 1));
        ldx_buffer_put_le(ctx, &page->places, ldx_key_page_place(from, order[at]), 8);
    }
    return ldx_buffer_status(ctx, &page->places);
}

ldx_status ldx_key_page_arrange(ldx_context *ctx, ldx_key_page *page, ldx_id_sink nulls) {
    if (ldx_keys_ascend(&page->keys))
        return LDX_OK;
    ldx_key_page from = *page;
    *page = (ldx_key_page){.bytes = from.bytes};
    size_t *order = ldx_alloc(ctx, from.keys.length, sizeof *order);
    ldx_status status = order ? copy_in_order(ctx, &from, order, nulls, page) : LDX_NO_MEMORY;
    ldx_free(order);
    ldx_array_release(&from.keys);
    ldx_buffer_release(&from.places);
    return status;
}
