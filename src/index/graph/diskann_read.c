/* An open file holds its locators, and reads all else on demand. */
#include "index/graph/diskann.h"

#include "base/cursor.h"
#include "base/memory.h"
#include "simd/kernels.h"

#include <math.h>

ldx_status ldx_diskann_damaged(ldx_context *ctx, const ldx_diskann_file *file, const char *what) {
    return ldx_fail(ctx, LDX_BAD_DATA, "%s is damaged: %s", file->base.path, what);
}

static bool has_valid_choices(const ldx_diskann_header *header) {
    return header->dimension > 0 && header->dimension <= LDX_GRAPH_MOST_DIMENSIONS &&
           header->metric <= LDX_DISKANN_COSINE && header->count <= INT32_MAX &&
           header->entry < header->count && header->degree > 0 &&
           header->degree <= LDX_DISKANN_MOST_DEGREE && header->build_width >= header->degree &&
           isfinite(header->alpha) && header->alpha >= 1 && header->subspaces > 0 &&
           header->subspaces <= header->dimension && (header->bits == 4 || header->bits == 8) &&
           (header->encoding == LDX_DISKANN_F32 || header->encoding == LDX_DISKANN_F16);
}

static ldx_status read_headers(ldx_context *ctx, ldx_diskann_file *file) {
    ldx_diskann_header *header = &file->header;
    LDX_TRY(ldx_reader_read(ctx, file->reader, 0, sizeof *header, header));
    if (header->magic != LDX_DISKANN_MAGIC)
        return ldx_diskann_damaged(ctx, file, "it does not start as a DiskANN index does");
    if (header->version != LDX_DISKANN_VERSION)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "%s has DiskANN format version %" PRIu32 "; lakedex reads version 1",
                        file->base.path, header->version);
    if (!has_valid_choices(header))
        return ldx_diskann_damaged(ctx, file, "its header is outside the format's limits");
    LDX_TRY(ldx_reader_read(ctx, file->reader, header->ids.offset, sizeof file->ids, &file->ids));
    if (file->ids.is_packed != (file->ids.width < 64) || file->ids.width > 64 ||
        file->ids.count != header->count || file->ids.reserved != 0)
        return ldx_diskann_damaged(ctx, file, "its row ids have a bad header");
    ldx_diskann_header implied = *header;
    memset(implied.reserved, 0, sizeof implied.reserved);
    ldx_diskann_lay_out(&implied, file->ids.width, header->pages.length / LDX_DISKANN_PAGE_BYTES);
    if (memcmp((const void *)&implied, (const void *)header, sizeof implied) != 0 ||
        header->file_bytes != ldx_reader_size(file->reader) ||
        header->pages.length > header->file_bytes)
        return ldx_diskann_damaged(ctx, file, "its sections are not those of its header");
    return LDX_OK;
}

ldx_diskann_locator ldx_diskann_locate(const ldx_diskann_file *file, size_t node) {
    const size_t count = file->header.count;
    const uint64_t *bases = LDX_BUFFER_ITEMS(&file->locators, const uint64_t);
    const uint16_t *offsets = (const void *)(bases + ldx_divide_up(count, LDX_DISKANN_BLOCK_NODES));
    return (ldx_diskann_locator){bases[node / LDX_DISKANN_BLOCK_NODES] + offsets[node],
                                 offsets[count + node]};
}

/* Lists lie in order, each in the page of the one before or the next, and after their vectors. */
static ldx_status read_locators(ldx_context *ctx, ldx_diskann_file *file) {
    const ldx_diskann_header *header = &file->header;
    LDX_TRY(ldx_reader_load(ctx, file->reader, header->locators.offset, header->locators.length,
                            &file->locators));
    uint64_t before = 0;
    for (size_t node = 0; node < header->count; node++) {
        ldx_diskann_locator locator = ldx_diskann_locate(file, node);
        if (locator.offset < before || locator.offset >= header->pages.length ||
            locator.offset / LDX_DISKANN_PAGE_BYTES > before / LDX_DISKANN_PAGE_BYTES + 1 ||
            locator.offset % LDX_DISKANN_PAGE_BYTES < ldx_diskann_prefix_bytes(header) ||
            locator.degree % LDX_DISKANN_RAW_LIST > header->degree)
            return ldx_diskann_damaged(ctx, file, "a list's locator is out of place");
        before = locator.offset;
    }
    return LDX_OK;
}

ldx_status ldx_diskann_open(ldx_context *ctx, const ldx_stored_index *stored, ldx_options *options,
                            ldx_graph_file **opened) {
    static const ldx_metric metrics[] = {[LDX_DISKANN_L2] = LDX_METRIC_L2,
                                         [LDX_DISKANN_DOT] = LDX_METRIC_DOT,
                                         [LDX_DISKANN_COSINE] = LDX_METRIC_COSINE};
    ldx_diskann_file *file = LDX_NEW(ctx, ldx_diskann_file);
    *opened = (ldx_graph_file *)file;
    if (!file)
        return LDX_NO_MEMORY;
    if (ldx_file_set_count(stored->files) != 1)
        return ldx_fail(ctx, LDX_BAD_DATA, "a diskann segment has %zu files, not one",
                        ldx_file_set_count(stored->files));
    const ldx_file *entry = ldx_file_set_at(stored->files, 0);
    const ldx_diskann_header *header = &file->header;
    file->base.path = entry->path;
    LDX_TRY(ldx_file_set_open(ctx, stored->files, entry, &file->reader));
    LDX_TRY(read_headers(ctx, file));
    LDX_TRY(read_locators(ctx, file));
    file->part = (ldx_graph_part){0, (uint32_t)header->count, header->entry};
    file->base.shape = (ldx_graph_shape){metrics[header->metric], header->dimension,
                                         LDX_MAX(header->degree, LDX_GRAPH_LEAST_DEGREE)};
    file->base.count = header->count;
    file->base.part_count = 1;
    file->base.parts = &file->part;
    file->base.is_exact = header->encoding == LDX_DISKANN_F32;
    return ldx_diskann_describe(ctx, header, options);
}

