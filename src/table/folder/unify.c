/* The common type of two is the narrowest that the Parquet reader can read both as. */
#include "table/folder/unify.h"

#include "format/parquet/parquet.h"

#include <string.h>

enum { MAX_DECIMAL_DIGITS = 38 };

typedef struct merger {
    ldx_arena *arena;
    bool clashed;
} merger;

size_t ldx_folder_find_field(const ldx_type *parent, const char *name, size_t guess) {
    if (guess < parent->child_count && strcmp(parent->children[guess].name, name) == 0)
        return guess;
    size_t at = 0;
    while (at < parent->child_count && strcmp(parent->children[at].name, name) != 0)
        at++;
    return at;
}

/* Types here are copies in the arena, so they may be changed. */
static ldx_field *children_of(ldx_type *type) { return (ldx_field *)type->children; }

/* Field ids of different writers have nothing to do with each other. */
static void forget_ids(ldx_type *type) {
    for (size_t i = 0; i < type->child_count; i++) {
        children_of(type)[i].id = -1;
        forget_ids(&children_of(type)[i].type);
    }
}

static bool holds_both(const ldx_type *candidate, const ldx_type *a, const ldx_type *b) {
    return ldx_parquet_can_widen(a, candidate) && ldx_parquet_can_widen(b, candidate);
}

static bool find_common_type(const ldx_type *a, const ldx_type *b, ldx_type *common) {
    const ldx_type candidates[] = {
        b->id == LDX_TYPE_BINARY ? *b : *a,
        *b,
        {LDX_TYPE_INT16},
        {LDX_TYPE_INT32},
        {LDX_TYPE_INT64},
        {LDX_TYPE_DECIMAL, .precision = MAX_DECIMAL_DIGITS, .scale = LDX_MAX(a->scale, b->scale)},
        {LDX_TYPE_FLOAT},
        {LDX_TYPE_DOUBLE}};
    for (size_t i = 0; i < LDX_COUNT_OF(candidates); i++) {
        *common = candidates[i];
        if (holds_both(common, a, b))
            return true;
    }
    return false;
}

static ldx_status adopt(ldx_context *ctx, merger *self, const ldx_type *from, ldx_type *into) {
    LDX_TRY(ldx_type_copy(ctx, self->arena, from, into));
    forget_ids(into);
    return LDX_OK;
}

/* Gives the struct a field of null type for each name that only `other` has. */
static ldx_status add_fields(ldx_context *ctx, merger *self, ldx_type *into,
                             const ldx_type *other) {
    bool has_room = false;
    for (size_t i = 0; i < other->child_count; i++) {
        const char *name = other->children[i].name;
        if (ldx_folder_find_field(into, name, i) < into->child_count)
            continue;
        if (!has_room) {
            ldx_field *fields = ldx_arena_alloc(
                ctx, self->arena, into->child_count + other->child_count, sizeof *fields);
            if (!fields)
                return LDX_NO_MEMORY;
            for (size_t kept = 0; kept < into->child_count; kept++)
                fields[kept] = into->children[kept];
            into->children = fields;
            has_room = true;
        }
        name = ldx_arena_strdup(ctx, self->arena, name);
        if (!name)
            return LDX_NO_MEMORY;
        children_of(into)[into->child_count++] = (ldx_field){name, -1, true, {LDX_TYPE_NULL}};
    }
    return LDX_OK;
}

static ldx_status merge(ldx_context *ctx, merger *self, ldx_type *into, const ldx_type *other,
                        bool is_map_entry);

static ldx_status merge_children(ldx_context *ctx, merger *self, ldx_type *into,
                                 const ldx_type *other, bool by_name) {
    if (by_name)
        LDX_TRY(add_fields(ctx, self, into, other));
    for (size_t i = 0; i < into->child_count; i++) {
        ldx_field *field = &children_of(into)[i];
        size_t at = by_name ? ldx_folder_find_field(other, field->name, i) : i;
        field->nullable |= at == other->child_count || other->children[at].nullable;
        if (at < other->child_count)
            LDX_TRY(merge(ctx, self, &field->type, &other->children[at].type,
                          into->id == LDX_TYPE_MAP));
    }
    return LDX_OK;
}

