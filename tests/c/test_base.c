/* Row sets, id maps, the heap, the pool and options, each against a plain model. */
#include "support/testing.h"

#include "base/id_map.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/random.h"
#include "base/top_k.h"

#include <string.h>

enum { ROWS = 3 * LDX_ROWSET_CHUNK_ROWS + 77 };

typedef struct modelled_set {
    ldx_rowset set;
    bool model[ROWS];
} modelled_set;

/* Often on a chunk's border, and sometimes past the end. */
static ldx_range random_range(uint64_t *seed) {
    uint64_t draw = ldx_random_next(seed), first = ldx_random_next(seed) % (ROWS + 10);
    first -= draw % 3 == 0 ? first % LDX_ROWSET_CHUNK_ROWS : 0;
    return (ldx_range){first, draw % 5 == 0 ? LDX_ROWSET_CHUNK_ROWS
                                            : (draw >> 8) % (draw % 2 ? 200 : ROWS)};
}

static void change_at_random(ldx_context *ctx, uint64_t *seed, modelled_set *own,
                             const modelled_set *other) {
    ldx_range range = random_range(seed);
    uint64_t step = ldx_random_next(seed) % 6;
    if (step < 2)
        assert_ok((step ? ldx_rowset_add_range : ldx_rowset_remove_range)(ctx, &own->set, range));
    else if (step < 5)
        assert_ok((step == 2   ? ldx_rowset_unite
                   : step == 3 ? ldx_rowset_intersect
                               : ldx_rowset_subtract)(ctx, &own->set, &other->set));
    else
        ldx_rowset_invert(&own->set);
    for (uint64_t row = 0; row < ROWS; row++) {
        bool mine = own->model[row], theirs = other->model[row],
             inside = row - range.first < range.count;
        bool after[] = {mine && !inside, mine || inside,  mine || theirs,
                        mine && theirs,  mine && !theirs, !mine};
        own->model[row] = after[step];
    }
}

static void check_against_model(const modelled_set *own, ldx_range window) {
    uint64_t end = LDX_MIN(ldx_range_end(window), ROWS), wanted = 0, wrong = 0;
    for (uint64_t row = 0; row < ROWS; row++) {
        wrong += ldx_rowset_contains(&own->set, row) != own->model[row];
        wanted += own->model[row] && row >= window.first && row < end;
    }
    uint64_t in_runs = 0, taken = 0, rows[50], next = window.first;
    for (ldx_range run = {window.first, 0}; ldx_rowset_next_run(&own->set, end, &run);
         in_runs += run.count)
        wrong += memchr(own->model + run.first, false, run.count) != NULL;
    for (size_t count; (count = ldx_rowset_take(&own->set, &next, end, rows, 50)) > 0;
         taken += count)
        wrong += !own->model[rows[0]] || !own->model[rows[count - 1]];
    assert_int_equal(wrong, 0);
    assert_int_equal(ldx_rowset_count_in(&own->set, window), wanted);
    assert_int_equal(in_runs, wanted);
    assert_int_equal(taken, wanted);
}

static void row_sets_follow_their_model(void **state) {
    ldx_context *ctx = testing_context(state);
    static modelled_set sets[2];
    uint64_t seed = 7;
    assert_ok(ldx_rowset_init(ctx, &sets[0].set, ROWS));
    assert_ok(ldx_rowset_init(ctx, &sets[1].set, ROWS));
    for (size_t step = 0; step < 200; step++) {
        change_at_random(ctx, &seed, &sets[step % 2], &sets[1 - step % 2]);
        check_against_model(&sets[step % 2], random_range(&seed));
    }
    ldx_rowset_release(&sets[0].set);
    ldx_rowset_release(&sets[1].set);
}

static void an_id_map_goes_both_ways_and_refuses_a_double(void **state) {
    ldx_context *ctx = testing_context(state);
    ldx_id_map map = {0};
    assert_ok(ldx_id_map_add(ctx, &map, (ldx_id_run){.id = 5, .position = 100, .count = 10}));
    assert_ok(ldx_id_map_add(ctx, &map, (ldx_id_run){.id = 1ull << 40, .position = 0, .count = 3}));
    assert_ok(ldx_id_map_finish(ctx, &map));
    assert_int_equal(ldx_id_map_position(&map, 14), 109);
    assert_int_equal(ldx_id_map_position(&map, 15), LDX_NO_ROW);
    assert_int_equal(ldx_id_map_position(&map, 4), LDX_NO_ROW);
    assert_int_equal(ldx_id_map_id(&map, 2), (1ull << 40) + 2);
    assert_int_equal(ldx_id_map_id(&map, 3), LDX_NO_ROW);
    assert_ok(ldx_id_map_add(ctx, &map, (ldx_id_run){.id = 14, .position = 50, .count = 1}));
    assert_fails(ldx_id_map_finish(ctx, &map), LDX_BAD_DATA, "two rows have the id 14");
    ldx_id_map_release(&map);
}

