/* The envelopes of plans and descriptors, and their public handles. */
#include "engine/write/document.h"

#include "base/memory.h"

#include <stdio.h>
#include <string.h>

enum { DOCUMENT_VERSION = 1 };
static const char plan_format[] = "lakedex-plan";
static const char descriptor_format[] = "lakedex-segment";

struct ldx_plan {
    json_t *json;
    ldx_buffer text;
};

struct ldx_segment {
    json_t *json;
    ldx_buffer text;
};

json_t *ldx_origin_new(const ldx_view *view, const ldx_catalog *catalog, bool if_latest) {
    const ldx_snapshot *snapshot = view->snapshot;
    return json_pack("{s:s,s:s*,s:s,s:b,s:I,s:o,s:I,s:b}", "uri", snapshot->path, "index_location",
                     view->index_location, "location", catalog->name, "has_versions",
                     snapshot->has_versions, "version", (json_int_t)snapshot->version, "identity",
                     ldx_json_from_hash(snapshot->identity), "catalog_version",
                     (json_int_t)catalog->version, "if_latest", if_latest);
}

ldx_status ldx_origin_read(ldx_context *ctx, const json_t *document, ldx_origin *origin) {
    *origin = (ldx_origin){0};
    json_int_t version = 0, catalog_version = 0;
    int has_versions = 0, if_latest = 0;
    const json_t *table = json_object_get(document, "table");
    LDX_TRY(ldx_json_unpack(ctx, table, "its \"table\"", "{s:s,s?s,s:s,s:b,s:I,s:I,s?b}", "uri",
                            &origin->uri, "index_location", &origin->index_location, "location",
                            &origin->location, "has_versions", &has_versions, "version", &version,
                            "catalog_version", &catalog_version, "if_latest", &if_latest));
    origin->has_versions = has_versions;
    origin->version = version;
    origin->catalog_version = catalog_version;
    origin->if_latest = if_latest;
    origin->has_identity = ldx_json_to_hash(json_object_get(table, "identity"), &origin->identity);
    return LDX_OK;
}

ldx_status ldx_origin_check_snapshot(ldx_context *ctx, const ldx_origin *origin,
                                     const ldx_snapshot *snapshot) {
    if (snapshot->version == origin->version &&
        (!origin->has_identity || snapshot->identity == origin->identity))
        return LDX_OK;
    return ldx_fail(ctx, LDX_CONFLICT,
                    "the table has been rolled back or replaced since the plan, and no longer has "
                    "the version %" PRId64 " that was read; plan and build again",
                    origin->version);
}

ldx_status ldx_origin_open_view(ldx_context *ctx, ldx_session *session, const ldx_origin *origin,
                                ldx_view **view) {
    char at[sizeof "-9223372036854775808"];
    snprintf(at, sizeof at, "%" PRId64, origin->version);
    ldx_status status = ldx_view_open(ctx, session, origin->uri, origin->has_versions ? at : NULL,
                                      origin->index_location, view);
    LDX_TRY(ldx_failed_in(ctx, status, "cannot open the table as it was planned"));
    return ldx_origin_check_snapshot(ctx, origin, (*view)->snapshot);
}

ldx_status ldx_document_catalog(ldx_context *ctx, const json_t *document, const ldx_view *view,
                                ldx_catalog **catalog) {
    ldx_origin origin;
    LDX_TRY(ldx_origin_read(ctx, document, &origin));
    if (strcmp(origin.uri, view->snapshot->path) != 0)
        return ldx_fail(ctx, LDX_INVALID, "it belongs to another table, %s, and not to %s",
                        origin.uri, view->snapshot->path);
    const char *planned = origin.index_location ? origin.index_location : "";
    if (strcmp(planned, view->index_location ? view->index_location : "") != 0)
        return ldx_fail(ctx, LDX_INVALID,
                        "it was planned %s --index-location%s%s; open the table the same way",
                        *planned ? "with" : "without", *planned ? " " : "", planned);
    for (size_t at = 0; at < view->catalog_count; at++) {
        *catalog = view->catalogs[at];
        if (strcmp((*catalog)->name, origin.location) == 0)
            return LDX_OK;
    }
    return ldx_fail(ctx, LDX_INVALID, "it belongs to another table: %s keeps no %s indexes",
                    origin.uri, origin.location);
}

json_t *ldx_plan_document_new(json_t *origin, json_t *index, json_t *tasks) {
    return json_pack("{s:s,s:i,s:o,s:O,s:O}", "format", plan_format, "version", DOCUMENT_VERSION,
                     "table", origin, "index", index, "tasks", tasks);
}

json_t *ldx_descriptor_new(json_t *origin, json_t *index, json_t *record) {
    return json_pack("{s:s,s:i,s:O,s:O*,s:o}", "format", descriptor_format, "version",
                     DOCUMENT_VERSION, "table", origin, "index", index, "segment", record);
}

