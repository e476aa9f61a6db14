/* Planning and writing segments through a plugin. */
#include "base/random.h"
#include "expr/value.h"
#include "index/plugin/adapter.h"
#include "index/plugin/training.h"

_Static_assert((int)LDX_METRIC_COSINE == LDX_ABI_COSINE && (int)LDX_METRIC_DOT == LDX_ABI_DOT,
               "metrics cross the boundary as they are");

enum { MAX_DETAILS_BYTES = 1 << 20, GUESSED_BYTES_PER_VALUE = 16 };

/* A spec as the plugin sees it, and the plugin's plan for it. */
typedef struct planned {
    ldx_buffer field_json, options_json;
    ldx_abi_spec spec;
    ldx_abi_training_plan plan;
} planned;

static void planned_release(planned *made) {
    ldx_buffer_release(&made->field_json);
    ldx_buffer_release(&made->options_json);
    ldx_abi_free(&made->plan.options_json);
}

static ldx_status check_vector_spec(ldx_context *ctx, const ldx_index_spec *spec) {
    LDX_TRY(ldx_check_metric(ctx, spec->column, spec->metric));
    if (spec->metric > LDX_METRIC_DOT ||
        !(ldx_plugin_of(spec->kind)->abi.vector.capabilities & (1u << spec->metric)))
        return ldx_fail(ctx, LDX_INVALID, "it does not support the metric %s; choose another",
                        ldx_metric_name(spec->metric));
    return LDX_OK;
}

static ldx_status ask_for_plan(ldx_context *ctx, const ldx_index_spec *spec, planned *made) {
    const ldx_plugin *plugin = ldx_plugin_of(spec->kind);
    if (plugin->is_vector)
        LDX_TRY(check_vector_spec(ctx, spec));
    LDX_TRY(ldx_plugin_put_field(ctx, spec->column, &made->field_json));
    LDX_TRY(ldx_plugin_put_options(ctx, spec->options, &made->options_json));
    made->spec = (ldx_abi_spec){LDX_ABI_INIT(ldx_abi_spec),
                                .field_json = ldx_buffer_lend(&made->field_json),
                                .options_json = ldx_buffer_lend(&made->options_json),
                                .seed = spec->seed,
                                .dimension = (uint32_t)spec->dimension,
                                .metric = spec->metric};
    made->plan = (ldx_abi_training_plan){LDX_ABI_INIT(ldx_abi_training_plan)};
    ldx_abi_error error = {LDX_ABI_INIT(ldx_abi_error)};
    ldx_abi_status returned = plugin->abi.common.new_training_plan(
        plugin->abi.common.self, &made->spec, &made->plan, &error);
    LDX_TRY(ldx_status_from_plugin(ctx, returned, &error));
    uint64_t order = made->plan.order;
    if (order > LDX_ABI_ORDER_ID ||
        (order == LDX_ABI_ORDER_VALUE && !ldx_type_is_ordered(&spec->column->type)))
        return ldx_fail(ctx, LDX_INVALID, "the rows of column '%s' cannot be put in order %" PRIu64,
                        spec->column->name, order);
    return LDX_OK;
}

static ldx_status planned_init(ldx_context *ctx, planned *made, const ldx_index_spec *spec) {
    *made = (planned){0};
    return ldx_plugin_blame(ctx, spec->kind, "new_training_plan", ask_for_plan(ctx, spec, made));
}

ldx_status ldx_plugin_configure(ldx_context *ctx, const ldx_index_spec *spec,
                                ldx_options *complete) {
    const char *const *known = ldx_plugin_of(spec->kind)->build_options;
    if (known)
        LDX_TRY(ldx_options_check(ctx, spec->options, known));
    planned made;
    json_t *options = NULL;
    ldx_status status = planned_init(ctx, &made, spec);
    if (status == LDX_OK)
        status = ldx_plugin_blame(ctx, spec->kind, "new_training_plan",
                                  ldx_plugin_parse_json(ctx, made.plan.options_json, &options));
    if (status == LDX_OK)
        status = made.plan.options_json.size > 0
                     ? ldx_json_to_options(ctx, options, complete)
                     : ldx_options_copy(ctx, complete, spec->options, "");
    json_decref(options);
    planned_release(&made);
    return status;
}

