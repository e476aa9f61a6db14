/* Avro records in place, without an allocation, for files of very many. Values borrow the block and
 * last for one visit. A union is the value of its branch. */
#ifndef LDX_FORMAT_AVRO_SCAN_H
#define LDX_FORMAT_AVRO_SCAN_H

#include "format/avro/container.h"

enum { LDX_AVRO_MOST_FIELDS = 1024 }; /* of a record and those inside it, apart from arrays' */

typedef struct ldx_avro_value {
    const ldx_avro_type *type;           /* NULL for null */
    int64_t number;                      /* of a boolean or integer */
    ldx_bytes bytes;                     /* of a string or the like; an array's are still encoded */
    const struct ldx_avro_value *fields; /* of a record or a map's pair: `type->size` of them */
} ldx_avro_value;

typedef ldx_status (*ldx_avro_value_fn)(ldx_context *ctx, void *payload,
                                        const ldx_avro_value *record);

LDX_MUST_USE ldx_status ldx_avro_scan(ldx_context *ctx, ldx_bytes file, ldx_avro_value_fn visit,
                                      void *payload);

static inline size_t ldx_avro_field_count(const ldx_avro_value *record) {
    return record->fields ? record->type->size : 0;
}

/* A null value if there is no such field. */
const ldx_avro_value *ldx_avro_field(const ldx_avro_value *record, const char *name);
/* `absent` unless the field is an integer. */
int64_t ldx_avro_integer(const ldx_avro_value *record, const char *name, int64_t absent);

/* Goes through an array whose items have at most two fields, and ends early at any other:
 *     for (ldx_avro_items items = ldx_avro_items_of(array); ldx_avro_next(&items);) */
typedef struct ldx_avro_items {
    ldx_avro_value item, fields[2];
    const ldx_avro_type *type;
    ldx_cursor input;
    uint64_t left;
} ldx_avro_items;

ldx_avro_items ldx_avro_items_of(const ldx_avro_value *array);
bool ldx_avro_next(ldx_avro_items *items);

#endif
