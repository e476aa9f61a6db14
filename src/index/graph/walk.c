#include "index/graph/walk.h"

#include "base/call.h"
#include "index/cluster/sample.h"
#include "index/cluster/select.h"
#include "index/exact.h"

#include <float.h>
#include <string.h>

enum {
    EXPANDED = 1,
    SCAN_BATCH = 64,
    WEIGHT_ZERO = 128,
    NODES_PER_TRAIL_ENTRY = 256,
    FETCHED_AHEAD_BYTES = 4096,
    FIRST_LOG_BYTES = 8192
};

/* How many standard errors of its estimate a node may lie beyond the limit and still be rescored.
 */
#define WALK_DOUBT 2.5f
#define SCAN_DOUBT 6.0f

ldx_status ldx_walker_init(ldx_context *ctx, ldx_nodes *nodes, const ldx_rowset *filter,
                           bool skips_rows, bool may_widen, ldx_walker *walker) {
    ldx_arena *arena = &walker->arena;
    size_t codes = ldx_code_count(&nodes->layout);
    size_t batch = LDX_MAX(nodes->file->shape.degree, LDX_NODE_SEEDS + 1);
    walker->nodes = nodes;
    walker->filter = filter;
    walker->skips_rows = skips_rows;
    walker->may_widen = may_widen;
    for (size_t column = 0; column < LDX_NODE_COLUMNS; column++) {
        walker->whole[column] = nodes->whole[column];
        if (!walker->whole[column] &&
            !(walker->rooms[column] = ldx_arena_alloc(
                  ctx, arena, column == LDX_NODE_CODES ? batch : 1, nodes->widths[column])))
            return LDX_NO_MEMORY;
    }
    walker->visited = ldx_arena_alloc(ctx, arena, nodes->file->count / 64 + 1, sizeof(uint64_t));
    walker->trail_room = nodes->file->count / NODES_PER_TRAIL_ENTRY;
    walker->trail = ldx_arena_alloc(ctx, arena, walker->trail_room + 1, sizeof(uint32_t));
    walker->query.weights = ldx_arena_alloc_aligned(ctx, arena, codes, 1);
    walker->floats = ldx_arena_alloc(ctx, arena, codes, sizeof(float));
    uint32_t *counting = ldx_arena_alloc(ctx, arena, batch, sizeof *counting);
    if (!walker->visited || !walker->trail || !walker->query.weights || !walker->floats ||
        !counting)
        return LDX_NO_MEMORY;
    for (uint32_t at = 0; at < batch; at++)
        counting[at] = at;
    const uint8_t *records = walker->whole[LDX_NODE_CODES];
    walker->codes = nodes->layout;
    walker->codes.bytes = records ? records : walker->rooms[LDX_NODE_CODES];
    walker->rows = records ? walker->batch : counting;
    return LDX_OK;
}

void ldx_walker_release(ldx_walker *walker) {
    ldx_node_scratch_release(&walker->scratch);
    ldx_buffer_release(&walker->beam_storage);
    ldx_buffer_release(&walker->log.nodes);
    ldx_buffer_release(&walker->log.estimates);
    ldx_buffer_release(&walker->log.steps);
    ldx_buffer_release(&walker->log.places);
    ldx_buffer_release(&walker->log.leaders);
    ldx_arena_release(&walker->arena);
}

