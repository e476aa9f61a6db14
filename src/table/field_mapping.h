/* Finds a table's fields in a data file by what the file says of itself: by field id, or else by
 * name. It serves formats that do not record each file's schema. */
#ifndef LDX_TABLE_FIELD_MAPPING_H
#define LDX_TABLE_FIELD_MAPPING_H

#include "format/array.h"

typedef struct ldx_field_mapping {
    int32_t id; /* finds it among fields that have ids; -1 to go by `names` there too */
    size_t name_count;
    const char *const *names;
    bool ignores_case;
    const char *without_ids; /* if set, fields without ids are refused, and this is the remedy */
    bool is_required;        /* a file that lacks it is damaged */

    /* What it is in a file that lacks it, if not null. A struct is then made of its fields'. */
    bool has_default;
    ldx_bytes default_value;
    const struct ldx_field_mapping *children; /* one for each of its type's */
} ldx_field_mapping;

/* A field and its mapping, while a format reads its schema into them. */
typedef struct ldx_mapped_field {
    ldx_field *field;
    ldx_field_mapping *mapping;
    unsigned depth;
} ldx_mapped_field;

/* Makes `parent` a struct of `count` fields, a list or a map, and gives what is left to fill in:
 * the first field, the element, or the key, which the value follows. */
LDX_MUST_USE ldx_status ldx_mapped_field_nest(ldx_context *ctx, ldx_arena *arena,
                                              ldx_mapped_field parent, ldx_type_id id, size_t count,
                                              ldx_mapped_field *first);

static inline ldx_mapped_field ldx_mapped_field_at(ldx_mapped_field first, size_t at) {
    return (ldx_mapped_field){
        .field = first.field + at, .mapping = first.mapping + at, .depth = first.depth};
}

/* Sets `*place` to the field of the struct `row`, or to its count of fields. */
LDX_MUST_USE ldx_status ldx_field_mapping_find(ldx_context *ctx, const ldx_field_mapping *mapping,
                                               const ldx_type *row, size_t guess, size_t *place);
/* Gives the fields inside `type` the names that they have in `stored`, which is NULL for a column
 * that the file lacks. Sets `*needs_defaults` if reads must be followed by the next call. */
LDX_MUST_USE ldx_status ldx_field_mapping_apply(ldx_context *ctx, ldx_arena *arena,
                                                const ldx_field_mapping *mapping,
                                                const ldx_type *stored, ldx_type *type,
                                                bool *needs_defaults);
/* Puts defaults in place of the nulls that were read for absent fields, from row `first` on.
 * `applied` is the type from the call above, or NULL if the whole column is absent. */
LDX_MUST_USE ldx_status ldx_field_mapping_fill(ldx_context *ctx, const ldx_field_mapping *mapping,
                                               const ldx_type *applied, ldx_array *array,
                                               size_t first);

#endif
