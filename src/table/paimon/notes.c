/* The advice on a vector index, which rides in its _INDEX_META. */
#include "table/advice.h"
#include "table/paimon/catalog.h"

/* Its value is JSON in hex digits: Lumina is handed the whole of _INDEX_META, and takes only a map
 * of strings that have no escapes. */
#define META_KEY "lakedex"

ldx_status ldx_paimon_embed_notes(ldx_context *ctx, const ldx_segment_record *record,
                                  json_t **meta) {
    json_t *object;
    if (record->details.size > 0)
        LDX_TRY(ldx_json_parse_if_valid(ctx, record->details, &object));
    else if (!(object = json_object()))
        return ldx_fail_no_memory(ctx);
    ldx_buffer text = {0};
    ldx_status status = ldx_advice_write(ctx, record, LDX_PAIMON_COLUMN_TYPE, &text);
    if (status == LDX_OK && !json_is_object(object))
        status = ldx_fail(ctx, LDX_BAD_DATA, "the details of segment %s are not a JSON object",
                          record->id);
    if (status == LDX_OK)
        status =
            ldx_json_set(ctx, object, META_KEY, ldx_json_from_bytes(ctx, ldx_buffer_bytes(&text)));
    text.size = 0;
    if (status == LDX_OK)
        status = ldx_json_write(ctx, object, &text);
    if (status == LDX_OK)
        *meta = ldx_avro_from_bytes(ldx_buffer_bytes(&text));
    json_decref(object);
    ldx_buffer_release(&text);
    return status;
}

static ldx_status split_meta(ldx_context *ctx, json_t *meta, ldx_buffer *rest,
                             ldx_segment_record *record) {
    ldx_advice_take_metric(ctx, ldx_paimon_text(meta, "distance.metric"), record);
    const char *digits = ldx_paimon_text(meta, META_KEY);
    if (!digits)
        return LDX_OK;
    ldx_bytes advice = {0};
    ldx_status status = ldx_json_to_bytes(ctx, digits, "advice", &record->files.arena, &advice);
    if (status != LDX_BAD_DATA) /* damaged advice is passed over */
        LDX_TRY(status);
    LDX_TRY(ldx_advice_read(ctx, advice, LDX_PAIMON_COLUMN_TYPE, record));
    json_object_del(meta, META_KEY);
    if (json_object_size(meta) > 0)
        LDX_TRY(ldx_json_write(ctx, meta, rest));
    record->details.size = rest->size;
    record->details.data = ldx_arena_copy(ctx, &record->files.arena, rest->data, rest->size);
    return record->details.data ? LDX_OK : LDX_NO_MEMORY;
}

ldx_status ldx_paimon_extract_notes(ldx_context *ctx, ldx_segment_record *record) {
    json_t *meta;
    LDX_TRY(ldx_json_parse_if_valid(ctx, record->details, &meta));
    ldx_buffer rest = {0};
    ldx_status status = split_meta(ctx, meta, &rest, record);
    json_decref(meta);
    ldx_buffer_release(&rest);
    return status;
}
