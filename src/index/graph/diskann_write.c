/* Everything before the pages is filled in place at the head of the file; the pages and the vectors
 * are streamed. */
#include "index/graph/calibrate.h"
#include "index/graph/diskann.h"

#include "base/call.h"
#include "base/pool.h"
#include "base/random.h"
#include "index/cluster/codebooks.h"
#include "simd/kernels.h"
#include "simd/prefetch.h"

#include <string.h>

#define FILE_NAME "index"

enum { CODED_AT_ONCE = 1024, LOOK_AHEAD = 8 };

typedef struct writing {
    const ldx_graph *graph;
    ldx_diskann_header header;
    ldx_diskann_id_header ids;
    uint32_t *sources; /* the graph's node for each of the file's */
    uint32_t *numbers; /* and the other way */
    const ldx_word_finder *finder;
    ldx_writer *writer;
    uint8_t *head;
    ldx_arena arena;
} writing;

static const uint32_t *links_of(const writing *work, size_t node) {
    return work->graph->links + work->sources[node] * ldx_link_words(&work->graph->shape);
}

static const float *vector_of(const writing *work, size_t node) {
    return work->graph->vectors + (size_t)work->sources[node] * work->header.dimension;
}

static uint64_t id_above_base(const writing *work, size_t node) {
    return work->graph->ids[work->sources[node]] - work->ids.base;
}

/* Breadth first from the entry, which reaches every node, so that neighbours share pages. */
static ldx_status number_nodes(ldx_context *ctx, writing *work) {
    const ldx_graph *graph = work->graph;
    work->sources = ldx_arena_alloc(ctx, &work->arena, graph->count + 1, sizeof(uint32_t));
    work->numbers = ldx_arena_alloc(ctx, &work->arena, graph->count, sizeof(uint32_t));
    if (!work->sources || !work->numbers)
        return LDX_NO_MEMORY;
    memset(work->numbers, 0xFF, graph->count * sizeof(uint32_t));
    work->sources[0] = graph->entry;
    work->numbers[graph->entry] = 0;
    uint32_t found = 1;
    for (size_t node = 0; node < found && found < graph->count; node++) {
        if (node + LOOK_AHEAD < found)
            ldx_prefetch(links_of(work, node + LOOK_AHEAD), graph->shape.degree * sizeof(uint32_t));
        const uint32_t *links = links_of(work, node);
        for (size_t i = 1; i <= links[0]; i++) {
            if (work->numbers[links[i]] == UINT32_MAX) {
                work->sources[found] = links[i];
                work->numbers[links[i]] = found++;
            }
        }
    }
    if (found < graph->count)
        return ldx_fail(ctx, LDX_INVALID, "the graph's entry does not reach all of its rows");
    return LDX_OK;
}

/* Ids are below 2^63, so their span always packs. */
static ldx_diskann_id_header measure_ids(const ldx_graph *graph) {
    uint64_t least = UINT64_MAX, most = 0;
    for (size_t node = 0; node < graph->count; node++) {
        least = LDX_MIN(least, graph->ids[node]);
        most = LDX_MAX(most, graph->ids[node]);
    }
    uint32_t width = most > least ? 64 - (uint32_t)__builtin_clzll(most - least) : 0;
    return (ldx_diskann_id_header){true, width, graph->count, least};
}

static void put_ids(const writing *work) {
    uint8_t *bytes = work->head + work->header.ids.offset;
    memcpy(bytes, &work->ids, sizeof work->ids);
    bytes += sizeof work->ids;
    for (size_t node = 0, bit = 0; node < work->graph->count; node++, bit += work->ids.width) {
        uint64_t value = id_above_base(work, node);
        uint8_t *byte = bytes + bit / 8;
        *byte |= (uint8_t)(value << bit % 8);
        for (value >>= 8 - bit % 8; value; value >>= 8)
            *++byte = (uint8_t)value;
    }
}

