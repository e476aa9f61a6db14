/* Turns vectors into distinct points of a Euclidean space, links those, and hangs each repeated
 * vector on its first copy. */
#include "base/arena.h"
#include "base/call.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/top_k.h"
#include "index/cluster/outliers.h"
#include "index/graph/linking.h"
#include "index/source.h"

#include <math.h>
#include <string.h>

enum { BLOCK_ROWS = 1024, CENTRE_ROWS = 4096, POINTS_PER_HUB = 32, LEAST_DEGREE_FOR_HUBS = 8 };

#define NO_NODE UINT32_MAX
/* Under dot, how much farther out than the longest vector the shortest is put. */
#define MOST_INVERSION 1e4f

typedef struct linker {
    ldx_points points;
    const float *vectors;
    const uint32_t *rows;
    size_t count;
    uint8_t *records;
    float *centre;
    float longest;
    uint32_t *nodes;      /* of each point */
    uint32_t *next_twins; /* of each node: the next one with its record, or NO_NODE */
    ldx_arena arena;
} linker;

static const float *vector_of(const linker *self, size_t node) {
    return self->vectors + (self->rows ? self->rows[node] : node) * self->points.shape.dimension;
}

static float length_of(const linker *self, size_t node) {
    const float *vector = vector_of(self, node);
    return sqrtf(ldx_kernels()->dot(vector, vector, self->points.shape.dimension));
}

/* Under dot, a vector x lies at x / |x|^2 (Zhou et al., Möbius Transformation for Fast Inner
 * Product Search on Graph, 2019): long vectors, which win most searches, become each other's
 * neighbours. A zero vector has no direction, and would be near to everything, so it is put far
 * out. */
static void place(const linker *self, size_t node, float *point) {
    const ldx_graph_shape *shape = &self->points.shape;
    float length = shape->metric == LDX_METRIC_L2 ? 1 : length_of(self, node), factor = 1;
    if (shape->metric == LDX_METRIC_DOT)
        factor = length > 0 ? fminf(self->longest / length, MOST_INVERSION) / length : 0;
    ldx_kernels()->scale_subtract(vector_of(self, node), factor, NULL, shape->dimension, point);
    if (length == 0)
        point[0] = shape->metric == LDX_METRIC_DOT ? MOST_INVERSION : 4;
}

/* Under dot, points far out count little, since they matter to few searches. */
static void find_inverted_centre(linker *self, float *point) {
    size_t dimension = self->points.shape.dimension;
    for (size_t node = 0; node < self->count; node++)
        self->longest = fmaxf(self->longest, length_of(self, node));
    float total = 0;
    for (size_t node = 0; node < self->count; node += ldx_divide_up(self->count, CENTRE_ROWS)) {
        place(self, node, point);
        float weight = 1 / ldx_kernels()->dot(point, point, dimension);
        total += weight;
        for (size_t i = 0; i < dimension; i++)
            self->centre[i] += (point[i] - self->centre[i]) * (weight / total);
    }
}

static ldx_status find_centre(ldx_context *ctx, linker *self) {
    size_t dimension = self->points.shape.dimension, count = LDX_MIN(self->count, LDX_CENTRE_ROWS);
    self->centre = ldx_arena_alloc(ctx, &self->arena, 1 + count, dimension * sizeof(float));
    if (!self->centre)
        return LDX_NO_MEMORY;
    float *points = self->centre + dimension;
    if (self->points.shape.metric == LDX_METRIC_DOT) {
        find_inverted_centre(self, points);
        return LDX_OK;
    }
    for (size_t at = 0; at < count; at++)
        place(self, at * self->count / count, points + at * dimension);
    ldx_find_centre(points, count, dimension, self->centre);
    return LDX_OK;
}

static ldx_status encode_block(ldx_context *ctx, void *payload, size_t block, size_t worker) {
    (void)worker;
    const linker *self = payload;
    const ldx_code_rows *codes = &self->points.codes;
    float *scratch = ldx_alloc(ctx, 3 * ldx_code_count(codes), sizeof *scratch);
    if (!scratch)
        return LDX_NO_MEMORY;
    for (size_t node = block * BLOCK_ROWS; node < LDX_MIN((block + 1) * BLOCK_ROWS, self->count);
         node++) {
        place(self, node, scratch);
        ldx_code_encode(codes, scratch, self->centre, self->points.shape.dimension, scratch,
                        self->records + node * codes->stride);
    }
    ldx_free(scratch);
    return ldx_poll(ctx);
}

/* Moves the first copy of each record to the front. Equal points would fill each other's links and
 * leave no way out. */