/* Cosine distance is half the squared distance between unit vectors. */
void ldx_walker_set_query(ldx_walker *walker, const float *vector) {
    const ldx_kernel_table *kernels = ldx_kernels();
    const ldx_graph_shape *shape = &walker->nodes->file->shape;
    const float *centre = walker->nodes->centre;
    ldx_graph_query *query = &walker->query;
    bool is_dot = shape->metric == LDX_METRIC_DOT, is_cosine = shape->metric == LDX_METRIC_COSINE;
    float *values = walker->floats;
    bool is_zero = is_cosine && !ldx_normalise(vector, shape->dimension, values);
    float step = kernels->scale_subtract(is_cosine ? values : vector, 1, is_dot ? NULL : centre,
                                         shape->dimension, values) /
                 (WEIGHT_ZERO - 1);
    uint8_t *bytes = (uint8_t *)query->weights;
    kernels->to_bytes(values, shape->dimension, step >= FLT_MIN ? 1 / step : 0, WEIGHT_ZERO + 0.5f,
                      UINT8_MAX, bytes);
    int32_t sum = 0, squares = 0;
    for (size_t i = 0; i < shape->dimension; i++) {
        int32_t weight = bytes[i] - WEIGHT_ZERO;
        bytes[i] = (uint8_t)weight;
        sum += weight;
        squares += weight * weight;
    }
    query->vector = vector;
    query->zeros = sum * ldx_code_zero(&walker->codes);
    query->square = step * step * (float)squares;
    query->error = step * step * (float)shape->dimension / 12;
    query->square_weight = is_dot ? 0 : is_cosine ? 0.5f : 1;
    query->product_weight = is_dot || is_cosine ? -step : -2 * step;
    query->base = is_dot ? -kernels->dot(vector, centre, shape->dimension)
                         : query->square_weight * (query->square - query->error + is_zero);
}

/* A node's value, which lasts until the next of its column is asked for. */
static inline ldx_status value_of(ldx_context *ctx, ldx_walker *walker, ldx_node_column column,
                                  uint32_t node, const void **value) {
    if (walker->whole[column]) {
        *value = walker->whole[column] + node * walker->nodes->widths[column];
        return LDX_OK;
    }
    *value = walker->rooms[column];
    return ldx_nodes_fetch(ctx, walker->nodes, column, node, 1, walker->rooms[column],
                           &walker->scratch);
}

static inline void prefetch(const ldx_walker *walker, ldx_node_column column, uint32_t node) {
    size_t width = walker->nodes->widths[column];
    if (walker->whole[column])
        ldx_prefetch(walker->whole[column] + node * width, width);
}

static ldx_status fetch_codes(ldx_context *ctx, ldx_walker *walker, size_t count) {
    for (size_t at = 0, run; at < count; at += run) {
        for (run = 1; at + run < count && walker->batch[at + run] == walker->batch[at] + run;)
            run++;
        LDX_TRY(ldx_nodes_fetch(ctx, walker->nodes, LDX_NODE_CODES, walker->batch[at], run,
                                walker->rooms[LDX_NODE_CODES] + at * walker->codes.stride,
                                &walker->scratch));
    }
    return LDX_OK;
}

static ldx_status fetch_batch(ldx_context *ctx, ldx_walker *walker, size_t count) {
    if (!walker->whole[LDX_NODE_CODES])
        return fetch_codes(ctx, walker, count);
    ldx_code_prefetch(&walker->codes, walker->batch, count);
    return LDX_OK;
}

static void estimate_fetched(ldx_walker *walker, size_t count) {
    const ldx_graph_query query = walker->query;
    int32_t dots[LDX_WALK_BATCH];
    ldx_kernels()->code_dots(&walker->codes, walker->rows, count, query.weights, dots);
    for (size_t at = 0; at < count; at++) {
        const ldx_code_factors *row = ldx_code_factors_of(&walker->codes, walker->rows[at]);
        walker->estimates[at] = query.base + query.square_weight * (row->square - row->error) +
                                query.product_weight * row->scale * (float)(dots[at] - query.zeros);
    }
    walker->scored += count;
}

/* Fills the estimates of the batch. */
static ldx_status estimate(ldx_context *ctx, ldx_walker *walker, size_t count) {
    LDX_TRY(fetch_batch(ctx, walker, count));
    estimate_fetched(walker, count);
    return LDX_OK;
}

