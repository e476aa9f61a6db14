/* An index's type, as the protobuf Any in its manifest entry tells it. */
#include "base/metric.h"
#include "table/advice.h"
#include "table/lance/catalog.h"

#include <ctype.h>
#include <stdlib.h>

#define VECTOR_URL "/lance.index.pb.VectorIndexDetails"
#define LABEL_LIST_URL "/lance.table.LabelListIndexDetails"
#define ADVICE_HINT "lakedex.notes"

/* Fields of VectorIndexDetails. Its metrics are numbered as ldx_metric's, and then comes hamming.
 */
enum { METRIC = 1, HNSW = 3, PQ, SQ, RQ, FLAT = 8, RUNTIME_HINTS };
enum { QUANTIZER_BITS = 1, PQ_SUB_VECTORS };

static const ldx_lance_index_type types[] = {
    {"ivf-flat", VECTOR_URL, FLAT, true},
    {"ivf-sq", VECTOR_URL, SQ, true},
    {"ivf-pq", VECTOR_URL, PQ, true},
    {"ivf-rq", VECTOR_URL, RQ, true},
    {"hnsw", VECTOR_URL, 0, true},
    {"btree", "/lance.table.BTreeIndexDetails"},
    {"bitmap", "/lance.table.BitmapIndexDetails"},
};

const ldx_lance_index_type *ldx_lance_index_type_named(const char *name) {
    for (size_t i = 0; i < LDX_COUNT_OF(types); i++)
        if (strcmp(types[i].name, name) == 0)
            return &types[i];
    return NULL;
}

bool ldx_lance_types_are_alike(const char *a, const char *b) {
    const ldx_lance_index_type *first = ldx_lance_index_type_named(a);
    const ldx_lance_index_type *second = ldx_lance_index_type_named(b);
    return first && second && strcmp(first->url, second->url) == 0;
}

static bool is_on_list(const ldx_lance_manifest *manifest, const ldx_segment_record *record) {
    const ldx_field *field = ldx_lance_find_field(manifest, record->column_id);
    return field && field->type.id == LDX_TYPE_LIST;
}

bool ldx_lance_is_label_list(const ldx_lance_manifest *manifest, const ldx_segment_record *record) {
    return strcmp(record->type, "bitmap") == 0 && is_on_list(manifest, record);
}

/* Version 0 of LABEL_LIST lacked the null lists. */
uint32_t ldx_lance_row_id_version(const ldx_lance_manifest *manifest,
                                  const ldx_segment_record *record) {
    return ldx_lance_is_label_list(manifest, record) ? 1 : 0;
}

/* "/lance.table.InvertedIndexDetails" is "inverted", which also gives lakedex's "btree" and
 * "bitmap". Another vendor's type keeps its package, so it is never taken for one of those. */
static char *name_by_url(ldx_context *ctx, ldx_arena *arena, ldx_bytes url) {
    char *name = ldx_arena_copy(ctx, arena, url.data, url.size);
    if (!name)
        return NULL;
    char *slash = strrchr(name, '/'), *suffix = strstr(name, "IndexDetails");
    if (suffix)
        *suffix = '\0';
    name = slash ? slash + 1 : name;
    if (strncmp(name, "lance.", strlen("lance.")) == 0)
        name = strrchr(name, '.') + 1;
    for (char *letter = name; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) ? (char)tolower(*letter) : '.';
    return name;
}

static ldx_status name_by_header(ldx_context *ctx, const ldx_lance_file *file,
                                 ldx_segment_record *record) {
    static const char *const names[][2] = {{"IVF_FLAT", "ivf-flat"},
                                           {"IVF_SQ", "ivf-sq"},
                                           {"IVF_PQ", "ivf-pq"},
                                           {"IVF_RQ", "ivf-rq"},
                                           {"IVF_HNSW", "hnsw"}};
    const char *text = ldx_options_get(&file->metadata, "lance:index"), *type, *metric;
    json_t *header;
    LDX_TRY(ldx_json_parse(ctx, (ldx_bytes){(const uint8_t *)text, text ? strlen(text) : 0},
                           "lance:index", &header));
    ldx_status status = ldx_json_unpack(ctx, header, "lance:index", "{s:s,s:s}", "type", &type,
                                        "distance_type", &metric);
    if (status == LDX_OK)
        ldx_advice_take_metric(ctx, metric, record);
    for (size_t i = 0; record->metric && i < LDX_COUNT_OF(names); i++)
        if (strncmp(type, names[i][0], strlen(names[i][0])) == 0)
            record->type = names[i][1];
    json_decref(header);
    return status;
}

