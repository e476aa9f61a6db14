/* What pyarrow's IPC cannot show: sliced C data, a stream that fails, and damaged messages. */
#include "format/arrow/ipc.h"
#include "support/testing.h"

#include <errno.h>

static const ldx_field item = {"item", -1, true, {LDX_TYPE_STRING}};
static const ldx_field tags = {
    "tags", -1, true, {LDX_TYPE_LIST, .child_count = 1, .children = &item}};
static const ldx_type row = {LDX_TYPE_STRUCT, .child_count = 1, .children = &tags};

/* The rows ["bb", "c"], null and ["e"], as a slice of a slice. The null row spans an item. */
static ldx_status import_slice(ldx_context *ctx, int64_t item_count, ldx_array *into) {
    struct ArrowArray items = {
        item_count, 0, 1,
        3,          0, (const void *[]){NULL, (int32_t[]){0, 1, 2, 4, 5, 6, 7}, "xabbcde"}};
    struct ArrowArray lists = {4,
                               -1,
                               1,
                               2,
                               1,
                               (const void *[]){(uint8_t[]){0x17}, (int32_t[]){0, 0, 1, 3, 4, 5}},
                               (struct ArrowArray *[]){&items}};
    struct ArrowArray batch = {
        3, 0, 1, 1, 1, (const void *[]){NULL}, (struct ArrowArray *[]){&lists}};
    struct ArrowSchema schema;
    assert_int_equal(ldx_arrow_export_type(ctx, &row, &schema), LDX_OK);
    ldx_status status = ldx_arrow_import_array(ctx, &schema, &batch, into);
    schema.release(&schema);
    return status;
}

static void slices_are_imported_at_every_level(void **state) {
    (void)state;
    ldx_context *ctx = &(ldx_context){0};
    ldx_array batch;
    assert_int_equal(ldx_array_init(ctx, &batch, &row), LDX_OK);
    assert_int_equal(import_slice(ctx, 5, &batch), LDX_OK);
    const ldx_array *lists = batch.children, *items = lists->children;
    assert_true(ldx_array_is_null(lists, 1));
    assert_memory_equal(ldx_array_offsets(lists), ((int64_t[]){0, 2, 2, 3}), 4 * sizeof(int64_t));
    assert_memory_equal(ldx_array_offsets(items), ((int64_t[]){0, 2, 3, 4}), 4 * sizeof(int64_t));
    assert_memory_equal(items->values.data, "bbce", 4);
    assert_int_equal(import_slice(ctx, 4, &batch), LDX_BAD_DATA);
    ldx_array_release(&batch);
}

typedef struct failing_stream {
    ldx_batch_stream stream;
    int calls;
    bool closed;
} failing_stream;

static ldx_status fail_second(ldx_context *ctx, ldx_batch_stream *stream, ldx_array *batch) {
    if (++((failing_stream *)stream)->calls == 2)
        return ldx_fail(ctx, LDX_IO, "the disk is gone");
    return import_slice(ctx, 5, batch);
}

static void note_close(ldx_batch_stream *stream) { ((failing_stream *)stream)->closed = true; }

static void a_stream_stays_failed_and_its_batches_outlive_it(void **state) {
    (void)state;
    failing_stream source = {{&row, fail_second, note_close}};
    struct ArrowArrayStream stream;
    struct ArrowArray first, later;
    assert_int_equal(ldx_arrow_export_stream(&(ldx_context){0}, &source.stream, &stream), LDX_OK);
    assert_int_equal(stream.get_next(&stream, &first), 0);
    assert_int_equal(stream.get_next(&stream, &later), EIO);
    assert_int_equal(stream.get_next(&stream, &later), EIO);
    assert_string_equal(stream.get_last_error(&stream), "the disk is gone");
    stream.release(&stream);
    assert_true(source.closed);

    struct ArrowArray moved = *first.children[0];
    first.children[0]->release = NULL;
    first.release(&first);
    assert_int_equal(moved.null_count, 1);
    assert_memory_equal(moved.children[0]->buffers[2], "bbce", 4);
    moved.release(&moved);
}

static ldx_status read_ipc(ldx_context *ctx, ldx_bytes bytes) {
    ldx_ipc_reader reader;
    ldx_array rows = {0};
    ldx_status status = ldx_ipc_reader_init(ctx, &reader, bytes);
    if (status == LDX_OK)
        status = ldx_array_init(ctx, &rows, &reader.row);
    if (status == LDX_OK)
        status = ldx_ipc_read_all(ctx, &reader, &rows);
    ldx_array_release(&rows);
    ldx_ipc_reader_release(&reader);
    return status;
}

static void damaged_messages_are_read_or_refused(void **state) {
    (void)state;
    ldx_context *ctx = &(ldx_context){0};
    ldx_array batch;
    ldx_buffer ipc = {0};
    assert_int_equal(ldx_array_init(ctx, &batch, &row), LDX_OK);
    assert_int_equal(import_slice(ctx, 5, &batch), LDX_OK);
    assert_int_equal(ldx_ipc_put_schema(ctx, &row, &ipc), LDX_OK);
    assert_int_equal(ldx_ipc_put_batch(ctx, &batch, &ipc), LDX_OK);
    size_t refused = 0;
    for (size_t at = 0; at < ipc.size; at++) {
        uint8_t sound = ipc.data[at];
        for (unsigned byte = 0; byte < 256; byte += byte < 24 ? 1 : 33) {
            ipc.data[at] = (uint8_t)byte;
            ldx_status status = read_ipc(ctx, ldx_buffer_bytes(&ipc));
            assert_true(status == LDX_OK || status == LDX_BAD_DATA || status == LDX_UNSUPPORTED);
            refused += status != LDX_OK;
        }
        ipc.data[at] = sound;
    }
    assert_true(refused > ipc.size);
    assert_int_equal(read_ipc(ctx, ldx_buffer_bytes(&ipc)), LDX_OK);
    ldx_array_release(&batch);
    ldx_buffer_release(&ipc);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slices_are_imported_at_every_level),
        cmocka_unit_test(a_stream_stays_failed_and_its_batches_outlive_it),
        cmocka_unit_test(damaged_messages_are_read_or_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