static uint64_t beam_entry(float estimate, uint32_t node) {
    uint32_t bits;
    memcpy(&bits, &estimate, sizeof bits);
    bits ^= (0 - (bits >> 31)) | 0x80000000u;
    return (uint64_t)bits << 32 | node << 1;
}

static inline ldx_status may_return(ldx_context *ctx, ldx_walker *walker, uint64_t entry,
                                    bool *passes) {
    *passes = true;
    if (!walker->skips_rows)
        return LDX_OK;
    const void *position;
    LDX_TRY(value_of(ctx, walker, LDX_NODE_POSITIONS, ldx_beam_node(entry), &position));
    *passes = ldx_position_passes(walker->filter, *(const uint64_t *)position);
    return LDX_OK;
}

ldx_status ldx_walk_may_return(ldx_context *ctx, ldx_walker *walker, uint64_t entry, bool *passes) {
    return may_return(ctx, walker, entry, passes);
}

/* Nodes that may not be returned stay in the beam as stepping stones, and do not count towards its
 * width. So a filter widens the walk just as far as it must, wherever its rows lie. */
static ldx_status admit(ldx_context *ctx, ldx_walker *walker, uint64_t entry) {
    uint64_t *beam = walker->beam;
    size_t place = ldx_kernels()->insert_key(beam, walker->size++, entry);
    if (place <= walker->cursor + 1)
        prefetch(walker, LDX_NODE_LINKS, ldx_beam_node(entry));
    walker->cursor = LDX_MIN(walker->cursor, place);
    bool passes;
    LDX_TRY(may_return(ctx, walker, entry, &passes));
    walker->matches += passes;
    if (walker->matches > walker->width) {
        walker->matches--;
        walker->size--;
    }
    for (; walker->matches == walker->width; walker->size--) {
        LDX_TRY(may_return(ctx, walker, beam[walker->size - 1], &passes));
        if (passes)
            break;
    }
    return LDX_OK;
}

static uint64_t beam_limit(const ldx_walker *walker) {
    return walker->matches < walker->width ? UINT64_MAX : walker->beam[walker->size - 1];
}

/* Puts in the batch the nodes that were not met before, and returns their count. */
static size_t meet(ldx_walker *walker, const uint32_t *nodes, size_t count) {
    uint64_t *visited = walker->visited;
    size_t fresh = 0;
    for (size_t at = 0; at < count; at++) {
        uint32_t node = nodes[at];
        uint64_t word = visited[node / 64];
        walker->batch[fresh] = node;
        fresh += ~word >> node % 64 & 1;
        visited[node / 64] = word | (uint64_t)1 << node % 64;
    }
    if (walker->met + fresh <= walker->trail_room)
        memcpy(walker->trail + walker->met, walker->batch, fresh * sizeof *walker->trail);
    walker->met += fresh;
    return fresh;
}

static void forget_nodes(ldx_walker *walker) {
    if (walker->met > walker->trail_room) {
        const ldx_graph_part *part = walker->part;
        size_t first = part->first / 64, last = (part->first + part->count - 1) / 64;
        memset(walker->visited + first, 0, (last - first + 1) * sizeof *walker->visited);
    } else {
        for (size_t at = 0; at < walker->met; at++)
            walker->visited[walker->trail[at] / 64] = 0;
    }
    walker->met = 0;
}

static ldx_status log_batch(ldx_context *ctx, ldx_walker *walker, size_t count) {
    ldx_walk_log *log = &walker->log;
    ldx_walk_step step = {(uint32_t)walker->met, (uint32_t)walker->depth};
    LDX_TRY(ldx_buffer_append(ctx, &log->nodes, walker->batch, count * sizeof(uint32_t)));
    LDX_TRY(ldx_buffer_append(ctx, &log->estimates, walker->estimates, count * sizeof(float)));
    return ldx_buffer_append(ctx, &log->steps, &step, sizeof step);
}

