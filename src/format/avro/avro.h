/* Avro object container files, read and written by the schema that they carry. Values are Jansson
 * values, so fields are picked by name and those that lakedex does not know survive a rewrite:
 *
 *     record                   an object that leaves out its null fields
 *     boolean                  a boolean
 *     int, long, enum          an integer
 *     string, bytes, fixed     a string of any bytes; also the raw bytes of a float or double
 *     array                    an array; a map is an array of [key, value]
 *     union of null and one    null or the value
 *     any other union          [branch number, value] */
#ifndef LDX_FORMAT_AVRO_AVRO_H
#define LDX_FORMAT_AVRO_AVRO_H

#include "base/json.h"

/* Take a reference to keep `record`. */
typedef ldx_status (*ldx_avro_record_fn)(ldx_context *ctx, void *payload, json_t *record);

/* `schema` may be NULL. If not, it is set on success and the caller owns it. */
LDX_MUST_USE ldx_status ldx_avro_read(ldx_context *ctx, ldx_bytes file, ldx_avro_record_fn visit,
                                      void *payload, json_t **schema);
/* Appends a file of the array `records`, compressed with zstd. A field that the schema lacks is
 * dropped. One that a record lacks is null, or else its default, or else an error. */
LDX_MUST_USE ldx_status ldx_avro_write(ldx_context *ctx, const json_t *schema,
                                       const json_t *records, ldx_buffer *file);
/* Adds to the records of `schema`, at every depth, the fields that only `other` has. */
LDX_MUST_USE ldx_status ldx_avro_widen(ldx_context *ctx, json_t *schema, const json_t *other);

/* Empty unless `value` is a string. */
static inline ldx_bytes ldx_avro_bytes(const json_t *value) {
    return (ldx_bytes){(const uint8_t *)json_string_value(value), json_string_length(value)};
}

/* NULL when out of memory. */
static inline json_t *ldx_avro_from_bytes(ldx_bytes bytes) {
    return json_stringn_nocheck(bytes.size > 0 ? (const char *)bytes.data : "", bytes.size);
}

#endif
