/* A column reader: matches the wanted type with the file's, and runs an assembler for each leaf
 * that is needed. */
#include "format/parquet/assemble.h"

#include "base/memory.h"
#include "format/parquet/convert.h"

/* The way to one array that the file has nothing for. */
typedef struct gap {
    const ldx_parquet_step *steps;
    size_t step_count;
} gap;

typedef struct column_reader {
    ldx_column_reader base;
    ldx_parquet_source source;
    size_t column;
    ldx_arena arena;
    ldx_buffer assemblers;
    ldx_buffer gaps;
    ldx_compressor compressor;
    size_t group; /* of the last read */
} column_reader;

typedef struct planner {
    column_reader *reader;
    ldx_parquet_step path[LDX_TYPE_MAX_DEPTH + 1];
    size_t shared_steps; /* of the path, which an assembler already covers */
    bool mismatched;
} planner;

static ldx_parquet_step *copy_path(ldx_context *ctx, planner *plan, size_t step_count) {
    return ldx_arena_copy(ctx, &plan->reader->arena, plan->path, step_count * sizeof *plan->path);
}

static ldx_status add_assembler(ldx_context *ctx, planner *plan, size_t step_count,
                                bool takes_values) {
    column_reader *self = plan->reader;
    size_t leaf = plan->path[step_count - 1].node->first_leaf;
    LDX_TRY(ldx_parquet_check_leaf(ctx, self->source.file, leaf));
    ldx_parquet_step *steps = copy_path(ctx, plan, step_count);
    ldx_parquet_assembler *assembler =
        steps ? ldx_buffer_extend(ctx, &self->assemblers, sizeof *assembler) : NULL;
    if (!assembler)
        return LDX_NO_MEMORY;
    *assembler = (ldx_parquet_assembler){.steps = steps,
                                         .step_count = step_count,
                                         .shared_steps = plan->shared_steps,
                                         .takes_values = takes_values};
    plan->shared_steps = step_count;
    LDX_TRY(
        ldx_parquet_stream_init(ctx, &assembler->stream, self->source, leaf, &self->compressor));
    return ldx_parquet_stored_init(ctx, &assembler->stored);
}

static ldx_status add_gap(ldx_context *ctx, planner *plan, size_t step_count) {
    gap missing = {copy_path(ctx, plan, step_count), step_count};
    return missing.steps ? ldx_buffer_append(ctx, &plan->reader->gaps, &missing, sizeof missing)
                         : LDX_NO_MEMORY;
}

size_t ldx_parquet_find_field(const ldx_type *from, const ldx_field *wanted) {
    for (size_t i = 0; i < from->child_count; i++) {
        const ldx_field *field = &from->children[i];
        if (field->id >= 0 && wanted->id >= 0 ? field->id == wanted->id
                                              : strcmp(field->name, wanted->name) == 0)
            return i;
    }
    return from->child_count;
}

/* Plans the array at `path[depth]`, whose `node` and `child` are set. */
static ldx_status plan_array(ldx_context *ctx, planner *plan, size_t depth, const ldx_type *from,
                             const ldx_type *to, ldx_type_id parent) {
    const ldx_parquet_node *node = plan->path[depth].node;
    plan->shared_steps = LDX_MIN(plan->shared_steps, depth);
    if (!from || from->id == LDX_TYPE_NULL)
        return add_gap(ctx, plan, depth + 1);
    if (from->child_count == 0 && ldx_parquet_can_convert(from, to, parent == LDX_TYPE_LIST))
        return add_assembler(ctx, plan, depth + 1, true);
    if (from->child_count == 0 || from->id != to->id) {
        plan->mismatched = true;
        return LDX_UNSUPPORTED;
    }
    for (size_t i = 0; i < to->child_count; i++) {
        bool by_position = to->id != LDX_TYPE_STRUCT || parent == LDX_TYPE_MAP;
        size_t source = by_position ? i : ldx_parquet_find_field(from, &to->children[i]);
        bool found = source < from->child_count;
        plan->path[depth + 1] = (ldx_parquet_step){found ? &node->children[source] : NULL, i};
        LDX_TRY(plan_array(ctx, plan, depth + 1, found ? &from->children[source].type : NULL,
                           &to->children[i].type, to->id));
    }
    if (plan->shared_steps > depth)
        return LDX_OK;
    /* No leaf below is wanted, but one must still tell where the nulls and lists are. */
    plan->mismatched = node->first_leaf >= plan->reader->source.file->leaf_count;
    return plan->mismatched ? LDX_UNSUPPORTED : add_assembler(ctx, plan, depth + 1, false);
}

