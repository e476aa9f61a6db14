#include "index/ivf/segment.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/pool.h"
#include "index/ivf/lists.h"

#include <string.h>

enum { VERIFYING_LANES = 16, FINE_RQ_BITS = 7 };
static const double FINE_RQ_RECALL = 0.975;

ldx_status ldx_ivf_notes_write(ldx_context *ctx, uint64_t model_hash, const ldx_code_recall *recall,
                               json_t **notes) {
    if (!*notes)
        *notes = json_object();
    LDX_TRY(ldx_json_set(ctx, *notes, "model", ldx_json_from_hash(model_hash)));
    return recall ? ldx_code_recall_write(ctx, recall, notes) : LDX_OK;
}

ldx_status ldx_ivf_segment_read_model(ldx_context *ctx, const ldx_ivf_segment *segment,
                                      ldx_ivf_model *model) {
    LDX_TRY(ldx_ivf_model_init(ctx, &segment->file->shape, model));
    return ldx_ivf_segment_fill_model(ctx, segment, model);
}

ldx_status ldx_ivf_segment_fill_model(ldx_context *ctx, const ldx_ivf_segment *segment,
                                      ldx_ivf_model *model) {
    LDX_TRY(segment->codec->read_model(ctx, segment->file, model));
    uint64_t noted = segment->base.model_hash;
    if (!ldx_ivf_model_is_finite(model) || (noted != 0 && noted != ldx_ivf_model_hash(model)))
        return ldx_fail(ctx, LDX_BAD_DATA,
                        "%s is damaged: its centroids are not those it was written with",
                        segment->file->path);
    return LDX_OK;
}

ldx_status ldx_ivf_describe_codes(ldx_context *ctx, const ldx_ivf_shape *shape,
                                  ldx_options *options) {
    if (shape->coding == LDX_IVF_RQ || shape->coding == LDX_IVF_PQ)
        LDX_TRY(ldx_options_set(ctx, options, "bits", "%" PRIu32, shape->bits));
    if (shape->coding == LDX_IVF_PQ)
        LDX_TRY(ldx_options_set(ctx, options, "m", "%" PRIu32, shape->subspaces));
    return LDX_OK;
}

static ldx_status hash_model(ldx_context *ctx, ldx_ivf_segment *segment) {
    ldx_ivf_model model = {0};
    ldx_status status = ldx_ivf_segment_read_model(ctx, segment, &model);
    if (status == LDX_OK)
        segment->base.model_hash = ldx_ivf_model_hash(&model);
    ldx_ivf_model_release(&model);
    return status;
}

static ldx_status open_files(ldx_context *ctx, ldx_ivf_coding coding,
                             const ldx_stored_index *stored, ldx_ivf_segment *segment) {
    LDX_TRY(ldx_ivf_codec_find(ctx, stored->dialect, &segment->codec));
    LDX_TRY(segment->codec->open(ctx, stored, &segment->file));
    const ldx_ivf_shape *shape = &segment->file->shape;
    ldx_index *index = &segment->base;
    if (shape->coding != coding)
        return ldx_fail(ctx, LDX_BAD_DATA, "%s is not an %s index", segment->file->path,
                        index->kind->name);
    index->dimension = ldx_ivf_vector_length(shape);
    index->metric = shape->metric;
    index->max_effort = shape->lists;
    index->exact_distances = coding == LDX_IVF_FLAT;
    for (size_t list = 0; list < shape->lists; list++)
        index->entries += segment->file->sizes[list];
    LDX_TRY(ldx_ivf_describe_codes(ctx, shape, &index->options));

    segment->first_crowding = json_number_value(json_object_get(stored->notes, "crowding")) / 100;
    /* Each row's levels are scaled to fit it, so these are good on nearly all data. */
    if (coding == LDX_IVF_RQ && shape->bits >= FINE_RQ_BITS)
        index->code_recall = (ldx_code_recall){{FINE_RQ_RECALL, FINE_RQ_RECALL, FINE_RQ_RECALL}};
    if (segment->file->is_lossy ||
        ldx_json_to_hash(json_object_get(stored->notes, "model"), &index->model_hash))
        return LDX_OK;
    return hash_model(ctx, segment);
}

