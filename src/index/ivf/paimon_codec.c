#include "index/ivf/paimon_codec.h"

#include "base/cursor.h"
#include "base/memory.h"
#include "base/runtime.h"

#define FILE_NAME "index"
/* In the notes: the offset and size of the table of lists, to fetch it along with the header. */
#define TABLE_NOTE "list_table"
#define USUAL_ROTATION_SEED 0x9E3779B97F4A7C15u

enum { HEADER_WORDS = 16, HEADER_BYTES = 64, TABLE_ENTRY_BYTES = 16 };
enum { PQ_HAS_OPQ = 1, PQ_IS_RESIDUAL = 2, PQ_LAYOUT = 12 };

static const uint32_t magics[] = {[LDX_IVF_FLAT] = 0x4956464C,
                                  [LDX_IVF_SQ] = 0x49565351,
                                  [LDX_IVF_PQ] = 0x49565051,
                                  [LDX_IVF_RQ] = 0x49565251};

/* Paimon numbers dot before cosine, so this also undoes itself. */
static uint32_t swap_metric(uint32_t code) { return code == 1 ? 2 : code == 2 ? 1 : code; }

static ldx_status complete_shape(ldx_context *ctx, const ldx_type *column, ldx_ivf_shape *shape) {
    (void)ctx;
    (void)column;
    shape->element_bytes = sizeof(float);
    /* Stock readers score residual PQ codes wrongly under inner product. */
    shape->is_residual = shape->coding != LDX_IVF_FLAT &&
                         !(shape->coding == LDX_IVF_PQ && shape->metric == LDX_METRIC_DOT);
    if (shape->coding == LDX_IVF_RQ) {
        shape->rotation = LDX_ROTATION_SHUFFLED;
        shape->rotation_seed = USUAL_ROTATION_SEED;
    }
    return LDX_OK;
}

typedef struct header {
    uint32_t words[HEADER_WORDS];
} header;

/* `range` is the bits of SQ's least and greatest bound. */
static header make_header(const ldx_ivf_shape *shape, uint32_t version, uint64_t rows,
                          const uint32_t range[2]) {
    uint32_t magic = magics[shape->coding], d = shape->dimension,
             metric = swap_metric(shape->metric);
    uint32_t low = (uint32_t)rows, high = (uint32_t)(rows >> 32);
    uint32_t padded = (uint32_t)ldx_rq_level_bytes(shape);
    uint32_t pq_flags = PQ_LAYOUT | (shape->has_transform ? PQ_HAS_OPQ : 0) |
                        (shape->is_residual ? PQ_IS_RESIDUAL : 0);
    /* The constants are required layout flags, and RQ's rounds, rotation type and factor layout. */
    switch (shape->coding) {
    case LDX_IVF_FLAT:
        return (header){{magic, version, d, shape->lists, metric, low, high, 1}};
    case LDX_IVF_SQ:
        return (header){
            {magic, version, d, shape->lists, metric, low, high, 8, 3, range[0], range[1]}};
    case LDX_IVF_PQ:
        return (header){{magic, version, d, shape->lists, shape->subspaces, 1u << shape->bits,
                         d / shape->subspaces, metric, low, high, pq_flags}};
    default:
        return (header){{magic, version, d, padded, shape->lists, metric, 7, shape->bits, low, high,
                         (uint32_t)shape->rotation_seed, (uint32_t)(shape->rotation_seed >> 32), 4,
                         padded / 8, 2, 3}};
    }
}

/* Takes only what varies. The caller compares the rest with the header that the shape would get. */
static void read_shape(const uint32_t *words, ldx_ivf_shape *shape) {
    bool is_rq = shape->coding == LDX_IVF_RQ, is_pq = shape->coding == LDX_IVF_PQ;
    shape->dimension = words[2];
    shape->lists = words[is_rq ? 4 : 3];
    shape->metric = swap_metric(words[is_rq ? 5 : is_pq ? 7 : 4]);
    shape->element_bytes = sizeof(float);
    shape->is_residual = is_pq ? (words[10] & PQ_IS_RESIDUAL) != 0 : shape->coding != LDX_IVF_FLAT;
    if (shape->coding == LDX_IVF_SQ) {
        shape->bits = words[7];
        shape->bound_sets = shape->lists;
    } else if (is_pq) {
        shape->subspaces = words[4];
        shape->bits = words[5] == 16 ? 4 : 8;
        shape->has_transform = (words[10] & PQ_HAS_OPQ) != 0;
    } else if (is_rq) {
        shape->bits = words[7];
        shape->rotation = LDX_ROTATION_SHUFFLED;
        shape->rotation_seed = words[10] | (uint64_t)words[11] << 32;
    }
}