ldx_status ldx_plugin_estimate(ldx_context *ctx, const ldx_index_spec *spec, uint64_t rows,
                               ldx_estimate *estimate) {
    planned made;
    ldx_status status = planned_init(ctx, &made, spec);
    uint64_t guess = GUESSED_BYTES_PER_VALUE + spec->dimension * sizeof(float);
    *estimate = (ldx_estimate){
        .file_bytes = rows * (made.plan.bytes_per_row ? made.plan.bytes_per_row : guess),
        .least_memory = LDX_SCAN_THREAD_BYTES + LDX_SORTER_LEAST_MEMORY + 4 * LDX_BATCH_BYTES,
        .sample_rows = spec->kind->train ? LDX_MIN(rows, made.plan.sample_rows) : 0,
        .shard_rows = made.plan.shard_rows};
    planned_release(&made);
    return status;
}

/* What a method that builds is lent. */
typedef struct lent {
    planned made;
    ldx_training training;
    ldx_plugin_files files;
    ldx_plugin_call plugin_call;
    ldx_abi_build build;
} lent;

/* On success the call has begun. `loan` starts zeroed; `source` may be NULL. */
static ldx_status lend(ldx_context *ctx, lent *loan, const ldx_index_spec *spec, ldx_source *source,
                       ldx_fault *index_fault) {
    LDX_TRY(planned_init(ctx, &loan->made, spec));
    if (source)
        LDX_TRY(ldx_training_init(ctx, &loan->training, spec, loan->made.plan.order, source));
    ldx_plugin_call_begin(ctx, &loan->plugin_call, index_fault);
    loan->training.plugin_call = &loan->plugin_call;
    loan->build =
        (ldx_abi_build){LDX_ABI_INIT(ldx_abi_build), .spec = &loan->made.spec,
                        .data = source ? &loan->training.data : NULL, .rows = loan->training.rows,
                        .progress = &loan->plugin_call.progress};
    return LDX_OK;
}

static void lent_release(lent *loan) {
    ldx_plugin_files_release(&loan->files);
    ldx_training_release(&loan->training);
    planned_release(&loan->made);
}

/* Appends what the plugin returned to `kept`, and frees it. */
static ldx_status keep_bytes(ldx_context *ctx, ldx_status status, ldx_abi_bytes *bytes,
                             const char *what, ldx_buffer *kept) {
    if (status == LDX_OK)
        status = ldx_abi_view_check(ctx, ldx_abi_view_of(*bytes), 1, what);
    if (status == LDX_OK && bytes->size > 0)
        status = ldx_buffer_append(ctx, kept, bytes->data, bytes->size);
    ldx_abi_free(bytes);
    return status;
}

ldx_status ldx_plugin_train(ldx_context *ctx, const ldx_index_spec *spec, uint64_t rows,
                            ldx_source *sample, ldx_buffer *model) {
    (void)rows;
    const ldx_abi_vector_plugin *abi = &ldx_plugin_of(spec->kind)->abi.vector;
    lent loan = {0};
    ldx_status status = lend(ctx, &loan, spec, sample, NULL);
    if (status == LDX_OK && loan.build.rows > 0 && loan.made.plan.sample_rows > 0) {
        ldx_abi_bytes bytes = {0};
        status =
            ldx_plugin_call_end(&loan.plugin_call, abi->train_model(abi->self, &loan.build, &bytes,
                                                                    &loan.plugin_call.error));
        status = ldx_plugin_blame(ctx, spec->kind, "train_model",
                                  keep_bytes(ctx, status, &bytes, "the model", model));
    }
    lent_release(&loan);
    return status;
}

