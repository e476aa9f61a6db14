/* The common type of two is the narrowest that the Parquet reader can read both as. */
#include "table/folder/unify.h"

#include "format/parquet/parquet.h"
#include "table/field_index.h"

#include <string.h>

enum { MAX_DECIMAL_DIGITS = 38 };

typedef struct merger {
    ldx_arena *arena;
    ldx_arena scratch;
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

/* Sets `places` to the child of `other` that has the name of each child of `row`, or else to its
 * count of children. Without `by_name`, children match by their place. */
static ldx_status match_fields(ldx_context *ctx, merger *self, const ldx_type *row,
                               const ldx_type *other, bool by_name, size_t **places) {
    *places = ldx_arena_alloc(ctx, &self->scratch, row->child_count, sizeof **places);
    if (!*places)
        return LDX_NO_MEMORY;
    ldx_field_index index = {0};
    if (by_name)
        LDX_TRY(ldx_field_index_init(ctx, &index, other));
    for (size_t i = 0; i < row->child_count; i++)
        (*places)[i] = by_name ? ldx_field_index_find(&index, row->children[i].name, i) : i;
    ldx_field_index_release(&index);
    return LDX_OK;
}

/* Gives the struct a field of null type for each name that only `other` has. */
static ldx_status add_fields(ldx_context *ctx, merger *self, ldx_type *into,
                             const ldx_type *other) {
    size_t *places, known = into->child_count, missing = 0;
    LDX_TRY(match_fields(ctx, self, other, into, true, &places));
    for (size_t i = 0; i < other->child_count; i++)
        missing += places[i] == known;
    if (missing == 0)
        return LDX_OK;
    ldx_field *fields = ldx_arena_alloc(ctx, self->arena, known + missing, sizeof *fields);
    if (!fields)
        return LDX_NO_MEMORY;
    for (size_t kept = 0; kept < known; kept++)
        fields[kept] = into->children[kept];
    into->children = fields;
    ldx_field_index index;
    ldx_status status = ldx_field_index_init(ctx, &index, other);
    for (size_t i = 0; i < other->child_count && status == LDX_OK; i++) {
        const char *name = other->children[i].name;
        if (places[i] < known || ldx_field_index_find(&index, name, SIZE_MAX) < i)
            continue;
        name = ldx_arena_strdup(ctx, self->arena, name);
        if (name)
            fields[into->child_count++] = (ldx_field){
                .name = name, .id = -1, .nullable = true, .type = {.id = LDX_TYPE_NULL}};
        else
            status = LDX_NO_MEMORY;
    }
    ldx_field_index_release(&index);
    return status;
}

static ldx_status merge(ldx_context *ctx, merger *self, ldx_type *into, const ldx_type *other,
                        bool is_map_entry);

static ldx_status merge_children(ldx_context *ctx, merger *self, ldx_type *into,
                                 const ldx_type *other, bool by_name) {
    if (by_name)
        LDX_TRY(add_fields(ctx, self, into, other));
    size_t *places;
    LDX_TRY(match_fields(ctx, self, into, other, by_name, &places));
    for (size_t i = 0; i < into->child_count; i++) {
        ldx_field *field = &children_of(into)[i];
        size_t at = places[i];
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

static ldx_status merge_columns(ldx_context *ctx, merger *self, ldx_type *row,
                                const ldx_type *file_row, const char *file_name) {
    LDX_TRY(add_fields(ctx, self, row, file_row));
    size_t *places;
    LDX_TRY(match_fields(ctx, self, row, file_row, true, &places));
    for (size_t i = 0; i < row->child_count; i++) {
        ldx_type *type = &children_of(row)[i].type;
        size_t at = places[i];
        if (at == file_row->child_count)
            continue;
        self->clashed = false;
        LDX_TRY(merge(ctx, self, type, &file_row->children[at].type, false));
        if (!self->clashed)
            continue;
        char here[LDX_TYPE_TEXT_SIZE], before[LDX_TYPE_TEXT_SIZE];
        const char *text = ldx_arena_format(ctx, self->arena, "mixed (%s in %s, %s before it)",
                                            ldx_type_text(&file_row->children[at].type, here),
                                            file_name, ldx_type_text(type, before));
        *type = (ldx_type){LDX_TYPE_UNSUPPORTED, .native_name = text};
        if (!text)
            return LDX_NO_MEMORY;
    }
    return LDX_OK;
}

ldx_status ldx_folder_unify(ldx_context *ctx, ldx_arena *arena, ldx_type *row,
                            const ldx_type *file_row, const char *file_name) {
    merger self = {.arena = arena};
    ldx_status status = merge_columns(ctx, &self, row, file_row, file_name);
    ldx_arena_release(&self.scratch);
    return status;
}

/* Children are matched as in `merge`. With `grows`, `into` also takes the fields that it lacks, and
 * a nested type in place of a primitive one. */
static ldx_status fill(ldx_context *ctx, merger *self, ldx_type *into, const ldx_type *from,
                       bool is_map_entry, bool grows) {
    if (into->id == LDX_TYPE_NULL ||
        (grows && into->id != from->id && into->child_count == 0 && from->child_count > 0))
        return adopt(ctx, self, from, into);
    if (into->id != from->id || from->child_count == 0)
        return LDX_OK;
    bool by_name = into->id == LDX_TYPE_STRUCT && !is_map_entry;
    if (by_name && grows)
        LDX_TRY(add_fields(ctx, self, into, from));
    size_t *places;
    LDX_TRY(match_fields(ctx, self, into, from, by_name, &places));
    for (size_t i = 0; i < into->child_count; i++) {
        ldx_field *field = &children_of(into)[i];
        size_t at = places[i];
        if (at < from->child_count)
            LDX_TRY(fill(ctx, self, &field->type, &from->children[at].type,
                         into->id == LDX_TYPE_MAP, grows));
    }
    return LDX_OK;
}

static ldx_status fill_row(ldx_context *ctx, ldx_arena *arena, ldx_type *into, const ldx_type *from,
                           bool grows) {
    merger self = {.arena = arena};
    ldx_status status = fill(ctx, &self, into, from, false, grows);
    ldx_arena_release(&self.scratch);
    return status;
}

ldx_status ldx_folder_note_guesses(ldx_context *ctx, ldx_arena *arena, ldx_type *guesses,
                                   const ldx_type *file_row) {
    return fill_row(ctx, arena, guesses, file_row, true);
}

ldx_status ldx_folder_apply_guesses(ldx_context *ctx, ldx_arena *arena, ldx_type *row,
                                    const ldx_type *guesses) {
    return fill_row(ctx, arena, row, guesses, false);
}
