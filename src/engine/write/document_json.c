#include "engine/write/document_json.h"

#include "base/memory.h"
#include "base/text.h"
#include "table/lance/uncommitted.h"
#include "table/sidecar/pieces.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DOCUMENT_VERSION = 1 };
static const char plan_format[] = "lakedex-plan";
static const char descriptor_format[] = "lakedex-segment";

/* ---- Writing. What returns JSON gives NULL when out of memory. ---- */

static json_t *origin_json(const ldx_origin *origin) {
    static const char *const optional[] = {"catalog", "name", "index_location", "identity"};
    json_t *json = json_pack(
        "{s:s,s:s?,s:s?,s:s?,s:s,s:b,s:I,s:o,s:I,s:b}", "uri", origin->uri, "catalog",
        origin->rest_url, "name", origin->name, "index_location", origin->index_location,
        "location", origin->location, "has_versions", origin->has_versions, "version",
        (json_int_t)origin->version, "identity",
        origin->has_identity ? ldx_json_from_hash(origin->identity) : json_null(),
        "catalog_version", (json_int_t)origin->catalog_version, "if_latest", origin->if_latest);
    for (size_t at = 0; at < LDX_COUNT_OF(optional); at++)
        ldx_json_omit_null(json, optional[at]);
    return json;
}

static json_t *index_json(const ldx_planned_index *index) {
    static const char *const optional[] = {"name", "metric", "native", "reason"};
    if (!index->type)
        return json_null();
    json_t *json =
        json_pack("{s:s,s:i,s:s,s:s?,s:s?,s:I,s:o,s:I,s:o,s:s?}", "column", index->column,
                  "column_id", index->column_id, "type", index->type, "name", index->name, "metric",
                  index->metric, "dimension", (json_int_t)index->dimension, "options",
                  ldx_json_from_options(&index->options), "seed", (json_int_t)index->seed, "native",
                  index->insists ? json_true() : json_null(), "reason", index->reason);
    for (size_t at = 0; at < LDX_COUNT_OF(optional); at++)
        ldx_json_omit_null(json, optional[at]);
    return json;
}

static json_t *heading_json(const char *format, const ldx_heading *heading) {
    return ldx_json_omit_null(json_pack("{s:s,s:i,s:o,s:o}", "format", format, "version",
                                        DOCUMENT_VERSION, "table", origin_json(&heading->origin),
                                        "index", index_json(&heading->index)),
                              "index");
}

static ldx_status put_replaces(ldx_context *ctx, const ldx_id_set *ids, json_t *object) {
    json_t *array = json_array();
    LDX_TRY(ldx_json_set(ctx, object, "replaces", array));
    for (size_t at = 0; at < ldx_id_set_count(ids); at++)
        LDX_TRY(ldx_json_append(ctx, array, json_string(ldx_id_set_at(ids, at))));
    return LDX_OK;
}

static ldx_status put_coverage(ldx_context *ctx, json_t *coverage, ldx_document_form form,
                               json_t *object) {
    if (!json_incref(coverage))
        return LDX_OK;
    ldx_status status = form == LDX_PORTABLE ? ldx_pieces_unpack(ctx, &coverage) : LDX_OK;
    if (status == LDX_OK)
        return ldx_json_set(ctx, object, "coverage", coverage);
    json_decref(coverage);
    return status;
}

ldx_status ldx_descriptor_to_json(ldx_context *ctx, const ldx_descriptor *descriptor,
                                  ldx_document_form form, json_t **json) {
    *json = heading_json(descriptor_format, &descriptor->heading);
    json_t *record, *completes;
    LDX_TRY(ldx_segment_record_to_json(ctx, &descriptor->record, NULL, &record));
    LDX_TRY(ldx_json_set(ctx, *json, "segment", record));
    LDX_TRY(put_coverage(ctx, descriptor->record.coverage, form, record));
    LDX_TRY(ldx_json_set(ctx, *json, "completes", completes = json_object()));
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&descriptor->completes, ldx_completion); at++) {
        ldx_completion count = LDX_BUFFER_ITEMS(&descriptor->completes, ldx_completion)[at];
        char job[sizeof "0123456789abcdef"];
        snprintf(job, sizeof job, "%016" PRIx64, count.job);
        LDX_TRY(ldx_json_set(
            ctx, completes, job,
            json_pack("{s:I,s:I}", "tasks", (json_int_t)count.tasks, "of", (json_int_t)count.of)));
    }
    return put_replaces(ctx, &descriptor->replaces, *json);
}

