/* The framing of deletion vectors. */
#include "table/deletion_vector.h"

#include "format/roaring.h"

#include <zlib.h>

enum { MAGIC_32 = 1581511376, MAGIC_64 = 1681511377 };

ldx_status ldx_deletion_vector_mark(ldx_context *ctx, ldx_bytes vector, ldx_range rows,
                                    ldx_rowset *deleted) {
    ldx_cursor input = ldx_cursor_over(vector.data, vector.size);
    uint32_t magic = (uint32_t)ldx_cursor_be(&input, 4);
    if (magic == MAGIC_32)
        return ldx_roaring_mark(ctx, &input, LDX_ROARING_32, rows, deleted);
    if (__builtin_bswap32(magic) == MAGIC_64)
        return ldx_roaring_mark(ctx, &input, LDX_ROARING_64, rows, deleted);
    return ldx_fail(ctx, LDX_UNSUPPORTED, "a deletion vector is of an unknown kind");
}

ldx_status ldx_deletion_vector_mark_at(ldx_context *ctx, ldx_bytes file, uint64_t offset,
                                       ldx_range rows, ldx_rowset *deleted) {
    ldx_cursor stored = ldx_cursor_over(file.data, file.size);
    ldx_cursor_take(&stored, offset);
    ldx_cursor vector = ldx_cursor_slice(&stored, ldx_cursor_be(&stored, 4));
    uint64_t checksum = ldx_cursor_be(&stored, 4);
    if (stored.failed || checksum != crc32_z(0, vector.at, vector.left))
        return ldx_fail(ctx, LDX_BAD_DATA, "a deletion vector is cut short or fails its checksum");
    return ldx_deletion_vector_mark(ctx, (ldx_bytes){vector.at, vector.left}, rows, deleted);
}
