/* A manifest file is a few messages, each after its 32-bit length, and a footer that points at the
 * Manifest, which points at the others. */
#include "table/lance/manifest.h"

#include "base/memory.h"
#include "base/spelling.h"
#include "base/text.h"
#include "format/lance/container.h"

#include <stdlib.h>

enum { FOOTER_BYTES = 16 };
enum { FRAGMENT_ID = 1, FRAGMENT_FILES, FRAGMENT_DELETIONS, FRAGMENT_ROWS, FRAGMENT_ROW_IDS };
enum { FRAGMENT_UPDATED_AT = 7, FRAGMENT_CREATED_AT = 9 };
enum { FILE_PATH = 1, FILE_FIELDS, FILE_COLUMNS, FILE_MAJOR, FILE_MINOR, FILE_SIZE, FILE_BASE };

/* By bit. A commit copies all that it does not change, which is enough for most writer flags. */
static const struct feature {
    const char *name;
    bool can_read, can_write;
} features[] = {
    {"deletion files", true, true},
    {"stable row ids", true, true},
    {"file format 2", true, true},
    {"table config", true, true},
    {"base paths", true, true},
    {"no transaction file", true, true},
    {"data overlay files"},
    {"covering index columns", true, true},
    {"mixed file versions", true, true},
    {"fragment reuse with stable row ids"},
    {"tagged fragment reuse index", true},
    {"row ids in hidden columns", true, true},
    {"fragment tree"},
    {"independent covering fields"},
    {"managed blobs", true, true},
    {"non-reusable field ids", true, true},
    {"zone map seeds", true, true},
    {"clustering and object metadata", true, true},
    {"indexes that store addresses", true, true},
    {"inline deletions", true, true},
};

static ldx_status check_flags(ldx_context *ctx, const ldx_lance_manifest *manifest, bool writes) {
    uint64_t flags =
        manifest->message.integers[writes ? LDX_MANIFEST_WRITER_FLAGS : LDX_MANIFEST_READER_FLAGS];
    for (unsigned bit = 0; bit < 64; bit++) {
        struct feature feature = bit < LDX_COUNT_OF(features) ? features[bit] : (struct feature){0};
        if (((flags >> bit) & 1) && !(writes ? feature.can_write : feature.can_read))
            return ldx_fail(
                ctx, LDX_UNSUPPORTED,
                "the table uses Lance's %s feature flag %u (%s), which lakedex "
                "does not support; %s",
                writes ? "writer" : "reader", bit, feature.name ? feature.name : "unknown",
                writes ? LDX_SPELL(ctx, "build with --sidecar") : "a newer lakedex may");
    }
    return LDX_OK;
}

ldx_status ldx_lance_check_writable(ldx_context *ctx, const ldx_lance_manifest *manifest) {
    return check_flags(ctx, manifest, true);
}

static ldx_status section_at(ldx_context *ctx, const ldx_buffer *file, uint64_t offset,
                             ldx_proto_message *message) {
    ldx_cursor bytes = ldx_cursor_over(file->data, file->size - FOOTER_BYTES);
    ldx_cursor_take(&bytes, offset);
    ldx_cursor section = ldx_cursor_slice(&bytes, ldx_cursor_le(&bytes, 4));
    if (section.failed)
        return ldx_fail(ctx, LDX_BAD_DATA, "a section passes the end of the manifest");
    return ldx_proto_parse(ctx, (ldx_bytes){section.at, section.left}, message);
}

static ldx_status find_sections(ldx_context *ctx, ldx_lance_manifest *manifest) {
    const ldx_buffer *file = &manifest->bytes;
    if (file->size < FOOTER_BYTES || memcmp(file->data + file->size - 4, LDX_LANCE_MAGIC, 4) != 0)
        return ldx_fail(ctx, LDX_BAD_DATA, "this is not a Lance manifest, or it is cut short");
    ldx_cursor footer = ldx_cursor_over(file->data + file->size - FOOTER_BYTES, FOOTER_BYTES);
    LDX_TRY(section_at(ctx, file, ldx_cursor_le(&footer, 8), &manifest->message));
    if (!ldx_proto_has(&manifest->message, LDX_MANIFEST_INDEX_SECTION))
        return LDX_OK;
    ldx_proto_message indexes;
    LDX_TRY(
        section_at(ctx, file, manifest->message.integers[LDX_MANIFEST_INDEX_SECTION], &indexes));
    manifest->index_section = indexes.whole;
    return LDX_OK;
}

