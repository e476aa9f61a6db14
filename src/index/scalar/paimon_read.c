/* Reading the footers, blocks and bitmaps of Paimon's scalar index files. */
#include "index/scalar/paimon.h"

#include "format/lzo.h"

#include <zlib.h>

ldx_status ldx_paimon_key_file_damaged(ldx_context *ctx, const ldx_key_file *file,
                                       const char *what) {
    return ldx_fail(ctx, LDX_BAD_DATA, "%s: %s is damaged; build the index again with --replace",
                    file->path, what);
}

ldx_status ldx_paimon_key_file_open(ldx_context *ctx, const ldx_stored_index *stored, size_t number,
                                    const ldx_paimon_footer *footer, ldx_paimon_key_file *file,
                                    uint8_t *bytes) {
    const ldx_file *entry = ldx_file_set_at(stored->files, number);
    file->file.path = entry->path;
    file->file.rows = entry->rows;
    file->summary = entry->details;
    LDX_TRY(ldx_file_set_open(ctx, stored->files, entry, &file->reader));
    uint64_t size = ldx_reader_size(file->reader);
    if (size < footer->size)
        return ldx_paimon_key_file_damaged(ctx, &file->file, "the footer");
    LDX_TRY(ldx_reader_read(ctx, file->reader, size - footer->size, footer->size, bytes));

    uint32_t words[2];
    memcpy(words, bytes + footer->size - sizeof words, sizeof words);
    file->version = footer->is_big_endian ? __builtin_bswap32(words[0]) : words[0];
    if ((footer->is_big_endian ? __builtin_bswap32(words[1]) : words[1]) != footer->magic)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "%s: it does not end as a Paimon %s index does",
                        entry->path, footer->name);
    if (file->version == 0 || file->version > footer->newest_version)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "%s: it is a %s file of version %" PRIu32
                        ", but lakedex reads up to version %" PRIu32,
                        entry->path, footer->name, file->version, footer->newest_version);
    return LDX_OK;
}

void ldx_paimon_key_file_release(ldx_key_file *file) {
    ldx_reader_close(((ldx_paimon_key_file *)file)->reader);
}

/* Loads the bytes at `where` and the `extra` after them, of which the last four are the CRC of all
 * the others. */
static ldx_status load_checked(ldx_context *ctx, const ldx_paimon_key_file *file, ldx_range where,
                               size_t extra, ldx_buffer *bytes) {
    if (where.count > INT32_MAX)
        return ldx_paimon_key_file_damaged(ctx, &file->file, "the size of a block");
    LDX_TRY(ldx_reader_load(ctx, file->reader, where.first, where.count + extra, bytes));
    if (extra == 0)
        return LDX_OK;
    uint32_t crc;
    size_t covered = bytes->size - sizeof crc;
    memcpy(&crc, bytes->data + covered, sizeof crc);
    bytes->size = where.count;
    return crc == crc32_z(0, bytes->data, covered)
               ? LDX_OK
               : ldx_paimon_key_file_damaged(ctx, &file->file, "a block fails its checksum and");
}

static ldx_status unpack(ldx_context *ctx, uint8_t compression, ldx_bytes packed,
                         ldx_buffer *bytes) {
    enum { SIZES_HEADER = 8 }; /* the packed and the raw size again, before LZ4 and LZO */
    ldx_cursor cursor = ldx_cursor_over(packed.data, packed.size);
    uint64_t size = ldx_cursor_varint(&cursor);
    ldx_cursor_take(&cursor, compression == LDX_PAIMON_ZSTD ? 0 : SIZES_HEADER);
    ldx_bytes body = {cursor.at, cursor.left};
    /* LZO's best ratio is that of LZ4. */
    ldx_compression method =
        compression == LDX_PAIMON_ZSTD ? LDX_COMPRESSION_ZSTD : LDX_COMPRESSION_LZ4;
    if (compression > LDX_PAIMON_LZO)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "a block has the unknown compression %d",
                        compression);
    if (cursor.failed || size == 0 || size > INT32_MAX ||
        !ldx_compression_can_hold(method, body.size, size))
        return ldx_fail(ctx, LDX_BAD_DATA, "a compressed block has a wrong size");
    LDX_TRY(ldx_buffer_resize(ctx, bytes, size));
    if (compression == LDX_PAIMON_LZO)
        return ldx_lzo_decompress(ctx, body, bytes->data, size);
    ldx_compressor compressor = {0};
    ldx_status status = ldx_decompress(ctx, &compressor, method, body, bytes->data, size);
    ldx_compressor_release(&compressor);
    return status;
}

ldx_status ldx_paimon_load_block(ldx_context *ctx, const ldx_paimon_key_file *file, ldx_range where,
                                 ldx_buffer *bytes) {
    LDX_TRY(load_checked(ctx, file, where, LDX_PAIMON_TRAILER_SIZE, bytes));
    uint8_t compression = bytes->data[where.count];
    if (compression == LDX_PAIMON_STORED)
        return LDX_OK;
    ldx_buffer packed = *bytes;
    *bytes = (ldx_buffer){0};
    ldx_status status = unpack(ctx, compression, ldx_buffer_bytes(&packed), bytes);
    ldx_buffer_release(&packed);
    return ldx_failed_in(ctx, status, "%s", file->file.path);
}

ldx_status ldx_paimon_read_bitmap(ldx_context *ctx, const ldx_paimon_key_file *file,
                                  ldx_range where, bool has_crc, ldx_id_sink sink) {
    ldx_buffer bytes = {0};
    ldx_status status = load_checked(ctx, file, where, has_crc ? sizeof(uint32_t) : 0, &bytes);
    if (status == LDX_OK) {
        ldx_cursor cursor = ldx_cursor_over(bytes.data, bytes.size);
        status = ldx_roaring_read(ctx, &cursor, LDX_ROARING_64, sink.visit, sink.payload);
        status = ldx_failed_in(ctx, status, "%s", file->file.path);
    }
    ldx_buffer_release(&bytes);
    return status;
}