static ldx_status task_to_json(ldx_context *ctx, const ldx_task *task, ldx_document_form form,
                               json_t **json) {
    *json =
        json_pack("{s:I,s:I}", "rows", (json_int_t)task->rows, "bytes", (json_int_t)task->bytes);
    LDX_TRY(put_coverage(ctx, task->coverage, form, *json));
    LDX_TRY(put_replaces(ctx, &task->replaces, *json));
    if (task->shares_model)
        LDX_TRY(ldx_json_set(ctx, *json, "shares_model", json_true()));
    if (task->apart)
        LDX_TRY(ldx_json_set(ctx, *json, "apart", json_string(task->apart)));
    if (ldx_descriptors_count(&task->inputs) > 0)
        LDX_TRY(ldx_json_set(ctx, *json, "inputs", json_array()));
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < ldx_descriptors_count(&task->inputs); at++) {
        json_t *input = NULL;
        status = ldx_descriptor_to_json(ctx, ldx_descriptors_at(&task->inputs, at), form, &input);
        if (status == LDX_OK)
            status = ldx_json_append(ctx, json_object_get(*json, "inputs"), json_incref(input));
        json_decref(input);
    }
    return status;
}

ldx_status ldx_job_plan_to_json(ldx_context *ctx, const ldx_job_plan *plan, ldx_range tasks,
                                ldx_document_form form, json_t **json) {
    *json = heading_json(plan_format, &plan->heading);
    LDX_TRY(ldx_json_set(ctx, *json, "tasks", json_array()));
    for (size_t at = tasks.first; at < ldx_range_end(tasks); at++) {
        json_t *task = NULL;
        ldx_status status = task_to_json(ctx, ldx_job_plan_at(plan, at), form, &task);
        if (status == LDX_OK)
            status = ldx_json_append(ctx, json_object_get(*json, "tasks"), json_incref(task));
        json_decref(task);
        LDX_TRY(status);
    }
    if (plan->has_job)
        LDX_TRY(ldx_json_set(ctx, *json, "job",
                             json_pack("{s:o,s:I}", "id", ldx_json_from_hash(plan->job), "tasks",
                                       (json_int_t)plan->job_tasks)));
    if (!plan->model.path)
        return LDX_OK;
    json_t *model = json_pack("{s:s,s:o,s:I,s:s?}", "path", plan->model.path, "hash",
                              ldx_json_from_hash(plan->model.hash), "rows",
                              (json_int_t)plan->model.rows, "from", plan->model.from);
    return ldx_json_set(ctx, *json, "model", ldx_json_omit_null(model, "from"));
}

/* Takes over `value`, which `status` tells of. `*hash` is also the seed. */
static ldx_status hash_json(ldx_context *ctx, ldx_status status, json_t *value, uint64_t *hash) {
    ldx_buffer text = {0};
    if (status == LDX_OK)
        status = ldx_json_write(ctx, value, &text);
    if (status == LDX_OK)
        *hash = ldx_hash(text.data, text.size, *hash);
    ldx_buffer_release(&text);
    json_decref(value);
    return status;
}

ldx_status ldx_job_plan_hash(ldx_context *ctx, const ldx_job_plan *plan, uint64_t *hash) {
    json_t *json = NULL;
    ldx_status status = ldx_job_plan_to_json(
        ctx, plan, (ldx_range){.count = ldx_job_plan_count(plan)}, LDX_COMPACT, &json);
    *hash = 0;
    return hash_json(ctx, status, json, hash);
}

ldx_status ldx_task_hash(ldx_context *ctx, const ldx_job_plan *plan, const ldx_task *task,
                         uint64_t *hash) {
    *hash = plan->model.hash;
    LDX_TRY(hash_json(ctx, LDX_OK, index_json(&plan->heading.index), hash));
    json_t *json = NULL;
    ldx_status status = task_to_json(ctx, task, LDX_COMPACT, &json);
    return hash_json(ctx, status, json, hash);
}

/* ---- Reading ---- */

static uint64_t count_of(const json_t *object, const char *key) {
    json_int_t count = json_integer_value(json_object_get(object, key));
    return count > 0 ? (uint64_t)count : 0;
}

