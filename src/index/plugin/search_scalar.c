/* One predicate through a plugin: offered as Substrait and JSON, planned, searched, and its ids
 * checked and turned into rows. */
#include "expr/answer.h"
#include "expr/literal.h"
#include "expr/substrait.h"
#include "index/plugin/adapter.h"

typedef struct lookup {
    ldx_plugin_index *loaded;
    ldx_buffer substrait, context, value;
    ldx_abi_query_plan plan;
    ldx_abi_matches matches;
} lookup;

static const char *op_name(const ldx_predicate *predicate) {
    static const char *const ranges[3][3] = {
        {NULL, "lt", "lte"}, {"gt", "gt_lt", "gt_lte"}, {"gte", "gte_lt", "between"}};
    const ldx_bound *lower = &predicate->lower, *upper = &predicate->upper;
    switch (predicate->test) {
    case LDX_TEST_IS_NULL:
        return "is_null";
    case LDX_TEST_IN:
        return predicate->value_count == 1 ? "equal" : "in";
    case LDX_TEST_LIKE:
        return "like";
    default:
        return ranges[lower->present ? 1 + lower->inclusive : 0]
                     [upper->present ? 1 + upper->inclusive : 0];
    }
}

/* Text that is not UTF-8 has no JSON form, which leaves `*valid` false. */
static void add_value(ldx_context *ctx, lookup *state, const ldx_predicate *predicate,
                      ldx_bytes value, json_t *values, bool *valid) {
    state->value.size = 0;
    ldx_value_put_text(ctx, &state->value, &predicate->field->type, value);
    const char *text = state->value.size ? (const char *)state->value.data : "";
    *valid &= json_array_append_new(values, json_stringn(text, state->value.size)) == 0;
}

static ldx_status put_context(ldx_context *ctx, lookup *state, const ldx_predicate *predicate,
                              bool *valid) {
    json_t *context = json_pack("{ss ss s[]}", "column", predicate->field->name, "op",
                                op_name(predicate), "values");
    json_t *values = json_object_get(context, "values");
    for (size_t at = 0; predicate->test == LDX_TEST_IN && at < predicate->value_count; at++)
        add_value(ctx, state, predicate, predicate->values[at], values, valid);
    if (predicate->test == LDX_TEST_RANGE && predicate->lower.present)
        add_value(ctx, state, predicate, predicate->lower.value, values, valid);
    if (predicate->test == LDX_TEST_RANGE && predicate->upper.present)
        add_value(ctx, state, predicate, predicate->upper.value, values, valid);
    if (predicate->test == LDX_TEST_LIKE)
        add_value(ctx, state, predicate, predicate->pattern, values, valid);
    ldx_status status = ldx_json_write(ctx, context, &state->context);
    json_decref(context);
    return status == LDX_OK ? ldx_buffer_status(ctx, &state->value) : status;
}

static ldx_status plan_query(ldx_context *ctx, lookup *state, const ldx_predicate *predicate) {
    const ldx_abi_scalar_plugin *plugin = &ldx_plugin_of(state->loaded->index.kind)->abi.scalar;
    bool valid = ldx_substrait_can_write(predicate);
    if (valid)
        LDX_TRY(put_context(ctx, state, predicate, &valid));
    if (!valid)
        return LDX_OK;
    LDX_TRY(ldx_substrait_write(ctx, predicate, &state->substrait));
    ldx_abi_predicate offered = {LDX_ABI_INIT(ldx_abi_predicate),
                                 .substrait = ldx_buffer_lend(&state->substrait),
                                 .substrait_minor = LDX_SUBSTRAIT_MINOR,
                                 .schema_ipc = ldx_buffer_lend(&state->loaded->schema_ipc),
                                 .context_json = ldx_buffer_lend(&state->context),
                                 .details = state->loaded->load.details};
    ldx_abi_error error = {LDX_ABI_INIT(ldx_abi_error)};
    LDX_TRY(ldx_status_from_plugin(
        ctx, plugin->plan_query(plugin->self, &offered, &state->plan, &error), &error));
    if (state->plan.accepted && !plugin->provides_exact_answer(plugin->self))
        state->plan.needs_recheck = true;
    return ldx_abi_view_check(ctx, ldx_abi_view_of(state->plan.query), 1, "the query");
}

