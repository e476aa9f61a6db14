/* Finds a struct's fields by name in constant time, however many it has. */
#ifndef LDX_TABLE_FIELD_INDEX_H
#define LDX_TABLE_FIELD_INDEX_H

#include "format/type.h"

typedef struct ldx_field_index {
    const ldx_field *fields;
    size_t count;
    uint32_t *slots; /* one more than a field's number; 0 for an empty slot */
    size_t slot_count;
} ldx_field_index;

/* The fields must outlive it. */
LDX_MUST_USE ldx_status ldx_field_index_init(ldx_context *ctx, ldx_field_index *index,
                                             const ldx_type *row);
/* The field with this name, or the count of fields. Where a name repeats, it is `guess` if that has
 * the name, and else the first. */
size_t ldx_field_index_find(const ldx_field_index *index, const char *name, size_t guess);
void ldx_field_index_release(ldx_field_index *index);

#endif