static ldx_status check_envelope(ldx_context *ctx, const json_t *document, const char *format,
                                 const char *what) {
    const char *found = json_string_value(json_object_get(document, "format"));
    if (!found || strcmp(found, format) != 0)
        return ldx_fail(ctx, LDX_INVALID, "this is not a %s: its \"format\" is %s, not %s", what,
                        found ? found : "missing", format);
    json_int_t version = json_integer_value(json_object_get(document, "version"));
    if (version > DOCUMENT_VERSION)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "the %s has the newer format version %lld, and lakedex " LDX_VERSION
                        " reads version %d; upgrade lakedex on this machine",
                        what, (long long)version, DOCUMENT_VERSION);
    if (version < 1)
        return ldx_fail(ctx, LDX_INVALID, "the %s has no format version", what);
    ldx_origin origin;
    return ldx_failed_in(ctx, ldx_origin_read(ctx, document, &origin), "the %s is damaged", what);
}

ldx_status ldx_descriptor_check(ldx_context *ctx, const json_t *descriptor) {
    LDX_TRY(check_envelope(ctx, descriptor, descriptor_format, "segment descriptor"));
    if (json_object_size(json_object_get(descriptor, "segment")) == 0)
        return ldx_fail(ctx, LDX_INVALID,
                        "the descriptor is empty: it has no \"segment\"; run its task again");
    return LDX_OK;
}

ldx_status ldx_descriptor_record(ldx_context *ctx, const json_t *descriptor, ldx_catalog *catalog,
                                 ldx_segment_record *record) {
    LDX_TRY(ldx_segment_record_from_json(ctx, json_object_get(descriptor, "segment"),
                                         catalog->store, catalog->root, record));
    return !*record->type && catalog->ops->adopt ? catalog->ops->adopt(ctx, catalog, record)
                                                 : LDX_OK;
}

static ldx_status check_task(ldx_context *ctx, const json_t *task) {
    const json_t *inputs = json_object_get(task, "inputs");
    bool has_rows =
        json_object_get(task, "coverage") && json_integer_value(json_object_get(task, "rows")) > 0;
    if (!has_rows && json_array_size(inputs) != 1)
        return ldx_fail(ctx, LDX_INVALID, "it is empty, with no rows to cover; plan again");
    for (size_t at = 0; at < json_array_size(inputs); at++)
        LDX_TRY(ldx_descriptor_check(ctx, json_array_get(inputs, at)));
    return LDX_OK;
}

static ldx_status check_plan(ldx_context *ctx, const json_t *plan) {
    LDX_TRY(check_envelope(ctx, plan, plan_format, "plan"));
    const json_t *tasks = json_object_get(plan, "tasks");
    if (!json_is_array(tasks))
        return ldx_fail(ctx, LDX_INVALID, "the plan is empty: it has no \"tasks\"; plan again");
    for (size_t at = 0; at < json_array_size(tasks); at++)
        LDX_TRY(ldx_failed_in(ctx, check_task(ctx, json_array_get(tasks, at)),
                              "task %zu of the plan", at));
    return LDX_OK;
}

ldx_status ldx_document_hash(ldx_context *ctx, const json_t *value, uint64_t seed, uint64_t *hash) {
    ldx_buffer text = {0};
    ldx_status status = ldx_json_write(ctx, value, &text);
    if (status == LDX_OK)
        *hash = ldx_hash(text.data, text.size, seed);
    ldx_buffer_release(&text);
    return status;
}

/* ---- Plans ---- */

ldx_status ldx_plan_wrap(ldx_context *ctx, json_t *document, ldx_plan **plan) {
    ldx_plan *made = LDX_NEW(ctx, ldx_plan);
    if (!made)
        return LDX_NO_MEMORY;
    made->json = json_incref(document);
    ldx_status status = ldx_json_write(ctx, document, &made->text);
    if (status == LDX_OK)
        *plan = made;
    else
        ldx_plan_free(made);
    return status;
}

void ldx_plan_free(ldx_plan *plan) {
    if (!plan)
        return;
    json_decref(plan->json);
    ldx_buffer_release(&plan->text);
    ldx_free(plan);
}

ldx_status ldx_plan_hand_over(ldx_status status, ldx_plan *made, ldx_plan **plan) {
    if (plan)
        *plan = status == LDX_OK ? made : NULL;
    if (status != LDX_OK)
        ldx_plan_free(made);
    return status;
}

static ldx_status parse_text(ldx_context *ctx, const char *json, size_t size, const char *what,
                             json_t **document) {
    if (!json || size == 0)
        return ldx_fail(ctx, LDX_INVALID, "%s is empty", what);
    return ldx_json_parse(ctx, (ldx_bytes){(const uint8_t *)json, size}, what, document);
}