/* SQ's bounds stand once for all lists, and then for each list, as lower and upper. */
static uint64_t bound_bytes(const ldx_ivf_shape *shape) {
    return shape->coding == LDX_IVF_SQ ? 2 * sizeof(float) * shape->dimension * (shape->lists + 1)
                                       : 0;
}

static uint64_t table_offset(const ldx_ivf_shape *shape) {
    ldx_ivf_shape without_bounds = *shape;
    without_bounds.bound_sets = 0;
    return HEADER_BYTES + bound_bytes(shape) + ldx_ivf_model_bytes(&without_bounds);
}

static ldx_range table_range(const ldx_ivf_shape *shape) {
    return (ldx_range){table_offset(shape), (uint64_t)TABLE_ENTRY_BYTES * shape->lists};
}

/* ---- Writing ---- */

typedef struct paimon_sink {
    const ldx_ivf_model *model;
    ldx_new_index *output;
    const ldx_list_form *form;
    ldx_writer *writer;
    uint8_t *head;
    uint64_t rows;
    uint32_t range[2];
} paimon_sink;

static void write_bounds(paimon_sink *sink) {
    const ldx_ivf_model *model = sink->model;
    size_t dimension = model->shape.dimension, size = dimension * sizeof(float);
    float *lower = (void *)(sink->head + HEADER_BYTES), *upper = lower + dimension;
    float range[2] = {INFINITY, -INFINITY};
    for (size_t i = 0; i < model->shape.bound_sets * dimension; i++) {
        size_t at = i % dimension;
        lower[at] = i < dimension ? model->lower[i] : fminf(lower[at], model->lower[i]);
        upper[at] = i < dimension ? model->upper[i] : fmaxf(upper[at], model->upper[i]);
        range[0] = fminf(range[0], lower[at]);
        range[1] = fmaxf(range[1], upper[at]);
    }
    memcpy(sink->range, range, sizeof range);
    for (size_t list = 0; list < model->shape.lists; list++) {
        size_t set = model->shape.bound_sets > 1 ? list : 0;
        memcpy(lower + (2 * list + 2) * dimension, model->lower + set * dimension, size);
        memcpy(lower + (2 * list + 3) * dimension, model->upper + set * dimension, size);
    }
}

enum { PLAIN_ARRAYS = 3 };

/* The arrays that follow the bounds, in the file's order. */
static void plain_arrays(const ldx_ivf_model *model, ldx_bytes plain[PLAIN_ARRAYS]) {
    ldx_bytes arrays[LDX_IVF_MODEL_ARRAYS];
    ldx_ivf_model_arrays(model, arrays);
    plain[0] = arrays[LDX_IVF_TRANSFORM];
    plain[1] = arrays[LDX_IVF_CENTROIDS];
    plain[2] = arrays[LDX_IVF_CODEBOOKS];
}

static ldx_status begin(ldx_context *ctx, const ldx_ivf_model *model, ldx_new_index *output,
                        void **opened) {
    paimon_sink *sink = *opened = LDX_NEW(ctx, paimon_sink);
    if (!sink)
        return LDX_NO_MEMORY;
    *sink = (paimon_sink){model, output, &ldx_paimon_list_form};
    size_t head_bytes = ldx_range_end(table_range(&model->shape));
    LDX_TRY(ldx_file_set_create(ctx, output->files, FILE_NAME, &sink->writer));
    LDX_TRY(ldx_writer_reserve_head(ctx, sink->writer, head_bytes, &sink->head));
    if (model->shape.coding == LDX_IVF_SQ)
        write_bounds(sink);
    ldx_bytes plain[PLAIN_ARRAYS];
    plain_arrays(model, plain);
    for (size_t i = 0, at = HEADER_BYTES + bound_bytes(&model->shape); i < PLAIN_ARRAYS;
         at += plain[i++].size)
        memcpy(sink->head + at, plain[i].data, plain[i].size);
    return LDX_OK;
}

