/* Each worker fills an inverter, and their runs are merged into the file. */
#include "index/text/build.h"

#include "base/call.h"
#include "base/memory.h"
#include "index/text/inverter.h"
#include "index/text/walk.h"

enum {
    LEAST_INVERTER_BYTES = 8 << 20,
    /* More would spare little merging, as the system caches the spill file. */
    MOST_INVERTER_BYTES = 256 << 20,
    WRITER_BYTES = 12 << 20,
    MOST_WRITING_BYTES = 256 << 20,
};

typedef struct builder {
    const ldx_text_build *build;
    uint64_t ids;
    uint32_t *lengths; /* as ldx_text_content has them */
    size_t memory;     /* that is left beside those and the writer */
    size_t workers;
    ldx_inverter *inverters;
    const ldx_mapped_index *inputs;
    ldx_buffer runs;     /* of ldx_text_run */
    ldx_spool merged[2]; /* where there are too many runs for one merge */
} builder;

/* The lengths, and the directory of a term that every row has. */
static size_t fixed_memory(uint64_t ids) {
    return WRITER_BYTES + ids * sizeof(uint32_t) + 2 * ldx_text_directory_bytes(ids);
}

size_t ldx_text_least_memory(uint64_t ids) {
    return fixed_memory(ids) + LDX_SCAN_THREAD_BYTES + LEAST_INVERTER_BYTES;
}

static ldx_status begin(ldx_context *ctx, builder *self, size_t most_workers) {
    enum { WORKER_BYTES = LDX_SCAN_THREAD_BYTES + LEAST_INVERTER_BYTES };
    const ldx_text_build *build = self->build;
    self->ids = ldx_id_map_limit(build->ids);
    if (self->ids > LDX_TEXT_MOST_ROWS)
        return ldx_fail(ctx, LDX_INVALID,
                        "a text segment holds at most %" PRIu64 " rows; lower --shard-rows",
                        LDX_TEXT_MOST_ROWS);
    self->memory =
        LDX_MAX(build->memory, ldx_text_least_memory(self->ids)) - fixed_memory(self->ids);
    size_t workers = LDX_MAX(LDX_MIN(self->memory / WORKER_BYTES, most_workers), 1);
    self->lengths = ldx_alloc_zeroed(ctx, self->ids, sizeof *self->lengths);
    self->inverters = ldx_alloc_zeroed(ctx, workers, sizeof *self->inverters);
    if (!self->lengths || !self->inverters)
        return LDX_NO_MEMORY;
    self->workers = workers;
    size_t each = LDX_MIN(self->memory / workers - LDX_SCAN_THREAD_BYTES, MOST_INVERTER_BYTES);
    for (size_t at = 0; at < workers; at++)
        LDX_TRY(ldx_inverter_init(ctx, &self->inverters[at], &build->analysis, each));
    return LDX_OK;
}

static void release_inverters(builder *self) {
    for (size_t at = 0; at < self->workers; at++)
        ldx_inverter_release(&self->inverters[at]);
    self->workers = 0;
}

static void release(builder *self) {
    release_inverters(self);
    ldx_free(self->inverters);
    ldx_free(self->lengths);
    ldx_buffer_release(&self->runs);
    ldx_spool_release(&self->merged[0]);
    ldx_spool_release(&self->merged[1]);
}

/* ---- From runs to the file ---- */

static ldx_status finish_inverter(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    return ldx_inverter_finish(ctx, &((builder *)payload)->inverters[item]);
}

static void start_stage(ldx_context *ctx, const builder *self, const char *stage) {
    uint64_t bytes = 0;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&self->runs, ldx_text_run); at++)
        bytes += LDX_BUFFER_ITEMS(&self->runs, ldx_text_run)[at].bytes.count;
    ldx_progress_stage(ctx, stage, bytes);
}

static ldx_status merge_in_groups(ldx_context *ctx, builder *self, size_t group, ldx_spool *to) {
    ldx_text_run *runs = LDX_BUFFER_ITEMS(&self->runs, ldx_text_run);
    size_t count = LDX_BUFFER_COUNT(&self->runs, ldx_text_run), made = 0;
    start_stage(ctx, self, "merging terms");
    ldx_spool_release(to);
    to->most_kept = LDX_RUN_READ_BYTES;
    for (size_t first = 0; first < count; first += group) {
        ldx_run_writer writer = ldx_run_writer_of(to);
        uint64_t start = ldx_spool_size(to);
        LDX_TRY(ldx_merge_runs(ctx, runs + first, LDX_MIN(count - first, group), &writer.sink));
        runs[made++] = (ldx_text_run){.spool = to, .bytes = {start, ldx_spool_size(to) - start}};
    }
    self->runs.size = made * sizeof *runs;
    release_inverters(self);
    return LDX_OK;
}

