/* Makes every point reachable. The links by which points were first reached form a tree; any other
 * link may give way to one that leads to a point not yet reached. */
#include "base/call.h"
#include "base/memory.h"
#include "index/graph/linking.h"

#include <math.h>
#include <string.h>

#define UNREACHED UINT32_MAX

typedef struct connector {
    const ldx_points *points;
    uint32_t *links;
    uint32_t entry;
    uint32_t *parents;
    uint32_t *queue;
} connector;

static uint32_t *links_of(const connector *self, uint32_t point) {
    return self->links + point * ldx_link_words(&self->points->shape);
}

static void spread(connector *self, uint32_t start, uint32_t parent) {
    self->parents[start] = parent;
    self->queue[0] = start;
    for (size_t next = 0, end = 1; next < end; next++) {
        const uint32_t *links = links_of(self, self->queue[next]);
        if (next + 4 < end)
            ldx_prefetch(links_of(self, self->queue[next + 4]), 128);
        for (size_t at = 1; at <= links[0]; at++) {
            if (self->parents[links[at]] != UNREACHED)
                continue;
            self->parents[links[at]] = self->queue[next];
            self->queue[end++] = links[at];
        }
    }
}

/* Where a greedy search for `point` ends. */
static uint32_t descend(const connector *self, uint32_t point) {
    float distances[LDX_GRAPH_MOST_DEGREE], least;
    ldx_code_distances(&self->points->codes, point, &self->entry, 1, &least);
    for (uint32_t at = self->entry;;) {
        const uint32_t *links = links_of(self, at);
        if (links[0] == 0)
            return at;
        ldx_code_distances(&self->points->codes, point, links + 1, links[0], distances);
        size_t nearest = ldx_kernels()->least(distances, links[0]);
        if (distances[nearest] >= least)
            return at;
        least = distances[nearest];
        at = links[1 + nearest];
    }
}

/* The nearest reached neighbour with room, else the nearest reached one. */
static uint32_t find_host(const connector *self, uint32_t point) {
    const uint32_t *links = links_of(self, point);
    uint32_t host = UNREACHED;
    for (size_t at = 1; at <= links[0]; at++) {
        if (self->parents[links[at]] == UNREACHED)
            continue;
        if (links_of(self, links[at])[0] < self->points->shape.degree)
            return links[at];
        host = host == UNREACHED ? links[at] : host;
    }
    return host != UNREACHED ? host : descend(self, point);
}

/* A host whose links are all the tree's hands the point on to a child; a leaf has no such link. */
static void attach(connector *self, uint32_t point) {
    for (uint32_t host = find_host(self, point), turn = point;; turn /= 2) {
        uint32_t *links = links_of(self, host);
        size_t place = links[0] < self->points->shape.degree ? ++links[0] : 0;
        for (size_t at = links[0]; place == 0 && at > 0; at--)
            place = self->parents[links[at]] != host ? at : 0;
        if (place > 0) {
            links[place] = point;
            spread(self, point, host);
            return;
        }
        host = links[1 + turn % links[0]];
    }
}

ldx_status ldx_connect_points(ldx_context *ctx, const ldx_points *points, uint32_t entry,
                              uint32_t *links) {
    uint32_t *words = ldx_alloc(ctx, points->count, 2 * sizeof *words);
    if (!words)
        return LDX_NO_MEMORY;
    connector self = {points, links, entry, words, words + points->count};
    memset(self.parents, 0xFF, points->count * sizeof *words);
    spread(&self, entry, entry);
    ldx_status status = LDX_OK;
    for (uint32_t point = 0; status == LDX_OK && point < points->count; point++) {
        if (self.parents[point] != UNREACHED)
            continue;
        attach(&self, point);
        status = ldx_poll(ctx);
    }
    ldx_free(words);
    return status;
}
