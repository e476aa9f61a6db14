/* The four codecs without a table: ids that are out of order or gone, small caches, damaged files.
 */
#include "support/testing.h"

#include "base/memory.h"
#include "base/random.h"
#include "expr/answer.h"
#include "expr/expr.h"
#include "index/scalar/scalar.h"

#include <stdio.h>

static const ldx_field COLUMN = {"x", 0, true, {LDX_TYPE_INT32}};

typedef struct fixture {
    ldx_source source;
    ldx_index_spec spec;
    ldx_array values; /* by position */
    uint64_t *row_ids;
    ldx_id_map built_ids, live_ids;
    ldx_options options;
    ldx_file_set files;
    char *root;
} fixture;

static ldx_status scan(ldx_context *ctx, ldx_source *source, size_t workers, ldx_batch_fn visit,
                       void *payload) {
    (void)workers;
    fixture *made = (fixture *)source;
    return visit(ctx, payload, &(ldx_batch){source->rows, made->row_ids, NULL, &made->values}, 0);
}

static bool is_live(size_t position) { return position % 100 < 90; }

/* The second half of the rows has the lower ids, and a tenth of the rows go after the build. */
static void make_rows(ldx_context *ctx, fixture *made, size_t rows, uint64_t upper_ids) {
    made->source = (ldx_source){rows, scan};
    made->row_ids = ldx_alloc(ctx, rows, sizeof *made->row_ids);
    assert_ok(ldx_array_init(ctx, &made->values, &COLUMN.type));
    for (size_t row = 0; row < rows; row++) {
        int32_t value = row % 3 == 0 ? 7 : (int32_t)(ldx_mix(row) % rows) - 50;
        assert_ok(row % 13 == 0 ? ldx_array_append_nulls(ctx, &made->values, 1)
                                : ldx_array_append_value(ctx, &made->values,
                                                         (ldx_bytes){(uint8_t *)&value, 4}));
        ldx_id_run run = {row < rows / 2 ? upper_ids + row : row - rows / 2, row, 1};
        made->row_ids[row] = run.id;
        assert_ok(ldx_id_map_add(ctx, &made->built_ids, run));
        run.count = is_live(row);
        assert_ok(ldx_id_map_add(ctx, &made->live_ids, run));
    }
    assert_ok(ldx_id_map_finish(ctx, &made->built_ids));
    assert_ok(ldx_id_map_finish(ctx, &made->live_ids));
}

enum { CODECS = 4 };

static void build(void **state, int codec, size_t rows, fixture *made) {
    ldx_context *ctx = testing_context(state);
    const ldx_kind *kind = codec % 2 ? &ldx_bitmap_kind : &ldx_btree_kind;
    bool is_lance = codec >= 2;
    *made = (fixture){.spec = {kind, is_lance ? "lance" : "paimon", &COLUMN}};
    make_rows(ctx, made, rows, is_lance ? (uint64_t)5 << 32 : rows);
    assert_ok(kind->configure(ctx, &made->spec, &made->options));
    assert_ok(ldx_options_set(ctx, &made->options, "block_size", "300"));
    made->spec.options = &made->options;
    assert_ok(ldx_store_open(ctx, testing_folder(state), &made->files.store, &made->root));
    made->files.prefix = ldx_arena_format(ctx, &made->files.arena, "%s/%d/", made->root, codec);
    ldx_new_index output = {&made->built_ids, &made->files};
    assert_ok(kind->build(ctx, &made->spec, (ldx_bytes){0}, &made->source, &output));
}

static void release(fixture *made) {
    ldx_store_close(made->files.store);
    ldx_file_set_release(&made->files);
    ldx_options_release(&made->options);
    ldx_id_map_release(&made->built_ids);
    ldx_id_map_release(&made->live_ids);
    ldx_array_release(&made->values);
    ldx_free(made->row_ids);
    ldx_free(made->root);
}

static ldx_status open_index(ldx_context *ctx, const fixture *made, ldx_index **index) {
    ldx_stored_index stored = {.dialect = made->spec.dialect,
                               .column = &COLUMN,
                               .files = &made->files,
                               .rows = made->built_ids.rows};
    return ldx_index_open(ctx, made->spec.kind, &stored, index);
}

