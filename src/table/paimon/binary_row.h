/* Paimon's BinaryRow, in which manifests hold partition values and statistics. */
#ifndef LDX_TABLE_PAIMON_BINARY_ROW_H
#define LDX_TABLE_PAIMON_BINARY_ROW_H

#include "base/buffer.h"
#include "format/type.h"

/* A decimal of up to this precision is stored as a 64-bit integer. */
enum { LDX_PAIMON_COMPACT_DIGITS = 18 };

/* `bytes` are as ldx_array_value gives them, and point into the row or at `storage`. */
typedef struct ldx_paimon_value {
    bool is_null;
    ldx_bytes bytes;
    _Alignas(16) uint8_t storage[16];
} ldx_paimon_value;

/* False unless the row has `count` fields, and field `at` is null or a value of the simple `type`.
 */
bool ldx_paimon_row_value(ldx_bytes row, size_t count, size_t at, const ldx_type *type,
                          ldx_paimon_value *value);

#endif
