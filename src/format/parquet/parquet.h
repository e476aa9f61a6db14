/* Reads Parquet files page by page. An ldx_parquet is what a file's footer says. It holds nothing
 * of the store, so it can be kept while the file is closed. It is safe for many threads, each with
 * column readers of its own. Errors name the file. */
#ifndef LDX_FORMAT_PARQUET_PARQUET_H
#define LDX_FORMAT_PARQUET_PARQUET_H

#include "format/array.h"
#include "store/store.h"

typedef struct ldx_parquet ldx_parquet;

/* A footer, and a reader of the file that it came from. Both outlive their column readers. */
typedef struct ldx_parquet_source {
    const ldx_parquet *file;
    ldx_reader *reader;
} ldx_parquet_source;

/* Reads the footer. */
LDX_MUST_USE ldx_status ldx_parquet_open(ldx_context *ctx, ldx_reader *reader, ldx_parquet **file);
/* Accepts NULL. */
void ldx_parquet_close(ldx_parquet *file);

/* A struct whose children are the top-level columns. It lives as long as the file. */
const ldx_type *ldx_parquet_schema(const ldx_parquet *file);
uint64_t ldx_parquet_rows(const ldx_parquet *file);
uint64_t ldx_parquet_footer_hash(const ldx_parquet *file);
/* About how much memory it holds. */
size_t ldx_parquet_memory(const ldx_parquet *file);
/* The mean decoded size of a row in its largest column of varying size, as far as the footer tells.
 */
uint64_t ldx_parquet_value_bytes(const ldx_parquet *file);
/* The footer's created_by. */
ldx_bytes ldx_parquet_writer(const ldx_parquet *file);

/* Whether the statistics show a primitive, at any depth, of which the file has no value. */
bool ldx_parquet_has_unused_types(const ldx_parquet *file);
/* Gives those the null type, which can be read as any other. Call it before threads share the file.
 */
void ldx_parquet_forget_unused_types(ldx_parquet *file);

/* Reads a top-level column as `type`, which must outlive the reader. It may differ
 * from the file's type by:
 *   - a widening that loses nothing (integers, floats, integer to float or double, decimal
 * precision);
 *   - float or double for a wider signed integer, where a value that would change is an error;
 *   - the unit or zone of a time, and string for binary or the reverse;
 *   - a timestamp for a date;
 *   - float for double as the elements of a list;
 *   - a list's or binary's stated length, which is not checked here;
 *   - a struct's fields, matched by id where both sides have ids and else by name; one that the
 *     file lacks is null.
 * Any other change is LDX_UNSUPPORTED, naming both types. */
LDX_MUST_USE ldx_status ldx_parquet_open_column(ldx_context *ctx, ldx_parquet_source source,
                                                size_t column, const ldx_type *type,
                                                ldx_column_reader **reader);
/* Makes an integer that no float equals read as the nearest, as in table formats that let a column
 * change its type that way. Call it before threads share the file. */
void ldx_parquet_round_integers(ldx_parquet *file);
/* Whether the first three rules allow it, for a type without children. Of the second, only double
 * for int64 counts. */
bool ldx_parquet_can_widen(const ldx_type *from, const ldx_type *to);
/* The field of the stored struct that holds `wanted`, or its count of fields. */
size_t ldx_parquet_find_field(const ldx_type *from, const ldx_field *wanted);
/* A zone for each row group, and for each of its pages on request. Of nested columns, only the
 * fields of structs have any. */
LDX_MUST_USE ldx_status ldx_parquet_visit_zones(ldx_context *ctx, ldx_parquet_source source,
                                                size_t column, const ldx_type *type,
                                                ldx_field_path inside, ldx_zone_fn visit,
                                                void *payload);

#endif