ldx_status ldx_lance_manifest_skim(ldx_context *ctx, ldx_store *store, const char *path,
                                   ldx_lance_manifest *manifest) {
    manifest->path = ldx_arena_strdup(ctx, &manifest->arena, path);
    if (!manifest->path)
        return LDX_NO_MEMORY;
    LDX_TRY(ldx_store_get(ctx, store, path, &manifest->bytes));
    return ldx_failed_in(ctx, find_sections(ctx, manifest), "%s", path);
}

static ldx_status read_data_file(ldx_context *ctx, ldx_arena *arena, ldx_bytes bytes,
                                 ldx_lance_data_file *file) {
    ldx_proto_message message;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &message));
    if (message.integers[FILE_MAJOR] == 0 && message.integers[FILE_MINOR] < 3)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "lakedex cannot read the legacy Lance file version 0.1; rewrite the table "
                        "with data_storage_version=\"2.2\"");
    ldx_bytes name = message.bytes[FILE_PATH];
    *file = (ldx_lance_data_file){.name = ldx_arena_copy(ctx, arena, name.data, name.size),
                                  .base = ldx_lance_base_of(&message, FILE_BASE),
                                  .size = message.integers[FILE_SIZE],
                                  .fields = message.bytes[FILE_FIELDS],
                                  .columns = message.bytes[FILE_COLUMNS]};
    if (file->fields.size == 0 && ldx_proto_has(&message, FILE_FIELDS))
        return ldx_fail(ctx, LDX_UNSUPPORTED, "a data file's field ids are not a packed list");
    return file->name ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status read_fragment(ldx_context *ctx, ldx_arena *arena, ldx_bytes bytes,
                                ldx_lance_fragment *fragment) {
    ldx_proto_message message;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &message));
    uint64_t id = message.integers[FRAGMENT_ID], rows = message.integers[FRAGMENT_ROWS];
    if (id > INT32_MAX || rows > UINT32_MAX)
        return ldx_fail(ctx, LDX_BAD_DATA, "the id or size of fragment %" PRIu64 " is too large",
                        id);
    ldx_lance_data_file *files =
        ldx_arena_alloc(ctx, arena, ldx_proto_count(bytes, FRAGMENT_FILES) + 1, sizeof *files);
    if (!files)
        return LDX_NO_MEMORY;
    *fragment = (ldx_lance_fragment){.id = (uint32_t)id,
                                     .rows.count = rows,
                                     .files = files,
                                     .deletions = message.bytes[FRAGMENT_DELETIONS],
                                     .row_ids = message.bytes[FRAGMENT_ROW_IDS],
                                     .has_updated_rows =
                                         !ldx_bytes_equal(message.bytes[FRAGMENT_UPDATED_AT],
                                                          message.bytes[FRAGMENT_CREATED_AT])};
    ldx_cursor fields = ldx_proto_fields(&message);
    for (ldx_proto_field field; ldx_proto_next_of(&fields, FRAGMENT_FILES, &field);)
        LDX_TRY(read_data_file(ctx, arena, field.bytes, &files[fragment->file_count++]));
    return LDX_OK;
}

static int compare_fragments(const void *a, const void *b) {
    const ldx_lance_fragment *left = a, *right = b;
    return (left->id > right->id) - (left->id < right->id);
}

static ldx_status read_content(ldx_context *ctx, ldx_lance_manifest *manifest) {
    const ldx_proto_message *message = &manifest->message;
    LDX_TRY(check_flags(ctx, manifest, false));
    if (message->integers[LDX_MANIFEST_VERSION] != (uint64_t)manifest->version)
        return ldx_fail(ctx, LDX_BAD_DATA, "the manifest is that of another version");
    LDX_TRY(ldx_lance_schema_parse(ctx, message, &manifest->arena, &manifest->schema));
    size_t most = ldx_proto_count(message->whole, LDX_MANIFEST_FRAGMENTS), count = 0;
    ldx_lance_fragment *fragments =
        ldx_arena_alloc(ctx, &manifest->arena, most + 1, sizeof *fragments);
    if (!fragments)
        return LDX_NO_MEMORY;
    ldx_cursor fields = ldx_proto_fields(message);
    for (ldx_proto_field field; ldx_proto_next_of(&fields, LDX_MANIFEST_FRAGMENTS, &field);) {
        LDX_TRY(read_fragment(ctx, &manifest->arena, field.bytes, &fragments[count]));
        count += fragments[count].rows.count > 0;
    }
    qsort(fragments, count, sizeof *fragments, compare_fragments);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && fragments[i].id == fragments[i - 1].id)
            return ldx_fail(ctx, LDX_BAD_DATA, "two fragments have the id %" PRIu32,
                            fragments[i].id);
        fragments[i].rows.first = manifest->rows;
        manifest->rows += fragments[i].rows.count;
    }
    manifest->fragments = fragments;
    manifest->fragment_count = count;
    return LDX_OK;
}

