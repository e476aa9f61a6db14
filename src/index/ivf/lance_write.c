#include "index/ivf/lance_codec.h"

#include "base/memory.h"
#include "format/lance/ivf_message.h"
#include "index/bits.h"

#include <string.h>

/* Global buffers are numbered in the order in which they are added. */
#define IVF_BUFFER "1"
enum { CODEBOOK_BUFFER = 2 };

static ldx_status complete_shape(ldx_context *ctx, const ldx_type *column, ldx_ivf_shape *shape) {
    if (column->length == 0)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "Lance indexes only lists of a fixed size; keep this index in the sidecar "
                        "with --sidecar");
    if (shape->metric == LDX_METRIC_HAMMING
            ? !column->child_count || column->children->type.id != LDX_TYPE_UINT8
            : !ldx_type_is_float_vector(column))
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "Lance indexes only half, float and double, and uint8 by hamming; keep "
                        "this index in the sidecar with --sidecar");
    if (shape->coding == LDX_IVF_RQ && shape->dimension % 8 != 0)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "Lance's ivf-rq needs a dimension that is a multiple of 8, not %" PRIu32
                        "; use --type ivf-sq, or --sidecar",
                        shape->dimension);
    shape->element_bytes = (uint32_t)ldx_type_width(&column->children[0].type);
    shape->is_residual = shape->coding == LDX_IVF_RQ ||
                         (shape->coding == LDX_IVF_PQ && shape->metric != LDX_METRIC_DOT);
    shape->has_one_range = shape->coding == LDX_IVF_SQ;
    shape->rotation = shape->coding == LDX_IVF_RQ ? LDX_ROTATION_FOLDED : LDX_ROTATION_NONE;
    return LDX_OK;
}

typedef struct file_being_written {
    ldx_writer *bytes;
    ldx_lance_writer *columns;
} file_being_written;

typedef struct lance_sink {
    const ldx_ivf_model *model;
    ldx_new_index *output;
    size_t column_count;
    ldx_lance_column columns[LDX_LANCE_MOST_COLUMNS];
    ldx_field fields[1 + LDX_LANCE_MOST_COLUMNS], items[LDX_LANCE_MOST_COLUMNS];
    file_being_written rows, index;
    uint64_t *offsets, *lengths;
    ldx_buffer text, floats;
} lance_sink;

static ldx_status create_file(ldx_context *ctx, const lance_sink *sink, const char *name,
                              const ldx_field *fields, size_t count, file_being_written *file) {
    LDX_TRY(ldx_file_set_create(ctx, sink->output->files, name, &file->bytes));
    return ldx_lance_writer_open(ctx, file->bytes, fields, count, &file->columns);
}

static ldx_status finish_file(ldx_context *ctx, const lance_sink *sink, const char *name,
                              const file_being_written *file) {
    LDX_TRY(ldx_lance_writer_set_metadata(ctx, file->columns, "lance:ivf", IVF_BUFFER));
    LDX_TRY(ldx_lance_writer_finish(ctx, file->columns));
    return ldx_file_set_finish(ctx, sink->output->files, file->bytes, (ldx_file){.name = name});
}

static ldx_status begin(ldx_context *ctx, const ldx_ivf_model *model, ldx_new_index *output,
                        void **opened) {
    lance_sink *sink = *opened = LDX_NEW(ctx, lance_sink);
    if (!sink || !(sink->offsets = ldx_alloc_zeroed(ctx, model->shape.lists, 2 * sizeof(uint64_t))))
        return LDX_NO_MEMORY;
    sink->model = model;
    sink->output = output;
    sink->lengths = sink->offsets + model->shape.lists;
    sink->column_count = ldx_lance_columns(&model->shape, (ldx_lance_layout){0}, sink->columns);
    sink->fields[0] = (ldx_field){"_rowid", -1, true, {.id = LDX_TYPE_UINT64}};
    for (size_t i = 0; i < sink->column_count; i++) {
        const ldx_lance_column *column = &sink->columns[i];
        ldx_type list = {.id = LDX_TYPE_LIST,
                         .length = (uint32_t)column->length,
                         .child_count = 1,
                         .children = &sink->items[i]};
        sink->items[i] = (ldx_field){"item", -1, true, {.id = column->element}};
        sink->fields[i + 1] =
            (ldx_field){column->name, -1, true, column->length ? list : sink->items[i].type};
    }
    output->details_version = model->shape.coding == LDX_IVF_RQ ? 2 : 1;
    return create_file(ctx, sink, LDX_LANCE_ROWS_FILE, sink->fields, 1 + sink->column_count,
                       &sink->rows);
}

static ldx_status pack(ldx_context *ctx, const ldx_ivf_shape *shape, const ldx_ivf_rows *rows,
                       ldx_buffer *bytes) {
    ldx_lance_column columns[LDX_LANCE_MOST_COLUMNS];
    size_t row_bytes = 0;
    for (size_t i = ldx_lance_columns(shape, (ldx_lance_layout){0}, columns); i-- > 0;)
        row_bytes += columns[i].row_bytes;
    LDX_TRY(ldx_buffer_append(ctx, bytes, rows->ids.data, rows->count * sizeof(uint64_t)));
    uint8_t *packed = ldx_buffer_extend(ctx, bytes, rows->count * row_bytes);
    if (packed)
        ldx_lance_columns_pack(shape, rows->records.data, rows->count, packed);
    return ldx_buffer_status(ctx, bytes);
}