ldx_status ldx_ivf_segment_open(ldx_context *ctx, const ldx_kind *kind, ldx_ivf_coding coding,
                                const ldx_stored_index *stored, ldx_index **index) {
    ldx_ivf_segment *segment = LDX_NEW(ctx, ldx_ivf_segment);
    *index = (ldx_index *)segment;
    if (!segment)
        return LDX_NO_MEMORY;
    *segment = (ldx_ivf_segment){.base.kind = kind, .lock = PTHREAD_MUTEX_INITIALIZER};
    ldx_status status = open_files(ctx, coding, stored, segment);
    if (status != LDX_OK) {
        ldx_ivf_segment_close(*index);
        *index = NULL;
    }
    return status;
}

void ldx_ivf_segment_close(ldx_index *index) {
    ldx_ivf_segment *segment = (ldx_ivf_segment *)index;
    if (!segment)
        return;
    ldx_ivf_lists_release(segment->alone);
    for (size_t at = 0; at < LDX_COUNT_OF(segment->joined); at++)
        ldx_ivf_lists_release(segment->joined[at]);
    ldx_ivf_search_model_release(segment->search_model);
    if (segment->file)
        segment->codec->close(segment->file);
    ldx_options_release(&index->options);
    ldx_free(segment);
}

/* The shapes are compared too, since a hash from the notes is only advice. */
bool ldx_ivf_share_model(const ldx_index *a, const ldx_index *b) {
    const ldx_ivf_segment *left = (const ldx_ivf_segment *)a, *right = (const ldx_ivf_segment *)b;
    return a == b ||
           (a->model_hash != 0 && a->model_hash == b->model_hash && left->codec == right->codec &&
            memcmp(&left->file->shape, &right->file->shape, sizeof(ldx_ivf_shape)) == 0);
}

uint64_t ldx_ivf_list_size(const ldx_mapped_index *segments, size_t count, size_t list) {
    uint64_t rows = 0;
    for (size_t i = 0; i < count; i++)
        rows += ((const ldx_ivf_segment *)segments[i].index)->file->sizes[list];
    return rows;
}

void ldx_ivf_translate_ids(ldx_ivf_rows *rows, size_t first, size_t record_bytes,
                           const ldx_id_map *map,
                           uint64_t (*translate)(const ldx_id_map *map, uint64_t from)) {
    uint64_t *ids = ldx_ivf_ids(rows);
    size_t kept = first;
    for (size_t row = first; row < rows->count; row++) {
        ids[kept] = translate(map, ids[row]);
        if (kept < row)
            memcpy(rows->records.data + kept * record_bytes,
                   rows->records.data + row * record_bytes, record_bytes);
        kept += ids[kept] != LDX_NO_ROW;
    }
    rows->count = kept;
}

typedef struct list_read {
    const ldx_mapped_index *segments;
    size_t list, record_bytes;
    ldx_ivf_rows *rows;
    ldx_buffer *scratch; /* worker 0's */
} list_read;

static ldx_status read_share(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    const list_read *read = payload;
    const ldx_ivf_segment *segment = (const ldx_ivf_segment *)read->segments[item].index;
    if (segment->file->sizes[read->list] == 0)
        return LDX_OK;
    size_t first = ldx_ivf_list_size(read->segments, item, read->list);
    ldx_buffer own = {0};
    ldx_status status = segment->codec->read_list(
        ctx, segment->file, read->list, ldx_ivf_ids(read->rows) + first,
        read->rows->records.data + first * read->record_bytes, worker == 0 ? read->scratch : &own);
    ldx_buffer_release(&own);
    return status;
}

