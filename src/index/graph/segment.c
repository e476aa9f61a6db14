#include "index/graph/segment.h"

#include "base/call.h"
#include "base/memory.h"

ldx_status ldx_graph_segment_open(ldx_context *ctx, const ldx_kind *kind,
                                  const ldx_graph_codec *codec, const ldx_stored_index *stored,
                                  ldx_index **index) {
    ldx_graph_segment *segment = LDX_NEW(ctx, ldx_graph_segment);
    *index = NULL;
    if (!segment)
        return LDX_NO_MEMORY;
    *segment = (ldx_graph_segment){.base.kind = kind, .codec = codec};
    ldx_status status = codec->open(ctx, stored, &segment->base.options, &segment->file);
    if (status != LDX_OK) {
        ldx_graph_segment_close(&segment->base);
        return status;
    }
    const ldx_graph_file *file = segment->file;
    *index = &segment->base;
    segment->base.dimension = file->shape.dimension;
    segment->base.metric = file->shape.metric;
    segment->base.entries = file->count;
    segment->base.max_effort = LDX_MAX(file->count, 1);
    segment->base.exact_distances = file->is_exact;
    segment->has_notes = stored->notes != NULL;
    return LDX_OK;
}

void ldx_graph_segment_close(ldx_index *index) {
    ldx_graph_segment *segment = (ldx_graph_segment *)index;
    if (!segment)
        return;
    ldx_node_usage_release(&segment->usage);
    if (segment->file)
        segment->codec->close(segment->file);
    ldx_options_release(&index->options);
    ldx_free(segment);
}

typedef struct checker {
    ldx_graph_segment *segment;
    ldx_nodes nodes;
    ldx_graph_nodes block;
    ldx_node_scratch scratch;
    ldx_arena arena;
} checker;

static ldx_status mark_rows(ldx_context *ctx, checker *self, ldx_rowset *held) {
    const ldx_nodes *nodes = &self->nodes;
    size_t step = ldx_nodes_per_block(nodes);
    for (size_t first = 0; first < nodes->file->count; first += step) {
        size_t count = LDX_MIN(nodes->file->count - first, step);
        LDX_TRY(ldx_nodes_read(ctx, nodes, first, count, &self->block, &self->scratch.file));
        for (size_t at = 0; at < count; at++) {
            uint64_t position = ldx_id_map_position(nodes->ids, self->block.ids[at]);
            if (ldx_rowset_contains(held, position))
                return ldx_fail(ctx, LDX_BAD_DATA, "%s is damaged: it holds a row twice",
                                nodes->file->path);
            LDX_TRY(ldx_rowset_add(ctx, held, position));
        }
        LDX_TRY(ldx_poll(ctx));
    }
    return LDX_OK;
}

/* Sweeps the part's links in the file's order until a sweep reaches no new node. That takes a byte
 * for each node, and reads only blocks that have a node to expand. */
static ldx_status count_reached(ldx_context *ctx, checker *self, const ldx_graph_part *part,
                                size_t *reached) {
    enum { UNMET, MET, EXPANDED };
    const ldx_nodes *nodes = &self->nodes;
    size_t step = ldx_nodes_per_block(nodes), words = ldx_link_words(&nodes->file->shape);
    uint8_t *states = ldx_arena_alloc(ctx, &self->arena, part->count, 1);
    if (!states)
        return LDX_NO_MEMORY;
    states[part->entry - part->first] = MET;
    for (size_t waiting = 1, first = 0, end = 0, node = 0; waiting > 0;
         node = node + 1 < part->count ? node + 1 : 0) {
        if (states[node] != MET)
            continue;
        if (node < first || node >= end) {
            first = node;
            end = LDX_MIN(first + step, part->count);
            LDX_TRY(ldx_nodes_read(ctx, nodes, part->first + first, end - first,
                                   &(ldx_graph_nodes){.links = self->block.links},
                                   &self->scratch.file));
            LDX_TRY(ldx_poll(ctx));
        }
        const uint32_t *links = self->block.links + (node - first) * words;
        states[node] = EXPANDED;
        waiting--;
        ++*reached;
        for (size_t at = 1; at <= links[0]; at++) {
            uint32_t next = links[at] - part->first;
            if (next >= part->count)
                return ldx_fail(ctx, LDX_BAD_DATA, "%s is damaged: a link leaves its partition",
                                nodes->file->path);
            waiting += states[next] == UNMET;
            states[next] = LDX_MAX(states[next], MET);
        }
    }
    return LDX_OK;
}

static ldx_status check(ldx_context *ctx, checker *self, ldx_rowset *held) {
    const ldx_graph_segment *segment = self->segment;
    const ldx_graph_file *file = segment->file;
    const size_t *widths = self->nodes.widths;
    size_t step = ldx_nodes_per_block(&self->nodes), reached = 0;
    self->block =
        (ldx_graph_nodes){ldx_arena_alloc(ctx, &self->arena, step, sizeof(uint64_t)),
                          ldx_arena_alloc(ctx, &self->arena, step, widths[LDX_NODE_LINKS]),
                          ldx_arena_alloc(ctx, &self->arena, step, widths[LDX_NODE_VECTORS])};
    if (!self->block.ids || !self->block.links || !self->block.vectors)
        return LDX_NO_MEMORY;
    LDX_TRY(mark_rows(ctx, self, held));
    if (segment->codec->verify)
        LDX_TRY(segment->codec->verify(ctx, file));
    for (size_t part = 0; part < file->part_count; part++)
        LDX_TRY(count_reached(ctx, self, &file->parts[part], &reached));
    if (reached == file->count)
        return LDX_OK;
    /* Other builders make no such promise. */
    ldx_status status = ldx_fail(
        ctx, LDX_BAD_DATA,
        "no links lead to %zu of the %zu rows of %s, so searches may miss them; build the index "
        "again with --replace",
        file->count - reached, file->count, file->path);
    if (!segment->has_notes)
        ldx_warn(ctx, "%s", ctx->error.message);
    return segment->has_notes ? status : LDX_OK;
}

ldx_status ldx_graph_verify(ldx_context *ctx, const ldx_mapped_index *segment, ldx_rowset *held) {
    checker self = {.segment = (ldx_graph_segment *)segment->index};
    ldx_nodes_init(self.segment->codec, self.segment->file, segment->ids, &self.nodes);
    ldx_status status = check(ctx, &self, held);
    ldx_node_scratch_release(&self.scratch);
    ldx_arena_release(&self.arena);
    return status;
}