/* The nodes in order of id, by a radix sort. */
static ldx_status put_id_order(ldx_context *ctx, writing *work) {
    enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };
    const size_t count = work->graph->count;
    uint32_t *order = ldx_arena_alloc(ctx, &work->arena, 2 * count, sizeof *order);
    if (!order)
        return LDX_NO_MEMORY;
    uint32_t *sorted = order + count;
    memcpy(order, work->numbers, count * sizeof *order);
    for (size_t shift = 0; shift < work->ids.width; shift += DIGIT_BITS) {
        uint32_t starts[DIGITS + 1] = {0}, *before = order;
        for (size_t node = 0; node < count; node++)
            starts[(id_above_base(work, node) >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            sorted[starts[(id_above_base(work, order[i]) >> shift) % DIGITS]++] = order[i];
        order = sorted;
        sorted = before;
    }
    memcpy(work->head + work->header.id_order.offset, order, count * sizeof *order);
    return LDX_OK;
}

/* Every `step`th vector, going round as often as it takes. */
typedef struct spaced_rows {
    const ldx_graph *graph;
    uint64_t first, step;
} spaced_rows;

static const float *spaced_row(const spaced_rows *rows, size_t row) {
    const ldx_graph *graph = rows->graph;
    return graph->vectors +
           (rows->first + row * rows->step) % graph->count * graph->shape.dimension;
}

static void read_spaced(const void *rows, size_t row, size_t first, size_t count, float *values) {
    ldx_prefetch_line(spaced_row(rows, row + 2 * LOOK_AHEAD) + first);
    memcpy(values, spaced_row(rows, row) + first, count * sizeof *values);
}

static ldx_status put_codebooks(ldx_context *ctx, writing *work) {
    const ldx_diskann_header *header = &work->header;
    ldx_diskann_codebook_header described = ldx_diskann_codebook_header_of(header);
    uint8_t *section = work->head + header->codebooks.offset;
    memcpy(section, &described, sizeof described);
    uint32_t *starts = (void *)(section + sizeof described);
    for (size_t subspace = 0; subspace <= header->subspaces; subspace++)
        starts[subspace] =
            (uint32_t)ldx_subspace_start(header->dimension, header->subspaces, subspace);
    ldx_codebooks codebooks = {header->dimension, header->subspaces, described.words,
                               (void *)(starts + described.start_count)};
    spaced_rows rows = {work->graph, 0, ldx_spreading_step(header->count)};
    LDX_TRY(ldx_codebooks_train(ctx, (ldx_float_rows){header->count, read_spaced, &rows},
                                header->seed, codebooks));
    work->finder = ldx_word_finder_new(ctx, &work->arena, codebooks);
    return work->finder ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status put_some_codes(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const writing *work = payload;
    const ldx_diskann_header *header = &work->header;
    const size_t first = item * CODED_AT_ONCE, subspaces = header->subspaces;
    const size_t count = LDX_MIN(header->count - first, CODED_AT_ONCE);
    spaced_rows rows = {work->graph, first, 1};
    ldx_buffer codes = {0};
    ldx_status status = ldx_buffer_resize(ctx, &codes, count * subspaces);
    if (status == LDX_OK)
        status = ldx_find_words(ctx, work->finder, (ldx_float_rows){count, read_spaced, &rows},
                                codes.data);
    for (size_t row = 0; status == LDX_OK && row < count; row++) {
        const uint8_t *words = codes.data + row * subspaces;
        uint8_t *packed = work->head + header->codes.offset +
                          work->numbers[first + row] * ldx_diskann_code_bytes(header);
        if (header->bits == 8)
            memcpy(packed, words, subspaces);
        for (size_t i = 0; header->bits == 4 && i < subspaces; i++)
            packed[i / 2] |= (uint8_t)(words[i] << i % 2 * 4);
    }
    ldx_buffer_release(&codes);
    return status;
}

size_t ldx_diskann_encode_list(const uint32_t *nodes, size_t count, uint8_t *bytes,
                               uint16_t *degree) {
    uint8_t *end = bytes;
    for (size_t i = 0; i < count; i++)
        end = ldx_write_varint(end, nodes[i] - (i ? nodes[i - 1] : 0));
    *degree = (uint16_t)count;
    if (count == 0 || (size_t)(end - bytes) < count * sizeof *nodes)
        return (size_t)(end - bytes);
    *degree |= LDX_DISKANN_RAW_LIST;
    memcpy(bytes, nodes, count * sizeof *nodes);
    return count * sizeof *nodes;
}

/* Lists are short and their nodes distinct, so counting the lesser ones beats a sort's branches. */
static size_t sorted_neighbours(const writing *work, size_t node, uint32_t *sorted) {
    typedef int32_t four __attribute__((vector_size(16)));
    const uint32_t *links = links_of(work, node);
    const size_t count = links[0], groups = ldx_divide_up(count, 4);
    four numbers[LDX_GRAPH_MOST_DEGREE / 4];
    for (size_t i = 0; i < 4 * groups; i++)
        numbers[i / 4][i % 4] = i < count ? (int32_t)work->numbers[links[1 + i]] : INT32_MAX;
    for (size_t i = 0; i < count; i++) {
        int32_t number = numbers[i / 4][i % 4];
        four lesser = {0};
        for (size_t group = 0; group < groups; group++)
            lesser -= numbers[group] < number;
        sorted[lesser[0] + lesser[1] + lesser[2] + lesser[3]] = (uint32_t)number;
    }
    return count;
}

static void put_locator(const writing *work, size_t node, ldx_diskann_locator locator) {
    const size_t count = work->header.count;
    uint8_t *bases = work->head + work->header.locators.offset;
    uint8_t *base = bases + node / LDX_DISKANN_BLOCK_NODES * sizeof(uint64_t);
    uint8_t *offsets = bases + ldx_divide_up(count, LDX_DISKANN_BLOCK_NODES) * sizeof(uint64_t);
    uint64_t block_start;
    if (node % LDX_DISKANN_BLOCK_NODES == 0)
        memcpy(base, &locator.offset, sizeof locator.offset);
    memcpy(&block_start, base, sizeof block_start);
    uint16_t offset = (uint16_t)(locator.offset - block_start);
    memcpy(offsets + node * sizeof offset, &offset, sizeof offset);
    memcpy(offsets + (count + node) * sizeof offset, &locator.degree, sizeof locator.degree);
}

static ldx_status append_vector(ldx_context *ctx, const writing *work, size_t node) {
    const ldx_diskann_header *header = &work->header;
    if (node + LOOK_AHEAD < header->count)
        ldx_prefetch(vector_of(work, node + LOOK_AHEAD), header->dimension * sizeof(float));
    if (header->encoding == LDX_DISKANN_F32)
        return ldx_writer_append(ctx, work->writer, vector_of(work, node), header->vector_bytes);
    float factor = ldx_factor_for_halves(vector_of(work, node), header->dimension);
    for (size_t first = 0; first < header->dimension; first += LDX_DISKANN_HALVES_AT_ONCE) {
        float fitted[LDX_DISKANN_HALVES_AT_ONCE];
        uint16_t halves[LDX_DISKANN_HALVES_AT_ONCE];
        size_t count = LDX_MIN(header->dimension - first, LDX_DISKANN_HALVES_AT_ONCE);
        ldx_kernels()->scale_subtract(vector_of(work, node) + first, factor, NULL, count, fitted);
        ldx_kernels()->float_to_half(fitted, count, halves);
        LDX_TRY(ldx_writer_append(ctx, work->writer, halves, count * sizeof *halves));
    }
    return LDX_OK;
}

static size_t room_in_page(const writing *work) {
    return LDX_DISKANN_PAGE_BYTES - ldx_writer_size(work->writer) % LDX_DISKANN_PAGE_BYTES;
}

static ldx_status end_page(ldx_context *ctx, const writing *work) {
    static const uint8_t zeros[LDX_DISKANN_PAGE_BYTES];
    LDX_TRY(ldx_poll(ctx));
    return ldx_writer_append(ctx, work->writer, zeros, room_in_page(work));
}

static ldx_status append_pages(ldx_context *ctx, const writing *work) {
    const size_t prefix_bytes = ldx_diskann_prefix_bytes(&work->header);
    ldx_diskann_locator locator = {0};
    for (size_t node = 0; node < work->header.count; node++) {
        uint32_t neighbours[LDX_GRAPH_MOST_DEGREE];
        uint8_t list[LDX_GRAPH_MOST_DEGREE * LDX_VARINT_BYTES];
        if (node + LOOK_AHEAD < work->header.count)
            ldx_prefetch(links_of(work, node + LOOK_AHEAD), work->header.degree * sizeof(uint32_t));
        size_t size = ldx_diskann_encode_list(neighbours, sorted_neighbours(work, node, neighbours),
                                              list, &locator.degree);
        /* Even an empty list must start inside its page. */
        if (prefix_bytes + LDX_MAX(size, 1) > room_in_page(work))
            LDX_TRY(end_page(ctx, work));
        if (prefix_bytes > 0)
            LDX_TRY(append_vector(ctx, work, node));
        locator.offset = ldx_writer_size(work->writer) - work->header.pages.offset;
        put_locator(work, node, locator);
        LDX_TRY(ldx_writer_append(ctx, work->writer, list, size));
    }
    bool is_full = room_in_page(work) == LDX_DISKANN_PAGE_BYTES && locator.degree > 0;
    return is_full ? LDX_OK : end_page(ctx, work);
}

static ldx_status write_file(ldx_context *ctx, writing *work, ldx_file_set *files) {
    ldx_diskann_header *header = &work->header;
    header->count = work->graph->count;
    work->ids = measure_ids(work->graph);
    ldx_diskann_lay_out(header, work->ids.width, 0);
    LDX_TRY(number_nodes(ctx, work));
    LDX_TRY(ldx_file_set_create(ctx, files, FILE_NAME, &work->writer));
    LDX_TRY(ldx_writer_reserve_head(ctx, work->writer, header->pages.offset, &work->head));
    LDX_TRY(put_codebooks(ctx, work));
    put_ids(work);
    LDX_TRY(
        ldx_parallel_for(ctx, ldx_divide_up(header->count, CODED_AT_ONCE), put_some_codes, work));
    LDX_TRY(put_id_order(ctx, work));
    LDX_TRY(append_pages(ctx, work));
    ldx_diskann_lay_out(header, work->ids.width,
                        (ldx_writer_size(work->writer) - header->pages.offset) /
                            LDX_DISKANN_PAGE_BYTES);
    for (size_t node = 0; header->vectors.length > 0 && node < header->count; node++)
        LDX_TRY(append_vector(ctx, work, node));
    memcpy(work->head, header, sizeof *header);
    return ldx_file_set_finish(ctx, files, work->writer, (ldx_file){.name = FILE_NAME});
}

ldx_status ldx_diskann_write(ldx_context *ctx, const ldx_index_spec *spec, const ldx_graph *graph,
                             ldx_graph_rounding rounding, ldx_new_index *output) {
    (void)rounding;
    writing work = {.graph = graph};
    LDX_TRY(ldx_diskann_choose(ctx, spec, &(ldx_graph_shape){0}, &work.header));
    ldx_status status = write_file(ctx, &work, output->files);
    ldx_writer_close(work.writer);
    ldx_arena_release(&work.arena);
    return status;
}
