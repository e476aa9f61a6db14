/* Runs of moved rows, to and from their packed form. */
#include "table/sidecar/order.h"

#include "base/cursor.h"

static const char WHAT[] = "a sidecar segment's order";

ldx_status ldx_order_write(ldx_context *ctx, const ldx_id_map *pieces, const ldx_id_map *ids,
                           json_t *coverage) {
    ldx_buffer packed = {0};
    size_t count;
    const ldx_id_run *runs = ldx_id_map_runs(ids, &count);
    ldx_id_run piece = {0};
    for (uint64_t at = 0, row = 0, id = 0; at < count; at++) {
        uint64_t first = ldx_id_map_next_id(pieces, runs[at].position, &piece);
        uint64_t step = runs[at].id - id;
        ldx_buffer_put_varint(ctx, &packed, first - row);
        ldx_buffer_put_varint(ctx, &packed, runs[at].count);
        ldx_buffer_put_varint(ctx, &packed, step << 1 ^ (0 - (step >> 63)));
        row = first + runs[at].count;
        id = runs[at].id + runs[at].count;
    }
    ldx_status status = ldx_buffer_status(ctx, &packed);
    if (status == LDX_OK)
        status = ldx_json_set(ctx, coverage, LDX_SIDECAR_ORDER,
                              ldx_json_from_bytes(ctx, ldx_buffer_bytes(&packed)));
    ldx_buffer_release(&packed);
    return status;
}

static ldx_status read_runs(ldx_context *ctx, ldx_bytes packed, const ldx_id_map *pieces,
                            ldx_id_map *ids) {
    const uint64_t most = UINT64_C(1) << 60;
    ldx_cursor input = ldx_cursor_over(packed.data, packed.size);
    for (uint64_t row = 0, id = 0; input.left > 0;) {
        uint64_t skipped = ldx_cursor_varint(&input), count = ldx_cursor_varint(&input);
        id += (uint64_t)ldx_cursor_zigzag(&input);
        if (input.failed || skipped > most || count > most || row > most || id > most)
            return ldx_fail(ctx, LDX_BAD_DATA, "%s is malformed", WHAT);
        ldx_range rows = {row + skipped, count}, found;
        row = ldx_range_end(rows);
        id += count;
        while (ldx_id_map_take(pieces, &rows, &found))
            LDX_TRY(ldx_id_map_add(ctx, ids,
                                   (ldx_id_run){.id = id - rows.count - found.count,
                                                .position = found.first,
                                                .count = found.count}));
    }
    return ldx_id_map_finish(ctx, ids);
}

ldx_status ldx_order_apply(ldx_context *ctx, const json_t *coverage, ldx_id_map *ids) {
    const char *digits = NULL;
    LDX_TRY(ldx_json_unpack(ctx, coverage, WHAT, "{s?s}", LDX_SIDECAR_ORDER, &digits));
    if (!digits)
        return LDX_OK;
    ldx_arena arena = {0};
    ldx_bytes packed = {0};
    ldx_id_map pieces = *ids;
    *ids = (ldx_id_map){0};
    ldx_status status = ldx_json_to_bytes(ctx, digits, WHAT, &arena, &packed);
    if (status == LDX_OK)
        status = read_runs(ctx, packed, &pieces, ids);
    ldx_id_map_release(&pieces);
    ldx_arena_release(&arena);
    return status;
}
