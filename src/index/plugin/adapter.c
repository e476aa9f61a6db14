/* What all parts of the adapter need: blame, JSON in both directions, and ids. */
#include "index/plugin/adapter.h"

#include "format/arrow/forms.h"

ldx_status ldx_plugin_blame(ldx_context *ctx, const ldx_kind *kind, const char *method,
                            ldx_status status) {
    if (status == LDX_OK || status == LDX_CANCELLED)
        return status;
    return ldx_failed_in(ctx, status, "plugin %s (%s), %s", kind->name,
                         ldx_plugin_of(kind)->library, method);
}

ldx_status ldx_plugin_parse_json(ldx_context *ctx, ldx_abi_bytes bytes, json_t **json) {
    LDX_TRY(ldx_abi_view_check(ctx, ldx_abi_view_of(bytes), 1, "its JSON"));
    ldx_bytes text =
        bytes.size ? (ldx_bytes){bytes.data, bytes.size} : (ldx_bytes){(const uint8_t *)"{}", 2};
    LDX_TRY(ldx_json_parse(ctx, text, "its JSON", json));
    if (json_is_object(*json))
        return LDX_OK;
    json_decref(*json);
    *json = NULL;
    return ldx_fail(ctx, LDX_BAD_DATA, "its JSON is not an object");
}

/* Takes over `value`. */
static ldx_status put_json(ldx_context *ctx, json_t *value, ldx_buffer *json) {
    ldx_status status = ldx_json_write(ctx, value, json);
    json_decref(value);
    return status;
}

ldx_status ldx_plugin_put_field(ldx_context *ctx, const ldx_field *field, ldx_buffer *json) {
    char type[LDX_TYPE_TEXT_SIZE];
    ldx_type_text(&field->type, type);
    const ldx_arrow_form *form = ldx_arrow_form_of_type(&field->type);
    if (!form)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "column '%s' has type %s, which lakedex cannot read",
                        field->name, type);
    ldx_arena arena = {0};
    json_t *value =
        json_pack("{ss ss ss sb}", "name", field->name, "type", type, "format",
                  ldx_arrow_format(ctx, &arena, form, &field->type), "nullable", field->nullable);
    ldx_arena_release(&arena);
    return put_json(ctx, value, json);
}

ldx_status ldx_plugin_put_options(ldx_context *ctx, const ldx_options *options, ldx_buffer *json) {
    return put_json(ctx, ldx_json_from_options(options), json);
}

ldx_status ldx_plugin_place_id(ldx_context *ctx, const ldx_mapped_index *segment, uint64_t id,
                               uint64_t *position) {
    const ldx_plugin_index *loaded = (const ldx_plugin_index *)segment->index;
    *position = ldx_id_map_position(segment->ids, id);
    if (*position != LDX_NO_ROW || id < loaded->id_limit || loaded->id_limit == 0)
        return LDX_OK;
    return ldx_fail(ctx, LDX_INTERNAL,
                    "id %" PRIu64 " is out of range: the segment's ids are below %" PRIu64, id,
                    loaded->id_limit);
}
