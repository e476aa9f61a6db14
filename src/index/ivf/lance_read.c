#include "index/ivf/lance_codec.h"

#include "base/memory.h"
#include "base/pool.h"
#include "base/text.h"
#include "format/lance/ivf_message.h"
#include "index/bits.h"

#include <string.h>

/* The end of a file that holds its metadata, of which each page adds a little. */
enum { LEAST_TAIL_BYTES = 64 << 10, FILE_BYTES_PER_TAIL_BYTE = 8 << 10 };

typedef struct lance_file {
    ldx_lance_ivf_file head;
    const char *family;
    ldx_lance_file *rows;
    json_t *quantiser;
    ldx_lance_layout layout;
    const uint64_t *offsets;
    size_t id_field, column_count, row_bytes;
    ldx_lance_column columns[LDX_LANCE_MOST_COLUMNS];
    size_t fields[LDX_LANCE_MOST_COLUMNS];
    ldx_arena arena;
} lance_file;

static ldx_status damaged(ldx_context *ctx, const lance_file *file, const char *what) {
    return ldx_fail(ctx, LDX_BAD_DATA, "%s is damaged: %s", file->head.base.path, what);
}

static ldx_status older_form(ldx_context *ctx, const lance_file *file, const char *what) {
    return ldx_fail(ctx, LDX_UNSUPPORTED,
                    "%s is in an older form of Lance's (%s); build the index again",
                    file->head.base.path, what);
}

typedef struct opening {
    const ldx_file_set *files;
    const ldx_file *entry;
    ldx_lance_file **opened;
    bool is_all_metadata;
} opening;

static ldx_status open_member(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const opening *self = (const opening *)payload + item;
    uint64_t size = self->entry->size;
    uint64_t tail = self->is_all_metadata
                        ? size
                        : LDX_MIN(size, LEAST_TAIL_BYTES + size / FILE_BYTES_PER_TAIL_BYTE);
    ldx_reader *reader;
    LDX_TRY(ldx_file_set_open_at(ctx, self->files, self->entry, &(ldx_range){size - tail, tail}, 1,
                                 &reader));
    LDX_TRY(ldx_lance_file_open(ctx, reader, self->opened));
    return ldx_lance_file_keep_buffers(ctx, *self->opened);
}

/* The result points into `message`. */
static ldx_status read_ivf(ldx_context *ctx, const ldx_lance_file *member, ldx_buffer *message,
                           ldx_arena *arena, ldx_lance_ivf *ivf) {
    uint64_t number = 1;
    if (ldx_options_integer(ctx, &member->metadata, "lance:ivf", 1, UINT32_MAX, &number) != LDX_OK)
        return ldx_failed_in(ctx, LDX_BAD_DATA, "%s is damaged", ldx_reader_path(member->reader));
    LDX_TRY(ldx_lance_file_load_buffer(ctx, member, number, message));
    /* Without a graph, index.idx has no rows, and a stock merge gives it the other file's lists. */
    uint64_t rows = ldx_options_get(&member->metadata, "lance:flat") ? INT64_MAX : member->rows;
    return ldx_failed_in(ctx, ldx_lance_ivf_parse(ctx, ldx_buffer_bytes(message), rows, arena, ivf),
                         "%s is damaged", ldx_reader_path(member->reader));
}

static ldx_status parse_text(ldx_context *ctx, const lance_file *file, const char *text,
                             json_t **value) {
    if (!text)
        return damaged(ctx, file, "it lacks the metadata of an index");
    return ldx_json_parse(ctx, (ldx_bytes){(const uint8_t *)text, strlen(text)},
                          file->head.base.path, value);
}

static ldx_status read_type(ldx_context *ctx, const json_t *described, lance_file *file) {
    ldx_ivf_shape *shape = &file->head.base.shape;
    const char *type, *metric_name;
    ldx_metric metric;
    LDX_TRY(ldx_json_unpack(ctx, described, file->head.base.path, "{ss ss}", "type", &type,
                            "distance_type", &metric_name));
    const char *coding = ldx_starts_with(type, file->family) ? type + strlen(file->family) : "";
    while (shape->coding <= LDX_IVF_RQ && strcmp(ldx_lance_coding_name(shape->coding), coding) != 0)
        shape->coding++;
    if (shape->coding > LDX_IVF_RQ || ldx_metric_parse(ctx, metric_name, &metric) != LDX_OK)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "%s is an %s index for %s, which lakedex does not read",
                        file->head.base.path, type, metric_name);
    shape->metric = metric;
    return LDX_OK;
}

