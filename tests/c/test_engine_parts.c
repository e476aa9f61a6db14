/* The parts of the engine that need no table: sweeps, samples and notes. */
#include "base/memory.h"
#include "engine/scan.h"
#include "engine/sweep.h"
#include "support/testing.h"

enum { ROWS = 300000, LANES = 4 };

typedef struct visits {
    atomic_uchar counts[ROWS];
    uint64_t lane_ends[LANES];
    atomic_size_t jumps;
} visits;

static ldx_status count_visit(ldx_context *ctx, void *payload, ldx_range span, size_t lane) {
    (void)ctx;
    visits *seen = payload;
    seen->jumps += span.first != seen->lane_ends[lane];
    seen->lane_ends[lane] = ldx_range_end(span);
    for (uint64_t row = span.first; row < ldx_range_end(span); row++)
        seen->counts[row]++;
    return LDX_OK;
}

static void a_sweep_visits_each_row_once_in_long_stretches(void **state) {
    ldx_context *ctx = testing_context(state);
    const ldx_part parts[] = {{{0, 10}}, {{10, 140000}}, {{140010, ROWS - 140010}}};
    ldx_snapshot snapshot = {.rows = ROWS, .part_count = LDX_COUNT_OF(parts), .parts = parts};
    ldx_rowset rows;
    assert_ok(ldx_rowset_init(ctx, &rows, ROWS));
    assert_ok(ldx_rowset_add_range(ctx, &rows, (ldx_range){7, 200000}));
    assert_ok(ldx_rowset_add(ctx, &rows, 290000));
    for (size_t lanes = 1; lanes <= LANES; lanes++) {
        visits *seen = LDX_NEW(ctx, visits);
        ldx_sweep sweep = {&snapshot, &rows, 512, 100, lanes, lanes, count_visit, NULL, seen};
        assert_ok(ldx_sweep_run(ctx, &sweep));
        for (uint64_t row = 0; row < ROWS; row++)
            assert_in_range(seen->counts[row], ldx_rowset_contains(&rows, row), 1);
        assert_int_equal(seen->counts[250000], 0);
        assert_in_range(seen->jumps, 2, lanes == 1 ? 2 : 100);
        ldx_free(seen);
    }
    ldx_rowset_release(&rows);
}

static void a_sample_is_spread_over_its_rows_in_runs(void **state) {
    ldx_context *ctx = testing_context(state);
    ldx_rowset rows, sample;
    assert_ok(ldx_rowset_init(ctx, &rows, ROWS));
    assert_ok(ldx_rowset_add_range(ctx, &rows, (ldx_range){0, 100000}));
    assert_ok(ldx_rowset_add_range(ctx, &rows, (ldx_range){200000, 100000}));
    assert_ok(ldx_sample_rows(ctx, &rows, 10001, 512, 1, &sample));
    assert_int_equal(ldx_rowset_count(&sample), 10001);
    for (uint64_t first = 0; first < ROWS; first += 10000) {
        bool is_inside = ldx_rowset_contains(&rows, first);
        assert_in_range(ldx_rowset_count_in(&sample, (ldx_range){first, 10000}), is_inside * 350,
                        is_inside * 650);
    }
    size_t runs = 0;
    for (ldx_range run = {0, 0}; ldx_rowset_next_run(&sample, ROWS, &run);)
        runs++;
    assert_in_range(runs, 100, 130);
    ldx_rowset_release(&sample);
    ldx_rowset_release(&rows);
}

static void notes_of_a_newer_version_are_absent(void **state) {
    (void)state;
    ldx_value_hash written = {3, UINT64_MAX, 5}, read;
    json_t *notes = ldx_notes_new(&(ldx_provenance){written}, NULL, json_true());
    assert_true(ldx_notes_value_hash(notes, &read) && ldx_value_hash_equal(written, read));
    assert_true(json_is_true(ldx_notes_of_kind(notes)));
    json_object_set_new(notes, "version", json_integer(2));
    assert_false(ldx_notes_value_hash(notes, &read));
    assert_null(ldx_notes_of_kind(notes));
    json_decref(notes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TESTING_CASE(a_sweep_visits_each_row_once_in_long_stretches),
        TESTING_CASE(a_sample_is_spread_over_its_rows_in_runs),
        TESTING_CASE(notes_of_a_newer_version_are_absent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