/* Older releases left the details empty. An index whose file cannot tell either stays unknown. */
static ldx_status name_by_file(ldx_context *ctx, ldx_segment_record *record) {
    const ldx_file *entry = ldx_file_set_find(&record->files, "index.idx");
    if (!entry)
        return LDX_OK;
    ldx_reader *reader;
    ldx_lance_file *file = NULL;
    ldx_status status = ldx_file_set_open(ctx, &record->files, entry, &reader);
    if (status == LDX_OK)
        status = ldx_lance_file_open(ctx, reader, &file);
    if (status == LDX_OK)
        status = name_by_header(ctx, file, record);
    ldx_lance_file_close(file);
    return status == LDX_UNSUPPORTED || status == LDX_BAD_DATA || status == LDX_NOT_FOUND ? LDX_OK
                                                                                          : status;
}

static ldx_status read_vector_details(ldx_context *ctx, ldx_bytes bytes,
                                      ldx_segment_record *record) {
    ldx_proto_message details;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &details));
    if (details.integers[METRIC] > LDX_METRIC_HAMMING)
        return LDX_OK;
    const char *type = NULL;
    for (size_t i = 0; i < LDX_COUNT_OF(types); i++)
        if (types[i].compression && ldx_proto_has(&details, types[i].compression))
            type = types[i].name;
    if (!type)
        return name_by_file(ctx, record);
    record->type = ldx_proto_has(&details, HNSW) ? "hnsw" : type;
    ldx_cursor hints = ldx_proto_fields(&details);
    for (ldx_proto_field field;
         !record->notes && ldx_proto_next_of(&hints, RUNTIME_HINTS, &field);) {
        ldx_proto_message hint;
        LDX_TRY(ldx_proto_parse(ctx, field.bytes, &hint));
        if (ldx_bytes_are(hint.bytes[1], ADVICE_HINT))
            LDX_TRY(ldx_advice_read(ctx, hint.bytes[2], LDX_LANCE_ROWS_HASH, record));
    }
    record->metric = ldx_metric_name((ldx_metric)details.integers[METRIC]);
    return LDX_OK;
}

ldx_status ldx_lance_read_details(ldx_context *ctx, const ldx_lance_catalog *catalog,
                                  ldx_advice_files *advice, ldx_bytes any,
                                  ldx_segment_record *record) {
    ldx_proto_message message;
    LDX_TRY(ldx_proto_parse(ctx, any, &message));
    record->type = name_by_url(ctx, &record->files.arena, message.bytes[LDX_ANY_URL]);
    if (!record->type)
        return LDX_NO_MEMORY;
    if (!*record->type) {
        record->type = "unknown";
        return name_by_file(ctx, record);
    }
    if (ldx_lance_is_label_list(catalog->manifest, record))
        record->type = "bitmap.lists"; /* a BITMAP there has whole lists for keys */
    else if (strcmp(record->type, "labellist") == 0 && is_on_list(catalog->manifest, record))
        record->type = "bitmap";
    if (strcmp(record->type, "vector") == 0)
        return read_vector_details(ctx, message.bytes[LDX_ANY_VALUE], record);
    return ldx_lance_index_type_named(record->type)
               ? ldx_advice_load(ctx, &catalog->base, advice, LDX_LANCE_ROWS_HASH, record)
               : LDX_OK;
}

