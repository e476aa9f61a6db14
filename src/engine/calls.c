/* ldx_options_keys and ldx_schema, for engines that declare and plan a call before they run it. */
#include "engine/calls.h"

#include "engine/table.h"

#include <string.h>

typedef struct named_call {
    const char *name;
    const char *const *keys;
    ldx_columns_fn *columns; /* NULL if it has no rows */
} named_call;

static const named_call *find_call(const char *name) {
    static const named_call calls[] = {
        {.name = "session_open", .keys = ldx_session_keys},
        {.name = "table_open", .keys = ldx_table_keys},
        {.name = "search", .keys = ldx_search_keys, .columns = ldx_search_columns},
        {.name = "join", .keys = ldx_join_keys, .columns = ldx_join_columns},
        {.name = "query", .keys = ldx_query_keys, .columns = ldx_query_columns}};
    for (size_t at = 0; name && at < LDX_COUNT_OF(calls); at++)
        if (strcmp(name, calls[at].name) == 0)
            return &calls[at];
    return NULL;
}

const char *const *ldx_options_keys(const char *call) {
    const named_call *found = find_call(call);
    return found ? found->keys : NULL;
}

typedef struct schema_request {
    const named_call *call;
    struct ArrowSchema *schema;
} schema_request;

static ldx_status export_schema(ldx_context *ctx, ldx_table *table, ldx_view *view,
                                const ldx_options *options, void *payload, json_t *report) {
    (void)table, (void)report;
    const schema_request *request = payload;
    ldx_row_layout layout = {0};
    ldx_buffer selected = {0}, fields = {0};
    ldx_status status = request->call->columns(ctx, view->snapshot, options, &layout, &selected);
    if (status == LDX_OK)
        status =
            ldx_buffer_append(ctx, &fields, layout.fields, layout.field_count * sizeof(ldx_field));
    for (size_t at = 0; status == LDX_OK && at < LDX_BUFFER_COUNT(&selected, size_t); at++)
        status = ldx_buffer_append(
            ctx, &fields, &view->snapshot->columns[LDX_BUFFER_ITEMS(&selected, size_t)[at]],
            sizeof(ldx_field));
    ldx_type row = {.id = LDX_TYPE_STRUCT,
                    .child_count = LDX_BUFFER_COUNT(&fields, ldx_field),
                    .children = LDX_BUFFER_ITEMS(&fields, ldx_field)};
    if (status == LDX_OK)
        status = ldx_arrow_export_type(ctx, &row, request->schema);
    ldx_buffer_release(&selected);
    ldx_buffer_release(&fields);
    return status;
}

ldx_status ldx_schema(ldx_table *table, const char *call, const ldx_options *options,
                      struct ArrowSchema *schema, ldx_error *error) {
    schema_request request = {.call = find_call(call), .schema = schema};
    if (schema)
        *schema = (struct ArrowSchema){0};
    if (schema && request.call && request.call->columns)
        return ldx_table_call(table, options, request.call->keys, export_schema, &request, NULL,
                              error);
    ldx_call refused;
    ldx_context *ctx = ldx_call_begin(&refused, NULL, options);
    return ldx_call_end(&refused,
                        ldx_fail(ctx, LDX_INVALID, "%s",
                                 schema ? "only the calls search, join and query have a schema"
                                        : "the place for the schema is NULL"),
                        error);
}