static ldx_status append(ldx_context *ctx, void *opened, size_t list, size_t rows,
                         ldx_bytes packed) {
    lance_sink *sink = opened;
    sink->lengths[list] += rows;
    for (size_t field = 0; field <= sink->column_count; field++) {
        LDX_TRY(ldx_lance_writer_append_rows(ctx, sink->rows.columns, field, packed.data, rows));
        packed.data += rows * (field ? sink->columns[field - 1].row_bytes : sizeof(uint64_t));
    }
    return LDX_OK;
}

static json_t *describe_rotation(const ldx_ivf_model *model) {
    json_t *signs = json_array();
    for (size_t i = 0; signs && i < model->shape.dimension / 2; i++) {
        if (json_array_append_new(signs, json_integer(model->rotation_signs[i])) != 0) {
            json_decref(signs);
            return NULL;
        }
    }
    return signs;
}

static json_t *describe_quantiser(const ldx_ivf_model *model) {
    int dimension = (int)ldx_ivf_vector_length(&model->shape), bits = (int)model->shape.bits;
    switch (model->shape.coding) {
    case LDX_IVF_FLAT:
        return json_pack("{si}", "dim", dimension);
    case LDX_IVF_SQ:
        return json_pack("{si si s{sf sf}}", "dim", dimension, "num_bits", bits, "bounds", "start",
                         (double)model->lower[0], "end", (double)model->upper[0]);
    case LDX_IVF_PQ:
        return json_pack("{si si si si s[] sb}", "codebook_position", CODEBOOK_BUFFER, "nbits",
                         bits, "num_sub_vectors", (int)model->shape.subspaces, "dimension",
                         dimension, "codebook_tensor", "transposed", true);
    default:
        return json_pack("{sn so ss si si sb ss}", "rotate_mat_position", "fast_rotation_signs",
                         describe_rotation(model), "rotation_type", "fast", "code_dim", dimension,
                         "num_bits", bits, "packed", false, "query_estimator", "raw_query");
    }
}

/* Takes over `value`. Stock Lance merges only segments whose bounds are equal to the last bit. */
static ldx_status to_text(ldx_context *ctx, lance_sink *sink, json_t *value) {
    sink->text.size = 0;
    ldx_status status = ldx_json_write_exactly(ctx, value, &sink->text);
    json_decref(value);
    return status;
}

static const char *text_of(const lance_sink *sink) { return (const char *)sink->text.data; }

static ldx_status make_tensor(ldx_context *ctx, lance_sink *sink, const float *values, size_t rows,
                              ldx_lance_tensor *tensor) {
    const ldx_ivf_shape *shape = &sink->model->shape;
    size_t length = ldx_ivf_vector_length(shape);
    LDX_TRY(ldx_buffer_resize(ctx, &sink->floats, rows * length * shape->element_bytes));
    if (shape->metric == LDX_METRIC_HAMMING)
        ldx_bits_from_coordinates(values, rows * length, sink->floats.data);
    else
        ldx_lance_floats_store(values, rows * shape->dimension, shape->element_bytes,
                               sink->floats.data);
    *tensor = (ldx_lance_tensor){ldx_lance_element_type(shape->element_bytes), rows, length,
                                 ldx_buffer_bytes(&sink->floats)};
    return LDX_OK;
}

static ldx_status add_ivf(ldx_context *ctx, lance_sink *sink, const ldx_lance_ivf *ivf,
                          ldx_lance_writer *file) {
    sink->text.size = 0;
    LDX_TRY(ldx_lance_ivf_write(ctx, ivf, &sink->text));
    return ldx_lance_writer_add_buffer(ctx, file, ldx_buffer_bytes(&sink->text));
}

/* Lists that follow each other. NULL stands for empty ones. */
static ldx_lance_ivf lists_of(const lance_sink *sink, const uint64_t *lengths) {
    for (size_t list = 1; list < sink->model->shape.lists; list++)
        sink->offsets[list] = lengths ? sink->offsets[list - 1] + lengths[list - 1] : 0;
    return (ldx_lance_ivf){sink->model->shape.lists, sink->offsets, lengths};
}