static ldx_status begin_split(ldx_context *ctx, const ldx_ivf_model *model, ldx_new_index *output,
                              void **opened) {
    LDX_TRY(begin(ctx, model, output, opened));
    ((paimon_sink *)*opened)->form = &ldx_split_list_form;
    return LDX_OK;
}

static ldx_status append(ldx_context *ctx, void *opened, size_t list, size_t rows,
                         ldx_bytes packed) {
    paimon_sink *sink = opened;
    const ldx_ivf_shape *shape = &sink->model->shape;
    if (packed.size > INT32_MAX)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "a list of %zu rows is above the format's 2 GiB; lower --shard-rows", rows);
    uint64_t delta_bytes = packed.size - sink->form->fixed_bytes(shape, rows);
    uint64_t entry[2] = {ldx_writer_size(sink->writer), rows | delta_bytes << 32};
    memcpy(sink->head + table_offset(shape) + list * TABLE_ENTRY_BYTES, entry, sizeof entry);
    sink->rows += rows;
    return ldx_writer_append(ctx, sink->writer, packed.data, packed.size);
}

static ldx_status finish(ldx_context *ctx, void *opened) {
    paimon_sink *sink = opened;
    header made = make_header(&sink->model->shape, sink->form->version, sink->rows, sink->range);
    memcpy(sink->head, &made, sizeof made);
    ldx_range table = table_range(&sink->model->shape);
    sink->output->notes =
        json_pack("{s:[II]}", TABLE_NOTE, (json_int_t)table.first, (json_int_t)table.count);
    if (!sink->output->notes)
        return ldx_fail_no_memory(ctx);
    return ldx_file_set_finish(ctx, sink->output->files, sink->writer,
                               (ldx_file){.name = FILE_NAME});
}

static void close_sink(void *opened) {
    paimon_sink *sink = opened;
    if (sink)
        ldx_writer_close(sink->writer);
    ldx_free(sink);
}

/* ---- Reading ---- */

typedef struct paimon_file {
    ldx_ivf_file base;
    const ldx_list_form *form;
    ldx_reader *reader;
    ldx_buffer table; /* of ldx_list_entry */
    ldx_buffer sizes;
} paimon_file;

static ldx_status damaged(ldx_context *ctx, const ldx_ivf_file *file, const char *what) {
    return ldx_fail(ctx, LDX_BAD_DATA, "%s is damaged: %s", file->path, what);
}

static ldx_status read_table(ldx_context *ctx, paimon_file *file, ldx_range noted, uint64_t *rows) {
    const ldx_ivf_shape *shape = &file->base.shape;
    ldx_range table = table_range(shape);
    /* Without notes the model is read next, to tell which segments share it. */
    if (noted.first != table.first)
        LDX_TRY(ldx_reader_keep(ctx, file->reader, &(ldx_range){0, ldx_range_end(table)}, 1));
    LDX_TRY(ldx_reader_load(ctx, file->reader, table.first, table.count, &file->table));
    LDX_TRY(ldx_buffer_resize(ctx, &file->sizes, shape->lists * sizeof(uint32_t)));
    uint32_t *sizes = LDX_BUFFER_ITEMS(&file->sizes, uint32_t);
    uint64_t left = ldx_reader_size(file->reader);
    for (size_t list = 0; list < shape->lists; list++) {
        const ldx_list_entry *entry = LDX_BUFFER_ITEMS(&file->table, ldx_list_entry) + list;
        uint64_t size =
            entry->rows ? file->form->fixed_bytes(shape, entry->rows) + entry->delta_bytes : 0;
        if (size > left || entry->delta_bytes < entry->rows)
            return damaged(ctx, &file->base, "its lists do not fit in it");
        left -= size;
        *rows += sizes[list] = entry->rows;
    }
    file->base.sizes = sizes;
    return LDX_OK;
}

