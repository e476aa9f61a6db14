/* Damages the files in LAKEDEX_PARQUET_FILES a few bytes at a time. Each must then be read or
 * refused by name, within bounds and without a leak.
 * LAKEDEX_DAMAGE_ROUNDS sets the number of rounds for each file. */
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "format/parquet/parquet.h"
#include "support/testing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_FILE = 20000, USUAL_ROUNDS = 60, ROWS_READ = 40, READS = 4 };

typedef struct trial {
    ldx_store *store;
    const char *samples;
    char path[300];
    uint64_t random;
    size_t rounds, read, refused;
} trial;

static ldx_status want_finer(ldx_context *ctx, void *payload, const ldx_zone *zone, bool *finer) {
    (void)ctx;
    assert_true(zone->first + zone->count <= ldx_parquet_rows(payload));
    *finer = true;
    return LDX_OK;
}

/* Copying visits every offset and value, so the sanitizer sees one that is out of place. */
static ldx_status read_rows(ldx_context *ctx, ldx_column_reader *reader, uint64_t rows,
                            ldx_array arrays[2]) {
    for (uint64_t read = 0; read < READS; read++) {
        size_t count = LDX_MIN(ROWS_READ, ldx_divide_up(rows, READS)), length = arrays[0].length;
        uint64_t first = LDX_MIN(read * ldx_divide_up(rows, READS), rows);
        count = LDX_MIN(count, rows - first);
        LDX_TRY(reader->read(ctx, reader, first, count, &arrays[0]));
        assert_int_equal(arrays[0].length, length + count);
    }
    return ldx_array_append_rows(ctx, &arrays[1], &arrays[0], 0, arrays[0].length);
}

static ldx_status read_column(ldx_context *ctx, ldx_parquet *file, ldx_reader *bytes,
                              size_t column) {
    ldx_parquet_source source = {.file = file, .reader = bytes};
    const ldx_type *type = &ldx_parquet_schema(file)->children[column].type;
    ldx_column_reader *reader;
    LDX_TRY(
        ldx_parquet_visit_zones(ctx, source, column, type, (ldx_field_path){0}, want_finer, file));
    LDX_TRY(ldx_parquet_open_column(ctx, source, column, type, &reader));
    ldx_array arrays[2];
    assert_ok(ldx_array_init(ctx, &arrays[0], type));
    assert_ok(ldx_array_init(ctx, &arrays[1], type));
    ldx_status status = read_rows(ctx, reader, ldx_parquet_rows(file), arrays);
    ldx_array_release(&arrays[0]);
    ldx_array_release(&arrays[1]);
    reader->close(reader);
    return status;
}

static ldx_status read_file(ldx_context *ctx, const trial *self) {
    ldx_reader *reader;
    ldx_parquet *file;
    assert_ok(ldx_reader_open(ctx, self->store, self->path, &reader));
    ldx_status status = ldx_parquet_open(ctx, reader, &file);
    for (size_t column = 0; status == LDX_OK && column < ldx_parquet_schema(file)->child_count;
         column++)
        status = read_column(ctx, file, reader, column);
    ldx_parquet_close(file);
    ldx_reader_close(reader);
    return status;
}

static void write_damaged(trial *self, ldx_bytes content) {
    static const uint8_t extremes[] = {0, 1, 0x7F, 0x80, 0xFF};
    static uint8_t damaged[LARGEST_FILE];
    memcpy(damaged, content.data, content.size);
    for (uint64_t left = 1 + ldx_random_next(&self->random) % 3; left > 0; left--) {
        uint64_t choice = ldx_random_next(&self->random);
        uint8_t *byte = &damaged[(choice >> 16) % content.size];
        *byte =
            choice & 1 ? *byte ^ 1 << (choice >> 1 & 7) : extremes[(choice >> 1) % sizeof extremes];
    }
    FILE *file = fopen(self->path, "wb");
    assert_int_equal(fwrite(damaged, 1, content.size, file), content.size);
    fclose(file);
}

static ldx_status damage_file(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    trial *self = payload;
    if (entry->size > LARGEST_FILE || !ldx_ends_with(entry->name, ".parquet"))
        return LDX_OK;
    char *path = ldx_format(ctx, "%s/%s", self->samples, entry->name);
    ldx_buffer content = {0};
    assert_ok(ldx_store_get(ctx, self->store, path, &content));
    self->random = ldx_hash(content.data, content.size, 0);
    for (size_t round = 0; round < self->rounds; round++) {
        write_damaged(self, ldx_buffer_bytes(&content));
        ldx_status status = read_file(ctx, self);
        if (status != LDX_OK)
            assert_fails(status, status == LDX_UNSUPPORTED ? status : LDX_BAD_DATA, self->path);
        ++*(status == LDX_OK ? &self->read : &self->refused);
    }
    ldx_buffer_release(&content);
    ldx_free(path);
    return LDX_OK;
}

static void damaged_files_are_read_or_refused(void **state) {
    ldx_context *ctx = testing_context(state);
    const char *rounds = getenv("LAKEDEX_DAMAGE_ROUNDS");
    trial self = {.samples = getenv("LAKEDEX_PARQUET_FILES"),
                  .rounds = rounds ? strtoull(rounds, NULL, 10) : USUAL_ROUNDS};
    if (!self.samples || !*self.samples) {
        print_message("LAKEDEX_PARQUET_FILES is not set\n");
        skip();
    }
    char *folder;
    assert_ok(ldx_store_open(ctx, testing_folder(state), &self.store, &folder));
    snprintf(self.path, sizeof self.path, "%s/damaged.parquet", folder);
    assert_ok(ldx_store_list(ctx, self.store, self.samples, damage_file, &self));
    assert_true(self.read > 0 && self.refused > 0);
    assert_true(atomic_load(&ctx->runtime->usage->peak) < 64 << 20);
    ldx_free(folder);
    ldx_store_close(self.store);
}

int main(void) {
    const struct CMUnitTest tests[] = {TESTING_CASE(damaged_files_are_read_or_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
