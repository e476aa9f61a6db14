/* Each list that has rows is a part of the graph, and only its level 0 is searched. PQ codes lie by
 * column, so an open file holds them; all else is read on demand. */
#include "index/graph/hnsw.h"

#include "base/call.h"
#include "base/memory.h"

#include <string.h>

enum { CHECKED_AT_ONCE = 4096 };

typedef struct hnsw_file {
    ldx_graph_file base;
    ldx_ivf_file *storage;
    const ldx_lance_ivf_file *index;
    ldx_ivf_model model; /* its arena holds the arrays here */
    ldx_hnsw_choices choices;
    size_t node_field, link_field;
    ldx_graph_part *parts;
    uint32_t *lists; /* of the parts */
    uint8_t *pq_codes;
} hnsw_file;

static ldx_status damaged(ldx_context *ctx, const hnsw_file *file, const char *what) {
    return ldx_fail(ctx, LDX_BAD_DATA, "%s is damaged: %s", file->base.path, what);
}

static ldx_status parse_text(ldx_context *ctx, const hnsw_file *file, const char *text,
                             json_t **value) {
    if (!text)
        return damaged(ctx, file, "it does not describe its graphs");
    return ldx_json_parse(ctx, (ldx_bytes){(const uint8_t *)text, strlen(text)}, file->base.path,
                          value);
}

static ldx_status add_part(ldx_context *ctx, hnsw_file *file, size_t list,
                           const json_t *described) {
    json_int_t entry, m, levels, build_width, start, end;
    LDX_TRY(ldx_json_unpack(ctx, described, file->base.path, "{sI s{sI sI sI} s[II]}",
                            "entry_point", &entry, "params", "m", &m, "max_level", &levels,
                            "ef_construction", &build_width, "level_offsets", &start, &end));
    if (m > LDX_HNSW_MOST_M)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "%s has m=%lld; lakedex reads graphs up to m=%d",
                        file->base.path, (long long)m, LDX_HNSW_MOST_M);
    const uint32_t first = (uint32_t)file->base.count, count = file->storage->sizes[list];
    if (m < 1 || levels < 1 || build_width < 1)
        return damaged(ctx, file, "a graph's parameters are not positive");
    if (count > INT32_MAX - first ||
        (count > 0 && (entry < 0 || entry >= count || start != 0 || end < count ||
                       count > file->index->index_lengths[list])))
        return damaged(ctx, file, "a graph's nodes are not the rows of its list");
    file->choices.m = LDX_MAX(file->choices.m, (uint64_t)m);
    file->choices.levels = (uint64_t)levels;
    file->choices.build_width = (uint64_t)build_width;
    if (count == 0)
        return LDX_OK;
    file->lists[file->base.part_count] = (uint32_t)list;
    file->parts[file->base.part_count++] = (ldx_graph_part){first, count, first + (uint32_t)entry};
    file->base.count += count;
    return LDX_OK;
}

/* An array with a string for each list, which is itself JSON. Stock Lance's empty lists do not have
 * the index's parameters, so they count only where there is no other. */
static ldx_status read_parts(ldx_context *ctx, hnsw_file *file) {
    const size_t lists = file->storage->shape.lists;
    file->base.parts = file->parts =
        ldx_arena_alloc(ctx, &file->model.arena, lists, sizeof *file->parts);
    file->lists = ldx_arena_alloc(ctx, &file->model.arena, lists, sizeof *file->lists);
    if (!file->parts || !file->lists)
        return LDX_NO_MEMORY;
    json_t *texts = NULL;
    ldx_status status = parse_text(
        ctx, file, ldx_options_get(&file->index->index->metadata, LDX_HNSW_METADATA_KEY), &texts);
    for (size_t list = 0; status == LDX_OK && list < lists; list++) {
        const char *text = json_string_value(json_array_get(texts, list));
        if (file->storage->sizes[list] == 0 && (lists > 1 || !text || !*text))
            continue;
        json_t *described = NULL;
        status = parse_text(ctx, file, text, &described);
        if (status == LDX_OK)
            status = add_part(ctx, file, list, described);
        json_decref(described);
    }
    json_decref(texts);
    return status;
}

static ldx_status find_columns(ldx_context *ctx, hnsw_file *file) {
    const ldx_lance_file *index = file->index->index;
    LDX_TRY(ldx_lance_file_find(ctx, index, LDX_HNSW_NODE_COLUMN, &file->node_field));
    LDX_TRY(ldx_lance_file_find(ctx, index, LDX_HNSW_LINK_COLUMN, &file->link_field));
    const ldx_type *links = &index->fields[file->link_field].type;
    if (links->id != LDX_TYPE_LIST || links->children[0].type.id != LDX_TYPE_UINT32)
        return damaged(ctx, file, "its links are not lists of nodes");
    return LDX_OK;
}