/* Offers the first `count` nodes of the batch, which have their estimates, to the beam. */
static ldx_status take_in(ldx_context *ctx, ldx_walker *walker, size_t count) {
    uint64_t entries[LDX_WALK_BATCH], limit = beam_limit(walker);
    size_t near = 0;
    for (size_t at = 0; at < count; at++) {
        entries[near] = beam_entry(walker->estimates[at], walker->batch[at]);
        near += entries[near] < limit;
    }
    for (size_t at = 0; at < near && walker->size < walker->capacity; at++)
        if (entries[at] < beam_limit(walker))
            LDX_TRY(admit(ctx, walker, entries[at]));
    return walker->may_widen ? log_batch(ctx, walker, count) : LDX_OK;
}

ldx_status ldx_walk_begin(ldx_context *ctx, ldx_walker *walker, const ldx_graph_part *part) {
    forget_nodes(walker);
    walker->part = part;
    walker->size = walker->matches = walker->cursor = walker->width = 0;
    walker->log.nodes.size = walker->log.estimates.size = walker->log.steps.size = 0;
    walker->depth = 1;
    uint32_t seeds[LDX_NODE_SEEDS + 1] = {part->entry};
    for (size_t at = 0; at < LDX_NODE_SEEDS; at++)
        seeds[1 + at] = ldx_seed_node(part, at);
    LDX_TRY(estimate(ctx, walker, meet(walker, seeds, LDX_COUNT_OF(seeds))));
    if (!walker->may_widen)
        return LDX_OK;
    walker->log.typical = ldx_sampled_median(walker->estimates, walker->met);
    LDX_TRY(ldx_buffer_reserve(ctx, &walker->log.nodes, FIRST_LOG_BYTES));
    return ldx_buffer_reserve(ctx, &walker->log.estimates, FIRST_LOG_BYTES);
}

static void skip_expanded(ldx_walker *walker) {
    while (walker->cursor < walker->size && walker->beam[walker->cursor] & EXPANDED)
        walker->cursor++;
}

static void prefetch_links(const ldx_walker *walker, size_t place) {
    if (place < walker->size && !(walker->beam[place] & EXPANDED))
        prefetch(walker, LDX_NODE_LINKS, ldx_beam_node(walker->beam[place]));
}

/* The next node in the beam mostly stays so, and its neighbours can be on their way meanwhile. */
static void prefetch_next_step(const ldx_walker *walker) {
    const uint8_t *all = walker->whole[LDX_NODE_LINKS];
    if (!all || !walker->whole[LDX_NODE_CODES] || walker->cursor >= walker->size)
        return;
    const uint32_t *links = (const void *)(all + ldx_beam_node(walker->beam[walker->cursor]) *
                                                     walker->nodes->widths[LDX_NODE_LINKS]);
    uint32_t fresh[LDX_WALK_BATCH];
    size_t count = 0;
    for (size_t at = 1; at <= links[0]; at++) {
        fresh[count] = links[at];
        count += ~walker->visited[links[at] / 64] >> links[at] % 64 & 1;
    }
    ldx_code_prefetch(&walker->codes, fresh, count);
}

static ldx_status follow_links(ldx_context *ctx, ldx_walker *walker, uint32_t node) {
    const void *value;
    LDX_TRY(value_of(ctx, walker, LDX_NODE_LINKS, node, &value));
    const uint32_t *links = value;
    size_t fresh = meet(walker, links + 1, links[0]);
    LDX_TRY(fetch_batch(ctx, walker, fresh));
    prefetch_next_step(walker);
    estimate_fetched(walker, fresh);
    return take_in(ctx, walker, fresh);
}

static ldx_status step(ldx_context *ctx, ldx_walker *walker) {
    uint32_t node = ldx_beam_node(walker->beam[walker->cursor]);
    walker->beam[walker->cursor] |= EXPANDED;
    walker->depth = LDX_MAX(walker->depth, walker->cursor + 1);
    skip_expanded(walker);
    prefetch_links(walker, walker->cursor);
    prefetch_links(walker, walker->cursor + 1);
    return follow_links(ctx, walker, node);
}

