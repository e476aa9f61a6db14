#include "support/testing.h"

#include "base/memory.h"
#include "base/random.h"
#include "store/file_set.h"

#include <fcntl.h>
#include <unistd.h>

/* The sums of the first 128 MiB are loaded apart from the rest. */
enum { MIB = 1 << 20, PAGE_END = 128 * MIB, SIZE = PAGE_END + MIB + 123, HEAD = 100 };

static uint8_t byte_at(uint64_t offset) { return (uint8_t)(offset % MIB % 251); }

static void write_file(ldx_context *ctx, ldx_file_set *set, uint8_t *bytes) {
    ldx_writer *writer;
    uint8_t *head;
    for (size_t at = 0; at < MIB; at++)
        bytes[at] = byte_at(at);
    assert_ok(ldx_file_set_create(ctx, set, "index", &writer));
    assert_ok(ldx_writer_reserve_head(ctx, writer, HEAD, &head));
    for (uint64_t at = HEAD, step; at < SIZE; at += step) {
        step = LDX_MIN(MIB - at % MIB, SIZE - at);
        assert_ok(ldx_writer_append(ctx, writer, bytes + at % MIB, step));
    }
    memcpy(head, bytes, HEAD);
    assert_ok(ldx_file_set_finish(ctx, set, writer, (ldx_file){.name = "index"}));
    ldx_writer_close(writer);
}

static void a_read_fails_just_if_it_touches_a_damaged_block(void **state) {
    ldx_context *ctx = testing_context(state);
    ldx_file_set written = {0}, set;
    char *root;
    uint8_t *bytes = ldx_alloc(ctx, MIB, 1);
    assert_ok(ldx_store_open(ctx, testing_folder(state), &written.store, &root));
    written.prefix = ldx_arena_format(ctx, &written.arena, "%s/", root);
    write_file(ctx, &written, bytes);
    assert_ok(ldx_file_set_copy(ctx, &written, &set));
    ldx_file_set_release(&written);

    const uint64_t damaged = PAGE_END + 40 * 4096;
    int descriptor = open(ldx_file_set_at(&set, 0)->path, O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(descriptor, "\xFF", 1, (off_t)damaged + 77), 1);
    close(descriptor);
    ldx_reader *reader;
    assert_ok(ldx_file_set_open(ctx, &set, ldx_file_set_at(&set, 0), &reader));
    assert_ok(ldx_reader_read(ctx, reader, 0, MIB, bytes));
    assert_false(ldx_file_set_is_damaged(&set));

    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        uint64_t first = PAGE_END - MIB / 2 + ldx_random_next(&seed) % (MIB + MIB / 2);
        first -= round % 3 == 0 ? first % 4096 : 0;
        uint64_t end = first + 1 + ldx_random_next(&seed) % (4 << round % 18);
        end = LDX_MIN(round % 5 == 0 ? ldx_round_up(end, 4096) : end, SIZE);
        if (first < damaged + 4096 && end > damaged) {
            assert_fails(ldx_reader_read(ctx, reader, first, end - first, bytes), LDX_BAD_DATA,
                         "4096 bytes at offset 134381568");
            continue;
        }
        assert_ok(ldx_reader_read(ctx, reader, first, end - first, bytes));
        for (uint64_t at = first; at < end; at++)
            if (bytes[at - first] != byte_at(at))
                fail_msg("byte %" PRIu64 " is wrong", at);
    }
    assert_true(ldx_file_set_is_damaged(&set));
    ldx_reader_close(reader);
    ldx_store_close(set.store);
    ldx_file_set_release(&set);
    ldx_free(root);
    ldx_free(bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TESTING_CASE(a_read_fails_just_if_it_touches_a_damaged_block),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
