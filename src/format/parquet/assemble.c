/* Dremel's record assembly, done a run of equal levels at a time and apart from the values. A list
 * without nulls is a few runs however long it is, and all the values that a read takes from a page
 * are then decoded in one call, straight into their array. */
#include "format/parquet/assemble.h"

#include "format/parquet/convert.h"

enum { MAX_ROW_ENTRIES = 1 << 26, CONVERSION_BATCH = 8192 };

typedef struct run {
    uint32_t repetition, definition;
    size_t count;
} run;

/* A pass over the levels, up to the start of a row. */
typedef struct walk {
    uint64_t end_row;
    bool keeps; /* or else the rows are being skipped */
    bool reached_end;
    size_t row_entries; /* of the row under way; 0 before the first */
    size_t slots;       /* that the page has given the leaf's array so far, */
    size_t values;      /* and how many of them are not null */
} walk;

static ldx_status damaged(ldx_context *ctx) {
    return ldx_parquet_damaged(ctx, "page: its levels do not describe the column's rows");
}

static inline ldx_status add_lists(ldx_context *ctx, ldx_array *array, size_t count,
                                   int64_t elements_each) {
    size_t size = count * sizeof(int64_t);
    if (size > array->offsets.capacity - array->offsets.size)
        LDX_TRY(ldx_buffer_reserve(ctx, &array->offsets, size));
    int64_t *last = LDX_BUFFER_ITEMS(&array->offsets, int64_t) + array->length;
    for (size_t i = 0; i < count; i++)
        last[i + 1] = last[i] + elements_each;
    array->offsets.size += size;
    return LDX_OK;
}

/* Applies a run to a list, map or struct. */
static inline ldx_status shape(ldx_context *ctx, const ldx_parquet_step *step, run entries) {
    const ldx_parquet_node *node = step->node;
    ldx_array *array = step->array;
    bool is_list = array->type->id != LDX_TYPE_STRUCT;
    bool has_element = entries.definition > node->present_level;
    if (entries.repetition <= node->repetition) {
        if (entries.definition < node->present_level)
            LDX_TRY(ldx_array_mark_nulls(ctx, array, array->length, entries.count));
        if (is_list)
            LDX_TRY(add_lists(ctx, array, entries.count, has_element));
        array->length += entries.count;
    } else if (is_list && entries.repetition == node->repetition + 1u) {
        int64_t *last = LDX_BUFFER_ITEMS(&array->offsets, int64_t) + array->length;
        if (!has_element || array->length == 0 || last[0] == last[-1])
            return damaged(ctx);
        *last += (int64_t)entries.count;
    }
    return LDX_OK;
}

static inline ldx_status keep(ldx_context *ctx, ldx_parquet_assembler *self, walk *pass,
                              run entries) {
    const ldx_parquet_step *step = self->steps + self->shared_steps;
    const ldx_parquet_step *end = self->steps + self->step_count - self->takes_values;
    for (; step < end && entries.definition >= step->node->slot_level; step++)
        LDX_TRY(shape(ctx, step, entries));
    if (!self->takes_values || entries.definition < end->node->slot_level)
        return LDX_OK;
    if (entries.definition < end->node->present_level)
        LDX_TRY(
            ldx_array_mark_nulls(ctx, end->array, end->array->length + pass->slots, entries.count));
    pass->slots += entries.count;
    return LDX_OK;
}

/* Consumes levels until the page ends or the walk does. */
static ldx_status walk_page(ldx_context *ctx, ldx_parquet_assembler *self, walk *pass) {
    ldx_parquet_stream *stream = &self->stream;
    ldx_rle *repetitions = &stream->repetitions, *definitions = &stream->definitions;
    const ldx_parquet_leaf *leaf = stream->leaf;
    while (stream->entries_left > 0) {
        if ((repetitions->repeats == 0 && !ldx_rle_next_run(repetitions)) ||
            (definitions->repeats == 0 && !ldx_rle_next_run(definitions)))
            return damaged(ctx);
        run entries = {repetitions->value, definitions->value,
                       LDX_MIN(repetitions->repeats, definitions->repeats)};
        entries.count = LDX_MIN(entries.count, stream->entries_left);
        if (entries.repetition > leaf->max_repetition || entries.definition > leaf->max_definition)
            return damaged(ctx);
        if (entries.repetition == 0) {
            pass->reached_end = stream->row == pass->end_row;
            if (pass->reached_end)
                break;
            entries.count = LDX_MIN(entries.count, pass->end_row - stream->row);
            stream->row += entries.count;
            pass->row_entries = 1;
        } else if (pass->row_entries == 0) {
            return damaged(ctx);
        } else if ((pass->row_entries += entries.count) > MAX_ROW_ENTRIES) {
            return ldx_fail(ctx, LDX_UNSUPPORTED, "a row has more than %d values", MAX_ROW_ENTRIES);
        }
        if (pass->keeps)
            LDX_TRY(keep(ctx, self, pass, entries));
        pass->values += entries.definition == leaf->max_definition ? entries.count : 0;
        repetitions->repeats -= entries.count;
        definitions->repeats -= entries.count;
        stream->entries_left -= entries.count;
    }
    return LDX_OK;
}