/* Fills a beam that has been widened with the best of the nodes that it had no room for. */
static ldx_status refill(ldx_context *ctx, ldx_walker *walker) {
    const float *estimates = LDX_BUFFER_ITEMS(&walker->log.estimates, const float);
    const uint32_t *nodes = LDX_BUFFER_ITEMS(&walker->log.nodes, const uint32_t);
    LDX_TRY(ldx_buffer_resize(ctx, &walker->log.places, walker->met * sizeof(uint32_t)));
    uint32_t *places = LDX_BUFFER_ITEMS(&walker->log.places, uint32_t);
    for (size_t count = walker->size; count < walker->met && walker->matches < walker->width &&
                                      walker->size < walker->capacity;) {
        uint64_t held = walker->beam[walker->size - 1] | EXPANDED;
        count = LDX_MIN(ldx_divide_up(count * walker->width, walker->matches), walker->met);
        ldx_select_least(estimates, walker->met, count, places);
        for (size_t at = 0; at < count && walker->size < walker->capacity; at++) {
            uint64_t entry = beam_entry(estimates[places[at]], nodes[places[at]]);
            if (entry > held && entry < beam_limit(walker))
                LDX_TRY(admit(ctx, walker, entry));
        }
    }
    return LDX_OK;
}

ldx_status ldx_walk_to(ldx_context *ctx, ldx_walker *walker, size_t width, size_t spare,
                       bool *is_complete) {
    bool is_first = walker->width == 0;
    walker->width = width;
    walker->capacity = width + spare + 1;
    LDX_TRY(ldx_buffer_resize(ctx, &walker->beam_storage,
                              (walker->capacity + 2 * (size_t)LDX_SPARE_KEYS) * sizeof(uint64_t)));
    walker->beam = LDX_BUFFER_ITEMS(&walker->beam_storage, uint64_t) + LDX_SPARE_KEYS;
    walker->beam[-1] = 0;
    LDX_TRY(is_first ? take_in(ctx, walker, walker->met) : refill(ctx, walker));
    /* Under dot the entry leads to the longest vectors, however poor a match it is itself. */
    if (is_first && walker->nodes->file->shape.metric == LDX_METRIC_DOT)
        LDX_TRY(follow_links(ctx, walker, walker->part->entry));
    while (walker->cursor < walker->size && walker->size < walker->capacity)
        LDX_TRY(step(ctx, walker));
    *is_complete = walker->matches == width && walker->size < walker->capacity;
    return LDX_OK;
}

/* The standard error of an estimate, if rounding is noise in no special direction. The last term
 * is for the floats' own rounding. */
static float doubt_of(const ldx_walker *walker, const ldx_code_factors *row, float estimate) {
    const ldx_graph_query *query = &walker->query;
    float dimension = (float)walker->nodes->file->shape.dimension, weight = query->square_weight;
    if (weight == 0)
        return (sqrtf(query->square) * sqrtf(row->error) +
                sqrtf(query->error) * sqrtf(row->square)) /
                   sqrtf(dimension) +
               1e-6f * (fabsf(query->base) + fabsf(estimate));
    float error = row->error + query->error;
    return 2 * weight * sqrtf(fabsf(estimate) / weight + error) * sqrtf(error / dimension) +
           1e-6f * (query->square + row->square);
}

/* Where a few large values set a row's step, its others are lost rather than made noisy, and a scan
 * allows for the worst direction. */
static float scan_doubt(const ldx_walker *walker, const ldx_code_factors *row) {
    float dimension = (float)walker->nodes->file->shape.dimension;
    bool is_coarse = row->square < 2 * row->scale * row->scale * dimension;
    return is_coarse ? fmaxf(sqrtf(dimension), SCAN_DOUBT) : SCAN_DOUBT;
}