static ldx_status load_pq_codes(ldx_context *ctx, hnsw_file *file) {
    const size_t subspaces = file->storage->shape.subspaces;
    file->pq_codes = ldx_arena_alloc(ctx, &file->model.arena, file->base.count, subspaces);
    ldx_buffer scratch = {0};
    ldx_status status = file->pq_codes ? LDX_OK : LDX_NO_MEMORY;
    for (size_t at = 0; status == LDX_OK && at < file->base.part_count; at++)
        status = ldx_lance_ivf_read_rows(
            ctx, file->storage, file->lists[at], 0, file->parts[at].count, NULL,
            file->pq_codes + file->parts[at].first * subspaces, &scratch);
    ldx_buffer_release(&scratch);
    return status;
}

ldx_status ldx_hnsw_open(ldx_context *ctx, const ldx_stored_index *stored, ldx_options *options,
                         ldx_graph_file **opened) {
    hnsw_file *file = LDX_NEW(ctx, hnsw_file);
    *opened = (ldx_graph_file *)file;
    if (!file)
        return LDX_NO_MEMORY;
    LDX_TRY(ldx_lance_ivf_open(ctx, stored->files, LDX_HNSW_FAMILY, &file->storage));
    const ldx_ivf_shape *storage = &file->storage->shape;
    file->index = (const ldx_lance_ivf_file *)file->storage;
    file->base.path = ldx_reader_path(file->index->index->reader);
    if (storage->coding == LDX_IVF_RQ || storage->metric == LDX_METRIC_HAMMING)
        return ldx_fail(
            ctx, LDX_UNSUPPORTED, "%s is an %s, which lakedex does not read", file->base.path,
            storage->coding == LDX_IVF_RQ ? "IVF_HNSW_RQ index" : "HNSW index for hamming");
    LDX_TRY(ldx_ivf_model_init(ctx, storage, &file->model));
    LDX_TRY(ldx_lance_ivf_read_model(ctx, file->storage, &file->model));
    LDX_TRY(find_columns(ctx, file));
    LDX_TRY(read_parts(ctx, file));
    if (storage->coding == LDX_IVF_PQ)
        LDX_TRY(load_pq_codes(ctx, file));
    file->base.shape = (ldx_graph_shape){storage->metric, storage->dimension,
                                         LDX_MAX(2 * file->choices.m + 1, LDX_GRAPH_LEAST_DEGREE)};
    file->base.is_exact = storage->coding == LDX_IVF_FLAT &&
                          (storage->element_bytes > 2 || storage->metric != LDX_METRIC_COSINE);
    file->choices.storage = *storage;
    return file->choices.m > 0 ? ldx_hnsw_describe(ctx, &file->choices, 0, options) : LDX_OK;
}

/* Consecutive nodes of one part, or rows of its graph's upper levels. */
typedef struct run {
    const ldx_graph_part *part;
    size_t list, first, count;
} run;

/* Stock Lance drops a link to a node that the list lacks, which some of its releases wrote. */
static ldx_status copy_links(ldx_context *ctx, const hnsw_file *file, run rows,
                             const ldx_array *lists, uint32_t *links) {
    const int64_t *offsets = ldx_array_offsets(lists);
    const uint32_t *items = LDX_BUFFER_ITEMS(&lists->children->values, const uint32_t);
    for (size_t row = 0; row < rows.count; row++, links += ldx_link_words(&file->base.shape)) {
        if ((size_t)(offsets[row + 1] - offsets[row]) > file->base.shape.degree)
            return damaged(ctx, file, "a node has more links than its graph allows");
        links[0] = 0;
        for (int64_t at = offsets[row]; at < offsets[row + 1]; at++)
            if (items[at] < rows.part->count)
                links[++links[0]] = rows.part->first + items[at];
    }
    return LDX_OK;
}

static ldx_status read_links(ldx_context *ctx, const hnsw_file *file, run rows, uint32_t *links) {
    const ldx_lance_file *index = file->index->index;
    ldx_array lists;
    ldx_status status = ldx_array_init(ctx, &lists, &index->fields[file->link_field].type);
    if (status == LDX_OK)
        status = ldx_lance_file_read(ctx, index, file->link_field,
                                     file->index->index_offsets[rows.list] + rows.first, rows.count,
                                     &lists);
    if (status == LDX_OK)
        status = copy_links(ctx, file, rows, &lists, links);
    ldx_array_release(&lists);
    return status;
}