static void assert_search(ldx_context *ctx, const fixture *made, const ldx_mapped_index *mapped,
                          const char *text) {
    const ldx_index *index = mapped->index;
    ldx_arena arena = {0};
    ldx_expr *leaf;
    ldx_answer answer;
    bool answered = false;
    size_t rows = made->values.length;
    assert_ok(ldx_expr_parse(ctx, &(ldx_expr_scope){&COLUMN, 1, &arena}, text, &leaf));
    assert_ok(ldx_answer_init(ctx, &answer, rows, true));
    assert_ok(index->kind->scalar->search(ctx, mapped, &leaf->predicate, &answer, &answered));
    assert_true(answered);
    uint8_t *selected = ldx_arena_alloc(ctx, &arena, rows, 1);
    ldx_predicate_select(&leaf->predicate, false, &made->values, (ldx_range){0, rows}, selected);
    for (size_t row = 0; row < rows; row++) {
        bool is_null =
            ldx_array_is_null(&made->values, row) && leaf->predicate.test != LDX_TEST_IS_NULL;
        if (ldx_rowset_contains(&answer.sure, row) != (is_live(row) && selected[row]) ||
            ldx_rowset_contains(&answer.nulls, row) != (is_live(row) && is_null))
            fail_msg("%s %s: row %zu of %.40s", made->spec.dialect, index->kind->name, row, text);
    }
    ldx_answer_release(&answer);
    ldx_arena_release(&arena);
}

static void searches_agree_with_scans_whatever_the_cache_holds(void **state) {
    enum { ROWS = 20000 };
    static const char *const filters[] = {"x = 7",   "x > 7",
                                          "x <= 7",  "x BETWEEN 9000 AND 9100",
                                          "x < -99", "x IN (-60, 6, 7, 8, 19000, 99999)",
                                          "x = 0.5", "x IS NULL"};
    ldx_context *ctx = testing_context(state);
    ldx_buffer long_list = {0};
    for (int value = 0; value < ROWS; value++)
        ldx_buffer_put_text(ctx, &long_list,
                            value == 0         ? "x IN (%d"
                            : value + 1 < ROWS ? ",%d"
                                               : ",%d)",
                            value);
    size_t budget = ctx->runtime->memory_budget;
    for (int round = 0; round < 2 * CODECS; round++) {
        ctx->runtime->memory_budget = budget;
        fixture made;
        ldx_index *index;
        build(state, round % CODECS, ROWS, &made);
        ctx->runtime->memory_budget = round < CODECS ? budget : 1;
        assert_ok(open_index(ctx, &made, &index));
        ldx_cache_owner owner;
        ldx_cache_owner_init(ctx, &owner);
        ldx_mapped_index mapped = {.index = index, .ids = &made.live_ids, .cache = &owner};
        /* From the file, and then from the rows of the pages that were kept. */
        for (size_t at = 0; at < 2 * LDX_COUNT_OF(filters); at++)
            assert_search(ctx, &made, &mapped, filters[at % LDX_COUNT_OF(filters)]);
        assert_search(ctx, &made, &mapped, (const char *)long_list.data);
        assert_int_equal(ldx_cache_read_stats(ctx->runtime->cache).bytes > 0, round < CODECS);
        ldx_cache_owner_release(&owner);
        ldx_index_close(index);
        assert_int_equal(ldx_cache_read_stats(ctx->runtime->cache).bytes, 0);
        ldx_file_set_discard(ctx, &made.files);
        release(&made);
    }
    ldx_buffer_release(&long_list);
}

static ldx_status verify(ldx_context *ctx, const fixture *made, uint64_t *held_rows) {
    ldx_index *index;
    ldx_rowset held;
    LDX_TRY(open_index(ctx, made, &index));
    assert_ok(ldx_rowset_init(ctx, &held, made->values.length));
    ldx_status status = index->kind->verify(
        ctx, &(ldx_mapped_index){.index = index, .ids = &made->live_ids}, &held);
    *held_rows = ldx_rowset_count(&held);
    ldx_rowset_release(&held);
    ldx_index_close(index);
    return status;
}

static void flip_bit(const char *path, long at) {
    FILE *file = fopen(path, "r+e");
    fseek(file, at, SEEK_SET);
    int byte = fgetc(file);
    fseek(file, at, SEEK_SET);
    fputc(byte ^ 1 << at % 8, file);
    fclose(file);
}

static void damaged_files_fail_cleanly(void **state) {
    ldx_context *ctx = testing_context(state);
    for (int codec = 0; codec < CODECS; codec++) {
        fixture made;
        uint64_t held = 0;
        size_t noticed = 0;
        build(state, codec, 80, &made);
        assert_ok(verify(ctx, &made, &held));
        assert_int_equal(held, 80);
        for (size_t number = 0; number < ldx_file_set_count(&made.files); number++) {
            const ldx_file *file = ldx_file_set_at(&made.files, number);
            for (long at = 0; at < (long)file->size; at++) {
                flip_bit(file->path, at);
                ldx_status status = verify(ctx, &made, &held);
                if (status != LDX_OK && status != LDX_BAD_DATA && status != LDX_UNSUPPORTED)
                    fail_msg("byte %ld of %s: %s", at, file->path, ctx->error.message);
                noticed += status != LDX_OK || held != 80;
                flip_bit(file->path, at);
            }
        }
        assert_true(noticed > ldx_file_set_bytes(&made.files) / 2);
        release(&made);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TESTING_CASE(searches_agree_with_scans_whatever_the_cache_holds),
        TESTING_CASE(damaged_files_fail_cleanly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