static ldx_status open_file(ldx_context *ctx, const ldx_stored_index *stored,
                            ldx_ivf_file **opened) {
    const ldx_file_set *files = stored->files;
    paimon_file *file = LDX_NEW(ctx, paimon_file);
    *opened = (ldx_ivf_file *)file;
    if (!file)
        return LDX_NO_MEMORY;
    if (ldx_file_set_count(files) != 1)
        return ldx_fail(ctx, LDX_BAD_DATA, "a vector segment has %zu files, not one",
                        ldx_file_set_count(files));
    file->base.store = files->store;
    file->base.path = ldx_file_set_at(files, 0)->path;
    header found;
    const json_t *note = json_object_get(stored->notes, TABLE_NOTE);
    ldx_range noted = {(uint64_t)json_integer_value(json_array_get(note, 0)),
                       (uint64_t)json_integer_value(json_array_get(note, 1))};
    /* The model lies between the two. What is fetched now stays in memory. */
    bool takes_model = stored->leads_search && noted.first < ldx_working_budget(ctx) / 32;
    ldx_range head = {0, takes_model ? LDX_MAX(ldx_range_end(noted), HEADER_BYTES) : HEADER_BYTES};
    LDX_TRY(ldx_file_set_open_at(ctx, files, ldx_file_set_at(files, 0), (ldx_range[]){head, noted},
                                 2, &file->reader));
    LDX_TRY(ldx_reader_read(ctx, file->reader, 0, sizeof found, &found));
    ldx_ivf_shape *shape = &file->base.shape;
    while (shape->coding < LDX_COUNT_OF(magics) && magics[shape->coding] != found.words[0])
        shape->coding++;
    if (shape->coding == LDX_COUNT_OF(magics))
        return damaged(ctx, *opened, "it does not start as an IVF index does");
    file->base.has_signs_apart =
        shape->coding == LDX_IVF_RQ && found.words[1] == ldx_split_list_form.version;
    file->form = file->base.has_signs_apart ? &ldx_split_list_form : &ldx_paimon_list_form;
    if (found.words[1] != file->form->version)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "%s has IVF format version %" PRIu32 "; lakedex reads version 1",
                        file->base.path, found.words[1]);
    read_shape(found.words, shape);
    LDX_TRY(ldx_failed_in(ctx, ldx_ivf_shape_check(ctx, shape), "%s is damaged", file->base.path));
    uint64_t rows = 0;
    LDX_TRY(read_table(ctx, file, noted, &rows));
    header expected = make_header(shape, file->form->version, rows, found.words + 9);
    return memcmp(&found, &expected, sizeof found) == 0
               ? LDX_OK
               : damaged(ctx, *opened, "its header does not agree with its lists");
}

/* A file repeats the bounds for each list even if they are all the same. */
static void take_bounds(const uint8_t *bytes, ldx_ivf_model *model) {
    size_t dimension = model->shape.dimension, size = dimension * sizeof(float);
    bool are_shared = true;
    for (size_t list = 0; list < model->shape.lists; list++) {
        const uint8_t *own = bytes + (2 * list + 2) * size;
        memcpy(model->lower + list * dimension, own, size);
        memcpy(model->upper + list * dimension, own + size, size);
        are_shared &= memcmp(own, bytes + 2 * size, 2 * size) == 0;
    }
    if (are_shared)
        model->shape.bound_sets = 1;
}

static ldx_status read_model(ldx_context *ctx, const ldx_ivf_file *base, ldx_ivf_model *model) {
    const paimon_file *file = (const paimon_file *)base;
    ldx_buffer bounds = {0};
    LDX_TRY(ldx_buffer_resize(ctx, &bounds, bound_bytes(&base->shape)));
    ldx_bytes plain[PLAIN_ARRAYS];
    plain_arrays(model, plain);
    ldx_read reads[1 + PLAIN_ARRAYS] = {{HEADER_BYTES, bounds.size, bounds.data}};
    for (size_t i = 0; i < PLAIN_ARRAYS; i++)
        reads[i + 1] =
            (ldx_read){reads[i].offset + reads[i].size, plain[i].size, (void *)plain[i].data};
    ldx_status status = ldx_reader_read_all(ctx, file->reader, reads, LDX_COUNT_OF(reads));
    if (status == LDX_OK && bounds.size > 0)
        take_bounds(bounds.data, model);
    ldx_buffer_release(&bounds);
    return status;
}

static uint64_t list_bytes(const paimon_file *file, const ldx_list_entry *entry) {
    return file->form->fixed_bytes(&file->base.shape, entry->rows) + entry->delta_bytes;
}

