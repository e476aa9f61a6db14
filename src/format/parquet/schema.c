/* Builds the tree of types from the flattened schema, by the rules for lists and maps in Parquet's
 * LogicalTypes.md, those for old layouts included. */
#include "format/parquet/element.h"

#include "base/memory.h"

enum { MAX_ELEMENTS = 1 << 18 };

typedef struct builder {
    ldx_parquet *file;
    const ldx_parquet_element *next, *end;
    size_t unclaimed; /* elements that no group has yet counted among its children */
    bool is_from_duckdb;
} builder;

/* A field to fill in. The node comes with the levels of its surroundings. */
typedef struct target {
    ldx_field *field;
    ldx_parquet_node *node;
    unsigned depth;
} target;

static ldx_status build_field(ldx_context *ctx, builder *self, target into);
static ldx_status build_type(ldx_context *ctx, builder *self, target into);

static ldx_status name_field(ldx_context *ctx, builder *self, ldx_field *field) {
    field->id = self->next->id;
    field->name =
        ldx_arena_copy(ctx, &self->file->arena, self->next->name.data, self->next->name.size);
    return field->name ? LDX_OK : LDX_NO_MEMORY;
}

/* Steps into the next element, a group. Its children are then known to exist. */
static ldx_status enter_group(ldx_context *ctx, builder *self) {
    if (self->next->child_count > self->unclaimed)
        return ldx_parquet_damaged(ctx, "schema: a group has more children than there are");
    self->unclaimed -= self->next++->child_count;
    return LDX_OK;
}

static ldx_status add_children(ldx_context *ctx, builder *self, target parent, ldx_type_id id,
                               size_t count, target *first) {
    *first = (target){ldx_arena_alloc(ctx, &self->file->arena, count, sizeof(ldx_field)),
                      ldx_arena_alloc(ctx, &self->file->arena, count, sizeof(ldx_parquet_node)),
                      parent.depth + 1};
    if (!first->field || !first->node)
        return LDX_NO_MEMORY;
    if (first->depth >= LDX_TYPE_MAX_DEPTH)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "the schema is nested more than %d deep",
                        LDX_TYPE_MAX_DEPTH);
    parent.node->first_leaf = self->file->leaf_count;
    ldx_parquet_node levels = *parent.node;
    if (id != LDX_TYPE_STRUCT) {
        levels.repetition++;
        levels.slot_level = ++levels.present_level;
    }
    for (size_t i = 0; i < count; i++)
        first->node[i] = levels;
    parent.field->type = (ldx_type){id, .child_count = count, .children = first->field};
    parent.node->children = first->node;
    return LDX_OK;
}

static ldx_status build_struct(ldx_context *ctx, builder *self, target into) {
    size_t count = self->next->child_count;
    target first;
    LDX_TRY(enter_group(ctx, self));
    if (count == 0 && into.depth > 0) {
        into.field->type = (ldx_type){LDX_TYPE_UNSUPPORTED, .native_name = "empty group"};
        into.node->first_leaf = SIZE_MAX;
        return LDX_OK;
    }
    LDX_TRY(add_children(ctx, self, into, LDX_TYPE_STRUCT, count, &first));
    for (size_t i = 0; i < count; i++)
        LDX_TRY(build_field(ctx, self, (target){first.field + i, first.node + i, first.depth}));
    return LDX_OK;
}

/* The next element is repeated, and is itself the element of the list or map. */
static ldx_status build_repeated(ldx_context *ctx, builder *self, target into, ldx_type_id id) {
    target element;
    LDX_TRY(add_children(ctx, self, into, id, 1, &element));
    LDX_TRY(name_field(ctx, self, element.field));
    return build_type(ctx, self, element);
}