ldx_status ldx_lance_manifest_load(ldx_context *ctx, const ldx_lance_home *home, int64_t version,
                                   ldx_lance_manifest *manifest) {
    manifest->home = *home;
    manifest->version = version;
    char *path = ldx_lance_manifest_path(ctx, home, version);
    ldx_status status =
        path ? ldx_lance_manifest_skim(ctx, home->store, path, manifest) : LDX_NO_MEMORY;
    ldx_free(path);
    if (status == LDX_NOT_FOUND)
        return ldx_fail(ctx, status,
                        "the table %s has no version %" PRId64 "; it may have been cleaned up",
                        home->root, version);
    LDX_TRY(status);
    return ldx_failed_in(ctx, read_content(ctx, manifest), "%s", manifest->path);
}

void ldx_lance_manifest_release(ldx_lance_manifest *manifest) {
    ldx_buffer_release(&manifest->bytes);
    ldx_arena_release(&manifest->arena);
    *manifest = (ldx_lance_manifest){0};
}

const ldx_lance_fragment *ldx_lance_find_fragment(const ldx_lance_manifest *manifest, uint64_t id) {
    ldx_lance_fragment key = {.id = (uint32_t)LDX_MIN(id, UINT32_MAX)};
    return bsearch(&key, manifest->fragments, manifest->fragment_count, sizeof key,
                   compare_fragments);
}

/* The member of a struct that is or holds the field, or NULL. */
static const ldx_field *step_towards(const ldx_type *row, int32_t id) {
    const ldx_field *found = ldx_type_field_by_id(row, id);
    for (size_t i = 0; !found && i < row->child_count; i++)
        if (row->children[i].type.id == LDX_TYPE_STRUCT && step_towards(&row->children[i].type, id))
            found = &row->children[i];
    return found;
}

const ldx_field *ldx_lance_find_root(const ldx_lance_manifest *manifest, int32_t id) {
    ldx_type row = {.child_count = manifest->schema.field_count,
                    .children = manifest->schema.fields};
    return step_towards(&row, id);
}

const ldx_field *ldx_lance_find_field(const ldx_lance_manifest *manifest, int32_t id) {
    const ldx_field *field = ldx_lance_find_root(manifest, id);
    while (field && field->id != id)
        field = step_towards(&field->type, id);
    return field;
}

const char *ldx_lance_field_path(ldx_context *ctx, ldx_arena *arena,
                                 const ldx_lance_manifest *manifest, int32_t id) {
    const ldx_field *field = ldx_lance_find_root(manifest, id);
    const char *path = ldx_arena_strdup(ctx, arena, field->name);
    while (path && field->id != id) {
        field = step_towards(&field->type, id);
        path = ldx_arena_format(ctx, arena, "%s.%s", path, field->name);
    }
    return path;
}

const ldx_lance_data_file *ldx_lance_find_column(const ldx_lance_fragment *fragment,
                                                 int32_t field_id, uint64_t *column) {
    for (size_t i = 0; i < fragment->file_count; i++) {
        const ldx_lance_data_file *file = &fragment->files[i];
        ldx_cursor fields = ldx_cursor_over(file->fields.data, file->fields.size);
        ldx_cursor columns = ldx_cursor_over(file->columns.data, file->columns.size);
        while (fields.left > 0 && !fields.failed) {
            int32_t id = (int32_t)ldx_cursor_varint(&fields);
            *column = ldx_cursor_varint(&columns);
            bool has_column = (int32_t)*column != -1;
            if (columns.failed)
                *column = UINT64_MAX; /* which no file has */
            if (id == field_id && has_column)
                return file;
        }
    }
    return NULL;
}

