/* A definition as JSON, and the search for its column. docs/formats.md lists the members. */
#include "table/definition.h"

#include "base/text.h"

void ldx_definition_release(ldx_definition *definition) {
    ldx_options_release(&definition->options);
}

json_t *ldx_definition_to_json(const ldx_definition *definition) {
    json_t *json = json_pack(
        "{s:[s], s:i, s:s, s:s, s:s?, s:s?, s:o, s:s, s:b, s:I}", "column", definition->column_name,
        "column_id", (int)definition->column_id, "column_type", definition->column_type, "type",
        definition->type, "name", definition->name, "metric", definition->metric, "options",
        ldx_json_from_options(&definition->options), "location", definition->location, "insists",
        definition->insists, "native_since", (json_int_t)definition->native_since);
    return ldx_json_omit_null(ldx_json_omit_null(json, "name"), "metric");
}

ldx_status ldx_definition_from_json(ldx_context *ctx, const json_t *json,
                                    ldx_definition *definition) {
    *definition = (ldx_definition){0};
    int column_id, insists;
    json_int_t native_since;
    json_t *options;
    LDX_TRY(ldx_json_unpack(
        ctx, json, "an index's definition", "{s:[s!], s:i, s:s, s:s, s?s, s?s, s:o, s:s, s:b, s:I}",
        "column", &definition->column_name, "column_id", &column_id, "column_type",
        &definition->column_type, "type", &definition->type, "name", &definition->name, "metric",
        &definition->metric, "options", &options, "location", &definition->location, "insists",
        &insists, "native_since", &native_since));
    definition->column_id = column_id;
    definition->insists = insists;
    definition->native_since = native_since;
    return ldx_json_to_options(ctx, options, &definition->options);
}

static bool have_same_options(const ldx_options *a, const ldx_options *b) {
    for (size_t at = 0; at < ldx_options_count(a); at++) {
        const ldx_option *option = ldx_options_at(a, at);
        if (!ldx_same_text(option->value, ldx_options_get(b, option->key)))
            return false;
    }
    return ldx_options_count(a) == ldx_options_count(b);
}

bool ldx_definition_equal(const ldx_definition *a, const ldx_definition *b) {
    return ldx_same_text(a->column_name, b->column_name) && a->column_id == b->column_id &&
           ldx_same_text(a->column_type, b->column_type) && ldx_same_text(a->type, b->type) &&
           ldx_same_text(a->name, b->name) && ldx_same_text(a->metric, b->metric) &&
           ldx_same_text(a->location, b->location) && a->insists == b->insists &&
           a->native_since == b->native_since && have_same_options(&a->options, &b->options);
}

/* A rename keeps the id. But Lance gives a column a new id when it is cast, and hands out the ids
 * afresh at an overwrite, so an id under another name counts only if the type is the same too. */
size_t ldx_definition_column(const ldx_definition *definition, const ldx_snapshot *snapshot) {
    size_t by_name = ldx_snapshot_column_of(snapshot, -1, definition->column_name);
    size_t by_id = ldx_snapshot_column_of(snapshot, definition->column_id, definition->column_name);
    char type[LDX_TYPE_TEXT_SIZE];
    bool is_renamed =
        by_id != LDX_NO_COLUMN &&
        ldx_same_text(ldx_type_text(&snapshot->columns[by_id].type, type), definition->column_type);
    return is_renamed && (by_name == LDX_NO_COLUMN || !snapshot->format->reuses_field_ids)
               ? by_id
               : by_name;
}
