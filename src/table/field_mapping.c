/* The Parquet reader matches nested fields by name, so a mapping is applied by renaming them. */
#include "table/field_mapping.h"

#include <strings.h>

/* The name of a field that the file lacks. It is known by its address. */
static const char ABSENT[] = "\xFF";

ldx_status ldx_mapped_field_nest(ldx_context *ctx, ldx_arena *arena, ldx_mapped_field parent,
                                 ldx_type_id id, size_t count, ldx_mapped_field *first) {
    *first =
        (ldx_mapped_field){.field = ldx_arena_alloc(ctx, arena, count, sizeof(ldx_field)),
                           .mapping = ldx_arena_alloc(ctx, arena, count, sizeof(ldx_field_mapping)),
                           .depth = parent.depth + 1};
    if (!first->field || !first->mapping)
        return LDX_NO_MEMORY;
    if (first->depth >= LDX_TYPE_MAX_DEPTH)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "the schema is nested more than %d deep",
                        LDX_TYPE_MAX_DEPTH);
    parent.field->type = (ldx_type){.id = id, .child_count = count, .children = first->field};
    parent.mapping->children = first->mapping;
    if (count == 0)
        parent.field->type = (ldx_type){.native_name = "struct without fields"};
    if (id == LDX_TYPE_LIST)
        *first->field = (ldx_field){.name = "element", .id = -1, .nullable = true};
    if (id != LDX_TYPE_MAP)
        return LDX_OK;
    *first->field = (ldx_field){.name = "entries", .id = -1};
    LDX_TRY(ldx_mapped_field_nest(ctx, arena, *first, LDX_TYPE_STRUCT, 2, first));
    first->field[0] = (ldx_field){.name = "key", .id = -1};
    first->field[1] = (ldx_field){.name = "value", .id = -1, .nullable = true};
    return LDX_OK;
}

static bool has_name(const ldx_field_mapping *mapping, const char *name) {
    for (size_t i = 0; i < mapping->name_count; i++)
        if ((mapping->ignores_case ? strcasecmp : strcmp)(mapping->names[i], name) == 0)
            return true;
    return false;
}

static bool matches(const ldx_field_mapping *mapping, const ldx_field *field) {
    return mapping->id >= 0 && field->id >= 0 ? field->id == mapping->id
                                              : has_name(mapping, field->name);
}

ldx_status ldx_field_mapping_find(ldx_context *ctx, const ldx_field_mapping *mapping,
                                  const ldx_type *row, size_t guess, size_t *place) {
    bool has_ids = false;
    for (size_t step = 0; step < row->child_count; step++) {
        *place = (guess + step) % row->child_count;
        if (matches(mapping, &row->children[*place]))
            return LDX_OK;
        has_ids |= row->children[*place].id >= 0;
    }
    *place = row->child_count;
    if (!has_ids && mapping->without_ids)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "the file has no field ids; %s",
                        mapping->without_ids);
    if (mapping->is_required)
        return ldx_fail(ctx, LDX_BAD_DATA, "the file lacks the field with id %" PRId32,
                        mapping->id);
    return LDX_OK;
}

/* The fields of a map's entries go by their places, as a list's element does. */
static ldx_status rename_fields(ldx_context *ctx, ldx_arena *arena,
                                const ldx_field_mapping *mapping, const ldx_type *stored,
                                bool is_entry, ldx_type *type, bool *needs_defaults) {
    *needs_defaults |= !stored && mapping->has_default;
    if (!stored || stored->id != type->id || type->child_count == 0)
        return LDX_OK;
    ldx_field *fields =
        ldx_arena_copy(ctx, arena, type->children, type->child_count * sizeof *fields);
    if (!fields)
        return LDX_NO_MEMORY;
    type->children = fields;
    for (size_t i = 0; i < type->child_count; i++) {
        size_t place = i;
        if (type->id == LDX_TYPE_STRUCT && !is_entry)
            LDX_TRY(ldx_field_mapping_find(ctx, &mapping->children[i], stored, i, &place));
        const ldx_field *found = place < stored->child_count ? &stored->children[place] : NULL;
        fields[i].id = -1;
        fields[i].name = found ? found->name : ABSENT;
        LDX_TRY(rename_fields(ctx, arena, &mapping->children[i], found ? &found->type : NULL,
                              type->id == LDX_TYPE_MAP, &fields[i].type, needs_defaults));
    }
    return LDX_OK;
}

ldx_status ldx_field_mapping_apply(ldx_context *ctx, ldx_arena *arena,
                                   const ldx_field_mapping *mapping, const ldx_type *stored,
                                   ldx_type *type, bool *needs_defaults) {
    return rename_fields(ctx, arena, mapping, stored, false, type, needs_defaults);
}

static ldx_status replace_nulls(ldx_context *ctx, ldx_array *array, size_t first, ldx_bytes value) {
    size_t end = array->length;
    array->length = first;
    if (ldx_type_has_offsets(array->type))
        array->offsets.size = (first + 1) * sizeof(int64_t);
    else
        array->values.size = first * ldx_type_width(array->type);
    while (array->length < end)
        LDX_TRY(ldx_array_append_value(ctx, array, value));
    return LDX_OK;
}

ldx_status ldx_field_mapping_fill(ldx_context *ctx, const ldx_field_mapping *mapping,
                                  const ldx_type *applied, ldx_array *array, size_t first) {
    const ldx_type *type = array->type;
    if (!applied && !mapping->has_default)
        return LDX_OK;
    if (!applied)
        array->nulls.size = LDX_MIN(array->nulls.size, first);
    if (type->child_count == 0)
        return applied ? LDX_OK : replace_nulls(ctx, array, first, mapping->default_value);
    if (type->id != LDX_TYPE_STRUCT)
        first = (size_t)ldx_array_offsets(array)[first];
    for (size_t i = 0; i < type->child_count; i++) {
        bool is_there = applied && applied->children[i].name != ABSENT;
        LDX_TRY(ldx_field_mapping_fill(ctx, &mapping->children[i],
                                       is_there ? &applied->children[i].type : NULL,
                                       &array->children[i], first));
    }
    return LDX_OK;
}