static ldx_status keep_distinct(ldx_context *ctx, linker *self) {
    const ldx_code_rows *codes = &self->points.codes;
    size_t slots = 2 * self->count, key_size = codes->length + sizeof(float),
           *count = &self->points.count;
    uint32_t *table = ldx_alloc(ctx, slots + self->count, sizeof *table);
    if (!table)
        return LDX_NO_MEMORY;
    uint32_t *last_twins = table + slots;
    memset(table, 0xFF, slots * sizeof *table);
    for (uint32_t node = 0; node < self->count; node++) {
        const uint8_t *record = ldx_code_record(codes, node);
        size_t slot = ldx_hash(record, key_size, 0) % slots;
        while (table[slot] != NO_NODE &&
               memcmp(ldx_code_record(codes, table[slot]), record, key_size) != 0)
            slot = (slot + 1) % slots;
        if (table[slot] == NO_NODE) {
            if (*count < node)
                memcpy(self->records + *count * codes->stride, record, codes->stride);
            self->nodes[*count] = node;
            table[slot] = (uint32_t)(*count)++;
        } else {
            self->next_twins[last_twins[table[slot]]] = node;
        }
        last_twins[table[slot]] = node;
        self->next_twins[node] = NO_NODE;
    }
    ldx_free(table);
    return LDX_OK;
}

static ldx_status link_points(ldx_context *ctx, const ldx_points *points, uint32_t *links,
                              uint32_t *entry);

/* Appends far links to near ones, dropping the last near ones to make room. */
static void add_far_links(const uint32_t *far, const uint32_t *point_of, size_t degree,
                          uint32_t *links) {
    size_t near = links[0] = (uint32_t)LDX_MIN(links[0], degree - far[0]);
    for (size_t at = 1; at <= far[0]; at++) {
        size_t known = 1;
        while (known <= near && links[known] != point_of[far[at]])
            known++;
        if (known > near)
            links[++links[0]] = point_of[far[at]];
    }
}

/* Stock DiskANN readers stop after a few rounds of hops, so the first hop must reach everywhere. */
static void widen_entry(const ldx_points *points, const uint32_t *point_of, size_t hubs,
                        uint32_t entry, uint32_t *links) {
    uint32_t far[LDX_GRAPH_MOST_DEGREE + 1] = {0};
    size_t count = LDX_MIN(points->shape.degree * 3 / 4, hubs);
    for (size_t at = 0; at < count; at++)
        if (point_of[at * hubs / count] != entry)
            far[++far[0]] = (uint32_t)(at * hubs / count);
    add_far_links(far, point_of, points->shape.degree,
                  links + entry * ldx_link_words(&points->shape));
}

/* Leaves give short links only. So a sample of the points, the hubs, spend half of their links on a
 * graph of their own, as on HNSW's upper levels, and searches enter through that. */
static ldx_status link_hubs(ldx_context *ctx, ldx_arena *arena, const ldx_points *points,
                            uint32_t *links, uint32_t *entry) {
    ldx_points hubs = *points;
    hubs.count /= POINTS_PER_HUB;
    hubs.shape.degree /= 2;
    hubs.seed = ldx_mix(~points->seed);
    hubs.progress = 0;
    size_t stride = hubs.codes.stride, words = ldx_link_words(&hubs.shape);
    uint8_t *records = ldx_arena_alloc(ctx, arena, hubs.count, stride);
    uint32_t *point_of = ldx_arena_alloc(ctx, arena, hubs.count, sizeof *point_of);
    uint32_t *far = ldx_arena_alloc(ctx, arena, hubs.count, words * sizeof *far);
    if (!records || !point_of || !far)
        return LDX_NO_MEMORY;
    for (size_t hub = 0; hub < hubs.count; hub++) {
        point_of[hub] =
            (uint32_t)(hub * POINTS_PER_HUB + ldx_mix(hubs.seed + hub) % POINTS_PER_HUB);
        memcpy(records + hub * stride, ldx_code_record(&points->codes, point_of[hub]), stride);
    }
    hubs.codes.bytes = records;
    LDX_TRY(link_points(ctx, &hubs, far, entry));
    LDX_TRY(ldx_connect_points(ctx, &hubs, *entry, far));
    *entry = point_of[*entry];
    for (size_t hub = 0; hub < hubs.count; hub++)
        add_far_links(far + hub * words, point_of, points->shape.degree,
                      links + point_of[hub] * ldx_link_words(&points->shape));
    widen_entry(points, point_of, hubs.count, *entry, links);
    return LDX_OK;
}

static uint32_t most_central(const ldx_points *points) {
    uint32_t best = 0;
    for (uint32_t point = 1; point < points->count; point++)
        if (ldx_code_factors_of(&points->codes, point)->square <
            ldx_code_factors_of(&points->codes, best)->square)
            best = point;
    return best;
}

static ldx_status link_points(ldx_context *ctx, const ldx_points *points, uint32_t *links,
                              uint32_t *entry) {
    uint32_t *picks = ldx_alloc_zeroed(ctx, points->count, (LDX_PICK_WORDS + 1) * sizeof *picks);
    if (!picks)
        return LDX_NO_MEMORY;
    uint32_t *order = picks + points->count * LDX_PICK_WORDS;
    ldx_status status = ldx_pick_in_leaves(ctx, points, picks, order);
    if (status == LDX_OK)
        status = ldx_prune_picks(ctx, points, picks, order, links);
    ldx_free(picks);
    LDX_TRY(status);
    if (points->count > LDX_MOST_LEAF_ROWS && points->shape.degree >= LEAST_DEGREE_FOR_HUBS) {
        ldx_arena arena = {0};
        status = link_hubs(ctx, &arena, points, links, entry);
        ldx_arena_release(&arena);
        LDX_TRY(status);
    } else {
        *entry = most_central(points);
    }
    return LDX_OK;
}

