/* A packed piece is its time, first row, count, tag and the size of its source, in hexadecimal and
 * each followed by a space, and then the source. */
#include "table/sidecar/pieces.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_LISTED_PIECES = 256 };
static const char WHAT[] = "a sidecar segment's coverage";

static ldx_status visit_listed(ldx_context *ctx, const json_t *json, ldx_piece_fn visit,
                               void *payload) {
    const char *source;
    json_int_t modified, first, count;
    LDX_TRY(ldx_json_unpack(ctx, json, WHAT, "{s:s, s:I, s:I, s:I}", "source", &source, "modified",
                            &modified, "first", &first, "count", &count));
    ldx_piece piece = {.source = {.data = (const uint8_t *)source, .size = strlen(source)},
                       .modified = modified,
                       .first = first,
                       .count = count};
    ldx_json_to_hash(json_object_get(json, "tag"), &piece.tag);
    return visit(ctx, payload, &piece);
}

static ldx_status visit_packed(ldx_context *ctx, const char *text, const char *end,
                               ldx_piece_fn visit, void *payload) {
    enum { MODIFIED, FIRST, COUNT, TAG, SOURCE_SIZE, NUMBERS };
    while (text < end) {
        uint64_t numbers[NUMBERS];
        for (size_t at = 0; at < NUMBERS; at++) {
            char *after;
            numbers[at] = strtoull(text, &after, 16);
            if (after == text || *after != ' ' ||
                (at == SOURCE_SIZE && numbers[at] >= (size_t)(end - after)))
                return ldx_fail(ctx, LDX_BAD_DATA, "%s has malformed pieces", WHAT);
            text = after + 1;
        }
        ldx_piece piece = {.source = {.data = (const uint8_t *)text, .size = numbers[SOURCE_SIZE]},
                           .modified = (int64_t)numbers[MODIFIED],
                           .first = (int64_t)numbers[FIRST],
                           .count = (int64_t)numbers[COUNT],
                           .tag = numbers[TAG]};
        LDX_TRY(visit(ctx, payload, &piece));
        text += piece.source.size;
    }
    return LDX_OK;
}

ldx_status ldx_pieces_visit(ldx_context *ctx, const json_t *coverage, ldx_piece_fn visit,
                            void *payload) {
    const json_t *pieces = json_object_get(coverage, "pieces");
    const char *text = json_string_value(pieces);
    if (text)
        return visit_packed(ctx, text, text + json_string_length(pieces), visit, payload);
    for (size_t at = 0; at < json_array_size(pieces); at++)
        LDX_TRY(visit_listed(ctx, json_array_get(pieces, at), visit, payload));
    return LDX_OK;
}

static ldx_status append_listed(ldx_context *ctx, void *array, const ldx_piece *piece) {
    json_t *json = json_pack("{s:s%, s:I, s:I, s:I}", "source", (const char *)piece->source.data,
                             piece->source.size, "modified", (json_int_t)piece->modified, "first",
                             (json_int_t)piece->first, "count", (json_int_t)piece->count);
    LDX_TRY(ldx_json_append(ctx, array, json));
    return piece->tag ? ldx_json_set(ctx, json, "tag", ldx_json_from_hash(piece->tag)) : LDX_OK;
}

ldx_status ldx_pieces_put(ldx_context *ctx, void *writer, const ldx_piece *piece) {
    ldx_piece_writer *self = writer;
    self->count++;
    ldx_buffer_put_text(ctx, &self->text, "%" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64 " %zx ",
                        (uint64_t)piece->modified, (uint64_t)piece->first, (uint64_t)piece->count,
                        piece->tag, piece->source.size);
    ldx_buffer_put(ctx, &self->text, piece->source.data, piece->source.size);
    return ldx_buffer_status(ctx, &self->text);
}

static ldx_status set_listed(ldx_context *ctx, const char *text, size_t size, json_t *coverage) {
    json_t *list = json_array();
    LDX_TRY(ldx_json_set(ctx, coverage, "pieces", list));
    return size > 0 ? visit_packed(ctx, text, text + size, append_listed, list) : LDX_OK;
}

ldx_status ldx_pieces_finish(ldx_context *ctx, const ldx_piece_writer *writer, json_t *coverage) {
    const char *text = (const char *)writer->text.data;
    return writer->count > MOST_LISTED_PIECES
               ? ldx_json_set(ctx, coverage, "pieces", json_stringn(text, writer->text.size))
               : set_listed(ctx, text, writer->text.size, coverage);
}

/* Unlike json_copy, this reports a member that it could not add. */
static ldx_status copy_object(ldx_context *ctx, json_t *object, json_t **copy) {
    *copy = json_object();
    return json_object_update(*copy, object) == 0 ? LDX_OK : ldx_fail_no_memory(ctx);
}

ldx_status ldx_pieces_pack(ldx_context *ctx, json_t **coverage) {
    json_t *listed = *coverage;
    if (json_array_size(json_object_get(listed, "pieces")) <= MOST_LISTED_PIECES)
        return LDX_OK;
    ldx_piece_writer writer = {0};
    ldx_status status = copy_object(ctx, listed, coverage);
    if (status == LDX_OK)
        status = ldx_pieces_visit(ctx, listed, ldx_pieces_put, &writer);
    if (status == LDX_OK)
        status = ldx_pieces_finish(ctx, &writer, *coverage);
    ldx_buffer_release(&writer.text);
    json_decref(listed);
    return status;
}

ldx_status ldx_pieces_unpack(ldx_context *ctx, json_t **coverage) {
    json_t *packed = *coverage, *text = json_object_get(packed, "pieces");
    if (!json_is_string(text))
        return LDX_OK;
    ldx_status status = copy_object(ctx, packed, coverage);
    if (status == LDX_OK)
        status = set_listed(ctx, json_string_value(text), json_string_length(text), *coverage);
    json_decref(packed);
    return status;
}
