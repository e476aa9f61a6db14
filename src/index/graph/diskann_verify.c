/* What stock readers check and lakedex's search does not use: the codebooks, the codes, the order
 * of ids, and that pages are in their one allowed form. */
#include "index/graph/diskann.h"

#include "base/call.h"
#include "simd/kernels.h"

#include <string.h>

enum { NODES_AT_ONCE = 4096 };

typedef struct checking {
    const ldx_diskann_file *file;
    ldx_buffer section, ids, scratch;
} checking;

static ldx_status check_codebooks(ldx_context *ctx, checking *work) {
    const ldx_diskann_header *header = &work->file->header;
    ldx_diskann_codebook_header implied = ldx_diskann_codebook_header_of(header);
    LDX_TRY(ldx_reader_load(ctx, work->file->reader, header->codebooks.offset,
                            header->codebooks.length, &work->section));
    const uint32_t *starts = (const void *)(work->section.data + sizeof implied);
    bool is_sound = memcmp(work->section.data, &implied, sizeof implied) == 0 && starts[0] == 0 &&
                    starts[header->subspaces] == header->dimension &&
                    ldx_kernels()->all_finite((const void *)(starts + implied.start_count),
                                              (size_t)header->dimension * implied.words);
    for (size_t subspace = 0; is_sound && subspace < header->subspaces; subspace++)
        is_sound = starts[subspace] < starts[subspace + 1];
    return is_sound ? LDX_OK : ldx_diskann_damaged(ctx, work->file, "its codebooks are not whole");
}

/* Every code names a word, so only the spare half of a last byte can be wrong. */
static ldx_status check_codes(ldx_context *ctx, checking *work, size_t first, size_t count) {
    const ldx_diskann_header *header = &work->file->header;
    const size_t code_bytes = ldx_diskann_code_bytes(header);
    if (header->subspaces * header->bits % 8 == 0)
        return LDX_OK;
    LDX_TRY(ldx_reader_load(ctx, work->file->reader, header->codes.offset + first * code_bytes,
                            count * code_bytes, &work->section));
    for (size_t end = code_bytes; end <= work->section.size; end += code_bytes)
        if (work->section.data[end - 1] >> 4)
            return ldx_diskann_damaged(ctx, work->file, "a code has bits to spare that are set");
    return LDX_OK;
}

static ldx_status check_id_order(ldx_context *ctx, checking *work) {
    const ldx_diskann_header *header = &work->file->header;
    LDX_TRY(ldx_buffer_resize(ctx, &work->ids, header->count * sizeof(uint64_t)));
    uint64_t *ids = LDX_BUFFER_ITEMS(&work->ids, uint64_t);
    LDX_TRY(ldx_diskann_read(ctx, &work->file->base, 0, header->count,
                             &(ldx_graph_nodes){.ids = ids}, &work->section));
    LDX_TRY(ldx_reader_load(ctx, work->file->reader, header->id_order.offset,
                            header->id_order.length, &work->section));
    const uint32_t *order = LDX_BUFFER_ITEMS(&work->section, const uint32_t);
    for (size_t i = 0; i < header->count; i++)
        if (order[i] >= header->count || (i > 0 && ids[order[i - 1]] >= ids[order[i]]))
            return ldx_diskann_damaged(ctx, work->file, "its table of row ids is out of order");
    return LDX_OK;
}

static bool has_rising_strangers(const uint32_t *links, size_t node) {
    for (size_t i = 1; i <= links[0]; i++)
        if (links[i] == node || (i > 1 && links[i] <= links[i - 1]))
            return false;
    return true;
}

/* Encodes the page's lists again and compares. Moves `node` on to the next page's first. */
static ldx_status check_page(ldx_context *ctx, checking *work, uint64_t start, size_t *node) {
    const ldx_diskann_file *file = work->file;
    const size_t prefix_bytes = ldx_diskann_prefix_bytes(&file->header), first = *node;
    while (*node < file->header.count &&
           ldx_diskann_locate(file, *node).offset < start + LDX_DISKANN_PAGE_BYTES)
        ++*node;
    if (*node == first)
        return ldx_diskann_damaged(ctx, file, "a page has no lists");
    const size_t words = ldx_link_words(&file->base.shape);
    uint8_t page[LDX_DISKANN_PAGE_BYTES], list[LDX_GRAPH_MOST_DEGREE * LDX_VARINT_BYTES];
    LDX_TRY(ldx_buffer_resize(ctx, &work->section, (*node - first) * words * sizeof(uint32_t)));
    uint32_t *links = LDX_BUFFER_ITEMS(&work->section, uint32_t);
    LDX_TRY(ldx_diskann_read(ctx, &file->base, first, *node - first,
                             &(ldx_graph_nodes){.links = links}, &work->scratch));
    LDX_TRY(
        ldx_reader_read(ctx, file->reader, file->header.pages.offset + start, sizeof page, page));
    size_t used = 0;
    for (size_t at = first; at < *node; at++, links += words) {
        ldx_diskann_locator locator = ldx_diskann_locate(file, at);
        uint16_t degree;
        size_t size = ldx_diskann_encode_list(links + 1, links[0], list, &degree);
        used += prefix_bytes;
        if (!has_rising_strangers(links, at) || locator.offset != start + used ||
            locator.degree != degree || used + size > sizeof page ||
            memcmp(page + used, list, size) != 0)
            return ldx_diskann_damaged(ctx, file, "a list is not in its canonical form");
        used += size;
    }
    while (used < sizeof page && page[used] == 0)
        used++;
    return used < sizeof page ? ldx_diskann_damaged(ctx, file, "a page does not end in zeros")
                              : ldx_poll(ctx);
}

static ldx_status check_file(ldx_context *ctx, checking *work) {
    const ldx_diskann_header *header = &work->file->header;
    LDX_TRY(check_codebooks(ctx, work));
    for (size_t first = 0; first < header->count; first += NODES_AT_ONCE)
        LDX_TRY(check_codes(ctx, work, first, LDX_MIN(header->count - first, NODES_AT_ONCE)));
    LDX_TRY(check_id_order(ctx, work));
    size_t node = 0;
    for (uint64_t start = 0; start < header->pages.length; start += LDX_DISKANN_PAGE_BYTES)
        LDX_TRY(check_page(ctx, work, start, &node));
    return LDX_OK;
}

ldx_status ldx_diskann_verify(ldx_context *ctx, const ldx_graph_file *file) {
    checking work = {(const ldx_diskann_file *)file};
    ldx_status status = check_file(ctx, &work);
    ldx_buffer_release(&work.section);
    ldx_buffer_release(&work.ids);
    ldx_buffer_release(&work.scratch);
    return status;
}