ldx_status ldx_ivf_read_list(ldx_context *ctx, const ldx_mapped_index *segments, size_t count,
                             size_t list, ldx_ivf_rows *rows, ldx_buffer *scratch) {
    const ldx_ivf_file *leader = ((const ldx_ivf_segment *)segments->index)->file;
    size_t record_bytes = ldx_ivf_record_bytes(&leader->shape);
    LDX_TRY(ldx_ivf_rows_resize(ctx, rows, ldx_ivf_list_size(segments, count, list), record_bytes));
    ldx_loop_fn loop = ldx_store_read_loop(ctx, leader->store);
    return loop(ctx, count, read_share, &(list_read){segments, list, record_bytes, rows, scratch});
}

ldx_status ldx_ivf_read_placed_list(ldx_context *ctx, const ldx_mapped_index *segments,
                                    size_t count, size_t list, ldx_ivf_rows *rows,
                                    ldx_buffer *scratch) {
    LDX_TRY(ldx_ivf_read_list(ctx, segments, count, list, rows, scratch));
    size_t record_bytes =
        ldx_ivf_record_bytes(&((const ldx_ivf_segment *)segments->index)->file->shape);
    rows->count = 0;
    for (size_t i = 0, from = 0; i < count; i++) {
        const ldx_ivf_segment *segment = (const ldx_ivf_segment *)segments[i].index;
        size_t first = rows->count, size = segment->file->sizes[list];
        if (first < from) { /* an earlier segment had rows that are gone */
            memmove(ldx_ivf_ids(rows) + first, ldx_ivf_ids(rows) + from, size * sizeof(uint64_t));
            memmove(rows->records.data + first * record_bytes,
                    rows->records.data + from * record_bytes, size * record_bytes);
        }
        from += size;
        rows->count += size;
        ldx_ivf_translate_ids(rows, first, record_bytes, segments[i].ids, ldx_id_map_position);
    }
    return LDX_OK;
}

typedef struct marking {
    const ldx_mapped_index *segment;
    pthread_mutex_t lock;
    ldx_rowset *held;
} marking;

static ldx_status mark_rows(ldx_context *ctx, const marking *work, const ldx_ivf_rows *rows) {
    for (size_t row = 0; row < rows->count; row++) {
        if (ldx_rowset_contains(work->held, ldx_ivf_ids(rows)[row]))
            return ldx_fail(ctx, LDX_BAD_DATA, "%s is damaged: it holds a row twice",
                            ((const ldx_ivf_segment *)work->segment->index)->file->path);
        LDX_TRY(ldx_rowset_add(ctx, work->held, ldx_ivf_ids(rows)[row]));
    }
    return LDX_OK;
}

/* Takes every VERIFYING_LANES-th list. */
static ldx_status mark_lists(ldx_context *ctx, void *payload, size_t lane, size_t worker) {
    (void)worker;
    marking *work = payload;
    size_t lists = ((const ldx_ivf_segment *)work->segment->index)->file->shape.lists;
    ldx_ivf_rows rows = {0};
    ldx_buffer scratch = {0};
    ldx_status status = LDX_OK;
    for (size_t list = lane; status == LDX_OK && list < lists; list += VERIFYING_LANES) {
        status = ldx_ivf_read_placed_list(ctx, work->segment, 1, list, &rows, &scratch);
        pthread_mutex_lock(&work->lock);
        if (status == LDX_OK)
            status = mark_rows(ctx, work, &rows);
        pthread_mutex_unlock(&work->lock);
    }
    ldx_ivf_rows_release(&rows);
    ldx_buffer_release(&scratch);
    return status;
}

ldx_status ldx_ivf_verify(ldx_context *ctx, const ldx_mapped_index *mapped, ldx_rowset *held) {
    const ldx_ivf_segment *segment = (const ldx_ivf_segment *)mapped->index;
    ldx_ivf_model model = {0};
    ldx_status status = ldx_ivf_segment_read_model(ctx, segment, &model);
    ldx_ivf_model_release(&model);
    LDX_TRY(status);
    ldx_loop_fn loop = ldx_store_loop(segment->file->store, ldx_serial_for);
    return loop(ctx, VERIFYING_LANES, mark_lists,
                &(marking){mapped, PTHREAD_MUTEX_INITIALIZER, held});
}
