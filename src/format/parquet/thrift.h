/* Thrift's compact protocol, in which Parquet's metadata is written. A value of an unexpected type
 * fails the cursor, as a read past the end does. A struct is read as
 *
 *     for (ldx_thrift_field field = {0}; ldx_thrift_next(cursor, &field);)
 *
 * with each field either read or skipped. */
#ifndef LDX_FORMAT_PARQUET_THRIFT_H
#define LDX_FORMAT_PARQUET_THRIFT_H

#include "base/cursor.h"

/* Also stands for the elements of a list. */
typedef struct ldx_thrift_field {
    uint16_t id;
    uint8_t type;
    bool is_element;
} ldx_thrift_field;

bool ldx_thrift_next(ldx_cursor *cursor, ldx_thrift_field *field);
void ldx_thrift_skip(ldx_cursor *cursor, ldx_thrift_field field);

bool ldx_thrift_bool(ldx_cursor *cursor, ldx_thrift_field field);
int64_t ldx_thrift_integer(ldx_cursor *cursor, ldx_thrift_field field);
/* An integer from 0 to `most`. */
uint64_t ldx_thrift_count(ldx_cursor *cursor, ldx_thrift_field field, uint64_t most);
ldx_bytes ldx_thrift_binary(ldx_cursor *cursor, ldx_thrift_field field);
/* The start of the loop over a nested struct's fields. */
ldx_thrift_field ldx_thrift_enter(ldx_cursor *cursor, ldx_thrift_field field);
/* Stands for a struct whose bytes start at a cursor. */
ldx_thrift_field ldx_thrift_struct(void);
/* Passes a union and returns the id of its member, or 0. */
unsigned ldx_thrift_choice(ldx_cursor *cursor, ldx_thrift_field field);
/* The number of elements, which is never above the number of bytes left. */
size_t ldx_thrift_list(ldx_cursor *cursor, ldx_thrift_field field, ldx_thrift_field *element);

#endif