static ldx_status read_metadata(ldx_context *ctx, lance_file *file) {
    json_t *described = NULL, *storage = NULL;
    ldx_status status = parse_text(
        ctx, file, ldx_options_get(&file->head.index->metadata, "lance:index"), &described);
    if (status == LDX_OK)
        status = read_type(ctx, described, file);
    if (status == LDX_OK)
        status = parse_text(ctx, file, ldx_options_get(&file->rows->metadata, "storage_metadata"),
                            &storage);
    if (status == LDX_OK)
        status =
            parse_text(ctx, file, json_string_value(json_array_get(storage, 0)), &file->quantiser);
    json_decref(described);
    json_decref(storage);
    return status;
}

static uint32_t number_of(const lance_file *file, const char *key) {
    json_int_t value = json_integer_value(json_object_get(file->quantiser, key));
    return value > 0 && value <= UINT32_MAX ? (uint32_t)value : 0;
}

static bool has_text(const lance_file *file, const char *key, const char *wanted) {
    const char *text = json_string_value(json_object_get(file->quantiser, key));
    return text && strcmp(text, wanted) == 0;
}

static ldx_status read_coding(ldx_context *ctx, lance_file *file) {
    ldx_ivf_shape *shape = &file->head.base.shape;
    if (shape->coding == LDX_IVF_SQ) {
        shape->bits = number_of(file, "num_bits");
        shape->bound_sets = shape->has_one_range = 1;
    } else if (shape->coding == LDX_IVF_PQ) {
        shape->bits = number_of(file, "nbits");
        shape->subspaces = number_of(file, "num_sub_vectors");
        shape->is_residual = shape->metric != LDX_METRIC_DOT;
        file->layout.is_row_major = !json_is_true(json_object_get(file->quantiser, "transposed"));
        if (number_of(file, "codebook_position") == 0)
            return older_form(ctx, file, "a codebook inside its metadata");
    } else if (shape->coding == LDX_IVF_RQ) {
        if (!has_text(file, "rotation_type", "fast") ||
            !has_text(file, "query_estimator", "raw_query"))
            return older_form(ctx, file, "a dense rotation or residual queries");
        file->layout.has_packed_signs = json_is_true(json_object_get(file->quantiser, "packed"));
        file->head.base.has_signs_apart = !file->layout.has_packed_signs;
        file->head.base.is_lossy = file->layout.has_ninth_bit = number_of(file, "num_bits") == 9;
        shape->bits = number_of(file, "num_bits") - file->layout.has_ninth_bit;
        shape->rotation = LDX_ROTATION_FOLDED;
        shape->is_residual = true;
    }
    return ldx_failed_in(ctx, ldx_ivf_shape_check(ctx, shape), "%s is damaged",
                         file->head.base.path);
}

static ldx_status find_columns(ldx_context *ctx, lance_file *file) {
    LDX_TRY(ldx_lance_file_find(ctx, file->rows, "_rowid", &file->id_field));
    file->column_count = ldx_lance_columns(&file->head.base.shape, file->layout, file->columns);
    if (ldx_lance_file_find(ctx, file->rows, "__ex_codes", file->fields) == LDX_OK)
        return older_form(ctx, file, "unblocked extra codes");
    for (size_t i = 0; i < file->column_count; i++) {
        LDX_TRY(ldx_lance_file_find(ctx, file->rows, file->columns[i].name, &file->fields[i]));
        file->row_bytes += file->columns[i].row_bytes;
    }
    return LDX_OK;
}

static ldx_status read_lists(ldx_context *ctx, lance_file *file, ldx_buffer *message) {
    ldx_lance_ivf ivf;
    LDX_TRY(read_ivf(ctx, file->head.index, message, &file->arena, &ivf));
    ldx_ivf_shape *shape = &file->head.base.shape;
    shape->dimension = (uint32_t)LDX_MIN(
        ivf.centroids.columns * (shape->metric == LDX_METRIC_HAMMING ? 8 : 1), UINT32_MAX);
    shape->lists = (uint32_t)LDX_MIN(ivf.centroids.rows, UINT32_MAX);
    shape->element_bytes = (uint32_t)ldx_type_width(&(ldx_type){.id = ivf.centroids.element});
    LDX_TRY(read_coding(ctx, file));
    if (ivf.count != shape->lists)
        return damaged(ctx, file, "its lists are not those of its centroids");
    file->head.index_offsets = ivf.offsets;
    file->head.index_lengths = ivf.lengths;
    LDX_TRY(read_ivf(ctx, file->rows, message, &file->arena, &ivf));
    uint32_t *sizes = ldx_arena_alloc(ctx, &file->arena, ivf.count, sizeof *sizes);
    if (!sizes)
        return LDX_NO_MEMORY;
    if (ivf.count != shape->lists)
        return damaged(ctx, file, "its lists are not those of its centroids");
    /* Codes hardly compress, so a file has a byte for each row at the very least. */
    uint64_t left = ldx_reader_size(file->rows->reader);
    for (size_t list = 0; list < ivf.count; left -= sizes[list++]) {
        if (ivf.lengths[list] > LDX_MIN(left, INT32_MAX))
            return damaged(ctx, file, "its lists do not fit in it");
        sizes[list] = (uint32_t)ivf.lengths[list];
    }
    file->head.base.sizes = sizes;
    file->offsets = ivf.offsets;
    return find_columns(ctx, file);
}