void ldx_lance_put_source(ldx_context *ctx, const ldx_lance_fragment *fragment,
                          const ldx_field *field, ldx_buffer *text) {
    uint64_t column;
    const ldx_lance_data_file *file = ldx_lance_find_column(fragment, field->id, &column);
    if (file)
        ldx_buffer_put_text(ctx, text, "%s:%" PRIu64 ";", file->name, column);
    else if (!ldx_lance_is_nested(&field->type))
        ldx_buffer_put_text(ctx, text, "%" PRIu64 " nulls in %" PRIu32 ";", fragment->rows.count,
                            fragment->id);
    for (size_t i = 0; ldx_lance_is_nested(&field->type) && i < field->type.child_count; i++)
        ldx_lance_put_source(ctx, fragment, &field->type.children[i], text);
}

/* A base path is the URI that its dataset was opened by. As in stock Lance, a relative one counts
 * from the working directory. */
static ldx_status resolve_base(ldx_context *ctx, const ldx_lance_manifest *manifest,
                               const char *uri, char **path) {
    const char *root = manifest->home.root;
    bool is_local = ldx_starts_with(uri, "file:") || !strstr(uri, "://");
    /* One store reads the whole table. */
    if (ldx_store_is_remote(manifest->home.store) ? strncmp(uri, root, strcspn(root, "/") + 1) != 0
                                                  : !is_local)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "the base path %s is in another kind of store", uri);
    if (!is_local) {
        *path = ldx_format(ctx, "%s", uri);
        return *path ? LDX_OK : LDX_NO_MEMORY;
    }
    ldx_store *store;
    LDX_TRY(ldx_store_open(ctx, uri, &store, path));
    bool exists = true;
    ldx_status status = *uri == '/' || ldx_starts_with(uri, "file:")
                            ? LDX_OK
                            : ldx_store_exists(ctx, store, *path, &exists);
    ldx_store_close(store);
    return status != LDX_OK || exists
               ? status
               : ldx_fail(ctx, LDX_NOT_FOUND,
                          "the table has files under the relative base path '%s', and there is no "
                          "%s; work in the directory that it was cloned or branched in",
                          uri, *path);
}

static ldx_status locate_in_base(ldx_context *ctx, const ldx_lance_manifest *manifest,
                                 const ldx_proto_message *base, const char *folder,
                                 const char *name, char **path) {
    enum { IS_DATASET_ROOT = 3, PATH };
    ldx_bytes text = base->bytes[PATH];
    bool is_root = base->integers[IS_DATASET_ROOT] != 0;
    char *uri = ldx_format(ctx, "%.*s", (int)LDX_MIN(text.size, INT32_MAX),
                           text.data ? (const char *)text.data : "");
    char *home = NULL;
    ldx_status status = uri ? resolve_base(ctx, manifest, uri, &home) : LDX_NO_MEMORY;
    if (status == LDX_OK) {
        *path = ldx_format(ctx, "%s%s%s%s%s", home, ldx_ends_with(home, "/") ? "" : "/",
                           is_root ? folder : "", is_root ? "/" : "", name);
        status = *path ? LDX_OK : LDX_NO_MEMORY;
    }
    ldx_free(home);
    ldx_free(uri);
    return status;
}

ldx_status ldx_lance_locate(ldx_context *ctx, const ldx_lance_manifest *manifest, int64_t base,
                            const char *folder, const char *name, char **path) {
    *path = NULL;
    if (base == LDX_LANCE_OWN_BASE) {
        *path = ldx_format(ctx, "%s/%s/%s", manifest->home.root, folder, name);
        return *path ? LDX_OK : LDX_NO_MEMORY;
    }
    ldx_cursor fields = ldx_proto_fields(&manifest->message);
    for (ldx_proto_field field; ldx_proto_next_of(&fields, LDX_MANIFEST_BASE_PATHS, &field);) {
        ldx_proto_message message;
        LDX_TRY(ldx_proto_parse(ctx, field.bytes, &message));
        if (message.integers[1] == (uint64_t)base)
            return locate_in_base(ctx, manifest, &message, folder, name, path);
    }
    return ldx_fail(ctx, LDX_BAD_DATA, "%s lacks the base path %" PRId64 " of %s", manifest->path,
                    base, name);
}