static ldx_status plan_column(ldx_context *ctx, column_reader *self, const ldx_type *type) {
    const ldx_type *stored = &self->source.file->schema.children[self->column].type;
    planner plan = {self, {{&self->source.file->root.children[self->column]}}};
    ldx_status status = plan_array(ctx, &plan, 0, stored, type, LDX_TYPE_STRUCT);
    if (!plan.mismatched)
        return status;
    char from[LDX_TYPE_TEXT_SIZE], to[LDX_TYPE_TEXT_SIZE];
    if (ldx_type_equal(stored, type))
        return ldx_fail(ctx, LDX_UNSUPPORTED, "the type %s is not supported",
                        ldx_type_text(stored, from));
    return ldx_fail(ctx, LDX_UNSUPPORTED,
                    "the file holds %s, which cannot be read as %s; rewrite it with that type",
                    ldx_type_text(stored, from), ldx_type_text(type, to));
}

static size_t child_length(const ldx_array *array) {
    return array->type->id == LDX_TYPE_STRUCT ? array->length
                                              : (size_t)ldx_array_offsets(array)[array->length];
}

static ldx_status fill_gap(ldx_context *ctx, const gap *missing, ldx_array *array, size_t length) {
    for (size_t i = 1; i < missing->step_count; i++) {
        length = child_length(array);
        array = &array->children[missing->steps[i].child];
    }
    return ldx_array_append_nulls(ctx, array, length - array->length);
}

/* The leaves of a damaged file may disagree about the shape that they share. */
static bool is_consistent(const ldx_array *array) {
    for (size_t i = 0; i < array->type->child_count; i++)
        if (array->children[i].length != child_length(array) || !is_consistent(&array->children[i]))
            return false;
    return true;
}

static ldx_status read_rows(ldx_context *ctx, column_reader *self, uint64_t first, size_t count,
                            ldx_array *into) {
    const ldx_parquet *file = self->source.file;
    if (first > file->rows || count > file->rows - first)
        return ldx_fail(ctx, LDX_BAD_DATA,
                        "the file has %" PRIu64 " rows, fewer than the table expects", file->rows);
    size_t length = into->length + count;
    ldx_parquet_assembler *assemblers = LDX_BUFFER_ITEMS(&self->assemblers, ldx_parquet_assembler);
    for (size_t taken; count > 0; first += taken, count -= taken) {
        while (first - file->groups[self->group].first_row >= file->groups[self->group].rows)
            self->group = (self->group + 1) % file->group_count;
        const ldx_parquet_row_group *group = &file->groups[self->group];
        taken = LDX_MIN(count, group->first_row + group->rows - first);
        for (size_t i = 0; i < LDX_BUFFER_COUNT(&self->assemblers, ldx_parquet_assembler); i++)
            LDX_TRY(ldx_parquet_assemble(ctx, &assemblers[i], self->group, first - group->first_row,
                                         taken, into));
    }
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&self->gaps, gap); i++)
        LDX_TRY(fill_gap(ctx, LDX_BUFFER_ITEMS(&self->gaps, const gap) + i, into, length));
    return is_consistent(into) ? LDX_OK : ldx_parquet_damaged(ctx, "column: its leaves disagree");
}

static ldx_status read_column(ldx_context *ctx, ldx_column_reader *reader, uint64_t first,
                              size_t count, ldx_array *into) {
    column_reader *self = (column_reader *)reader;
    return ldx_parquet_failed_in(ctx, read_rows(ctx, self, first, count, into), self->source,
                                 self->column);
}

static void close_column(ldx_column_reader *reader) {
    column_reader *self = (column_reader *)reader;
    ldx_parquet_assembler *assemblers = LDX_BUFFER_ITEMS(&self->assemblers, ldx_parquet_assembler);
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&self->assemblers, ldx_parquet_assembler); i++) {
        ldx_parquet_stream_release(&assemblers[i].stream);
        ldx_array_release(&assemblers[i].stored);
    }
    ldx_buffer_release(&self->assemblers);
    ldx_buffer_release(&self->gaps);
    ldx_compressor_release(&self->compressor);
    ldx_arena_release(&self->arena);
    ldx_free(self);
}

ldx_status ldx_parquet_open_column(ldx_context *ctx, ldx_parquet_source source, size_t column,
                                   const ldx_type *type, ldx_column_reader **reader) {
    column_reader *self = LDX_NEW(ctx, column_reader);
    if (!self)
        return LDX_NO_MEMORY;
    *self = (column_reader){
        .base = {.read = read_column, .close = close_column}, .source = source, .column = column};
    ldx_status status = plan_column(ctx, self, type);
    if (status == LDX_OK)
        *reader = &self->base;
    else
        close_column(&self->base);
    return ldx_parquet_failed_in(ctx, status, source, column);
}