ldx_status ldx_lance_ivf_open(ldx_context *ctx, const ldx_file_set *files, const char *family,
                              ldx_ivf_file **opened) {
    lance_file *file = LDX_NEW(ctx, lance_file);
    *opened = (ldx_ivf_file *)file;
    if (!file)
        return LDX_NO_MEMORY;
    file->family = family;
    file->head.base.store = files->store;
    file->head.base.path =
        ldx_file_set_count(files) > 0 ? ldx_file_set_at(files, 0)->path : "a segment";
    opening members[] = {{files, ldx_file_set_find(files, LDX_LANCE_ROWS_FILE), &file->rows},
                         {files, ldx_file_set_find(files, LDX_LANCE_INDEX_FILE), &file->head.index,
                          strcmp(family, LDX_LANCE_PLAIN_FAMILY) == 0}};
    if (!members[0].entry || !members[1].entry)
        return older_form(ctx, file, "one file");
    LDX_TRY(ldx_store_loop(files->store, ldx_serial_for)(ctx, LDX_COUNT_OF(members), open_member,
                                                         members));
    file->head.base.path = ldx_reader_path(file->rows->reader);
    LDX_TRY(read_metadata(ctx, file));
    ldx_buffer message = {0};
    ldx_status status = read_lists(ctx, file, &message);
    ldx_buffer_release(&message);
    return status;
}

static ldx_status load_tensor(ldx_context *ctx, const lance_file *file, ldx_lance_tensor tensor,
                              size_t rows, float *values) {
    const ldx_ivf_shape *shape = &file->head.base.shape;
    size_t count = rows * ldx_ivf_vector_length(shape);
    bool has_bits = tensor.element == LDX_TYPE_UINT8;
    if (tensor.rows * tensor.columns != count || has_bits != (shape->metric == LDX_METRIC_HAMMING))
        return damaged(ctx, file, "its centroids or codebook have the wrong size");
    if (has_bits)
        ldx_bits_to_coordinates(tensor.data.data, count, values);
    else
        ldx_lance_floats_load(tensor.data.data, count, tensor.data.size / count, values);
    return LDX_OK;
}

static ldx_status read_arrays(ldx_context *ctx, const lance_file *file, ldx_buffer *message,
                              ldx_ivf_model *model) {
    const ldx_ivf_shape *shape = &model->shape;
    ldx_lance_ivf ivf;
    LDX_TRY(read_ivf(ctx, file->head.index, message, &model->arena, &ivf));
    LDX_TRY(load_tensor(ctx, file, ivf.centroids, shape->lists, model->centroids));
    if (shape->coding == LDX_IVF_SQ) {
        double start, end;
        LDX_TRY(ldx_json_unpack(ctx, file->quantiser, file->head.base.path, "{s{sF sF}}", "bounds",
                                "start", &start, "end", &end));
        for (size_t i = 0; i < shape->dimension; i++) {
            model->lower[i] = (float)start;
            model->upper[i] = (float)end;
        }
    } else if (shape->coding == LDX_IVF_PQ) {
        ldx_lance_tensor codebooks;
        LDX_TRY(ldx_lance_file_load_buffer(ctx, file->rows, number_of(file, "codebook_position"),
                                           message));
        LDX_TRY(ldx_failed_in(ctx,
                              ldx_lance_tensor_parse(ctx, ldx_buffer_bytes(message), &codebooks),
                              "%s is damaged", file->head.base.path));
        LDX_TRY(load_tensor(ctx, file, codebooks, (size_t)1 << shape->bits, model->codebooks));
    } else if (shape->coding == LDX_IVF_RQ) {
        const json_t *signs = json_object_get(file->quantiser, "fast_rotation_signs");
        if (json_array_size(signs) != shape->dimension / 2)
            return damaged(ctx, file, "its rotation has the wrong size");
        for (size_t i = 0; i < shape->dimension / 2; i++)
            model->rotation_signs[i] = (uint8_t)json_integer_value(json_array_get(signs, i));
    }
    return LDX_OK;
}