/* Whether the repeated group of a list only wraps the element, as it does in the current layout. */
static bool is_wrapper(const builder *self, const ldx_parquet_element *list) {
    static const char suffix[] = "_tuple";
    const ldx_parquet_element *repeated = list + 1;
    if (repeated->child_count != 1 || repeated + 1 == self->end ||
        repeated[1].repetition == LDX_PARQUET_REPEATED)
        return false;
    /* DuckDB 1.2 gave the old layout's name to the wrapper of its fixed-size arrays. */
    if (ldx_bytes_are(repeated->name, "array"))
        return self->is_from_duckdb;
    return repeated->name.size != list->name.size + strlen(suffix) ||
           memcmp(repeated->name.data + list->name.size, suffix, strlen(suffix)) != 0;
}

static ldx_status build_collection(ldx_context *ctx, builder *self, target into) {
    const ldx_parquet_element *group = self->next;
    LDX_TRY(enter_group(ctx, self));
    if (group->type.id == LDX_TYPE_MAP && self->next->child_count == 2)
        return build_repeated(ctx, self, into, LDX_TYPE_MAP);
    if (!is_wrapper(self, group))
        return build_repeated(ctx, self, into, LDX_TYPE_LIST);
    target element;
    LDX_TRY(enter_group(ctx, self));
    LDX_TRY(add_children(ctx, self, into, LDX_TYPE_LIST, 1, &element));
    return build_field(ctx, self, element);
}

/* The type of the next element, whose own repetition has been dealt with. */
static ldx_status build_type(ldx_context *ctx, builder *self, target into) {
    const ldx_parquet_element *element = self->next;
    if (element->is_primitive) {
        self->next++;
        into.field->type = element->type;
        into.node->first_leaf = self->file->leaf_count++;
        self->file->leaves[into.node->first_leaf] =
            (ldx_parquet_leaf){&into.field->type, element->physical, element->width,
                               into.node->present_level, into.node->repetition};
        return LDX_OK;
    }
    bool is_collection = (element->type.id == LDX_TYPE_LIST || element->type.id == LDX_TYPE_MAP) &&
                         element->child_count == 1 && element + 1 < self->end &&
                         element[1].repetition == LDX_PARQUET_REPEATED;
    return is_collection ? build_collection(ctx, self, into) : build_struct(ctx, self, into);
}

static ldx_status build_field(ldx_context *ctx, builder *self, target into) {
    LDX_TRY(name_field(ctx, self, into.field));
    if (self->next->repetition == LDX_PARQUET_REPEATED)
        return build_repeated(ctx, self, into, LDX_TYPE_LIST);
    into.field->nullable = self->next->repetition == LDX_PARQUET_OPTIONAL;
    into.node->present_level += into.field->nullable;
    return build_type(ctx, self, into);
}

static ldx_status build_root(ldx_context *ctx, builder *self) {
    ldx_parquet *file = self->file;
    file->leaves = ldx_arena_alloc(ctx, &file->arena, self->unclaimed, sizeof *file->leaves);
    if (!file->leaves)
        return LDX_NO_MEMORY;
    ldx_field root = {0};
    LDX_TRY(build_struct(ctx, self, (target){&root, &file->root, 0}));
    file->schema = root.type;
    return self->unclaimed > 0 ? ldx_parquet_damaged(ctx, "schema: it has stray elements") : LDX_OK;
}

ldx_status ldx_parquet_read_schema(ldx_context *ctx, ldx_parquet *file, ldx_cursor *cursor,
                                   ldx_thrift_field list, ldx_bytes writer) {
    ldx_thrift_field field;
    size_t count = ldx_thrift_list(cursor, list, &field);
    if (count == 0)
        return ldx_parquet_damaged(ctx, "footer: it has no schema");
    if (count > MAX_ELEMENTS)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "the schema has more than %d fields", MAX_ELEMENTS);
    ldx_parquet_element *elements = ldx_alloc(ctx, count, sizeof *elements);
    if (!elements)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < count; i++)
        ldx_parquet_read_element(cursor, field, &elements[i]);
    builder self = {file, elements, elements + count, count - 1,
                    writer.size >= 6 && memcmp(writer.data, "DuckDB", 6) == 0};
    ldx_status status =
        cursor->failed ? ldx_parquet_damaged(ctx, "schema") : build_root(ctx, &self);
    ldx_free(elements);
    return status;
}