static void decode_pq(const hnsw_file *file, run rows, float *vectors) {
    const ldx_ivf_shape *shape = &file->model.shape;
    const size_t width = shape->dimension / shape->subspaces;
    const uint8_t *codes = file->pq_codes + (rows.part->first + rows.first) * shape->subspaces;
    for (size_t row = 0; row < rows.count; row++) {
        const float *origin = ldx_ivf_origin(&file->model, rows.list);
        for (size_t subspace = 0; subspace < shape->subspaces; subspace++) {
            const float *word =
                file->model.codebooks + ((subspace << shape->bits) + *codes++) * width;
            for (size_t i = 0; i < width; i++)
                *vectors++ = *origin++ + word[i];
        }
    }
}

/* The codes lie at the start of `vectors`, so they are widened from the end. */
static void decode_sq(const ldx_ivf_model *model, size_t count, float *vectors) {
    const float step = (model->upper[0] - model->lower[0]) / 255,
                start = model->lower[0] + step * ldx_sq_place_in_step(model);
    const uint8_t *codes = (const uint8_t *)vectors;
    for (size_t i = count * model->shape.dimension; i-- > 0;)
        vectors[i] = start + step * (float)codes[i];
}

static ldx_status read_vectors(ldx_context *ctx, const hnsw_file *file, run rows, float *vectors,
                               ldx_buffer *scratch) {
    const ldx_ivf_shape *shape = &file->model.shape;
    if (shape->coding == LDX_IVF_PQ)
        decode_pq(file, rows, vectors);
    else
        LDX_TRY(ldx_lance_ivf_read_rows(ctx, file->storage, rows.list, rows.first, rows.count, NULL,
                                        (uint8_t *)vectors, scratch));
    if (shape->coding == LDX_IVF_SQ)
        decode_sq(&file->model, rows.count, vectors);
    return LDX_OK;
}

static run run_at(const hnsw_file *file, size_t node, size_t most) {
    size_t low = 0, high = file->base.part_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(file->parts[middle].first <= node ? &low : &high) = middle;
    }
    const ldx_graph_part *part = &file->parts[low];
    return (run){part, file->lists[low], node - part->first,
                 LDX_MIN(most, part->first + part->count - node)};
}

ldx_status ldx_hnsw_read(ldx_context *ctx, const ldx_graph_file *base, size_t first, size_t count,
                         const ldx_graph_nodes *nodes, ldx_buffer *scratch) {
    const hnsw_file *file = (const hnsw_file *)base;
    for (size_t done = 0; done < count;) {
        run rows = run_at(file, first + done, count - done);
        if (nodes->ids)
            LDX_TRY(ldx_lance_ivf_read_rows(ctx, file->storage, rows.list, rows.first, rows.count,
                                            nodes->ids + done, NULL, scratch));
        if (nodes->links)
            LDX_TRY(
                read_links(ctx, file, rows, nodes->links + done * ldx_link_words(&base->shape)));
        if (nodes->vectors)
            LDX_TRY(read_vectors(ctx, file, rows, nodes->vectors + done * base->shape.dimension,
                                 scratch));
        done += rows.count;
    }
    return LDX_OK;
}

/* Level 0 must have the nodes in order, and the levels above no others. */
static ldx_status check_rows(ldx_context *ctx, const hnsw_file *file, run rows, uint32_t *links) {
    uint32_t nodes[CHECKED_AT_ONCE];
    LDX_TRY(ldx_lance_file_read_rows(ctx, file->index->index, file->node_field,
                                     file->index->index_offsets[rows.list] + rows.first, rows.count,
                                     sizeof *nodes, nodes));
    for (size_t i = 0, row = rows.first; i < rows.count; i++, row++)
        if (row < rows.part->count ? nodes[i] != row : nodes[i] >= rows.part->count)
            return damaged(ctx, file, "a graph's nodes are not the rows of its list");
    LDX_TRY(read_links(ctx, file, rows, links));
    return ldx_poll(ctx);
}

ldx_status ldx_hnsw_verify(ldx_context *ctx, const ldx_graph_file *base) {
    const hnsw_file *file = (const hnsw_file *)base;
    uint32_t *links = ldx_alloc(ctx, CHECKED_AT_ONCE * ldx_link_words(&base->shape), sizeof *links);
    ldx_status status = links ? LDX_OK : LDX_NO_MEMORY;
    for (size_t at = 0; at < base->part_count; at++) {
        run rows = {&file->parts[at], file->lists[at]};
        const uint64_t total = file->index->index_lengths[rows.list];
        for (; status == LDX_OK && rows.first < total; rows.first += rows.count) {
            rows.count = LDX_MIN(total - rows.first, CHECKED_AT_ONCE);
            status = check_rows(ctx, file, rows, links);
        }
    }
    ldx_free(links);
    return status;
}

void ldx_hnsw_close(ldx_graph_file *base) {
    hnsw_file *file = (hnsw_file *)base;
    if (!file)
        return;
    ldx_lance_ivf_close(file->storage);
    ldx_ivf_model_release(&file->model);
    ldx_free(file);
}
