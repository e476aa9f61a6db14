/* Where data files lie. A manifest gives a file's partition and bucket but not its folder, whose
 * name is the writer's text for those values. For strings, integers, booleans and dates that text
 * is settled. For times and floats it varies with the writer, its JVM and its time zone, so a file
 * that is not where expected is looked up in one listing of the data folders. */
#include "base/call.h"
#include "base/memory.h"
#include "base/text.h"
#include "expr/literal.h"
#include "table/paimon/table.h"

#include <string.h>

enum { MAX_FOLDER_DEPTH = 64 };

typedef ldx_status (*path_fn)(ldx_context *ctx, const ldx_paimon_table *table, const char *path,
                              void *payload);

const char *ldx_paimon_path_of_uri(ldx_context *ctx, ldx_arena *arena, const char *uri) {
    if (ldx_starts_with(uri, "s3a://"))
        return ldx_arena_format(ctx, arena, "s3://%s", uri + strlen("s3a://"));
    if (ldx_starts_with(uri, "file:/")) {
        for (uri += strlen("file:"); uri[1] == '/';)
            uri++;
    }
    return ldx_arena_strdup(ctx, arena, uri);
}

static void put_escaped(ldx_context *ctx, ldx_buffer *path, const char *text, size_t size) {
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte < ' ' || strchr("\"#%'*/:=?\\{}[]^\x7F", byte))
            ldx_buffer_put_text(ctx, path, "%%%02X", byte);
        else
            ldx_buffer_put(ctx, path, &byte, 1);
    }
}

static bool is_blank(ldx_bytes text) {
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] > ' ')
            return false;
    }
    return true;
}

static void put_partition_value(ldx_context *ctx, ldx_buffer *path, const ldx_paimon_schema *schema,
                                const ldx_type *type, const ldx_paimon_value *value) {
    bool is_text = type->id == LDX_TYPE_STRING;
    if (value->is_null || (is_text && is_blank(value->bytes))) {
        const char *name = ldx_paimon_option(schema, "partition.default-name");
        name = name ? name : "__DEFAULT_PARTITION__";
        put_escaped(ctx, path, name, strlen(name));
    } else if (is_text) {
        put_escaped(ctx, path, (const char *)value->bytes.data, value->bytes.size);
    } else if (type->id == LDX_TYPE_DATE &&
               !ldx_paimon_option_is(schema, "partition.legacy-name", "false")) {
        ldx_value_put_text(ctx, path, &(ldx_type){.id = LDX_TYPE_INT32}, value->bytes);
    } else {
        ldx_value_put_text(ctx, path, type, value->bytes);
    }
}

static const char *data_folder(ldx_context *ctx, ldx_arena *arena, const ldx_paimon_table *table) {
    const char *folder = ldx_paimon_option(table->schema, "data-file.path-directory");
    if (!folder)
        return table->base.path;
    if (folder[0] == '/' || strstr(folder, ":/"))
        return ldx_paimon_path_of_uri(ctx, arena, folder);
    return ldx_arena_format(ctx, arena, "%s/%s", table->base.path, folder);
}

static void put_bucket_folder(ldx_context *ctx, ldx_buffer *path, const ldx_paimon_table *table,
                              const ldx_paimon_file *file) {
    const ldx_paimon_schema *schema = table->schema;
    for (size_t key = 0; key < schema->partition_key_count; key++) {
        size_t column = schema->partition_columns[key];
        ldx_paimon_value value;
        if (!ldx_paimon_partition_value(table, file, column, &value))
            continue;
        ldx_buffer_put_text(ctx, path, "/");
        put_escaped(ctx, path, schema->partition_keys[key], strlen(schema->partition_keys[key]));
        ldx_buffer_put_text(ctx, path, "=");
        put_partition_value(ctx, path, schema, &schema->row.children[column].type, &value);
    }
    ldx_buffer_put_text(ctx, path, "/bucket-%" PRId64, file->bucket);
}

typedef struct folder_walk {
    ldx_store *store;
    json_t *listing;
    const char *folder;
    unsigned depth;
} folder_walk;

static ldx_status list_entry(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const folder_walk *walk = payload;
    if (walk->depth == MAX_FOLDER_DEPTH || (walk->depth == 0 && !strchr(entry->name, '=')))
        return LDX_OK;
    char *path = ldx_format(ctx, "%s/%s", walk->folder, entry->name);
    if (!path)
        return LDX_NO_MEMORY;
    ldx_status status = LDX_OK;
    folder_walk inner = {walk->store, walk->listing, path, walk->depth + 1};
    if (entry->is_folder) {
        status = ldx_store_list(ctx, walk->store, path, list_entry, &inner);
    } else {
        bool is_unique = !json_object_get(walk->listing, entry->name);
        if (json_object_set_new_nocheck(walk->listing, entry->name,
                                        is_unique ? json_string_nocheck(path) : json_null()) != 0)
            status = ldx_fail_no_memory(ctx);
    }
    ldx_free(path);
    return status;
}