/* With `rows` NULL it only checks, so that a faulty answer leaves no trace. */
static ldx_status add_ids(ldx_context *ctx, const ldx_mapped_index *segment, ldx_abi_bytes bytes,
                          ldx_rowset *rows) {
    LDX_TRY(ldx_abi_view_check(ctx, ldx_abi_view_of(bytes), sizeof(uint64_t), "the ids"));
    const uint64_t *ids = bytes.data;
    size_t count = bytes.size / sizeof *ids;
    for (size_t at = 0; at < count; at++) {
        if (at > 0 && ids[at] <= ids[at - 1])
            return ldx_fail(ctx, LDX_INTERNAL, "ids are out of order: %" PRIu64 " follows %" PRIu64,
                            ids[at], ids[at - 1]);
        uint64_t position = LDX_NO_ROW;
        if (rows || at + 1 == count)
            LDX_TRY(ldx_plugin_place_id(ctx, segment, ids[at], &position));
        if (rows)
            LDX_TRY(ldx_rowset_add(ctx, rows, position));
    }
    return LDX_OK;
}

static ldx_status search(ldx_context *ctx, lookup *state, const ldx_mapped_index *segment,
                         ldx_answer *answer) {
    ldx_plugin_index *loaded = state->loaded;
    ldx_abi_matches *matches = &state->matches;
    ldx_plugin_call plugin_call;
    ldx_plugin_call_begin(ctx, &plugin_call, &loaded->fault);
    ldx_abi_scalar_query query = {LDX_ABI_INIT(ldx_abi_scalar_query),
                                  ldx_abi_view_of(state->plan.query), &plugin_call.progress,
                                  answer->wants_nulls};
    LDX_TRY(
        ldx_plugin_call_end(&plugin_call, loaded->abi.scalar.search(loaded->abi.scalar.self, &query,
                                                                    matches, &plugin_call.error)));
    if (matches->exactness < LDX_ABI_EXACT || matches->exactness > LDX_ABI_AT_LEAST)
        return ldx_fail(ctx, LDX_INTERNAL, "%" PRIu64 " is not an exactness", matches->exactness);
    LDX_TRY(add_ids(ctx, segment, matches->ids, NULL));
    LDX_TRY(add_ids(ctx, segment, matches->null_ids, NULL));

    bool sure = matches->exactness != LDX_ABI_AT_MOST && !state->plan.needs_recheck;
    LDX_TRY(add_ids(ctx, segment, matches->ids, sure ? &answer->sure : &answer->possible));
    if (matches->exactness == LDX_ABI_AT_LEAST)
        LDX_TRY(ldx_id_map_mark(ctx, segment->ids, &answer->possible));
    return answer->wants_nulls ? add_ids(ctx, segment, matches->null_ids, &answer->nulls) : LDX_OK;
}

ldx_status ldx_plugin_search_scalar(ldx_context *ctx, const ldx_mapped_index *segment,
                                    const ldx_predicate *predicate, ldx_answer *answer,
                                    bool *answered) {
    ldx_index *index = segment->index;
    lookup state = {(ldx_plugin_index *)index, .plan = {LDX_ABI_INIT(ldx_abi_query_plan)},
                    .matches = {LDX_ABI_INIT(ldx_abi_matches)}};
    ldx_status status =
        ldx_plugin_blame(ctx, index->kind, "plan_query", plan_query(ctx, &state, predicate));
    *answered = status == LDX_OK && state.plan.accepted;
    if (*answered)
        status = ldx_plugin_blame(ctx, index->kind, "search", search(ctx, &state, segment, answer));
    ldx_abi_free(&state.matches.ids);
    ldx_abi_free(&state.matches.null_ids);
    ldx_abi_free(&state.plan.query);
    ldx_buffer_release(&state.substrait);
    ldx_buffer_release(&state.context);
    ldx_buffer_release(&state.value);
    return status;
}
