/* The fields inside struct columns, as columns of their own. Formats know nothing of them. */
#include "table/column_paths.h"

#include "base/memory.h"

#include <string.h>

static size_t count_fields(const ldx_field *fields, size_t count) {
    size_t total = count;
    for (const ldx_field *field = fields; field < fields + count; field++)
        if (field->type.id == LDX_TYPE_STRUCT)
            total += count_fields(field->type.children, field->type.child_count);
    return total;
}

ldx_status ldx_snapshot_list_paths(ldx_context *ctx, ldx_snapshot *snapshot) {
    size_t count = snapshot->column_count, total = count_fields(snapshot->columns, count);
    snapshot->path_count = count;
    if (total == count)
        return LDX_OK;
    ldx_arena *arena = &snapshot->path_arena;
    ldx_field *fields = ldx_arena_alloc(ctx, arena, total, sizeof *fields);
    ldx_column_path *paths = ldx_arena_alloc(ctx, arena, total, sizeof *paths);
    if (!fields || !paths)
        return LDX_NO_MEMORY;
    memcpy(fields, snapshot->columns, count * sizeof *fields);
    for (size_t parent = 0; parent < count; parent++) {
        const ldx_type *type = &fields[parent].type;
        paths[parent].first_field = count;
        for (size_t at = 0; type->id == LDX_TYPE_STRUCT && at < type->child_count; at++, count++) {
            paths[count].parent = parent;
            fields[count] = type->children[at];
            fields[count].nullable = true;
            /* Cut short, so that deep nesting takes no more than linear space. */
            fields[count].name = ldx_arena_format(ctx, arena, "%.1000s.%s", fields[parent].name,
                                                  type->children[at].name);
            if (!fields[count].name)
                return LDX_NO_MEMORY;
        }
    }
    snapshot->columns = fields;
    snapshot->paths = paths;
    snapshot->path_count = total;
    return LDX_OK;
}

size_t ldx_snapshot_path_of(const ldx_snapshot *snapshot, const char *name) {
    for (size_t column = 0; column < snapshot->path_count; column++)
        if (strcmp(snapshot->columns[column].name, name) == 0)
            return column;
    return LDX_NO_COLUMN;
}

size_t ldx_snapshot_root_of(const ldx_snapshot *snapshot, size_t column) {
    while (column >= snapshot->column_count)
        column = snapshot->paths[column].parent;
    return column;
}

ldx_status ldx_snapshot_name_source(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                    size_t column, ldx_buffer *name) {
    if (column < snapshot->column_count)
        return snapshot->format->name_source(ctx, snapshot, part, column, name);
    size_t parent = snapshot->paths[column].parent;
    LDX_TRY(ldx_snapshot_name_source(ctx, snapshot, part, parent, name));
    const ldx_field *field =
        &snapshot->columns[parent].type.children[column - snapshot->paths[parent].first_field];
    if (field->id >= 0) /* which survives a rename */
        ldx_buffer_put_text(ctx, name, " field #%" PRId32, field->id);
    else
        ldx_buffer_put_text(ctx, name, " field %zu:%s", strlen(field->name), field->name);
    if (field->type.limit.is_declared) /* a lower limit cuts the values */
        ldx_buffer_put_text(ctx, name, "(%" PRId64 "%s)", field->type.limit.size,
                            field->type.limit.is_padded ? " padded" : "");
    return ldx_buffer_status(ctx, name);
}

typedef struct field_reader {
    ldx_column_reader base;
    ldx_column_reader *parent;
    size_t field;
    ldx_array structs;
} field_reader;

static ldx_status read_field(ldx_context *ctx, ldx_column_reader *reader, uint64_t first,
                             size_t count, ldx_array *into) {
    enum { STEP_ROWS = 1024 }; /* the other fields are read too, and may be large */
    field_reader *self = (field_reader *)reader;
    ldx_array *structs = &self->structs;
    for (size_t done = 0; done < count; done += structs->length) {
        ldx_array_clear(structs);
        LDX_TRY(self->parent->read(ctx, self->parent, first + done,
                                   LDX_MIN(count - done, STEP_ROWS), structs));
        for (size_t row = 0, end; row < structs->length; row = end) {
            bool is_null = ldx_array_is_null(structs, row);
            for (end = row + 1;
                 end < structs->length && ldx_array_is_null(structs, end) == is_null;)
                end++;
            LDX_TRY(is_null ? ldx_array_append_nulls(ctx, into, end - row)
                            : ldx_array_append_rows(ctx, into, &structs->children[self->field], row,
                                                    end - row));
        }
    }
    return LDX_OK;
}

static void close_field(ldx_column_reader *reader) {
    field_reader *self = (field_reader *)reader;
    if (self->parent)
        self->parent->close(self->parent);
    ldx_array_release(&self->structs);
    ldx_free(self);
}

ldx_status ldx_snapshot_open_column(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                    size_t column, ldx_column_reader **reader) {
    if (column < snapshot->column_count)
        return snapshot->format->open_column(ctx, snapshot, part, column, reader);
    size_t parent = snapshot->paths[column].parent;
    field_reader *self = LDX_NEW(ctx, field_reader);
    if (!self)
        return LDX_NO_MEMORY;
    self->base = (ldx_column_reader){.read = read_field, .close = close_field};
    self->field = column - snapshot->paths[parent].first_field;
    ldx_column_reader *opened = NULL;
    ldx_status status = ldx_array_init(ctx, &self->structs, &snapshot->columns[parent].type);
    if (status == LDX_OK)
        status = ldx_snapshot_open_column(ctx, snapshot, part, parent, &opened);
    if (status != LDX_OK) {
        close_field(&self->base);
        return status;
    }
    self->parent = opened;
    *reader = &self->base;
    return LDX_OK;
}
