/* The frame of a conformance run: the tables, the segments over them, and the verdicts. */
#include "index/plugin/conformance.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/runtime.h"
#include "expr/literal.h"

#include <stdio.h>
#include <string.h>

enum { BATCH_ROWS = 400, DISTINCT_VALUES = 50, SEGMENTS = 3 };

/* ---- Segments ---- */

bool ldx_trial_segment_holds(const ldx_trial_segment *segment, uint64_t row) {
    return row - segment->rows.first < segment->rows.count &&
           !(segment->has_deletions && row % 11 == 5);
}

static ldx_status visit_rows(ldx_context *ctx, const ldx_trial_segment *segment, ldx_range rows,
                             ldx_array *values, ldx_batch_fn visit, void *payload) {
    const ldx_trial_table *table = segment->table;
    uint64_t ids[BATCH_ROWS];
    float vectors[BATCH_ROWS][LDX_TRIAL_DIMENSION];
    ldx_batch batch = {0, ids, table->sample_format ? NULL : vectors[0], values};
    for (uint64_t row = rows.first; row < ldx_range_end(rows); row++) {
        if (!ldx_trial_segment_holds(segment, row))
            continue;
        if (batch.vectors)
            memcpy(vectors[batch.count], table->vectors.data + row * sizeof *vectors,
                   sizeof *vectors);
        else
            LDX_TRY(ldx_array_append_rows(ctx, values, &table->values, row, 1));
        ids[batch.count++] = row - segment->rows.first;
    }
    return batch.count > 0 ? visit(ctx, payload, &batch, 0) : LDX_OK;
}

static ldx_status scan_segment(ldx_context *ctx, ldx_source *source, size_t workers,
                               ldx_batch_fn visit, void *payload) {
    (void)workers;
    const ldx_trial_segment *segment = (const ldx_trial_segment *)source;
    ldx_array values = {0};
    ldx_status status = ldx_array_init(ctx, &values, &segment->table->column.type);
    for (uint64_t first = 0; status == LDX_OK && first < LDX_TRIAL_ROWS; first += BATCH_ROWS) {
        ldx_array_clear(&values);
        status = visit_rows(ctx, segment, (ldx_range){first, BATCH_ROWS}, &values, visit, payload);
    }
    ldx_array_release(&values);
    if (segment->cancels)
        atomic_store(&ctx->call->cancelled, true);
    return status;
}

ldx_status ldx_trial_segment_init(ldx_context *ctx, ldx_trial_segment *segment) {
    segment->source = (ldx_source){.rows = segment->rows.count, .scan = scan_segment};
    LDX_TRY(ldx_id_map_add(ctx, &segment->ids,
                           (ldx_id_run){0, segment->rows.first, segment->rows.count}));
    LDX_TRY(ldx_id_map_finish(ctx, &segment->ids));
    return ldx_interim_segment_init(ctx, &segment->stored, &segment->ids);
}

ldx_status ldx_trial_segment_build(ldx_context *ctx, ldx_trial_segment *segment, ldx_bytes model) {
    const ldx_index_spec *spec = &segment->table->spec;
    LDX_TRY(ldx_trial_segment_init(ctx, segment));
    LDX_TRY(spec->kind->build(ctx, spec, model, &segment->source, &segment->stored.written));
    return ldx_interim_segment_open(ctx, &segment->stored, spec);
}

static ldx_status compare_held(ldx_context *ctx, ldx_trial_segment *segment, ldx_rowset *held,
                               json_t *description) {
    ldx_index *index = segment->stored.index;
    LDX_TRY(ldx_rowset_init(ctx, held, LDX_TRIAL_ROWS));
    ldx_mapped_index mapped = ldx_interim_segment_mapped(&segment->stored);
    LDX_TRY(index->kind->verify(ctx, &mapped, held));
    for (uint64_t row = 0; !index->hides_rows && row < LDX_TRIAL_ROWS; row++)
        if (ldx_rowset_contains(held, row) != ldx_trial_segment_holds(segment, row))
            return ldx_fail(ctx, LDX_BAD_DATA, "included_ranges is wrong about id %" PRIu64,
                            row - segment->rows.first);
    return index->kind->describe(ctx, index, description);
}