static ldx_status read_list(ldx_context *ctx, const ldx_ivf_file *base, size_t list, uint64_t *ids,
                            uint8_t *records, ldx_buffer *scratch) {
    const paimon_file *file = (const paimon_file *)base;
    const ldx_list_entry *entry = LDX_BUFFER_ITEMS(&file->table, const ldx_list_entry) + list;
    LDX_TRY(ldx_reader_load(ctx, file->reader, entry->offset, list_bytes(file, entry), scratch));
    if (!file->form->unpack(&base->shape, ldx_buffer_bytes(scratch), entry->rows, ids, records))
        return damaged(ctx, base, "a list's ids or sizes are wrong");
    return LDX_OK;
}

static ldx_status read_record(ldx_context *ctx, const ldx_ivf_file *base, size_t list, size_t row,
                              uint8_t *record, ldx_buffer *scratch) {
    const paimon_file *file = (const paimon_file *)base;
    const ldx_list_entry *entry = LDX_BUFFER_ITEMS(&file->table, const ldx_list_entry) + list;
    return file->form->read_record(ctx, &base->shape, file->reader, entry, row, record, scratch);
}

static ldx_status read_signs(ldx_context *ctx, const ldx_ivf_file *base, size_t list, uint64_t *ids,
                             ldx_stored_signs *signs, ldx_buffer *scratch) {
    const paimon_file *file = (const paimon_file *)base;
    const ldx_list_entry *entry = LDX_BUFFER_ITEMS(&file->table, const ldx_list_entry) + list;
    LDX_TRY(ldx_reader_load(ctx, file->reader, entry->offset,
                            ldx_split_list_head_bytes(&base->shape, entry), scratch));
    ldx_cursor cursor = ldx_cursor_over(scratch->data, scratch->size);
    if (!ldx_split_list_read_head(&base->shape, &cursor, entry->rows, ids, signs) ||
        cursor.left > 0)
        return damaged(ctx, base, "a list's ids or sizes are wrong");
    return LDX_OK;
}

static void expect_list(const ldx_context *ctx, const ldx_ivf_file *base, size_t list,
                        bool only_signs) {
    const paimon_file *file = (const paimon_file *)base;
    const ldx_list_entry *entry = LDX_BUFFER_ITEMS(&file->table, const ldx_list_entry) + list;
    uint64_t size =
        only_signs ? ldx_split_list_head_bytes(&base->shape, entry) : list_bytes(file, entry);
    ldx_reader_expect(ctx, file->reader, (ldx_range){entry->offset, size});
}

static void expect_record(const ldx_context *ctx, const ldx_ivf_file *base, size_t list,
                          size_t row) {
    const paimon_file *file = (const paimon_file *)base;
    const ldx_list_entry *entry = LDX_BUFFER_ITEMS(&file->table, const ldx_list_entry) + list;
    ldx_record_place place = file->form->locate_record(&base->shape, entry, row);
    ldx_reader_expect(ctx, file->reader, place.codes);
    if (place.factors.count > 0)
        ldx_reader_expect(ctx, file->reader, place.factors);
}

static void close_file(ldx_ivf_file *base) {
    paimon_file *file = (paimon_file *)base;
    if (!file)
        return;
    ldx_reader_close(file->reader);
    ldx_buffer_release(&file->table);
    ldx_buffer_release(&file->sizes);
    ldx_free(file);
}

static const ldx_ivf_codec split_writer = {
    .begin = begin_split,
    .pack = ldx_split_list_pack,
    .append = append,
    .finish = finish,
    .close_sink = close_sink,
};

const ldx_ivf_codec ldx_paimon_ivf_codec = {
    .dialect = "paimon",
    .complete_shape = complete_shape,
    /* They probe a sixteenth of the lists, so finer ones only raise their recall. */
    .least_list_rows = {32, 32, 32, 32},
    .private_rq = &split_writer,
    .begin = begin,
    .pack = ldx_paimon_list_pack,
    .append = append,
    .finish = finish,
    .close_sink = close_sink,
    .open = open_file,
    .read_model = read_model,
    .read_list = read_list,
    .read_signs = read_signs,
    .read_record = read_record,
    .expect_list = expect_list,
    .expect_record = expect_record,
    .close = close_file,
};
