/* Columns whose values are in the path, as key=value folders. */
#ifndef LDX_TABLE_FOLDER_HIVE_H
#define LDX_TABLE_FOLDER_HIVE_H

#include "format/array.h"

typedef struct ldx_hive_pair {
    const char *key;
    const char *value; /* NULL for null */
} ldx_hive_pair;

typedef struct ldx_hive_path {
    size_t count;
    ldx_hive_pair *pairs;
} ldx_hive_path;

/* `name` is a file's path below the table's folder. */
LDX_MUST_USE ldx_status ldx_hive_parse(ldx_context *ctx, ldx_arena *arena, const char *name,
                                       ldx_hive_path *path);
/* The innermost folder with this key, or NULL. */
const ldx_hive_pair *ldx_hive_find(const ldx_hive_path *path, const char *key);
/* DuckDB up to 1.4 writes null as NULL, where other writers mean that text. `writer` is the file's.
 */
void ldx_hive_note_writer(ldx_hive_path *path, ldx_bytes writer);

/* Widens `type`, which starts as null, to suit one more value: int64 or date while every value
 * would be written back the same, and else string. NULL suits every type. */
void ldx_hive_infer(const char *value, ldx_type *type);
/* The value as ldx_array_value would give it, in `arena` or in the pair. Null has no data. Unless
 * the type is of text, NULL is null, and the pair is changed to say so. */
LDX_MUST_USE ldx_status ldx_hive_convert(ldx_context *ctx, ldx_arena *arena, ldx_hive_pair *pair,
                                         const ldx_type *type, ldx_bytes *value);

#endif