static ldx_status finish_rows(ldx_context *ctx, lance_sink *sink) {
    const ldx_ivf_shape *shape = &sink->model->shape;
    ldx_lance_writer *file = sink->rows.columns;
    ldx_lance_ivf ivf = lists_of(sink, sink->lengths);
    LDX_TRY(add_ivf(ctx, sink, &ivf, file));
    if (shape->coding == LDX_IVF_PQ) {
        ldx_lance_tensor codebooks;
        LDX_TRY(
            make_tensor(ctx, sink, sink->model->codebooks, (size_t)1 << shape->bits, &codebooks));
        sink->text.size = 0;
        LDX_TRY(ldx_lance_tensor_write(ctx, &codebooks, &sink->text));
        LDX_TRY(ldx_lance_writer_add_buffer(ctx, file, ldx_buffer_bytes(&sink->text)));
    }
    /* An array that holds one string, which is itself JSON. */
    LDX_TRY(to_text(ctx, sink, describe_quantiser(sink->model)));
    LDX_TRY(to_text(ctx, sink, json_pack("[s]", text_of(sink))));
    LDX_TRY(ldx_lance_writer_set_metadata(ctx, file, "storage_metadata", text_of(sink)));
    LDX_TRY(
        ldx_lance_writer_set_metadata(ctx, file, "distance_type", ldx_metric_name(shape->metric)));
    return finish_file(ctx, sink, LDX_LANCE_ROWS_FILE, &sink->rows);
}

static json_t *repeated(const char *text, size_t count) {
    json_t *array = json_array();
    while (array && json_array_size(array) < count) {
        if (json_array_append_new(array, json_string(text)) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

static ldx_status write_index(ldx_context *ctx, lance_sink *sink,
                              const ldx_lance_sub_index *sub_index) {
    const ldx_ivf_shape *shape = &sink->model->shape;
    LDX_TRY(create_file(ctx, sink, LDX_LANCE_INDEX_FILE, sub_index->fields, sub_index->field_count,
                        &sink->index));
    ldx_lance_writer *file = sink->index.columns;
    if (sub_index->append_rows)
        LDX_TRY(sub_index->append_rows(ctx, sub_index->payload, file));
    ldx_lance_ivf ivf = lists_of(sink, sub_index->lengths);
    LDX_TRY(make_tensor(ctx, sink, sink->model->centroids, shape->lists, &ivf.centroids));
    LDX_TRY(add_ivf(ctx, sink, &ivf, file));
    LDX_TRY(to_text(ctx, sink,
                    json_pack("{ss+ ss}", "type", sub_index->family,
                              ldx_lance_coding_name(shape->coding), "distance_type",
                              ldx_metric_name(shape->metric))));
    LDX_TRY(ldx_lance_writer_set_metadata(ctx, file, "lance:index", text_of(sink)));
    LDX_TRY(to_text(ctx, sink, repeated(sub_index->description, shape->lists)));
    LDX_TRY(ldx_lance_writer_set_metadata(ctx, file, sub_index->metadata_key, text_of(sink)));
    return finish_file(ctx, sink, LDX_LANCE_INDEX_FILE, &sink->index);
}

ldx_status ldx_lance_ivf_finish(ldx_context *ctx, void *sink,
                                const ldx_lance_sub_index *sub_index) {
    LDX_TRY(finish_rows(ctx, sink));
    return write_index(ctx, sink, sub_index);
}

static ldx_status finish(ldx_context *ctx, void *sink) {
    static const ldx_field marker = {"__flat_marker", -1, false, {.id = LDX_TYPE_UINT64}};
    return ldx_lance_ivf_finish(
        ctx, sink, &(ldx_lance_sub_index){LDX_LANCE_PLAIN_FAMILY, &marker, 1, "lance:flat", ""});
}

static void close_file(file_being_written *file) {
    ldx_lance_writer_close(file->columns);
    ldx_writer_close(file->bytes);
}

static void close_sink(void *opened) {
    lance_sink *sink = opened;
    if (!sink)
        return;
    close_file(&sink->rows);
    close_file(&sink->index);
    ldx_buffer_release(&sink->text);
    ldx_buffer_release(&sink->floats);
    ldx_free(sink->offsets);
    ldx_free(sink);
}

static ldx_status open_file(ldx_context *ctx, const ldx_stored_index *stored, ldx_ivf_file **file) {
    return ldx_lance_ivf_open(ctx, stored->files, LDX_LANCE_PLAIN_FAMILY, file);
}

static ldx_status read_list(ldx_context *ctx, const ldx_ivf_file *file, size_t list, uint64_t *ids,
                            uint8_t *records, ldx_buffer *scratch) {
    return ldx_lance_ivf_read_rows(ctx, file, list, 0, file->sizes[list], ids, records, scratch);
}

const ldx_ivf_codec ldx_lance_ivf_codec = {
    .dialect = "lance",
    .complete_shape = complete_shape,
    /* pylance probes a few lists whatever their number, and makes them this long itself. */
    .least_list_rows =
        {[LDX_IVF_FLAT] = 4096, [LDX_IVF_SQ] = 8192, [LDX_IVF_PQ] = 8192, [LDX_IVF_RQ] = 4096},
    .writes_empty_segments = true,
    .begin = begin,
    .pack = pack,
    .append = append,
    .finish = finish,
    .close_sink = close_sink,
    .open = open_file,
    .read_model = ldx_lance_ivf_read_model,
    .read_list = read_list,
    .read_signs = ldx_lance_ivf_read_signs,
    .read_record = ldx_lance_ivf_read_record,
    .close = ldx_lance_ivf_close,
};