ldx_status ldx_lance_ivf_read_model(ldx_context *ctx, const ldx_ivf_file *file,
                                    ldx_ivf_model *model) {
    ldx_buffer message = {0};
    ldx_status status = read_arrays(ctx, (const lance_file *)file, &message, model);
    ldx_buffer_release(&message);
    return status;
}

typedef struct columns_read {
    const lance_file *file;
    size_t first, count;
    uint64_t *ids;
    uint8_t *columns; /* one after another */
} columns_read;

/* Item 0 is the ids, and the columns follow. */
static ldx_status read_column(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const columns_read *read = payload;
    const lance_file *file = read->file;
    if (item == 0)
        return read->ids ? ldx_lance_file_read_rows(ctx, file->rows, file->id_field, read->first,
                                                    read->count, sizeof *read->ids, read->ids)
                         : LDX_OK;
    size_t column = item - 1, at = 0;
    for (size_t i = 0; i < column; i++)
        at += read->count * file->columns[i].row_bytes;
    return ldx_lance_file_read_rows(ctx, file->rows, file->fields[column], read->first, read->count,
                                    file->columns[column].row_bytes, read->columns + at);
}

ldx_status ldx_lance_ivf_read_rows(ldx_context *ctx, const ldx_ivf_file *base, size_t list,
                                   size_t first, size_t count, uint64_t *ids, uint8_t *records,
                                   ldx_buffer *scratch) {
    const lance_file *file = (const lance_file *)base;
    columns_read read = {file, first + file->offsets[list], count};
    read.ids = ids;
    if (!records)
        return read_column(ctx, &read, 0, 0);
    LDX_TRY(ldx_buffer_resize(ctx, scratch, count * file->row_bytes));
    read.columns = scratch->data;
    LDX_TRY(ldx_store_read_loop(ctx, base->store)(ctx, file->column_count + 1, read_column, &read));
    ldx_lance_columns_unpack(&base->shape, file->layout, scratch->data, count, records);
    return LDX_OK;
}

ldx_status ldx_lance_ivf_read_record(ldx_context *ctx, const ldx_ivf_file *base, size_t list,
                                     size_t row, uint8_t *record, ldx_buffer *scratch) {
    const lance_file *file = (const lance_file *)base;
    ldx_range block = ldx_lance_columns_block(&base->shape, file->layout, base->sizes[list], row);
    LDX_TRY(ldx_buffer_resize(ctx, scratch, block.count * file->row_bytes));
    columns_read read = {file, block.first + file->offsets[list], block.count,
                         .columns = memset(scratch->data, 0, scratch->size)};
    for (size_t column = 0; column < file->column_count; column++)
        if (ldx_lance_column_is_scored(&base->shape, column))
            LDX_TRY(read_column(ctx, &read, column + 1, 0));
    ldx_lance_columns_unpack_one(&base->shape, file->layout, scratch->data, block.count,
                                 row - block.first, record);
    return LDX_OK;
}

ldx_status ldx_lance_ivf_read_signs(ldx_context *ctx, const ldx_ivf_file *base, size_t list,
                                    uint64_t *ids, ldx_stored_signs *signs, ldx_buffer *scratch) {
    const lance_file *file = (const lance_file *)base;
    LDX_TRY(ldx_buffer_resize(ctx, scratch, base->sizes[list] * file->row_bytes));
    columns_read read = {file, file->offsets[list], base->sizes[list], .columns = scratch->data};
    read.ids = ids;
    LDX_TRY(
        ldx_store_read_loop(ctx, base->store)(ctx, 1 + LDX_LANCE_SIGN_COLUMNS, read_column, &read));
    *signs = ldx_lance_columns_signs(&base->shape, scratch->data, read.count);
    return LDX_OK;
}

void ldx_lance_ivf_close(ldx_ivf_file *base) {
    lance_file *file = (lance_file *)base;
    if (!file)
        return;
    ldx_lance_file_close(file->head.index);
    ldx_lance_file_close(file->rows);
    json_decref(file->quantiser);
    ldx_arena_release(&file->arena);
    ldx_free(file);
}