ldx_status ldx_plan_parse(const char *json, size_t size, ldx_plan **plan, ldx_error *error) {
    ldx_call call;
    ldx_context *ctx = ldx_call_begin(&call, NULL, NULL);
    if (!plan)
        return ldx_call_end(&call, ldx_fail(ctx, LDX_INVALID, "the output is NULL"), error);
    *plan = NULL;
    json_t *document = NULL;
    ldx_status status = parse_text(ctx, json, size, "the plan", &document);
    if (status == LDX_OK)
        status = check_plan(ctx, document);
    if (status == LDX_OK)
        status = ldx_plan_wrap(ctx, document, plan);
    json_decref(document);
    return ldx_call_end(&call, status, error);
}

const json_t *ldx_plan_document(const ldx_plan *plan) { return plan->json; }

const char *ldx_plan_json(const ldx_plan *plan) {
    return plan ? (const char *)plan->text.data : NULL;
}

size_t ldx_plan_task_count(const ldx_plan *plan) {
    return plan ? json_array_size(json_object_get(plan->json, "tasks")) : 0;
}

ldx_status ldx_plan_find_task(ldx_context *ctx, const json_t *plan, size_t number, json_t **task) {
    const json_t *tasks = json_object_get(plan, "tasks");
    *task = json_array_get(tasks, number);
    if (json_array_size(tasks) == 0)
        return ldx_fail(ctx, LDX_INVALID, "the plan is empty: it has no tasks to run");
    if (!*task)
        return ldx_fail(ctx, LDX_INVALID, "the plan has no task %zu: its tasks are 0 to %zu",
                        number, json_array_size(tasks) - 1);
    return LDX_OK;
}

static ldx_status single_out(ldx_context *ctx, const ldx_plan *plan, size_t number,
                             ldx_plan **single) {
    json_t *task;
    LDX_TRY(ldx_plan_find_task(ctx, plan->json, number, &task));
    json_t *document = json_object();
    /* Unlike json_copy, this reports a member that it could not add. */
    ldx_status status = json_object_update(document, plan->json) == 0
                            ? ldx_json_set(ctx, document, "tasks", json_pack("[O]", task))
                            : ldx_fail_no_memory(ctx);
    json_object_del(document, "explain"); /* it speaks of every task */
    if (status == LDX_OK)
        status = ldx_plan_wrap(ctx, document, single);
    json_decref(document);
    return status;
}

ldx_status ldx_plan_task(const ldx_plan *plan, size_t task, ldx_plan **single, ldx_error *error) {
    ldx_call call;
    ldx_context *ctx = ldx_call_begin(&call, NULL, NULL);
    if (single)
        *single = NULL;
    ldx_status status = plan && single ? single_out(ctx, plan, task, single)
                                       : ldx_fail(ctx, LDX_INVALID, "the plan or output is NULL");
    return ldx_call_end(&call, status, error);
}

/* ---- Descriptors ---- */

ldx_status ldx_segment_wrap(ldx_context *ctx, json_t *descriptor, ldx_segment **segment) {
    ldx_segment *made = LDX_NEW(ctx, ldx_segment);
    if (!made)
        return LDX_NO_MEMORY;
    made->json = json_incref(descriptor);
    ldx_status status = ldx_json_write(ctx, descriptor, &made->text);
    if (status == LDX_OK)
        *segment = made;
    else
        ldx_segment_free(made);
    return status;
}

void ldx_segment_free(ldx_segment *segment) {
    if (!segment)
        return;
    json_decref(segment->json);
    ldx_buffer_release(&segment->text);
    ldx_free(segment);
}

ldx_status ldx_segment_parse(const char *json, size_t size, ldx_segment **segment,
                             ldx_error *error) {
    ldx_call call;
    ldx_context *ctx = ldx_call_begin(&call, NULL, NULL);
    if (!segment)
        return ldx_call_end(&call, ldx_fail(ctx, LDX_INVALID, "the output is NULL"), error);
    *segment = NULL;
    json_t *descriptor = NULL;
    ldx_status status = parse_text(ctx, json, size, "the segment descriptor", &descriptor);
    if (status == LDX_OK)
        status = ldx_descriptor_check(ctx, descriptor);
    if (status == LDX_OK)
        status = ldx_segment_wrap(ctx, descriptor, segment);
    json_decref(descriptor);
    return ldx_call_end(&call, status, error);
}

const char *ldx_segment_json(const ldx_segment *segment) {
    return segment ? (const char *)segment->text.data : NULL;
}

ldx_status ldx_segments_unwrap(ldx_context *ctx, const ldx_segment *const *segments, size_t count,
                               json_t **descriptors) {
    if (count == 0 || !segments)
        return ldx_fail(ctx, LDX_INVALID,
                        "the segment list is empty; pass the segments that a plan's tasks return");
    *descriptors = json_array();
    for (size_t at = 0; at < count; at++) {
        if (!segments[at])
            return ldx_fail(ctx, LDX_INVALID, "segment %zu is NULL", at);
        LDX_TRY(ldx_json_append(ctx, *descriptors, json_incref(segments[at]->json)));
    }
    return LDX_OK;
}