static ldx_status merge(ldx_context *ctx, merger *self, ldx_type *into, const ldx_type *other,
                        bool is_map_entry) {
    if (into->id == LDX_TYPE_NULL)
        return adopt(ctx, self, other, into);
    if (other->id == LDX_TYPE_NULL || into->id == LDX_TYPE_UNSUPPORTED)
        return LDX_OK;
    uint32_t length = into->length == other->length ? into->length : 0;
    if (into->child_count > 0 && into->id == other->id) {
        into->length = length;
        return merge_children(ctx, self, into, other, into->id == LDX_TYPE_STRUCT && !is_map_entry);
    }
    ldx_type common;
    if (!find_common_type(into, other, &common)) {
        self->clashed = true;
        return LDX_OK;
    }
    bool same_zone = into->zone && other->zone ? strcmp(into->zone, other->zone) == 0
                                               : into->zone == other->zone;
    *into = (ldx_type){common.id,
                       length,
                       common.precision,
                       common.scale,
                       LDX_MAX(into->unit, other->unit),
                       same_zone ? into->zone : "UTC"};
    return LDX_OK;
}

ldx_status ldx_folder_unify(ldx_context *ctx, ldx_arena *arena, ldx_type *row,
                            const ldx_type *file_row, const char *file_name) {
    merger self = {arena};
    LDX_TRY(add_fields(ctx, &self, row, file_row));
    for (size_t i = 0; i < row->child_count; i++) {
        ldx_type *type = &children_of(row)[i].type;
        size_t at = ldx_folder_find_field(file_row, row->children[i].name, i);
        if (at == file_row->child_count)
            continue;
        self.clashed = false;
        LDX_TRY(merge(ctx, &self, type, &file_row->children[at].type, false));
        if (!self.clashed)
            continue;
        char here[LDX_TYPE_TEXT_SIZE], before[LDX_TYPE_TEXT_SIZE];
        const char *text = ldx_arena_format(ctx, arena, "mixed (%s in %s, %s before it)",
                                            ldx_type_text(&file_row->children[at].type, here),
                                            file_name, ldx_type_text(type, before));
        *type = (ldx_type){LDX_TYPE_UNSUPPORTED, .native_name = text};
        if (!text)
            return LDX_NO_MEMORY;
    }
    return LDX_OK;
}

/* Children are matched as in `merge`. With `grows`, `into` also takes the fields that it lacks, and
 * a nested type in place of a primitive one. */
static ldx_status fill(ldx_context *ctx, merger *self, ldx_type *into, const ldx_type *from,
                       bool is_map_entry, bool grows) {
    if (into->id == LDX_TYPE_NULL ||
        (grows && into->id != from->id && into->child_count == 0 && from->child_count > 0))
        return adopt(ctx, self, from, into);
    if (into->id != from->id)
        return LDX_OK;
    bool by_name = into->id == LDX_TYPE_STRUCT && !is_map_entry;
    if (by_name && grows)
        LDX_TRY(add_fields(ctx, self, into, from));
    for (size_t i = 0; i < into->child_count; i++) {
        ldx_field *field = &children_of(into)[i];
        size_t at = by_name ? ldx_folder_find_field(from, field->name, i) : i;
        if (at < from->child_count)
            LDX_TRY(fill(ctx, self, &field->type, &from->children[at].type,
                         into->id == LDX_TYPE_MAP, grows));
    }
    return LDX_OK;
}

ldx_status ldx_folder_note_guesses(ldx_context *ctx, ldx_arena *arena, ldx_type *guesses,
                                   const ldx_type *file_row) {
    return fill(ctx, &(merger){.arena = arena}, guesses, file_row, false, true);
}

ldx_status ldx_folder_apply_guesses(ldx_context *ctx, ldx_arena *arena, ldx_type *row,
                                    const ldx_type *guesses) {
    return fill(ctx, &(merger){.arena = arena}, row, guesses, false, false);
}