ldx_status ldx_lance_avoids_addresses(ldx_context *ctx, const ldx_proto_message *entry,
                                      bool *avoids) {
    /* With the last index version of which that is known. */
    static const struct {
        const char *type;
        uint64_t version;
    } known[] = {{"vector", 3},    {"btree", 0},    {"bitmap", 0},
                 {"labellist", 1}, {"inverted", 3}, {"memwal", 0}};
    ldx_proto_message any;
    LDX_TRY(ldx_proto_parse(ctx, entry->bytes[LDX_INDEX_DETAILS], &any));
    ldx_arena arena = {0};
    const char *type = name_by_url(ctx, &arena, any.bytes[LDX_ANY_URL]);
    *avoids = false;
    for (size_t i = 0; type && i < LDX_COUNT_OF(known); i++)
        *avoids |= strcmp(type, known[i].type) == 0 &&
                   entry->integers[LDX_INDEX_VERSION] <= known[i].version;
    ldx_arena_release(&arena);
    return type ? LDX_OK : LDX_NO_MEMORY;
}

static uint64_t option_or(const ldx_segment_record *record, const char *key, uint64_t otherwise) {
    const char *text = ldx_options_get(&record->options, key);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

/* Returns the compression, which for a graph is an option. */
static uint32_t put_graph_details(ldx_context *ctx, const ldx_segment_record *record,
                                  ldx_buffer *out) {
    enum { MAX_CONNECTIONS = 1, CONSTRUCTION_EF, MAX_LEVEL };
    size_t graph = ldx_proto_begin(ctx, out, HNSW);
    ldx_proto_put_integer(ctx, out, MAX_CONNECTIONS, option_or(record, "degree", 0) / 2);
    ldx_proto_put_integer(ctx, out, CONSTRUCTION_EF, option_or(record, "ef_construction", 0));
    ldx_proto_put_integer(ctx, out, MAX_LEVEL, option_or(record, "max_level", 0));
    ldx_proto_end(ctx, out, graph);
    const char *encoding = ldx_options_get(&record->options, "encoding");
    return encoding && strcmp(encoding, "flat") == 0 ? FLAT : SQ;
}

static ldx_status put_vector_details(ldx_context *ctx, const ldx_segment_record *record,
                                     uint32_t compression, ldx_buffer *out) {
    ldx_metric metric;
    LDX_TRY(ldx_metric_parse(ctx, record->metric ? record->metric : "", &metric));
    ldx_proto_put_integer(ctx, out, METRIC, metric);
    if (compression == 0)
        compression = put_graph_details(ctx, record, out);
    size_t quantizer = ldx_proto_begin(ctx, out, compression);
    if (compression != FLAT)
        ldx_proto_put_integer(ctx, out, QUANTIZER_BITS, option_or(record, "bits", 8));
    if (compression == PQ)
        ldx_proto_put_integer(ctx, out, PQ_SUB_VECTORS, option_or(record, "m", 0));
    ldx_proto_end(ctx, out, quantizer);
    ldx_buffer advice = {0};
    ldx_status status = ldx_advice_write(ctx, record, LDX_LANCE_ROWS_HASH, &advice);
    ldx_proto_put_entry(ctx, out, RUNTIME_HINTS, ADVICE_HINT, ldx_buffer_bytes(&advice));
    ldx_buffer_release(&advice);
    return status;
}

ldx_status ldx_lance_write_details(ldx_context *ctx, const ldx_lance_catalog *catalog,
                                   const ldx_segment_record *record, ldx_buffer *any) {
    if (record->details.size > 0)
        return ldx_buffer_append(ctx, any, record->details.data, record->details.size);
    const ldx_lance_index_type *type = ldx_lance_index_type_named(record->type);
    ldx_proto_put_text(ctx, any, LDX_ANY_URL,
                       ldx_lance_is_label_list(catalog->manifest, record) ? LABEL_LIST_URL
                                                                          : type->url);
    ldx_segment_record noted = *record;
    ldx_status status = ldx_lance_note_sources(ctx, catalog->manifest, record, &noted.notes);
    /* The advice belongs to its segment, whether or not this attempt lands, and goes with it in gc.
     */
    if (status == LDX_OK && !type->is_vector) {
        status = ldx_advice_store(ctx, &catalog->base, &noted, LDX_LANCE_ROWS_HASH);
    } else if (status == LDX_OK) {
        size_t value = ldx_proto_begin(ctx, any, LDX_ANY_VALUE);
        status = put_vector_details(ctx, &noted, type->compression, any);
        ldx_proto_end(ctx, any, value);
    }
    json_decref(noted.notes);
    return status;
}