ldx_status ldx_trial_segment_inspect(ldx_context *ctx, ldx_trial_segment *segment) {
    ldx_rowset held = {0};
    json_t *description = json_object();
    ldx_status status = compare_held(ctx, segment, &held, description);
    json_decref(description);
    ldx_rowset_release(&held);
    return status;
}

/* ---- Trials for both contracts ---- */

static ldx_status try_no_rows(ldx_context *ctx, const ldx_trial_table *table,
                              ldx_trial_segment *segments) {
    segments[0] = (ldx_trial_segment){.table = table, .rows = {5, 1}, .has_deletions = true};
    LDX_TRY(ldx_trial_segment_build(ctx, segments, (ldx_bytes){0}));
    return ldx_trial_segment_inspect(ctx, segments);
}

/* The host reports the cancellation whatever the plugin says; this is for its clean-up. */
static ldx_status try_cancelling(ldx_context *ctx, const ldx_trial_table *table,
                                 ldx_trial_segment *segments) {
    segments[0] = (ldx_trial_segment){.table = table, .rows = {0, LDX_TRIAL_ROWS}, .cancels = true};
    ldx_call call;
    ldx_context *inner = ldx_call_begin(&call, ctx->runtime, NULL);
    ldx_status status = ldx_trial_segment_build(inner, segments, (ldx_bytes){0});
    if (ldx_call_end(&call, status, &ctx->error) == LDX_OK)
        return ldx_fail(ctx, LDX_BAD_DATA, "the build neither read its rows nor asked `cancelled`");
    return status == LDX_CANCELLED ? LDX_OK : status;
}

static const ldx_trial common_trials[] = {
    {"a segment of no rows", try_no_rows}, {"a cancelled build", try_cancelling}, {0}};

/* ---- Tables ---- */

static ldx_status append_sample(ldx_context *ctx, ldx_trial_table *table, int number) {
    char text[64];
    uint8_t fixed[sizeof(ldx_int128)];
    const ldx_type *type = &table->column.type;
    size_t size = (size_t)snprintf(text, sizeof text, table->sample_format, number);
    ldx_literal literal = {LDX_LITERAL_STRING, .bytes = {(const uint8_t *)text, size}};
    if (ldx_type_has_offsets(type))
        return ldx_array_append_value(ctx, &table->values, literal.bytes);
    ldx_int128 rank;
    bool exact;
    LDX_TRY(ldx_literal_rank(ctx, &literal, type, &rank, &exact));
    ldx_value_of_rank(type, rank, fixed);
    return ldx_array_append_value(ctx, &table->values, (ldx_bytes){fixed, ldx_type_width(type)});
}

static ldx_status fill_table(ldx_context *ctx, ldx_trial_table *table) {
    uint64_t seed = 1;
    LDX_TRY(ldx_array_init(ctx, &table->values, &table->column.type));
    for (size_t row = 0; table->sample_format && row < LDX_TRIAL_ROWS; row++) {
        uint64_t number = ldx_random_next(&seed) % (DISTINCT_VALUES + 5);
        LDX_TRY(number < DISTINCT_VALUES ? append_sample(ctx, table, (int)number)
                                         : ldx_array_append_nulls(ctx, &table->values, 1));
    }
    for (size_t at = 0; !table->sample_format && at < LDX_TRIAL_ROWS * LDX_TRIAL_DIMENSION; at++)
        ldx_buffer_put(ctx, &table->vectors, &(float){(float)ldx_random_unit(&seed) - 0.5f},
                       sizeof(float));
    return ldx_buffer_status(ctx, &table->vectors);
}

typedef struct run {
    const ldx_kind *kind;
    const ldx_options *options;
    json_t *checks;
    bool accepted;
    ldx_error refusal;
} run;

static ldx_status record(ldx_context *ctx, run *state, const char *subject, const char *name,
                         ldx_status verdict) {
    if (verdict == LDX_CANCELLED)
        LDX_TRY(ldx_poll(ctx));
    return ldx_json_append(ctx, state->checks,
                           json_pack("{ss ss++ sb ss}", "type", state->kind->name, "name", subject,
                                     ": ", name, "ok", verdict == LDX_OK, "message",
                                     verdict == LDX_OK ? "" : ctx->error.message));
}

