/* Paimon's DiskANN file, version 1, as README.md lays it out. diskann.c has its header
 * and options, diskann_write.c and diskann_read.c its sections, and diskann_verify.c the rules that
 * only stock readers insist on. */
#ifndef LDX_INDEX_GRAPH_DISKANN_H
#define LDX_INDEX_GRAPH_DISKANN_H

#include "index/graph/codec.h"

enum {
    LDX_DISKANN_MAGIC = 0x4E4E4144,
    LDX_DISKANN_VERSION = 1,
    LDX_DISKANN_STOCK_DIMENSIONS = 1024, /* the most that stock readers take */
    LDX_DISKANN_HALVES_AT_ONCE = 1024,
    LDX_DISKANN_MOST_DEGREE = 1023,
    LDX_DISKANN_PAGE_BYTES = 4096,
    LDX_DISKANN_BLOCK_NODES = 16,  /* that share a base in the locators */
    LDX_DISKANN_RAW_LIST = 1 << 15 /* beside a degree: the list is not varints */
};

enum { LDX_DISKANN_COMPACT = 1 << 1, LDX_DISKANN_INTERLEAVED = 1 << 5 };
enum { LDX_DISKANN_F32 = 1, LDX_DISKANN_F16 };
enum { LDX_DISKANN_L2, LDX_DISKANN_DOT, LDX_DISKANN_COSINE };

typedef struct ldx_diskann_section {
    uint64_t offset, length;
} ldx_diskann_section;

/* The next three structs are the file's bytes. */
typedef struct ldx_diskann_header {
    uint32_t magic, version, header_bytes, flags;
    uint32_t dimension, metric;
    uint64_t count;
    uint32_t entry, degree, build_width;
    float alpha;
    uint64_t seed;
    uint32_t subspaces, bits;
    uint32_t page_bytes, locator_bytes, locator_encoding;
    uint32_t encoding, vector_bytes, section_count;
    uint64_t file_bytes;
    ldx_diskann_section codebooks, ids, codes, id_order, locators, pages, vectors;
    uint8_t reserved[48];
} ldx_diskann_header;

typedef struct ldx_diskann_codebook_header {
    uint32_t magic, version, dimension, subspaces, bits, words, start_count, reserved;
} ldx_diskann_codebook_header;

typedef struct ldx_diskann_id_header {
    uint32_t is_packed, width; /* in bits */
    uint64_t count, base, reserved;
} ldx_diskann_id_header;

/* Sets the choices of the header that `spec` makes, and the degree and alpha of `shape`. */
LDX_MUST_USE ldx_status ldx_diskann_choose(ldx_context *ctx, const ldx_index_spec *spec,
                                           ldx_graph_shape *shape, ldx_diskann_header *header);
LDX_MUST_USE ldx_status ldx_diskann_describe(ldx_context *ctx, const ldx_diskann_header *header,
                                             ldx_options *options);
/* Sets the constants, and all that follows from the choices, the count and the arguments. */
void ldx_diskann_lay_out(ldx_diskann_header *header, size_t id_width, uint64_t page_count);
ldx_diskann_codebook_header ldx_diskann_codebook_header_of(const ldx_diskann_header *header);

static inline size_t ldx_diskann_code_bytes(const ldx_diskann_header *header) {
    return ldx_divide_up((size_t)header->subspaces * header->bits, 8);
}

/* What precedes each list in the pages. */
static inline size_t ldx_diskann_prefix_bytes(const ldx_diskann_header *header) {
    return header->flags & LDX_DISKANN_INTERLEAVED ? header->vector_bytes : 0;
}

/* Where a node's list starts within the pages, and its degree with LDX_DISKANN_RAW_LIST. */
typedef struct ldx_diskann_locator {
    uint64_t offset;
    uint16_t degree;
} ldx_diskann_locator;

/* Writes a list of rising nodes in its one allowed form, and returns its size. `bytes` has room for
 * LDX_VARINT_BYTES a node. */
size_t ldx_diskann_encode_list(const uint32_t *nodes, size_t count, uint8_t *bytes,
                               uint16_t *degree);
LDX_MUST_USE ldx_status ldx_diskann_write(ldx_context *ctx, const ldx_index_spec *spec,
                                          const ldx_graph *graph, ldx_graph_rounding rounding,
                                          ldx_new_index *output);

typedef struct ldx_diskann_file {
    ldx_graph_file base;
    ldx_graph_part part;
    ldx_reader *reader;
    ldx_diskann_header header;
    ldx_diskann_id_header ids;
    ldx_buffer locators;
} ldx_diskann_file;

ldx_status ldx_diskann_damaged(ldx_context *ctx, const ldx_diskann_file *file, const char *what);
ldx_diskann_locator ldx_diskann_locate(const ldx_diskann_file *file, size_t node);

LDX_MUST_USE ldx_status ldx_diskann_open(ldx_context *ctx, const ldx_stored_index *stored,
                                         ldx_options *options, ldx_graph_file **file);
LDX_MUST_USE ldx_status ldx_diskann_read(ldx_context *ctx, const ldx_graph_file *file, size_t first,
                                         size_t count, const ldx_graph_nodes *nodes,
                                         ldx_buffer *scratch);
LDX_MUST_USE ldx_status ldx_diskann_verify(ldx_context *ctx, const ldx_graph_file *file);
void ldx_diskann_close(ldx_graph_file *base);

#endif