static ldx_status call_writer(ldx_context *ctx, lent *loan, const ldx_plugin_write *write,
                              ldx_new_index *output) {
    ldx_plugin_files_init(ctx, &loan->files, output->files, output->files,
                          &loan->plugin_call.fault);
    loan->build.store = &loan->files.store;
    loan->build.model = (ldx_abi_view){write->model.data, write->model.size};
    ldx_abi_built built = {LDX_ABI_INIT(ldx_abi_built)};
    if (write->base)
        pthread_mutex_lock(&write->base->lock);
    ldx_abi_status returned = write->call(write, &loan->build, &built, &loan->plugin_call.error);
    if (write->base)
        pthread_mutex_unlock(&write->base->lock);
    ldx_status status = ldx_plugin_call_end(&loan->plugin_call, returned);
    if (status == LDX_OK && built.details.size > MAX_DETAILS_BYTES)
        status = ldx_fail(ctx, LDX_INVALID, "the details pass 1 MiB; put them in a file");
    LDX_TRY(keep_bytes(ctx, status, &built.details, "the details", &output->details));
    output->details_version = (uint32_t)LDX_MIN(built.format_version, UINT32_MAX);
    return ldx_plugin_files_check_finished(ctx, &loan->files);
}

static ldx_status take_notes(ldx_context *ctx, const ldx_index_spec *spec,
                             const ldx_plugin_write *write, ldx_new_index *output) {
    const ldx_plugin *plugin = ldx_plugin_of(spec->kind);
    if (output->details_version > plugin->version)
        return ldx_fail(ctx, LDX_INTERNAL,
                        "it wrote format version %" PRIu32 ", but reads only up to %" PRIu32,
                        output->details_version, plugin->version);
    output->notes = json_pack(
        "{ss sI sI so sI ss?}", "details_type", plugin->details_type, "id_limit",
        (json_int_t)ldx_id_map_limit(output->ids), "rows", (json_int_t)output->ids->rows, "model",
        ldx_json_from_hash(write->model_hash), "dimension", (json_int_t)spec->dimension, "metric",
        plugin->is_vector ? ldx_metric_name(spec->metric) : NULL);
    return ldx_json_omit_null(output->notes, "metric") ? LDX_OK : ldx_fail_no_memory(ctx);
}

ldx_status ldx_plugin_write_segment(ldx_context *ctx, const ldx_index_spec *spec,
                                    const ldx_plugin_write *write, ldx_new_index *output) {
    lent loan = {0};
    ldx_status status =
        lend(ctx, &loan, spec, write->source, write->base ? &write->base->fault : NULL);
    if (status == LDX_OK) {
        status = call_writer(ctx, &loan, write, output);
        if (status == LDX_OK)
            status = take_notes(ctx, spec, write, output);
        status = ldx_plugin_blame(ctx, spec->kind, write->method, status);
    }
    lent_release(&loan);
    return status;
}

static ldx_abi_status call_train_index(const ldx_plugin_write *write, const ldx_abi_build *build,
                                       ldx_abi_built *built, ldx_abi_error *error) {
    const ldx_plugin *plugin = write->payload;
    return plugin->abi.common.train_index(plugin->abi.common.self, build, built, error);
}

ldx_status ldx_plugin_build(ldx_context *ctx, const ldx_index_spec *spec, ldx_bytes model,
                            ldx_source *source, ldx_new_index *output) {
    ldx_buffer own_model = {0};
    ldx_status status = LDX_OK;
    if (model.size == 0 && spec->kind->train) {
        status = ldx_plugin_train(ctx, spec, source->rows, source, &own_model);
        model = ldx_buffer_bytes(&own_model);
    }
    ldx_plugin_write write = {"train_index", call_train_index, spec->kind, NULL, source, model};
    if (spec->kind->merge)
        write.model_hash = ldx_hash(model.data, model.size, spec->dimension) | 1;
    if (status == LDX_OK)
        status = ldx_plugin_write_segment(ctx, spec, &write, output);
    ldx_buffer_release(&own_model);
    return status;
}
