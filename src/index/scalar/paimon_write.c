/* Writing the blocks, bitmaps and summary of Paimon's scalar index files. */
#include "index/scalar/paimon.h"

#include "base/call.h"

#include <strings.h>
#include <zlib.h>

static const char FILE_NAME[] = "index";

ldx_status ldx_paimon_configure(ldx_context *ctx, const ldx_options *options, uint64_t block_size,
                                ldx_options *complete) {
    enum { MOST_BLOCK_BYTES = 2 << 20 };
    static const char *const known[] = {"block_size", "compression", NULL};
    LDX_TRY(ldx_options_check(ctx, options, known));
    LDX_TRY(ldx_options_size(ctx, options, "block_size", &block_size));
    if (block_size == 0 || block_size > MOST_BLOCK_BYTES)
        return ldx_fail(ctx, LDX_INVALID, "option block_size must be from 1 byte to 2M");

    /* Each block names its own compression, so a table that asks for LZ4 or LZO can have zstd. */
    const char *asked = ldx_options_get(options, "compression");
    bool compresses = asked && strcasecmp(asked, "none") != 0;
    if (compresses && strcasecmp(asked, "zstd") != 0) {
        if (strcasecmp(asked, "lz4") != 0 && strcasecmp(asked, "lzo") != 0)
            return ldx_fail(ctx, LDX_INVALID, "option compression must be none or zstd, not '%s'",
                            asked);
        ldx_warn(ctx, "lakedex does not write %s, so it compresses the index with zstd", asked);
    }
    LDX_TRY(ldx_options_set(ctx, complete, "block_size", "%" PRIu64, block_size));
    return ldx_options_set(ctx, complete, "compression", "%s", compresses ? "zstd" : "none");
}

ldx_status ldx_paimon_output_init(ldx_context *ctx, ldx_paimon_output *output,
                                  const ldx_options *options, ldx_file_set *files) {
    output->compresses = strcmp(ldx_options_get(options, "compression"), "none") != 0;
    LDX_TRY(ldx_options_size(ctx, options, "block_size", &output->block_size));
    return ldx_file_set_create(ctx, files, FILE_NAME, &output->writer);
}

void ldx_paimon_output_release(ldx_paimon_output *output) {
    ldx_writer_close(output->writer);
    ldx_compressor_release(&output->compressor);
    ldx_roaring_writer_release(&output->bitmap);
    ldx_buffer_release(&output->packed);
    ldx_buffer_release(&output->first_key);
    ldx_buffer_release(&output->last_key);
}

ldx_status ldx_paimon_output_note(ldx_context *ctx, ldx_paimon_output *output,
                                  const ldx_key_groups *groups) {
    const ldx_array *keys = groups->keys;
    output->rows += ldx_key_groups_start(groups, keys->length);
    if (output->first_key.size == 0)
        LDX_TRY(ldx_paimon_key_put(ctx, &output->first_key, keys, 0));
    output->last_key.size = 0;
    return ldx_paimon_key_put(ctx, &output->last_key, keys, keys->length - 1);
}

ldx_status ldx_paimon_write_piece(ldx_context *ctx, ldx_paimon_output *output, ldx_bytes piece) {
    if (piece.size > 0)
        output->crc = (uint32_t)crc32_z(output->crc, piece.data, piece.size);
    return ldx_writer_append(ctx, output->writer, piece.data, piece.size);
}

static ldx_status write_crc(ldx_context *ctx, ldx_paimon_output *output) {
    uint32_t crc = output->crc;
    output->crc = 0;
    return ldx_writer_append(ctx, output->writer, &crc, sizeof crc);
}

ldx_status ldx_paimon_end_block(ldx_context *ctx, ldx_paimon_output *output, uint8_t compression,
                                ldx_range *where) {
    where->count = ldx_writer_size(output->writer) - where->first;
    if (where->count > INT32_MAX - LDX_PAIMON_TRAILER_SIZE)
        return ldx_fail(
            ctx, LDX_INVALID,
            "a block of the index passes 2 GiB; build smaller segments with --shard-rows");
    LDX_TRY(ldx_paimon_write_piece(ctx, output, (ldx_bytes){&compression, 1}));
    return write_crc(ctx, output);
}

ldx_status ldx_paimon_write_block(ldx_context *ctx, ldx_paimon_output *output, ldx_bytes block,
                                  ldx_range *where) {
    ldx_buffer *packed = &output->packed;
    if (output->compresses) {
        packed->size = 0;
        ldx_buffer_put_varint(ctx, packed, block.size);
        LDX_TRY(ldx_buffer_status(ctx, packed));
        LDX_TRY(ldx_compress_zstd(ctx, &output->compressor, block, 1, packed));
    }
    bool pays = output->compresses && packed->size < block.size - block.size / 8;
    where->first = ldx_writer_size(output->writer);
    LDX_TRY(ldx_paimon_write_piece(ctx, output, pays ? ldx_buffer_bytes(packed) : block));
    return ldx_paimon_end_block(ctx, output, pays ? LDX_PAIMON_ZSTD : LDX_PAIMON_STORED, where);
}

ldx_status ldx_paimon_write_bitmap(ldx_context *ctx, ldx_paimon_output *output, bool with_crc,
                                   ldx_range *where) {
    ldx_buffer *bytes = &output->packed;
    bytes->size = 0;
    LDX_TRY(ldx_roaring_writer_finish(ctx, &output->bitmap, LDX_ROARING_64, bytes));
    *where = (ldx_range){ldx_writer_size(output->writer), bytes->size};
    if (!with_crc)
        return ldx_writer_append(ctx, output->writer, bytes->data, bytes->size);
    LDX_TRY(ldx_paimon_write_piece(ctx, output, ldx_buffer_bytes(bytes)));
    return write_crc(ctx, output);
}

static ldx_status add_nulls(ldx_context *ctx, void *payload, const ldx_key_groups *groups) {
    ldx_paimon_output *output = payload;
    output->null_rows += groups->ends[0];
    return ldx_roaring_writer_add(ctx, &output->bitmap, groups->ids, groups->ends[0]);
}

ldx_status ldx_paimon_gather_nulls(ldx_context *ctx, ldx_paimon_output *output,
                                   ldx_sorter *sorter) {
    return ldx_sorter_visit(ctx, sorter, LDX_SORTED_NULLS, add_nulls, output);
}

ldx_status ldx_paimon_output_finish(ldx_context *ctx, ldx_paimon_output *output,
                                    const ldx_buffer *footer, ldx_file_set *files) {
    LDX_TRY(ldx_buffer_status(ctx, footer));
    LDX_TRY(ldx_writer_append(ctx, output->writer, footer->data, footer->size));
    ldx_buffer *summary = &output->packed;
    summary->size = 0;
    LDX_TRY(ldx_paimon_summary_put(ctx, summary, ldx_buffer_bytes(&output->first_key),
                                   ldx_buffer_bytes(&output->last_key), output->null_rows > 0));
    return ldx_file_set_finish(ctx, files, output->writer,
                               (ldx_file){.name = FILE_NAME,
                                          .rows = output->rows + output->null_rows,
                                          .details = ldx_buffer_bytes(summary)});
}