/* Twins form a chain in the order of their nodes, each linked to the next two and to the first. The
 * first keeps the point's nearest links and the others its farthest, so that none is lost. */
static void spread_to_twins(const linker *self, uint32_t first, const uint32_t *shared,
                            uint32_t *all_links) {
    const ldx_graph_shape *shape = &self->points.shape;
    for (uint32_t node = first; node != NO_NODE; node = self->next_twins[node]) {
        uint32_t *links = all_links + node * ldx_link_words(shape), count = 0;
        for (uint32_t twin = self->next_twins[node]; twin != NO_NODE && count < 2;
             twin = self->next_twins[twin])
            links[++count] = twin;
        if (node != first)
            links[++count] = first;
        size_t taken = LDX_MIN(shared[0], shape->degree - count);
        for (size_t at = 0; at < taken; at++)
            links[++count] = self->nodes[shared[1 + at + (node == first ? 0 : shared[0] - taken)]];
        links[0] = count;
    }
}

/* Under dot, the longest vectors win most searches. One that is far longer than the rest is near to
 * none of them, so the entry links to them. */
static void link_to_longest(const linker *self, uint32_t entry, uint32_t *links) {
    enum { MOST_LONGEST = LDX_GRAPH_MOST_DEGREE / 8 };
    const ldx_graph_shape *shape = &self->points.shape;
    ldx_hit hits[MOST_LONGEST];
    ldx_top_k longest = {hits, LDX_MAX(shape->degree / 8, 1)};
    for (size_t point = 0; point < self->points.count; point++)
        if (point != entry)
            ldx_top_k_offer(&longest, point, -length_of(self, self->nodes[point]));
    uint32_t far[MOST_LONGEST + 1] = {(uint32_t)longest.count}, points[MOST_LONGEST];
    for (uint32_t at = 0; at < longest.count; at++) {
        far[1 + at] = at;
        points[at] = (uint32_t)hits[at].position;
    }
    add_far_links(far, points, shape->degree, links + entry * ldx_link_words(shape));
}

static ldx_status link_nodes(ldx_context *ctx, linker *self, uint32_t *links, uint32_t *entry) {
    ldx_points *points = &self->points;
    self->records = ldx_arena_alloc_aligned(ctx, &self->arena, self->count, points->codes.stride);
    self->nodes = ldx_arena_alloc(ctx, &self->arena, self->count, 2 * sizeof *self->nodes);
    if (!self->records || !self->nodes)
        return LDX_NO_MEMORY;
    self->next_twins = self->nodes + self->count;
    points->codes.bytes = self->records;
    LDX_TRY(find_centre(ctx, self));
    LDX_TRY(ldx_parallel_for(ctx, ldx_divide_up(self->count, BLOCK_ROWS), encode_block, self));
    LDX_TRY(keep_distinct(ctx, self));
    LDX_TRY(link_points(ctx, points, links, entry));
    if (points->shape.metric == LDX_METRIC_DOT)
        link_to_longest(self, *entry, links);
    LDX_TRY(ldx_connect_points(ctx, points, *entry, links));
    *entry = self->nodes[*entry];
    /* From the end, since a point's nodes lie at or after it. */
    size_t words = ldx_link_words(&points->shape);
    for (size_t point = points->count; points->count < self->count && point-- > 0;) {
        uint32_t shared[LDX_GRAPH_MOST_DEGREE + 1];
        memcpy(shared, links + point * words, words * sizeof *links);
        spread_to_twins(self, self->nodes[point], shared, links);
    }
    return LDX_OK;
}

/* The records, the picks and their reverse, and a few words for nodes, groups and ends. */
size_t ldx_graph_link_bytes(const ldx_graph_shape *shape, size_t count) {
    return ldx_leaf_worker_bytes(shape->dimension) +
           count * (ldx_code_layout(shape->dimension, false).stride +
                    (2 * LDX_PICK_WORDS + 12) * sizeof(uint32_t));
}

ldx_status ldx_graph_link(ldx_context *ctx, const ldx_graph_shape *shape,
                          const ldx_link_input *input, uint32_t *links, uint32_t *entry) {
    size_t count = input->count;
    *entry = 0;
    if (count == 0)
        return ldx_progress_advance(ctx, input->progress);
    size_t held = ldx_graph_link_bytes(shape, count) + ldx_graph_bytes(shape, count);
    size_t workers = LDX_MIN(ldx_scan_workers(ctx, held, ldx_leaf_worker_bytes(shape->dimension)),
                             ldx_divide_up(count, LDX_MOST_LEAF_ROWS));
    ldx_code_rows codes = ldx_code_layout(shape->dimension, false);
    linker self = {{*shape, codes, 0, input->seed, workers, input->progress},
                   input->vectors,
                   input->rows,
                   count};
    ldx_status status = link_nodes(ctx, &self, links, entry);
    ldx_arena_release(&self.arena);
    return status;
}