static ldx_status run_trial(ldx_context *ctx, const ldx_trial *trial,
                            const ldx_trial_table *table) {
    atomic_size_t *blocks = &ctx->runtime->usage->references;
    size_t blocks_before = *blocks;
    ldx_trial_segment segments[SEGMENTS] = {0};
    ldx_status status = trial->run(ctx, table, segments);
    for (size_t at = 0; at < SEGMENTS; at++) {
        ldx_interim_segment_release(&segments[at].stored);
        ldx_id_map_release(&segments[at].ids);
    }
    if (status == LDX_OK && *blocks > blocks_before)
        return ldx_fail(ctx, LDX_BAD_DATA, "%zu block(s) from the host were never freed",
                        *blocks - blocks_before);
    return status;
}

static ldx_status try_table(ldx_context *ctx, run *state, ldx_trial_table *table,
                            const char *subject) {
    bool is_vector = !table->sample_format;
    table->spec.kind = state->kind;
    table->spec.dialect = "paimon";
    table->spec.column = &table->column;
    table->spec.options = state->options;
    if (state->kind->configure(ctx, &table->spec, &table->options) != LDX_OK) {
        state->refusal = ctx->error;
        return LDX_OK;
    }
    state->accepted = true;
    table->spec.options = &table->options;
    LDX_TRY(fill_table(ctx, table));
    const ldx_trial *lists[] = {is_vector ? ldx_vector_trials : ldx_scalar_trials, common_trials};
    for (size_t list = 0; list < LDX_COUNT_OF(lists); list++)
        for (const ldx_trial *trial = lists[list]; trial->name; trial++)
            LDX_TRY(record(ctx, state, subject, trial->name, run_trial(ctx, trial, table)));
    return LDX_OK;
}

static ldx_status run_table(ldx_context *ctx, run *state, ldx_trial_table table) {
    char type[LDX_TYPE_TEXT_SIZE];
    ldx_status status = try_table(ctx, state, &table,
                                  table.sample_format ? ldx_type_text(&table.column.type, type)
                                                      : ldx_metric_name(table.spec.metric));
    ldx_options_release(&table.options);
    ldx_array_release(&table.values);
    ldx_buffer_release(&table.vectors);
    return status;
}

ldx_status ldx_conformance_run(ldx_context *ctx, const ldx_kind *kind, const ldx_options *options,
                               json_t *checks) {
#define COLUMN(...)                                                                                \
    {                                                                                              \
        "c", -1, true, { __VA_ARGS__ }                                                             \
    }
    static const ldx_field element = COLUMN(LDX_TYPE_FLOAT);
    static const ldx_trial_table scalar_tables[] = {
        {"%d", COLUMN(LDX_TYPE_INT32)},
        {"-%d000000000", COLUMN(LDX_TYPE_INT64)},
        {"%d.5", COLUMN(LDX_TYPE_DOUBLE)},
        {"%d.25", COLUMN(LDX_TYPE_DECIMAL, .precision = 10, .scale = 2)},
        {"20%02d-02-28", COLUMN(LDX_TYPE_DATE)},
        {"20%02d-02-28 12:00:00", COLUMN(LDX_TYPE_TIMESTAMP, .unit = LDX_MICROS)},
        {"the \"naïve\" 100%% word_%d", COLUMN(LDX_TYPE_STRING)}};
    ldx_trial_table vectors = {.column = COLUMN(LDX_TYPE_LIST, LDX_TRIAL_DIMENSION,
                                                .child_count = 1, .children = &element),
                               .spec.dimension = LDX_TRIAL_DIMENSION};
    run state = {kind, options, checks};
    for (size_t at = 0; !ldx_kind_is_vector(kind) && at < LDX_COUNT_OF(scalar_tables); at++)
        LDX_TRY(run_table(ctx, &state, scalar_tables[at]));
    for (; ldx_kind_is_vector(kind) && vectors.spec.metric <= LDX_METRIC_DOT; vectors.spec.metric++)
        LDX_TRY(run_table(ctx, &state, vectors));
    ctx->error = state.refusal;
    return record(ctx, &state, "planning", "a column is accepted",
                  state.accepted ? LDX_OK : LDX_INVALID);
}
