/* Drafts the changes to the sidecar's definitions. */
#include "engine/write/define.h"

#include "base/text.h"

void ldx_defining_release(ldx_defining *defining) {
    ldx_definition_release(&defining->definition);
    ldx_arena_release(&defining->arena);
    *defining = (ldx_defining){0};
}

ldx_status ldx_defining_start(ldx_context *ctx, ldx_defining *defining, const ldx_field *column,
                              const ldx_index_key *key, const char *metric) {
    ldx_defining_release(defining);
    char type[LDX_TYPE_TEXT_SIZE];
    ldx_definition *made = &defining->definition;
    *made = (ldx_definition){.column_name = column->name,
                             .column_id = column->id,
                             .column_type = ldx_type_text(&column->type, type),
                             .type = key->type,
                             .name = key->name,
                             .metric = metric,
                             .location = key->catalog->name};
    const char **texts[] = {&made->column_name, &made->column_type, &made->type,
                            &made->name,        &made->metric,      &made->location};
    for (size_t at = 0; at < LDX_COUNT_OF(texts); at++)
        if (*texts[at] && !(*texts[at] = ldx_arena_strdup(ctx, &defining->arena, *texts[at])))
            return LDX_NO_MEMORY;
    return LDX_OK;
}

ldx_status ldx_defining_from_index(ldx_context *ctx, ldx_defining *defining, ldx_view *view,
                                   const ldx_table_index *index) {
    const char *metric;
    LDX_TRY(ldx_table_index_metric(ctx, view, index, &metric));
    LDX_TRY(ldx_defining_start(ctx, defining, &view->snapshot->columns[index->column], &index->key,
                               metric));
    return ldx_table_index_options(ctx, view, index, &defining->definition.options);
}

static ldx_status undefine(ldx_context *ctx, ldx_draft *draft, const ldx_definition *definition) {
    return ldx_buffer_append(ctx, &draft->undefined, &definition, sizeof(void *));
}

/* Takes from the index that is there what the new definition cannot know. */
static ldx_status complete(ldx_context *ctx, ldx_defining *defining, ldx_view *view,
                           const ldx_table_index *own) {
    ldx_definition *wanted = &defining->definition;
    const ldx_definition *recorded = own ? own->definition : NULL;
    wanted->insists |= recorded && recorded->insists;
    wanted->native_since = -1;
    if (!own || !own->has_rows || own->key.catalog == ldx_view_sidecar(view))
        return LDX_OK;
    bool continues = recorded && recorded->native_since >= 0 && !defining->is_new &&
                     recorded->native_since <= view->snapshot->sequence &&
                     recorded->column_id == wanted->column_id;
    wanted->native_since = continues ? recorded->native_since : view->snapshot->sequence;
    if (wanted->name || !own->key.name)
        return LDX_OK;
    wanted->name = ldx_arena_strdup(ctx, &defining->arena, own->key.name);
    return wanted->name ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status list_displaced(ldx_context *ctx, const ldx_defining *defining, size_t column,
                                 const ldx_index_key *key, ldx_draft *draft) {
    const ldx_catalog *sidecar = draft->catalog;
    draft->defined = &defining->definition;
    for (size_t at = 0; at < sidecar->definition_count; at++) {
        const ldx_definition *other = &sidecar->definitions[at];
        ldx_index_key its = {.catalog = ldx_view_catalog_named(draft->view, other->location),
                             .type = other->type,
                             .name = other->name};
        if (ldx_definition_column(other, draft->view->snapshot) != column)
            continue;
        if (ldx_definition_equal(other, &defining->definition))
            draft->defined = NULL;
        else if (ldx_index_keys_match(&its, key) ||
                 (defining->is_new && ldx_types_compete(draft->view, column, its.type, key->type)))
            LDX_TRY(undefine(ctx, draft, other));
    }
    return LDX_OK;
}

ldx_status ldx_draft_definition(ldx_context *ctx, void *payload, ldx_draft *draft) {
    ldx_defining *defining = payload;
    const ldx_definition *wanted = &defining->definition;
    size_t column = ldx_definition_column(wanted, draft->view->snapshot);
    if (column == LDX_NO_COLUMN)
        return LDX_OK;
    ldx_index_key key = {.catalog = ldx_view_catalog_named(draft->view, wanted->location),
                         .type = wanted->type,
                         .name = wanted->name};
    ldx_buffer indexes = {0};
    ldx_status status = ldx_view_indexes(ctx, draft->view, column, &indexes);
    const ldx_table_index *own = ldx_table_indexes_find(&indexes, &key);
    /* An index that was only to be noted down must not come back if it has been dropped since. */
    bool is_due = status == LDX_OK && (own || defining->is_new);
    if (is_due)
        status = complete(ctx, defining, draft->view, own);
    ldx_buffer_release(&indexes);
    return is_due && status == LDX_OK ? list_displaced(ctx, defining, column, &key, draft) : status;
}

ldx_status ldx_draft_obsolete_definitions(ldx_context *ctx, void *unused, ldx_draft *draft) {
    (void)unused;
    ldx_buffer indexes = {0};
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < draft->catalog->definition_count; at++) {
        const ldx_definition *definition = &draft->catalog->definitions[at];
        size_t column = ldx_definition_column(definition, draft->view->snapshot);
        /* With field ids, a column that was dropped never comes back. */
        bool is_listed = column == LDX_NO_COLUMN && definition->column_id < 0;
        indexes.size = 0;
        if (column != LDX_NO_COLUMN)
            status = ldx_view_indexes(ctx, draft->view, column, &indexes);
        for (size_t index = 0; index < LDX_BUFFER_COUNT(&indexes, ldx_table_index); index++)
            is_listed |=
                LDX_BUFFER_ITEMS(&indexes, ldx_table_index)[index].definition == definition;
        if (status == LDX_OK && !is_listed)
            status = undefine(ctx, draft, definition);
    }
    ldx_buffer_release(&indexes);
    return status;
}