static ldx_status read_ids(ldx_context *ctx, const ldx_diskann_file *file, size_t first,
                           size_t count, uint64_t *ids, ldx_buffer *scratch) {
    const size_t width = file->ids.width, skipped = first * width % 8;
    const uint64_t mask = width < 64 ? (UINT64_C(1) << width) - 1 : UINT64_MAX;
    LDX_TRY(ldx_reader_load(ctx, file->reader,
                            file->header.ids.offset + sizeof file->ids + first * width / 8,
                            ldx_divide_up(skipped + count * width, 8), scratch));
    for (size_t i = 0, bit = skipped; i < count; i++, bit += width) {
        uint64_t value = width ? scratch->data[bit / 8] >> bit % 8 : 0;
        for (size_t taken = 8 - bit % 8; taken < width; taken += 8)
            value |= (uint64_t)scratch->data[(bit + taken) / 8] << taken;
        ids[i] = file->ids.base + (value & mask);
    }
    return LDX_OK;
}

static bool decode_list(ldx_cursor list, uint16_t degree, uint64_t node_count, uint32_t *links) {
    links[0] = degree % LDX_DISKANN_RAW_LIST;
    uint64_t node = 0;
    for (size_t i = 1; i <= links[0]; i++) {
        node = degree & LDX_DISKANN_RAW_LIST ? ldx_cursor_le(&list, sizeof(uint32_t))
                                             : node + ldx_cursor_varint(&list);
        if (node >= node_count)
            return false;
        links[i] = (uint32_t)node;
    }
    return !list.failed;
}

static void decode_vector(const ldx_diskann_header *header, const uint8_t *bytes, float *vector) {
    if (header->encoding == LDX_DISKANN_F32) {
        memcpy(vector, bytes, header->vector_bytes);
        return;
    }
    for (size_t first = 0; first < header->dimension; first += LDX_DISKANN_HALVES_AT_ONCE) {
        uint16_t halves[LDX_DISKANN_HALVES_AT_ONCE]; /* in a page they are not aligned */
        size_t count = LDX_MIN(header->dimension - first, LDX_DISKANN_HALVES_AT_ONCE);
        memcpy(halves, bytes + first * sizeof *halves, count * sizeof *halves);
        ldx_kernels()->half_to_float(halves, count, vector + first);
    }
}

static uint64_t page_end(uint64_t offset) {
    return ldx_round_up(offset + 1, LDX_DISKANN_PAGE_BYTES);
}

/* Reads the links, and the vectors if they are interleaved. */
static ldx_status read_pages(ldx_context *ctx, const ldx_diskann_file *file, size_t first,
                             size_t count, const ldx_graph_nodes *nodes, ldx_buffer *scratch) {
    const ldx_diskann_header *header = &file->header;
    const size_t prefix_bytes = ldx_diskann_prefix_bytes(header);
    uint64_t start = ldx_diskann_locate(file, first).offset - prefix_bytes;
    uint64_t last = ldx_diskann_locate(file, first + count - 1).offset;
    uint64_t end = LDX_MIN(page_end(last), last + header->degree * sizeof(uint32_t));
    LDX_TRY(ldx_reader_load(ctx, file->reader, header->pages.offset + start, end - start, scratch));
    for (size_t i = 0; i < count; i++) {
        ldx_diskann_locator locator = ldx_diskann_locate(file, first + i);
        const uint8_t *list = scratch->data + (locator.offset - start);
        size_t room = LDX_MIN(page_end(locator.offset), end) - locator.offset;
        if (nodes->links && !decode_list(ldx_cursor_over(list, room), locator.degree, header->count,
                                         nodes->links + i * ldx_link_words(&file->base.shape)))
            return ldx_diskann_damaged(ctx, file, "a list leaves its page or names no row");
        if (nodes->vectors && prefix_bytes > 0)
            decode_vector(header, list - prefix_bytes, nodes->vectors + i * header->dimension);
    }
    return LDX_OK;
}

ldx_status ldx_diskann_read(ldx_context *ctx, const ldx_graph_file *base, size_t first,
                            size_t count, const ldx_graph_nodes *nodes, ldx_buffer *scratch) {
    const ldx_diskann_file *file = (const ldx_diskann_file *)base;
    const ldx_diskann_header *header = &file->header;
    bool is_compact = ldx_diskann_prefix_bytes(header) == 0;
    if (nodes->ids)
        LDX_TRY(read_ids(ctx, file, first, count, nodes->ids, scratch));
    if (nodes->links || (nodes->vectors && !is_compact))
        LDX_TRY(read_pages(ctx, file, first, count, nodes, scratch));
    if (nodes->vectors && is_compact) {
        LDX_TRY(ldx_reader_load(ctx, file->reader,
                                header->vectors.offset + first * header->vector_bytes,
                                count * header->vector_bytes, scratch));
        for (size_t i = 0; i < count; i++)
            decode_vector(header, scratch->data + i * header->vector_bytes,
                          nodes->vectors + i * header->dimension);
    }
    return LDX_OK;
}

void ldx_diskann_close(ldx_graph_file *base) {
    ldx_diskann_file *file = (ldx_diskann_file *)base;
    if (!file)
        return;
    ldx_reader_close(file->reader);
    ldx_buffer_release(&file->locators);
    ldx_free(file);
}
