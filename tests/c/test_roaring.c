/* Roaring bitmaps: known bytes, round trips through every kind of container, and damage. */
#include "base/random.h"
#include "format/roaring.h"
#include "support/testing.h"

static ldx_status collect(ldx_context *ctx, void *ids, const ldx_range *runs, size_t count) {
    for (size_t i = 0; i < count; i++) {
        for (uint64_t id = runs[i].first; id < ldx_range_end(runs[i]); id++)
            LDX_TRY(ldx_buffer_append(ctx, ids, &id, sizeof id));
    }
    return LDX_OK;
}

static ldx_status encode(ldx_context *ctx, const uint64_t *ids, size_t count,
                         ldx_roaring_width width, ldx_buffer *bytes) {
    ldx_roaring_writer writer = {0};
    assert_ok(ldx_roaring_writer_add(ctx, &writer, ids, count / 3));
    assert_ok(ldx_roaring_writer_add(ctx, &writer, ids + count / 3, count - count / 3));
    ldx_status status = ldx_roaring_writer_finish(ctx, &writer, width, bytes);
    ldx_roaring_writer_release(&writer);
    return status;
}

static ldx_status decode(ldx_context *ctx, const uint8_t *bytes, size_t size) {
    ldx_buffer ids = {0};
    ldx_cursor cursor = ldx_cursor_over(bytes, size);
    ldx_status status = ldx_roaring_read(ctx, &cursor, LDX_ROARING_32, collect, &ids);
    ldx_buffer_release(&ids);
    return status;
}

static void assert_bytes(ldx_context *ctx, const uint64_t *ids, size_t count, const uint8_t *wanted,
                         size_t size) {
    ldx_buffer bytes = {0};
    assert_ok(encode(ctx, ids, count, LDX_ROARING_32, &bytes));
    assert_int_equal(bytes.size, size);
    assert_memory_equal(bytes.data, wanted, size);
    ldx_buffer_release(&bytes);
}

static const uint8_t array_of_1_and_5[] = {0x3A, 0x30, 0,  0, 1, 0, 0, 0, 0, 0,
                                           1,    0,    16, 0, 0, 0, 1, 0, 5, 0};
static const uint8_t run_of_3_to_7[] = {0x3B, 0x30, 0, 0, 1, 0, 0, 4, 0, 1, 0, 3, 0, 4, 0};

static void writes_the_specified_bytes(void **state) {
    ldx_context *ctx = testing_context(state);
    assert_bytes(ctx, (uint64_t[]){1, 5}, 2, array_of_1_and_5, sizeof array_of_1_and_5);
    assert_bytes(ctx, (uint64_t[]){3, 4, 5, 6, 7}, 5, run_of_3_to_7, sizeof run_of_3_to_7);
    assert_bytes(ctx, (uint64_t[]){0}, 0, (uint8_t[]){0x3A, 0x30, 0, 0, 0, 0, 0, 0}, 8);
}

static void assert_round_trip(ldx_context *ctx, ldx_roaring_width width, uint64_t stride) {
    static const double densities[] = {0.001, 0.5, 1, 0.0625, 0.999, 0.2, 0, 1, 0.01, 0.9};
    ldx_buffer ids = {0}, bytes = {0}, read = {0};
    uint64_t seed = 1;
    for (size_t key = 0; key < LDX_COUNT_OF(densities); key++) {
        for (uint64_t id = key * stride; id < key * stride + 65536; id++) {
            if (ldx_random_unit(&seed) < densities[key])
                assert_ok(ldx_buffer_append(ctx, &ids, &id, sizeof id));
        }
    }
    assert_ok(encode(ctx, LDX_BUFFER_ITEMS(&ids, uint64_t), ids.size / 8, width, &bytes));
    assert_ok(ldx_buffer_append(ctx, &bytes, "next", 4));
    ldx_cursor cursor = ldx_cursor_over(bytes.data, bytes.size);
    assert_ok(ldx_roaring_read(ctx, &cursor, width, collect, &read));
    assert_int_equal(cursor.left, 4);
    assert_int_equal(read.size, ids.size);
    assert_memory_equal(read.data, ids.data, ids.size);
    ldx_buffer_release(&ids);
    ldx_buffer_release(&bytes);
    ldx_buffer_release(&read);
}

static void reads_what_it_wrote(void **state) {
    assert_round_trip(testing_context(state), LDX_ROARING_32, 65536);
    assert_round_trip(testing_context(state), LDX_ROARING_64, (UINT64_C(1) << 31) - 1000);
}

static void refuses_damage(void **state) {
    ldx_context *ctx = testing_context(state);
    for (size_t size = 0; size < sizeof run_of_3_to_7; size++)
        assert_fails(decode(ctx, run_of_3_to_7, size), LDX_BAD_DATA, "cut short");
    uint8_t bytes[sizeof array_of_1_and_5];
    memcpy(bytes, array_of_1_and_5, sizeof bytes);
    bytes[16] = 5;
    assert_fails(decode(ctx, bytes, sizeof bytes), LDX_BAD_DATA, "out of order");
    memcpy(bytes, run_of_3_to_7, sizeof run_of_3_to_7);
    bytes[7] = 9;
    assert_fails(decode(ctx, bytes, sizeof run_of_3_to_7), LDX_BAD_DATA, "miscounts");
    bytes[0] = 0;
    assert_fails(decode(ctx, bytes, sizeof bytes), LDX_BAD_DATA, "unknown header");
}

static void keeps_ids_in_range(void **state) {
    ldx_context *ctx = testing_context(state);
    ldx_rowset set;
    assert_ok(ldx_rowset_init(ctx, &set, 100));
    ldx_cursor cursor = ldx_cursor_over(run_of_3_to_7, sizeof run_of_3_to_7), again = cursor;
    assert_fails(ldx_roaring_mark(ctx, &cursor, LDX_ROARING_32, (ldx_range){50, 7}, &set),
                 LDX_BAD_DATA, "row 7 of 7");
    assert_ok(ldx_roaring_mark(ctx, &again, LDX_ROARING_32, (ldx_range){50, 8}, &set));
    assert_int_equal(ldx_rowset_next(&set, 0), 53);
    assert_int_equal(ldx_rowset_count(&set), 5);
    ldx_rowset_release(&set);

    ldx_buffer bytes = {0};
    assert_fails(encode(ctx, (uint64_t[]){UINT64_C(1) << 32}, 1, LDX_ROARING_32, &bytes),
                 LDX_UNSUPPORTED, "32-bit");
    ldx_buffer_release(&bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TESTING_CASE(writes_the_specified_bytes),
        TESTING_CASE(reads_what_it_wrote),
        TESTING_CASE(refuses_damage),
        TESTING_CASE(keeps_ids_in_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