static void the_heap_keeps_the_least_ranks_and_the_first_of_ties(void **state) {
    (void)state;
    ldx_hit hits[4];
    ldx_top_k top = {hits, 4};
    ldx_top_k_offer(&top, 0, NAN);
    for (uint64_t position = 30; position > 0; position--)
        ldx_top_k_offer(&top, position, (float)(position % 10));
    ldx_top_k_offer_bounded(&top, 40, -1, 5);
    ldx_top_k_sort(&top);
    const uint64_t wanted[] = {10, 20, 30, 1};
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(hits[i].position, wanted[i]);
}

static ldx_status count_item(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    if (worker >= ldx_thread_count(ctx))
        return ldx_fail(ctx, LDX_INTERNAL, "worker %zu", worker);
    atomic_fetch_add((atomic_size_t *)payload, item);
    return item < 500 ? LDX_OK : ldx_fail(ctx, LDX_IO, "item %zu failed", item);
}

static ldx_status nested_item(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)item;
    (void)worker;
    return ldx_parallel_for(ctx, 100, count_item, payload);
}

static void loops_nest_fail_and_cancel(void **state) {
    ldx_context *ctx = testing_context(state);
    atomic_size_t sum = 0;
    assert_ok(ldx_parallel_for(ctx, 50, nested_item, &sum));
    assert_int_equal(sum, 50 * 4950);
    assert_fails(ldx_parallel_for(ctx, 1000, count_item, &sum), LDX_IO, "item 500 failed");
    atomic_fetch_add(&ctx->runtime->cancel_epoch, 1);
    assert_fails(ldx_parallel_for(ctx, 10, count_item, &sum), LDX_CANCELLED, "cancelled");
}

static void sizes_and_times_are_read_as_people_write_them(void **state) {
    ldx_context *ctx = testing_context(state);
    static const struct {
        const char *text;
        uint64_t bytes;
    } sizes[] = {{"4096", 4096}, {"1.5G", 3ull << 29}, {"2 GiB", 2ull << 30}, {"64 kb", 65536},
                 {"", 0},        {"-1M", 0},           {"3 parsecs", 0},      {"1e30", 0}};
    ldx_options options = {0};
    for (size_t i = 0; i < LDX_COUNT_OF(sizes); i++) {
        uint64_t bytes = 0;
        assert_ok(ldx_options_set(ctx, &options, "memory", "%s", sizes[i].text));
        assert_int_equal(ldx_options_size(ctx, &options, "memory", &bytes),
                         sizes[i].bytes ? LDX_OK : LDX_INVALID);
        assert_int_equal(bytes, sizes[i].bytes);
    }
    double seconds = 0;
    assert_ok(ldx_options_set(ctx, &options, "age", "2h"));
    assert_ok(ldx_options_duration(ctx, &options, "age", &seconds));
    assert_true(seconds == 7200);
    assert_fails(ldx_options_check(ctx, &options, (const char *[]){"memory", "ago", NULL}),
                 LDX_INVALID, "unknown option 'age'; did you mean 'ago'?");
    ldx_options_release(&options);
}

static void a_long_message_is_cut_between_characters(void **state) {
    ldx_context *ctx = testing_context(state);
    ldx_fail(ctx, LDX_IO, "%*s%s", (int)sizeof ctx->error.message - 3, "", "\xE2\x82\xAC");
    assert_null(strchr(ctx->error.message, '\xE2'));
}

static void blocks_keep_their_content_as_they_grow(void **state) {
    ldx_context *ctx = testing_context(state);
    uint8_t *block = NULL;
    for (size_t size = 1, before = 0; size < 40 << 20; before = size, size *= 6) {
        block = ldx_realloc(ctx, block, size, 1);
        assert_int_equal((uintptr_t)block % 64, 0);
        assert_true(before == 0 || (block[0] == 7 && block[before - 1] == 7));
        memset(block, 7, size);
    }
    assert_null(ldx_realloc(ctx, block, SIZE_MAX / 2, 3));
    ldx_free(block);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TESTING_CASE(row_sets_follow_their_model),
        TESTING_CASE(an_id_map_goes_both_ways_and_refuses_a_double),
        TESTING_CASE(the_heap_keeps_the_least_ranks_and_the_first_of_ties),
        TESTING_CASE(loops_nest_fail_and_cancel),
        TESTING_CASE(sizes_and_times_are_read_as_people_write_them),
        TESTING_CASE(a_long_message_is_cut_between_characters),
        TESTING_CASE(blocks_keep_their_content_as_they_grow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
