/* Turns batches of lists into batches of their elements. */
#include "index/scalar/elements.h"

#include "base/memory.h"
#include "expr/value.h"

#include <stdlib.h>

enum { BATCH_ELEMENTS = 16 << 10, SHORT_LIST = 8, LIKELY_LENGTH = 8 };

typedef struct lane {
    _Alignas(64) ldx_array values;
    ldx_buffer ids;   /* of uint64_t */
    ldx_buffer order; /* of size_t: the elements of one list */
} lane;

typedef struct flattening {
    lane *lanes;
    ldx_batch_fn visit;
    void *payload;
} flattening;

static ldx_status hand_over(ldx_context *ctx, const flattening *self, size_t worker) {
    lane *own = &self->lanes[worker];
    ldx_batch batch = {.count = own->values.length,
                       .ids = LDX_BUFFER_ITEMS(&own->ids, uint64_t),
                       .values = &own->values};
    ldx_status status = batch.count > 0 ? self->visit(ctx, self->payload, &batch, worker) : LDX_OK;
    ldx_array_clear(&own->values);
    own->ids.size = 0;
    return status;
}

static int compare_elements(const void *a, const void *b, void *array) {
    const ldx_array *elements = array;
    return ldx_value_compare(elements->type, ldx_array_value(elements, *(const size_t *)a),
                             ldx_array_value(elements, *(const size_t *)b));
}

/* Lists the elements that are not null. A long list is sorted, which brings twins together. */
static ldx_status list_elements(ldx_context *ctx, const ldx_array *lists, size_t row,
                                ldx_buffer *order) {
    const int64_t *offsets = ldx_array_offsets(lists) + row;
    order->size = 0;
    for (size_t at = (size_t)offsets[0]; at < (size_t)offsets[1]; at++)
        if (!ldx_array_is_null(lists->children, at))
            LDX_TRY(ldx_buffer_append(ctx, order, &at, sizeof at));
    size_t count = LDX_BUFFER_COUNT(order, size_t);
    if (count > SHORT_LIST)
        qsort_r(order->data, count, sizeof(size_t), compare_elements, lists->children);
    return LDX_OK;
}

static bool is_repeated(ldx_array *elements, const size_t *order, size_t count, size_t at) {
    for (size_t earlier = count > SHORT_LIST && at > 0 ? at - 1 : 0; earlier < at; earlier++)
        if (compare_elements(&order[earlier], &order[at], elements) == 0)
            return true;
    return false;
}

static ldx_status flatten(ldx_context *ctx, void *payload, const ldx_batch *batch, size_t worker) {
    const flattening *self = payload;
    lane *own = &self->lanes[worker];
    const ldx_array *lists = batch->values;
    for (size_t row = 0; row < batch->count; row++) {
        bool is_null = ldx_array_is_null(lists, row);
        LDX_TRY(list_elements(ctx, lists, row, &own->order));
        const size_t *order = LDX_BUFFER_ITEMS(&own->order, size_t);
        size_t count = is_null ? 1 : LDX_BUFFER_COUNT(&own->order, size_t);
        for (size_t at = 0; at < count; at++) {
            if (is_repeated(lists->children, order, count, at))
                continue;
            LDX_TRY(is_null ? ldx_array_append_nulls(ctx, &own->values, 1)
                            : ldx_array_append_value(ctx, &own->values,
                                                     ldx_array_value(lists->children, order[at])));
            LDX_TRY(ldx_buffer_append(ctx, &own->ids, &batch->ids[row], sizeof(uint64_t)));
            if (own->values.length == BATCH_ELEMENTS)
                LDX_TRY(hand_over(ctx, self, worker));
        }
    }
    return hand_over(ctx, self, worker);
}

static ldx_status scan_elements(ldx_context *ctx, ldx_source *source, size_t workers,
                                ldx_batch_fn visit, void *payload) {
    const ldx_element_rows *rows = (const ldx_element_rows *)source;
    size_t count = LDX_MAX(workers, 1);
    flattening self = {
        .lanes = ldx_alloc_zeroed(ctx, count, sizeof(lane)), .visit = visit, .payload = payload};
    if (!self.lanes)
        return LDX_NO_MEMORY;
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < count; at++)
        status = ldx_array_init(ctx, &self.lanes[at].values, rows->type);
    if (status == LDX_OK)
        status = rows->lists->scan(ctx, rows->lists, workers, flatten, &self);
    for (lane *own = self.lanes; own < self.lanes + count; own++) {
        ldx_array_release(&own->values);
        ldx_buffer_release(&own->ids);
        ldx_buffer_release(&own->order);
    }
    ldx_free(self.lanes);
    return status;
}

ldx_source *ldx_element_rows_source(ldx_element_rows *rows) {
    /* The sort only sizes its memory by this. */
    rows->source = (ldx_source){.rows = LIKELY_LENGTH * rows->lists->rows, .scan = scan_elements};
    return &rows->source;
}
