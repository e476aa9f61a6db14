/* What Paimon's btree and bitmap files share: key bytes, the summary kept in the manifest, and
 * checksummed blocks. README.md has the layouts. */
#ifndef LDX_INDEX_SCALAR_PAIMON_H
#define LDX_INDEX_SCALAR_PAIMON_H

#include "format/compression.h"
#include "index/scalar/codec.h"

/* ---- paimon_key.c ---- */

/* Appends a value's key behind its size as a varint. */
LDX_MUST_USE ldx_status ldx_paimon_key_put(ldx_context *ctx, ldx_buffer *bytes,
                                           const ldx_array *values, size_t row);
/* Reads what that wrote, and appends the value. Fails the cursor if it is no key of the type. */
LDX_MUST_USE ldx_status ldx_paimon_key_take(ldx_context *ctx, ldx_cursor *cursor,
                                            ldx_array *values);
/* The summary by which stock readers skip files. Its keys are as ldx_paimon_key_put writes them, or
 * empty if there are none. */
LDX_MUST_USE ldx_status ldx_paimon_summary_put(ldx_context *ctx, ldx_buffer *bytes,
                                               ldx_bytes first_key, ldx_bytes last_key,
                                               bool has_nulls);
/* Fails if the summary would make a reader skip rows that the file has. */
LDX_MUST_USE ldx_status ldx_paimon_summary_check(ldx_context *ctx, const ldx_key_file *file,
                                                 ldx_bytes summary, const ldx_key_census *census);

/* ---- paimon_read.c ---- */

typedef struct ldx_paimon_key_file {
    ldx_key_file file;
    ldx_reader *reader;
    ldx_bytes summary;
    uint32_t version;
    ldx_range nulls, non_nulls; /* where those bitmaps are */
} ldx_paimon_key_file;

/* How a file ends. Its last two words are the version and the magic number. */
typedef struct ldx_paimon_footer {
    const char *name;
    size_t size;
    bool is_big_endian;
    uint32_t magic, newest_version;
} ldx_paimon_footer;

/* Opens the file and reads its footer into `bytes`. */
LDX_MUST_USE ldx_status ldx_paimon_key_file_open(ldx_context *ctx, const ldx_stored_index *stored,
                                                 size_t number, const ldx_paimon_footer *footer,
                                                 ldx_paimon_key_file *file, uint8_t *bytes);
void ldx_paimon_key_file_release(ldx_key_file *file);
ldx_status ldx_paimon_key_file_damaged(ldx_context *ctx, const ldx_key_file *file,
                                       const char *what);
/* Replaces `bytes` by a block's content, checked and decompressed. */
LDX_MUST_USE ldx_status ldx_paimon_load_block(ldx_context *ctx, const ldx_paimon_key_file *file,
                                              ldx_range where, ldx_buffer *bytes);
/* Reads a bitmap that may be followed by its CRC. */
LDX_MUST_USE ldx_status ldx_paimon_read_bitmap(ldx_context *ctx, const ldx_paimon_key_file *file,
                                               ldx_range where, bool has_crc, ldx_id_sink sink);

/* A varint offset and a varint size. */
static inline ldx_range ldx_paimon_take_handle(ldx_cursor *cursor) {
    uint64_t offset = ldx_cursor_varint(cursor);
    return (ldx_range){offset, ldx_cursor_varint(cursor)};
}

/* ---- paimon_write.c ---- */

enum { LDX_PAIMON_STORED, LDX_PAIMON_ZSTD, LDX_PAIMON_LZ4, LDX_PAIMON_LZO };
enum { LDX_PAIMON_TRAILER_SIZE = 5 };

/* Starts zeroed. */
typedef struct ldx_paimon_output {
    ldx_writer *writer;
    uint64_t block_size;
    bool compresses;
    ldx_compressor compressor;
    ldx_buffer packed;
    uint32_t crc; /* of the block being written */
    ldx_roaring_writer bitmap;
    ldx_buffer first_key, last_key;
    uint64_t rows, null_rows;
} ldx_paimon_output;

LDX_MUST_USE ldx_status ldx_paimon_configure(ldx_context *ctx, const ldx_options *options,
                                             uint64_t block_size, ldx_options *complete);
LDX_MUST_USE ldx_status ldx_paimon_output_init(ldx_context *ctx, ldx_paimon_output *output,
                                               const ldx_options *options, ldx_file_set *files);
void ldx_paimon_output_release(ldx_paimon_output *output);
/* Counts rows that have keys, and notes the first and last key. */
LDX_MUST_USE ldx_status ldx_paimon_output_note(ldx_context *ctx, ldx_paimon_output *output,
                                               const ldx_key_groups *groups);
/* A block too large for memory is a run of these, then ldx_paimon_end_block. */
LDX_MUST_USE ldx_status ldx_paimon_write_piece(ldx_context *ctx, ldx_paimon_output *output,
                                               ldx_bytes piece);
/* Sets the size of `where`, whose offset the caller has set. */
LDX_MUST_USE ldx_status ldx_paimon_end_block(ldx_context *ctx, ldx_paimon_output *output,
                                             uint8_t compression, ldx_range *where);
LDX_MUST_USE ldx_status ldx_paimon_write_block(ldx_context *ctx, ldx_paimon_output *output,
                                               ldx_bytes block, ldx_range *where);
/* Writes what has been added to `output->bitmap`. */
LDX_MUST_USE ldx_status ldx_paimon_write_bitmap(ldx_context *ctx, ldx_paimon_output *output,
                                                bool with_crc, ldx_range *where);
/* Adds the null rows to `output->bitmap`. */
LDX_MUST_USE ldx_status ldx_paimon_gather_nulls(ldx_context *ctx, ldx_paimon_output *output,
                                                ldx_sorter *sorter);
/* Ends the file with `footer`, and records it with its summary. */
LDX_MUST_USE ldx_status ldx_paimon_output_finish(ldx_context *ctx, ldx_paimon_output *output,
                                                 const ldx_buffer *footer, ldx_file_set *files);

#endif
