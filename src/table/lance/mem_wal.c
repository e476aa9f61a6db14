/* Lance deletes a part of the log once every index has caught up with it. An index without a record
 * of that counts as behind, so a commit withdraws the records of the indexes that it changes, and
 * the next commit of stock Lance works them out anew. */
#include "table/lance/mem_wal.h"

#include "table/lance/catalog.h"

/* Fields of MemWalIndexDetails, and of its IndexCatchupProgress. */
enum { MAINTAINED_INDEXES = 8, INDEX_CATCHUP = 10, MAINTAINS_ALL = 12 };
enum { CATCHUP_NAME = 1 };

ldx_status ldx_lance_mem_wal_find(ldx_context *ctx, const ldx_lance_manifest *manifest,
                                  ldx_bytes *entry) {
    *entry = (ldx_bytes){0};
    ldx_bytes section = manifest->index_section;
    ldx_cursor entries = ldx_cursor_over(section.data, section.size);
    for (ldx_proto_field field; ldx_proto_next_of(&entries, 1, &field);) {
        ldx_proto_message message;
        LDX_TRY(ldx_proto_parse(ctx, field.bytes, &message));
        if (ldx_bytes_are(message.bytes[LDX_INDEX_NAME], LDX_LANCE_MEM_WAL_INDEX))
            *entry = field.bytes;
    }
    return LDX_OK;
}

static ldx_status read_details(ldx_context *ctx, ldx_bytes entry, ldx_bytes *url,
                               ldx_proto_message *details) {
    ldx_proto_message outer, any;
    LDX_TRY(ldx_proto_parse(ctx, entry, &outer));
    LDX_TRY(ldx_proto_parse(ctx, outer.bytes[LDX_INDEX_DETAILS], &any));
    *url = any.bytes[LDX_ANY_URL];
    return ldx_proto_parse(ctx, any.bytes[LDX_ANY_VALUE], details);
}

ldx_status ldx_lance_mem_wal_needs(ldx_context *ctx, ldx_bytes entry, const char *name,
                                   bool *needs) {
    ldx_bytes url;
    ldx_proto_message details;
    LDX_TRY(read_details(ctx, entry, &url, &details));
    *needs = false;
    ldx_cursor fields = ldx_proto_fields(&details);
    for (ldx_proto_field field; ldx_proto_next_of(&fields, MAINTAINED_INDEXES, &field);)
        *needs |= !details.integers[MAINTAINS_ALL] && ldx_bytes_are(field.bytes, name);
    return LDX_OK;
}

static ldx_status put_details(ldx_context *ctx, ldx_bytes entry, const json_t *changed,
                              ldx_buffer *out, bool *has_changed) {
    ldx_bytes url;
    ldx_proto_message details, catchup;
    LDX_TRY(read_details(ctx, entry, &url, &details));
    size_t any = ldx_proto_begin(ctx, out, LDX_INDEX_DETAILS);
    ldx_proto_put_bytes(ctx, out, LDX_ANY_URL, url);
    size_t value = ldx_proto_begin(ctx, out, LDX_ANY_VALUE);
    ldx_cursor fields = ldx_proto_fields(&details);
    for (ldx_proto_field field; ldx_proto_next(&fields, &field);) {
        LDX_TRY(ldx_proto_parse(ctx, field.number == INDEX_CATCHUP ? field.bytes : (ldx_bytes){0},
                                &catchup));
        ldx_bytes name = catchup.bytes[CATCHUP_NAME];
        if (name.data && json_object_getn(changed, (const char *)name.data, name.size))
            *has_changed = true;
        else
            ldx_buffer_put(ctx, out, field.whole.data, field.whole.size);
    }
    ldx_proto_end(ctx, out, value);
    ldx_proto_end(ctx, out, any);
    return LDX_OK;
}

ldx_status ldx_lance_mem_wal_put(ldx_context *ctx, ldx_bytes entry, const json_t *changed,
                                 int64_t version, ldx_buffer *section) {
    /* Readers cache an index by its id. */
    ldx_uuid uuid;
    LDX_TRY(ldx_uuid_random(ctx, &uuid));
    size_t size_before = section->size, message = ldx_proto_begin(ctx, section, 1);
    ldx_lance_put_segment_id(ctx, &uuid, section);
    ldx_proto_put_integer(ctx, section, LDX_INDEX_DATASET_VERSION, (uint64_t)version);
    bool has_changed = false;
    LDX_TRY(put_details(ctx, entry, changed, section, &has_changed));
    ldx_cursor fields = ldx_cursor_over(entry.data, entry.size);
    for (ldx_proto_field field; ldx_proto_next(&fields, &field);)
        if (field.number != LDX_INDEX_UUID && field.number != LDX_INDEX_DATASET_VERSION &&
            field.number != LDX_INDEX_DETAILS)
            ldx_buffer_put(ctx, section, field.whole.data, field.whole.size);
    ldx_proto_end(ctx, section, message);
    if (!has_changed) {
        section->size = size_before;
        ldx_proto_put_bytes(ctx, section, 1, entry);
    }
    return ldx_buffer_status(ctx, section);
}