static ldx_status finish(ldx_context *ctx, builder *self) {
    LDX_TRY(ldx_parallel_for(ctx, self->workers, finish_inverter, self));
    for (const ldx_inverter *own = self->inverters; own < self->inverters + self->workers; own++)
        LDX_TRY(ldx_buffer_append(ctx, &self->runs, own->runs.data, own->runs.size));
    size_t group = self->memory / 3 / LDX_RUN_READ_BYTES;
    for (size_t pass = 0; LDX_BUFFER_COUNT(&self->runs, ldx_text_run) > group; pass++)
        LDX_TRY(merge_in_groups(ctx, self, group, &self->merged[pass % 2]));
    ldx_text_content content = {.analysis = self->build->analysis,
                                .runs = LDX_BUFFER_ITEMS(&self->runs, ldx_text_run),
                                .run_count = LDX_BUFFER_COUNT(&self->runs, ldx_text_run),
                                .lengths = self->lengths,
                                .ids = self->ids};
    start_stage(ctx, self, "writing terms");
    return ldx_text_write(ctx, &content, LDX_MIN(self->memory / 3, MOST_WRITING_BYTES),
                          self->build->output);
}

/* ---- From rows ---- */

static ldx_status add_batch(ldx_context *ctx, void *payload, const ldx_batch *batch,
                            size_t worker) {
    builder *self = payload;
    for (size_t row = 0; row < batch->count; row++) {
        if (ldx_array_is_null(batch->values, row))
            continue;
        uint32_t id = (uint32_t)batch->ids[row], length = 0;
        LDX_TRY(ldx_inverter_add_text(ctx, &self->inverters[worker], id,
                                      ldx_array_value(batch->values, row), &length));
        self->lengths[id] = length + 1;
    }
    return LDX_OK;
}

ldx_status ldx_text_build_from_rows(ldx_context *ctx, const ldx_text_build *build,
                                    ldx_source *source) {
    builder self = {.build = build};
    ldx_status status = begin(ctx, &self, ldx_thread_count(ctx));
    ldx_progress_stage(ctx, "reading text", source->rows);
    if (status == LDX_OK)
        status = source->scan(ctx, source, self.workers, add_batch, &self);
    if (status == LDX_OK)
        status = finish(ctx, &self);
    release(&self);
    return status;
}

/* ---- From segments ---- */

typedef struct renumbering {
    const ldx_id_map *from, *to;
    ldx_id_run from_run, to_run;
    ldx_inverter *inverter;
} renumbering;

static uint64_t new_id_of(renumbering *self, uint64_t id) {
    uint64_t position = ldx_id_map_next_position(self->from, id, &self->from_run);
    return position == LDX_NO_ROW ? LDX_NO_ROW
                                  : ldx_id_map_next_id(self->to, position, &self->to_run);
}

static ldx_status add_renumbered(ldx_context *ctx, void *payload, const ldx_word *term,
                                 ldx_occurrence *occurrences, size_t count) {
    renumbering *self = payload;
    size_t kept = 0;
    for (size_t at = 0; at < count; at++) {
        uint64_t id = new_id_of(self, ldx_occurrence_id(occurrences[at]));
        occurrences[kept] = ldx_occurrence_of((uint32_t)id, (uint32_t)occurrences[at]);
        kept += id != LDX_NO_ROW;
    }
    return ldx_inverter_add_occurrences(ctx, self->inverter, term, occurrences, kept);
}

static ldx_status copy_lengths(ldx_context *ctx, builder *self, const ldx_text_segment *segment,
                               renumbering *ids, ldx_buffer *scratch) {
    enum { MOST_AT_ONCE = 1 << 18 };
    uint64_t end = segment->footer.ids;
    LDX_TRY(ldx_buffer_resize(ctx, scratch, LDX_MIN(end, MOST_AT_ONCE) * sizeof(uint32_t)));
    uint32_t *lengths = LDX_BUFFER_ITEMS(scratch, uint32_t);
    for (ldx_range some = {0}; some.first < end; some.first += some.count) {
        some.count = LDX_MIN(end - some.first, MOST_AT_ONCE);
        LDX_TRY(ldx_text_read_lengths(ctx, segment, some, lengths));
        for (size_t at = 0; at < some.count; at++) {
            uint64_t id = lengths[at] > 0 ? new_id_of(ids, some.first + at) : LDX_NO_ROW;
            if (id != LDX_NO_ROW)
                self->lengths[id] = lengths[at];
        }
    }
    return LDX_OK;
}

static ldx_status add_segment(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    builder *self = payload;
    ldx_text_segment *segment = (ldx_text_segment *)self->inputs[item].index;
    renumbering ids = {.from = self->inputs[item].ids,
                       .to = self->build->ids,
                       .inverter = &self->inverters[worker]};
    ldx_buffer scratch = {0};
    ldx_status status = copy_lengths(ctx, self, segment, &ids, &scratch);
    ldx_buffer_release(&scratch);
    LDX_TRY(status);
    LDX_TRY(ldx_text_walk(ctx, segment, add_renumbered, &ids));
    return ldx_progress_advance(ctx, 1);
}

ldx_status ldx_text_build_from_segments(ldx_context *ctx, const ldx_text_build *build,
                                        const ldx_mapped_index *inputs, size_t count) {
    builder self = {.build = build, .inputs = inputs};
    ldx_status status = begin(ctx, &self, LDX_MIN(ldx_thread_count(ctx), count));
    ldx_progress_stage(ctx, "reading segments", count);
    if (status == LDX_OK)
        status = ldx_parallel_within(ctx, self.workers, count, add_segment, &self);
    if (status == LDX_OK)
        status = finish(ctx, &self);
    release(&self);
    return status;
}