static ldx_status read_origin(ldx_context *ctx, const json_t *table, ldx_origin *origin) {
    json_int_t version = 0, catalog_version = 0;
    int has_versions = 0, if_latest = 0;
    LDX_TRY(ldx_json_unpack(ctx, table, "its \"table\"", "{s:s,s?s,s?s,s?s,s:s,s:b,s:I,s:I,s?b}",
                            "uri", &origin->uri, "catalog", &origin->rest_url, "name",
                            &origin->name, "index_location", &origin->index_location, "location",
                            &origin->location, "has_versions", &has_versions, "version", &version,
                            "catalog_version", &catalog_version, "if_latest", &if_latest));
    origin->has_versions = has_versions;
    origin->version = version;
    origin->catalog_version = catalog_version;
    origin->if_latest = if_latest;
    origin->has_identity = ldx_json_to_hash(json_object_get(table, "identity"), &origin->identity);
    return LDX_OK;
}

static ldx_status read_index(ldx_context *ctx, const json_t *json, ldx_planned_index *index) {
    int column_id, insists = 0;
    json_int_t dimension, seed;
    json_t *options;
    LDX_TRY(ldx_json_unpack(ctx, json, "its \"index\"", "{s:s,s:i,s:s,s?s,s?s,s:I,s:o,s:I,s?b,s?s}",
                            "column", &index->column, "column_id", &column_id, "type", &index->type,
                            "name", &index->name, "metric", &index->metric, "dimension", &dimension,
                            "options", &options, "seed", &seed, "native", &insists, "reason",
                            &index->reason));
    index->column_id = column_id;
    index->dimension = dimension;
    index->seed = (uint64_t)seed;
    index->insists = insists;
    return ldx_json_to_options(ctx, options, &index->options);
}

static ldx_status check_format(ldx_context *ctx, const json_t *document, const char *format,
                               const char *what) {
    const char *found = json_string_value(json_object_get(document, "format"));
    if (!ldx_same_text(found, format))
        return ldx_fail(ctx, LDX_INVALID, "this is not a %s: its \"format\" is %s, not %s", what,
                        found ? found : "missing", format);
    uint64_t version = count_of(document, "version");
    if (version > DOCUMENT_VERSION)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "the %s has the newer format version %" PRIu64 ", and lakedex " LDX_VERSION
                        " reads version %d; upgrade lakedex on this machine",
                        what, version, DOCUMENT_VERSION);
    return version > 0 ? LDX_OK : ldx_fail(ctx, LDX_INVALID, "the %s has no format version", what);
}

static ldx_status read_heading(ldx_context *ctx, const json_t *document, const char *format,
                               const char *what, ldx_heading *heading) {
    LDX_TRY(check_format(ctx, document, format, what));
    ldx_origin origin = {0};
    ldx_planned_index index = {0};
    ldx_status status = read_origin(ctx, json_object_get(document, "table"), &origin);
    if (status == LDX_OK && json_object_get(document, "index"))
        status = read_index(ctx, json_object_get(document, "index"), &index);
    if (ldx_failed_in(ctx, status, "the %s is damaged", what) == LDX_OK)
        status = ldx_heading_init(ctx, heading, &origin, &index);
    ldx_options_release(&index.options);
    return status;
}

static ldx_status read_replaces(ldx_context *ctx, const json_t *object, ldx_id_set *ids) {
    const json_t *array = json_object_get(object, "replaces");
    for (size_t at = 0; at < json_array_size(array); at++)
        if (json_is_string(json_array_get(array, at)))
            LDX_TRY(ldx_id_set_add(ctx, ids, json_string_value(json_array_get(array, at))));
    return LDX_OK;
}

static ldx_status read_lance_segment(ldx_context *ctx, const json_t *json,
                                     ldx_descriptor *descriptor) {
    ldx_origin origin = {.location = "lance", .has_versions = true};
    LDX_TRY(ldx_lance_read_uncommitted(ctx, json, &origin.uri, &descriptor->record));
    origin.version = origin.catalog_version = descriptor->record.built_from;
    return ldx_heading_init(ctx, &descriptor->heading, &origin, NULL);
}