static ldx_status decode_values(ldx_context *ctx, ldx_parquet_assembler *self, size_t count,
                                ldx_array *into) {
    ldx_parquet_values *values = &self->stream.values;
    if (count > 0 && ldx_parquet_is_stored_as(self->stream.leaf, into->type))
        return values->read(ctx, values, count, into);
    for (size_t batch; count > 0; count -= batch) {
        batch = LDX_MIN(count, CONVERSION_BATCH);
        ldx_array_clear(&self->stored);
        LDX_TRY(values->read(ctx, values, batch, &self->stored));
        LDX_TRY(ldx_parquet_convert(ctx, self->stream.leaf, &self->stored, into));
        ldx_release_if_long(&self->stored.values);
    }
    return LDX_OK;
}

static inline void spread_fixed(const ldx_array *array, size_t length, size_t width) {
    uint8_t *values = array->values.data;
    for (size_t row = length, dense = array->length; row > dense;) {
        if (ldx_array_is_null(array, --row))
            memset(values + row * width, 0, width);
        else
            memcpy(values + row * width, values + --dense * width, width);
    }
}

/* The array's last values were appended without gaps. Moves them apart, from the end, to make room
 * for the nulls among its `length` rows. */
static ldx_status spread(ldx_context *ctx, ldx_array *array, size_t length) {
    size_t width = ldx_type_width(array->type);
    if (width == 0) {
        LDX_TRY(ldx_buffer_resize(ctx, &array->offsets, (length + 1) * sizeof(int64_t)));
        int64_t *offsets = LDX_BUFFER_ITEMS(&array->offsets, int64_t);
        for (size_t row = length, dense = array->length; row > dense; row--) {
            offsets[row] = offsets[dense];
            dense -= !ldx_array_is_null(array, row - 1);
        }
    } else {
        LDX_TRY(ldx_buffer_resize(ctx, &array->values, length * width));
        if (width == 4)
            spread_fixed(array, length, 4);
        else if (width == 8)
            spread_fixed(array, length, 8);
        else
            spread_fixed(array, length, width);
    }
    array->length = length;
    return LDX_OK;
}

/* Catches the values up with the levels that were just walked. */
static ldx_status take_values(ldx_context *ctx, ldx_parquet_assembler *self, const walk *pass) {
    if (!self->takes_values || (pass->values == 0 && pass->slots == 0))
        return LDX_OK;
    if (!pass->keeps) {
        bool page_is_done = self->stream.entries_left == 0;
        return ldx_parquet_values_skip(ctx, &self->stream.values, page_is_done ? 0 : pass->values,
                                       &self->stored);
    }
    ldx_array *array = self->steps[self->step_count - 1].array;
    size_t length = array->length + pass->slots;
    LDX_TRY(decode_values(ctx, self, pass->values, array));
    return array->length < length ? spread(ctx, array, length) : LDX_OK;
}

static ldx_status walk_to(ldx_context *ctx, ldx_parquet_assembler *self, uint64_t row, bool keeps) {
    ldx_parquet_stream *stream = &self->stream;
    for (walk pass = {row, keeps}; !pass.reached_end;) {
        if (stream->entries_left == 0) {
            if (stream->row == row && stream->ends_with_row)
                break;
            LDX_TRY(ldx_parquet_stream_next_page(ctx, stream, keeps ? stream->row : row));
            if (stream->entries_left == 0)
                return stream->row == row
                           ? LDX_OK
                           : ldx_parquet_damaged(ctx, "column chunk: it has too few rows");
        }
        pass.slots = pass.values = 0;
        LDX_TRY(walk_page(ctx, self, &pass));
        LDX_TRY(take_values(ctx, self, &pass));
    }
    return LDX_OK;
}

ldx_status ldx_parquet_assemble(ldx_context *ctx, ldx_parquet_assembler *assembler, size_t group,
                                uint64_t first, size_t count, ldx_array *into) {
    ldx_parquet_step *steps = assembler->steps;
    steps[0].array = into;
    for (size_t i = 1; i < assembler->step_count; i++)
        steps[i].array = &steps[i - 1].array->children[steps[i].child];
    LDX_TRY(ldx_parquet_stream_seek(ctx, &assembler->stream, group,
                                    (ldx_range){.first = first, .count = count}));
    if (assembler->stream.row < first)
        LDX_TRY(walk_to(ctx, assembler, first, false));
    return walk_to(ctx, assembler, first + count, true);
}