ldx_status ldx_walk_doubt(ldx_context *ctx, ldx_walker *walker, uint64_t entry, float *doubt) {
    walker->batch[0] = ldx_beam_node(entry);
    if (!walker->whole[LDX_NODE_CODES])
        LDX_TRY(fetch_codes(ctx, walker, 1));
    const ldx_code_factors *row = ldx_code_factors_of(&walker->codes, walker->rows[0]);
    *doubt = doubt_of(walker, row, ldx_beam_estimate(entry)) * scan_doubt(walker, row) / SCAN_DOUBT;
    return LDX_OK;
}

static ldx_status rescore(ldx_context *ctx, ldx_walker *walker, uint32_t node, ldx_top_k *best) {
    const ldx_graph_shape *shape = &walker->nodes->file->shape;
    const void *value;
    LDX_TRY(value_of(ctx, walker, LDX_NODE_POSITIONS, node, &value));
    uint64_t position = *(const uint64_t *)value;
    if (!ldx_position_passes(walker->filter, position))
        return LDX_OK;
    LDX_TRY(value_of(ctx, walker, LDX_NODE_VECTORS, node, &value));
    ldx_top_k_offer(
        best, position,
        ldx_exact_distance(shape->metric, walker->query.vector, value, shape->dimension));
    walker->rescored++;
    return LDX_OK;
}

/* Rescores the nodes of the batch that may be among the best. */
static ldx_status offer_batch(ldx_context *ctx, ldx_walker *walker, size_t count, bool is_scan,
                              ldx_top_k *best) {
    LDX_TRY(estimate(ctx, walker, count));
    float *bounds = walker->estimates;
    for (size_t at = 0; at < count; at++) {
        const ldx_code_factors *row = ldx_code_factors_of(&walker->codes, walker->rows[at]);
        bounds[at] -=
            (is_scan ? scan_doubt(walker, row) : WALK_DOUBT) * doubt_of(walker, row, bounds[at]);
    }
    size_t lead = LDX_MAX(FETCHED_AHEAD_BYTES / walker->nodes->widths[LDX_NODE_VECTORS], 1);
    for (size_t at = 0, fetched = 0; at < count; at++) {
        for (; fetched < count && fetched <= at + lead; fetched++) {
            if (bounds[fetched] > ldx_top_k_limit(best))
                continue;
            prefetch(walker, LDX_NODE_POSITIONS, walker->batch[fetched]);
            prefetch(walker, LDX_NODE_VECTORS, walker->batch[fetched]);
        }
        if (bounds[at] > ldx_top_k_limit(best))
            continue;
        LDX_TRY(rescore(ctx, walker, walker->batch[at], best));
    }
    return LDX_OK;
}

ldx_status ldx_walk_offer(ldx_context *ctx, ldx_walker *walker, ldx_top_k *best) {
    for (size_t first = 0; first < walker->size; first += SCAN_BATCH) {
        size_t count = LDX_MIN(walker->size - first, SCAN_BATCH);
        for (size_t at = 0; at < count; at++)
            walker->batch[at] = ldx_beam_node(walker->beam[first + at]);
        LDX_TRY(offer_batch(ctx, walker, count, false, best));
    }
    return LDX_OK;
}

ldx_status ldx_walker_scan(ldx_context *ctx, ldx_walker *walker, const uint32_t *listed,
                           uint32_t first, size_t count, ldx_top_k *best) {
    for (size_t done = 0; done < count; done += SCAN_BATCH) {
        size_t batch = LDX_MIN(count - done, SCAN_BATCH);
        for (size_t at = 0; at < batch; at++)
            walker->batch[at] = listed ? listed[done + at] : (uint32_t)(first + done + at);
        LDX_TRY(offer_batch(ctx, walker, batch, true, best));
        if (done / SCAN_BATCH % 256 == 255)
            LDX_TRY(ldx_poll(ctx));
    }
    return LDX_OK;
}
