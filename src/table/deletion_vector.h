/* Deletion vectors, which Paimon, Iceberg and Delta Lake store alike: a magic number and a Roaring
 * bitmap of the deleted rows of one data file. `rows` are that file's positions. */
#ifndef LDX_TABLE_DELETION_VECTOR_H
#define LDX_TABLE_DELETION_VECTOR_H

#include "base/buffer.h"
#include "base/rowset.h"

LDX_MUST_USE ldx_status ldx_deletion_vector_mark(ldx_context *ctx, ldx_bytes vector, ldx_range rows,
                                                 ldx_rowset *deleted);
/* In a file, a vector has its big-endian size before it and its CRC-32 after it. */
LDX_MUST_USE ldx_status ldx_deletion_vector_mark_at(ldx_context *ctx, ldx_bytes file,
                                                    uint64_t offset, ldx_range rows,
                                                    ldx_rowset *deleted);

#endif