/* Leaves `*path` alone if the partition folders have no such file, or several. */
static ldx_status look_up(ldx_context *ctx, ldx_paimon_table *table, const char *root,
                          const char *name, const char **path) {
    ldx_status status = LDX_OK;
    bool was_caller = ldx_lock_without_callbacks(ctx, &table->listing_lock);
    if (!table->listing) {
        folder_walk walk = {table->base.store, json_object(), root, 0};
        status = walk.listing ? ldx_store_list(ctx, walk.store, root, list_entry, &walk)
                              : ldx_fail_no_memory(ctx);
        if (status == LDX_OK)
            table->listing = walk.listing;
        else
            json_decref(walk.listing);
    }
    if (ldx_paimon_text(table->listing, name))
        *path = ldx_paimon_text(table->listing, name);
    ldx_unlock_with_callbacks(ctx, &table->listing_lock, was_caller);
    return status;
}

static ldx_status put_external(ldx_context *ctx, const ldx_paimon_table *table, ldx_arena *arena,
                               const char *uri, ldx_buffer *path) {
    const char *own = ldx_paimon_path_of_uri(ctx, arena, uri);
    if (!own)
        return LDX_NO_MEMORY;
    /* Up to its first slash, a path has its scheme or nothing. */
    if (strncmp(own, table->base.path, strcspn(own, "/") + 1) != 0)
        return ldx_fail(
            ctx, LDX_UNSUPPORTED,
            "%s lies in another kind of store than its table, which lakedex cannot read", uri);
    ldx_buffer_put_text(ctx, path, "%s", own);
    return ldx_buffer_status(ctx, path);
}

/* Calls `use` with the path at which the file is expected, and again with the one from the listing
 * if that gives LDX_NOT_FOUND. */
static ldx_status locate(ldx_context *ctx, ldx_paimon_table *table,
                         const ldx_paimon_file *neighbour, const char *name,
                         const char *external_uri, path_fn use, void *payload) {
    ldx_arena arena = {0};
    ldx_buffer expected = {0};
    const char *root = data_folder(ctx, &arena, table);
    ldx_status status = LDX_NO_MEMORY;
    if (root && external_uri) {
        status = put_external(ctx, table, &arena, external_uri, &expected);
    } else if (root) {
        ldx_buffer_put_text(ctx, &expected, "%s", root);
        put_bucket_folder(ctx, &expected, table, neighbour);
        ldx_buffer_put_text(ctx, &expected, "/%s", name);
        status = ldx_buffer_status(ctx, &expected);
    }
    const char *path = (const char *)expected.data;
    if (status == LDX_OK)
        status = use(ctx, table, path, payload);
    if (status == LDX_NOT_FOUND && !external_uri && table->base.partition_key_count > 0) {
        status = look_up(ctx, table, root, name, &path);
        if (status == LDX_OK)
            status = use(ctx, table, path, payload);
    }
    ldx_buffer_release(&expected);
    ldx_arena_release(&arena);
    return status;
}

static ldx_status open_path(ldx_context *ctx, const ldx_paimon_table *table, const char *path,
                            void *reader) {
    return ldx_reader_open(ctx, table->base.store, path, reader);
}

ldx_status ldx_paimon_open_in_bucket(ldx_context *ctx, ldx_paimon_table *table,
                                     const ldx_paimon_file *neighbour, const char *name,
                                     const char *external_uri, ldx_reader **reader) {
    return locate(ctx, table, neighbour, name, external_uri, open_path, reader);
}

/* Asks the store only where writers differ on the name of a folder. */
static ldx_status list_path(ldx_context *ctx, const ldx_paimon_table *table, const char *path,
                            void *paths) {
    bool is_settled = true;
    for (size_t key = 0; key < table->schema->partition_key_count; key++) {
        ldx_type_id id = table->base.columns[table->schema->partition_columns[key]].type.id;
        is_settled &= id == LDX_TYPE_STRING || (id >= LDX_TYPE_INT8 && id <= LDX_TYPE_INT64);
    }
    if (!is_settled)
        LDX_TRY(ldx_store_stat(ctx, table->base.store, path, &(ldx_entry){0}));
    return ldx_buffer_append(ctx, paths, path, strlen(path) + 1);
}

ldx_status ldx_paimon_list_files(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                                 size_t column, ldx_buffer *paths) {
    ldx_paimon_table *table = ldx_paimon_table_of(snapshot);
    for (ldx_paimon_piece piece = {0};
         ldx_paimon_next_piece(&table->groups[part], snapshot->columns[column].id, &piece);) {
        const ldx_paimon_file *file = piece.file;
        if (file)
            LDX_TRY(locate(ctx, table, file, file->name, file->external_uri, list_path, paths));
    }
    return LDX_OK;
}