ldx_status ldx_descriptor_from_json(ldx_context *ctx, const json_t *json,
                                    ldx_descriptor **descriptor) {
    ldx_descriptor *made = *descriptor = LDX_NEW(ctx, ldx_descriptor);
    if (!made)
        return LDX_NO_MEMORY;
    atomic_init(&made->references, 1);
    if (ldx_same_text(json_string_value(json_object_get(json, "format")), LDX_LANCE_SEGMENT_FORMAT))
        return read_lance_segment(ctx, json, made);
    LDX_TRY(read_heading(ctx, json, descriptor_format, "segment descriptor", &made->heading));
    const json_t *record = json_object_get(json, "segment");
    if (json_object_size(record) == 0)
        return ldx_fail(ctx, LDX_INVALID,
                        "the descriptor is empty: it has no \"segment\"; run its task again");
    LDX_TRY(ldx_segment_record_from_json(ctx, record, NULL, NULL, &made->record));
    LDX_TRY(ldx_pieces_pack(ctx, &made->record.coverage));
    const char *job;
    json_t *count;
    json_object_foreach(json_object_get(json, "completes"), job, count) {
        ldx_completion found = {.job = strtoull(job, NULL, 16),
                                .tasks = count_of(count, "tasks"),
                                .of = count_of(count, "of")};
        LDX_TRY(ldx_completions_add(ctx, &made->completes, &found, 1));
    }
    return read_replaces(ctx, json, &made->replaces);
}

static ldx_status read_task(ldx_context *ctx, const json_t *json, ldx_task *task) {
    const json_t *inputs = json_object_get(json, "inputs");
    const char *apart = json_string_value(json_object_get(json, "apart"));
    *task = (ldx_task){.rows = count_of(json, "rows"),
                       .bytes = count_of(json, "bytes"),
                       .coverage = json_incref(json_object_get(json, "coverage")),
                       .shares_model = json_is_true(json_object_get(json, "shares_model")),
                       .apart = apart ? ldx_strdup(ctx, apart) : NULL};
    if (apart && !task->apart)
        return LDX_NO_MEMORY;
    if (!(task->coverage && task->rows > 0) && json_array_size(inputs) != 1)
        return ldx_fail(ctx, LDX_INVALID, "it is empty, with no rows to cover; plan again");
    LDX_TRY(ldx_pieces_pack(ctx, &task->coverage));
    ldx_status status = read_replaces(ctx, json, &task->replaces);
    for (size_t at = 0; status == LDX_OK && at < json_array_size(inputs); at++) {
        ldx_descriptor *input;
        status = ldx_descriptor_from_json(ctx, json_array_get(inputs, at), &input);
        if (status == LDX_OK)
            status = ldx_descriptors_add(ctx, &task->inputs, input);
        ldx_descriptor_release(input);
    }
    return status;
}

static ldx_status read_model(ldx_context *ctx, const json_t *json, ldx_job_plan *plan) {
    const char *path = json_string_value(json_object_get(json, "path"));
    const char *from = json_string_value(json_object_get(json, "from"));
    if (!ldx_json_to_hash(json_object_get(json, "hash"), &plan->model.hash))
        return ldx_fail(ctx, LDX_BAD_DATA, "the plan's \"model\" has no hash; plan again");
    plan->model.rows = count_of(json, "rows");
    plan->model.path = ldx_arena_strdup(ctx, &plan->heading.strings, path ? path : "");
    plan->model.from = from ? ldx_arena_strdup(ctx, &plan->heading.strings, from) : NULL;
    return plan->model.path && (plan->model.from || !from) ? LDX_OK : LDX_NO_MEMORY;
}

ldx_status ldx_job_plan_from_json(ldx_context *ctx, const json_t *json, ldx_job_plan *plan) {
    LDX_TRY(read_heading(ctx, json, plan_format, "plan", &plan->heading));
    const json_t *tasks = json_object_get(json, "tasks"), *job = json_object_get(json, "job");
    if (!json_is_array(tasks))
        return ldx_fail(ctx, LDX_INVALID, "the plan is empty: it has no \"tasks\"; plan again");
    for (size_t at = 0; at < json_array_size(tasks); at++) {
        ldx_task *task = ldx_job_plan_add(ctx, plan);
        if (!task)
            return LDX_NO_MEMORY;
        LDX_TRY(ldx_failed_in(ctx, read_task(ctx, json_array_get(tasks, at), task),
                              "task %zu of the plan", at));
    }
    plan->has_job = ldx_json_to_hash(json_object_get(job, "id"), &plan->job);
    plan->job_tasks = count_of(job, "tasks");
    const json_t *model = json_object_get(json, "model");
    return model ? read_model(ctx, model, plan) : LDX_OK;
}
