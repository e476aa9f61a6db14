/* The catalog's life, and what it accepts. */
#include "table/lance/catalog.h"

#include "base/memory.h"
#include "base/text.h"
#include "table/lance/mem_wal.h"

static bool is_list_of_uint8(const ldx_type *type) {
    return type->id == LDX_TYPE_LIST && type->children->type.id == LDX_TYPE_UINT8;
}

/* Lance has vector indexes only on lists of a fixed size, and LABEL_LIST only on the others. */
static bool accepts(const ldx_catalog *catalog, size_t column, const char *type) {
    const ldx_type *values = &catalog->snapshot->columns[column].type;
    const ldx_lance_index_type *known = ldx_lance_index_type_named(type);
    if (known && known->is_vector && !ldx_type_is_float_vector(values) &&
        !(is_list_of_uint8(values) && strcmp(type, "ivf-flat") == 0))
        return false;
    return known &&
           (values->id != LDX_TYPE_LIST || (values->length == 0) == (strcmp(type, "bitmap") == 0));
}

static ldx_status check_build(ldx_context *ctx, ldx_catalog *catalog, size_t column,
                              const char *type) {
    (void)column, (void)type;
    return ldx_lance_check_writable(ctx, ((const ldx_lance_catalog *)catalog)->manifest);
}

/* An index that the log's writers name must stay in the manifest, also when it is replaced. */
static ldx_status find_harm(ldx_context *ctx, ldx_catalog *catalog, size_t column, const char *type,
                            const char *metric, ldx_buffer *reason) {
    if (metric && strcmp(metric, "hamming") != 0 &&
        is_list_of_uint8(&catalog->snapshot->columns[column].type)) {
        ldx_buffer_put_text(ctx, reason, "Lance's readers rank lists of uint8 only by hamming");
        return ldx_buffer_status(ctx, reason);
    }
    const ldx_type *values = &catalog->snapshot->columns[column].type;
    const char *stored =
        (values->id == LDX_TYPE_LIST ? &values->children->type : values)->native_name;
    if (!metric && stored && ldx_starts_with(stored, "dict:")) {
        ldx_buffer_put_text(ctx, reason, "Lance's readers fail on an index of a dictionary column");
        return ldx_buffer_status(ctx, reason);
    }
    ldx_bytes mem_wal;
    LDX_TRY(ldx_lance_mem_wal_find(ctx, ((const ldx_lance_catalog *)catalog)->manifest, &mem_wal));
    bool is_needed = false;
    for (size_t at = 0; !is_needed && at < catalog->segment_count; at++) {
        const ldx_segment_record *record = &catalog->segments[at];
        if (record->column_id == catalog->snapshot->columns[column].id &&
            ldx_lance_types_are_alike(record->type, type))
            LDX_TRY(ldx_lance_mem_wal_needs(ctx, mem_wal, record->name, &is_needed));
    }
    if (mem_wal.data && !is_needed)
        ldx_buffer_put_text(ctx, reason,
                            "the table has a MemWAL, whose log is kept until every index in the "
                            "manifest has caught up");
    return ldx_buffer_status(ctx, reason);
}

static ldx_status read_options(ldx_context *ctx, ldx_catalog *catalog, size_t column,
                               const char *type, const ldx_options *given, ldx_options *options) {
    (void)catalog, (void)column, (void)type;
    static const struct {
        const char *theirs, *ours;
    } names[] = {{"num_partitions", "nlist"}, {"num_sub_vectors", "m"}, {"num_bits", "bits"}};
    for (size_t at = 0; at < ldx_options_count(given); at++) {
        const ldx_option *option = ldx_options_at(given, at);
        const char *key = option->key;
        for (size_t i = 0; i < LDX_COUNT_OF(names); i++)
            key = strcmp(key, names[i].theirs) == 0 ? names[i].ours : key;
        LDX_TRY(ldx_options_set(ctx, options, key, "%s", option->value));
    }
    return LDX_OK;
}

static ldx_status locate_files(ldx_context *ctx, ldx_catalog *catalog, ldx_segment_record *record) {
    record->files.store = catalog->store;
    record->files.prefix = ldx_arena_format(
        ctx, &record->files.arena, "%s/" LDX_LANCE_INDICES "/%s/", catalog->root, record->id);
    return record->files.prefix ? LDX_OK : LDX_NO_MEMORY;
}

static const ldx_catalog_ops operations = {
    .accepts = accepts,
    .check_build = check_build,
    .find_harm = find_harm,
    .read_options = read_options,
    .cut = ldx_lance_cut,
    .cover = ldx_lance_cover,
    .place = ldx_lance_place,
    .locate_files = locate_files,
    .adopt = ldx_lance_adopt,
    .publish = ldx_lance_publish,
    .visit_unused = ldx_lance_visit_unused,
};

ldx_status ldx_lance_catalog_open(ldx_context *ctx, ldx_lance_dataset *dataset,
                                  const ldx_catalog *previous, ldx_catalog **opened) {
    ldx_lance_catalog *catalog = LDX_NEW(ctx, ldx_lance_catalog);
    if (!catalog)
        return LDX_NO_MEMORY;
    ldx_snapshot *snapshot = &dataset->base;
    catalog->base = (ldx_catalog){.ops = &operations,
                                  .name = "lance",
                                  .dialect = "lance",
                                  .snapshot = snapshot,
                                  .store = snapshot->store,
                                  .root = snapshot->path,
                                  .version = snapshot->version};
    catalog->manifest = &dataset->manifest;
    catalog->versions = &dataset->versions;
    pthread_mutex_init(&catalog->earlier_lock, NULL);
    *opened = &catalog->base;
    catalog->advice.previous = previous ? ((const ldx_lance_catalog *)previous)->advice.own : NULL;
    LDX_TRY(ldx_lance_read_segments(ctx, catalog));
    catalog->advice.previous = NULL;
    catalog->base.segments = LDX_BUFFER_ITEMS(&catalog->records, ldx_segment_record);
    catalog->base.segment_count = LDX_BUFFER_COUNT(&catalog->records, ldx_segment_record);
    return LDX_OK;
}

void ldx_lance_catalog_close(ldx_catalog *base) {
    ldx_lance_catalog *catalog = (ldx_lance_catalog *)base;
    if (!catalog)
        return;
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&catalog->records, ldx_segment_record); i++)
        ldx_segment_record_release(LDX_BUFFER_ITEMS(&catalog->records, ldx_segment_record) + i);
    ldx_buffer_release(&catalog->records);
    json_decref(catalog->advice.own);
    ldx_lance_reuse_release(&catalog->reuse);
    ldx_lance_manifest_release(&catalog->earlier);
    ldx_lance_findings_release(&catalog->findings);
    pthread_mutex_destroy(&catalog->earlier_lock);
    ldx_free(catalog);
}
