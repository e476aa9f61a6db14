#include "support/testing.h"

#include "base/memory.h"
#include "base/pool.h"
#include "base/random.h"
#include "expr/value.h"
#include "index/sort/sorter.h"

enum { BATCH_ROWS = 1000, MOST_VALUE_BYTES = 400 };

/* Rows made from their ids, so that none need be kept. */
typedef struct made_source {
    ldx_source source;
    ldx_type type;
    uint64_t distinct;
    uint64_t id_step; /* rows come in this order, modulo their count */
    ldx_batch_fn visit;
    void *payload;
} made_source;

static bool is_null(uint64_t id) { return ldx_mix(id) % 11 == 0; }

static ldx_bytes make_value(const made_source *made, uint64_t id, uint8_t *room) {
    uint64_t number = ldx_mix(ldx_mix(id + 1) % made->distinct);
    if (!ldx_type_has_offsets(&made->type)) {
        memcpy(room, (uint64_t[]){number, number % 3 - 1}, LDX_WIDEST_VALUE);
        return (ldx_bytes){room, ldx_type_width(&made->type)};
    }
    /* Stems of every length, zero bytes, and values that start others. */
    size_t stem = number % 5 == 0 ? (number >> 8) % (MOST_VALUE_BYTES - 8) : number % 16;
    memset(room, 0, stem);
    memcpy(room + stem, &number, sizeof number);
    return (ldx_bytes){room, stem + (number >> 32) % 9};
}

static ldx_status make_batch(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    made_source *made = payload;
    uint64_t ids[BATCH_ROWS];
    ldx_array values;
    ldx_status status = ldx_array_init(ctx, &values, &made->type);
    for (size_t row = 0; status == LDX_OK && row < BATCH_ROWS; row++) {
        uint8_t room[MOST_VALUE_BYTES];
        ids[row] = (item * BATCH_ROWS + row) * made->id_step % made->source.rows;
        status = is_null(ids[row])
                     ? ldx_array_append_nulls(ctx, &values, 1)
                     : ldx_array_append_value(ctx, &values, make_value(made, ids[row], room));
    }
    if (status == LDX_OK)
        status =
            made->visit(ctx, made->payload, &(ldx_batch){BATCH_ROWS, ids, NULL, &values}, worker);
    ldx_array_release(&values);
    return status;
}

static ldx_status scan(ldx_context *ctx, ldx_source *source, size_t workers, ldx_batch_fn visit,
                       void *payload) {
    made_source *made = (made_source *)source;
    made->visit = visit;
    made->payload = payload;
    if (workers > 1)
        return ldx_parallel_for(ctx, source->rows / BATCH_ROWS, make_batch, made);
    for (size_t item = 0; item < source->rows / BATCH_ROWS; item++)
        LDX_TRY(make_batch(ctx, made, item, 0));
    return LDX_OK;
}

/* Strict order and the right count together show that each row comes once. */
static void assert_sorted(ldx_context *ctx, const made_source *made, ldx_sorter *sorter) {
    uint64_t seen = 0;
    uint64_t before = 0;
    for (ldx_sorted_rows rows = {1}; rows.count > 0;) {
        assert_ok(ldx_sorter_next(ctx, sorter, &rows));
        for (size_t row = 0; row < rows.count; before = rows.ids[row++], seen++) {
            uint8_t rooms[2][MOST_VALUE_BYTES];
            uint64_t id = rows.ids[row];
            ldx_bytes value = make_value(made, id, rooms[0]);
            int order = is_null(before) - is_null(id);
            if (order == 0 && !is_null(id))
                order = ldx_value_compare(&made->type, make_value(made, before, rooms[1]), value);
            bool is_right = is_null(id) ? ldx_array_is_null(rows.values, row)
                                        : ldx_value_compare(&made->type, value,
                                                            ldx_array_value(rows.values, row)) == 0;
            if (!is_right || (seen > 0 && (order > 0 || (order == 0 && before >= id))))
                fail_msg("id %" PRIu64 " is wrong after id %" PRIu64, id, before);
        }
    }
    assert_int_equal(seen, made->source.rows);
}

static void check(ldx_context *ctx, made_source made, size_t memory) {
    ldx_sorter *sorter;
    made.source.scan = scan;
    assert_ok(ldx_sorter_open(ctx, &made.type, &made.source, memory, &sorter));
    assert_sorted(ctx, &made, sorter);
    ldx_sorter_rewind(sorter);
    if (made.source.rows < 10000)
        assert_sorted(ctx, &made, sorter);
    ldx_sorter_close(sorter);
}

static void every_type_comes_out_in_order(void **state) {
    static const ldx_type_id types[] = {LDX_TYPE_INT8,   LDX_TYPE_UINT16,  LDX_TYPE_INT32,
                                        LDX_TYPE_UINT64, LDX_TYPE_INT64,   LDX_TYPE_FLOAT,
                                        LDX_TYPE_DOUBLE, LDX_TYPE_DECIMAL, LDX_TYPE_BINARY};
    for (size_t at = 0; at < LDX_COUNT_OF(types); at++) {
        for (uint64_t distinct = 1; distinct < 1000000; distinct *= 70) {
            check(testing_context(state), (made_source){{5000}, {types[at]}, distinct, 1},
                  64 << 20);
            check(testing_context(state), (made_source){{40000}, {types[at]}, distinct, 7919},
                  64 << 20);
        }
    }
    check(testing_context(state), (made_source){{0}, {LDX_TYPE_STRING}, 1, 1}, 0);
}

static void a_large_sort_stays_inside_its_memory(void **state) {
    ldx_context *ctx = testing_context(state);
    check(ctx, (made_source){{900000}, {LDX_TYPE_INT64}, UINT64_MAX, 1}, LDX_SORTER_LEAST_MEMORY);
    check(ctx, (made_source){{400000}, {LDX_TYPE_BINARY}, 100000, 1}, LDX_SORTER_LEAST_MEMORY);
    check(ctx, (made_source){{400000}, {LDX_TYPE_BINARY}, 3, 7919}, LDX_SORTER_LEAST_MEMORY);
    assert_in_range(atomic_load(&ctx->runtime->usage->peak), 1, LDX_SORTER_LEAST_MEMORY);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TESTING_CASE(every_type_comes_out_in_order),
        TESTING_CASE(a_large_sort_stays_inside_its_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
