/* The envelopes of plans and descriptors. */
#include "engine/write/document.h"

#include "engine/membership.h"

#include <string.h>

enum { DOCUMENT_VERSION = 1 };
static const char plan_format[] = "lakedex-plan";
static const char descriptor_format[] = "lakedex-segment";

json_t *ldx_origin_new(const ldx_view *view, const ldx_catalog *catalog, bool if_latest) {
    const ldx_snapshot *snapshot = view->snapshot;
    json_t *origin =
        json_pack("{s:s,s:s?,s:s,s:b,s:I,s:o,s:I,s:b}", "uri", snapshot->path, "index_location",
                  view->index_location, "location", catalog->name, "has_versions",
                  snapshot->has_versions, "version", (json_int_t)snapshot->version, "identity",
                  ldx_json_from_hash(snapshot->identity), "catalog_version",
                  (json_int_t)catalog->version, "if_latest", if_latest);
    return ldx_json_omit_null(origin, "index_location");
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
    ldx_locator locator = {.uri = origin->uri, .index_location = origin->index_location};
    ldx_status status = origin->has_versions
                            ? ldx_view_open_version(ctx, session, locator, origin->version, view)
                            : ldx_view_open(ctx, session, &locator, view);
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
    *catalog = ldx_view_catalog_named(view, origin.location);
    if (*catalog)
        return LDX_OK;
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

ldx_status ldx_plan_check(ldx_context *ctx, const json_t *plan) {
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

ldx_status ldx_id_set_add_all(ldx_context *ctx, json_t *set, const json_t *ids) {
    for (size_t at = 0; at < json_array_size(ids); at++) {
        const char *id = json_string_value(json_array_get(ids, at));
        if (id)
            LDX_TRY(ldx_json_set(ctx, set, id, json_true()));
    }
    return LDX_OK;
}

ldx_status ldx_add_completed_tasks(ldx_context *ctx, json_t *sum, const json_t *descriptor) {
    const char *job;
    json_t *count;
    json_object_foreach(json_object_get(descriptor, "completes"), job, count) {
        uint64_t before = json_integer_value(json_object_get(json_object_get(sum, job), "tasks"));
        uint64_t tasks = before + (uint64_t)json_integer_value(json_object_get(count, "tasks"));
        LDX_TRY(ldx_json_set(ctx, sum, job,
                             json_pack("{s:I,s:I}", "tasks", (json_int_t)tasks, "of",
                                       json_integer_value(json_object_get(count, "of")))));
    }
    return LDX_OK;
}
